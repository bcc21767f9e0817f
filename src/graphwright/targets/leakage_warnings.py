"""Warning of a column of the nodes or of the edges that gives the label away on its own."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from graphwright.base.wording import counted, quote_list, quoted
from graphwright.features.blocks import is_sparse
from graphwright.features.columns import EMPTY, IGNORED, Column, feature_columns
from graphwright.features.outliers import as_sparse
from graphwright.graph.graph import Graph
from graphwright.tables.names import name_key
from graphwright.tables.schema import Schema
from graphwright.targets.leaks import FEWEST_NODES, MAX_ERRORS, Leak, LeakTests

_MAX_ROWS = 5_000
_ROWS_OF_A_CLASS = 50  # in the sample however rare the class is
_MOST_WARNINGS = 5
_MOST_TYPES = 20
_MOST_TESTS, _LEAST_COLUMNS = 1000, 20  # of one column against one label in the sets
_READ_UNASKED = {"relation": ("relation", "type", "label"), "weight": ("weight",)}
_ENDS = {"the source node": [0], "the target node": [1], "a node at either end": [0, 1]}

Test = Callable[[np.ndarray, LeakTests], Leak | None]


def leakage_warnings(graph: Graph, rows: np.ndarray, exclude: Collection[str | None] = ()) -> list[str]:
    """Return warnings of the columns that alone give away the labels of ``rows``, or one class among them.

    No other label is read. A column that is merely unique to each row is not flagged.
    """
    rows = np.asarray(rows, np.int64)
    rows = np.random.default_rng(0).permutation(rows[graph.labelled[rows]])
    if len(rows) < FEWEST_NODES:
        return []
    warnings: list[str] = []
    for labels, question in as_classes(graph, rows):
        known = Known(labels, rows, question)
        warnings += [*_node_warnings(graph, known, exclude), *_edge_warnings(graph, known)]
        if len(warnings) >= _MOST_WARNINGS:
            break
    return warnings


def without_repeats(examples: Graph, rows: np.ndarray) -> np.ndarray:
    """Keep one of a node's examples with the same label. Otherwise any column that tells nodes apart would tell it."""
    ids = pd.Series(examples.ids[rows])
    if ids.is_unique:
        return rows
    return rows[~pd.DataFrame(examples.labels[rows]).assign(id=ids).duplicated().to_numpy()]


