import json
import subprocess
from pathlib import Path

import layouts
import numpy as np
import pytest
from troubled import COMMAND, NAMES, RUN, cause, eventually, results, starts

from evaltrack.dataset_adapters.sequence import Dataset, Labels, Sequence
from evaltrack.running.shards import Shard

HERE = [*RUN, "--workers", "0"]


def begun():
    return "".join(sorted(name for name, _, _ in starts()))


@pytest.mark.parametrize("seed", range(5))
def test_shards_cover_every_sequence_once_with_nearly_equal_frames(seed):
    random = np.random.default_rng(seed)
    lengths = dict(enumerate(random.integers(1, 3000, 60).tolist()))
    sequences = [Sequence(str(n), lambda n=n: Labels.always_present(np.ones((lengths[n], 4))), None) for n in lengths]
    dataset, count = Dataset("folder", "test", sequences, 60), int(random.integers(2, 9))
    first = seed % 2  # arrays count from 0 or from 1
    parts = [Shard.parse(f"{number}/{count}").of(dataset).sequences for number in range(first, first + count)]
    assert sorted(int(each.name) for part in parts for each in part) == list(lengths)
    frames = [sum(lengths[int(each.name)] for each in part) for part in parts]
    assert max(frames) - min(frames) < 0.05 * max(frames)


def test_shards_work_at_the_same_time_and_other_runs_are_kept_out(cli, undisturbed):
    cause(d="Path('midway').touch()\nwhile not Path('go').exists(): time.sleep(0.01)")
    with subprocess.Popen([*COMMAND, *HERE, "--shard", "1/2"]) as first:
        try:
            eventually(Path("midway").exists)
            scratch = layouts.write(Path("results/folder/Plain/.its.part"), "half written")
            for other in ([], ["--shard=1/2"], ["--shard=2/3"], ["--shard=2/2", "--seed=1", "--overwrite"]):
                refused = cli(*HERE, *other)
                assert refused.status == 2 and "Another run" in refused.err
            second = cli(*HERE, "--shard", "2/2")
            assert (second.status, second.out, scratch.exists()) == (0, "", True)
        finally:
            Path("go").touch()
    assert (first.returncode, begun(), results()) == (0, NAMES, undisturbed)
    whole = cli(*HERE, "--json")
    assert (json.loads(whole.out)["trackers"][0]["sequences"], begun(), scratch.exists()) == (5, "", False)
    timings = json.loads(Path("results/folder/Plain/run.json").read_text())["timings"]
    assert [timing["frames"] for timing in timings] == [15, 20]


@pytest.mark.parametrize("seed", ["0", "1"])
def test_shards_that_overwrite_spare_each_others_new_results(cli, undisturbed, seed):
    cli(*HERE, "--seed", seed)
    starts()
    assert [cli(*HERE, "--overwrite", "--shard", f"{number}/7").status for number in range(7)] == [0] * 7
    assert (cli(*HERE).status, begun(), results()) == (0, NAMES, undisturbed)


def test_with_hidden_labels_the_run_after_the_shards_makes_the_submission(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    layouts.got10k(tmp_path / "data/got10k", [layouts.moving_square(length) for length in (3, 4, 5)], "test")
    command = ["run", "--tracker", "static", "--dataset", "got10k"]
    assert [cli(*command, "--shard", shard).status for shard in ("1/2", "2/2")] == [0, 0]
    assert not list(tmp_path.rglob("*.zip"))
    assert "reusing the results of 3 of 3" in cli(*command).err and list(tmp_path.rglob("*.zip"))
