import hashlib
import tarfile

import layouts
import loopback
import numpy as np
import pytest
from layouts import moving_square, write, write_zip

from evaltrack import InputError, open_dataset
from evaltrack.dataset_adapters import lasot_attributes
from evaltrack.dataset_adapters.lasot import official_names

FLAGS = "1,0,0,0,0,0,1,0,0,0,1,0,0,1"
NAMED = {"airplane-1": {"IV", "BC", "FM", "ARC"}}


@pytest.fixture
def root(tmp_path):
    return layouts.lasot(tmp_path / "lasot", {"airplane-1": moving_square(2)})


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Stands in for the toolkit's host, on loopback, and serves `server.body`."""

    with loopback.serving(monkeypatch, lambda request: request.answer(host.body, 200 if host.body else 404)) as host:
        host.body = b""
        monkeypatch.setattr(lasot_attributes, "ARCHIVE_URL", f"{host.url}/toolkit.zip")
        monkeypatch.setenv("EVALTRACK_CACHE", str(tmp_path / "cache"))
        yield host


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """Makes toolkit archives; the one with FLAGS counts as the pinned commit."""
    table = "".join(f"{name} {FLAGS.replace(',', '')}\n" for name in sorted(official_names("test")))
    monkeypatch.setattr(lasot_attributes, "TABLE_SHA256", hashlib.sha256(table.encode()).hexdigest())

    def make(flags):
        members = {f"toolkit-95bf/annos/att/{name}.txt": flags for name in official_names("test")}
        return write_zip(tmp_path / "toolkit.zip", members).read_bytes()

    return make


def test_flags_are_downloaded_once_and_again_if_the_cache_is_damaged(root, server, archive, tmp_path):
    server.body = archive(FLAGS)
    assert [open_dataset("lasot", root=root).attributes for _ in range(2)] == [NAMED, NAMED]
    assert len(server.requests) == 1
    [cached] = (tmp_path / "cache").iterdir()
    cached.write_text(cached.read_text().replace(" 1", " 0"))
    assert (open_dataset("lasot", root=root).attributes, len(server.requests)) == (NAMED, 2)


@pytest.mark.parametrize("fault", ["not found", "a web page", "cut", "dropped", "endless", "other flags", "offline"])
def test_a_failed_download_costs_one_line_and_caches_nothing(root, server, archive, fault, caplog, monkeypatch):
    bodies = {"not found": b"", "a web page": b"<html>", "cut": archive(FLAGS)[:9000]}
    server.body = bodies.get(fault, archive(FLAGS.replace("1", "0")))
    if fault in ("dropped", "endless"):
        server.body, server.cuts = archive(FLAGS), int(fault == "dropped")
    if fault == "endless":
        monkeypatch.setattr(lasot_attributes, "MAX_ARCHIVE_BYTES", 1000)
    if fault == "offline":
        monkeypatch.setenv("EVALTRACK_OFFLINE", "1")
    assert open_dataset("lasot", root=root).attributes == {}
    assert len(server.requests) == (fault != "offline")
    assert ["--annotations" in record.message for record in caplog.records if record.levelname == "WARNING"] == [True]
    assert not (root.parent / "cache").exists()


def test_a_copy_of_the_toolkit_needs_no_download(root, server, tmp_path):
    flags = write(tmp_path / "toolkit" / "annos" / "att" / "airplane-1.txt", FLAGS)
    for given in flags.parents[:3]:
        assert open_dataset("lasot", root=root, annotations=given).attributes == NAMED
    assert len(server.requests) == 0
    flags.write_text("1,0,0")
    with pytest.raises(InputError, match="14 flags"):
        open_dataset("lasot", root=root, annotations=flags.parent)
    with pytest.raises(InputError, match="Point --annotations"):
        open_dataset("lasot", root=root, annotations=root)


def test_the_pinned_hash_is_that_of_the_real_toolkit(root, server, test_data, tmp_path):
    with tarfile.open(test_data / "scoring" / "lasot_test_annos.tar.xz") as real:
        members = {each.name: real.extractfile(each).read() for each in real if "/att/" in each.name and each.isfile()}
    server.body = write_zip(tmp_path / "real.zip", members).read_bytes()
    flags = lasot_attributes.from_cache_or_download(official_names("test")).values()
    assert [sum(name in each for each in flags) for name in ("IV", "BC", "FM", "ARC")] == [47, 100, 53, 249]


def test_sequences_that_the_toolkit_does_not_know_are_named(root, server, archive, caplog):
    server.body = archive(FLAGS)
    write(layouts.lasot(root, {"mine-1": moving_square(2)}) / "testing_set.txt", "airplane-1\nmine-1")
    assert open_dataset("lasot", root=root).attributes == NAMED
    assert "no attribute flags for mine-1" in caplog.text


def test_the_annotations_alone_are_checked_and_then_serve_for_scoring(server, test_data, tmp_path, cli):
    with tarfile.open(test_data / "scoring" / "lasot_test_annos.tar.xz") as real:
        members = {each.name: real.extractfile(each).read() for each in real if each.isfile()}
    command = ("download", "--dataset", "lasot", "--annotations-only", "--root", tmp_path / "LaSOT")
    server.body = write_zip(tmp_path / "real.zip", members, level=0).read_bytes()
    assert "educational" in cli(*command).err
    dataset = open_dataset("lasot", root=tmp_path / "LaSOT")
    assert (sum(len(each.labels.boxes) for each in dataset.sequences), len(dataset.attributes)) == (685_360, 280)
    assert sum(np.count_nonzero(each.labels.absent) for each in dataset.sequences) == 18_346
    assert (cli(*command).status, len(server.requests)) == (0, 1)


def test_other_annotations_than_the_pinned_ones_leave_nothing(server, archive, tmp_path, cli):
    texts = {"att/": FLAGS, "absent/": "0", "": "1,2,3,4"}
    members = {f"kit/annos/{at}{name}.txt": text for name in official_names("test") for at, text in texts.items()}
    server.body = write_zip(tmp_path / "other.zip", members).read_bytes()
    refused = cli("download", "--dataset", "lasot", "--annotations-only", "--root", tmp_path / "LaSOT")
    assert refused.status == 2 and "other annotations" in refused.err
    assert not (tmp_path / "LaSOT").exists()
