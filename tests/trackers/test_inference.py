"""The fast paths against the plain network, and against PyTorch's own layers."""

import copy
import os
import subprocess
import sys
from dataclasses import replace

import cloudpickle
import cv2
import numpy as np
import pytest
import torch
from layouts import moving_square
from tiny_training import ARCHITECTURE
from torch.nn import functional

from evaltrack.core.errors import InputError
from evaltrack.trackers.devices import autocast
from evaltrack.trackers.transt import attention, inference, int8, kernels
from evaltrack.trackers.transt.architecture import Circuits, Tracking
from evaltrack.trackers.transt.choice import Chooser, as_candidates
from evaltrack.trackers.transt.crops import Window, crop
from evaltrack.trackers.transt.graphs import Replayed
from evaltrack.trackers.transt.network import Network
from evaltrack.trackers.transt.tracker import InTTransT, TransT
from evaltrack.training.initialisation import open_gates

x86 = pytest.mark.skipif(not inference.is_x86(), reason="needs an x86 processor with AVX2")
cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
INT8 = pytest.param("int8", marks=x86)
WIDE = replace(ARCHITECTURE, width=64, feed_forward=64)  # enough for int8
VARIANTS = {
    "paper": replace(WIDE, backbone="resnet50", relative_boxes=False, box_embedding=False, circuits=Circuits()),
    "compact": replace(
        WIDE,
        search_size=128,
        stacked_features=True,
        centred_positions=True,
        local_mixing=True,
        circuits=Circuits(aligned=True, direct=True),
    ),
    "one layer": replace(WIDE, search_size=72, fusion_layers=1, circuits=Circuits(kernel=3)),
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def with_working_circuits(architecture):
    network = Network(architecture).eval().requires_grad_(False)
    open_gates(network.circuits)
    torch.nn.init.normal_(network.circuits.decode[-1].weight, std=0.1)
    return network


def relative_error(found, expected):
    return float((found - expected).norm() / expected.norm())


@x86
@pytest.mark.parametrize(("side", "dilation"), [(8, 1), (16, 1), (16, 2), (17, 1), (19, 2)])
def test_winograd_equals_the_direct_convolution(side, dilation):
    weight, bias, maps = torch.randn(7, 5, 3, 3), torch.randn(7), torch.randn(2, 5, side, side)
    expected = functional.conv2d(maps, weight, bias, 1, dilation, dilation)
    assert relative_error(kernels.WinogradConvolution(weight, bias, 1, dilation)(maps), expected) < 5e-6


@x86
@pytest.mark.parametrize("low", [-3, -0.1, 0, 1])
@pytest.mark.parametrize(("kernel", "stride", "dilation"), [(1, 2, 1), (3, 1, 2), (3, 2, 1)])
def test_int8_layers_are_close_whatever_the_inputs_range(low, kernel, stride, dilation):
    weight, bias, maps = torch.randn(8, 16, kernel, kernel), torch.randn(8), low + 2 * torch.rand(1, 16, 9, 9)
    expected = functional.conv2d(maps, weight, bias, stride, dilation * (kernel // 2), dilation)
    assert relative_error(int8.Int8Convolution(weight, bias, stride, dilation)(maps), expected) < 0.03
    matrix, tokens = weight[..., 0, 0].contiguous(), maps.flatten(2).mT
    assert relative_error(int8.Int8Linear(matrix, bias)(tokens), functional.linear(tokens, matrix, bias)) < 0.03


@x86
@pytest.mark.parametrize(
    ("kind", "kernel", "tolerance"),
    [
        (kernels.Convolution, 1, 1e-5),
        (kernels.WinogradConvolution, 3, 1e-5),
        (int8.Int8Convolution, 3, 0.03),
        (int8.Int8Pointwise, 1, 0.03),
    ],
)
@pytest.mark.parametrize("shortcuts", [0, 1])
def test_fused_sums_and_relus_equal_separate_ones(kind, kernel, tolerance, shortcuts):
    plain = torch.nn.Conv2d(8, 8, kernel, padding="same").requires_grad_(False)
    maps, *shortcut = (torch.randn(1, 16, 16, 8).permute(0, 3, 1, 2) for _ in range(1 + shortcuts))
    expected = (plain(maps) + sum(shortcut)).relu()
    assert relative_error(kernels.rectified(kind(plain.weight, plain.bias), maps, *shortcut), expected) < tolerance


@x86
@pytest.mark.parametrize("outlier", [1, 8])
def test_a_token_that_the_int8_sample_missed_is_not_clipped(outlier):
    expand, reduce, tokens = torch.randn(128, 64), torch.randn(64, 128), torch.randn(1, 40, 64)
    tokens[0, 5] *= outlier
    pair = int8.Int8Pair(int8.Int8Linear(expand, None), int8.Int8Linear(reduce, None))
    assert relative_error(pair(tokens)[0, 5], (tokens[0, 5] @ expand.T).relu() @ reduce.T) < 0.05


@x86
def test_int8_takes_zeros_and_refuses_what_is_not_finite():
    layer = int8.Int8Linear(torch.zeros(4, 4), torch.ones(4))
    assert torch.equal(layer(torch.zeros(1, 2, 4)), torch.ones(1, 2, 4))
    with pytest.raises(FloatingPointError):
        layer(torch.full((1, 2, 4), torch.nan))


@x86
def test_int8_sums_do_not_saturate_with_avx2_alone():
    program = (
        "import torch; from evaltrack.trackers.transt.int8 import Int8Linear;"
        "print(float(Int8Linear(torch.ones(64, 64), None)(torch.ones(1, 64, 64)).min()))"
    )
    output = subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"})
    assert float(output) == pytest.approx(64)


@pytest.mark.parametrize("sharpness", [0, 1, 4, 100])
def test_bf16_attention_is_close_to_the_exact_one(sharpness):
    query, key, value = torch.randn(3, 2, 40, 4, 32).transpose(2, 3)
    parts = sharpness * query[:, :, :30], key + 50, value
    expected = functional.scaled_dot_product_attention(*parts)
    assert relative_error(attention.bf16_attention(*parts), expected) < (0.1 if sharpness == 100 else 0.03)


@pytest.mark.parametrize("precision", ["fp32", INT8])
@pytest.mark.parametrize("variant", VARIANTS)
@torch.inference_mode()
def test_a_prepared_network_computes_what_the_plain_one_does(variant, precision, threads):
    plain = with_working_circuits(VARIANTS[variant])
    fast, box = copy.deepcopy(plain), torch.tensor([[0.5, 0.5, 0.4, 0.3]])
    inference.prepare(fast, torch.device("cpu"), precision)
    template, search = (255 * torch.rand(1, side, side, 3) for side in (16, plain.architecture.search_size))
    outputs = []
    for network in plain, fast:
        tokens, features = network.template_tokens(network.backbone(template), box), network.backbone(search)
        memory = network(tokens, features, network.circuits.start(box), box).memory
        output = network(tokens, features, memory, box)
        outputs.append([features, output.logits, output.boxes, *output.memory[:4]])
    for expected, found in zip(*outputs, strict=True):
        assert relative_error(found, expected) < (1e-4 if precision == "fp32" else 0.1)

    assert fast.can_defer == (variant != "compact")
    if fast.can_defer and precision == "fp32":
        predict, next_memory = fast.deferred(tokens, features, memory, box)
        wanted = torch.tensor([9, 0, 14])
        torch.testing.assert_close(predict(wanted), (output.logits[:, wanted], output.boxes[:, wanted]))
        torch.testing.assert_close(next_memory, output.memory)


@pytest.mark.parametrize("influence", [0, 0.1, 0.49, 1])
@pytest.mark.parametrize("confidence", [-30, -3, 0, 30])
def test_leaving_out_tokens_that_cannot_win_changes_no_choice(influence, confidence):
    chooser, asked = Chooser(Tracking(window_influence=influence), grid=32), []
    logits, boxes = 2 * torch.randn(3, 1024, 2) + torch.tensor([confidence, 0]), torch.rand(3, 1024, 4)
    logits[0, 32 * 9 + 16, 0] = 60  # far from the centre

    def predict(wanted):
        asked.extend(wanted.tolist())
        return logits[:, wanted], boxes[:, wanted]

    found, expected = chooser.choose(chooser.contenders(predict, 3)), chooser.choose(as_candidates(logits, boxes))
    np.testing.assert_allclose(found[0], expected[0], atol=1e-6)
    np.testing.assert_array_equal(found[1], expected[1])
    assert len(asked) == len(set(asked)) <= (64 if influence >= 0.49 and confidence >= 0 else 1024)


def follow_together(tracker, clips):
    """Clips of different lengths, so that the batch shrinks."""
    states, boxes = [tracker.start(clip.frames[0], clip.boxes[0]) for clip in clips], [[] for _ in clips]
    for number in range(1, max(len(clip.frames) for clip in clips)):
        going = [index for index, clip in enumerate(clips) if number < len(clip.frames)]
        predictions = tracker.step([states[i] for i in going], [clips[i].frames[number] for i in going])
        for index, prediction in zip(going, predictions, strict=True):
            boxes[index].append(prediction.box)
    return np.concatenate(boxes)


@pytest.fixture(params=["published", "late"])
def network(request):
    if request.param == "published":
        return with_working_circuits(replace(WIDE, circuits=Circuits(aligned=True)))
    late = Circuits(aligned=True, late=True, momentum=0.8)
    network = Network(replace(WIDE, matching=True, circuits=late, tracking=Tracking(vote=True, recent_rate=0.5)))
    open_gates(network.circuits)
    return network


@pytest.fixture
def clips():
    return [moving_square(length, shade=35 * index) for index, length in enumerate([4, 2, 3, 4, 3])]


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-3), pytest.param("int8", 0, marks=x86)])
def test_boxes_do_not_depend_on_batch_mates(network, clips, precision, tolerance, threads):
    tracker = InTTransT(network, "cpu", precision)
    alone = np.concatenate([follow_together(tracker, [clip]) for clip in clips])
    np.testing.assert_allclose(follow_together(tracker, clips), alone, atol=tolerance, rtol=0)
    assert tracker.seconds_cropping > 0


