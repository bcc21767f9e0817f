"""Tables, and the rows of a text file or sheet in which the header has yet to be found."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import filterfalse
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from graphwright.base.errors import InputError
from graphwright.base.wording import counted, quote_list, quoted
from graphwright.tables.cells import as_frame, as_mask, as_text, cell_text, holds_lists
from graphwright.tables.names import name_key, role_key
from graphwright.tables.notes import Notes

UNNAMED = "Unnamed: {}"  # as pandas names them, so that a file and the DataFrame read from it agree
INDEX = "(index)"  # a DataFrame's unnamed index of whole numbers, which may or may not be the ids
HEAD_ROWS = 50
_BARE_NUMBER = re.compile(r"-?[\d.,]*")
ROW_COUNT = re.compile(r"\(\d+ (?:rows?|row\(s\))(?: affected)?\)")  # as psql and sqlcmd end a result


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """Where a table's rows came from.

    Attributes:
        lines: each row's line in its file. Those of part files count on from one part to the next.
        parts: for a folder of part files, each one's name and the number of lines before it.
        defaults: the columns' roles and the edges' direction, keyed as in a `Schema`, if the format fixes them.
    """

    name: str
    lines: np.ndarray
    unit: str = "line"
    separator: str | None = None
    notes: Notes = field(default_factory=Notes)
    parts: tuple[tuple[str, int], ...] = ()
    defaults: Mapping[str, Any] = field(default_factory=dict)

    def place(self, row: int) -> str:
        """Return, say, "edges.csv, line 412"."""
        line = self.lines[row]
        for part, before in reversed(self.parts):
            if line > before:
                return f"{self.name}/{part}, {self.unit} {line - before}"
        return f"{self.name}, {self.unit} {line}"


@dataclass(frozen=True, kw_only=True)
class Table(Provenance):
    """Named columns that remember where each row came from.

    Attributes:
        cells: the frame's columns as Arrow arrays, if they are all text. These are quicker to reach.
        nodes: of an edge table, every node that its file names, if that includes some without edges.
    """

    frame: pd.DataFrame
    cells: Mapping[str, pa.Array] | None = None
    nodes: pa.Array | None = None

    def text(self, column: str) -> pa.Array:
        """Return a column as trimmed text."""
        return as_text(self.frame[column]) if self.cells is None else self.cells[column]

    def keep(self, rows: np.ndarray) -> "Table":
        """Return the table of the marked rows."""
        if self.cells is None:
            return replace(self, frame=self.frame[rows].reset_index(drop=True), lines=self.lines[rows])
        cells = _kept(self.cells, rows)
        return replace(self, frame=as_frame(cells), cells=cells, lines=self.lines[rows])

    def take(self, rows: np.ndarray) -> "Table":
        """Return the table of the given rows, in that order."""
        if self.cells is None:
            return replace(self, frame=self.frame.take(rows).reset_index(drop=True), lines=self.lines[rows])
        cells = {name: column.take(rows) for name, column in self.cells.items()}
        return replace(self, frame=as_frame(cells), cells=cells, lines=self.lines[rows])

    def only(self, column: str) -> "Table":
        """Return the table of one column."""
        return replace(self, frame=self.frame[[column]], cells=self.cells and {column: self.cells[column]})

    def distinct(self, column: str) -> tuple[np.ndarray, "Table"]:
        """Return each row's position among a column's different cells, and a table of the first row with each."""
        cells = self.frame[column]
        positions, _ = pd.factorize(cells.map(cell_text) if holds_lists(cells) else cells, use_na_sentinel=False)
        first = np.flatnonzero(np.diff(np.maximum.accumulate(positions), prepend=-1))
        return positions, self.only(column).take(first)

    def without_last_row(self) -> "Table":
        return self.keep(self.lines != self.lines[-1])


@dataclass(frozen=True, kw_only=True)
class Grid(Provenance):
    """Columns of trimmed text. The first row is the header, if there is one."""

    columns: list[pa.Array]

    def first_row(self) -> list[str]:
        """Return the cells that may be the header."""
        return [column[0].as_py() for column in self.columns] if len(self.lines) else []

    def table(self, names: Sequence[str] | None = None) -> Table:
        """Return the table under the first row or, given ``names``, of every row."""
        notes = self.notes.copy()
        keep = self._filled_rows(notes)
        if names is None:
            names = self.first_row()
            keep &= ~self._header_rows(notes)
        elif len(keep):
            notes.add(f"{self.name} has no header, so its columns are called {quote_list(names, 5)}.")
        named = [
            (name or UNNAMED.format(position), column)
            for position, (name, column) in enumerate(zip(names, self.columns, strict=True))
            if name or pc.any(pc.not_equal(column, "")).as_py()
        ]
        check_unique([name for name, _ in named], self.name)
        cells = _kept(dict(named), keep)
        origin = {part.name: getattr(self, part.name) for part in fields(Provenance)}
        origin.update(lines=self.lines[keep], notes=notes)
        return Table(**origin, frame=as_frame(cells), cells=cells)

    def _filled_rows(self, notes: Notes) -> np.ndarray:
        """Mark the rows that are neither empty nor a footer."""
        keep = np.zeros(len(self.lines), bool)
        for column in self.columns:
            keep |= as_mask(pc.not_equal(column, ""))
            if keep.all():
                break
        if empty := int((~keep).sum()):
            notes.add(f"{self.name}: skipped {counted(empty, 'empty row')}.")
        if keep.any():
            last = len(keep) - 1 - int(keep[::-1].argmax())
            footer = " ".join(cell for column in self.columns if (cell := column[last].as_py()))
            if ROW_COUNT.fullmatch(footer):
                keep[last] = False
                notes.add(f"{self.place(last)}: skipped the footer {quoted(footer)}.")
        return keep

    def _header_rows(self, notes: Notes) -> np.ndarray:
        """Mark the header, its repeats, and the rule that psql draws under it."""
        rows = np.arange(1, len(self.lines))
        for column in self.columns:
            if len(rows):
                rows = rows[as_mask(pc.equal(column.take(rows), column[0]))]
        if len(rows) >= max(len(self.parts), 1):  # each part file has a header of its own
            notes.add(f"{self.name}: skipped {counted(len(rows), 'repeat')} of the header.")
        header = np.zeros(len(self.lines), bool)
        header[:1] = header[rows] = True
        if len(header) > 1 and re.fullmatch(r"-+(\+-+)+", self.columns[0][1].as_py()):
            header[1] = True
        return header


def _kept(columns: Mapping[str, pa.Array], rows: np.ndarray) -> dict[str, pa.Array]:
    """Return the marked rows of each column, without a copy if they follow each other."""
    positions = np.flatnonzero(rows)
    if len(positions) and positions[-1] - positions[0] == len(positions) - 1:
        return {name: column.slice(positions[0], len(positions)) for name, column in columns.items()}
    mask = pa.array(rows)
    return {name: column.filter(mask) for name, column in columns.items()}


def check_unique(names: Sequence[str], table: str) -> None:
    """Refuse two columns of one name."""
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{table} has more than one column called {quote_list(twice)}. Rename or delete one. "
            "If that row is not the header, give the header's line with --node-header or --edge-header."
        )


def count_known(row: Sequence[str], known: Collection[str]) -> int:
    """Count the cells that name a column we are looking for."""
    words = filterfalse(_BARE_NUMBER.fullmatch, row)
    return sum(name_key(cell) in known or role_key(cell) in known for cell in words)


def find_start(rows: Sequence[Sequence[str]], known: Collection[str]) -> int:
    """Return the position of the table's first row, below any title.

    That is the first row that is more than half full, unless a row soon after it is plainly the header.
    """
    filled = [sum(map(bool, row)) for row in rows]
    if not any(filled):
        return 0
    width = max(filled)
    start = next(row for row, count in enumerate(filled) if count > width / 2 or _is_indexed(rows[row]))
    for row in range(start + 1, min(start + 10, len(rows))):
        signs = (not filled[row - 1]) + (filled[row] > max(filled[start:row]))  # a gap above it, and more cells
        if not signs or filled[row] < filled[start] or _is_indexed(rows[start]):
            continue
        gain = count_known(rows[row], known) - count_known(rows[start], known)
        if gain > 0 or (gain == 0 and signs == 2):
            start = row
    return start


def _is_indexed(row: Sequence[str]) -> bool:
    """Recognise the header above a saved index, whose first cell alone is blank."""
    return len(row) > 1 and not row[0] and all(row[1:])