def as_classes(graph: Graph, rows: np.ndarray) -> Iterator[tuple[np.ndarray, str | None]]:
    """Yield the classes or, of other labels, the answers to some questions of yes or no."""
    if graph.task == "classification":
        yield graph.labels, None
    elif graph.task == "regression":
        values = np.unique(graph.labels[rows])
        middle = min(np.median(graph.labels[rows]), values[max(0, len(values) - 2)])
        yield (graph.labels > middle).astype(np.int64), f"whether the label is above {middle:.4g}"
    else:
        commonest = np.argsort(-graph.labels[rows].sum(0), kind="stable")
        for label in commonest[: max(1, _MOST_TESTS // max(_LEAST_COLUMNS, graph.features.shape[1]))]:
            yield graph.labels[:, label], f"whether a node has the label {quoted(graph.classes[label])}"


class Known:
    """The labelled nodes, and a sample of them with which to search quickly.

    Attributes:
        classes: Each node's. Only those of ``rows`` are read.
        question: What they answer, if the labels are not classes.
    """

    def __init__(self, classes: np.ndarray, rows: np.ndarray, question: str | None) -> None:
        codes = classes[rows]
        early = pd.Series(codes).groupby(codes).cumcount().to_numpy() < _ROWS_OF_A_CLASS
        early[:_MAX_ROWS] = True
        self.classes, self.question = classes, question
        self.rows, self.labels = rows, LeakTests(codes)
        self.sample, self.sample_labels = rows[early], LeakTests(codes[early])

    def leak(self, test: Test) -> Leak | None:
        """Run a test on the sample. It has too many of a rare class, so all nodes must confirm a leak of one."""
        leak = test(self.sample, self.sample_labels)
        if leak and leak.label is not None and len(self.sample) < len(self.rows):
            return test(self.rows, self.labels)
        return leak


def _strongest(leaks: Iterable[Leak | None]) -> Leak | None:
    return max(filter(None, leaks), key=_strength, default=None)


def _strength(leak: Leak) -> tuple[bool, float]:
    return leak.label is None, leak.share


def ignore_flag(name: str) -> str:
    return "--ignore " + (name if re.fullmatch(r"\w[\w.-]*", name) else quoted(name))


def _node_warnings(graph: Graph, known: Known, exclude: Collection[str | None]) -> list[str]:
    table = isinstance(graph.features, pd.DataFrame)
    if table:
        found = [(x.name, known.leak(partial(_in_column, x))) for x in feature_columns(graph, exclude)]
    else:
        found = list(_in_matrix(graph.features, known))
    leaks = sorted(((name, leak) for name, leak in found if leak), key=lambda x: _strength(x[1]), reverse=True)
    warnings = []
    for name, leak in leaks[:_MOST_WARNINGS]:
        column = f"Column {quoted(name)}" + ("" if table else " of the feature matrix (counted from 0)")
        if known.question:
            finding = f"tells {known.question}, for {leak.share:.0%} of the nodes checked"
        elif leak.label is None:
            finding = f"gives the label of {leak.share:.0%} of the nodes checked"
        else:
            finding = f"gives away {_one_class(graph, leak.label, leak.share)}"
        remedy = f"pass {ignore_flag(name)}" if table else "remove it from the matrix"
        warnings.append(f"{column} alone {finding}. If it is not known before the label is, {remedy}.")
    if rest := [name for name, _ in leaks[_MOST_WARNINGS:]]:
        remedy = "Pass --ignore for" if table else "Remove"
        warnings.append(
            f"The label or a class is also given away by {counted(len(rest), 'more column')}: {quote_list(rest, 10)}. "
            f"{remedy} each that is not known before the label is."
        )
    return warnings


def _one_class(graph: Graph, label: int, share: float) -> str:
    return f"class {quoted(graph.classes[label])}: it marks {share:.0%} of that class and hardly any other node"


def _in_column(column: Column, rows: np.ndarray, labels: LeakTests) -> Leak | None:
    column = replace(column, cells=column.cells.take(rows))
    kind = column.guess().kind
    if kind in (EMPTY, IGNORED):
        return None
    if kind == "embedding":
        return _strongest(map(labels.in_numbers, column.vectors().T))
    if kind == "category":
        return labels.in_levels(column.levels()[0])
    if kind not in ("text", "tokens"):
        return labels.in_numbers(column.days() if kind == "date" else column.numbers())
    cells = [sorted(set(cell)) for cell in column.terms(kind)]
    terms, _ = pd.factorize(np.array([term for cell in cells for term in cell], object))
    lengths = np.array(list(map(len, cells)))
    return labels.in_terms(np.repeat(np.arange(len(rows)), lengths), terms) or labels.in_levels(lengths.clip(max=1))


def _in_matrix(matrix: Any, known: Known) -> Iterator[tuple[str, Leak | None]]:
    sample = matrix[known.sample]
    positions = np.arange(matrix.shape[1])
    if is_sparse(sample):  # only a column that nearly fills some class can hold a leak
        labels = known.sample_labels
        codes, rows = labels.codes, np.arange(len(labels.codes))
        shares = scipy.sparse.csr_matrix((1 / labels.sizes[codes], (codes, rows)))[labels.large]
        sample = as_sparse(sample).tocsc()
        filled = (shares @ (sample != 0)).tocoo()
        positions = np.unique(filled.col[filled.data >= 1 - 2 * MAX_ERRORS])

    def test(position: int, rows: np.ndarray, labels: LeakTests) -> Leak | None:
        values = sample[:, position] if rows is known.sample else matrix[:, [position]][rows]
        return labels.in_numbers((values.toarray() if scipy.sparse.issparse(values) else values).ravel())

    for position in positions.tolist():
        yield str(position), known.leak(partial(test, position))


def _edge_warnings(graph: Graph, known: Known) -> Iterator[str]:
    for role, values, test in (("relation", graph.edge_types, _in_types), ("weight", graph.edge_weights, _in_weights)):
        if values is None or not len(values) or (values == values[0]).all():
            continue
        if finding := _edge_finding(graph, known, values, test):
            yield _edge_warning(getattr(Schema.of(graph.reading), role), role, finding)


def _edge_finding(graph: Graph, known: Known, values: np.ndarray, test: Callable[..., Leak | None]) -> str | None:
    def at_ends(ends: list[int], rows: np.ndarray, _: LeakTests) -> Leak | None:
        position = np.full(graph.n_nodes, -1, np.int32)
        position[rows] = np.arange(len(rows))
        owners = np.stack([position[graph.edges[end]] for end in ends])
        kept = owners >= 0
        # Nodes without such an edge are left out, or having edges at all would count against the column.
        linked, owners = np.unique(owners[kept], return_inverse=True)
        if len(linked) < FEWEST_NODES:
            return None
        return test(owners, np.broadcast_to(values, kept.shape)[kept], LeakTests(known.classes[rows[linked]]))

    found = {node: leak for node, ends in _ENDS.items() if (leak := known.leak(partial(at_ends, ends)))}
    if not found:
        return "tells whether an edge's two nodes have the same label" if _tells_alike(graph, known, values) else None
    node = max(found, key=lambda node: _strength(found[node]))
    label, share = found[node]
    if known.question:
        return f"tells {known.question}, for {node}"
    if label is None:
        return f"gives away the label of {node}, for {share:.0%} of the nodes checked"
    return f"gives away whether {node} is in {_one_class(graph, label, share)}"


def _in_types(owners: np.ndarray, types: np.ndarray, labels: LeakTests) -> Leak | None:
    """Test which types a node's edges have, and each common type's share of them."""
    counts = scipy.sparse.csc_matrix((np.ones(len(owners)), (owners, types.astype(np.int64) + 1)))
    held = counts.tocoo()
    commonest = np.argsort(-np.diff(counts.indptr), kind="stable")[:_MOST_TYPES]
    shares = counts[:, commonest].toarray().T / np.bincount(owners)
    return _strongest([labels.in_terms(held.row, held.col.astype(np.int64)), *map(labels.in_numbers, shares)])


def _in_weights(owners: np.ndarray, weights: np.ndarray, labels: LeakTests) -> Leak | None:
    """Test the least, the greatest and the mean weight of a node's edges."""
    summaries = pd.Series(weights).groupby(owners).agg(["min", "max", "mean"])
    return _strongest(map(labels.in_numbers, summaries.to_numpy().T))


def _tells_alike(graph: Graph, known: Known, values: np.ndarray) -> bool:
    """Say whether an edge's value tells if its ends share a label, which passes labels from node to node."""
    codes = np.full(graph.n_nodes, -1, np.int16)
    codes[known.rows] = known.labels.codes
    sources, targets = codes[graph.edges]
    edges = np.flatnonzero((sources >= 0) & (targets >= 0) & (graph.edges[0] != graph.edges[1]))
    edges = np.random.default_rng(0).choice(edges, min(len(edges), _MAX_ROWS), replace=False)
    alike = (sources[edges] == targets[edges]).astype(np.int64)
    enough = min(alike.sum(), len(alike) - alike.sum()) >= FEWEST_NODES
    leak = LeakTests(alike).in_numbers(values[edges]) if enough else None
    return leak is not None and leak.label is None


def _edge_warning(name: str | None, role: str, finding: str) -> str:
    if name is None:
        subject, remedy = f"The edge {'type' if role == 'relation' else role} alone", "leave it out of the graph"
    else:
        subject, remedy = f"Edge column {quoted(name)} alone", f"pass {ignore_flag(name)}"
        if name_key(name) not in _READ_UNASKED[role]:
            remedy += f" in place of --{role}"
    return f"{subject} {finding}. If it is not known before the label is, {remedy}."
