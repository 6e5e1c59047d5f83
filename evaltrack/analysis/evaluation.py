"""Trackers compared on one dataset under one protocol. Each analysis is worked out when first asked for."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from evaltrack.analysis.bootstrap import Estimates, compare_means, holm
from evaltrack.analysis.dials import DialScores, pool_scenes, score_dials
from evaltrack.analysis.effects import Effects, attribute_effects
from evaltrack.analysis.failures import Failures, LossSummary, analyse_failures
from evaltrack.analysis.gaps import Gap
from evaltrack.analysis.groups import Group, categories
from evaltrack.analysis.published import QuotedRow
from evaltrack.core.wording import count_of
from evaltrack.dataset_adapters.scenes.dials import ProbeDataset
from evaltrack.dataset_adapters.sequence import Dataset
from evaltrack.scoring.engine import Scores
from evaltrack.scoring.measures import Floats
from evaltrack.scoring.protocols import Metric, Protocol

_DATASET_TITLES = {
    "lasot": "LaSOT",
    "got10k": "GOT-10k",
    "trackingnet": "TrackingNet",
    "otb": "OTB-100",
    "probe": "Probe",
}


def dataset_title(dataset: Dataset) -> str:
    title = _DATASET_TITLES.get(dataset.name, dataset.name)
    return title if dataset.split == "test" else f"{title} {dataset.split}"


@dataclass(frozen=True)
class GroupScores:
    """Both are indexed by tracker, then metric."""

    group: Group
    scores: Estimates
    differences: Estimates  # from the baseline


@dataclass
class Evaluation:
    dataset: Dataset  # holds only the sequences that were scored
    trackers: list[Scores]
    baseline: int
    seed: int
    attribute_groups: list[Group]
    speeds: list[float]  # frames per second, by tracker
    missing: list[str] = field(default_factory=list)  # sequences left out of a partial score
    quoted: list[QuotedRow] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)

    @property
    def protocol(self) -> Protocol:
        return self.trackers[0].protocol

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return self.protocol.metrics

    @cached_property
    def names(self) -> list[str]:
        return [scores.name for scores in self.trackers]

    @property
    def challengers(self) -> list[int]:
        """Every tracker but the baseline."""
        return [row for row in range(len(self.trackers)) if row != self.baseline]

    @property
    def extent(self) -> str:
        count, whole = len(self.dataset.sequences), self.dataset.full_size
        if self.missing:
            return f"partial: {count} of {whole} sequences"
        return f"subset: {count} of {whole} sequences" if count < whole else count_of(count, "sequence")

    @property
    def title(self) -> str:
        """Goes with every score that is shown."""
        return f"{dataset_title(self.dataset)} ({self.extent}), {self.protocol.name} protocol"

    @cached_property
    def by_sequence(self) -> tuple[Floats, Floats]:
        """Scores and their weights, both (trackers, metrics, sequences)."""
        both = np.array([[scores.by_sequence(metric) for metric in self.metrics] for scores in self.trackers])
        return both[:, :, 0], both[:, :, 1]

    @cached_property
    def sequence_scores(self) -> Floats:
        """(trackers, metrics, sequences), and NaN for a sequence with no frame to score."""
        counted = np.array([scores.frames.any(axis=0) for scores in self.trackers])
        return np.where(counted[:, None], self.by_sequence[0], np.nan)

    @cached_property
    def overall(self) -> GroupScores:
        return self._compare(Group("all", "all", np.ones(len(self.dataset.sequences), dtype=bool)), fewest=1)

    @cached_property
    def attributes(self) -> list[GroupScores]:
        return [self._compare(group, fewest=2) for group in self.attribute_groups]

    @cached_property
    def attribute_p_holm(self) -> Floats:
        """(attributes, trackers, metrics): the differences' p-values, corrected for looking at every attribute."""
        return holm(np.array([attribute.differences.p for attribute in self.attributes]))

    @cached_property
    def categories(self) -> list[GroupScores]:
        return [self._compare(group, fewest=1) for group in categories(self.dataset)]

    @cached_property
    def dials(self) -> list[DialScores]:
        """On the first metric. Empty unless the dataset is a probe."""
        if not isinstance(self.dataset, ProbeDataset):
            return []
        return score_dials(self.dataset, self.sequence_scores[:, 0], self.baseline, self.seed)

    @cached_property
    def ranking(self) -> list[int]:
        """Trackers from best to worst by the first metric."""
        return np.argsort(-self.overall.scores.value[:, 0], kind="stable").tolist()

    @cached_property
    def run_scores(self) -> list[Floats]:
        """For each tracker, (complete runs, metrics)."""
        return [
            np.array([[run.overall(metric) for metric in self.metrics] for run in scores.single_runs()])
            for scores in self.trackers
        ]

    @cached_property
    def effects(self) -> list[Effects]:
        """On the first metric, by tracker. Empty if there are no attributes."""
        if not self.attribute_groups:
            return []
        flags = np.column_stack([group.members for group in self.attribute_groups])
        values, weights = self.by_sequence
        if labelled := self.dataset.attributes:  # a sequence with no flags is not known to lack an attribute
            weights = weights * [sequence.name in labelled for sequence in self.dataset.sequences]
        return [attribute_effects(flags, *own, self.seed) for own in zip(values[:, 0], weights[:, 0], strict=True)]

    @cached_property
    def failures(self) -> Failures:
        return analyse_failures(self.dataset, self.trackers)

    @cached_property
    def loss_summaries(self) -> list[LossSummary]:
        runs = [sum(map(len, self._runs_here(scores))) / len(self.dataset.sequences) for scores in self.trackers]
        return [LossSummary.of(found.losses, count) for found, count in zip(self.failures.trackers, runs, strict=True)]

    def worst_sequences(self, tracker: int, count: int) -> list[int]:
        return _lowest(self.sequence_scores[tracker, 0], count)

    def hardest_sequences(self, count: int) -> list[int]:
        """Lowest on average over the trackers."""
        return _lowest(self.sequence_scores[:, 0].mean(axis=0), count)

    def most_different_sequences(self, trackers: list[int], count: int) -> list[int]:
        """Where any of `trackers` is furthest from the baseline, in either direction."""
        scores = self.sequence_scores[:, 0]
        distance = np.abs(scores[trackers] - scores[self.baseline]).max(axis=0, initial=0)
        return _lowest(np.where(distance > 0, -distance, np.nan), count)

    def weights_label(self, tracker: int) -> str:
        """Empty where no run record names any."""
        records = self.trackers[tracker].results.records
        return ", ".join(dict.fromkeys(record.weights.label for record in records if record.weights))

    def breaks_got10k_rule(self, tracker: int) -> bool:
        """GOT-10k allows training on its own training split alone."""
        return self.dataset.name == "got10k" and any(
            record.weights and record.weights.trained_on != ["got10k-train"]
            for record in self.trackers[tracker].results.records
        )

    def _runs_here(self, scores: Scores) -> list[set[str]]:
        names = {sequence.name for sequence in self.dataset.sequences}
        return [names & files.keys() for files in scores.results.runs]

    def _compare(self, group: Group, fewest: int) -> GroupScores:
        values, weights = (array[..., group.members] for array in self.by_sequence)
        if isinstance(self.dataset, ProbeDataset):
            values, weights = pool_scenes(self.dataset, group.members, values, weights)
        too_few = (weights > 0).sum(axis=-1, keepdims=True) < fewest
        return GroupScores(group, *compare_means(values, weights * ~too_few, self.baseline, self.seed))


def _lowest(values: Floats, count: int) -> list[int]:
    return [index for index in np.argsort(values, kind="stable")[:count].tolist() if not np.isnan(values[index])]
