"""From a graph with linked tables, edge columns or times to the arrays that models read."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import scipy.sparse

from graphwright.base.errors import InputError
from graphwright.base.records import from_json, record, to_json
from graphwright.features.encoding import Encoder
from graphwright.graph.database import Database
from graphwright.graph.example_rows import ExampleRows, examples_at, examples_of
from graphwright.graph.graph import Graph
from graphwright.graph.hops import id_keys
from graphwright.graph.store import GraphStore
from graphwright.readers.edge_database import EDGES
from graphwright.relational.aggregator import MAX_WIDTH, Aggregator
from graphwright.relational.edge_table import EdgeEncoder, edge_database, says_more_than_pairs
from graphwright.relational.index import Index
from graphwright.relational.label_paths import LabelPaths
from graphwright.relational.paths import Key
from graphwright.relational.subsets import up_to
from graphwright.relational.table_encoders import fit_encoder
from graphwright.relational.typed_graph import TypedGraph, sampled_graph, usual_age_of, whole_graph
from graphwright.tables.schema import Schema
from graphwright.tables.times import write_times

# Nodes and edges whose edges say more than their ends; linked tables; or either with a time for each example.
Form = Literal["edges", "tables", "timed"]

_FEWEST_SAMPLED, _MOST_SAMPLED = 4, 16  # rows of one example, by one key
_MOST_EDGES = 3_000_000  # of a typed graph. Networks would not get far on more
_EXAMPLES_FOR_AGES = 2000
_OF_REPEATS = 16  # aggregates of edges that have nothing but their ends. More would drown the nodes' own columns


def form_of(graph: Graph) -> Form | None:
    """Return None for a graph that is all in its nodes and the ends, weights and types of its edges."""
    if (database := graph.database) is not None:
        if graph.timed_labels is not None or database.tables[database.main].times is not None:
            return "timed"
        if Schema.of(graph.reading).layout == "tables":
            return "tables"
    return "edges" if says_more_than_pairs(graph) else None


@record
class _Saved:
    form: Form
    aggregator: dict[str, Any]
    delay: float | None
    tables: dict[str, dict[str, Any] | None] | None
    sampled: int
    usual_age: float
    edges: tuple[dict[str, Any] | None, tuple[int, ...], float | None] | None


@dataclass(frozen=True)
class LinkedEncoder:
    """What a model keeps of how it read a database.

    Attributes:
        delay: How long a timed label takes to become known. Without one, no timed label is read as input.
        tables: An encoder for each table's rows, if networks read those as a typed graph.
        sampled: How many rows that graph has for a timed example by each key, whose median age is ``usual_age``.
        edges: That of the edges, for the form ``edges``.
    """

    form: Form
    aggregator: Aggregator
    delay: float | None = None
    tables: Mapping[str, Encoder | None] | None = None
    sampled: int = 0
    usual_age: float = 1.0
    edges: EdgeEncoder | None = None

    @classmethod
    def fit(cls, graph: Graph, form: Form, nodes: np.ndarray, times: np.ndarray, for_layers: bool) -> Self:
        """Read no label, and no row later than the last of the training and validation examples.

        Args:
            for_layers: Whether networks with graph layers will read the database.
        """
        database, until = database_of(graph, form), times.max()
        delay = Schema.of(graph.reading).label_delay if form == "timed" else None
        only_repeats = form == "edges" and database.clock is None and database.tables[EDGES].columns.columns.empty
        fitted = cls(form, Aggregator.fit(database, nodes, times, _OF_REPEATS if only_repeats else MAX_WIDTH), delay)
        if not for_layers or not database.links:
            return fitted
        if form == "edges":
            return replace(fitted, edges=EdgeEncoder.fit(database.tables[EDGES]))
        if form == "tables":
            fits = sum(len(link.rows) for link in database.links) <= _MOST_EDGES
        else:
            keys = sum((link.table == database.main) + (link.parent == database.main) for link in database.links)
            fitted = replace(fitted, sampled=min(_MOST_SAMPLED, _MOST_EDGES // (2 * keys * len(nodes))))
            fits = fitted.sampled >= _FEWEST_SAMPLED
        if not fits:
            return fitted
        if form == "timed":
            (known, rows), some = up_to(database, until), slice(None, None, 1 + len(nodes) // _EXAMPLES_FOR_AGES)
            found = rows[nodes[some]]
            age = usual_age_of(Index(known), found[found >= 0], times[some][found >= 0], fitted.sampled)
            fitted = replace(fitted, usual_age=age)
        names = sorted(database.tables)
        return replace(fitted, tables={name: fit_encoder(name, database.tables[name], until) for name in names})

    def without_layers(self) -> Self:
        """Return the encoder for a model that reads only the aggregates."""
        return replace(self, tables=None, edges=None)

    def examples_of(self, graph: Graph) -> ExampleRows:
        """Return a graph's own examples. If they need times and have none, each node is taken at the latest time."""
        database, examples = database_of(graph, self.form), examples_of(graph)
        if (self.form == "timed") == (examples.written is not None):
            return examples
        nodes = np.arange(graph.n_nodes)
        times = np.full(len(nodes), database.latest_time() if self.form == "timed" else np.inf)
        return examples_at(graph, nodes, times, write_times(times, database.clock) if self.form == "timed" else None)

    def store(self, graph: Graph, encoder: Encoder, examples: ExampleRows) -> GraphStore:
        """Return the arrays in which the first rows are the examples."""
        database, nodes, times = database_of(graph, self.form), examples.nodes, examples.times
        prepared = self.aggregator.over(database)
        aggregates = np.nan_to_num(prepared.transform(nodes, times), copy=False)
        if self.form == "edges":
            features = self.edges and self.edges.transform(database.tables[EDGES])
            store = GraphStore.of(encoder.transform(graph), encoder.clip_weights(graph))
            return replace(store, aggregates=aggregates, edge_features=features)

        store = GraphStore.plain(encoder.transform(examples.graph), np.zeros((2, 0)), examples.graph.ids)
        store = replace(store, aggregates=aggregates)
        return self.typed_store(store, database, prepared.index, nodes, times, id_keys(graph.ids))

    def typed_store(
        self,
        store: GraphStore,
        database: Database,
        index: Index,
        nodes: np.ndarray,
        times: np.ndarray,
        keys: np.ndarray,
    ) -> GraphStore:
        """Add the paths of labels and the rows of tables to a store of features and aggregates.

        Args:
            keys: The hash of the id of each row of the main table.
        """
        store = replace(store, is_typed=True, is_timed=self.form == "timed")
        blocks, sample = self.aggregator.label_blocks, self.aggregator.label_sample
        if blocks and (self.form == "tables" or self.delay is not None):
            store = replace(store, label_paths=LabelPaths(index, blocks, sample, nodes, times, keys, self.delay))
        if self.tables is None:
            return store
        links = {Key.of(link): link for link in database.links}
        database = replace(database, links=tuple(links[key] for key in self.aggregator.keys))
        if self.form == "tables":
            return _with_rows(store, whole_graph(database, self.tables))
        rows = sampled_graph(database, index, self.tables, nodes, times, self.sampled, self.usual_age)
        return _with_rows(store, rows)

    def to_json(self) -> dict[str, Any]:
        tables: Any = None if self.tables is None else {name: x and x.to_json() for name, x in self.tables.items()}
        edges: Any = self.edges and (self.edges.encoder and self.edges.encoder.to_json(), *self.edges[1:])
        aggregator = self.aggregator.to_json()
        return to_json(_Saved(self.form, aggregator, self.delay, tables, self.sampled, self.usual_age, edges))

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        def encoder(saved: Mapping[str, Any] | None) -> Encoder | None:
            return None if saved is None else Encoder.from_json(saved)

        saved = from_json(_Saved, data, "the saved")
        tables = None if saved.tables is None else {name: encoder(x) for name, x in saved.tables.items()}
        edges = saved.edges and EdgeEncoder(encoder(saved.edges[0]), *saved.edges[1:])
        aggregator = Aggregator.from_json(saved.aggregator)
        return cls(saved.form, aggregator, saved.delay, tables, saved.sampled, saved.usual_age, edges)


def database_of(graph: Graph, form: Form) -> Database:
    """Return the tables that a model of this form reads."""
    if form == "edges":
        return edge_database(graph)
    if graph.database is None:
        raise InputError(
            "the model reads linked tables or times, and this graph has neither.\n"
            "Load it as the training graph was, with reading=model.reading_."
        )
    return graph.database


def _with_rows(store: GraphStore, rows: TypedGraph) -> GraphStore:
    """Rows of the tables have their features in the context, and zeros among the examples'."""
    n_examples, n_rows = len(store.keys), rows.context.shape[0] - len(store.keys)
    if scipy.sparse.issparse(store.features):
        blank = scipy.sparse.csr_array((n_rows, store.features.shape[1]), dtype=np.float32)
        features = scipy.sparse.vstack([store.features, blank], format="csr")
    else:
        features = np.pad(store.features, ((0, n_rows), (0, 0)))
    keys = np.concatenate([store.keys, pd.util.hash_array(np.arange(n_examples, n_examples + n_rows))])
    return replace(store, features=features, keys=keys, **rows._asdict())
