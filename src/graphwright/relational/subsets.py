"""Parts of a database: its rows up to a time, and the tables and columns that a model was trained on."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from graphwright.base.errors import InputError
from graphwright.base.wording import counted, quote_list, quoted
from graphwright.graph.database import Database, LinkedTable
from graphwright.relational.index import times_of
from graphwright.relational.paths import Key
from graphwright.tables.names import Names


def up_to(database: Database, time: float) -> tuple[Database, np.ndarray]:
    """Return the database without its later rows, and each node's row in it, or -1."""
    kept = {name: times_of(table) <= time for name, table in database.tables.items()}
    numbers = {name: np.append(np.where(rows, np.cumsum(rows) - 1, -1), -1) for name, rows in kept.items()}
    tables = {name: _rows(table, kept[name]) for name, table in database.tables.items()}
    links = tuple(replace(link, rows=numbers[link.parent][link.rows[kept[link.table]]]) for link in database.links)
    return replace(database, tables=tables, links=links), numbers[database.main][:-1]


def _rows(table: LinkedTable, kept: np.ndarray) -> LinkedTable:
    if kept.all():
        return table
    ids, times = (None if values is None else values[kept] for values in (table.ids, table.times))
    return replace(table, columns=table.columns[kept].reset_index(drop=True), ids=ids, times=times)


def as_trained(
    database: Database, columns: Mapping[str, Collection[str]], keys: Sequence[Key], timed: Collection[str]
) -> Database:
    """Return the tables and keys that a model was trained on, or say what is missing.

    Args:
        columns: For each table, the columns that are read.
        timed: The tables that had times.
    """
    if missing := [name for name in columns if name not in database.tables]:
        raise InputError(
            f"The data lacks {counted(len(missing), 'table')} that the model was trained on: {quote_list(missing)}. "
            "Add what is missing, or train again without it."
        )
    links = {Key.of(link): link for link in database.links}
    for key in keys:
        if key not in links:
            raise InputError(
                f"In training, column {quoted(key.column)} of table {quoted(key.table)} referred to table "
                f"{quoted(key.parent)}, and here it does not. Add the column, blank if unknown, or train again."
            )
    for name in timed:
        if database.tables[name].times is None:
            raise InputError(f"Table {quoted(name)} had times in training, and has none here. Add its time column.")
    tables = {name: _with_columns(name, database.tables[name], wanted) for name, wanted in columns.items()}
    return replace(database, tables=tables, links=tuple(links[key] for key in keys))


def _with_columns(name: str, table: LinkedTable, wanted: Collection[str]) -> LinkedTable:
    names = Names(table.columns.columns, f"table {quoted(name)}")
    found = {column: names.find(column) for column in wanted}
    if missing := [column for column, own in found.items() if own is None or (own != column and own in found)]:
        raise InputError(
            f"Table {quoted(name)} lacks {counted(len(missing), 'column')} that the model was trained on: "
            f"{quote_list(missing)}. Add what is missing, blank if unknown, or train again with --ignore."
        )
    return replace(table, columns=table.columns[list(found.values())].set_axis(list(found), axis=1))
