import json
import os
import signal
from multiprocessing import get_context

import cv2
import layouts
import lmdb
import numpy as np
import pytest
from filelock import FileLock
from full_disk import full_disk
from layouts import files_of, moving_square, rows, write, write_lmdb

import evaltrack
from evaltrack import InputError, open_dataset
from evaltrack.dataset_adapters import lmdb_store, lmdb_writer
from evaltrack.dataset_adapters.frames import ImageFiles

CLIP = moving_square(6)
NAMES = ["airplane-2", "airplane-3", "cat-2"]


def contents(store):
    lmdb_store.release(store)
    with lmdb.open(str(store), readonly=True, lock=False, readahead=False) as opened, opened.begin() as transaction:
        return {key.decode(): value for key, value in transaction.cursor()}


def as_stark_reads(text):
    return [[float(value) for value in line.split(",")] for line in text.decode().split("\n")[:-1]]


@pytest.fixture
def source(tmp_path):
    return f"lasot-train={layouts.lasot(tmp_path / 'source', dict.fromkeys(NAMES, CLIP), nested=False)}"


def test_lasot_is_stored_as_stark_reads_it_however_its_files_were_saved(source, tmp_path):
    home = tmp_path / "source/cat-2"
    write(home / "groundtruth.txt", "\ufeffx y w h\r\n" + rows(CLIP.boxes + 0.25, "\t").strip())
    write(home / "out_of_view.txt", "0\r\n1\r\n0\r\n0\r\n0\r\n0\r\n")
    frame = (home / "img/00000003.jpg").rename(home / "img/3.JPG")
    stored = contents(evaltrack.convert(source, tmp_path / "out").path)
    assert as_stark_reads(stored["cat/cat-2/groundtruth.txt"]) == (CLIP.boxes + 0.25).tolist()
    assert list(map(int, stored["cat/cat-2/out_of_view.txt"].decode().split(","))) == [0, 1, 0, 0, 0, 0]
    assert stored["cat/cat-2/img/00000003.jpg"] == frame.read_bytes()
    assert json.loads(stored[".evaltrack/store.json"])["format"] == 1


def test_got10k_splits_share_a_store_as_stark_reads_it(tmp_path):
    for split in ("train", "val"):
        evaltrack.convert(
            "got10k", tmp_path / "out", root=layouts.got10k(tmp_path / "in", [CLIP] * 2, split), split=split
        )
    stored = contents(tmp_path / "out")
    assert stored["train/list.txt"].decode().split("\n")[:-1] == ["GOT-10k_Train_000001", "GOT-10k_Train_000002"]
    assert files_of(tmp_path / "in").items() - stored.items() == {
        (f"{split}/list.txt", (tmp_path / "in" / split / "list.txt").read_bytes()) for split in ("train", "val")
    }  # which lacked their last newline


def test_trackingnet_has_a_store_for_each_chunk_and_their_list(tmp_path):
    for number in (10, 2):
        layouts.trackingnet(tmp_path / "in", {f"-v_{number}": CLIP}, f"TRAIN_{number}")
    out = evaltrack.convert(f"trackingnet-train={tmp_path / 'in'}", tmp_path / "out").path
    assert json.loads((out / "seq_list.json").read_text()) == [[2, "-v_2"], [10, "-v_10"]]
    stored = contents(out / "TRAIN_10_lmdb")
    assert as_stark_reads(stored["anno/-v_10.txt"]) == CLIP.boxes.tolist()
    assert layouts.index_of(cv2.imdecode(np.frombuffer(stored["frames/-v_10/5.jpg"], np.uint8), 1)) == 5


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("fault", ["killed", "interrupted", "full disk"])
def test_a_stopped_conversion_is_no_dataset_until_a_rerun_does_the_rest(source, tmp_path, monkeypatch, fault):
    whole = contents(evaltrack.convert(source, tmp_path / "whole").path)
    monkeypatch.setattr(lmdb_writer, "STEP_BYTES", 2000)
    monkeypatch.setattr(lmdb_writer.Writer, "_make_room", lambda *arguments: None)
    encoded, copied = ImageFiles.encoded, []

    def stop_within_the_second(frames, index):
        if index == 4 and "airplane-3" in str(frames) and fault != "full disk":
            os.kill(os.getpid(), signal.SIGKILL if fault == "killed" else signal.SIGINT)
        return encoded(frames, index)

    def stopped():
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell ignores it for background jobs
        size = (tmp_path / "whole/data.mdb").stat().st_size * 2 // 3 if fault == "full disk" else -1
        with full_disk(size), pytest.raises(InputError if fault == "full disk" else KeyboardInterrupt):
            evaltrack.convert(source, tmp_path / "out")

    monkeypatch.setattr(ImageFiles, "encoded", stop_within_the_second)
    process = get_context("fork").Process(target=stopped)
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL * (fault == "killed")
    with pytest.raises(InputError, match=r"unfinished.*evaltrack convert"):
        open_dataset("lasot-train", root=tmp_path / "out")
    monkeypatch.setattr(ImageFiles, "encoded", lambda frames, at: copied.append(at) or encoded(frames, at))
    assert contents(evaltrack.convert(source, tmp_path / "out").path) == whole
    assert fault == "full disk" or copied.count(1) == 2


