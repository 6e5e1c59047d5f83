"""Reads the official TransT checkpoints (`transt.pth`, `transt_N2.pth`, `*.pth.tar`), running no code in them."""

import logging
import re
import zipfile
from pathlib import Path

import torch
from torch import Tensor

from evaltrack.core.errors import InputError
from evaltrack.trackers.transt.architecture import Architecture
from evaltrack.trackers.transt.network import Network

log = logging.getLogger("evaltrack")

MAX_UNPACKED_BYTES = 4 * 2**30  # ten times a checkpoint with its optimiser

PICKLED_CLASSES = (
    "ltr.admin.model_constructor.NetConstructor",
    "ltr.admin.settings.Settings",
    "ltr.admin.local.EnvironmentSettings",
    "ltr.admin.stats.AverageMeter",
    "ltr.admin.stats.StatValue",
)

# Our name for each part, and the official one. Applied in order.
RENAMES = (
    (r"^backbone\.", "backbone.0.body."),
    (r"^project\.", "input_proj."),
    (r"^class_head\.(\d)", lambda match: f"class_embed.layers.{int(match[1]) // 2}"),
    (r"^box_head\.(\d)", lambda match: f"bbox_embed.layers.{int(match[1]) // 2}"),
    (r"^fusion\.layers\.", "featurefusion_network.encoder.layers."),
    (r"^fusion\.decoder\.norm\.", "featurefusion_network.decoder.norm."),
    (r"^fusion\.decoder\.", "featurefusion_network.decoder.layers.0."),
    (r"_z\.", "1."),
    (r"_x\.", "2."),
    (r"self(\d)\.norm", r"norm\g<1>1"),
    (r"cross(\d)\.norm", r"norm\g<1>2"),
    (r"feed(\d)\.norm", r"norm\g<1>3"),
    (r"cross\.norm", "norm1"),
    (r"feed\.norm", "norm2"),
    (r"feed(\d?)\.expand", r"linear\g<1>1"),
    (r"feed(\d?)\.reduce", r"linear\g<1>2"),
    (r"self(\d)\.", r"self_attn\1."),
    (r"cross(\d?)\.", r"multihead_attn\1."),
    (r"\.out\.", ".out_proj."),
    (r"\.(query|key|value)\.", ".in_proj_"),
)
STACKED = ("query", "key", "value")


class _Attributes:
    """Stands in for the official code's classes, which are plain bags of attributes."""


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        if _unpacked_size(path) > MAX_UNPACKED_BYTES:
            raise InputError(f"{path} unpacks to over {MAX_UNPACKED_BYTES >> 30} GB, the limit for a checkpoint.")
        with torch.serialization.safe_globals([(_Attributes, name) for name in PICKLED_CLASSES]):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except InputError:
        raise
    except Exception as error:  # a damaged pickle can raise anything
        named = re.search(r"GLOBAL (\S+)", str(error))
        cause = f"it asks for `{named[1]}`, which is not safe to load" if named else "it is damaged, or of another kind"
        raise InputError(f"{path} cannot be read as a TransT checkpoint: {cause}.") from error
    tensors = content.get("net", content) if isinstance(content, dict) else None
    if not isinstance(tensors, dict):
        raise InputError(f"{path} is not a TransT checkpoint: it holds no dictionary of tensors.")
    return {str(name).removeprefix("module."): value for name, value in tensors.items() if _is_plain(value)}


def _unpacked_size(path: Path) -> int:
    with path.open("rb") as file:
        if file.read(2) != b"PK":  # the format before PyTorch 1.6, which is not compressed
            return path.stat().st_size
        return sum(member.file_size for member in zipfile.ZipFile(file).infolist())


def _is_plain(value: object) -> bool:
    return isinstance(value, Tensor) and value.layout == torch.strided and not (value.is_meta or value.is_quantized)


def official_name(name: str) -> str:
    for pattern, replacement in RENAMES:
        name = re.sub(pattern, replacement, name)
    return name


def load_official(path: Path) -> Network:
    tensors = read_tensors(path)
    layers = {match[1] for name in tensors if (match := re.search(r"encoder\.layers\.(\d{1,2})\.", name))}
    network = Network(Architecture(fusion_layers=max(map(int, layers), default=0) + 1))
    state = {name: value for name, value in network.state_dict().items() if not name.endswith("num_batches_tracked")}
    sources = {name: official_name(name) for name in state}

    if missing := sorted(set(sources.values()) - set(tensors)):
        raise InputError(f"{path} is not a whole TransT: {len(missing)} tensors are missing, such as {missing[0]}.")
    for name, ours in state.items():
        theirs, part = tensors[sources[name]], name.split(".")[-2]
        shape = (3 * len(ours), *ours.shape[1:]) if part in STACKED else tuple(ours.shape)
        shape += (1, 1) if name == "project.weight" else ()
        if theirs.shape != shape:
            raise InputError(f"{path}: {sources[name]} has shape {tuple(theirs.shape)}, where TransT has {shape}.")
        ours.copy_(theirs.chunk(3)[STACKED.index(part)] if part in STACKED else theirs.reshape(ours.shape))

    unknown = sorted(name for name in set(tensors) - set(sources.values()) if not name.endswith("num_batches_tracked"))
    if unknown:
        log.warning("%s: ignored %d tensors that TransT does not use, such as %s.", path, len(unknown), unknown[0])
    return network
