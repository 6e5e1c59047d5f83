"""What to train and how. Any field can be changed with `--set`, as in `--set sampling.frames=12`."""

from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any, NamedTuple, TypeVar

from evaltrack.core.errors import InputError, unknown
from evaltrack.trackers.transt.architecture import Architecture, Circuits, Tracking

T = TypeVar("T")


@dataclass(frozen=True)
class Sampling:
    frames: int = 1  # search frames for each template
    gap: int = 100  # the furthest that a search frame is from its template, in frames
    shift: float = 3.0  # range of the search window's centre, in target sizes
    scale_jitter: float = 0.25
    follow: bool = False  # each window lies around the box of the frame before, as when tracking
    window_noise: float = 0.0  # further jitter of each frame's window on its own, in target sizes
    wander: bool = False  # that jitter adds up, and each window has a scale of its own, so none gives the box away
    absent_share: float = 0.0  # of windows, those that miss the target
    staged: bool = False  # stretch the data with cut-outs, look-alikes, occluders, blur and colour changes
    still_share: float = 0.75  # when staged; otherwise each dataset has an equal share
    twin_share: float = 0.0  # of staged shots, those in which identical objects cross
    copy_share: float = 0.0  # of the target's likenesses that pass by, those that keep its colours


@dataclass(frozen=True)
class Optimisation:
    steps: int
    batch: int  # over all processes
    rates: dict[str, float]  # by the start of a parameter's name; the first match holds, and 0 freezes
    minutes: float = 0.0  # above 0, the schedule is fitted to this time, not to `steps`
    passes: int = 0  # into which a process splits its batch, to save memory; 0 suits the device
    muon: bool = False  # for the hidden matrices; AdamW takes the rest
    weight_decay: float = 1e-4
    max_gradient_norm: float = float("inf")
    warm_up: int = 0
    decay_from: float = 0.5  # share of the run after which the rates fall
    linear_decay: bool = False  # to nearly zero at the end; otherwise tenfold at once

    def rate(self, parameter: str) -> float:
        return next(rate for start, rate in self.rates.items() if parameter.startswith(start))


@dataclass(frozen=True)
class Recipe:
    optimisation: Optimisation
    sampling: Sampling = field(default_factory=Sampling)
    architecture: Architecture = field(default_factory=Architecture)  # unless --init brings its own
    circuits: Circuits = field(default_factory=Circuits)
    correlation_start: bool = False  # attention begins as feature correlation, not at random
    open_gates: bool = False  # the circuits begin with their recurrent paths strong, not nearly shut
    replay: int = 0  # batches of frozen-backbone features to keep, up to 2 GB; every other step then reuses some
    extra_replays: int = 0  # steps that do so, beyond one for each fresh batch
    positive_core: float = 0.0  # above 0, only this many tokens across the target's centre are positives
    every_frame: bool = False  # supervise all search frames, not only the last
    start_noise: float = 0.0  # of the box that the circuits start from, in target sizes; it is stale when tracking
    pursuit_weight: float = 0.0  # of the loss from tracking through each sample, from which a late circuit learns
    auxiliary_weight: float = 0.5
    dense_auxiliary: bool = False  # the circuits' own loss is TransT's, at each position, not one box
    half_precision: bool = False  # round the weights before the last validation, for a file of half the size
    validation_frames: int = 200  # of each held-out sequence; 0 skips validation

    def check(self) -> None:
        replace(self.architecture, circuits=self.circuits).check()
        plan, sampling = self.optimisation, self.sampling
        rules = {
            "the steps or minutes must be above 0": plan.steps > 0 or plan.minutes > 0,
            "the minutes must be finite": plan.minutes < float("inf"),
            "batch, sampling.frames and sampling.gap must be above 0": min(plan.batch, sampling.frames, sampling.gap),
        }
        for rule, holds in rules.items():
            if not holds:
                raise InputError(f"In the training settings, {rule}.")


class Preset(NamedTuple):
    transt: Recipe
    int_transt: Recipe


