"""Known labels, carried along the paths that return to the main table."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numba
import numpy as np

from graphwright.graph.database import ALWAYS, Database
from graphwright.relational.index import Index, grouped
from graphwright.relational.paths import Path, end_of, path_name, paths_from_main
from graphwright.relational.view import Reached, View, checked_examples, views

_MOST_BLOCKS, _MOST_DISTANT = 14, 4  # the second counts those more than two steps away
_LATEST_OWN, _LATEST_SHARED = 3, 16
_SHRINKAGE = 0.5


class LabelBlock(NamedTuple):
    """The labels of the nodes at the end of a path. The empty path gives a node's own earlier labels.

    Attributes:
        latest: Only so many of the latest labels count, of each node or under each shared parent.
    """

    path: Path
    latest: int | None = None

    @property
    def name(self) -> str:
        name = f"labels of {path_name(self.path)}" if self.path else "own earlier labels"
        return name if self.latest is None else f"{name}, last {self.latest}"

    @property
    def by_parent(self) -> bool:
        """Whether the last step goes down. The labels are then added up under their parents, with no sampling."""
        return bool(self.path) and self.path[-1].down

    @property
    def returns(self) -> bool:
        """Whether the path may lead back to its start, other than by a self-loop."""
        return self.by_parent or len(self.path) > 2


class KnownLabels(NamedTuple):
    """Labels of rows of the main table.

    Attributes:
        times: From when each may be read. `ALWAYS` marks a label without a time.
        values: ``(n_labels, k)``.
    """

    nodes: np.ndarray
    times: np.ndarray
    values: np.ndarray

    def only(self, kept: np.ndarray) -> "KnownLabels":
        return KnownLabels(self.nodes[kept], self.times[kept], self.values[kept])


def choose_blocks(database: Database, nodes: np.ndarray, times: np.ndarray) -> tuple[LabelBlock, ...]:
    """Return the nearest blocks. Among paths of one length, those that come back the way they went are first."""
    timed = bool(np.isfinite(times).any())
    blocks = [LabelBlock(()), LabelBlock((), _LATEST_OWN)] if timed and len(np.unique(nodes)) < len(nodes) else []
    lengths = paths_from_main(database)
    paths = [path for path in lengths if path and end_of(path, database.main) == database.main]
    paths.sort(key=lambda path: (lengths[path], not _is_symmetric(path)))
    n_near = sum(lengths[path] <= 2 for path in paths)
    for path in paths[: n_near + _MOST_DISTANT]:
        blocks.append(LabelBlock(path))
        if timed and path[-1].down and len(path) <= 2:
            blocks.append(LabelBlock(path, _LATEST_SHARED))
    return tuple(blocks[:_MOST_BLOCKS])


def _is_symmetric(path: Path) -> bool:
    return all(out.key == back.key for out, back in zip(path, reversed(path), strict=True))


def summarise_labels(
    index: Index,
    blocks: Sequence[LabelBlock],
    sample: int,
    known: KnownLabels,
    nodes: np.ndarray,
    times: np.ndarray,
    folds: np.ndarray | None,
) -> np.ndarray:
    """Return ``(n_examples, n_blocks * (k + 1))``: for each block, shrunk means and the log of a count."""
    main = index.tables[index.main]
    nodes, times = checked_examples(len(main), nodes, times)
    if known.values.ndim != 2 or len(known.values) != len(known.nodes):
        raise ValueError(f"{len(known.nodes)} known nodes do not match values of shape {known.values.shape}")
    known = KnownLabels(*checked_examples(len(main), known.nodes, known.times), known.values.astype(np.float64))
    summary = np.zeros((len(nodes), len(blocks), known.values.shape[1] + 1), np.float32)
    everything = _Totals(index, known)
    for examples, hidden in _by_fold(known, nodes, folds, len(main)):
        apart = everything if hidden is None else _Totals(index, known.only(~hidden))
        for some, view in views(index, nodes[examples], times[examples], sample):
            for place, block in enumerate(blocks):
                summary[examples[some], place] = (apart if block.returns else everything).summary(view, block)
    return summary.reshape(len(nodes), len(blocks) * summary.shape[2])


def _by_fold(
    known: KnownLabels, nodes: np.ndarray, folds: np.ndarray | None, n_nodes: int
) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """Yield examples with the labels that must not reach them by a path that returns.

    Taking out just a node's own label would not do: around a hub, the rest would then be lower exactly where that label
    is, and trees learn this. So a node with an untimed label is shown no untimed label of its fold.
    """
    untimed = known.times == ALWAYS
    is_known = np.isin(nodes, known.nodes[untimed])
    yield np.flatnonzero(~is_known), None
    if is_known.any():
        if folds is None or len(folds) != n_nodes:
            raise ValueError(f"labels without a time need a fold for each of the main table's {n_nodes} rows")
        for fold in np.unique(folds[nodes[is_known]]):
            yield np.flatnonzero(is_known & (folds[nodes] == fold)), untimed & (folds[known.nodes] == fold)


class _Totals:
    """Running totals of some labels, for each node or under each parent, in the order in which they became known."""

    def __init__(self, index: Index, known: KnownLabels) -> None:
        self._index, self._known = index, known
        self._tables: dict[object, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    def summary(self, view: View, block: LabelBlock) -> np.ndarray:
        if block.by_parent or not block.path:
            reached = view.parents(block.path)
        else:
            examples, rows = view.visible(block.path)
            others = rows != view.nodes[examples]
            reached = Reached(examples[others], rows[others])
        return _summary(*reached, view.times, *self._table(block), block.latest or len(self._known.nodes))

    def _table(self, block: LabelBlock) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        name = block.path[-1].key if block.by_parent else bool(block.path)
        if name not in self._tables:
            index, main = self._index, self._index.tables[self._index.main]
            known = self._known if block.path else self._known.only(self._known.times > ALWAYS)
            groups = rows = main.renumbered(known.nodes)
            times, n_groups = known.times, len(main)
            if block.by_parent:  # a node's key is known only once its row is
                key = block.path[-1].key
                groups, n_groups = index.parents[key][rows], len(index.tables[key.parent])
                times = np.maximum(times, main.times[rows])
            order = np.lexsort((rows, times))
            starts, members = grouped(groups[order], n_groups)
            order = order[members]
            self._tables[name] = starts, times[order], _running(starts, np.ascontiguousarray(known.values[order]))
        return self._tables[name]


@numba.njit(cache=True)
def _running(starts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Add up the rows of each group, in place."""
    for group in range(len(starts) - 1):
        for row in range(starts[group] + 1, starts[group + 1]):
            for column in range(values.shape[1]):
                values[row, column] += values[row - 1, column]
    return values


@numba.njit(cache=True)
def _summary(
    examples: np.ndarray,
    groups: np.ndarray,
    times: np.ndarray,
    starts: np.ndarray,
    known_from: np.ndarray,
    running: np.ndarray,
    latest: int,
) -> np.ndarray:
    k = running.shape[1]
    found = np.zeros((len(times), k + 1))
    for position, example in enumerate(examples):
        first = stop = starts[groups[position]]
        high = starts[groups[position] + 1]
        while stop < high:
            middle = (stop + high) // 2
            if known_from[middle] <= times[example]:
                stop = middle + 1
            else:
                high = middle
        if stop > first:
            start = max(first, stop - latest)
            found[example, k] += stop - start
            for column in range(k):
                before = running[start - 1, column] if start > first else 0.0
                found[example, column] += running[stop - 1, column] - before
    for example in range(len(times)):
        for column in range(k):
            found[example, column] /= found[example, k] + _SHRINKAGE
        found[example, k] = np.log1p(found[example, k]) / 2
    return found
