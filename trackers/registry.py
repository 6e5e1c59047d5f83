"""The built-in trackers, by name. Listing them imports none of them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TrackerEntry:
    target: str  # module:Class
    summary: str
    ships_weights: bool = False


TRACKERS = {
    "transt": TrackerEntry(
        "evaltrack.trackers.transt.tracker:TransT", "TransT: matches a template by attention", ships_weights=True
    ),
    "int_transt": TrackerEntry(
        "evaltrack.trackers.transt.tracker:InTTransT",
        "TransT with InT's recurrent circuits, which follow motion",
        ships_weights=True,
    ),
    "static": TrackerEntry("evaltrack.trackers.static:Static", "never moves: the floor"),
}
