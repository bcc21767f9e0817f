"""The few rows of linked tables around one example, as a database of their own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from graphwright.graph.database import Database, Link, LinkedTable
from graphwright.online.new_node import NewNode
from graphwright.relational.index import times_of
from graphwright.relational.paths import Key

_LATEST_SIBLINGS = 8  # by each key


class Neighbour(NamedTuple):
    """A node, or a row of a linked table, by its position in the whole graph."""

    table: str
    row: int


class Tie(NamedTuple):
    """One row that joins a node to a neighbour, with the keys that are blanked to undo that."""

    keys: tuple[Key, ...]
    row: int


def rows_of(table: LinkedTable, rows: np.ndarray) -> LinkedTable:
    ids, times = (None if part is None else part[rows] for part in (table.ids, table.times))
    return LinkedTable(table.columns.take(rows).reset_index(drop=True), table.schema, ids, times)


def joined(first: LinkedTable, second: LinkedTable) -> LinkedTable:
    """Return the rows of two parts of one table."""
    if not len(first) or not len(second):
        return second if len(second) else first
    ids = None if first.ids is None or second.ids is None else np.append(first.ids, second.ids)
    times = None if first.times is None or second.times is None else np.append(first.times, second.times)
    return LinkedTable(pd.concat([first.columns, second.columns], ignore_index=True), first.schema, ids, times)


@dataclass(frozen=True)
class Excerpt:
    """Some rows of a database. The example's node is the first of the main table.

    Attributes:
        rows: For each table, each row's position in the whole database. New rows are numbered after the others.
    """

    database: Database
    rows: dict[str, np.ndarray]

    @classmethod
    def of(cls, whole: Database, keys: Sequence[Key], found: Mapping[str, np.ndarray], node: int | NewNode) -> Self:
        added, parents = (node.tables, node.parents) if isinstance(node, NewNode) else ({}, {})
        tables, rows, orders = {}, {}, {}
        for name, old in found.items():
            table, rows[name] = rows_of(whole.tables[name], old), old
            if name in added:
                table = joined(table, added[name])
                rows[name] = np.append(old, len(whole.tables[name]) + np.arange(len(added[name])))
            tables[name], orders[name] = table, np.arange(len(table))
        main = whole.main
        first = len(whole.tables[main]) if isinstance(node, NewNode) else node
        orders[main] = np.argsort(rows[main] != first, kind="stable")
        tables[main], rows[main] = rows_of(tables[main], orders[main]), rows[main][orders[main]]
        links = []
        for link in whole.links:
            if (key := Key.of(link)) in keys:
                named = np.append(link.rows[found[key.table]], parents.get(key, np.zeros(0, int)))[orders[key.table]]
                links.append(Link(*key, pd.Index(rows[key.parent]).get_indexer(named)))
        return cls(replace(whole, tables=tables, links=tuple(links)), rows)

    def copies_without(self, removed: Sequence[Sequence[Tie]]) -> Database:
        """Return a copy of the rows for each list of ties, without those. Rows are numbered as in a `Patch`."""
        count, database = len(removed), self.database
        parents = {
            Key.of(link): np.where(link.rows[:, None] < 0, -1, link.rows[:, None] * count + np.arange(count))
            for link in database.links
        }
        for copy, ties in enumerate(removed):
            for keys, row in ties:
                for key in keys:
                    parents[key][row, copy] = -1
        tables = {name: rows_of(x, np.arange(len(x)).repeat(count)) for name, x in database.tables.items()}
        return replace(database, tables=tables, links=tuple(Link(*key, x.ravel()) for key, x in parents.items()))

    def ties(self, whole: Database, time: float) -> dict[Neighbour, list[Tie]]:
        """Return the node's neighbours as of a time: its parents, its latest siblings, and its rows or their partners.

        A row that has other keys stands for its partner: the node, or else the row of the largest table, that it names.
        """
        database, found = self.database, dict[Neighbour, list[Tie]]()
        main = database.main

        def add(table: str, row: int, tie: Tie) -> None:
            if (table, row) != (main, 0):
                found.setdefault(Neighbour(table, int(self.rows[table][row])), []).append(tie)

        def children(link: Link, parent: int) -> list[int]:
            times = times_of(database.tables[link.table])
            rows = np.flatnonzero((link.rows == parent) & (times <= time))
            return rows[np.argsort(-times[rows], kind="stable")].tolist()

        for link in database.links:
            key = Key.of(link)
            if link.table == main and (parent := link.rows[0]) >= 0:
                add(link.parent, parent, Tie((key,), 0))
                for row in [row for row in children(link, parent) if row][:_LATEST_SIBLINGS]:
                    add(main, row, Tie((key,), row))
            if link.parent != main:
                continue
            others = [x for x in database.links if x.table == link.table != main and x is not link]
            partner = max(others, key=lambda x: (x.parent == main, len(whole.tables[x.parent])), default=None)
            for row in children(link, 0):
                tie = Tie((key, *map(Key.of, others)), row)
                if partner and partner.rows[row] >= 0:
                    add(partner.parent, partner.rows[row], tie)
                else:
                    add(link.table, row, tie)
        return found
