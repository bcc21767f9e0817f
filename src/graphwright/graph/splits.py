"""Dividing the labelled nodes into training, validation and test nodes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from graphwright.base.errors import InputError
from graphwright.base.wording import counted, quote_list, quoted
from graphwright.graph.graph import Graph
from graphwright.graph.strata import strata
from graphwright.tables.cells import as_text, distinct, folded
from graphwright.tables.names import Names
from graphwright.tables.schema import Schema

PART_NAMES = {
    "train": 0,
    "training": 0,
    "validation": 1,
    "valid": 1,
    "val": 1,
    "dev": 1,
    "test": 2,
    "testing": 2,
}
DEFAULT_FRACTIONS = (0.6, 0.2, 0.2)


@dataclass(frozen=True, eq=False)
class Split:
    """Sorted positions of labelled examples, and any column that they came from, which must not be a feature."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    column: str | None = None
    is_drawn: bool = False  # by fractions, and not given with the data
    in_gap: int = 0  # given training examples that were left out, as their labels come too late

    @property
    def train_and_validation(self) -> np.ndarray:
        return np.union1d(self.train, self.validation)

    @property
    def held_out(self) -> dict[str, np.ndarray]:
        """The parts that are scored, by name."""
        return {"validation": self.validation, "test": self.test}

    @property
    def scored_part(self) -> str:
        """The part whose score is reported."""
        return "test" if len(self.test) else "validation"


def holds_a_split(column: pd.Series) -> bool:
    """Say whether a column holds only the names of a split's parts, and blanks."""
    if column.dtype.kind in "biufmM" or not _part_names_in(column.head(100)) <= PART_NAMES.keys():
        return False
    values = _part_names_in(column)
    return bool(values) and values <= PART_NAMES.keys()


def _part_names_in(column: pd.Series) -> set[str]:
    return set(folded(as_text(column).unique()).to_pylist()) - {""}


def masks_of_column(column: pd.Series) -> np.ndarray:
    """Return the ``(3, n_nodes)`` masks of a column that holds a split."""
    positions, values = distinct(folded(as_text(column)))
    return np.array([PART_NAMES.get(value, -1) for value in values])[positions] == np.arange(3)[:, None]


def own_split(graph: Graph) -> str | None:
    """Return the split to use when none is asked for: that of a node table's mask columns, if it has them."""
    return "0" if graph.splits and Schema.of(graph.reading).masks else None


def with_validation(graph: Graph, split: Split, seed: int) -> Split:
    """Return a split that has validation nodes: if the data gave none, a quarter of those for training."""
    if len(split.validation) or split.is_drawn:
        return split
    parts = _drawn_parts(graph.labels, split.train, np.array([0.75, 0.25, 0.0, 0.0]), seed)
    return replace(split, train=np.flatnonzero(parts == 0), validation=np.flatnonzero(parts == 1))


def make_split(graph: Graph, spec: int | str | tuple[float, float, float] | None, seed: int) -> Split:
    """Split by the number of a split that came with the graph, by a column, or by fractions.

    Any part may be empty. Fractions are applied within each class, quantile bin or label, and ``None`` means
    0.6/0.2/0.2.
    """
    if isinstance(spec, int | np.integer):
        return _given(graph, int(spec))
    if not isinstance(spec, str):
        return _stratified(graph, DEFAULT_FRACTIONS if spec is None else tuple(spec), seed)
    columns = list(graph.features.columns) if isinstance(graph.features, pd.DataFrame) else []
    if spec.strip().removeprefix("-").isdecimal() and spec not in columns:
        return _given(graph, int(spec))
    if column := Names(columns, "the node table").find(spec):
        return _from_column(graph, column)
    schema = Schema.of(graph.reading)
    if graph.splits and Names(schema.masks, "the node table").find(spec):
        return _given(graph, 0)
    if graph.splits and spec in schema.split_names:
        return _given(graph, schema.split_names.index(spec))
    if Names(schema.ignore, "the node table").find(spec):
        raise InputError(f"{quoted(spec)} is ignored. Leave out --ignore: a split column is never a feature.")
    try:
        fractions = tuple(float(part.replace(",", ".")) for part in spec.split("/"))
    except ValueError:
        raise InputError(
            f"--split {quoted(spec)} is not a split's number, fractions such as 0.6/0.2/0.2, or a column. "
            f"The columns are: {quote_list(columns)}."
        ) from None
    return _stratified(graph, fractions, seed)


def _labelled(graph: Graph, masks: list[np.ndarray], column: str | None = None) -> Split:
    train, validation, test = (np.flatnonzero(mask & graph.labelled) for mask in masks)
    return Split(train, validation, test, column)


