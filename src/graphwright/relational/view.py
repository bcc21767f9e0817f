"""What some examples can see of a database, each at its own time. Every walk along keys goes through here."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, Self

import numpy as np

from graphwright.graph.database import NEVER
from graphwright.relational.index import Index, first_from
from graphwright.relational.paths import Path, end_of

_ROWS_AT_ONCE = 2**18


class Reached(NamedTuple):
    """Pairs of an example and a row, in order of example. An example's first row is reached by its latest child."""

    examples: np.ndarray
    rows: np.ndarray


class Slices(NamedTuple):
    """For each of some parents, positions in `Children.rows`."""

    starts: np.ndarray
    stops: np.ndarray


class View:
    """An index as of the times of some examples.

    Attributes:
        nodes: Rows of the main table, as the index numbers them.
        sample: The most rows that a path reaches from one example. The latest are kept.
        now: What windows and ages count back from: an example's time or, if it has none, the latest of any row.
    """

    def __init__(self, index: Index, nodes: np.ndarray, times: np.ndarray, sample: int) -> None:
        self.index, self.nodes, self.times, self.sample = index, nodes, times, sample
        self.now = np.where(np.isfinite(times), times, np.where(times == NEVER, index.latest, np.nan))
        self._by_time = np.argsort(times)  # a search for sorted times misses the processor's cache less
        self._counts: dict[tuple[str, float | None], np.ndarray] = {}
        self._reached: dict[Path, Reached] = {(): Reached(np.arange(len(nodes)), nodes)}
        self._slices: dict[Path, Slices] = {}

    @classmethod
    def of_new_row(cls, index: Index, time: float, sample: int, ends: Mapping[Path, np.ndarray]) -> Self:
        """Return the view of one example that the index lacks, whose first steps end in these rows of the index."""
        view = cls(index, np.zeros(1, np.int32), np.array([time]), sample)
        view._reached = {}
        for path, rows in ends.items():
            view._reached[path] = view._seen(end_of(path, index.main), np.zeros(len(rows), np.int64), rows)
        return view

    def __len__(self) -> int:
        return len(self.nodes)

    def n_visible(self, table: str, before: float | None = None) -> np.ndarray:
        """Return how many of a table's rows each example sees, or how many are at least so long ``before`` now."""
        if (table, before) not in self._counts:
            times = self.times if before is None else self.now - before
            counts = self._counts[table, before] = np.empty(len(self), np.int64)
            counts[self._by_time] = np.searchsorted(self.index.tables[table].times, times[self._by_time], side="right")
        return self._counts[table, before]

    def sees(self, table: str, examples: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Tell which of some rows, where -1 is none, are visible to their examples."""
        if not self.index.tables[table].timed:
            return rows >= 0
        return (rows >= 0) & (rows < self.n_visible(table)[examples])

    def ages(self, examples: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Return how long before their examples some rows' times are, or NaN for a row without one."""
        return np.where(np.isfinite(times), self.now[examples] - times, np.nan)

    def visible(self, path: Path) -> Reached:
        """Return the rows at the end of a path. The empty path gives each node, unless it is later than its example."""
        return self._reach(path) if path else self._seen(self.index.main, *self._reach(()))

    def recently(self, path: Path, span: float) -> Reached:
        """Return those of `visible` that a step up reached from a row within a ``span`` before now."""
        key, (examples, rows) = path[-1].key, self.visible(path[:-1])
        recent = (rows >= self.n_visible(key.table, span)[examples]) & (rows < self.index.tables[key.table].n_dated)
        return self._seen(key.parent, examples[recent], self.index.parents[key][rows[recent]])

    def parents(self, path: Path) -> Reached:
        """Return the rows from which a path takes its last step down."""
        return self._reach(path[:-1])

    def slices(self, path: Path) -> Slices:
        """Return all the visible children of each of `parents`, with no sampling."""
        if path not in self._slices:
            key, (examples, parents) = path[-1].key, self.parents(path)
            children = self.index.children(key)
            starts, stops = children.starts[parents], children.starts[parents + 1]
            if self.index.tables[key.table].timed:
                stops = first_from(children.rows, starts, stops, self.n_visible(key.table)[examples])
            self._slices[path] = Slices(starts, stops)
        return self._slices[path]

    def window(self, path: Path, span: float | None, latest: int | None) -> Slices:
        """Return those of `slices` that have a time, within a ``span`` before now or among the ``latest`` so many."""
        key, (starts, stops) = path[-1].key, self.slices(path)
        rows, timeline = self.index.children(key).rows, self.index.tables[key.table]
        if timeline.n_dated < len(timeline):
            stops = first_from(rows, starts, stops, np.full(len(starts), timeline.n_dated))
        if span is not None:
            starts = first_from(rows, starts, stops, self.n_visible(key.table, span)[self.parents(path).examples])
        return Slices(starts if latest is None else np.maximum(starts, stops - latest), stops)

    def _reach(self, path: Path) -> Reached:
        if path not in self._reached:
            self._reached[path] = self._down(path) if path[-1].down else self._up(path)
        return self._reached[path]

    def _up(self, path: Path) -> Reached:
        key, (examples, rows) = path[-1].key, self.visible(path[:-1])
        return self._seen(key.parent, examples, self.index.parents[key][rows])

    def _down(self, path: Path) -> Reached:
        examples, (starts, stops) = self.parents(path).examples, self.slices(path)
        each = self.sample // np.bincount(examples)[examples]
        taken = np.minimum(stops - starts, each)
        ends = np.cumsum(taken)
        positions = np.repeat(stops - 1 + ends - taken, taken) - np.arange(taken.sum())
        return Reached(np.repeat(examples, taken), self.index.children(path[-1].key).rows[positions])

    def _seen(self, table: str, examples: np.ndarray, rows: np.ndarray) -> Reached:
        seen = self.sees(table, examples, rows)
        return Reached(examples, rows) if seen.all() else Reached(examples[seen], rows[seen])


def views(index: Index, nodes: np.ndarray, times: np.ndarray, sample: int) -> Iterator[tuple[np.ndarray, View]]:
    """Yield positions among the examples with their view, so few at a time that memory stays small.

    Args:
        nodes: Rows of the database's main table.
    """
    nodes, times = checked_examples(len(index.tables[index.main]), nodes, times)
    nodes = index.tables[index.main].renumbered(nodes)
    order = np.argsort(nodes, kind="stable")  # a node's rows then stay in the processor's cache
    size = max(1, _ROWS_AT_ONCE // sample)
    for start in range(0, len(order), size):
        some = order[start : start + size]
        yield some, View(index, nodes[some], times[some], sample)


def checked_examples(n_nodes: int, nodes: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes and times as arrays. A NaN is refused, since it would sort last and so see every row."""
    nodes, times = np.asarray(nodes, np.int64), np.asarray(times, np.float64)
    if nodes.ndim != 1 or nodes.shape != times.shape:
        raise ValueError(f"nodes of shape {nodes.shape} do not match times of shape {times.shape}")
    if (outside := (nodes < 0) | (nodes >= n_nodes)).any():
        raise ValueError(f"node {nodes[outside][0]} is not among the main table's {n_nodes} rows")
    if np.isnan(times).any():
        raise ValueError("a time is NaN, where an example without a time takes infinity")
    return nodes, times
