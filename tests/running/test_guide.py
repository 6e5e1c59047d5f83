"""The examples in the manual, run as written."""

import json
import shlex
from pathlib import Path

import pytest
from manual import blocks


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch, no_report):
    monkeypatch.chdir(tmp_path)


def test_the_plug_in_guide(cli):
    follower, still, _ = blocks("running.md", "python")
    assert len(list(filter(None, follower.splitlines()))) <= 10
    Path("follower.py").write_text(follower)
    Path("still.py").write_text(still)
    [command] = [block for block in blocks("running.md", "sh") if "follower.py" in block]
    done = cli(*shlex.split(command)[1:], "--tracker", "still.py:Still", "--json")
    auc = {tracker["name"]: tracker["scores"]["auc"] for tracker in json.loads(done.out)["trackers"]}
    assert auc["Follower"] > 0.85 and auc["Still"] == auc["static"] < 0.3


@pytest.mark.parametrize(("page", "shown"), [("running.md", "results/demo/static"), ("datasets.md", "(320, 480, 3)")])
def test_the_python_examples(page, shown, capsys):
    exec(blocks(page, "python")[-1], {})
    assert shown in capsys.readouterr().out


def test_the_training_example(capsys):
    exec(blocks("training.md", "python")[-1], {})
    assert "tuned.safetensors 2" in capsys.readouterr().out
