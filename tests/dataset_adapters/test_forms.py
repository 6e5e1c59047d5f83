"""Folders, zips and LMDB stores of one dataset are the same dataset."""

import multiprocessing
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import layouts
import numpy as np
import pytest
from layouts import files_of, index_of, moving_square, write, write_lmdb, write_zip

import evaltrack
from evaltrack import InputError, open_dataset
from evaltrack.training.sources import open_sources, read_frame

CLIPS = [moving_square(12), moving_square(5, shade=90)]
CASES = [
    ("lasot-train", "zips"),
    ("lasot-train", "one zip"),
    ("lasot-train", "lmdb"),
    ("lasot-train", "converted"),
    ("got10k-train", "zips"),
    ("got10k-train", "lmdb"),
    ("got10k-train", "converted"),
    ("got10k-val", "one zip"),
    ("got10k-val", "converted"),
    ("got10k-test", "one zip"),
    ("got10k-test", "converted"),
    ("trackingnet-train", "lmdb"),
    ("trackingnet-train", "converted"),
    ("trackingnet-test", "converted"),
]


def unpacked(root, spec):
    name, split = spec.split("-")
    if name == "lasot":
        layouts.lasot(root, dict(zip(["airplane-2", "cat-2"], CLIPS, strict=True)))
        write(root / "cat/cat-2/out_of_view.txt", "0,0,1,0,0")
    elif name == "got10k":
        layouts.got10k(root, CLIPS, split)
    else:
        for number, clip in enumerate(CLIPS):
            layouts.trackingnet(root, {f"v_{number}": clip}, "TEST" if split == "test" else f"TRAIN_{number}", False)
    return root


def stored(source, spec, form):
    root = source.with_name("другая форма")
    if form == "converted":
        return evaltrack.convert(f"{spec}={source}", root).path
    if form == "one zip":
        return write_zip(root / "all.ZIP", files_of(source) | {"__MACOSX/cat-2/groundtruth.txt": "junk"})
    if form == "lmdb" and spec.startswith("trackingnet"):
        for chunk in source.iterdir():
            write_lmdb(root / f"{chunk.name}_lmdb", files_of(chunk))
    elif form == "lmdb":
        write_lmdb(root / "store_lmdb", files_of(source))
    elif spec.startswith("lasot"):
        for category in source.iterdir():
            write_zip(root / f"{category.name}.zip", files_of(category))
    else:
        write(root / "train_data/list.txt", (source / "train/list.txt").read_bytes())
        for number, folder in enumerate(sorted(source.glob("train/GOT*")), 1):
            members = {f"{folder.name}/{name}": data for name, data in files_of(folder).items()}
            write_zip(root / f"train_data/GOT-10k_Train_split_{number:02d}.zip", members)
    return root


def summary(dataset):
    return dataset.labels_hidden, [
        (each.name, each.category, repr(each.labels), each.frames.fingerprint(), np.stack(list(each.frames)).tobytes())
        for each in dataset.sequences
    ]


@pytest.mark.parametrize(("spec", "form"), CASES)
def test_every_form_gives_the_same_labels_pixels_and_fingerprints(tmp_path, spec, form):
    source = unpacked(tmp_path / "source", spec)
    root = stored(source, spec, form)
    before = files_of(tmp_path)
    dataset = open_dataset(spec, root=root)
    assert summary(pickle.loads(pickle.dumps(dataset))) == summary(open_dataset(spec, root=source))
    assert files_of(tmp_path) == before  # so a read-only dataset works
    if spec.endswith("train"):
        [[video]] = open_sources([f"{spec}={root}"], None, "train", None).videos
        assert [index_of(read_frame(video[0], index)) for index in (4, 0, 2)] == [4, 0, 2]


class Brightest:
    def init(self, frame, box):
        pass

    def update(self, frame):
        return [(frame[20, :, 2] > 128).argmax(), 16, 16, 16]


