"""The models and how each preset trains them. Any field can be changed with `--set`."""

from dataclasses import dataclass, field

from evaltrack.core.errors import InputError, unknown
from evaltrack.training.recipes import Optimisation

LESIONS = {  # the coefficients that each removes
    "int_subtractive_multiplicative": ("divisive", "additive"),
    "int_divisive_additive": ("subtractive", "multiplicative"),
    "int_divisive_multiplicative": ("subtractive", "additive"),
    "int_subtractive_additive": ("divisive", "multiplicative"),
}
CIRCUITS = ("int", "int_no_inhibition", *LESIONS, "int_tanh", "int_softmax", "int_supplement")
RESNETS = ("r3d", "r3d_no_stride")
NETWORKS = (*CIRCUITS, "convgru", *RESNETS)
PRESETS = ("compact", "paper")
MOST_CHANNELS, LARGEST_KERNEL, LARGEST_BATCH, MOST_VIDEOS = 128, 15, 10_000, 1_000_000


@dataclass(frozen=True)
class Architecture:
    """The defaults are the paper's InT. A ResNet has only `channels`, those of its first stage."""

    model: str = "int"
    channels: int = 32
    kernel: int = 7
    norm: str = "batch"  # of the horizontal connections: over the `batch`, or over each `sample`
    readout: str = "pooled"  # or `goal`: the log-probability that a map of the target's place gives the blue marker
    resting_state: float = 0.0  # the supplement's is 0.6931
    strong_start: bool = False  # begin with a strong drive and half-open gates

    def check(self) -> None:
        choices = {"model": NETWORKS, "norm": ("batch", "sample"), "readout": ("pooled", "goal")}
        for name, known in choices.items():
            if getattr(self, name) not in known:
                raise unknown(name, str(getattr(self, name)), known)
        if not (1 <= self.channels <= MOST_CHANNELS and self.kernel in range(1, LARGEST_KERNEL + 1, 2)):
            raise InputError(f"A model takes 1 to {MOST_CHANNELS} channels and an odd kernel up to {LARGEST_KERNEL}.")
        if not 0 <= self.resting_state <= 10:
            raise InputError("The resting state must be from 0 to 10.")
        if self.model in RESNETS and self.readout == "goal":
            raise InputError(f"{self.model} has no map of the target's place, so it cannot have the goal readout.")


@dataclass(frozen=True)
class Recipe:
    optimisation: Optimisation
    architecture: Architecture = field(default_factory=Architecture)  # unless --init brings its own
    position_weight: float = 0.0  # of a loss on the target's place in every frame; the paper has only the label
    lead_in: float = 0.0  # share of the run in which clips grow; with a position loss, they are also cropped
    training_videos: int = 0  # a fixed set of this size; 0 draws new videos for every step
    validation_videos: int = 200
    patience: int = 0  # above 0: validate every epoch, stop after so many without gain, and keep the best weights

    def check(self) -> None:
        self.architecture.check()
        plan = self.optimisation
        rules = {
            "the steps or minutes must be above 0": plan.steps > 0 or plan.minutes > 0,
            "the minutes must be finite": plan.minutes < float("inf"),
            f"the batch must be from 1 to {LARGEST_BATCH:,}": 1 <= plan.batch <= LARGEST_BATCH,
            "lead_in must be below 1": self.lead_in < 1,
            "position_weight needs the goal readout": not self.position_weight or self.architecture.readout == "goal",
            f"validation_videos must be from 1 to {MOST_VIDEOS:,}": 1 <= self.validation_videos <= MOST_VIDEOS,
            "training_videos must be 0 or at least the batch": not 0 < self.training_videos < plan.batch,
            "patience counts epochs, so it needs training_videos": self.training_videos or not self.patience,
        }
        for rule, holds in rules.items():
            if not holds:
                raise InputError(f"In the training settings, {rule}.")

    @property
    def epoch_steps(self) -> int:
        return self.training_videos // self.optimisation.batch


def preset_recipe(preset: str, model: str) -> Recipe:
    if preset not in PRESETS:
        raise unknown("preset", preset, PRESETS)
    if preset == "paper":
        return Recipe(
            Optimisation(222_000, 180, {"": 3e-4}, passes=6, weight_decay=0.0, decay_from=1.0),
            Architecture(model, channels=64 if model in ("convgru", "r3d") else 32),
            training_videos=20_000,
            validation_videos=2_000,
            patience=200,
        )
    if model in RESNETS:
        return Recipe(_quick(batch=16, rate=3e-3), Architecture(model, channels=8))
    small = Architecture(model, channels=16, kernel=3, norm="sample", readout="goal", strong_start=True)
    return Recipe(_quick(batch=8, rate=1.5e-2), small, position_weight=1.0, lead_in=0.92)


def _quick(batch: int, rate: float) -> Optimisation:
    return Optimisation(
        3000, batch, {"": rate}, muon=True, weight_decay=0.0, max_gradient_norm=1.0, warm_up=20, linear_decay=True
    )
