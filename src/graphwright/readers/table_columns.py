"""Which columns of a linked table or an edge table describe its rows."""

from typing import NamedTuple

import pandas as pd

from graphwright.base.wording import quote_list, quoted
from graphwright.graph.splits import holds_a_split
from graphwright.readers.drafts import Draft
from graphwright.readers.key_names import is_bare_key, is_key_name
from graphwright.readers.node_columns import mask_columns
from graphwright.tables.cells import as_text, holds_lists
from graphwright.tables.grid import UNNAMED
from graphwright.tables.names import Names, name_key, role_key
from graphwright.tables.notation import flagged_ways, settle_notation
from graphwright.tables.notes import Notes
from graphwright.tables.options import TableOptions
from graphwright.tables.schema import Schema, TableSchema


class Described(NamedTuple):
    """A table's columns, and how they are written."""

    columns: pd.DataFrame
    schema: Schema


def leave_out_ids(draft: Draft, notes: Notes) -> None:
    """Leave out the columns that only number the rows, and make a category of any other key that names no table."""
    frame, ids = draft.table.frame, []
    for name in (name for name in draft.free if name not in draft.kinds):
        is_key = is_key_name(name) or name_key(name) in ("index", "idx", "edgeid", "rowid")
        if name == UNNAMED.format(0) or (is_key and (role_key(name) == "id" or _all_differ(frame[name]))):
            ids.append(name)
        elif is_key_name(name) and not holds_lists(frame[name]) and not _is_blank(frame[name]):
            draft.kinds[name] = "category"
            link = "" if is_bare_key(name) else f" To link the rows that share one, pass --link {draft.flag(name)}."
            notes.add(f"{draft.table.name}: column {quoted(name)} is the key of no table, and is a category.{link}")
    if ids:
        notes.add(f"{draft.table.name}: left out, as only ids: {quote_list(ids)}.")
    draft.taken.update(ids)


def choose_columns(draft: Draft, label: str | None, kept: tuple[str | None, ...], notes: Notes) -> list[str]:
    """Return the columns of a table other than the main one. Those that are ``kept`` may have the label's name."""
    leave_out_ids(draft, notes)
    table = draft.table
    names = [name for name in draft.free if not _is_blank(table.frame[name])]
    splits = [name for name in names if name not in kept and holds_a_split(table.frame[name])]
    splits += mask_columns(table.frame, [name for name in names if name not in draft.kinds]).values()
    if splits:
        notes.add(f"{table.name}: left out, as a split: {quote_list(splits)}.")
    twins = [name for name in names if label and name_key(name) == name_key(label) and name not in kept]
    if twins:
        notes.add(f"{table.name}: column {quoted(twins[0])} is left out, as the labels have that name.")
    return [name for name in names if name not in splits and name not in twins]


def stored_columns(draft: Draft, present: list[str], earlier: TableSchema, notes: Notes) -> dict[str, str]:
    """Return the columns that a model's graph had, each with its name there."""
    names = Names(present, draft.table.name)
    found = {name: names.find(name) for name in earlier.columns}
    if missing := [name for name, own in found.items() if own is None]:
        notes.warn(f"{draft.table.name} lacks columns that it had in training: {quote_list(missing)}.")
    return {own: name for name, own in found.items() if own}


def described(
    draft: Draft, columns: dict[str, str], options: TableOptions, earlier: TableSchema, notes: Notes
) -> Described:
    """Return a table's ``columns`` under their new names, with their notation settled."""
    ways = {own: earlier.notation[name] for own, name in columns.items() if name in earlier.notation}
    notation = settle_notation(draft.table, {name: draft.kinds.get(name) for name in columns}, options, ways)
    notes.add(*notation.notes)
    found = {"kinds": draft.kinds, "notation": notation.ways, "unsettled": notation.unsettled}
    return renamed(draft.table.frame, Schema.of(found | {"flagged": flagged_ways(options)}), columns)


def renamed(frame: pd.DataFrame, schema: Schema, columns: dict[str, str]) -> Described:
    """Return some of a frame's columns under new names, with what a schema says of them."""
    parts = {"kinds": schema.kinds, "notation": schema.notation, "unsettled": schema.unsettled}
    found = {
        part: {columns[x]: value for x, value in entries.items() if x in columns} for part, entries in parts.items()
    }
    return Described(frame[list(columns)].rename(columns=columns), Schema.of(found | {"flagged": schema.flagged}))


def _all_differ(column: pd.Series) -> bool:
    return not holds_lists(column) and column.head(1000).is_unique and column.is_unique


def _is_blank(column: pd.Series) -> bool:
    if len(column) and as_text(column.head(1))[0].as_py():
        return False
    return bool(len(column)) and not any(as_text(column.dropna().drop_duplicates().head(10)).to_pylist())
