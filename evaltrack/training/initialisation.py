"""New networks: an ImageNet backbone, and TransT's fusion layers at random."""

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn
from torch.utils.data import default_collate

from evaltrack.core.errors import InputError
from evaltrack.trackers.int_cell import Cell
from evaltrack.trackers.tensors import round_to_half
from evaltrack.trackers.transt.backbone import Backbone
from evaltrack.trackers.transt.circuits import InT
from evaltrack.trackers.transt.fusion import Attention, FeedForward, LocalMixing
from evaltrack.trackers.transt.late import LateInT
from evaltrack.trackers.transt.network import Network
from evaltrack.training.objective import encode
from evaltrack.training.recipes import Recipe
from evaltrack.training.samples import Sample, Samples

EXAMPLES = 64  # frames from which a new backbone learns the mean and spread of its features


@torch.no_grad()
def start_backbone(backbone: Backbone, name: str, half_precision: bool, samples: Samples) -> None:
    _load_imagenet(backbone, name)
    if half_precision:  # now, so that a frozen backbone is trained on as it will be saved
        round_to_half(backbone)
    if norm := backbone.standardise:
        count = max(EXAMPLES // samples.sampling.frames, 1)
        _measure_features(backbone, norm, default_collate([samples[index] for index in range(count)]))


@torch.no_grad()
def new_network(recipe: Recipe, samples: Samples) -> Network:
    network = Network(recipe.architecture).eval()
    start_backbone(network.backbone, recipe.architecture.backbone, recipe.half_precision, samples)
    for module in network.fusion.modules():
        if isinstance(module, Attention):
            _start_attention(module, recipe.correlation_start)
        elif isinstance(module, FeedForward):
            nn.init.xavier_uniform_(module.expand.weight)
            nn.init.xavier_uniform_(module.reduce.weight, 0.2 if recipe.correlation_start else 1)
        elif isinstance(module, LocalMixing):
            module.out.weight *= 0.3
    if recipe.correlation_start:
        nn.init.orthogonal_(network.project.weight)
    if recipe.architecture.relative_boxes:
        for parameter in network.box_head[-1].parameters():
            parameter.mul_(0.1)
    return network


@torch.no_grad()
def open_gates(circuits: InT | LateInT) -> None:
    """The published start scales the recurrent paths by about 0.001, which a short run never makes up."""
    for cell in (part for part in circuits.children() if isinstance(part, Cell)):
        gains = [norm.get_parameter("weight") for norm in (cell.inhibit_norm, cell.excite_norm)]
        for gain in *gains, cell.multiplicative, cell.subtractive:
            gain.fill_(1)
        cell.excitation_gate.bias = nn.Parameter(torch.zeros_like(gains[0]))
    if isinstance(circuits, LateInT):
        _start_as_averages(circuits)


def _start_as_averages(circuit: LateInT) -> None:
    """Each inhibitory channel is a fading mean of the scores, at a rate of its own, and their sum is favoured."""
    cell, channels = circuit.track, circuit.drive.out_channels
    circuit.drive.weight[:, 1] += 5
    circuit.drive.bias = nn.Parameter(torch.full((channels,), -2.0))
    cell.subtractive.mul_(0.05)
    cell.multiplicative.mul_(0.5)
    cell.inhibition_gate.weight.mul_(0.1)
    cell.inhibition_gate.bias = nn.Parameter(torch.linspace(-1.5, 0.5, channels))
    circuit.favour.weight[:, channels:] = 1 / channels


def _load_imagenet(backbone: Backbone, name: str) -> None:
    model = f"timm/{name}.tv_in1k"
    try:
        tensors = load_file(hf_hub_download(model, "model.safetensors"))
    except OSError as error:
        raise InputError(f"The ImageNet backbone {model} could not be downloaded. Offline, use --init FILE.") from error
    for key, value in backbone.state_dict().items():
        if key in tensors and value.is_floating_point():
            value.copy_(tensors[key])


def _measure_features(backbone: Backbone, norm: nn.BatchNorm2d, examples: Sample) -> None:
    momentum, norm.momentum = norm.momentum, None  # a plain mean over what it sees
    norm.train()
    encode(backbone, examples)
    norm.eval()
    norm.momentum = momentum
    assert norm.running_var is not None
    norm.running_var += 0.05 * norm.running_var.median()  # a channel that is nearly dead must not be blown up


def _start_attention(attention: Attention, as_correlation: bool) -> None:
    for projection in attention.query, attention.key, attention.value:
        nn.init.xavier_uniform_(projection.weight, 0.5**0.5)  # as if the three were one stacked matrix
    nn.init.xavier_uniform_(attention.out.weight, 0.2 if as_correlation else 1)
    for projection in attention.query, attention.key, attention.value, attention.out:
        nn.init.zeros_(projection.bias)
    if as_correlation:
        attention.key.weight.copy_(nn.init.orthogonal_(attention.query.weight))