@pytest.mark.parametrize("precision", ["bf16", "fp16", INT8])
def test_reduced_precision_stays_near_float32(network, clips, precision):
    expected = follow_together(InTTransT(copy.deepcopy(network), "cpu"), clips[:1])
    np.testing.assert_allclose(follow_together(InTTransT(network, "cpu", precision), clips[:1]), expected, atol=1)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("precision", ["fp32", INT8])
@pytest.mark.parametrize("layer", ["backbone.layer1.0.conv2", "project", "fusion.layers.0.feed_x.expand"])
def test_an_overflow_is_an_error_and_not_a_box(clips, layer, precision, threads):
    network = Network(WIDE).requires_grad_(False)
    network.get_submodule(layer).weight.sign_().mul_(1e38)
    with pytest.raises(FloatingPointError):
        follow_together(TransT(network, "cpu", precision), clips[:1])


@x86
def test_layers_are_compiled_for_one_thread_and_only_if_halide_is_installed(monkeypatch, threads):
    pytest.importorskip("halide")

    def is_compiled():
        return "compiled" in type(TransT(Network(WIDE), "cpu").network.project).__module__

    assert is_compiled() == (torch.get_num_threads() == 1)
    monkeypatch.setitem(sys.modules, "halide", None)
    assert not is_compiled()


