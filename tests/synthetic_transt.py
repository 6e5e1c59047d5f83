"""Rebuilds the synthetic weights behind tests/data/transt."""

import csv
import functools
import zlib
from pathlib import Path

import numpy as np
import torch

DATA = Path(__file__).parent / "data" / "transt"


def rows(name):
    with (DATA / name).open() as file:
        return list(csv.DictReader(file))


def tensor(key, shape):
    if key.endswith("num_batches_tracked"):
        return torch.tensor(0)
    u = 2 * np.random.RandomState((zlib.crc32(key.encode()) + 1) % 2**32).random_sample(shape) - 1
    return torch.from_numpy(_matrix(key, u) if len(shape) > 1 else _vector(key, u)).float()


def _matrix(key, u):
    gains = [
        (key.startswith("backbone"), 1.4),
        (key.endswith("in_proj_weight"), 2),
        (key.endswith("out_proj.weight"), 0.25),
        (key.startswith("class_embed"), 1.5),
        (key == "bbox_embed.layers.2.weight", 0.5),
    ]
    gain = next((gain for applies, gain in gains if applies), 1)
    flat = u.reshape(len(u), -1)
    return ((flat - flat.mean(axis=1, keepdims=True)) * gain * np.sqrt(3 / flat.shape[1])).reshape(u.shape)


def _vector(key, u):
    if key == "bbox_embed.layers.2.bias":
        return np.array([0, 0, -1.1, -1.1]) + 0.05 * u
    if key.endswith("running_var"):
        return 1 + 0.2 * u
    if key.endswith("bn3.weight"):
        return 0.4 + 0.1 * u
    return 1 + 0.1 * u if key.endswith(".weight") else 0.05 * u


@functools.cache
def state_dict(layers):
    return {
        row["key"]: tensor(row["key"], tuple(int(size) for size in row["shape"].split("x") if size))
        for row in rows("keys.csv")
        if layers == 4 or row["in_n2"] == "1"
    }
