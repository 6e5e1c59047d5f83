"""Against a stand-in for Hugging Face on loopback, through the real client."""

import hashlib
import json
import shutil
import time
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit

import layouts
import loopback
import manual
import pytest
from filelock import FileLock
from full_disk import full_disk
from huggingface_hub import constants
from layouts import files_of, moving_square, write, write_zip

import evaltrack
from evaltrack.dataset_adapters import hub as hub_module
from evaltrack.dataset_adapters.lasot import official_names

COMMIT = "a" * 40
CLIP = moving_square(3)


def entry(name, data):
    small = {"type": "file", "path": name, "size": len(data)}
    small["oid"] = hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest()
    large = {"lfs": {"oid": hashlib.sha256(data).hexdigest(), "size": len(data), "pointerSize": 130}}
    return small | large if name.endswith(".zip") else small


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Lists `hub.files`, and serves them unless `hub.swapped` has other content."""

    def respond(request):
        path = unquote(urlsplit(request.path).path)
        name = path.partition(f"/resolve/{COMMIT}/")[2]
        if name in server.files:
            data = server.swapped.get(name, server.files[name])
            start = int(request.headers.get("Range", "bytes=0-")[6:-1])
            server.starts += [(name, start)] * (request.command == "GET")
            headers = {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha256(server.files[name]).hexdigest()}
            headers |= {"Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"} if start else {}
            request.answer(data[start:], 206 if start else 200, headers)
        elif path.startswith("/api/datasets/") and server.files:
            about = {"id": "a/b", "sha": COMMIT, "cardData": {"license": "some-licence"}}
            listing = [entry(*file) for file in server.files.items()]
            request.answer(json.dumps(listing if "/tree/" in path else about).encode(), may_cut=False)
        else:
            request.answer(b"", 404, may_cut=False)

    with loopback.serving(monkeypatch, respond) as server:
        server.files, server.swapped, server.starts = {}, {}, []
        for name, value in {
            "ENDPOINT": server.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub cache"),
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_OFFLINE": False,
            "DOWNLOAD_CHUNK_SIZE": 512,
        }.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr(time, "sleep", lambda seconds: None)
        monkeypatch.chdir(tmp_path)
        yield server


@pytest.fixture
def lasot(hub, tmp_path):
    for category, names in {"airplane": ["airplane-1", "airplane-2"], "cat": ["cat-2"]}.items():
        home = layouts.lasot(tmp_path / category, dict.fromkeys(names, CLIP), nested=False)
        hub.files[f"zips/{category}.zip"] = write_zip(tmp_path / "made.zip", files_of(home)).read_bytes()
    hub.files["training_set.txt"] = b"airplane-2\ncat-2\nzebra-1\n"
    return ("download", "--dataset", "lasot-train", "--only", "airplane")


@pytest.fixture
def trackingnet(hub, tmp_path):
    test = files_of(layouts.trackingnet(tmp_path / "made", {"a_0": CLIP}) / "TEST")
    hub.files["TEST.zip"] = write_zip(tmp_path / "made.zip", test).read_bytes()
    for number in (0, 1):
        hub.files |= files_of(layouts.trackingnet(tmp_path / str(number), {f"b_{number}": CLIP}, f"TRAIN_{number}"))
    return ("download", "--dataset", "trackingnet")


def found(spec):
    return {each.name: len(each.frames) for each in evaltrack.open_dataset(spec).sequences}


def test_size_and_terms_come_first_and_only_what_was_asked_for_is_fetched(hub, lasot, cli, tmp_path):
    told = cli(*lasot, "--dry-run").err
    assert "1 file, 0.0 MB" in told and "some-licence" in told
    assert evaltrack.download("lasot-train", only="airplane", confirm=lambda: False) is None
    assert not hub.starts and not (tmp_path / "data").exists()
    assert cli(*lasot).status == 0
    assert found("lasot-train") == {"airplane-2": 3}
    assert cli(*lasot, "--only", "cat").status == cli(*lasot).status == 0
    assert hub.starts == [("zips/airplane.zip", 0), ("zips/cat.zip", 0)]


@pytest.mark.parametrize("own_zip", [False, True])
def test_the_test_set_is_its_own_zip_or_else_all_70_categories(hub, cli, own_zip):
    hub.files = {f"{name.rpartition('-')[0]}.zip": b"zip" for name in official_names("test")}
    hub.files |= {"LaSOTTesting.zip": b"zip"} if own_zip else {}
    assert ("1 file" if own_zip else "70 files") in cli("download", "--dataset", "lasot", "--dry-run").err


def test_a_chunk_may_be_one_zip_or_many_files(hub, trackingnet, cli, tmp_path):
    assert cli(*trackingnet).status == cli(*trackingnet, "--split", "train", "--only", "TRAIN_1").status == 0
    assert (found("trackingnet"), found("trackingnet-train")) == ({"a_0": 3}, {"b_1": 3})
    assert not list((tmp_path / "data").rglob("TEST.zip"))


def test_a_cut_connection_is_taken_up_where_it_broke(hub, lasot, cli):
    hub.cuts = 2
    assert cli(*lasot).status == 0
    first, second, third = (start for _, start in hub.starts)
    assert first < second < third
    assert found("lasot-train") == {"airplane-2": 3}


@pytest.mark.parametrize("fault", ["cut again and again", "wrong content", "a web page", "full disk"])
def test_a_failed_download_leaves_no_file_and_a_rerun_completes_it(hub, lasot, cli, tmp_path, fault):
    good = hub.files["zips/airplane.zip"]
    hub.cuts = 100 * (fault == "cut again and again")
    hub.swapped = {"zips/airplane.zip": {"wrong content": good[::-1], "a web page": b"<html>"}.get(fault, good)}
    with full_disk(len(good) - 1 if fault == "full disk" else -1), pytest.raises(evaltrack.InputError, match="airpl"):
        evaltrack.download("lasot-train", only="airplane")
    assert not list((tmp_path / "data").rglob("*.zip"))
    hub.cuts, hub.swapped = 0, {}
    assert cli(*lasot).status == 0
    assert (tmp_path / "data/lasot/airplane.zip").read_bytes() == good


def test_a_small_file_is_checked_too(hub, trackingnet, cli):
    hub.swapped = {"TRAIN_0/anno/b_0.txt": hub.files["TRAIN_0/anno/b_0.txt"].replace(b"8", b"9")}
    assert "wrong content" in cli(*trackingnet, "--split", "train").err


def test_a_disk_that_fills_in_unpacking_keeps_the_download(hub, trackingnet, cli, tmp_path, monkeypatch):
    unpack = hub_module.unpack
    with monkeypatch.context() as patch:
        patch.setattr(hub_module, "unpack", full_disk(500)(unpack))
        assert "Cannot unpack" in cli(*trackingnet).err
    assert not (tmp_path / "data/trackingnet/TEST").exists()
    assert (cli(*trackingnet).status, len(hub.starts), found("trackingnet")) == (0, 1, {"a_0": 3})


def test_too_little_room_shows_before_the_first_byte(hub, lasot, cli, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    refused = cli(*lasot)
    assert (refused.status, hub.starts) == (2, []) and "is free" in refused.err


@pytest.mark.parametrize(
    "name", ["../../../../out.txt", "{}/out.txt", "..\\..\\out.txt", "C:/out.txt", "a/../../out.txt"]
)
def test_no_name_in_a_zip_leads_out_of_the_root(hub, cli, tmp_path, name):
    hub.files["TEST.zip"] = write_zip(tmp_path / "made.zip", {name.format(tmp_path): "x"}).read_bytes()
    refused = cli("download", "--dataset", "trackingnet")
    assert refused.status == 2 and "refused" in refused.err
    assert not list(tmp_path.rglob("*out.txt"))


def test_no_name_in_a_listing_leads_out_of_the_root(hub, cli, tmp_path):
    hub.files = {"TEST/../../out.txt": b"x", "TEST/a\\..\\..\\out.txt": b"x"}
    assert (cli("download", "--dataset", "trackingnet").status, hub.starts) == (2, [])


def test_a_zip_bomb_is_not_unpacked(hub, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(hub_module, "SPARE_BYTES", 0)
    hub.files["TEST.zip"] = write_zip(tmp_path / "made.zip", {"anno/a.txt": bytes(10**6)}).read_bytes()
    assert "times its size" in cli("download", "--dataset", "trackingnet").err


def test_the_users_own_file_and_another_download_are_left_alone(hub, lasot, cli, tmp_path):
    own = write(tmp_path / "data/lasot/airplane.zip", "mine")
    assert "differs in size" in cli(*lasot).err and own.read_text() == "mine"
    own.unlink()
    with FileLock(own.with_name(".download.lock")):
        assert "Another download" in cli(*lasot).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["lasot", "--only", "zebre"], "Did you mean zebra"),
        (["lasot", "--only", "zebra"], "no zip for zebra"),
        (["trackingnet"], "no files of the test split"),
        (["otb"], "does not download otb"),
        (["trackingnet", "--annotations-only"], "lasot alone"),
    ],
)
def test_mistakes_are_explained(lasot, cli, arguments, message):
    refused = cli("download", "--dataset", *arguments)
    assert refused.status == 2 and message in refused.err


def test_a_repository_that_is_gone_is_named(hub, cli):
    assert "Cannot list l-lt/LaSOT" in cli("download", "--dataset", "lasot").err


def test_got10k_gets_its_steps_and_offline_means_offline(hub, cli, monkeypatch):
    done = cli("download", "--dataset", "got10k")
    assert done.status == 0 and "registration" in done.out and "data/got10k" in done.out
    monkeypatch.setenv("EVALTRACK_OFFLINE", "1")
    assert "EVALTRACK_OFFLINE" in cli("download", "--dataset", "lasot").err
    assert not hub.requests


@pytest.mark.parametrize("name", ["lasot", "got10k", "trackingnet"])
def test_a_dataset_that_is_not_found_names_the_command(name, tmp_path):
    with pytest.raises(evaltrack.InputError, match=f"evaltrack download --dataset {name}"):
        evaltrack.open_dataset(name, root=tmp_path / "absent")


def test_the_manuals_commands(lasot, cli):
    outcomes = [cli(*arguments) for arguments in manual.commands("data.md")]
    assert [each.status for each in outcomes] == [0] * 4 and "LMDB" in outcomes[-1].out
