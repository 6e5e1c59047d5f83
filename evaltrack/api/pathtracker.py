"""The calls behind `evaltrack pathtracker`: `generate`, `train` and `evaluate`."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import pandas as pd
import torch

from evaltrack.api.train import Trained
from evaltrack.core.errors import InputError, unknown
from evaltrack.core.files import sha256
from evaltrack.dataset_adapters.pathtracker_videos import Condition, draw_videos, stream
from evaltrack.pathtracker.evaluation import evaluate as evaluate
from evaltrack.pathtracker.evaluation import several
from evaltrack.pathtracker.export import generate as generate
from evaltrack.pathtracker.networks import new_network
from evaltrack.pathtracker.recipes import NETWORKS, preset_recipe
from evaltrack.pathtracker.storage import SHIPPED, load_network
from evaltrack.pathtracker.training import train_network
from evaltrack.trackers.selection import Parameters, as_settings
from evaltrack.trackers.weights import read_description
from evaltrack.training.fitting import adjusted
from evaltrack.training.machine import open_machine
from evaltrack.training.outputs import reserved, working_folder


def train(
    model: str,
    out: str | Path,
    *,
    preset: str | None = None,
    frames: int | Iterable[int] = 32,
    distractors: int = 14,
    speed: float = 1.0,
    strict: bool = False,
    init: str | Path | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    batch: int | None = None,
    set: Parameters | None = None,
    device: str = "auto",
    precision: str = "auto",
    seed: int = 0,
    overwrite: bool = False,
) -> Trained:
    """Train a PathTracker model on one length or several. Calling it again resumes an unfinished run."""
    if model not in NETWORKS:
        raise unknown("trainable model", model, NETWORKS)
    conditions = [Condition(each, distractors, speed, strict) for each in several(frames, "--frames")]
    for condition in conditions:
        draw_videos(condition, 1, stream("train", seed))  # refuses now what would otherwise fail after the lead-in
    changes = dict(as_settings(set))
    if "architecture.model" in changes or (init and any(key.startswith("architecture") for key in changes)):
        raise InputError("--set cannot change which model this is, nor the architecture that --init brings.")
    path = None if init is None else SHIPPED if init == "shipped" else Path(init).expanduser()
    network, history = load_network(path, model) if path else (None, {})
    preset = preset or history.get("preset", "compact")
    recipe = preset_recipe(preset, model)
    recipe = replace(recipe, architecture=network.architecture) if network else recipe
    recipe = adjusted(recipe, minutes, steps, batch, changes)  # type: ignore[type-var]
    setup = {
        "preset": preset,
        "changes": changes,
        "trained_on": ["pathtracker"],
        "position_supervision": bool(recipe.position_weight or history.get("position_supervision")),
        "seed": seed,
        "parent": path and {"file": path.name, "sha256": sha256(path), "training": history},
    }
    out = Path(out).expanduser()
    folder = working_folder(out, path, overwrite)
    torch.manual_seed(seed)
    network = network or new_network(recipe.architecture)
    with open_machine(device, precision, workers=0) as machine, reserved(folder, machine, overwrite):
        position = train_network(network, recipe, conditions, setup, machine, out, folder)
    return Trained(out, folder, pd.DataFrame(position.log), (read_description(out) or {})["training"])
