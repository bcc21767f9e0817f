"""A site's graph as examples, and the aggregates of its tables that it shares."""

from functools import cached_property

import numpy as np

from graphwright.base.errors import InputError
from graphwright.features.encoding import Encoder
from graphwright.graph.database import NEVER
from graphwright.graph.example_rows import examples_at, examples_of
from graphwright.graph.graph import Graph
from graphwright.graph.splits import Split
from graphwright.relational.edge_table import edge_database
from graphwright.relational.encoding import Form, LinkedEncoder, form_of
from graphwright.relational.sharing import Catalogue, HashedAggregate
from graphwright.tables.options import TaskName
from graphwright.tables.times import write_times
from graphwright.targets.agreement import for_task
from graphwright.targets.table_warnings import table_warnings


class SiteData:
    """A graph with the split of its examples.

    Attributes:
        own_form: The one that `fit` would find.
        form: The one in which the federated networks read it.
        rows: The examples: the nodes, or nodes at times.
    """

    def __init__(self, graph: Graph, split: Split) -> None:
        self.graph, self.split, self.rows = graph, split, examples_of(graph)
        self.own_form = self.form = form_of(graph)

    @property
    def is_typed(self) -> bool:
        """Whether the examples are rows of a table, with no edges among them."""
        return self.form in ("tables", "timed")

    @property
    def example_graph(self) -> Graph:
        """A graph with a row for each example."""
        return self.rows.graph if self.is_typed else self.graph

    @property
    def may_take_times(self) -> bool:
        """Whether it has timed tables and no labels, without which its examples may have no times of their own."""
        database = self.graph.database
        return database is not None and database.clock is not None and not self.graph.labelled.any()

    @property
    def known_nodes(self) -> Graph:
        """The nodes whose columns may shape the encoding. Those of timed examples count once, and later ones not."""
        if self.form != "timed":
            return self.example_graph
        return self.rows.each_node_once(self._known)

    def take_form(self, form: Form | None) -> None:
        """Take the federation's form. Nodes that need a time and have none are taken at the latest."""
        if form == self.form:
            return
        if form == "timed" and self.may_take_times:
            database = self.graph.database
            assert database is not None
            times = np.full(self.graph.n_nodes, database.latest_time())
            self.rows = examples_at(self.graph, self.rows.nodes, times, write_times(times, database.clock))
        elif (self.form, form) != (None, "edges"):
            raise InputError("the coordinator asks for another form of data than this site has.\nStart a new run.")
        self.form = form

    def take_task(self, task: TaskName) -> None:
        """Take the federation's task, which a site without labels could not know."""
        self.graph, self.rows = for_task(self.graph, task), self.rows._replace(graph=for_task(self.rows.graph, task))

    @cached_property
    def catalogue(self) -> Catalogue:
        """The aggregates that the site can offer, once it has the federation's form."""
        database = edge_database(self.graph) if self.form == "edges" else self.graph.database
        assert database is not None
        return Catalogue(
            database, self._unshared.aggregator, self.rows.nodes[self._known], self.rows.times[self._known]
        )

    def linked_encoder(self, shared: tuple[HashedAggregate, ...]) -> LinkedEncoder | None:
        """Return what gives the federated networks the shared aggregates, and no rows of other tables."""
        if self.form is None or (self.form == "edges" and not shared):
            return None
        return LinkedEncoder(self.form, self.catalogue.aggregator(shared))

    def table_warnings(self, encoder: Encoder) -> list[str]:
        """Return warnings of leaks through any of the site's aggregates. They may quote a cell, so they stay here."""
        if self.own_form is None or not len(self.split.train):
            return []
        store = self._unshared.store(self.graph, encoder, self.rows)
        return table_warnings(self.graph, self.rows, self.split, self._unshared, store)

    @cached_property
    def _unshared(self) -> LinkedEncoder:
        assert self.form is not None
        nodes, times = self.rows.nodes[self._known], self.rows.times[self._known]
        return LinkedEncoder.fit(self.graph, self.form, nodes, times, for_layers=False)

    @property
    def _known(self) -> np.ndarray:
        """The examples for training and validation or, without any, all up to the first for testing."""
        if len(known := self.split.train_and_validation):
            return known
        return np.flatnonzero(self.rows.times <= self.rows.times[self.split.test].min(initial=NEVER))
