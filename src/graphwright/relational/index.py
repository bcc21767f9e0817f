"""A database's rows in order of time, and each row's children.

Rows are numbered anew, oldest first, so those that an example may read are those below one number. No later row can
change the number of an earlier one, or its place among its parent's children.
"""

import zlib
from functools import cached_property
from typing import NamedTuple

import numba
import numpy as np
import pandas as pd

from graphwright.graph.database import ALWAYS, NEVER, Database, LinkedTable
from graphwright.relational.paths import Key


class Children(NamedTuple):
    """The children of parent ``p`` are ``rows[starts[p] : starts[p + 1]]``, oldest first."""

    starts: np.ndarray
    rows: np.ndarray


class Timeline:
    """The rows of one table, oldest first.

    Attributes:
        original: Each row's position in the database's table.
        n_dated: How many rows come before those whose time is blank.
    """

    def __init__(self, original: np.ndarray, times: np.ndarray, timed: bool) -> None:
        self.original, self.times, self.timed = original, times, timed
        self.n_dated = int(np.searchsorted(times, NEVER))

    def __len__(self) -> int:
        return len(self.original)

    @cached_property
    def _numbers(self) -> np.ndarray:
        numbers = np.full(len(self) + 1, -1, np.int32)  # the last one answers for -1
        numbers[self.original] = np.arange(len(self), dtype=np.int32)
        return numbers

    def renumbered(self, rows: np.ndarray) -> np.ndarray:
        """Return the numbers here of rows of the database's table. -1 stays."""
        return self._numbers[rows]


class Index:
    """The times and keys of a database, without its columns.

    Attributes:
        parents: For each key, each row's parent, or -1.
        latest: The latest time of any row, or 0 if none has one.
    """

    def __init__(self, database: Database) -> None:
        self.main = database.main
        self.tables = {name: _timeline(database, name) for name in database.tables}
        self.parents: dict[Key, np.ndarray] = {}
        for link in sorted(database.links, key=Key.of):
            rows = link.rows[self.tables[link.table].original]
            self.parents[Key.of(link)] = self.tables[link.parent].renumbered(rows)
        self._children: dict[Key, Children] = {}
        ends = [timeline.times[timeline.n_dated - 1] for timeline in self.tables.values() if timeline.n_dated]
        self.latest = float(max((end for end in ends if end > ALWAYS), default=0))

    def children(self, key: Key) -> Children:
        if key not in self._children:
            self._children[key] = Children(*grouped(self.parents[key], len(self.tables[key.parent])))
        return self._children[key]

    def earlier_parents(self, key: Key) -> np.ndarray:
        """Return each row's parent if that is no later than the row, so that whoever sees one sees both. Else -1."""
        parents, timeline = self.parents[key], self.tables[key.parent]
        if not timeline.timed:
            return parents
        return np.where(np.append(timeline.times, NEVER)[parents] <= self.tables[key.table].times, parents, -1)


def times_of(table: LinkedTable) -> np.ndarray:
    return np.full(len(table), ALWAYS) if table.times is None else np.asarray(table.times, np.float64)


def _timeline(database: Database, name: str) -> Timeline:
    times = times_of(database.tables[name])
    order = np.argsort(times, kind="stable").astype(np.int32)
    times = times[order]
    same = times[1:] == times[:-1]
    if same.any():
        tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
        # The upper half of a sort key numbers the distinct times, and the lower half is the row's hash.
        moments = np.append(0, np.cumsum(~same))[tied].astype(np.uint64) << np.uint64(32)
        hashes = _hashes(database, name, order[tied], times[tied]) >> np.uint64(32)
        order[tied] = order[tied][np.argsort(moments | hashes, kind="stable")]
    return Timeline(order, times, database.tables[name].times is not None)


def _hashes(database: Database, name: str, rows: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Hash each row's id or, if it has none, its parents' ids, so that a sample does not follow the file's order."""
    if (ids := database.tables[name].ids) is not None:
        return _hashed(ids[rows])
    total = np.zeros(len(rows), np.uint64)
    for link in database.links:
        parent = database.tables[link.parent]
        if link.table == name and parent.ids is not None and len(parent):
            parents = link.rows[rows]
            known = (parents >= 0) & (times_of(parent)[parents] <= times)
            total += _hashed(parent.ids)[parents] * known * np.uint64(2 * zlib.crc32(link.column.encode()) + 1)
    return pd.util.hash_array(total)


def _hashed(ids: np.ndarray) -> np.ndarray:
    return pd.util.hash_array(np.asarray(ids, object), categorize=False)


@numba.njit(cache=True)
def grouped(groups: np.ndarray, n_groups: int) -> tuple[np.ndarray, np.ndarray]:
    """Return where each group starts, and the rows by group, in their order. A row of group -1 is left out."""
    starts = np.zeros(n_groups + 1, np.int64)
    for group in groups:
        if group >= 0:
            starts[group + 1] += 1
    for group in range(n_groups):
        starts[group + 1] += starts[group]
    rows, free = np.empty(starts[-1], np.int32), starts.copy()
    for row, group in enumerate(groups):
        if group >= 0:
            rows[free[group]] = row
            free[group] += 1
    return starts, rows


@numba.njit(cache=True)
def first_from(rows: np.ndarray, starts: np.ndarray, stops: np.ndarray, least: np.ndarray) -> np.ndarray:
    """Return the first position in each sorted slice of ``rows`` that holds ``least`` or more, or else its stop."""
    found = np.empty(len(starts), np.int64)
    for query in range(len(starts)):
        low, high = starts[query], stops[query]
        while low < high:
            middle = (low + high) // 2
            if rows[middle] < least[query]:
                low = middle + 1
            else:
                high = middle
        found[query] = low
    return found
