"""A CSV file of options: its columns, and the same table with prices."""

import csv
import io
from collections.abc import Callable
from pathlib import Path

import numpy as np

from anysize.cli import csv_cells
from anysize.files.errors import Unsuitable, failing_to

_REQUIRED = ("spot", "strike", "years", "rate", "volatility")
_DEFAULTS = {"kind": "call", "american": "no", "dividend": "0"}
_COLUMNS = (*_REQUIRED, *_DEFAULTS, "steps")
_ALIASES = {"type": "kind", "option type": "kind", "style": "american", "exercise": "american"}
_ALIASES |= {"vol": "volatility", "dividend yield": "dividend", "dividends": "dividend"}
_SHARES = ("rate", "volatility", "dividend")
_TELLING_WORDS = {"kind": {"call", "put", "c", "p"}, "american": {"american", "european"}}

# Its number, counted as a spreadsheet does, and its cells.
Row = tuple[int, list[str]]


class OptionFile:
    """`book` has an array for each argument of `binomial_option`. Other columns are only carried over."""

    def __init__(self, path: Path, steps: int) -> None:
        self._defaults = _DEFAULTS | {"steps": str(steps)}
        with failing_to("read", path):
            self._delimiter, self._header, self._rows = _read(path)
            self._positions = _positions(self._header)
            self._check_widths()
            self._mark = self._decimal_mark()
            self.book = {name: self._column(name) for name in _COLUMNS}

    @property
    def notes(self) -> list[str]:
        """A misspelt heading would otherwise give the default in silence."""
        absent = [f"{name} = {text}" for name, text in self._defaults.items() if name not in self._positions]
        unread = [repr(title) for at, title in enumerate(self._header) if at not in self._positions.values()]
        notes = [f"columns that are absent are taken as {', '.join(absent)}"] * bool(absent)
        notes += [f"columns that are copied but not read: {', '.join(unread)}"] * bool(unread)
        return notes

    @property
    def doubts(self) -> list[str]:
        """What can be read, but would very likely give other prices than were meant."""
        doubts = []
        for name in set(_SHARES) & set(self._positions):
            for index, (value, (_, row)) in enumerate(zip(self.book[name], self._rows, strict=True)):
                if value > (3 if name == "volatility" else 1) and "%" not in row[self._positions[name]]:
                    doubts.append(
                        self.place(index, f"{name} is read as {value:.0%}. Write {value:g}% or {value:.0%}")
                    )
                    break
        for at in set(range(len(self._header))) - set(self._positions.values()):
            words = {row[at].strip().lower() for _, row in self._rows}
            for name, own in _TELLING_WORDS.items():
                if name not in self._positions and words <= own:
                    doubts.append(
                        f"column {at + 1} ({self._header[at]}) looks like {name}. Give it that heading"
                    )
        return sorted(doubts)

    def place(self, index: int, problem: str) -> str:
        """A problem with one option, after its row, and after its column if it starts with that one's name."""
        name = problem.split()[0]
        column = f", {self._name(name)}" if name in self._positions else ""
        return f"row {self._rows[index][0]}{column}: {problem}"

    def with_prices(self, prices: np.ndarray) -> str:
        title = "price"
        while title in map(_plain, self._header):
            title = f"new {title}"
        text = io.StringIO()
        writer = csv.writer(text, delimiter=self._delimiter, lineterminator="\n")
        writer.writerow([*map(csv_cells.inert, self._header), title])
        for (_, row), price in zip(self._rows, prices, strict=True):
            writer.writerow([*map(csv_cells.inert, row), f"{price:.10g}".replace(".", self._mark or ".")])
        return text.getvalue()

    def _name(self, name: str) -> str:
        return f"column {self._positions[name] + 1} ({self._header[self._positions[name]].strip()})"

    def _check_widths(self) -> None:
        width = len(self._header)
        for number, row in self._rows:
            if any(cell.strip() for cell in row[width:]):
                raise Unsuitable(
                    f"row {number} has {len(row)} cells, and the header has {width}. "
                    f"Put quotes round a cell that holds {self._delimiter!r}"
                )
            row[:] = row[:width] + [""] * (width - len(row))

    def _decimal_mark(self) -> str | None:
        """That of the first number which can be read only one way. Between commas, a point needs no such proof."""
        numeric = [at for name, at in self._positions.items() if name in (*_REQUIRED, *_SHARES)]
        marks = (csv_cells.decimal_mark(row[at]) for _, row in self._rows for at in numeric)
        return next(filter(None, marks), "." if self._delimiter == "," else None)

    def _column(self, name: str) -> np.ndarray:
        words: dict[str, Callable[[str], object]] = {
            "kind": csv_cells.kind,
            "american": csv_cells.is_american,
        }
        read = words.get(name, lambda text: csv_cells.number(text, self._mark, percent=name in _SHARES))
        read = csv_cells.steps if name == "steps" else read
        if name not in self._positions:
            return np.full(len(self._rows), read(self._defaults[name]))
        values = []
        for number, row in self._rows:
            text = row[self._positions[name]].strip()
            try:
                values.append(read(text))
            except ValueError as error:
                problem = f"{text!r} {error}" if text else "the cell is empty"
                raise Unsuitable(f"row {number}, {self._name(name)}: {problem}") from None
        return np.array(values)


def _plain(title: str) -> str:
    name = " ".join(title.lower().replace("_", " ").split())
    return _ALIASES.get(name, name)


def _read(path: Path) -> tuple[str, list[str], list[Row]]:
    """The delimiter, the header and the rows. The header shows the delimiter, and the lines above it are titles."""
    try:
        lines = list(io.StringIO(path.read_text("utf-8-sig")))
    except UnicodeDecodeError:
        raise Unsuitable('it is not UTF-8 text. Save it as "CSV UTF-8"') from None
    for start, line in enumerate(lines):
        for delimiter in ",;\t|":
            if (
                len({_plain(title.strip(' "')) for title in line.strip().split(delimiter)} & set(_REQUIRED))
                > 1
            ):
                (_, header), *rows = _rows(lines[start:], delimiter, start + 1)
                while not header[-1].strip():
                    header.pop()
                if not rows:
                    raise Unsuitable("it has a header and no options")
                return delimiter, header, rows
    raise Unsuitable(
        f"no row names the columns {', '.join(_REQUIRED)}, between commas, semicolons, tabs or bars"
    )


def _rows(lines: list[str], delimiter: str, first: int) -> list[Row]:
    rows: list[Row] = []
    try:
        for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True):
            rows.append((first + len(rows), row))
    except csv.Error as error:
        raise Unsuitable(
            f"row {first + len(rows)} opens a quote that does not end with its cell: {error}"
        ) from None
    return [(number, row) for number, row in rows if any(cell.strip() for cell in row)]


def _positions(header: list[str]) -> dict[str, int]:
    names = [_plain(title) for title in header]
    if missing := [name for name in _REQUIRED if name not in names]:
        raise Unsuitable(
            f"it has no column {', '.join(missing)}. Its columns are {', '.join(map(repr, header))}"
        )
    for name in _COLUMNS:
        if names.count(name) > 1:
            titles = [repr(title) for title in header if _plain(title) == name]
            raise Unsuitable(f"the columns {' and '.join(titles)} both give {name}. Rename one")
    return {name: names.index(name) for name in _COLUMNS if name in names}
