"""Settling how a table writes its numbers and dates: which decimal mark, and day or month first."""

from collections.abc import Mapping

import pandas as pd

from graphwright.data.cells import as_text, holds_lists, sample
from graphwright.data.dates import order_evidence, parse_dates
from graphwright.data.grid import Table
from graphwright.data.numbers import decimal_evidence, is_typed_number, parse_numbers
from graphwright.data.options import TableOptions
from graphwright.data.wording import counted, quoted
from graphwright.errors import InputError

_WAYS = {"number": (".", ","), "date": ("dmy", "mdy")}
_REMEDIES = {
    "number": 'a decimal or thousands. Name the decimal mark: --decimal "." or --decimal ","',
    "date": "day first or month first. Pass --date-order dmy or --date-order mdy",
}
_NOTES = {",": "decimal commas", "dmy": "dates with the day first", "mdy": "dates with the month first"}


def settle_notation(
    table: Table, kinds: Mapping[str, str | None], options: TableOptions, stored: Mapping[str, str]
) -> tuple[dict[str, str], list[str]]:
    """Return the decimal mark or date order of each column that shows one, and notes.

    A column's own cells decide, then the user's flag, then the table's other columns, then the ``stored``
    notation of the table that a model was trained on.

    Args:
        kinds: the columns to look at, each with the kind that the user gave it, if any.
    """
    evidence = {}
    for name, given in kinds.items():
        column = table.frame[name]
        if kind := _written_kind(column, given):
            evidence[name] = kind, *(decimal_evidence if kind == "number" else order_evidence)(column)
    shown = {way for _, proved, _ in evidence.values() for way in proved}
    notation, notes = {}, []
    for name, (kind, proved, doubtful) in evidence.items():
        column = table.frame[name]
        if len(proved) == 1:
            notation[name] = next(iter(proved))
        elif doubtful is not None:
            cell = as_text(column.iloc[[doubtful]])[0].as_py()
            elsewhere = shown.intersection(_WAYS[kind])
            choices = (
                options.decimal if kind == "number" else options.date_order,
                next(iter(elsewhere)) if len(elsewhere) == 1 else None,
                _customary(kind, cell, table.separator),
                stored.get(name),
            )
            way = next((choice for choice in choices if choice in _WAYS[kind]), None)
            if way is None:
                raise InputError(
                    f"{table.place(doubtful)}: {quoted(cell)} in column {quoted(name)} could be {_REMEDIES[kind]}."
                )
            notation[name] = way
        strays = (parse_numbers if kind == "number" else parse_dates)(column, notation.get(name)).unreadable
        if strays.any():
            row = int(strays.argmax())
            notes.append(
                f"{table.place(row)}: {quoted(column.iloc[row])} in column {quoted(name)} is not a {kind} "
                f"and counts as missing ({counted(strays.sum(), 'such cell')})."
            )
    for way, words in _NOTES.items():
        if count := list(notation.values()).count(way):
            notes.append(f"{table.name}: read {words} in {counted(count, 'column')}.")
    return notation, notes


def _customary(kind: str, cell: str, separator: str | None) -> str | None:
    """Return the reading that custom leaves no doubt about: 1.234 beside commas, or 01.02.2024."""
    if kind == "date":
        return "dmy" if "." in cell[:3] else None
    return "." if "." in cell and separator != ";" else None


def _written_kind(column: pd.Series, given: str | None) -> str | None:
    """Return ``number`` or ``date`` for a column that holds them as text."""
    if is_typed_number(column) or column.dtype.kind == "M" or holds_lists(column):
        return None
    if given is not None:
        return given if given in _WAYS else None
    cells = sample(column)
    if parse_numbers(cells).fits():
        return "number"
    return "date" if any(parse_dates(cells, order).fits() for order in _WAYS["date"]) else None