@pytest.mark.parametrize("form", ["zips", "lmdb"])
def test_a_run_gives_the_same_boxes_and_reuses_those_of_another_form(tmp_path, form, no_report):
    source = unpacked(tmp_path / "source", "lasot-train")
    root = stored(source, "lasot-train", form)
    first, second = (
        evaltrack.run(Brightest, f"lasot-train={own}", results=tmp_path / name).runs[0].folder / "airplane-2.txt"
        for name, own in (("a", source), ("b", root))
    )
    assert first.read_text() == second.read_text() == layouts.rows(CLIPS[0].boxes)
    written = first.stat().st_mtime_ns
    evaltrack.run(Brightest, f"lasot-train={root}", results=tmp_path / "a")
    assert first.stat().st_mtime_ns == written


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("form", ["zips", "lmdb"])
def test_threads_and_forked_processes_read_at_once(tmp_path, form):
    root = stored(unpacked(tmp_path / "source", "lasot-train"), "lasot-train", form)
    frames, order = open_dataset("lasot-train", root=root).sequences[0].frames, list(range(12)) * 10
    expected = list(map(frames.encoded, order))
    with multiprocessing.get_context("fork").Pool(2) as processes, ThreadPoolExecutor(4) as threads:
        elsewhere = processes.map_async(frames.encoded, order)
        assert list(threads.map(frames.encoded, order)) == elsewhere.get(60) == expected


def test_an_unpacked_copy_hides_its_zip_and_the_other_zips_still_count(tmp_path):
    source = unpacked(tmp_path / "source", "lasot-train")
    root = stored(source, "lasot-train", "zips")
    shutil.copytree(source / "cat", root / "cat")
    places = [str(each.frames) for each in open_dataset("lasot-train", root=root).sequences]
    assert places == [f"{root}/airplane.zip/airplane-2/img", f"{root}/cat/cat-2/img"]
    shutil.copy(root / "airplane.zip", root / "airplane (1).zip")
    with pytest.raises(InputError, match="the copy that you mean"):
        open_dataset("lasot-train", root=root)


def test_a_cut_zip_is_named_and_a_submission_is_no_dataset(tmp_path, caplog):
    root = stored(unpacked(tmp_path / "source", "lasot-train"), "lasot-train", "zips")
    write(root / "cat.zip", (root / "cat.zip").read_bytes()[:-50])
    assert len(open_dataset("lasot-train", root=root).sequences) == 1 and "cat.zip" in caplog.text
    with pytest.raises(InputError, match=r"cat\.zip.*cut short"):
        open_dataset("lasot-train", root=root / "cat.zip")
    layouts.got10k(root, CLIPS[:1], "test")
    write_zip(root / "upload.zip", {"GOT-10k_Test_000002/GOT-10k_Test_000002_001.txt": "1,2,3,4"})
    (root / "test/list.txt").unlink()
    assert len(open_dataset("got10k", root=root).sequences) == 1


@pytest.mark.parametrize(("kept", "message"), [(0.7, "cut short"), (0.001, "as an LMDB store"), (0, "LMDB store")])
def test_a_store_that_was_copied_in_part_is_named(tmp_path, kept, message):
    data = (write_lmdb(tmp_path / "whole", files_of(unpacked(tmp_path / "a", "lasot-train"))) / "data.mdb").read_bytes()
    write(tmp_path / "part/data.mdb", data[: int(kept * len(data))])
    with pytest.raises(InputError, match=message):
        open_dataset("lasot-train", root=tmp_path / "part")


def test_symbolic_links_are_followed_and_a_loop_does_no_harm(tmp_path):
    source = unpacked(tmp_path / "source", "lasot-train")
    (tmp_path / "links").mkdir()
    (tmp_path / "links/cat.zip").symlink_to(stored(source, "lasot-train", "zips") / "cat.zip")
    (tmp_path / "links/airplane-2").symlink_to(source / "airplane/airplane-2")
    (tmp_path / "links/nowhere").symlink_to(tmp_path / "gone")
    (tmp_path / "links/itself").symlink_to(tmp_path / "links/itself")
    assert summary(open_dataset("lasot-train", root=tmp_path / "links")) == summary(
        open_dataset(f"lasot-train={source}")
    )
