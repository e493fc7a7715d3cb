"""Text files and CSV tables, as people and spreadsheets save them."""

import csv
import io
import math
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

type StrPath = str | os.PathLike
_HEADER_WITHIN = 20  # Rows; titles and notes may stand above the header.
_READ_COLUMNS = {
    "model",
    "path",
    "speaker",
    "phrase",
    "session",
    "sex",
    "kind",
    "free_speech",
    "free_path",
}
_READ_COLUMNS |= {
    "sync_points",
    "start",
    "end",
    "test",
    "score",
    "channel",
    "pcm_format",
    "pcm_rate",
}
_READ_COLUMNS |= {"modelid", "segmentid", "segment", "side", "targettype", "llr"}
_SIDES = {"a": "0", "b": "1", "left": "0", "right": "1"}
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_YES = re.compile(r"1([.,]0*)?(e\+?0+)?|true|yes|y")
_NO = re.compile(r"0([.,]0*)?(e\+?0+)?|false|no|n|")


def read_text(path: StrPath) -> str:
    """Read a UTF-8 file, with or without a byte order mark."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path}, line {line}: not UTF-8 text; save the file as UTF-8.") from error
    if "\0" in text:
        raise ValueError(f"{path}: not UTF-8 text; save the file as UTF-8.")
    return text


def read_lines(path: StrPath) -> Iterator[tuple[str, str]]:
    """Yield the place and the text of each line that is not blank."""
    whole = read_text(path)
    if not whole.strip():
        raise ValueError(f"{path} is empty.")
    for number, line in enumerate(whole.split("\n"), start=1):
        if text := line.strip():
            yield f"{path}, line {number}", text


def as_id(text: str) -> str:
    """Give one spelling to ids that look the same. Ids are never numbers."""
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def parse_number(text: str, place: str, what: str, *, decimal_comma: bool = False) -> float:
    """Read a number, or say where it is not one."""
    try:
        number = float(text.replace(",", ".") if decimal_comma else text)
    except ValueError:
        number = math.nan
    if math.isnan(number) or "_" in text:
        raise ValueError(f"{place}: {what} is {text!r}, not a number such as 1.25.")
    return number


class Table(NamedTuple):
    """The columns of a CSV file, as text, under their names in lower case."""

    path: Path
    columns: dict[str, list[str]]
    lines: list[int]
    delimiter: str

    def place(self, row: int) -> str:
        """Name a row for a message."""
        return f"{self.path}, line {self.lines[row]}"

    def ids(self, name: str) -> list[str]:
        """Return a column of ids; blank if it is missing."""
        return list(map(as_id, self.columns.get(name) or [""] * len(self.lines)))

    def flags(self, name: str) -> list[bool]:
        """Return a column of yes and no."""
        cells = self.ids(name)
        for cell in dict.fromkeys(cells):
            if not (_YES.fullmatch(cell.lower()) or _NO.fullmatch(cell.lower())):
                raise ValueError(
                    f"{self.place(cells.index(cell))}: {name} is {cell!r}; use 1 or 0."
                )
        return [bool(cell and _YES.fullmatch(cell.lower())) for cell in cells]

    def number(self, text: str, row: int, what: str) -> float:
        """Read a number. Where commas do not part the cells, they are decimal commas."""
        return parse_number(text, self.place(row), what, decimal_comma=self.delimiter != ",")

    def paths(self, name: str) -> list[str]:
        """Return a column of paths, each relative to the table's folder unless absolute."""
        folder = str(self.path.parent)
        locate = cache(lambda cell: cell and os.path.join(folder, cell.replace("\\", "/")))  # noqa: PTH118
        return list(map(locate, self.columns.get(name) or [""] * len(self.lines)))


def _column_name(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", cell.strip().lower())


def _rows(text: str, delimiter: str) -> Any:
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)


def _find_header(text: str, required: Sequence[str]) -> tuple[str, int] | None:
    """Return the delimiter and line of the first row that names the required columns."""
    for number, line in enumerate(text.split("\n", _HEADER_WITHIN)[:_HEADER_WITHIN]):
        cells: dict[str, list[str]] = {
            delimiter: next(_rows(line[:10_000], delimiter), []) for delimiter in ",;\t|"
        }
        fits = [
            delimiter
            for delimiter, own in cells.items()
            if set(required) <= set(map(_column_name, own))
        ]
        if fits:
            return max(fits, key=lambda delimiter: len(cells[delimiter])), number
    return None


def has_columns(path: StrPath, required: Sequence[str]) -> bool:
    """Tell whether a file is a table with these columns."""
    return _find_header(read_text(path), required) is not None


def read_table(path: StrPath, required: Sequence[str]) -> Table:
    """Read a CSV file whose `required` columns are filled in on every row."""
    text = read_text(path)
    found = _find_header(text, required)
    if found is None:
        raise ValueError(f"{path}: no header row with the columns {', '.join(required)}.")
    delimiter, n_above = found
    reader = _rows(text.split("\n", n_above)[-1], delimiter)
    rows, lines = [], []
    try:
        header = [cell.strip() for cell in next(reader)]
        for cells in reader:
            row = [cell.strip() for cell in cells]
            swallowed = (line for cell in row if "\n" in cell for line in cell.split("\n")[1:])
            if any(row[len(header) :]) or any(
                line.count(delimiter) >= len(header) - 1 for line in swallowed
            ):
                raise csv.Error("more cells than the header has, or a quote that is never closed")
            if any(row) and row != header:
                rows.append(row + [""] * (len(header) - len(row)))
                lines.append(n_above + reader.line_num)
    except csv.Error as error:
        raise ValueError(f"{path}, line {n_above + reader.line_num}: {error}.") from error
    if not rows:
        raise ValueError(f"{path}: no rows under the header.")
    table = Table(Path(path), {}, lines, delimiter)
    for name, cells in zip(map(_column_name, header), zip(*rows, strict=False), strict=False):
        if name in table.columns and name not in _READ_COLUMNS:
            name = f"{name}_{len(table.columns)}"
        if name in table.columns:
            raise ValueError(f"{path}: the column {name!r} stands twice.")
        if name:
            table.columns[name] = [
                cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell for cell in cells
            ]
    for name in required:
        if "" in table.columns[name]:
            raise ValueError(f"{table.place(table.columns[name].index(''))}: {name} is empty.")
    return table


def write_table(path: StrPath, columns: dict[str, Iterable[Any]]) -> None:
    """Write a CSV file; text that a spreadsheet would run gets a leading apostrophe."""

    def as_text(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    with Path(path).open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(as_text, columns))
        writer.writerows(zip(*(map(as_text, cells) for cells in columns.values()), strict=True))


def parse_channel(text: str, place: str) -> int | None:
    """Read a channel: a number from 0, or a side of a call or of a stereo pair."""
    if not text:
        return None
    number = _SIDES.get(text.lower(), re.sub(r"[.,]0+$", "", text))
    if not (number.isdecimal() and len(number) < 3):
        raise ValueError(
            f"{place}: the channel is {text!r}; use a number from 0, a, b, left or right. "
            "If the column means something else, rename it."
        )
    return int(number)
