"""A real Dask scheduler and workers, all on 127.0.0.1."""

import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from troubled import RUN, cause, eventually, is_running, results, starts

from evaltrack.running.cluster import connect

distributed = pytest.importorskip("distributed")


def listening(process):
    return {each.laddr.ip for each in process.net_connections() if each.status == psutil.CONN_LISTEN}


@pytest.fixture
def two_workers(tmp_path):
    """Gives the scheduler's address and the workers' processes, whose folder is not the project's."""
    (elsewhere := tmp_path / "node").mkdir()
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(n_workers=0, **options) as cluster, ExitStack() as stack:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += [
            "--host=127.0.0.1",
            "--no-dashboard",
            "--dashboard-address=127.0.0.1:0",
            "--no-nanny",
            "--nthreads=1",
        ]
        workers = [stack.enter_context(subprocess.Popen(command, cwd=elsewhere)) for _ in range(2)]
        for worker in workers:
            stack.callback(worker.kill)
        yield cluster.scheduler_address, workers


def test_a_lost_workers_sequence_is_retried_and_a_crash_costs_no_worker(cli, undisturbed, two_workers):
    address, workers = two_workers
    cause(a="await_others(2); trouble.unlink(); os.kill(os.getppid(), 9); time.sleep(600)", b="await_others(2)")
    done = cli(*RUN, "--cluster", address, "--json")
    assert (done.status, results()) == (0, undisturbed), done.err
    assert "was lost" in done.err and "Trying again: a." in done.err
    assert json.loads(done.out)["trackers"] == json.loads(cli(*RUN, "--json").out)["trackers"]
    processes = [int(process) for _, process, _ in starts()]
    eventually(lambda: not any(psutil.pid_exists(pid) and is_running(psutil.Process(pid)) for pid in processes))

    cause(b="", e="ctypes.string_at(0)")
    done = cli(*RUN, "--cluster", address, "--overwrite")
    assert done.status == 1 and "e failed at frame 3" in done.err and len(results()) == 8
    [survivor] = [psutil.Process(worker.pid) for worker in workers if worker.poll() is None]
    assert listening(survivor) == {"127.0.0.1"}


def test_a_local_cluster_gives_the_same_boxes(cli, undisturbed):
    assert (cli(*RUN, "--cluster", "local").status, results()) == (0, undisturbed)


def test_a_local_cluster_listens_on_loopback_alone():
    with connect("local"):
        assert listening(psutil.Process()) == {"127.0.0.1"}


def test_a_wrong_address_and_a_missing_extra_are_explained(cli, undisturbed, monkeypatch):
    refused = cli(*RUN, "--cluster", "nonsense://127.0.0.1")
    assert refused.status == 2 and "tcp://HOST:PORT" in refused.err
    monkeypatch.setitem(sys.modules, "distributed", None)
    refused = cli(*RUN, "--cluster", "local")
    assert refused.status == 2 and "evaltrack[cluster]" in refused.err
    assert not list(Path("results").rglob("run.json"))
