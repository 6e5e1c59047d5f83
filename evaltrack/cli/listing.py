import json
from typing import Any

from evaltrack.cli import options
from evaltrack.core.errors import InputError
from evaltrack.dataset_adapters.registry import DATASETS, locate
from evaltrack.trackers.registry import TRACKERS

Row = dict[str, Any]
_RUNS_HERE = {True: "yes", False: "no", None: "untried"}


def list_known(as_json: options.Json = False) -> None:
    """Show the trackers, their weights and whether they can run here, and the datasets."""
    trackers = [*map(_built_in, TRACKERS), *_installed()]
    datasets: list[Row] = [
        {"name": name, "splits": list(each.splits), "location": _location(name), "summary": each.summary}
        for name, each in DATASETS.items()
    ]
    if as_json:
        print(json.dumps({"format": 1, "trackers": trackers, "datasets": datasets}, indent=2))
        return
    _print_table(
        ["Trackers", "Weights", "Runs here", "Summary"],
        [[row["name"], row["weights"], _RUNS_HERE[row["runs_here"]], _remark(row)] for row in trackers],
    )
    _print_table(
        ["Datasets", "Splits", "Location", "Summary"],
        [[row["name"], ", ".join(row["splits"]), row["location"], row["summary"]] for row in datasets],
    )
    print("Your own tracker: --tracker file.py:Class or module:Class. A dataset kept elsewhere: --root DIR.")


def _built_in(name: str) -> Row:
    from evaltrack.trackers.weights import resolve

    entry = TRACKERS[name]
    weights, obstacle = entry.pretrained, entry.obstacle()
    try:
        weights = resolve(name, None).info.label if entry.ships_weights else weights
    except InputError as error:
        weights, obstacle = "missing", obstacle or str(error)
    return {"name": name, "weights": weights, "runs_here": not obstacle, "obstacle": obstacle, "summary": entry.summary}


def _installed() -> list[Row]:
    """Only importing one would show that it runs, and that can take seconds."""
    from evaltrack.trackers.installed import installed_trackers

    return [
        {
            "name": each.name,
            "weights": None,
            "runs_here": False if each.obstacle else None,
            "obstacle": each.obstacle,
            "summary": f"from {each.package}",
        }
        for each in installed_trackers()
    ]


def _remark(tracker: Row) -> str:
    return f"{tracker['summary']} ({tracker['obstacle']})" if tracker["obstacle"] else tracker["summary"]


def _location(name: str) -> str | None:
    try:
        return str(locate(name)[1]) if DATASETS[name].source else "generated"
    except InputError:
        return None


def _print_table(header: list[str], rows: list[list[str | None]]) -> None:
    lines = [header, *([cell or "-" for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print(*("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines), "", sep="\n")
