"""Where a user's columns and the aggregates are in a patch, and copies in which they have usual values."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
import scipy.sparse

from graphwright.features.encoding import Encoder
from graphwright.online.patch import Patch
from graphwright.online.prepared import Prepared

_ROWS_FOR_QUARTILES = 2000
_QUARTILES = (0.25, 0.75)

MatrixName = Literal["features", "aggregates", "context", "summary", "labels"]


class Feature(NamedTuple):
    """A column of the node or of its neighbours, an aggregate of its linked rows, or known labels."""

    name: str
    of: Literal["node", "neighbours", "tables", "labels"]


class Cells(NamedTuple):
    """Some columns of a matrix, in the node's own row or in all the others."""

    matrix: MatrixName
    columns: slice
    is_own: bool


def usual_values(prepared: Prepared) -> dict[MatrixName, np.ndarray]:
    """Return two rows for each matrix, of its columns' lower and upper quartiles.

    One value would not do: a median is the very value that half of the nodes have in a column of yes and no.
    """
    store = prepared.store
    rows = np.arange(0, store.n_examples, 1 + store.n_examples // _ROWS_FOR_QUARTILES)
    found: dict[MatrixName, np.ndarray] = {"features": _quartiles(store.features[rows])}
    if store.aggregates is not None:
        found["aggregates"] = _quartiles(store.aggregates[rows])
    return found


def _quartiles(x: Any) -> np.ndarray:
    quartiles, filled = np.zeros((2, x.shape[1]), np.float32), np.ravel((x != 0).sum(0)) >= x.shape[0] / 5
    some = x[:, np.flatnonzero(filled)]
    if filled.any():
        values = some.toarray() if scipy.sparse.issparse(some) else some
        quartiles[:, filled] = np.quantile(values, _QUARTILES, axis=0, method="nearest")
    return quartiles


def features_of(prepared: Prepared, patch: Patch, usual: Mapping[MatrixName, np.ndarray]) -> dict[Feature, list[Cells]]:
    """Return the features that some member reads and that are not blank throughout, each with its cells."""
    store, designs, found = patch.store, prepared.designs, dict[Feature, list[Cells]]()
    sides: dict[Literal["node", "neighbours"], np.ndarray] = {"node": np.array([0])}
    if not store.is_typed and any(design.layers or design.aggregates for design in designs):
        sides["neighbours"] = np.setdiff1d(store.edges[:, (store.edges == 0).any(0)], [0])
    for side, rows in sides.items():
        filled = (np.ravel(abs(store.features[rows]).sum(0)) > 0) | usual["features"].any(0)
        for name, columns in _columns(prepared.pipeline.encoder, filled) if len(rows) else ():
            found[Feature(name, side)] = [Cells("features", columns, side == "node")]
    if any(design.tables for design in designs):
        for place, name in enumerate(prepared.linked.aggregator.names):
            found.setdefault(Feature(name, "tables"), []).append(Cells("aggregates", slice(place, place + 1), True))
    if patch.summary is not None and any(design.label_paths for design in designs):
        width = 1 + prepared.pipeline.target.width
        for place, block in enumerate(prepared.linked.aggregator.label_blocks):
            found[Feature(block.name, "labels")] = [Cells("summary", slice(place * width, (place + 1) * width), True)]
    if not store.is_typed and any(design.labels != "none" for design in designs):
        found[Feature("known labels nearby", "labels")] = [Cells("labels", slice(0), False)]
    if store.context is not None:
        for table, name, columns in _columns_of_rows(prepared):
            found[Feature(f"{table}.{name}", "neighbours")] = [Cells("context", columns, False)]
            if table == prepared.linked.aggregator.main:
                found.setdefault(Feature(name, "node"), []).append(Cells("context", columns, True))
    return found


def _columns(encoder: Encoder, filled: np.ndarray | None = None, start: int = 0) -> Iterator[tuple[str, slice]]:
    if encoder.matrix and filled is not None:
        yield from ((f"feature {k}", slice(k, k + 1)) for k in np.flatnonzero(filled).tolist())
    for name, block in encoder.columns.items():
        columns, start = slice(start, start + block.width), start + block.width
        if filled is None or filled[columns].any():
            yield name, columns


def _columns_of_rows(prepared: Prepared) -> Iterator[tuple[str, str, slice]]:
    """Yield the tables' columns as they lie in a typed graph's context."""
    encoders = prepared.linked.tables or {}
    start = len(encoders)
    for table, encoder in encoders.items():
        if encoder:
            yield from ((table, name, columns) for name, columns in _columns(encoder, None, start))
            start += encoder.n_features


def with_usual_values(
    patch: Patch, changed: Sequence[Sequence[Cells]], usual: Mapping[MatrixName, np.ndarray]
) -> Patch:
    """Return two copies of a patch for each list of cells, in which those take one quartile and then the other.

    Nodes take turns in which comes first. The rows of tables become blank, and known labels unknown.
    """
    copies = patch.copied(2 * len(changed))
    for name in {cells.matrix for own in changed for cells in own}:
        if name == "labels":
            copies = _without_labels(copies, [any(cells.matrix == name for cells in own) for own in changed])
            continue
        x = copies.summary if name == "summary" else getattr(copies.store, name)
        assert x is not None
        marks = np.zeros((2, len(changed), x.shape[1]), bool)  # for the node's own row, and for the others
        for place, own in enumerate(changed):
            for cells in (cells for cells in own if cells.matrix == name):
                marks[int(not cells.is_own), place, cells.columns] = True
        x = _replaced(x, marks, usual.get(name, np.zeros((2, x.shape[1]), np.float32)))
        if name == "summary":
            copies = replace(copies, summary=x)
        else:
            changes: dict[str, Any] = {name: x}
            copies = replace(copies, store=replace(copies.store, **changes))
    return copies


def _without_labels(copies: Patch, is_changed: Sequence[bool]) -> Patch:
    labels = copies.labels.copy()
    labels[np.resize(np.repeat(is_changed, 2), len(labels))] = -1 if labels.ndim == 1 else np.nan
    return replace(copies, labels=labels)


def _replaced(x: Any, marks: np.ndarray, usual: np.ndarray) -> Any:
    node, copy = np.divmod(np.arange(x.shape[0]), 2 * marks.shape[1])
    mark, quartile = (node > 0) * marks.shape[1] + copy // 2, (node + copy) % 2
    marks = marks.reshape(-1, x.shape[1])
    if not scipy.sparse.issparse(x):
        return np.where(marks[mark], usual[quartile], x)
    x = scipy.sparse.csr_array(x)
    x.data = np.where(marks[mark.repeat(np.diff(x.indptr)), x.indices], 0, x.data)
    fillings = scipy.sparse.vstack([scipy.sparse.csr_array(marks * row) for row in usual], format="csr")
    return x + fillings[quartile * len(marks) + mark]
