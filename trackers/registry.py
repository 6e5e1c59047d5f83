"""The built-in trackers, by name. Listing them imports none of them."""

from dataclasses import dataclass
from importlib.util import find_spec


@dataclass(frozen=True)
class TrackerEntry:
    target: str  # module:Class
    summary: str
    ships_weights: bool = False
    pretrained: str | None = None  # its default model on the Hugging Face Hub
    extra: tuple[str, str] | None = None  # the extra that it needs, and a module which that brings

    def obstacle(self) -> str | None:
        """What keeps it from running here, if anything does."""
        if self.extra and not find_spec(self.extra[1]):
            return f"needs pip install 'evaltrack[{self.extra[0]}]'"
        return None if find_spec(self.target.partition(":")[0]) else "its module is missing; install evaltrack again"


TRACKERS = {
    "transt": TrackerEntry(
        "evaltrack.trackers.transt.tracker:TransT", "TransT: matches a template by attention", ships_weights=True
    ),
    "int_transt": TrackerEntry(
        "evaltrack.trackers.transt.tracker:InTTransT",
        "TransT with InT's recurrent circuits, which follow motion",
        ships_weights=True,
    ),
    "lstm": TrackerEntry(
        "evaltrack.trackers.lstm.tracker:Lstm", "regresses the box with a CNN and an LSTM", ships_weights=True
    ),
    "sam2": TrackerEntry(
        "evaltrack.trackers.sam2:Sam2",
        "SAM 2.1: the box around a mask; downloads its weights once",
        pretrained="facebook/sam2.1-hiera-tiny",
        extra=("sam2", "transformers"),
    ),
    "mean_shift": TrackerEntry(
        "evaltrack.trackers.classical.mean_shift:MeanShift", "mean shift on kernel-weighted histograms, with scale"
    ),
    "template_matching": TrackerEntry(
        "evaltrack.trackers.classical.template_matching:TemplateMatching", "normalised cross-correlation over scales"
    ),
    "optical_flow": TrackerEntry(
        "evaltrack.trackers.classical.optical_flow:OpticalFlow",
        "pyramidal Lucas-Kanade flow, checked forward and backward",
    ),
    "lucas_kanade": TrackerEntry(
        "evaltrack.trackers.classical.lucas_kanade:LucasKanade", "inverse-compositional alignment of the template"
    ),
    "kalman": TrackerEntry(
        "evaltrack.trackers.classical.kalman:Kalman", "constant-velocity filter that coasts through occlusion"
    ),
    "particle_filter": TrackerEntry(
        "evaltrack.trackers.classical.particle_filter:ParticleFilter", "particles weighted by appearance, and resampled"
    ),
    "kcf": TrackerEntry("evaltrack.trackers.classical.opencv:Kcf", "OpenCV's kernelised correlation filter"),
    "csrt": TrackerEntry(
        "evaltrack.trackers.classical.opencv:Csrt", "OpenCV's correlation filter with a reliability map"
    ),
    "static": TrackerEntry("evaltrack.trackers.static:Static", "never moves: the floor"),
}
