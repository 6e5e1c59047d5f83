"""A table for people to read, and its text, Markdown and LaTeX forms. Whatever a cell holds stays plain text."""

import math
import re
import unicodedata
from dataclasses import dataclass, field
from functools import cached_property

BLANK = "–"


@dataclass
class Cell:
    text: str
    detail: str = ""  # set smaller, such as an interval
    value: float = math.nan  # to sort and rank by
    rank: int = 0  # 1 for the best and 2 for the second
    sparkline: str = ""  # an SVG path, for the page alone


@dataclass
class Table:
    name: str  # the stem of its files
    caption: str
    header: list[str]
    rows: list[list[Cell]]
    text_columns: int = 1  # so many at the left hold words; the rest hold numbers
    notes: list[str] = field(default_factory=list)
    spans: list[tuple[str, int]] = field(default_factory=list)  # headings over several columns, left to right
    subheader: list[str] = field(default_factory=list)  # a row under the header, such as counts
    first_quoted_row: int | None = None  # from here on, the rows were not scored here

    @property
    def flat_header(self) -> list[str]:
        above = [heading for heading, width in self.spans for _ in range(width)] or [""] * len(self.header)
        return [f"{span} {own}".strip() for span, own in zip(above, self.header, strict=True)]

    @property
    def flat_rows(self) -> list[list[Cell]]:
        """For formats that have one header row only."""
        return [[*map(Cell, self.subheader)], *self.rows] if self.subheader else self.rows

    @cached_property
    def longest_details(self) -> list[str]:
        """By column of numbers. A cell without a detail leaves room for one, so that the numbers line up."""
        return [
            max((row[index].detail for row in self.rows if index >= self.text_columns), key=len, default="")
            for index in range(len(self.header))
        ]


def mark_best(cells: list[Cell]) -> None:
    """Cells that print alike share their rank."""
    shown = {id(cell): round(cell.value * 100, 1) for cell in cells if not math.isnan(cell.value)}
    if len(shown) > 1:
        ranks = dict(zip(sorted(set(shown.values()), reverse=True), (1, 2), strict=False))
        for cell in cells:
            cell.rank = ranks.get(shown.get(id(cell), math.nan), 0)


def printable(text: str) -> str:
    """Without line breaks, terminal escapes, or bytes of a file name that are not text."""
    return text if text.isprintable() else "".join(char if char.isprintable() else " " for char in text)


def as_text(table: Table) -> str:
    columns = [_text_column(table, index) for index in range(len(table.header))]
    blocks = []
    for heading, count in table.spans or [("", len(columns))]:
        lines = ["  ".join(line) for line in zip(*columns[:count], strict=True)]
        lines = [printable(heading), *lines] if table.spans else lines
        size = max(map(_width, lines))
        blocks.append([_pad(line, size, True) for line in lines])
        del columns[:count]
    lines = ["    ".join(line).rstrip() for line in zip(*blocks, strict=True)]
    return "\n".join([printable(table.caption), "", *lines, *map(printable, table.notes)])


def _text_column(table: Table, index: int) -> list[str]:
    """The heading, a rule and the cells, all of one width."""
    heading, left = printable(table.header[index]), index < table.text_columns
    cells = [(printable(row[index].text), printable(row[index].detail)) for row in table.flat_rows]
    main, detail = (max(map(_width, part)) for part in zip(*cells, strict=True))
    body = [_pad(text, main, left) + (f" {_pad(small, detail, True)}" if detail else "") for text, small in cells]
    size = max(_width(heading), *map(_width, body))
    return [_pad(heading, size, left or detail > 0), "-" * size, *(_pad(text, size, left) for text in body)]


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def _pad(text: str, size: int, left: bool) -> str:
    gap = " " * (size - _width(text))
    return text + gap if left else gap + text


def escape_markdown(text: str) -> str:
    # An underscore inside a word is no emphasis, and names are full of them.
    return re.sub(
        r"[\\`*\[\]<>|&~$#!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|^[-+]\s|(?<=^\d)[.)]\s", r"\\\g<0>", printable(text)
    )


