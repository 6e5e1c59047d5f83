"""Write a report's files."""

import base64
import csv
import io
import json
import math
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.style
from matplotlib.text import Text
from PIL import Image

from evaltrack.analysis.dial_findings import dial_findings
from evaltrack.analysis.evaluation import dataset_title
from evaltrack.analysis.findings import CAVEAT, findings, verdicts
from evaltrack.analysis.outcome import DatasetOutcome, Outcome
from evaltrack.analysis.records import TABLES, Record, full_json, quoted_record, records, summary_json
from evaltrack.core.files import atomic_path
from evaltrack.reporting.cells import GOT10K_MARK
from evaltrack.reporting.contents import Section, probe_sections, sections
from evaltrack.reporting.dial_tables import probe_title
from evaltrack.reporting.score_tables import datasets_table
from evaltrack.reporting.style import RC, Cast, Look, Plot, assign_looks
from evaltrack.reporting.table import Table, as_latex, as_markdown, escape_markdown, printable

DPI = 200
SCREEN_DPI = 112  # a little over a browser's 96, so that 8-point text reads easily
MANIFEST = ".files"  # what the last report here wrote
_TOO_LONG_FOR_LATEX = {"sequences", "provenance", "longest_losses", "categories"}


class ReportFolder:
    """Holds the files until all are made, so that a failure on the way leaves the report before it whole."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.files: dict[str, bytes] = {}

    def add_text(self, name: str, text: str) -> None:
        self.files[name] = text.encode(errors="replace")

    def add_json(self, value: object) -> None:
        self.add_text("report.json", json.dumps(value, indent=1, allow_nan=False) + "\n")

    def add_csv(self, name: str, rows: list[Record]) -> None:
        if rows:
            text = io.StringIO()
            writer = csv.DictWriter(text, list({column: None for row in rows for column in row}))
            writer.writeheader()
            writer.writerows({column: _csv_cell(value) for column, value in row.items()} for row in rows)
            self.add_text(f"{name}.csv", text.getvalue())

    def add_plot(self, plot: Plot) -> dict[str, Any]:
        """Returns the picture for the page."""
        for text in plot.figure.findobj(Text):
            text.set_fontfeatures(["-liga"])  # a ligature makes a PDF embed its font twice, which is slow
        png = _save(plot, format="png", dpi=DPI, pil_kwargs={"compress_level": 3})
        self.files[f"{plot.name}.png"] = png
        self.files[f"{plot.name}.pdf"] = _save(plot, format="pdf", metadata={"CreationDate": None})
        kind, embedded = "png", png
        if plot.has_photos:
            jpeg = io.BytesIO()
            Image.open(io.BytesIO(png)).convert("RGB").save(jpeg, "JPEG", quality=88, subsampling=0)
            kind, embedded = "jpeg", jpeg.getvalue()
        uri = f"data:image/{kind};base64,{base64.b64encode(embedded).decode()}"
        return {"uri": uri, "width": round(plot.figure.get_figwidth() * SCREEN_DPI)}

    def write(self) -> Path:
        """Also removes what an earlier report wrote and this one lacks, lest an old figure pass for a current one."""
        manifest = self.path / MANIFEST
        earlier = set(manifest.read_text(encoding="utf-8").splitlines()) if manifest.is_file() else set()
        for name, data in [*self.files.items(), (MANIFEST, "\n".join(self.files).encode() + b"\n")]:
            with atomic_path(self.path / name) as scratch:
                scratch.write_bytes(data)
        for path in self.path.iterdir():
            if path.name in earlier - self.files.keys():
                path.unlink()
        return self.path / "index.html"


def write_reports(outcome: Outcome, folder: Path) -> Path:
    """Write a report for each dataset and, for several, one that joins them. Returns the page to open."""
    looks = assign_looks([own.evaluations[0] for own in outcome.datasets if own.evaluations])
    # The user's own matplotlib settings, such as text.usetex, would break the layout or read names as markup.
    with matplotlib.style.context(["default", RC]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        pages = [_write_dataset(own, looks, folder / own.dataset.key) for own in outcome.datasets if own.evaluations]
    return _write_joint(outcome, looks, folder) if len(outcome.datasets) > 1 else pages[0]


def _write_dataset(outcome: DatasetOutcome, looks: dict[str, Look], path: Path) -> Path:
    evaluation, folder = outcome.evaluations[0], ReportFolder(path)
    for table in TABLES:
        # The analyses beyond the scores are made under the first protocol alone.
        folder.add_csv(table, records(table, outcome.evaluations if table in ("scores", "gaps") else [evaluation]))
    folder.add_json(full_json(evaluation) | {"other_protocols": [*map(summary_json, outcome.evaluations[1:])]})
    cast = Cast(evaluation, looks)
    if evaluation.dials:
        subtitle, sentences, contents = probe_title(evaluation), dial_findings(evaluation), probe_sections(cast)
    else:
        subtitle = f"{evaluation.extent.capitalize()}; {evaluation.protocol.name} protocol"
        sentences, contents = findings(evaluation), sections(outcome, cast)
    _add_documents(folder, dataset_title(evaluation.dataset), subtitle, sentences, contents, looks, [])
    return folder.write()


def _write_joint(outcome: Outcome, looks: dict[str, Look], path: Path) -> Path:
    folder = ReportFolder(path)
    evaluations = [own.evaluations[0] for own in outcome.datasets if own.evaluations]
    quoted_only = [
        quoted_record(row) | {"dataset": own.dataset.key}
        for own in outcome.datasets
        if not own.evaluations
        for row in own.quoted
    ]
    folder.add_csv("datasets", records("scores", evaluations) + quoted_only)
    folder.add_json(outcome.to_json())
    sentences = [f"{dataset_title(own.dataset)}: {text}" for own in evaluations for text in verdicts(own)]
    _add_documents(
        folder,
        "Across datasets",
        ", ".join(dataset_title(own.dataset) for own in outcome.datasets),
        [*sentences, CAVEAT],
        [Section("Scores", [datasets_table(outcome.datasets)], [])],
        looks,
        [(own.title, f"{own.dataset.key}/index.html") for own in evaluations],
    )
    return folder.write()


def _add_documents(
    folder: ReportFolder,
    title: str,
    subtitle: str,
    sentences: list[str],
    contents: list[Section],
    looks: dict[str, Look],
    links: list[tuple[str, str]],
) -> None:
    """The page, the same in Markdown, and the LaTeX and picture files of its tables and figures."""
    markdown = [f"# {escape_markdown(title)}", escape_markdown(subtitle)]
    markdown.append("\n".join(f"- {escape_markdown(sentence)}" for sentence in sentences))
    pictures = {}
    for section in contents:
        markdown.append(f"## {section.title}")
        for item in section.items + section.folded:
            if isinstance(item, Table):
                markdown.append(as_markdown(item).rstrip())
                if item.name not in _TOO_LONG_FOR_LATEX:
                    folder.add_text(f"{item.name}.tex", as_latex(item))
            elif isinstance(item, Plot):
                pictures[item.name] = folder.add_plot(item)
                markdown.append(f"![{escape_markdown(item.caption)}]({item.name}.png)")
            else:
                markdown.append(escape_markdown(item))
    folder.add_text("report.md", "\n\n".join(markdown) + "\n")

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("evaltrack.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("page.html").render(
        title=title,
        subtitle=subtitle,
        findings=sentences,
        sections=contents,
        pictures=pictures,
        colours={name + mark: look.colour for name, look in looks.items() for mark in (GOT10K_MARK, "")},
        links=links,
        files=sorted(folder.files),
        version=version("evaltrack"),
    )
    folder.add_text("index.html", page)


def _save(plot: Plot, **options: Any) -> bytes:
    data = io.BytesIO()
    plot.figure.savefig(data, **options)
    return data.getvalue()


def _csv_cell(value: object) -> object:
    if isinstance(value, str):
        # A spreadsheet would run these as formulas.
        return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + printable(value)
    return "" if isinstance(value, float) and math.isnan(value) else value
