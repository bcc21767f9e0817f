"""Finding the rows of linked tables that one example reads, with a bound on the work."""

from collections.abc import Iterator

import numpy as np

from graphwright.online.nearby_nodes import ranges
from graphwright.online.new_node import NewNode
from graphwright.relational.aggregator import Aggregator
from graphwright.relational.index import Index
from graphwright.relational.paths import Key, Path, Step, end_of
from graphwright.relational.view import View


def nearby_rows(
    aggregator: Aggregator, index: Index, node: np.ndarray | NewNode, time: float, most: int, with_labels: bool
) -> dict[str, np.ndarray]:
    """Return, for each table, the rows that an example reads and their parents, as positions in the database.

    Args:
        node: A new node, or some rows of the main table.
        most: The most rows that a path of one step gives. Longer paths give fewer, and the latest stay.
    """
    found = {name: [np.zeros(0, np.int32)] for name in index.tables}
    n_examples = 1 if isinstance(node, NewNode) else max(1, len(node))
    walks = [(aggregator.sample, set(_paths_of_features(aggregator)))]
    if with_labels:
        walks.append((aggregator.label_sample, {block.path for block in aggregator.label_blocks}))
    for sample, paths in walks:
        view = _view(index, node, time, min(sample, max(1, most // (4 * n_examples))))
        for path in {whole[:length] for whole in paths for length in range(len(whole) + 1)}:
            rows = found[end_of(path, index.main)]
            rows.append(view.visible(path).rows)
            if path in paths and path and path[-1].down:
                starts, stops = view.slices(path)
                each = max(1, most // (len(path) * max(1, len(starts))))
                rows.append(index.children(path[-1].key).rows[ranges(np.maximum(starts, stops - each), stops)])
    if isinstance(node, NewNode):
        for key in index.parents.keys() & node.parents.keys():
            found[key.parent].append(_old_parents(index, node, key))
    else:
        found[index.main].append(index.tables[index.main].renumbered(node))
    reached = {name: np.unique(np.concatenate(parts)) for name, parts in found.items()}
    for key, parents in index.parents.items():
        found[key.parent].append(parents[reached[key.table]])
    reached = {name: np.unique(np.concatenate(parts)) for name, parts in found.items()}
    return {name: np.sort(index.tables[name].original[rows[rows >= 0]]) for name, rows in reached.items()}


def _paths_of_features(aggregator: Aggregator) -> Iterator[Path]:
    """Yield the paths of the aggregates, and those to a node's children, their parents and its siblings."""
    for aggregate in aggregator.aggregates:
        path = aggregate.path
        yield path
        if aggregate.quantity and aggregate.quantity.form == "reply":
            yield *path[:-1], Step(path[-1].key._replace(column=aggregate.quantity.column), True)
    for key in aggregator.keys:
        if key.parent == aggregator.main:
            yield (Step(key, True),)
        if key.table == aggregator.main:
            yield Step(key, False), Step(key, True)


def _view(index: Index, node: np.ndarray | NewNode, time: float, sample: int) -> View:
    if not isinstance(node, NewNode):
        return View(index, index.tables[index.main].renumbered(node), np.full(len(node), time), sample)
    ends: dict[Path, np.ndarray] = {(): np.zeros(0, np.int32)}
    for key in index.parents.keys() & node.parents.keys():
        if key.table == index.main:
            ends[Step(key, False),] = _old_parents(index, node, key)
            continue
        for to_node, rows in node.parents.items():
            if to_node.table == key.table and to_node.parent == index.main and to_node != key:
                is_own = rows == len(index.tables[index.main])
                ends[Step(to_node, True), Step(key, False)] = _old_parents(index, node, key, is_own)
    return View.of_new_row(index, time, sample, ends)


def _old_parents(index: Index, node: NewNode, key: Key, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
    rows, timeline = node.parents[key][chosen], index.tables[key.parent]
    return timeline.renumbered(rows[(rows >= 0) & (rows < len(timeline))])
