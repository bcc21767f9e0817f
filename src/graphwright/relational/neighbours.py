"""Each example's latest linked rows, for networks that sample neighbours as of its time."""

from typing import NamedTuple

import numpy as np

from graphwright.relational.index import Index
from graphwright.relational.paths import Key, Path, Step
from graphwright.relational.view import View, views


class Neighbours(NamedTuple):
    """The rows of ``key.table`` that one key links to some examples. Each array is ``(n_examples, k)``, latest first.

    Attributes:
        siblings: Whether they are the other nodes with the example's parent. If not, they are its children.
        rows: Positions in the database's table, and -1 after an example's last.
        ages: The time from each row to its example, or NaN if the row has no time.
        partners: For each other key of the table, the row of its parent table that each row refers to. It is -1 if
            that is blank, or later than the example.
    """

    key: Key
    siblings: bool
    rows: np.ndarray
    ages: np.ndarray
    partners: dict[Key, np.ndarray]


def as_of_neighbours(index: Index, nodes: np.ndarray, times: np.ndarray, k: int) -> list[Neighbours]:
    """Return the ``k`` latest visible rows by each key that leads to the main table, and then by each that leaves it.

    An edge table has two keys, and so gives a node's outgoing and its incoming edges. Rows of equal time, or of none,
    are taken in the order of a hash of their ids.
    """
    if k < 1:
        raise ValueError(f"k is {k}, and must be at least 1")
    paths: list[Path] = [(Step(key, True),) for key in index.parents if key.parent == index.main]
    paths += [(Step(key, False), Step(key, True)) for key in index.parents if key.table == index.main]
    found = [_empty(index, path, (len(nodes), k)) for path in paths]
    for some, view in views(index, nodes, times, k + 1):  # one more, since a node is among its own siblings
        for path, neighbours in zip(paths, found, strict=True):
            _fill(neighbours, some, view, path)
    return found


def _empty(index: Index, path: Path, shape: tuple[int, int]) -> Neighbours:
    key = path[-1].key
    others = [other for other in index.parents if other.table == key.table and other != key]
    partners = {other: np.full(shape, -1, np.int32) for other in others}
    return Neighbours(key, len(path) > 1, np.full(shape, -1, np.int32), np.full(shape, np.nan, np.float32), partners)


def _fill(neighbours: Neighbours, some: np.ndarray, view: View, path: Path) -> None:
    index, (examples, rows) = view.index, view.visible(path)
    if neighbours.siblings:
        others = rows != view.nodes[examples]
        examples, rows = examples[others], rows[others]
    places = np.arange(len(rows)) - np.searchsorted(examples, examples)
    kept = places < neighbours.rows.shape[1]
    examples, rows, places = examples[kept], rows[kept], places[kept]
    timeline = index.tables[neighbours.key.table]
    neighbours.rows[some[examples], places] = timeline.original[rows]
    neighbours.ages[some[examples], places] = view.ages(examples, timeline.times[rows])
    for key, partners in neighbours.partners.items():
        parents = index.parents[key][rows]
        seen = view.sees(key.parent, examples, parents)
        partners[some[examples[seen]], places[seen]] = index.tables[key.parent].original[parents[seen]]
