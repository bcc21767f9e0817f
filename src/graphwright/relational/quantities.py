"""The numbers that are read from each row of a table, to be aggregated."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from graphwright.base.errors import InputError
from graphwright.base.records import record
from graphwright.base.wording import quoted
from graphwright.features import blocks
from graphwright.features.columns import EMPTY, IGNORED, Column
from graphwright.features.scales import is_skewed, signed_log
from graphwright.graph.database import Database, LinkedTable
from graphwright.tables.cells import sample
from graphwright.tables.notation import trained_notation
from graphwright.tables.numbers import gap_words

_FITTED_ROWS = 100_000
_MOST_LEVELS = 32  # of one column, and as many terms, ids or dimensions
_LEAST_SHARE = 0.005  # of the rows, for a level or a term
_MOST_TYPES, _TYPED_NUMBERS = 8, 2
_LARGEST = float(np.finfo(np.float32).max)

# Forms that a row has by itself, and forms that compare it with its parent's earlier children (see history.py).
RowForm = Literal["number", "log", "date", "dimension", "yes", "blank", "negative", "equal", "level", "term", "id"]
HistoryForm = Literal["gap", "new", "repeats", "since", "reply"]

_NAMES = {
    "number": "{column}",
    "log": "log {column}",
    "date": "{column}",
    "dimension": "{column}[{level}]",
    "yes": "{column}",
    "blank": "{column} is blank",
    "negative": "{column} < 0",
    "equal": "{column} = {level}",
    "level": "{column} = {level}",
    "term": "{column} has {level}",
    "id": "id = {level}",
    "gap": "time between rows",
    "new": "new {column}",
    "repeats": "repeats of {column}",
    "since": "time since the same {column}",
    "reply": "replies to {column}",
}


class Quantity(NamedTuple):
    """A number for each row.

    Attributes:
        level: The level, value, term, id or dimension that the form picks out.
        where: A column and one of its levels. The quantity is missing in other rows.
    """

    form: RowForm | HistoryForm
    column: str = ""
    level: str = ""
    where: tuple[str, str] | None = None

    @property
    def columns(self) -> list[str]:
        """Its own column, and that of any level which it is limited to."""
        return [self.column, self.where[0]] if self.where else [self.column]

    @property
    def name(self) -> str:
        name = _NAMES[self.form].format(column=self.column, level=self.level or "blank")
        return f"{name} where {self.where[0]} = {self.where[1]}" if self.where else name


@record
class Reading:
    """How a column was read in fitting. ``width`` is an embedding's."""

    kind: str
    notation: str | None = None
    gaps: tuple[str, ...] = ()
    width: int = 0


class FittedTable(NamedTuple):
    """How to read a table's columns, and each quantity with the share of the rows that it marks, or 1."""

    readings: dict[str, Reading]
    shares: dict[Quantity, float]


