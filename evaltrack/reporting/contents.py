"""What a report holds, and in what order."""

from collections.abc import Iterable
from dataclasses import dataclass

from evaltrack.analysis.bootstrap import RESAMPLES
from evaltrack.analysis.evaluation import Evaluation
from evaltrack.analysis.outcome import DatasetOutcome
from evaltrack.reporting import attribute_figures, attribute_tables, detail_tables, failure_figures, score_tables
from evaltrack.reporting.dial_figures import dial_curves_plot, dial_differences_plot, examples_plot
from evaltrack.reporting.dial_tables import half_scores_table, levels_table
from evaltrack.reporting.score_figures import curve_plot, intervals_plot
from evaltrack.reporting.style import Cast, Plot
from evaltrack.reporting.table import Table

SHOWN_SEQUENCES = 4  # of the hardest, and of those where trackers differ most

Item = Table | Plot | str


@dataclass(frozen=True)
class Section:
    title: str
    items: list[Item]
    folded: list[Item]  # shown on request


def sections(outcome: DatasetOutcome, cast: Cast) -> list[Section]:
    evaluation = cast.evaluation
    found = [_scores(cast)]
    if outcome.compares_protocols:
        found.append(_section("Protocols", [score_tables.protocols_table(outcome), score_tables.gaps_table(outcome)]))
    found += [_attributes(cast), _failures(cast)]
    categories = attribute_tables.categories_table(evaluation) if evaluation.categories else None
    found.append(_section("Sequences", [detail_tables.sequences_table(evaluation, cast.featured), categories]))
    return [*found, _method(evaluation, "sequences")]


def probe_sections(cast: Cast) -> list[Section]:
    evaluation = cast.evaluation
    curves: list[Item | None] = [dial_curves_plot(cast), half_scores_table(evaluation), dial_differences_plot(cast)]
    dials = [
        item for own in evaluation.dials for item in (examples_plot(cast, own.dial), levels_table(evaluation, [own]))
    ]
    overall = [score_tables.scores_table(evaluation), detail_tables.loss_summary_table(evaluation)]
    return [
        _section("Curves", curves),
        _section("Dials", dials),
        _section("Overall", overall, [detail_tables.sequences_table(evaluation, cast.featured)]),
        _method(evaluation, "scenes, each with all its levels"),
    ]


def _method(evaluation: Evaluation, resampled: str) -> Section:
    method = (
        f"Scores follow {evaluation.protocol.title}. Intervals and p-values come from {RESAMPLES:,} resamples of the "
        f"{resampled} (seed {evaluation.seed}), the same ones for every tracker, widened for small samples."
    )
    return _section("Method", [detail_tables.provenance_table(evaluation), method])


def _section(title: str, items: Iterable[Item | None], folded: Iterable[Item | None] = ()) -> Section:
    return Section(title, [item for item in items if item], [item for item in folded if item])


def _scores(cast: Cast) -> Section:
    evaluation = cast.evaluation
    curves = [curve_plot(cast, curve) for curve in evaluation.protocol.plotted_curves]
    items: list[Item] = [score_tables.scores_table(evaluation), *curves, intervals_plot(cast)]
    return _section("Scores", items, [score_tables.differences_table(evaluation)])


def _attributes(cast: Cast) -> Section:
    evaluation = cast.evaluation
    if not evaluation.attributes:
        return _section("Attributes", ["LaSOT's attribute flags were not at hand. Give them with --annotations DIR."])
    table, *other_tables = (
        attribute_tables.attributes_table(evaluation, index) for index in range(len(evaluation.metrics))
    )
    shown = attribute_figures.scored_attributes(cast)
    if not shown:
        return _section("Attributes", [table])
    curves = [curve for curve in evaluation.protocol.plotted_curves if curve != "norm_precision"]
    items: list[Item | None] = [
        table,
        attribute_figures.radar_plot(cast, shown),
        attribute_figures.heat_map(cast, shown),
        attribute_figures.differences_plot(cast, shown),
        attribute_figures.effects_plot(cast, shown),
    ]
    folded = [
        attribute_tables.attribute_differences_table(evaluation),
        attribute_tables.effects_table(evaluation, cast.featured),
        *other_tables,
        *(attribute_figures.curves_plot(cast, shown, curve) for curve in curves),
    ]
    return _section("Attributes", items, folded)


def _failures(cast: Cast) -> Section:
    evaluation = cast.evaluation
    hardest = evaluation.hardest_sequences(SHOWN_SEQUENCES)
    different = evaluation.most_different_sequences(cast.featured, SHOWN_SEQUENCES)
    items: list[Item | None] = [
        failure_figures.lost_score_plot(cast),
        detail_tables.loss_summary_table(evaluation),
        detail_tables.worst_sequences_table(evaluation),
        failure_figures.timelines_plot(cast, "hardest_sequences", "the hardest sequences", hardest),
        failure_figures.timelines_plot(
            cast, "differing_sequences", "the sequences where trackers differ most", different
        ),
        failure_figures.filmstrips_plot(cast, list(dict.fromkeys(hardest[:3] + different[:3]))),
    ]
    folded = [detail_tables.lost_score_table(evaluation), detail_tables.longest_losses_table(evaluation)]
    return _section("Failures", items, folded)
