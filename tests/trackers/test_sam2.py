import json
import shutil
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from tiny_sam2 import tiny_sam2

from evaltrack.core.errors import InputError
from evaltrack.trackers.sam2 import Sam2

pytest.importorskip("transformers", reason="needs the sam2 extra")

BOX = np.array([10.0, 12, 30, 20])
FRAMES = np.random.default_rng(0).integers(0, 256, (24, 48, 80, 3), dtype=np.uint8)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny_sam2(tmp_path_factory.mktemp("sam2"))


def held(thing):
    """The entries and the bytes of tensors that a session holds."""
    if isinstance(thing, torch.Tensor):
        return thing.nbytes
    if hasattr(thing, "__dict__") and type(thing).__module__.startswith("transformers"):
        thing = vars(thing)
    parts = thing.values() if isinstance(thing, dict) else thing if isinstance(thing, list | tuple) else []
    return 1 + sum(map(held, parts))


def follow(tracker):
    tracker.init(FRAMES[0], BOX)
    sizes = []
    for frame in FRAMES[1:]:
        tracker.update(frame)
        sizes.append(held(tracker.session))
    return sizes, tracker.session.get_output(0, tracker.index, "pred_masks", is_conditioning_frame=False)


def test_memory_is_flat_and_forgetting_changes_no_mask(folder, monkeypatch):
    tracker = Sam2(folder, "cpu")
    sizes, mask = follow(tracker)
    monkeypatch.setattr(Sam2, "_forget", lambda self: None)
    growing, unpruned = follow(tracker)
    assert len(set(sizes[16:])) == 1 and growing[-1] > growing[-2] > sizes[-1]
    assert mask.std() > 0 and torch.equal(mask, unpruned)


def test_the_box_is_that_of_the_mask_and_stays_while_there_is_none(folder, monkeypatch):
    tracker = Sam2(folder, "cpu", "bf16")
    tracker.init(FRAMES[0], BOX)
    assert tracker.session.point_inputs_per_obj[0][0]["point_coords"].ravel().tolist() == pytest.approx(
        [8, 16, 32, 64 * 32 / 48]
    )
    output = tracker._segment(FRAMES[0])
    monkeypatch.setattr(tracker, "_segment", lambda frame: output)
    output.pred_masks = torch.full((1, 1, 16, 16), -1.0)
    assert tracker.update(FRAMES[1]).box.tolist() == BOX.tolist()
    output.pred_masks[..., 4:8, 2:12] = 1
    assert tracker.update(FRAMES[2]).box.tolist() == [10, 12, 50, 12]


@pytest.mark.parametrize("fault", ["other model", "part missing", "cut short"])
def test_other_weights_are_refused(folder, tmp_path, fault):
    copy = shutil.copytree(folder, tmp_path / "copy")
    tensors = copy / "model.safetensors"
    if fault == "other model":
        (copy / "config.json").write_text(json.dumps({"model_type": "bert"}))
    elif fault == "part missing":
        kept = {name: value for name, value in load_file(folder / tensors.name).items() if "memory" not in name}
        save_file(kept, tensors)
    else:
        tensors.write_bytes(tensors.read_bytes()[:1000])
    with pytest.raises(InputError, match="not a whole SAM 2 video model"):
        Sam2(copy, "cpu")


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(InputError, match=r"evaltrack\[sam2\]"):
        Sam2()
