"""Input beyond the stated limits is refused without the memory that it asks for."""

import struct
import tracemalloc

import numpy as np
import pytest
import torch
from layouts import encode, write_zip
from scoring_cases import dataset_of

import evaltrack
from evaltrack import InputError
from evaltrack.core import textfiles
from evaltrack.dataset_adapters import coco
from evaltrack.dataset_adapters.images import decode
from evaltrack.scoring import results
from evaltrack.trackers.transt import official
from evaltrack.trackers.transt.crops import Window, crop


def test_a_huge_jpeg_is_refused_from_its_header():
    data = encode(np.zeros((17, 19, 3), np.uint8))
    with pytest.raises(InputError, match="80,000,000 pixels"):
        decode(data.replace(struct.pack(">HH", 17, 19), struct.pack(">HH", 9000, 9000)), "huge.jpg")


def test_one_endless_line_is_refused():
    with pytest.raises(InputError, match="limit of 8,000,000"):
        textfiles.parse_integers(b"0," * (textfiles.MAX_FIELDS + 1), "flags.txt")
    with pytest.raises(InputError, match="limit of 4,000,000"):
        textfiles.parse_integers(b"0\f" * 3_000_000, "flags.txt")


def test_zips_of_results_checkpoints_and_annotations_have_a_limit_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "MAX_UNPACKED_BYTES", 1000)
    monkeypatch.setattr(official, "MAX_UNPACKED_BYTES", 1000)
    monkeypatch.setattr(coco, "MAX_ANNOTATION_BYTES", 1000)
    path = write_zip(tmp_path / "a.zip", {"clip.txt": "1,2,3,4\n" * 200, "instances.json": " " * 2000})
    for read in (
        lambda: evaltrack.score(path, dataset_of({"clip": [[1, 2, 3, 4]]})),
        lambda: official.read_tensors(path),
        lambda: coco.load_stills(tmp_path),
    ):
        with pytest.raises(InputError, match="limit"):
            read()


def test_a_checkpoint_gives_only_tensors_that_hold_numbers(tmp_path):
    odd = {"meta": torch.empty(2, device="meta"), "sparse": torch.ones(2).to_sparse(), "plain": torch.ones(2)}
    torch.save(odd, tmp_path / "odd.pth")
    assert list(official.read_tensors(tmp_path / "odd.pth")) == ["plain"]


def test_cropping_costs_no_more_when_the_window_is_mostly_padding():
    frame = np.full((480, 640, 3), 200, np.uint8)
    tracemalloc.start()
    patch = crop(frame, Window(np.array([320.0, 240.0]), 10_000), 256, (1, 2, 3))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (patch[128, 128].tolist(), patch[0, 0].tolist()) == ([200] * 3, [1, 2, 3])
    assert peak < 20e6  # the padded window would take 300 MB
