"""From what the user wrote after `--tracker` to something that can be named, recorded and built."""

import hashlib
import inspect
import re
import sys
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from evaltrack.core.errors import InputError, unknown
from evaltrack.core.files import sha256
from evaltrack.core.run_record import WeightsInfo
from evaltrack.trackers import plugins, pretrained, wrappers
from evaltrack.trackers.base import Tracker
from evaltrack.trackers.installed import installed_trackers
from evaltrack.trackers.registry import TRACKERS
from evaltrack.trackers.weights import Weights
from evaltrack.trackers.weights import resolve as resolve_weights

OWN_OPTIONS = ("weights", "device", "precision", "seed")
UNKNOWN_CODE = "unknown-"


@dataclass
class TrackerSpec:
    name: str  # of the run
    source: str  # for the record: a registry name, module:Class or file.py:Class, with no folder
    load: Callable[[], Callable[..., Any]]
    code: str  # a hash of the source code
    weights: Weights | pretrained.Pretrained | None = None
    parameters: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def factory(self) -> Callable[..., Any]:
        return self.load()

    @property
    def built_in(self) -> bool:
        return self.source in TRACKERS

    def accepts(self, key: str) -> bool:
        named = wrappers.signature(self.factory).parameters
        open_ended = any(parameter.kind is parameter.VAR_KEYWORD for parameter in named.values())
        return key in named or open_ended or wrappers.takes_params(self.factory)

    def defaults(self) -> dict[str, Any]:
        """The parameters that `--set` can change, where they have a default."""
        named = wrappers.signature(self.factory).parameters.values()
        return {
            each.name: each.default for each in named if each.default is not each.empty and each.name not in OWN_OPTIONS
        }

    def build(self, *, device: str = "auto", precision: str = "fp32", seed: int = 0) -> Tracker:
        named = wrappers.signature(self.factory).parameters
        offered = {"device": device, "precision": precision, "seed": seed}
        arguments: dict[str, Any] = {key: value for key, value in offered.items() if key in named}
        if arguments.get("device") == "auto" and not self.built_in:
            arguments["device"] = _automatic_device(named["device"])
        if self.weights:
            arguments["weights"] = self.weights.path
        with plugins.blamed_on(f"Creating {self.source}"):
            return wrappers.create(self.factory, arguments | self.parameters)


def resolve(tracker: Any, weights: str | Path | None = None) -> TrackerSpec:
    """`tracker` is a name, `module:Class` or `file.py:Class`, each with an optional `=WEIGHTS`.

    From Python it may also be a class, a function that makes a tracker, or a tracker.
    """
    if isinstance(tracker, str):
        target, own_weights = _split(tracker)
        if own_weights and weights:
            raise InputError(f"Both --tracker {tracker} and --weights {weights} name weights. Give one of them.")
        weights = own_weights or weights
        if target in TRACKERS:
            return _built_in(target, weights)
    weights = Path(weights).expanduser().absolute() if weights else None  # before an import can change directory
    if not isinstance(tracker, str):
        spec = _from_object(tracker)
    else:
        spec = _plug_in(target) if ":" in target else _installed(target)
    if weights:
        if not spec.accepts("weights"):
            raise InputError(f"{spec.source} takes no weights. For that, its constructor needs a `weights` argument.")
        spec.weights = _outside_weights(weights)
        spec.name += _suffix(weights.stem)
    return spec


def _suffix(weights_name: str) -> str:
    return f"-{weights_name}".replace("=", "")  # as in epoch=9.ckpt


def _split(text: str) -> tuple[str, str]:
    in_file = re.fullmatch(r"(.*?\.py:\w+)(?:=(.*))?", text)  # its path may have an equals sign too
    target, _, weights = text.partition("=")
    if text.endswith("="):
        raise InputError(f"--tracker {text} lacks the weights file after the equals sign.")
    return (in_file[1], in_file[2] or "") if in_file else (target, weights)