def as_markdown(table: Table) -> str:
    def line(texts: list[str]) -> str:
        return f"| {' | '.join(texts)} |"

    def cell(own: Cell) -> str:
        mark = ("", "**", "*")[own.rank]
        return f"{mark}{escape_markdown(own.text)}{mark} {escape_markdown(own.detail)}".strip()

    alignment = [":--" if index < table.text_columns else "--:" for index in range(len(table.header))]
    grid = [
        [escape_markdown(text) for text in table.flat_header],
        alignment,
        *([*map(cell, row)] for row in table.flat_rows),
    ]
    notes = _notes(table, "Best in bold, second in italics.")
    return (
        "\n\n".join([escape_markdown(table.caption), "\n".join(map(line, grid)), *map(escape_markdown, notes)]) + "\n"
    )


_LATEX: dict[str, str] = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "[": "{[}",  # these two would be read as options of the line break before them
    "*": "{*}",
    "–": "--",
    "Δ": r"$\Delta$",
    "±": r"$\pm$",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "ł": r"\l{}",
}
_LATEX_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
_LATEX_HEADINGS = {"P_norm": r"P$_\mathrm{norm}$", "SR0.5": "SR$_{0.5}$", "SR0.75": "SR$_{0.75}$"}


def escape_latex(text: str) -> str:
    def escape(char: str) -> str:
        if char in _LATEX or char.isascii():
            return _LATEX.get(char, char)
        parts = unicodedata.normalize("NFD", char)
        if parts[0].isascii() and parts[1:] in _LATEX_ACCENTS:
            return f"\\{_LATEX_ACCENTS[parts[1:]]}{{{parts[0]}}}"
        # pdfLaTeX stops at other scripts, so it gets the code point, and XeLaTeX and LuaLaTeX the character.
        return rf"\ifdefined\Umathchar {char}\else{{[}}U+{ord(char):04X}]\fi{{}}"

    return "".join(map(escape, re.sub("-(?=-)", "-\0", unicodedata.normalize("NFC", printable(text))))).replace(
        "\0", "{}"
    )


def as_latex(table: Table) -> str:
    """A float that needs the booktabs package alone."""

    def line(texts: list[str]) -> str:
        return " & ".join(texts) + r" \\"

    def number(text: str) -> str:
        return re.sub(r"-(?=\d)", "$-$", escape_latex(text))

    def cell(own: Cell, column: int) -> str:
        escape, room = escape_latex if column < table.text_columns else number, table.longest_details[column]
        text = ("%s", r"\textbf{%s}", r"\underline{%s}")[own.rank] % escape(own.text)
        detail = escape(own.detail) or (rf"\hphantom{{{escape(room)}}}" if room and text else "")
        return text + (rf" {{\scriptsize {detail}}}" if detail else "")

    head, start, rules = [], 1, []
    if table.spans:
        head.append(line([rf"\multicolumn{{{width}}}{{c}}{{{escape_latex(text)}}}" for text, width in table.spans]))
        for text, width in table.spans:
            rules += [rf"\cmidrule(lr){{{start}-{start + width - 1}}}"] if text else []
            start += width
    head += [*rules, line([_LATEX_HEADINGS.get(text) or escape_latex(text) for text in table.header])]
    head += [line([*map(escape_latex, table.subheader)])] if table.subheader else []
    body = [line([cell(own, column) for column, own in enumerate(row)]) for row in table.rows]
    if table.first_quoted_row is not None and 0 < table.first_quoted_row < len(body):
        body.insert(table.first_quoted_row, r"\midrule")
    caption = " ".join([f"{table.caption}.", *_notes(table, "Best in bold, second underlined.")])
    tabular = [
        rf"\begin{{tabular}}{{{'l' * table.text_columns}{'r' * (len(table.header) - table.text_columns)}}}",
        r"\toprule",
        *head,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
    ]
    lines = [
        r"% Needs \usepackage{booktabs}. With \usepackage{graphicx}, a table that is too wide shrinks to fit.",
        r"\begin{table*}[t]",
        r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
        rf"\caption{{{escape_latex(caption)}}}",
        rf"\label{{tab:{table.name}}}\smallskip",
        r"\setbox0\hbox{%",
        *tabular,
        r"}\ifdefined\resizebox\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\box0}}\fi\fi\usebox0",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def _notes(table: Table, ranks: str) -> list[str]:
    return [*table.notes, ranks] if any(cell.rank for row in table.rows for cell in row) else table.notes
