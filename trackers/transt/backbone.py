"""A ResNet cut after its third stage, at stride 8. With torchvision's names, ImageNet weights load as they are."""

import copy
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from evaltrack.trackers.transt.kernels import rectified

MEAN = (0.485, 0.456, 0.406)
DEVIATION = (0.229, 0.224, 0.225)


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1, dilation: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, dilation * (kernel // 2), dilation, bias=False)


def _shortcut(inputs: int, outputs: int, stride: int) -> nn.Module:
    if inputs == outputs:
        return nn.Identity()
    return nn.Sequential(_conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs))


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1, dilations: tuple[int, int] = (1, 1)) -> None:
        super().__init__()
        self.conv1, self.bn1 = _conv(inputs, outputs, 3, stride, dilations[0]), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = _conv(outputs, outputs, 3, 1, dilations[1]), nn.BatchNorm2d(outputs)
        self.downsample = _shortcut(inputs, outputs, stride)

    def forward(self, x: Tensor) -> Tensor:
        y = rectified(self.conv1, x, norm=self.bn1)
        return rectified(self.conv2, y, self.downsample(x), norm=self.bn2)


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> None:
        super().__init__()
        width = outputs // 4
        self.conv1, self.bn1 = _conv(inputs, width, 1), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = _conv(width, width, 3, stride, dilation), nn.BatchNorm2d(width)
        self.conv3, self.bn3 = _conv(width, outputs, 1), nn.BatchNorm2d(outputs)
        self.downsample = _shortcut(inputs, outputs, stride)

    def forward(self, x: Tensor) -> Tensor:
        y = rectified(self.conv1, x, norm=self.bn1)
        y = rectified(self.conv2, y, norm=self.bn2)
        return rectified(self.conv3, y, self.downsample(x), norm=self.bn3)


def _resnet18() -> list[list[nn.Module]]:
    return [
        [BasicBlock(64, 64), BasicBlock(64, 64)],
        [BasicBlock(64, 128, stride=2), BasicBlock(128, 128)],
        [BasicBlock(128, 256, dilations=(1, 2)), BasicBlock(256, 256, dilations=(2, 2))],
    ]


def _resnet50() -> list[list[nn.Module]]:
    return [
        [Bottleneck(64, 256), *(Bottleneck(256, 256) for _ in range(2))],
        [Bottleneck(256, 512, stride=2), *(Bottleneck(512, 512) for _ in range(3))],
        # TransT dilates only the first block, the reverse of what torchvision does.
        [Bottleneck(512, 1024, dilation=2), *(Bottleneck(1024, 1024) for _ in range(5))],
    ]


RESNETS = {"resnet18": (_resnet18, (64, 128, 256)), "resnet50": (_resnet50, (256, 512, 1024))}


class Backbone(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str, stacked: bool) -> None:
        super().__init__()
        stages, widths = RESNETS[name]
        self.channels = sum(widths) if stacked else widths[-1]
        self.conv1, self.bn1 = _conv(3, 64, 7, 2), nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3 = (nn.Sequential(*blocks) for blocks in stages())
        self.standardise = nn.BatchNorm2d(self.channels, affine=False) if stacked else None
        self.register_buffer("mean", torch.tensor(MEAN), persistent=False)
        self.register_buffer("deviation", torch.tensor(DEVIATION), persistent=False)

    def forward(self, crops: Tensor) -> Tensor:
        """(batch, side, side, 3) RGB from 0 to 255 -> (batch, channels, side / 8, side / 8)."""
        x = ((crops / 255 - self.mean) / self.deviation).permute(0, 3, 1, 2)
        fine = self.layer1(functional.max_pool2d(self.bn1(self.conv1(x)), 3, 2, 1).relu())
        middle = self.layer2(fine)
        coarse = self.layer3(middle)
        if self.standardise is None:
            return coarse
        return self.standardise(torch.cat([functional.avg_pool2d(fine, 2), middle, coarse], dim=1))

    def folded(self) -> "Backbone":
        """A faster copy for inference, with each batch norm merged into the convolution before it."""
        backbone = copy.deepcopy(self).eval().requires_grad_(False)
        for module in list(backbone.modules()):
            for (conv_name, conv), (norm_name, norm) in pairwise(list(module.named_children())):
                if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                    setattr(module, conv_name, fuse_conv_bn_eval(conv, norm))
                    setattr(module, norm_name, nn.Identity())
        return backbone.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