def fit_table(database: Database, name: str) -> FittedTable:
    table = database.tables[name]
    frame = table.columns.iloc[:: 1 + len(table) // _FITTED_ROWS]
    readings, shares = {}, _ids(database, name)
    for title in sorted(frame.columns) if len(frame) else ():
        if problem := table.schema.unsettled.get(title):
            raise InputError(problem)
        column = Column(title, frame[title], table.schema.notation.get(title), table.schema.kinds.get(title))
        if (kind := column.guess().kind) not in (IGNORED, EMPTY):
            readings[title] = _reading(column, kind)
            shares |= _of_column(replace(column, gaps=readings[title].gaps), readings[title])
    numbers = [quantity for quantity in shares if quantity.form == "number"][:_TYPED_NUMBERS]
    by_type = {number._replace(where=(of.column, of.level)): 1.0 for number in numbers for of in type_levels(shares)}
    return FittedTable(readings, shares | by_type)


def _reading(column: Column, kind: str) -> Reading:
    if kind == "embedding":
        return Reading(kind, width=column.vectors().shape[1])
    if kind not in ("number", "boolean", "date"):
        return Reading(kind)
    few = replace(column, cells=sample(column.cells))
    parsed = few.parsed("date" if kind == "date" else "number")
    return Reading(kind, column.notation, tuple(gap_words(few.cells, parsed)) if parsed.unreadable.any() else ())


def _of_column(column: Column, reading: Reading) -> dict[Quantity, float]:
    name, kind, n_rows = column.name, reading.kind, len(column.cells)
    if kind == "category":
        positions, levels = column.levels()
        counts = dict(zip(levels, np.bincount(positions).tolist(), strict=True))
        return _commonest("level", name, counts, n_rows)
    if kind in ("text", "tokens"):
        return _commonest("term", name, Counter(term for terms in column.terms(kind) for term in set(terms)), n_rows)
    if kind == "embedding":
        return {Quantity("dimension", name, str(place)): 1.0 for place in range(min(reading.width, _MOST_LEVELS))}
    values = column.days() if kind == "date" else column.numbers()
    shares = {Quantity("date" if kind == "date" else "yes" if kind == "boolean" else "number", name): 1.0}
    shares |= _if_mixed(Quantity("blank", name), np.isnan(values), _LEAST_SHARE)
    if kind == "number" and len(values := values[np.abs(values) <= _LARGEST]):
        # A mean hides refunds among payments, and how often a code has its usual value.
        distinct, repeats = np.unique(values, return_counts=True)
        usual = distinct[repeats.argmax()]
        shares |= _if_mixed(Quantity("negative", name), values < 0, _LEAST_SHARE)
        shares |= _if_mixed(Quantity("equal", name, np.format_float_positional(usual, trim="-")), values == usual, 0.15)
        shares |= {Quantity("log", name): 1.0} if is_skewed(values) else {}
    return shares


def _if_mixed(quantity: Quantity, marked: np.ndarray, least: float) -> dict[Quantity, float]:
    share = float(marked.mean())
    return {quantity: share} if least <= share <= 1 - least else {}


def _commonest(form: RowForm, name: str, counts: Mapping[str, int], n_rows: int) -> dict[Quantity, float]:
    common = (level for level, count in counts.items() if count >= max(2, _LEAST_SHARE * n_rows))
    kept = sorted(common, key=lambda level: (-counts[level], level))[:_MOST_LEVELS]
    return {Quantity(form, name, level): counts[level] / n_rows for level in kept}


def _ids(database: Database, name: str) -> dict[Quantity, float]:
    """A parent that many rows share, such as a venue, is a category. A node's id is never a feature."""
    ids = database.tables[name].ids
    references = [link.rows[link.rows >= 0] for link in database.links if link.parent == name]
    if name == database.main or ids is None or not references:
        return {}
    counts = np.bincount(np.concatenate(references), minlength=len(ids))
    common = np.flatnonzero(counts >= max(2, _LEAST_SHARE * counts.sum()))
    return _commonest("id", "", {str(ids[row]): int(counts[row]) for row in common}, int(counts.sum()))


def type_levels(quantities: Iterable[Quantity]) -> list[Quantity]:
    """Return the levels of the category that tells a table's types of row: the one with the fewest."""
    levels = [quantity for quantity in quantities if quantity.form == "level" and quantity.level]
    counts = Counter(level.column for level in levels)
    fitting = [column for column, count in counts.items() if 2 <= count <= _MOST_TYPES]
    chosen = min(fitting, key=counts.__getitem__, default=None)
    return [level for level in levels if level.column == chosen]


class TableReader:
    """Reads quantities from a table that has every column of ``readings``, each cell by itself."""

    def __init__(self, name: str, table: LinkedTable, readings: Mapping[str, Reading], terms: Sequence[Quantity]):
        """``terms`` are all that will be asked for, since text is split only once."""
        self._name, self._table, self._readings, self._terms = name, table, readings, terms
        self._numbers: dict[str, np.ndarray] = {}
        self._levels: dict[str, tuple[np.ndarray, list[str]]] = {}
        self._matrices: dict[str, np.ndarray] = {}

    def values(self, quantity: Quantity) -> np.ndarray:
        """Return a quantity in single precision, NaN where it is missing."""
        values = self._values(quantity)
        if quantity.where:
            values = np.where(self._is_level(*quantity.where), values, np.nan)
        return values.astype(np.float32)

    def codes(self, name: str) -> np.ndarray:
        """Return whole numbers that are equal where a column's cells are, and -1 where they are missing."""
        if self._readings[name].kind != "category":
            return pd.factorize(self._numbers_of(name))[0]
        return np.where(self._is_level(name, ""), -1, self._levels[name][0])

    def _values(self, quantity: Quantity) -> np.ndarray:
        form, name, level, _ = quantity
        if form == "id":
            if self._table.ids is None:
                raise InputError(f"Table {quoted(self._name)} had a key in training. Add its column of ids.")
            return np.asarray(self._table.ids == level)
        if form == "level":
            return self._is_level(name, level)
        if form == "term":
            terms = [term.level for term in self._terms if term.column == name]
            if name not in self._matrices:
                block = blocks.Terms(self._readings[name].kind, terms, [1.0] * len(terms))
                self._matrices[name] = (block.transform(self._column(name)) > 0).toarray()
            return self._matrices[name][:, terms.index(level)]
        if form == "dimension":
            if name not in self._matrices:
                self._matrices[name] = _finite(self._column(name).vectors(self._readings[name].width)[:, :_MOST_LEVELS])
            return self._matrices[name][:, int(level)]
        numbers = self._numbers_of(name)
        if form == "blank":
            return np.isnan(numbers)
        if form in ("negative", "equal"):
            return np.where(np.isnan(numbers), np.nan, numbers < 0 if form == "negative" else numbers == float(level))
        return signed_log(numbers) if form == "log" else numbers

    def _numbers_of(self, name: str) -> np.ndarray:
        if name not in self._numbers:
            column = self._column(name)
            self._numbers[name] = _finite(column.days() if self._readings[name].kind == "date" else column.numbers())
        return self._numbers[name]

    def _is_level(self, name: str, level: str) -> np.ndarray:
        if name not in self._levels:
            self._levels[name] = self._column(name).levels()
        positions, levels = self._levels[name]
        return positions == (levels.index(level) if level in levels else -1)

    def _column(self, name: str) -> Column:
        cells, reading, notation = self._table.columns[name], self._readings[name], None
        if reading.kind in ("number", "boolean", "date"):
            kind = "date" if reading.kind == "date" else "number"
            notation = trained_notation(cells, name, kind, reading.notation, self._table.schema)
        return Column(f"{self._name}.{name}", cells, notation, gaps=reading.gaps)


def _finite(values: np.ndarray) -> np.ndarray:
    """One infinity would spoil every later running total."""
    return np.where(np.abs(values) <= _LARGEST, values, np.nan)
