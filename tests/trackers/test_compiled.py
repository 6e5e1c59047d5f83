"""The compiled layers against PyTorch's own."""

import pytest
import torch
from torch.nn import functional

from evaltrack.trackers.transt import inference, kernels

compiled = pytest.importorskip("evaltrack.trackers.transt.compiled", reason="needs Halide")

pytestmark = pytest.mark.skipif(not inference.is_x86(), reason="needs an x86 processor with AVX2")
avx2 = pytest.mark.skipif(inference.has_avx512(), reason="with AVX-512, int8 is not compiled")
either_precision = pytest.mark.parametrize("int8", [False, pytest.param(True, marks=avx2)])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def worst_error(found, expected):
    """Of any one row, so that a wrong last row or tile is not lost among the others."""
    assert found.shape == expected.shape
    return float((found - expected).norm(dim=-1).max() / expected.norm(dim=-1).mean())


@either_precision
@pytest.mark.parametrize("count", [1, 5, 6, 13])
@pytest.mark.parametrize(("inputs", "outputs"), [(64, 64), (192, 384), (2048, 320), (8256, 64)])
def test_linear_layers(count, inputs, outputs, int8):
    weight, bias, tokens = torch.randn(outputs, inputs), torch.randn(outputs), torch.randn(2, count, inputs)
    found = compiled.stand_in(weight, bias, 1, 1, int8)(tokens)
    assert worst_error(found, functional.linear(tokens, weight, bias)) < (0.05 if int8 else 1e-5)


@either_precision
@pytest.mark.parametrize("shortcuts", [0, 1])
@pytest.mark.parametrize(
    ("side", "kernel", "stride", "dilation"),
    [
        (7, 1, 1, 1),
        (7, 1, 2, 1),
        (1, 3, 1, 1),
        (8, 3, 1, 1),
        (8, 3, 1, 2),
        (9, 3, 1, 1),
        (11, 3, 1, 2),
        (8, 3, 2, 1),
        (7, 3, 2, 2),
    ],
)
def test_convolutions_with_their_shortcuts_and_relus(side, kernel, stride, dilation, shortcuts, int8):
    weight, bias, maps = torch.randn(128, 64, kernel, kernel), torch.randn(128), torch.randn(2, 64, side, side)
    plain = functional.conv2d(maps, weight, bias, stride, dilation * (kernel // 2), dilation)
    shortcut = [10 * torch.randn_like(plain)] * shortcuts
    found = kernels.rectified(compiled.stand_in(weight, bias, stride, dilation, int8), maps, *shortcut)
    tolerance = (0.01 if (kernel, stride) == (3, 1) else 0.06) if int8 else 2e-5
    assert worst_error(found.movedim(1, -1), (plain + sum(shortcut)).relu().movedim(1, -1)) < tolerance


@pytest.mark.parametrize("shape", [(64, 32), (2, 64), (96, 96, 3, 3), (64, 3, 7, 7)])
def test_other_layers_are_left_to_the_libraries(shape):
    assert compiled.stand_in(torch.zeros(shape), None, 1, 1, False) is None


@avx2
@pytest.mark.parametrize("kernel", [1, 3])
def test_the_worst_inputs_overflow_no_sum(kernel):
    """Each pixel is lit exactly where one output's weights are positive, or negative."""
    weight = torch.zeros(128, 512, kernel, kernel)
    weight[..., 0, 0] = torch.cat([torch.randn(124, 512), torch.ones(2, 512), -torch.ones(2, 512)])
    lit = torch.cat([weight[..., 0, 0] > 0, weight[..., 0, 0] < 0]).float()
    maps = lit.T.reshape(1, 512, 16, 16)
    expected = functional.conv2d(maps, weight, padding="same")
    found = compiled.stand_in(weight, None, 1, 1, True)(maps)
    assert float((found - expected).abs().max()) < 0.02 * 512


@avx2
def test_each_row_is_rounded_by_its_own_range():
    weight, tokens = torch.randn(256, 256), torch.randn(1, 8, 256) * torch.logspace(-8, 8, 8)[:, None]
    tokens[0, 0] = 0
    found, expected = compiled.stand_in(weight, None, 1, 1, True)(tokens), tokens @ weight.T
    assert ((found - expected).norm(dim=-1) <= 0.05 * expected.norm(dim=-1)).all()


def heads(count, width):
    return torch.randn(2, count, 3, width).transpose(1, 2)


@either_precision
@pytest.mark.parametrize("width", [32, 6, 8, 256])
@pytest.mark.parametrize(("queries", "keys"), [(1, 1), (3, 2), (50, 81), (100, 1024), (5, 2600)])
def test_attention(queries, keys, width, int8):
    parts = heads(queries, width), heads(keys, width) + 5, heads(keys, width) + 1
    expected = functional.scaled_dot_product_attention(*parts)
    assert worst_error(compiled.attend(*parts, int8=int8), expected) < (0.06 if int8 else 1e-5)


@either_precision
@pytest.mark.parametrize("sharpness", [0, 30, 1e6])
def test_attention_from_even_to_sharp(sharpness, int8):
    """Even attention on values at the top of their range makes the greatest sums."""
    key, value = functional.normalize(heads(1024, 64), dim=-1), 0.01 * heads(1024, 64) + 1
    value[:, :, 0] = -1
    parts = sharpness * 8 * key[:, :, :40], key, value
    expected = functional.scaled_dot_product_attention(*parts)
    assert worst_error(compiled.attend(*parts, int8=int8), expected) < (0.01 if int8 else 1e-5)
