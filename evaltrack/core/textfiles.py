"""Box, flag, name and CSV files, as toolkits and people save them."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Literal, Protocol

import numpy as np
import simdjson
from numpy.typing import NDArray

from evaltrack.core.boxes import Boxes, enclosing_box
from evaltrack.core.errors import InputError

MAX_BYTES = 32 * 2**20  # LaSOT's longest sequence takes under 1 MB at full precision
MAX_LINES = 1_000_000
MAX_TITLE_LINES = 10
MAX_FIELDS = 8 * MAX_LINES
MAX_LINE_LENGTH = 4 * MAX_LINES  # flags may all share one line

_SEPARATORS_TO_COMMAS = bytes.maketrans(b"\t ;\n", b",,,,")
_BOX_COLUMNS = {"x": 0, "left": 0, "y": 1, "top": 1, "w": 2, "width": 2, "h": 3, "height": 3}
_OTHER_BOX_FORMATS = re.compile(r"x_?2|x_?max|right|c_?x|x_?c|(x_?)?cent(er|re)(_?x)?")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")


class File(Protocol):
    """A path, or a member of an archive."""

    def open(self, mode: Literal["rb"], /) -> IO[bytes]: ...


def _read_limited(file: IO[bytes], source: str) -> bytes:
    # Reading in two steps spares ordinary files a buffer of the limit's size.
    data = file.read(2**20)
    if len(data) == 2**20:
        data += file.read(MAX_BYTES)
    if len(data) > MAX_BYTES:
        raise InputError(f"{source} is larger than the limit of {MAX_BYTES >> 20} MB for a text file. Check the path.")
    return data


def read_bytes(path: File) -> bytes:
    try:
        with path.open("rb") as file:
            return _read_limited(file, str(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def read_boxes(path: File) -> Boxes:
    return parse_boxes(read_bytes(path), str(path))


def read_integers(path: File) -> NDArray[np.int64]:
    return parse_integers(read_bytes(path), str(path))


def read_names(path: File) -> list[str]:
    return parse_names(read_bytes(path), str(path))


def parse_boxes(data: bytes, source: str) -> Boxes:
    """One `x,y,w,h` per line. A polygon of four corners, as in VOT, becomes the box around it."""
    table = _parse_plain_table(data)
    if table is not None and table.shape[1] == 4:
        return table

    titles, rows = _parse_rows(data, source)
    for number, row in rows:
        if len(row) not in (4, 8):
            raise InputError(f"{source}, line {number}: found {len(row)} numbers. Write each box as x,y,w,h.")
        if len(row) != len(rows[0][1]):
            raise InputError(f"{source}, line {number}: boxes and polygons are mixed. Write each box as x,y,w,h.")
    if not rows:
        return np.empty((0, 4))
    table = np.array([row for _, row in rows])
    if table.shape[1] == 8:
        return enclosing_box(table.reshape(-1, 4, 2))
    return table[:, _box_column_order(titles[-1], source)] if titles else table


def parse_numbers(data: bytes, source: str) -> NDArray[np.float64]:
    """Every number in reading order, whether they share a line or not."""
    table = _parse_plain_table(data)
    if table is not None:
        return table.ravel()
    return np.array([value for _, row in _parse_rows(data, source)[1] for value in row])


def parse_integers(data: bytes, source: str) -> NDArray[np.int64]:
    numbers = parse_numbers(data, source)
    whole = (np.abs(numbers) < 2**53) & (numbers == np.round(numbers))
    if not whole.all():
        index = int(whole.argmin())
        raise InputError(f"{source}: value {index + 1} is {numbers[index]}. Write whole numbers only.")
    return numbers.astype(np.int64)


def parse_names(data: bytes, source: str) -> list[str]:
    names = (line.strip().rstrip(",;").strip('"') for line in _lines(data, source))
    return [name for name in names if name]


def read_csv(path: Path, required: tuple[str, ...]) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each row's place, for messages, and its cells by column name.

    The header is the first line that has the `required` columns, which are lower case here and in the rows.
    """
    text = _decode(read_bytes(path), str(path))
    try:
        for delimiter in ",;\t|":
            reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
            rows = ([cell.strip() for cell in row] for row in reader)
            for _, row in zip(range(MAX_TITLE_LINES + 1), rows, strict=False):
                header = [cell.lower() if cell.lower() in required else cell for cell in row]
                if set(required) <= set(header):
                    for cells in filter(any, rows):
                        place = f"{path}, line {reader.line_num}"
                        yield place, _cells_by_column(header, cells, place)
                    return
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file ({error}). Save it as CSV.") from error
    raise InputError(f"{path} has no header with these columns: {', '.join(required)}. Add one as its first line.")