_FAST_LEARNING = Architecture(
    dropout=0.0,
    stacked_features=True,
    centred_positions=True,
    relative_boxes=True,
    box_embedding=True,
    local_mixing=True,
    tracking=Tracking(min_size=4.0, exact_origin=True, vote=True, size_rate=0.6),
)
_COMPACT = replace(
    _FAST_LEARNING,
    backbone="resnet18",
    template_size=64,
    search_size=128,
    width=128,
    heads=4,
    fusion_layers=2,
    feed_forward=256,
    matching=True,
    tracking=replace(_FAST_LEARNING.tracking, recent_rate=0.15),
)
_STAGED_PAIRS = Sampling(gap=60, shift=2.4, scale_jitter=0.3, staged=True)
_STAGED_SEQUENCES = replace(
    _STAGED_PAIRS,
    frames=8,
    shift=1.0,
    scale_jitter=0.22,
    follow=True,
    window_noise=0.03,
    still_share=0.3,
    twin_share=0.12,
)
_PURSUITS = replace(
    _STAGED_PAIRS, frames=28, shift=1.0, scale_jitter=0.12, still_share=0.15, twin_share=0.35, copy_share=0.4
)


def _muon(steps: int, batch: int, rates: dict[str, float], minutes: float = 0.0) -> Optimisation:
    return Optimisation(
        steps, batch, rates, minutes, muon=True, weight_decay=0.05, max_gradient_norm=1, warm_up=50, linear_decay=True
    )


def _staged_circuits(optimisation: Optimisation, replay: int) -> Recipe:
    return Recipe(
        optimisation,
        _STAGED_SEQUENCES,
        circuits=Circuits(),
        replay=replay,
        positive_core=2.5,
        every_frame=True,
        dense_auxiliary=True,
        open_gates=True,
        half_precision=True,
    )


_PAPER_TUNED = {"fusion.layers": 1e-6, "class_head": 1e-6, "box_head": 1e-6}
PRESETS = {
    "paper": Preset(
        Recipe(Optimisation(1_000_000, 38, {"backbone": 1e-5, "": 1e-4})),
        Recipe(
            Optimisation(30_000, 24, {"circuits": 1e-4, **_PAPER_TUNED, "": 0}, decay_from=1),
            Sampling(frames=8, gap=48),
        ),
    ),
    "compact": Preset(
        Recipe(
            replace(_muon(12_000, 8, {"backbone": 0, "": 2e-3}), decay_from=0.3),
            replace(
                _STAGED_PAIRS, frames=2, shift=2.8, absent_share=0.04, still_share=0.72, twin_share=0.03, copy_share=0.2
            ),
            _COMPACT,
            correlation_start=True,
            positive_core=2.5,
            half_precision=True,
            every_frame=True,
            replay=400,
        ),
        replace(
            _staged_circuits(
                replace(_muon(900, 4, {"circuits": 6e-3, "class_head": 5e-5, "": 0}), passes=1, warm_up=10), replay=80
            ),
            sampling=_PURSUITS,
            circuits=Circuits(channels=16, aligned=True, late=True, momentum=0.85),
            extra_replays=5,
            start_noise=0.05,
            pursuit_weight=7.0,
        ),
    ),
    "quick": Preset(
        Recipe(
            _muon(0, 64, {"backbone": 0, "": 1e-3}, minutes=10.0),
            _STAGED_PAIRS,
            _FAST_LEARNING,
            correlation_start=True,
            positive_core=2.5,
            half_precision=True,
        ),
        _staged_circuits(_muon(0, 12, {"backbone": 0, "circuits": 2e-3, "": 1e-4}, minutes=10.0), replay=0),
    ),
}


def overridden(settings: T, key: str, value: Any) -> T:
    """A copy with the field at the dotted `key` changed."""
    if isinstance(settings, dict):  # rates, whose keys hold dots; the new one goes first, but "" matches all
        rate = _like(0.0, key, value)
        return {key: rate} | settings | {key: rate} if key else settings | {key: rate}  # type: ignore[return-value]
    name, _, rest = key.partition(".")
    known = [each.name for each in fields(settings)]  # type: ignore[arg-type]
    if name not in known:
        raise unknown("training setting", name, known)
    old = getattr(settings, name)
    nested = is_dataclass(old) or isinstance(old, dict)
    if rest and not nested:
        raise InputError(f"The training setting {name} has no part {rest!r}.")
    new = overridden(old, rest, value) if nested else _like(old, key, value)
    return replace(settings, **{name: new})  # type: ignore[type-var]


def _like(old: Any, key: str, value: Any) -> Any:
    if isinstance(old, float) and type(value) is int:
        value = float(value)
    if type(value) is not type(old) or (isinstance(value, int | float) and not value >= 0):
        raise InputError(f"The training setting {key} takes a value like {old!r}, not {value!r}.")
    return value
