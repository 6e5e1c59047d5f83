import os
from pathlib import Path
from types import SimpleNamespace

import pytest


@pytest.fixture(scope="session")
def test_data():
    """Other people's clips and annotations, which are not ours to commit."""
    folder = os.environ.get("EVALTRACK_TEST_DATA")
    if not folder:
        pytest.skip("needs third-party data: set EVALTRACK_TEST_DATA (see docs/development.md)")
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    """No test, nor any process that it starts, downloads anything or touches the user's cache and datasets."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EVALTRACK_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("EVALTRACK_OFFLINE", "1")
        patch.delenv("EVALTRACK_DATA", raising=False)
        patch.delenv("EVALTRACK_DEBUG", raising=False)
        yield


@pytest.fixture
def cli(capsys):
    """Calls the command in this process; gives its `status`, `out` and `err`."""
    from evaltrack.cli import main

    def call(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=ended.value.code or 0, out=out, err=err)

    return call


@pytest.fixture
def no_report(monkeypatch):
    """`run` scores without drawing the report, which takes seconds."""
    from evaltrack.api import run, score

    monkeypatch.setattr(run, "report", lambda *given, reports, **options: score.score(*given, **options))


@pytest.fixture
def undisturbed(tmp_path, monkeypatch, no_report, cli):
    """Enters the project of `troubled.py`, and gives what a run in this process saves there."""
    import troubled

    monkeypatch.chdir(tmp_path)
    troubled.lay_out(tmp_path)
    assert cli(*troubled.RUN, "--workers", "0", "--results", "undisturbed").status == 0
    troubled.starts()
    return troubled.results("undisturbed")


@pytest.fixture(params=[1, 2], ids=["one thread", "two threads"])
def threads(request):
    """With one, TransT's layers are compiled, and with more they are PyTorch's libraries'."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)
