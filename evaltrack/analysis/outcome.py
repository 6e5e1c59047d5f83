"""What `evaltrack.score` and `evaltrack.report` return."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from evaltrack.analysis.evaluation import Evaluation
from evaltrack.analysis.published import QuotedRow
from evaltrack.analysis.records import Record, records, summary_json
from evaltrack.dataset_adapters.sequence import Dataset

if TYPE_CHECKING:
    import pandas as pd


@dataclass
class DatasetOutcome:
    dataset: Dataset
    evaluations: list[Evaluation]  # one for each protocol; none where only a server can score the dataset
    quoted: list[QuotedRow]
    refusals: dict[str, str] = field(default_factory=dict)  # protocol -> why it gives no score, under `all`

    @property
    def compares_protocols(self) -> bool:
        return len(self.evaluations) + len(self.refusals) > 1


def _table(name: str, doc: str) -> property:
    def frame(outcome: "Outcome") -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(records(name, outcome.evaluations))

    return property(frame, doc=doc)


@dataclass(repr=False)
class Outcome:
    """Its tables are pandas frames of fractions, with the rows of every dataset and protocol."""

    datasets: list[DatasetOutcome]
    report_path: Path | None = None

    table = _table("scores", "Each tracker's scores, with 95% intervals.")
    differences = _table("differences", "Paired differences from the baseline, with intervals and p-values.")
    attributes = _table("attributes", "Scores and differences by attribute.")
    effects = _table("effects", "What each attribute costs, raw and with the others held fixed.")
    categories = _table("categories", "Scores and differences by object category.")
    sequences = _table("sequences", "Scores by sequence.")
    curves = _table("curves", "The points of the success and precision plots.")
    lost_score = _table("lost_score", "The parts that add up to what each tracker lacks of a full score.")
    losses = _table("losses", "Each time that a tracker lost the target.")
    gaps = _table("gaps", "Under protocol='all', what each rule adds to the official scores.")
    levels = _table("levels", "Of a probe: scores, changes and differences at each level of each dial.")
    half_scores = _table("half_scores", "Of a probe: the level at which each tracker loses half its score.")

    @property
    def evaluations(self) -> list[Evaluation]:
        return [evaluation for dataset in self.datasets for evaluation in dataset.evaluations]

    def to_json(self) -> Record | list[Record]:
        """One object, or a list of them if several datasets or protocols were asked for."""
        objects = [summary_json(evaluation) for evaluation in self.evaluations]
        return objects if len(self.datasets) > 1 or self.datasets[0].compares_protocols else objects[0]

    def __repr__(self) -> str:
        return "\n".join(f"<Outcome: {', '.join(own.names)} on {own.title}>" for own in self.evaluations)
