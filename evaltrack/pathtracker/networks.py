"""The networks. Each takes only videos, as bytes shaped (videos, frames, rows, columns, RGB)."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, relu

from evaltrack.dataset_adapters.pathtracker_videos import SIZE
from evaltrack.pathtracker.cells import new_cell
from evaltrack.pathtracker.recipes import CIRCUITS, RESNETS, Architecture

MOST_FRAMES_AT_ONCE = 4096


class Answer(NamedTuple):
    logits: Tensor  # (videos,); yes above 0
    places: Tensor | None = None  # (videos, frames, pixels): log-probabilities of the target's place


class Recurrent(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.drive = nn.Conv2d(3, architecture.channels, 1)
        self.cell = new_cell(architecture)
        self.map = nn.Conv2d(architecture.channels, 1, 1)
        self.decide = nn.Linear(1, 1)
        if architecture.strong_start:
            nn.init.normal_(self.drive.weight, std=3)
        if architecture.readout == "pooled":
            self.compare = nn.Conv2d(2, 1, 5, padding=2)
            nn.init.zeros_(self.compare.get_parameter("bias"))
        else:  # yes if the goal is likelier than one dot in twenty
            nn.init.ones_(self.decide.weight)
            nn.init.constant_(self.decide.bias, 3)

    def steps(self, videos: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """For each frame: the drive, and the excitatory state before and after it."""
        excitation = inhibition = None
        for frame in videos.unbind(1):
            drive = self.cell.rectify(self.drive(frame.permute(0, 3, 1, 2) / 255))  # channels last in memory
            if excitation is None:
                excitation = inhibition = torch.full_like(drive, self.architecture.resting_state)
            before, (excitation, inhibition) = excitation, self.cell(drive, excitation, inhibition)
            yield drive, before, excitation

    def forward(self, videos: Tensor) -> Answer:
        maps = torch.cat([self.map(excitation) for *_, excitation in self.steps(videos)], dim=1).float()
        if self.architecture.readout == "pooled":
            evidence = self.compare(torch.cat([maps[:, -1:], _blue(videos)], dim=1)).mean((2, 3))
            return Answer(self.decide(evidence)[:, 0])
        places = maps.flatten(2).log_softmax(2)
        return Answer(self.decide(places[:, -1].gather(1, _goal(videos)))[:, 0], places)


def _blue(videos: Tensor) -> Tensor:
    return videos[:, :1, :, :, 2] / 255


def _goal(videos: Tensor) -> Tensor:
    """The pixel that the blue marker surrounds. Dots can cover some of the marker in any one frame."""
    blue = videos[..., 2].amax(1, keepdim=True) / 255
    return conv2d(blue, blue.new_ones(1, 1, 3, 3), padding=1).flatten(1).argmax(1, keepdim=True)


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.first, self.second = _normed(inputs, outputs, 3, stride, 1), _normed(outputs, outputs, 3, 1, 1)
        self.skip = nn.Identity() if stride == 1 else _normed(inputs, outputs, 1, stride, 0)

    def forward(self, features: Tensor) -> Tensor:
        return relu(self.skip(features) + self.second(relu(self.first(features))))


class ResNet(nn.Module):
    """R3D-18 (Tran et al., CVPR 2018), or the same without strides and at one width."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture, self.strided = architecture, architecture.model == "r3d"
        width, stride = architecture.channels, 2 if self.strided else 1
        layers = [_normed(3, width, (3, 7, 7), (1, stride, stride), (1, 3, 3)), nn.ReLU()]
        for growth in 1, stride, stride, stride:
            layers += [Block(width, growth * width, growth), Block(growth * width, growth * width, 1)]
            width *= growth
        self.body = nn.Sequential(*layers)
        if not self.strided:
            self.compare = nn.Conv2d(width + 1, 1, 5, padding=2)
        self.decide = nn.Linear(width if self.strided else SIZE * SIZE, 1)

    def forward(self, videos: Tensor) -> Answer:
        # On a CPU, PyTorch's bf16 gradients of a 3D kernel can be garbage once strides have left few frames.
        with torch.autocast("cpu", enabled=False):
            features = self.body(videos.permute(0, 4, 1, 2, 3) / 255)
        if self.strided:
            return Answer(self.decide(features.mean((2, 3, 4)))[:, 0])
        return Answer(self.decide(self.compare(torch.cat([features[:, :, -1], _blue(videos)], 1)).flatten(1))[:, 0])


Size = int | tuple[int, int, int]


def _normed(inputs: int, outputs: int, kernel: Size, stride: Size, padding: Size) -> nn.Module:
    conv = nn.Conv3d(inputs, outputs, kernel, stride, padding, bias=False)
    nn.init.kaiming_normal_(conv.weight, mode="fan_out", nonlinearity="relu")
    return nn.Sequential(conv, nn.BatchNorm3d(outputs))


Network = Recurrent | ResNet


def new_network(architecture: Architecture) -> Network:
    architecture.check()
    return ResNet(architecture) if architecture.model in RESNETS else Recurrent(architecture)


def needs_whole_batch(network: Network) -> bool:
    """The paper's InT keeps no statistics, so even a trained one normalises over the batch."""
    return network.architecture.model in CIRCUITS and network.architecture.norm == "batch"


@torch.no_grad()
def predict(network: Network, videos: Tensor) -> Tensor:
    """Yes or no for each video."""
    device = network.decide.weight.device
    size = len(videos)
    if not needs_whole_batch(network):  # a CPU is fastest on what fits in its cache
        size = max(min(8 if device.type == "cpu" else size, MOST_FRAMES_AT_ONCE // videos.shape[1]), 1)
    return torch.cat([network(part.to(device)).logits > 0 for part in videos.split(size)]).cpu()