def test_a_used_tracker_can_be_sent_to_another_process(network, clips, threads):
    tracker = InTTransT(network, "cpu")
    expected = follow_together(tracker, clips[:1])
    np.testing.assert_array_equal(follow_together(cloudpickle.loads(cloudpickle.dumps(tracker)), clips[:1]), expected)


def record_on_cpu(step):
    """Like a CUDA graph, it gives the same tensors at every replay."""
    outputs = step()
    return lambda: [output.copy_(fresh) for output, fresh in zip(outputs, step(), strict=True)]


def test_replays_give_the_boxes_of_plain_steps(network, clips):
    tracker = InTTransT(network, "cpu")
    expected = follow_together(tracker, clips)
    tracker._forward = Replayed(tracker._forward, tracker.device, record_on_cpu)
    np.testing.assert_allclose(follow_together(tracker, clips), expected, atol=1e-3)


def test_few_batch_sizes_are_recorded_and_results_outlive_later_replays():
    double = Replayed(lambda rows: [2 * rows], torch.device("cpu"), record_on_cpu)
    batches = [torch.rand(count, 3) for count in range(24, 0, -1)]
    torch.testing.assert_close([double(batch)[0] for batch in batches], [2 * batch for batch in batches])
    assert sorted(double.recordings) == [1, 2, 4, 8, 16, 24]


@cuda
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 0.02), ("fp16", 2), ("bf16", 2)])
def test_cuda_graphs_give_the_boxes_of_the_cpu(network, clips, precision, tolerance):
    expected = follow_together(InTTransT(copy.deepcopy(network), "cpu"), clips)
    np.testing.assert_allclose(follow_together(InTTransT(network, "cuda", precision), clips), expected, atol=tolerance)


def test_other_processors_use_pytorchs_layers_and_refuse_int8(network, clips, monkeypatch):
    expected = follow_together(InTTransT(copy.deepcopy(network), "cpu"), clips[:1])
    monkeypatch.setattr(inference, "is_x86", lambda: False)
    with pytest.raises(InputError, match="x86"):
        TransT(copy.deepcopy(network), "cpu", "int8")
    np.testing.assert_allclose(follow_together(InTTransT(network, "cpu"), clips[:1]), expected, atol=1e-3)


def test_int8_is_refused_for_other_networks():
    with pytest.raises(InputError, match="only for tracking with transt"):
        autocast(torch.device("cpu"), "int8")


def test_crops_equal_opencv_on_the_padded_frame_wherever_the_window_lies():
    random, fill = np.random.default_rng(0), (1, 20, 255)
    for _ in range(300):
        frame = random.integers(0, 256, (*random.integers(1, 200, 2), 3), dtype=np.uint8)
        window = Window(random.uniform(-100, 300, 2), int(random.integers(1, 400)))
        left, top = window.origin.astype(int) + 500
        padded = cv2.copyMakeBorder(frame, *[500] * 4, cv2.BORDER_CONSTANT, value=fill)
        expected = cv2.resize(padded[top : top + window.side, left : left + window.side], (16, 16))
        np.testing.assert_array_equal(crop(frame, window, 16, fill), expected)
