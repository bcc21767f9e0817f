"""One pipeline on one graph, with what makes small parts of that graph quick to predict."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from graphwright.base.errors import InputError
from graphwright.graph.database import Database
from graphwright.graph.graph import Graph
from graphwright.graph.hops import id_keys
from graphwright.graph.store import GraphStore
from graphwright.models.pipeline import Pipeline
from graphwright.nn.aggregates import labels_along_keys
from graphwright.nn.architecture import ModelConfig
from graphwright.nn.costs import reach
from graphwright.nn.inputs import History, Inputs
from graphwright.online.examples import Nodes
from graphwright.online.excerpt import Excerpt, Tie
from graphwright.online.nearby_nodes import NearbyNodes
from graphwright.online.nearby_rows import nearby_rows
from graphwright.online.new_node import NewNode
from graphwright.online.patch import Patch
from graphwright.relational.aggregator import PreparedAggregator
from graphwright.relational.encoding import LinkedEncoder


def stacked(first: Any, second: Any) -> Any:
    """Return the rows of two matrices, dense or sparse."""
    if scipy.sparse.issparse(first):
        return scipy.sparse.vstack([first, scipy.sparse.csr_array(second)], format="csr", dtype=np.float32)
    return np.concatenate([first, second])


def with_unknown_labels(labels: np.ndarray, before: int, after: int) -> np.ndarray:
    """Return visible labels between some nodes that have none."""
    widths = [(before, after), *[(0, 0)] * (labels.ndim - 1)]
    return np.pad(labels, widths, constant_values=-1 if labels.ndim == 1 else np.nan)


class Prepared:
    """A pipeline with its inputs, in which each node of the graph is one example. Indexes are built on first use.

    Attributes:
        whole: The whole graph, from which patches are cut.
    """

    def __init__(self, pipeline: Pipeline, inputs: Inputs, nodes: Nodes) -> None:
        self.pipeline, self.nodes, self.store = pipeline, nodes, inputs.store
        has_paths = pipeline.known_labels is not None and inputs.store.label_paths is not None
        self.whole = Patch(inputs.store, inputs.visible_labels, history=inputs.known_history() if has_paths else None)
        members = (*pipeline.members, *pipeline.fallback_members)
        self.designs: list[ModelConfig] = [member.predictor.architecture for member in members]
        encoder = pipeline.encoder
        self._degrees_are_features = not (encoder.columns or encoder.matrix or self.store.is_typed)
        self.reach = max(map(reach, self.designs)) + self._degrees_are_features

    @property
    def linked(self) -> LinkedEncoder:
        assert self.pipeline.linked is not None
        return self.pipeline.linked

    @cached_property
    def nearby(self) -> NearbyNodes:
        if self.pipeline.embeddings:
            raise InputError(
                "Geom-GCN reads nodes anywhere in the graph, so it can neither explain a node nor score a new one "
                "alone.\nPredict on a graph that holds the node, or fit another method."
            )
        return NearbyNodes(self.store)

    @cached_property
    def aggregator(self) -> PreparedAggregator:
        return self.linked.aggregator.over(self.nodes.database)

    def predict(self, patch: Patch) -> np.ndarray:
        """Return a prediction for each copy of a patch."""
        store = patch.store
        if self._degrees_are_features:
            graph = Graph(store.keys, store.edges.astype(np.int64), patch.labels, (), None, store.directed)
            patch = replace(patch, store=replace(store, features=self.pipeline.encoder.transform(graph)))
        return self.pipeline.predict_from(patch.inputs(), np.arange(patch.n_copies))

    def predict_at(self, rows: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Predict nodes at other times than their own, exactly."""
        store = self._timed_store(rows, times)
        return self.pipeline.predict_from(Inputs(store, history=self.whole.history))

    def _timed_store(self, rows: np.ndarray, times: np.ndarray) -> GraphStore:
        aggregates = np.nan_to_num(self.aggregator.transform(rows, times))
        store = GraphStore(self.store.features[rows], np.zeros((2, 0), np.int32), self.store.keys[rows])
        keys, index = self.store.keys[: self.store.n_examples], self.aggregator.index
        return self.linked.typed_store(
            replace(store, aggregates=aggregates), self.nodes.database, index, rows, times, keys
        )

    def patch(self, row: int, time: float, most: int) -> tuple[Patch, np.ndarray]:
        """Return up to ``most`` nodes around a node, and which rows of the store they are."""
        rows, paths = np.array([row]), self.store.label_paths
        if self.store.is_timed:
            store = self._timed_store(rows, np.array([time]))
            patch, paths = Patch(store, np.full(len(store.keys), -1), history=self.whole.history), store.label_paths
        else:
            found = self.nearby.around(rows, self.reach, most)
            patch, rows, paths = self.whole.part(*found), found.nodes, paths and paths.of_examples(rows)
        return replace(patch, summary=self._summary(replace(patch.store, label_paths=paths), patch.history)), rows

    def _summary(self, store: GraphStore, history: History | None) -> np.ndarray | None:
        return history and labels_along_keys(Inputs(store, history=history), self.pipeline.target.width)

    def excerpt(self, node: int | NewNode, time: float, most: int, others: np.ndarray | None = None) -> Excerpt:
        """Return the rows of the tables that an example reads, and any ``others``, with up to ``most`` by each key."""
        aggregator, index, with_labels = self.linked.aggregator, self.aggregator.index, self.whole.history is not None
        own = node if isinstance(node, NewNode) else np.array([node])
        found = nearby_rows(aggregator, index, own, time, most, with_labels)
        if others is not None and len(others):
            more = nearby_rows(aggregator, index, others, time, most, with_labels)
            found = {name: np.union1d(rows, more[name]) for name, rows in found.items()}
        return Excerpt.of(self.nodes.database, aggregator.keys, found, node)

    def aggregator_of(self, database: Database) -> PreparedAggregator:
        """Prepare an excerpt. An example without a time still counts back from the whole database's latest row."""
        prepared = self.linked.aggregator.over(database)
        prepared.index.latest = max(prepared.index.latest, self.aggregator.index.latest)
        return prepared

    def typed_patch(
        self,
        excerpt: Excerpt,
        time: float,
        removed: Sequence[Sequence[Tie]],
        own_features: Any,
        exact: np.ndarray | None = None,
    ) -> Patch:
        """Return a copy of an example for each list of ties, without those.

        Args:
            exact: The example's aggregates in their own units, if the excerpt may lack rows. The first copy must then
                be the unchanged one.
        """
        count, database = len(removed), excerpt.copies_without(removed)
        prepared, copies, times = self.aggregator_of(database), np.arange(count), np.full(count, time)
        values = prepared.unscaled(copies, times)
        aggregates = np.nan_to_num(prepared.scaled(values if exact is None else moved(exact, values[:1], values)))

        main = excerpt.rows[database.main]
        others = main[:0] if self.store.is_timed else main[1:]
        each = np.arange(1 + len(others)).repeat(count)
        features = stacked(own_features, self.store.features[others])[each]
        own_label = self.whole.labels[main[:1]] if main[0] < self.store.n_examples else self.whole.labels[:0]
        labels = np.concatenate([own_label, self.whole.labels[others]])
        labels = with_unknown_labels(labels, 1 - len(own_label), 0)[each]

        ids = excerpt.database.tables[database.main].ids
        assert ids is not None
        keys = id_keys(ids).repeat(count)
        store = GraphStore(features, np.zeros((2, 0), np.int32), keys[: len(each)], aggregates=aggregates)
        store = self.linked.typed_store(store, database, prepared.index, copies, times, keys)
        summary = self._summary(store, self.whole.history and _history_of(self.whole.history, main, count))
        labels = with_unknown_labels(labels, 0, len(store.keys) - len(labels))
        return Patch(store, labels, summary, self.whole.history, count)


def moved(exact: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return exact aggregates, changed by as much as those of an excerpt did."""
    same = (before == after) | (np.isnan(before) & np.isnan(after))
    shifted = exact + (after - before)
    return np.where(same, exact, np.where(np.isnan(shifted) | (exact == before), after, shifted))


def _history_of(history: History, rows: np.ndarray, count: int) -> History:
    """Return the labels of some rows of the main table, for each copy of those."""
    kept, order = np.flatnonzero(np.isin(history.nodes, rows)), np.argsort(rows)
    places = order[np.searchsorted(rows, history.nodes[kept], sorter=order)]
    each = kept.repeat(count)
    return History((places[:, None] * count + np.arange(count)).ravel(), history.times[each], history.labels[each])
