import json
from typing import Any

from evaltrack.cli import options
from evaltrack.core.errors import InputError
from evaltrack.dataset_adapters.registry import DATASETS, locate
from evaltrack.trackers.registry import TRACKERS


def list_known(as_json: options.Json = False) -> None:
    """Show the built-in trackers and datasets."""
    tables: dict[str, list[dict[str, Any]]] = {
        "trackers": [
            {"name": name, "weights": _weights(name), "summary": each.summary} for name, each in TRACKERS.items()
        ],
        "datasets": [
            {"name": name, "splits": list(each.splits), "location": _location(name), "summary": each.summary}
            for name, each in DATASETS.items()
        ],
    }
    if as_json:
        print(json.dumps(tables, indent=2))
        return
    for title, rows in tables.items():
        lines = [[title.capitalize(), *(key.capitalize() for key in list(rows[0])[1:])]]
        lines += [
            [(", ".join(cell) if isinstance(cell, list) else cell) or "-" for cell in row.values()] for row in rows
        ]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        print(*("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines), "", sep="\n")
    print("Your own tracker: --tracker file.py:Class or module:Class. A dataset kept elsewhere: --root DIR.")


def _weights(name: str) -> str | None:
    from evaltrack.trackers.weights import resolve

    try:
        return resolve(name, None).info.label if TRACKERS[name].ships_weights else None
    except InputError:
        return "missing"


def _location(name: str) -> str | None:
    try:
        return str(locate(name)[1]) if DATASETS[name].source else "generated"
    except InputError:
        return None
