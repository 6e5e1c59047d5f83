"""Evaluation suite for single-object tracking. Each call is imported on first use, so importing this is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evaltrack.api.check import check as check
    from evaltrack.api.convert import convert as convert
    from evaltrack.api.download import download as download
    from evaltrack.api.pack import pack as pack
    from evaltrack.api.probe import probe as probe
    from evaltrack.api.run import run as run
    from evaltrack.api.score import report as report
    from evaltrack.api.score import score as score
    from evaltrack.api.track import render as render
    from evaltrack.api.track import track as track
    from evaltrack.api.train import train as train
    from evaltrack.core.errors import InputError as InputError
    from evaltrack.dataset_adapters.registry import open_dataset as open_dataset
    from evaltrack.trackers.base import BatchTracker as BatchTracker
    from evaltrack.trackers.base import Prediction as Prediction
    from evaltrack.trackers.base import Tracker as Tracker

_HOMES = {
    "run": "api.run",
    "score": "api.score",
    "report": "api.score",
    "pack": "api.pack",
    "train": "api.train",
    "check": "api.check",
    "convert": "api.convert",
    "download": "api.download",
    "probe": "api.probe",
    "render": "api.track",
    "track": "api.track",
    "open_dataset": "dataset_adapters.registry",
    "Tracker": "trackers.base",
    "BatchTracker": "trackers.base",
    "Prediction": "trackers.base",
    "InputError": "core.errors",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'evaltrack' has no attribute {name!r}")
    return getattr(import_module(f"evaltrack.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_HOMES])
