"""Shares `--weights`, `--name` and `--set` among the trackers of one command."""

import ast
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from evaltrack.core.errors import InputError
from evaltrack.core.files import check_file_name
from evaltrack.core.wording import some_of
from evaltrack.trackers.spec import OWN_OPTIONS, TrackerSpec, resolve

Parameters = Mapping[str, Any] | Iterable[str]

_WORDS = {"true": True, "false": False, "none": None, "null": None}


def select(
    trackers: list[Any], weights: str | Path | None, names: list[str], parameters: Parameters | None
) -> list[TrackerSpec]:
    if not trackers:
        raise InputError("Give at least one --tracker. `evaltrack list` shows them.")
    if weights and len(trackers) > 1:
        raise InputError("With several trackers, say whose the weights are: --tracker NAME=FILE.")
    if names and len(names) != len(trackers):
        raise InputError(f"There are {len(trackers)} trackers and {len(names)} names. Give one --name for each.")
    specs = [resolve(tracker, weights) for tracker in trackers]
    taken = set()
    for index, spec in enumerate(specs):
        spec.name = names[index] if names else spec.name
        check_file_name(spec.name, "The run's name")
        if "=" in spec.name:  # in NAME=PATH it would end the name
            raise InputError(f"The run's name {spec.name!r} may not have an equals sign. Give another with --name.")
        if spec.name.casefold() in taken:
            raise InputError(f"Two runs would be called {spec.name}. Tell them apart with one --name for each.")
        taken.add(spec.name.casefold())
    # Those for one run come last, and so win over those for all.
    for key, value in sorted(as_settings(parameters).items(), key=lambda entry: "." in entry[0]):
        _assign(specs, key, value)
    for spec in specs:
        if spec.built_in and not spec.weights:
            spec.build()  # which costs nothing, and shows a wrong value before any tracker has run
    return specs


def as_settings(given: Parameters | None) -> Mapping[str, Any]:
    if isinstance(given, Mapping):
        return given
    texts: Any = [] if given is None else given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(text, str) for text in texts):
        raise InputError(f'set should be a dict, such as {{"step": 2}}, or texts, such as ["step=2"], not {given!r}.')
    return parse_settings(texts)


def _assign(specs: list[TrackerSpec], full_key: str, value: Any) -> None:
    owner, _, key = full_key.rpartition(".")
    if key in OWN_OPTIONS:
        raise InputError(f"Use --{key}, not --set {full_key}.")
    candidates = [spec for spec in specs if owner in ("", spec.name)]
    if not candidates:
        raise InputError(f"--set {full_key}: no run is called {owner}. There are: {', '.join(s.name for s in specs)}.")
    takers = [spec for spec in candidates if spec.accepts(key)]
    if not takers:
        sources = " or ".join(spec.source for spec in candidates)
        known = dict.fromkeys(name for spec in candidates for name in spec.defaults())
        choices = f" There are: {some_of(list(known), 30)}." if known else ""
        raise InputError(f"--set {full_key}: {key!r} is not an argument of the constructor of {sources}.{choices}")
    for spec in takers:
        spec.parameters[key] = value


def parse_settings(settings: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` texts. A value is a Python literal, true, false or none; anything else is a string."""
    parameters = {}
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set {setting} should be KEY=VALUE, such as --set window_influence=0.4.")
        try:
            parameters[key.strip()] = _WORDS[text.lower()] if text.lower() in _WORDS else ast.literal_eval(text)
        except (ValueError, SyntaxError, TypeError):
            parameters[key.strip()] = text
    return parameters
