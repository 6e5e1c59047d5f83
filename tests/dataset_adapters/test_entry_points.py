"""Datasets from installed packages."""

import sys

import layouts
import pytest
from layouts import moving_square, write

import evaltrack
from evaltrack.dataset_adapters.registry import DATASETS

MODULE = """
from evaltrack.dataset_adapters import folder

load = folder.load

def escapes(request):
    dataset = load(request)
    dataset.sequences[0].name = "../outside"
    return dataset
"""


@pytest.fixture
def root(tmp_path, monkeypatch):
    offers = {
        "one": "birds = bird_data:load\nlasot = bird_data:load\ntwice = bird_data:load\nbad/name = bird_data:load",
        "two": "broken = not_installed:load\nescapes = bird_data:escapes\ntwice = other:load",
    }
    for package, lines in offers.items():
        write(tmp_path / f"{package}-1.dist-info/METADATA", f"Name: {package}\nVersion: 1\n")
        write(tmp_path / f"{package}-1.dist-info/entry_points.txt", f"[evaltrack.datasets]\n{lines}\n")
    write(tmp_path / "bird_data.py", MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    vars(DATASETS).clear()
    yield layouts.folder(tmp_path / "videos", {"swift": moving_square(3)})
    vars(DATASETS).clear()
    sys.modules.pop("bird_data", None)


def test_a_package_adds_a_dataset_and_is_not_imported_for_the_list(root, cli):
    listed = cli("list")
    assert "from one" in listed.out and "bird_data" not in sys.modules
    assert all(f"dataset {name} of one is left out" in listed.err for name in ("lasot", "twice", "'bad/name'"))
    assert DATASETS["lasot"].package is None and "twice" not in DATASETS
    dataset = evaltrack.open_dataset(f"birds-val={root}")
    assert (dataset.key, len(dataset.sequences[0].frames)) == ("birds-val", 3)


@pytest.mark.parametrize(("name", "message"), [("broken", "not_installed.*update two"), ("escapes", "file name")])
def test_a_faulty_one_fails_alone(root, name, message):
    with pytest.raises(evaltrack.InputError, match=message):
        evaltrack.open_dataset(name, root=root)
    assert evaltrack.open_dataset("birds", root=root).sequences
