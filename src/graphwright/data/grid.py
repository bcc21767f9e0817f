"""Tables, and the rows of a text file or sheet in which the header has yet to be found."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from graphwright.data.cells import as_column, as_mask
from graphwright.data.names import name_key, role_key
from graphwright.data.wording import counted, listed, quoted
from graphwright.errors import InputError

UNNAMED = "Unnamed: {}"  # as pandas names them, so that a file and the DataFrame read from it agree
HEAD_ROWS = 50
ROW_COUNT = re.compile(r"\(\d+ (?:rows?|row\(s\))(?: affected)?\)")  # as psql and sqlcmd end a result


@dataclass(frozen=True)
class Table:
    """Named columns that remember where each row came from."""

    name: str
    frame: pd.DataFrame
    lines: np.ndarray
    unit: str = "line"
    separator: str | None = None
    notes: tuple[str, ...] = ()

    def place(self, row: int) -> str:
        """Return, say, "edges.csv, line 412"."""
        return f"{self.name}, {self.unit} {self.lines[row]}"

    def keep(self, rows: np.ndarray) -> "Table":
        """Return the table of the marked rows."""
        return replace(self, frame=self.frame[rows].reset_index(drop=True), lines=self.lines[rows])


@dataclass(frozen=True)
class Grid:
    """Columns of trimmed text. The first row is the header, if there is one."""

    name: str
    columns: list[pa.Array]
    lines: np.ndarray
    unit: str = "line"
    separator: str | None = None
    notes: tuple[str, ...] = ()

    def first_row(self) -> list[str]:
        """Return the cells that may be the header."""
        return [column[0].as_py() for column in self.columns] if len(self.lines) else []

    def table(self, names: Sequence[str] | None = None) -> Table:
        """Return the table under the first row or, given ``names``, of every row."""
        notes = list(self.notes)
        keep = np.zeros(len(self.lines), bool)
        for column in self.columns:
            keep |= as_mask(pc.not_equal(column, ""))
        if empty := int((~keep).sum()):
            notes.append(f"{self.name}: skipped {counted(empty, 'empty row')}.")
        if keep.any():
            last = len(keep) - 1 - int(keep[::-1].argmax())
            footer = " ".join(cell for column in self.columns if (cell := column[last].as_py()))
            if ROW_COUNT.fullmatch(footer):
                keep[last] = False
                notes.append(f"{self.name}, {self.unit} {self.lines[last]}: skipped the footer {quoted(footer)}.")
        if names is None:
            names = self.first_row()
            header = np.arange(len(keep))
            for column, name in zip(self.columns, names, strict=True):
                header = header[as_mask(pc.equal(column.take(header), name))]
            keep[header] = False
            if len(keep) > 1 and re.fullmatch(r"-+(\+-+)+", self.columns[0][1].as_py()):  # psql's rule
                keep[1] = False
            if len(header) > 1:
                notes.append(f"{self.name}: skipped {counted(len(header) - 1, 'repeat')} of the header.")
        elif len(keep):
            notes.append(f"{self.name} has no header, so its columns are called {listed(names, 5)}.")
        cells = [
            (name or UNNAMED.format(position), as_column(column.filter(keep)))
            for position, (name, column) in enumerate(zip(names, self.columns, strict=True))
            if name or pc.any(pc.not_equal(column, "")).as_py()
        ]
        check_unique([name for name, _ in cells], self.name)
        frame = pd.DataFrame(dict(cells))
        return Table(self.name, frame, self.lines[keep], self.unit, self.separator, tuple(notes))


def check_unique(names: Sequence[str], table: str) -> None:
    """Refuse two columns of one name."""
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{table} has more than one column called {listed(twice)}. Rename or delete one. "
            "If that row is not the header, give the header's line with --node-header or --edge-header."
        )


def count_known(row: Sequence[str], known: Collection[str]) -> int:
    """Count the cells that name a column we are looking for."""
    return sum(name_key(cell) in known or role_key(cell) in known for cell in row if cell)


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
        gain = count_known(rows[row], known) - count_known(rows[start], known)
        signs = (not filled[row - 1], filled[row] > max(filled[start:row]), gain > 0)
        if filled[row] >= filled[start] and gain >= 0 and sum(signs) >= 2 and not _is_indexed(rows[start]):
            start = row
    return start


def _is_indexed(row: Sequence[str]) -> bool:
    """Recognise the header above a saved index, whose first cell alone is blank."""
    return len(row) > 1 and not row[0] and all(row[1:])
