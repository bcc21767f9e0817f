"""What follows from a database's keys: the rows that go with some nodes, and the times that rows inherit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from graphwright.graph.database import ALWAYS, NEVER, Database, Link, LinkedTable


def with_main_rows(database: Database, rows: np.ndarray) -> Database:
    """Return the database with these rows of its main table, in this order.

    A row of another table goes if it refers to one that has gone. In the main table such a key becomes blank.
    """
    kept = {name: np.full(len(table), name != database.main) for name, table in database.tables.items()}
    kept[database.main][rows] = True
    changed = True
    while changed:
        changed = False
        for link in (link for link in database.links if link.table != database.main):
            orphans = kept[link.table] & ~np.append(kept[link.parent], True)[link.rows]
            kept[link.table] &= ~orphans
            changed |= bool(orphans.any())
    old_rows = {name: np.flatnonzero(mask) for name, mask in kept.items()} | {database.main: rows}

    def renumbered(link: Link) -> Link:
        position = np.full(len(kept[link.parent]) + 1, -1, link.rows.dtype)  # the last is for a key of -1
        position[old_rows[link.parent]] = np.arange(len(old_rows[link.parent]))
        dangling = None if link.dangling is None else np.flatnonzero(np.isin(old_rows[link.table], link.dangling))
        return replace(link, rows=position[link.rows[old_rows[link.table]]], dangling=dangling)

    tables = {name: _taken(table, old_rows[name]) for name, table in database.tables.items()}
    return replace(database, tables=tables, links=tuple(map(renumbered, database.links)))


def _taken(table: LinkedTable, rows: np.ndarray) -> LinkedTable:
    ids, times, written = (None if part is None else part[rows] for part in (table.ids, table.times, table.written))
    return LinkedTable(table.columns.take(rows).reset_index(drop=True), table.schema, ids, times, written)


def inherited_times(own: Mapping[str, np.ndarray], links: Sequence[Link]) -> dict[str, np.ndarray]:
    """Return times for the tables without their ``own``: the latest of the timed rows that each row refers to.

    A row that refers to none, or whose key to a timed table dangles, may be from any time. So it is never known.
    """
    timed = set(own)
    while more := {link.table for link in links if link.parent in timed} - timed:
        timed |= more
    heirs = [link for link in links if link.table not in own and link.parent in timed]
    times = {**own, **{link.table: np.full(len(link.rows), ALWAYS) for link in heirs}}
    for link in heirs:
        if link.dangling is not None:
            times[link.table][link.dangling] = NEVER
    changed = True
    while changed:
        changed = False
        for link in heirs:
            of_parent = np.append(times[link.parent], ALWAYS)[link.rows]
            changed |= bool((of_parent > times[link.table]).any())
            np.maximum(times[link.table], of_parent, out=times[link.table])
    inherited = {link.table: times[link.table] for link in heirs}
    for values in inherited.values():
        values[values == ALWAYS] = NEVER
    return inherited


def edges_among_nodes(database: Database) -> dict[str, np.ndarray]:
    """Return, by name, the ``(2, n_edges)`` rows of the main table that it links itself or that a table pairs."""
    to_main: dict[str, list[Link]] = {}
    for link in database.links:
        if link.parent == database.main:
            to_main.setdefault(link.table, []).append(link)
    own = to_main.pop(database.main, [])
    pairs = {link.column: np.stack([np.arange(len(link.rows)), link.rows]) for link in own}
    pairs |= {name: np.stack([links[0].rows, links[1].rows]) for name, links in to_main.items() if len(links) == 2}
    return {name: ends[:, (ends >= 0).all(axis=0)] for name, ends in pairs.items()}