def _built_in(name: str, weights: str | Path | None) -> TrackerSpec:
    entry = TRACKERS[name]
    if obstacle := entry.obstacle():
        raise InputError(f"{name} cannot run here: {obstacle}.")
    spec = TrackerSpec(name, name, lambda: _import(entry.target), _own_code_hash(entry.target))
    if entry.pretrained:
        spec.weights = pretrained.find(weights or entry.pretrained)
        spec.name += _suffix(Path(spec.weights.path).name) if weights else ""
    elif entry.ships_weights:
        spec.weights = resolve_weights(name, Path(weights).expanduser().absolute() if weights else None)
        spec.name += _suffix(spec.weights.path.stem) if weights else ""
    elif weights:
        raise InputError(f"{name} takes no weights.")
    else:  # with its defaults in the record, a later release's results are not mixed with these
        spec.parameters = spec.defaults()
    return spec


def _own_code_hash(target: str) -> str:
    """Covers the tracker's module and, if that lies in a subpackage, the helpers beside it."""
    module = find_spec(target.partition(":")[0])
    assert module and module.origin
    path = Path(module.origin)
    if module.parent == __package__:
        return sha256(path)
    return hashlib.sha256(" ".join(map(sha256, sorted(path.parent.glob("[!.]*.py")))).encode()).hexdigest()


def _installed(name: str) -> TrackerSpec:
    on_offer = {each.name: each for each in installed_trackers()}
    if name not in on_offer:
        raise unknown("tracker", name, {**TRACKERS, **on_offer}, "For your own, write file.py:Class or module:Class.")
    entry = on_offer[name]
    if entry.obstacle:
        raise InputError(f"{name}, from {entry.package}, cannot run here: {entry.obstacle}.")
    if not callable(factory := _import(entry.target)):
        raise InputError(f"{name}, from {entry.package}, cannot run here: {entry.target} is no class or function.")
    path = Path(getattr(sys.modules[entry.target.partition(":")[0]], "__file__", None) or "").absolute()
    code = plugins.code_hash(path, rerun=False) if path.is_file() else _unknowable()
    return TrackerSpec(name, entry.target, lambda: factory, code)


def _import(target: str) -> Any:
    """Unlike the user's own module:Class, what is installed is not looked for in the current folder."""
    with plugins.blamed_on(f"Importing {target}"):
        return resolve_name(target)


def _plug_in(target: str) -> TrackerSpec:
    factory, path = plugins.load(target)
    code = plugins.code_hash(path, rerun=".py:" in target) if path else _unknowable()
    return TrackerSpec(target.rpartition(":")[2], Path(target).name, lambda: factory, code)


def _from_object(given: Any) -> TrackerSpec:
    if not (inspect.isclass(given) or inspect.isroutine(given)):
        name = type(given).__name__
        return TrackerSpec(name, f"a {name} object", lambda: lambda: given, _unknowable())
    target = f"{given.__module__}:{given.__name__}"
    if getattr(sys.modules.get(given.__module__), given.__name__, None) is given:
        return _plug_in(target)
    return TrackerSpec(given.__name__.strip("<>"), target, lambda: given, _unknowable())


def _unknowable() -> str:
    """No file says what a live object or a closure holds, so its results match no later run."""
    return UNKNOWN_CODE + uuid.uuid4().hex


def _outside_weights(path: Path) -> Weights:
    """Only the plug-in knows what is in these."""
    if not path.is_file():
        raise InputError(f"The weights file {path} does not exist.")
    return Weights(path, WeightsInfo(path.name, sha256(path)))


def _automatic_device(parameter: inspect.Parameter) -> Any:
    """Other people's constructors do not know the word "auto"."""
    if parameter.default is not parameter.empty:
        return parameter.default
    torch = sys.modules.get("torch")
    return "cuda" if torch and torch.cuda.is_available() else "cpu"