def test_a_rerun_follows_the_source_and_keeps_what_it_was_not_asked_about(source, tmp_path):
    evaltrack.convert(source, tmp_path / "out")
    assert len(open_dataset("lasot-train", root=tmp_path / "out").sequences[2].frames) == 6
    for frame in (tmp_path / "source/cat-2/img").iterdir():
        frame.unlink()
    layouts.lasot(tmp_path / "source", {"cat-2": moving_square(3)}, nested=False)
    evaltrack.convert(source, tmp_path / "out", sequences="cat*")
    lengths = {each.name: len(each.frames) for each in open_dataset("lasot-train", root=tmp_path / "out").sequences}
    assert lengths == {"airplane-2": 6, "airplane-3": 6, "cat-2": 3}


def test_a_store_grows_beyond_its_first_map(source, tmp_path):
    write(tmp_path / "source/cat-2/img/00000001.jpg", bytes(12 * 2**20))
    assert not evaltrack.convert(source, tmp_path / "out").failures
    assert open_dataset("lasot-train", root=tmp_path / "out").sequences[2].frames.encoded(0) == bytes(12 * 2**20)


def test_a_faulty_sequence_is_named_and_left_out(source, tmp_path, cli):
    (tmp_path / "source/airplane-3/img/00000006.jpg").unlink()
    done = cli("convert", "--dataset", source, "--out", tmp_path / "out")
    assert done.status == 1 and "airplane-3 was not copied" in done.err
    assert [each.name for each in open_dataset("lasot-train", root=tmp_path / "out").sequences] == NAMES[::2]


def test_nothing_is_written_where_it_does_not_belong(source, tmp_path):
    theirs = write_lmdb(tmp_path / "theirs", {"a": b"b"})
    ours = evaltrack.convert(source, tmp_path / "ours").path
    for given, out, message in [
        (source, theirs, "not a store of lasot that evaltrack built"),
        (source, write(tmp_path / "papers/draft.tex", "").parent, "other files"),
        (f"lasot-train={ours}", ours, "itself"),
        ("demo", tmp_path / "new", "not for demo"),
    ]:
        with pytest.raises(InputError, match=message):
            evaltrack.convert(given, out)
    assert contents(theirs) == {"a": b"b"}
    with FileLock(ours / ".lock"), pytest.raises(InputError, match="Another conversion"):
        evaltrack.convert(source, ours)


def test_format_1_opens_and_a_later_one_is_refused(tmp_path):
    files = files_of(layouts.lasot(tmp_path / "in", {"cat-2": CLIP}))
    first, later = (
        write_lmdb(tmp_path / str(number), files | {".evaltrack/store.json": b'{"format": %d}' % number})
        for number in (1, 2)
    )
    assert len(open_dataset("lasot-train", root=first).sequences[0].frames) == 6
    with pytest.raises(InputError, match="newer evaltrack"):
        open_dataset("lasot-train", root=later)
