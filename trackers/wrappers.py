"""Lets classes written for got10k and for pytracking run unchanged."""

import inspect
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from evaltrack.core.boxes import Boxes, Image
from evaltrack.core.errors import InputError
from evaltrack.trackers.base import Prediction, Tracker


def create(factory: Callable[..., Any], arguments: dict[str, Any]) -> Tracker:
    """Call a class or function, and give whatever kind of tracker it makes our interface."""
    if takes_params(factory):
        arguments = _with_params(factory, arguments)
    try:
        signature(factory).bind(**arguments)
    except TypeError as error:
        raise InputError(f"{factory.__name__} is {error}. Give it with --set KEY=VALUE, or --weights.") from error
    made = factory(**arguments)
    if isinstance(made, Tracker):
        return made
    if _is_got10k(made):
        return Got10kTracker(made)
    if _has(made, "initialize", "track"):
        return PytrackingTracker(made, lambda: factory(**arguments))
    if _has(made, "init", "update"):
        return made
    raise InputError(
        f"{type(made).__name__} is not a tracker. Give it the methods init(frame, box) and update(frame), "
        "or pytracking's initialize(image, info) and track(image). For pysot's, see docs/migrating.md."
    )


def signature(function: Callable[..., Any]) -> inspect.Signature:
    """Compiled code often states none, and is then taken to have no arguments."""
    try:
        return inspect.signature(function)
    except ValueError:
        return inspect.Signature()


def _is_got10k(made: object) -> bool:
    """Projects often copy that toolkit or do without its base class, but its experiments read `is_deterministic`."""
    subclass = any(base.__module__.startswith("got10k.") for base in type(made).__mro__)
    return subclass or (hasattr(made, "is_deterministic") and _has(made, "init", "update"))


class Got10kTracker(Tracker):
    """got10k's trackers expect PIL images."""

    def __init__(self, inner: Any) -> None:
        from PIL.Image import fromarray

        self._inner, self._as_pil = inner, fromarray

    def init(self, frame: Image, box: Boxes) -> None:
        self._inner.init(self._as_pil(frame), box)

    def update(self, frame: Image) -> Any:
        return self._inner.update(self._as_pil(frame))


class PytrackingTracker(Tracker):
    """pytracking makes a new object for each sequence, and its trackers rely on that."""

    def __init__(self, first: Any, make_another: Callable[[], Any]) -> None:
        self._inner, self._make_another, self._used = first, make_another, False
        self._takes_info = len(signature(first.track).parameters) > 1

    def init(self, frame: Image, box: Boxes) -> None:
        if self._used:
            self._inner = self._make_another()
        self._used = True
        self._previous = self._inner.initialize(frame, {"init_bbox": box.tolist()}) or {}

    def update(self, frame: Image) -> Prediction:
        info = [{"previous_output": self._previous}] if self._takes_info else []
        self._previous = output = self._inner.track(frame, *info)
        if not isinstance(output, dict) or "target_bbox" not in output:
            raise TypeError(f"track() must return a dict with 'target_bbox', not {output!r:.100}")
        scores = (output.get(key) for key in ("object_presence_score", "conf_score", "best_score"))
        return Prediction(output["target_bbox"], next((score for score in scores if score is not None), None))


class Params(SimpleNamespace):
    """What a pytracking-style constructor is given as `params`."""

    def get(self, name: str, default: Any = None) -> Any:
        return getattr(self, name, default)

    def has(self, name: str) -> bool:
        return hasattr(self, name)

    def set_default_values(self, values: dict[str, Any]) -> None:
        vars(self).update(values | vars(self))


def takes_params(factory: Callable[..., Any]) -> bool:
    params = signature(factory).parameters.get("params")
    return params is not None and params.default is params.empty and _has(factory, "initialize", "track")


def _with_params(factory: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """Arguments that the constructor does not name go into `params`, which its module's `parameters()` may supply."""
    named = signature(factory).parameters
    make_params = getattr(sys.modules.get(factory.__module__), "parameters", None)
    params = make_params() if callable(make_params) else Params()
    for key in arguments.keys() - named.keys():
        setattr(params, key, arguments[key])
    return {key: value for key, value in arguments.items() if key in named} | {"params": params}


def _has(thing: object, *methods: str) -> bool:
    return all(callable(getattr(thing, method, None)) for method in methods)


def as_numbers(answer: Any) -> tuple[Boxes, float]:
    """A copy of the box, and the confidence or NaN, from a box, a `Prediction` or a (box, confidence) pair."""
    try:
        box, confidence = answer if isinstance(answer, tuple) and len(answer) == 2 else (answer, None)
        numbers = np.array(box.tolist() if hasattr(box, "tolist") else box, dtype=np.float64)  # tensors on any device
        return numbers.reshape(4), np.nan if confidence is None else float(confidence)
    except (TypeError, ValueError) as error:
        raise TypeError(f"A tracker must return x, y, w, h, or that and a confidence, not {answer!r:.100}") from error