def _cells_by_column(header: list[str], cells: list[str], place: str) -> dict[str, str]:
    named = [name for name in header if name]
    if len(set(named)) < len(named):
        raise InputError(f"{place}: the header names a column twice. Give each column its own name.")
    if any(cells[len(header) :]):
        raise InputError(f"{place}: more cells than the header has. Put quotes around text that holds the separator.")
    cells = cells + [""] * len(header)
    return {name: cell for name, cell in zip(header, cells, strict=False) if name}


def _parse_plain_table(data: bytes) -> NDArray[np.float64] | None:
    """The table in a file of bare numbers with single separators, as programs write it; None for any other file.

    Such a file is nearly a JSON array, and simdjson reads those with exact rounding, many times as fast as NumPy.
    """
    data = data.rstrip()
    separators = data.translate(None, b"0123456789.-+eE\r") + b"\n"
    first_row = separators[: separators.index(b"\n") + 1]
    rows = len(separators) // len(first_row)
    if len(separators) > MAX_FIELDS or rows > MAX_LINES:
        return None
    if first_row[:-1].strip(first_row[:1]) or first_row[:1] not in b",\t ;\n" or separators != first_row * rows:
        return None
    try:
        array = simdjson.Parser().parse(b"[%b]" % data.translate(_SEPARATORS_TO_COMMAS))
        numbers = np.frombuffer(array.as_buffer(of_type="d"))  # type: ignore[union-attr]
        return numbers.reshape(rows, len(first_row))
    except (ValueError, RuntimeError):
        return None


def _decode(data: bytes, source: str) -> str:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{source}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from error
    if max(text.count("\n"), text.count("\r")) > MAX_LINES:
        raise InputError(f"{source} has more than the limit of {MAX_LINES:,} lines. Check the path.")
    if sum(map(text.count, ",;|\t ")) > MAX_FIELDS:
        raise InputError(f"{source} has more than the limit of {MAX_FIELDS:,} separators. Check the path.")
    return text


def _lines(data: bytes, source: str) -> Iterator[str]:
    """As an editor numbers them; `splitlines` would also break at a form feed and the like."""
    return (line.removesuffix("\n") for line in io.StringIO(_decode(data, source), newline=None))


def _parse_rows(data: bytes, source: str) -> tuple[list[list[str]], list[tuple[int, list[float]]]]:
    """The fields of any title lines, then each row of numbers with its line number."""
    titles: list[list[str]] = []
    rows: list[tuple[int, list[float]]] = []
    for number, line in enumerate(_lines(data, source), 1):
        fields = _split(line, f"{source}, line {number}")
        if not fields or (fields[0].startswith("#") and rows):
            continue
        try:
            rows.append((number, [float(field) for field in fields]))
        except ValueError:
            # A damaged first row must not pass for a title, or every later row would move up a frame.
            numeric = sum(bool(re.match(r"[-+.]?\d", field)) for field in fields)
            if rows or len(titles) >= MAX_TITLE_LINES or 2 * numeric > len(fields):
                raise InputError(
                    f"{source}, line {number}: cannot read {line[:60]!r} as numbers. "
                    "Write plain numbers such as 12.5, and NaN for one that is unknown."
                ) from None
            titles.append(fields)
    if titles and not rows:
        raise InputError(f"{source} holds text but no numbers. Check that it is the right file.")
    return titles, rows


def _split(line: str, place: str) -> list[str]:
    if len(line) > MAX_LINE_LENGTH:
        raise InputError(f"{place} is longer than the limit of {MAX_LINE_LENGTH:,} characters. Check the path.")
    line = line.replace('"', "").replace("−", "-").strip().strip("[]()").rstrip(",; \t")
    if not line:
        return []
    fields = re.split(r"\s*;\s*|\s+", line)
    if len(fields) == 4 and any(_DECIMAL_COMMA.fullmatch(field) for field in fields):
        if "." in line or not re.search("[;\t]", line):
            raise InputError(f"{place}: the commas in {line[:60]!r} can be read two ways. Write x,y,w,h with points.")
        return [field.replace(",", ".") for field in fields]
    return re.split(r"\s*[,;|]\s*|\s+", line)


def _box_column_order(header: list[str], source: str) -> list[int]:
    names = [name.lower() for name in header if name != "#"]
    if len(names) == 4 and any(_OTHER_BOX_FORMATS.fullmatch(name) for name in names):
        raise InputError(f"{source}: the columns are {', '.join(header)}. Convert them to left, top, width, height.")
    positions = [_BOX_COLUMNS.get(name, -1) for name in names]
    return [positions.index(column) for column in range(4)] if sorted(positions) == [0, 1, 2, 3] else [0, 1, 2, 3]