def _given(graph: Graph, number: int) -> Split:
    if graph.splits is None:
        raise InputError(
            f"--split {number}: this graph comes with no splits. Pass fractions such as 0.6/0.2/0.2, or a column."
        )
    if not 0 <= number < len(graph.splits[0]):
        raise InputError(f"There is no split {number}. Pass --split from 0 to {len(graph.splits[0]) - 1}.")
    masks = [mask[number] for mask in graph.splits]
    if shared := int((np.sum(masks, axis=0) > 1).sum()):
        raise InputError(
            f"Split {number} puts {counted(shared, 'node')} in more than one of training, validation and "
            "test. Correct the masks, or pass --split 0.6/0.2/0.2."
        )
    return _labelled(graph, masks)


def _from_column(graph: Graph, column: str) -> Split:
    positions, values = distinct(folded(as_text(graph.features[column])))
    parts = np.array([PART_NAMES.get(value, -2) if value else -1 for value in values], np.int64)[positions]
    if (wrong := parts == -2).any():
        row = int(wrong.argmax())
        raise InputError(
            f"--split {quoted(column)}: node {quoted(graph.ids[row])} has {quoted(values[positions[row]])} "
            f"({counted(wrong.sum(), 'such node')}). Write train, validation or test, or leave it blank."
        )
    return _labelled(graph, [parts == part for part in range(3)], column)


def shares_of(fractions: Sequence[float]) -> np.ndarray:
    """Return the shares of training, validation, test and the unused rest, from fractions or percentages."""
    shares = np.array(fractions, np.float64)
    if np.isclose(shares.sum(), 100):
        shares /= 100
    if len(shares) != 3 or not ((shares >= 0).all() and shares[0] > 0 and shares.sum() <= 1 + 1e-6):
        raise InputError(
            f"--split {'/'.join(f'{share:g}' for share in fractions)} does not divide the nodes. Give three "
            "fractions, for training, validation and test, that add up to at most 1, such as 0.6/0.2/0.2."
        )
    return np.append(shares, max(0.0, round(1 - shares.sum(), 6)))


def _stratified(graph: Graph, fractions: tuple[float, ...], seed: int) -> Split:
    parts = _drawn_parts(graph.labels, np.flatnonzero(graph.labelled), shares_of(fractions), seed)
    return replace(_labelled(graph, [parts == part for part in range(3)]), is_drawn=True)


def _drawn_parts(labels: np.ndarray, among: np.ndarray, shares: np.ndarray, seed: int) -> np.ndarray:
    """Return the part of each row ``among`` the labelled ones, and -1 for the rest, whose labels are not read."""
    is_among = np.zeros(len(labels), bool)
    is_among[among] = True
    order = np.random.default_rng(seed).permutation(len(labels))
    order = order[is_among[order]]
    parts = np.full(len(labels), -1)
    parts[order] = (_parts_of_sets if labels.ndim == 2 else _parts_of_strata)(labels[order], shares)
    return parts


def _parts_of_strata(labels: np.ndarray, shares: np.ndarray) -> np.ndarray:
    groups, parts = strata(labels), np.full(len(labels), -1)
    order = np.argsort(groups, kind="stable")
    owed = np.zeros(4)  # rounding carries over from class to class, so that small classes add up right
    for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        owed += shares * len(rows)
        counts = _apportion(len(rows), shares, owed)
        owed -= counts
        parts[rows] = np.repeat(np.arange(4), counts)
    return parts


def _parts_of_sets(labels: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Deal out the nodes of the rarest label first, to the parts that lack it most (Sechidis et al. 2011)."""
    parts, owed = np.full(len(labels), -1), np.zeros(4)
    held = labels.T > 0
    for has_it in (*held[np.argsort(held.sum(1), kind="stable")], ~held.any(0)):
        rows = np.flatnonzero(has_it & (parts < 0))
        placed = np.bincount(parts[has_it & (parts >= 0)], minlength=4)
        owed += shares * len(rows)
        counts = (_apportion(int(has_it.sum()), shares, owed + placed) - placed).clip(0)
        while counts.sum() > len(rows):  # a part that has none of this label yet gives way last
            counts[np.argmax(np.where(counts > 0, counts + (placed > 0), 0))] -= 1
        owed -= counts
        parts[rows] = np.repeat(np.arange(4), counts)
    return parts


def _apportion(size: int, shares: np.ndarray, owed: np.ndarray) -> np.ndarray:
    """Divide one class. Training gets a node, and with three or more nodes so does every part."""
    least = np.array([size > 0, size > 2, size > 2, False]) & (shares > 0)
    counts = np.maximum(np.floor(shares * size + 1e-9).astype(np.int64), least)
    while counts.sum() > size:
        counts[np.argmax(counts - least)] -= 1
    while counts.sum() < size:
        counts[np.argmax(np.where(shares > 0, owed - counts, -np.inf))] += 1
    return counts
