"""Settling how a table writes its numbers and dates: which decimal mark, and day or month first."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import pandas as pd

from graphwright.base.errors import InputError
from graphwright.base.wording import counted, quoted
from graphwright.tables.cells import as_text, holds_lists, sample
from graphwright.tables.dates import order_evidence, parse_dates
from graphwright.tables.grid import Table
from graphwright.tables.numbers import decimal_evidence, holds_values, is_typed_number, parse_numbers, plain_evidence
from graphwright.tables.options import TableOptions
from graphwright.tables.schema import Schema

_WAYS = {"number": (".", ","), "date": ("dmy", "mdy")}
_REMEDIES = {
    "number": 'a decimal or thousands. Name the decimal mark: --decimal "." or --decimal ","',
    "date": "day first or month first. Pass --date-order dmy or --date-order mdy",
}
_MAY_BE_NUMBER = re.compile(r"[\d.,eE+-]*|NA|N/A|nan|null|\\N", re.IGNORECASE)
_CELLS_AT_ONCE = 100_000
_MOST_NOTES = 10  # on columns with stray cells
_NOTES = {",": "decimal commas", "dmy": "dates with the day first", "mdy": "dates with the month first"}


class Notation(NamedTuple):
    """How a table's columns are written.

    Attributes:
        ways: each column's decimal mark or date order, where there is one to go by.
        unsettled: for each column that can be read two ways, the error for whoever cannot settle it.
    """

    ways: dict[str, str]
    unsettled: dict[str, str]
    notes: list[str]


def flagged_ways(options: TableOptions) -> list[str]:
    """Return the decimal mark and date order that the user named."""
    return [way for way in (options.decimal, options.date_order) if way]


def settle_notation(
    table: Table, kinds: Mapping[str, str | None], options: TableOptions, stored: Mapping[str, str]
) -> Notation:
    """Find the decimal mark or date order of each column.

    A column's own cells decide, then the user's flag, then the ``stored`` notation of the table that a model
    was trained on, then the table's other columns, then custom.

    Args:
        kinds: the columns to look at, each with the kind that the user gave it, if any.
    """
    plain = _plain_columns(table, [name for name, given in kinds.items() if given in (None, "number")])
    evidence = {}
    for name, given in kinds.items():
        if name in plain:
            evidence[name] = "number", *plain[name]
        elif kind := _written_kind(table.frame[name], given):
            evidence[name] = kind, *_evidence(table.frame[name], kind)
    shown = {way for _, proved, _ in evidence.values() for way in proved}
    ways = {name: way for name, way in stored.items() if name in kinds and name not in evidence}
    unsettled, notes, used = {}, [], []
    for name, (kind, proved, doubtful) in evidence.items():
        choices = [_only(proved), *flagged_ways(options), stored.get(name), _only(shown.intersection(_WAYS[kind]))]
        if doubtful is not None and not _first(kind, choices):
            choices.append(_customary(kind, table.text(name)[doubtful].as_py(), table.separator))
        # A column with no doubtful cell keeps a notation too, for the cells that prediction may bring.
        if way := _first(kind, choices):
            ways[name] = way
            if proved or doubtful is not None:
                used.append(way)
        elif doubtful is not None:
            unsettled[name] = f"{table.place(doubtful)}: {_doubt(table.frame[name], name, doubtful, kind)}"
        if name in plain:
            continue
        column = table.frame[name]
        strays = (parse_numbers if kind == "number" else parse_dates)(column, way).unreadable
        if strays.any():
            row = int(strays.argmax())
            notes.append(
                f"{table.place(row)}: {quoted(column.iloc[row])} in column {quoted(name)} is not a {kind} "
                f"and counts as missing ({counted(strays.sum(), 'such cell')})."
            )
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"{table.name}: so do cells in {counted(len(notes) - _MOST_NOTES, 'more column')}."]
    for way, words in _NOTES.items():
        if count := used.count(way):
            notes.append(f"{table.name}: read {words} in {counted(count, 'column')}.")
    return Notation(ways, unsettled, notes)


def trained_notation(column: pd.Series, name: str, kind: str, trained: str | None, schema: Schema) -> str | None:
    """Return the notation of a column that was a ``number`` or a ``date`` in training.

    Its own cells decide, then the user's flag, then the ``trained`` notation, then what loading chose.
    """
    if _is_typed(column):
        return None
    proved, doubtful = _evidence(column, kind)
    way = _first(kind, [_only(proved), *schema.flagged, trained, schema.notation.get(name)])
    if way is None and doubtful is not None:
        way = _customary(kind, _cell(column, doubtful), None)
        if (problem := schema.unsettled.get(name)) or way is None:
            raise InputError(problem or f"Row {doubtful + 1}: {_doubt(column, name, doubtful, kind)}")
    return way


def _evidence(column: pd.Series, kind: str) -> tuple[set[str], int | None]:
    return (decimal_evidence if kind == "number" else order_evidence)(column)


def _plain_columns(table: Table, names: list[str]) -> dict[str, tuple[set[str], int | None]]:
    """Return the evidence of the text columns that hold bare numbers. A wide table's are read many at a time."""
    if table.cells is None or not len(table.frame):
        return {}
    texts = {name: text for name in names if _MAY_BE_NUMBER.fullmatch((text := table.text(name))[0].as_py())}
    found: dict[str, tuple[set[str], int | None]] = {}

    def read(names: list[str]) -> None:
        if evidence := plain_evidence([texts[name] for name in names]):
            found.update(zip(names, evidence, strict=True))
        elif len(names) > 1:
            read(names[: len(names) // 2])
            read(names[len(names) // 2 :])

    names, step = list(texts), max(1, _CELLS_AT_ONCE // len(table.frame))
    for start in range(0, len(names), step):
        read(names[start : start + step])
    return found


def _only(ways: set[str]) -> str | None:
    return next(iter(ways)) if len(ways) == 1 else None


def _first(kind: str, choices: Iterable[str | None]) -> str | None:
    return next((choice for choice in choices if choice in _WAYS[kind]), None)


def _cell(column: pd.Series, row: int) -> str:
    return as_text(column.iloc[[row]])[0].as_py()


def _doubt(column: pd.Series, name: str, row: int, kind: str) -> str:
    return f"{quoted(_cell(column, row))} in column {quoted(name)} could be {_REMEDIES[kind]}."


def _is_typed(column: pd.Series) -> bool:
    return is_typed_number(column) or column.dtype.kind == "M" or holds_lists(column)


def _customary(kind: str, cell: str, separator: str | None) -> str | None:
    """Return the reading that custom leaves no doubt about: 1.234 beside commas, or 01.02.2024."""
    if kind == "date":
        return "dmy" if "." in cell[:3] else None
    return "." if "." in cell and separator != ";" else None


def _written_kind(column: pd.Series, given: str | None) -> str | None:
    """Return ``number`` or ``date`` for a column that holds them as text."""
    if _is_typed(column):
        return None
    if given is not None:
        return given if given in _WAYS else None
    cells = sample(column)
    if holds_values(cells, parse_numbers(cells)):
        return "number"
    return "date" if any(holds_values(cells, parse_dates(cells, order)) for order in _WAYS["date"]) else None
