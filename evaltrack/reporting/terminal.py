"""What `score`, `report`, `run` and `probe` print."""

from evaltrack.analysis.dial_findings import dial_findings
from evaltrack.analysis.findings import CAVEAT, verdicts
from evaltrack.analysis.outcome import Outcome
from evaltrack.reporting.attribute_tables import attributes_table
from evaltrack.reporting.dial_tables import half_scores_table, levels_table
from evaltrack.reporting.score_tables import datasets_table, gaps_table, protocols_table, scores_table
from evaltrack.reporting.table import Table, as_text, printable


def outcome_text(outcome: Outcome) -> str:
    blocks: list[Table | str | None] = []
    for dataset in outcome.datasets:
        if not dataset.evaluations:
            continue
        evaluation = dataset.evaluations[0]
        if evaluation.dials:
            blocks += [levels_table(evaluation, evaluation.dials), half_scores_table(evaluation)]
            blocks.append("\n".join(map(printable, dial_findings(evaluation))))
            continue
        blocks += [scores_table(evaluation), "\n".join(map(printable, [*verdicts(evaluation), CAVEAT]))]
        if dataset.compares_protocols:
            blocks += [protocols_table(dataset), gaps_table(dataset)]
        elif evaluation.attributes:
            blocks.append(attributes_table(evaluation))
    if len(outcome.datasets) > 1:
        blocks.append(datasets_table(outcome.datasets))
    return "\n\n".join(block if isinstance(block, str) else as_text(block) for block in blocks if block)
