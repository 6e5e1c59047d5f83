"""TransT against what the official code computes."""

import logging
import os
import zlib

import cv2
import numpy as np
import pytest
import torch
from synthetic_transt import DATA, rows, state_dict, tensor

from evaltrack.core.errors import InputError
from evaltrack.trackers.transt.crops import Window, crop, mean_colour
from evaltrack.trackers.transt.grid import as_tokens
from evaltrack.trackers.transt.official import read_tensors
from evaltrack.trackers.transt.storage import load_network
from evaltrack.trackers.transt.tracker import InTTransT, TransT


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    paths = {layers: tmp_path_factory.mktemp("official") / "transt.pth" for layers in (2, 4)}
    for layers, path in paths.items():
        torch.save({"net": state_dict(layers)}, path, _use_new_zipfile_serialization=False)
    return paths


def image(name):
    return cv2.cvtColor(cv2.imread(str(DATA / name)), cv2.COLOR_BGR2RGB)


def crops(name):
    return torch.from_numpy(image(name)).float()[None]


def box_of(row):
    return np.array([float(row[field]) for field in "xywh"])


def run_of(name):
    return [(row, image(f"clip/{int(row['frame']):02}.png")) for row in rows("track.csv") if row["run"] == name]


def test_synthetic_weights_are_rebuilt_exactly():
    for row in rows("keys.csv"):
        values = state_dict(4)[row["key"]].double()
        assert values.abs().sum().item() == pytest.approx(float(row["abs_sum"]), rel=1e-6)
        assert values.flatten()[0].item() == pytest.approx(float(row["first_value"]), rel=1e-6)


@pytest.mark.parametrize(("layers", "count"), [(4, 23_016_006), (2, 16_700_998)])
def test_parameter_count(checkpoints, layers, count):
    assert sum(parameter.numel() for parameter in load_network(checkpoints[layers]).parameters()) == count


@pytest.mark.parametrize("case", ["n4_za_xa", "n4_zb_xa", "n4_za_xb", "n2_za_xa"])
@torch.inference_mode()
def test_network_outputs(checkpoints, case, threads):
    network = TransT(checkpoints[int(case[1])], "cpu").network
    template = network.template_tokens(network.backbone(crops(f"template_{case[4]}.png")), None)
    output = network(template, network.backbone(crops(f"search_{case[7]}.png")))
    expected = np.load(DATA / "outputs.npz")
    np.testing.assert_allclose(output.logits[0], expected[f"{case}_logits"], atol=1e-3, rtol=0)
    np.testing.assert_allclose(output.boxes[0], expected[f"{case}_boxes"], atol=1e-4, rtol=0)


@torch.inference_mode()
def test_intermediate_results_with_unfolded_norms(checkpoints):
    network, found = load_network(checkpoints[4]), {}
    for index, layer in enumerate(network.fusion.layers):
        names = f"template_fusion{index}", f"search_fusion{index}"
        layer.register_forward_hook(lambda _, __, out, names=names: found.update(zip(names, out, strict=False)))
    network.fusion.decoder.register_forward_hook(lambda _, __, out: found.update(search_decoder=out))
    template, search = network.backbone(crops("template_a.png")), network.backbone(crops("search_a.png"))
    network(network.template_tokens(template, None), search)
    found |= {"template_layer3": as_tokens(template), "search_layer3": as_tokens(search)}
    found |= {"template_pos": network.fusion.at_z[None], "search_pos": network.fusion.at_x[None]}
    expected = np.load(DATA / "stages.npz")
    for name, tokens in found.items():
        np.testing.assert_allclose(tokens[0, ::37], expected[name], atol=1e-3, rtol=0, err_msg=name)


@pytest.mark.parametrize("name", ["border", "interior", "tiny", "large"])
def test_tracking(checkpoints, name, threads):
    (first, first_frame), *rest = run_of(name)
    tracker = TransT(checkpoints[4], "cpu")
    state = tracker.start(first_frame, box_of(first))
    template = crop(first_frame, Window.around(state.centre, state.size, 2), 128, mean_colour(first_frame))
    assert zlib.crc32(template.tobytes()) == int(first["crop_crc32"])
    for row, frame in rest:
        [prediction] = tracker.step([state], [frame])
        assert state.window.box[:3].tolist() == [int(row[field]) for field in ("crop_x0", "crop_y0", "crop_side")]
        assert zlib.crc32(crop(frame, state.window, 256, state.fill).tobytes()) == int(row["crop_crc32"])
        np.testing.assert_allclose(prediction.box, box_of(row), atol=0.02, rtol=0)
        assert prediction.confidence == pytest.approx(float(row["score"]), abs=1e-3)


def test_untrained_circuits_give_exactly_the_boxes_of_transt(checkpoints):
    (first, first_frame), *rest = run_of("tiny")
    boxes = []
    for tracker in TransT(checkpoints[2], "cpu"), InTTransT(checkpoints[2], "cpu"):
        tracker.init(first_frame, box_of(first))
        boxes.append([tracker.update(frame).box.tolist() for _, frame in rest])
    assert boxes[0] == boxes[1]


def test_circuits_add_the_published_number_of_parameters(checkpoints):
    circuits, auxiliary_head = InTTransT(checkpoints[2], "cpu").network.circuits, 4_133
    assert sum(parameter.numel() for parameter in circuits.parameters()) == 319_175 - auxiliary_head


@pytest.mark.parametrize("seed", range(6))
def test_huge_windows_equal_opencv_on_the_padded_frame(seed):
    random = np.random.default_rng(seed)
    frame = random.integers(0, 256, (700, 900, 3), dtype=np.uint8)
    window = Window(random.uniform(0, 700, 2), 2048 if seed == 0 else int(random.integers(1600, 3000)))
    left, top = window.origin.astype(int) + 2000
    padded = cv2.copyMakeBorder(frame, 2000, 2000, 2000, 2000, cv2.BORDER_CONSTANT, value=(1, 20, 200))
    expected = cv2.resize(padded[top : top + window.side, left : left + window.side], (256, 256))
    np.testing.assert_array_equal(crop(frame, window, 256, (1, 20, 200)), expected)


@pytest.mark.parametrize("name", ["tiny_release_legacy.pth", "tiny_release_zip.pth", "tiny_training.pth.tar"])
def test_official_containers_are_read_and_missing_tensors_refused(name):
    tensors = read_tensors(DATA / name)
    assert len(tensors) == 6
    assert all(torch.equal(value, tensor(key, tuple(value.shape))) for key, value in tensors.items())
    with pytest.raises(InputError, match="tensors are missing"):
        load_network(DATA / name)


def test_unknown_tensors_warn_and_misshapen_ones_fail(tmp_path, caplog):
    torch.save(state_dict(2) | {"query_embed.weight": torch.zeros(1)}, tmp_path / "bare.pth")
    with caplog.at_level(logging.WARNING):
        assert load_network(tmp_path / "bare.pth").architecture.fusion_layers == 2
    assert "query_embed.weight" in caplog.text
    torch.save(state_dict(2) | {"input_proj.bias": torch.zeros(1)}, tmp_path / "bare.pth")
    with pytest.raises(InputError, match=r"input_proj\.bias has shape"):
        load_network(tmp_path / "bare.pth")


def test_a_checkpoint_runs_no_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save({"net": {}, "constructor": MakesFolder()}, tmp_path / "transt.pth")
    with pytest.raises(InputError, match="mkdir"):
        load_network(tmp_path / "transt.pth")
    assert not (tmp_path / "made").exists()
