"""The nodes of one graph as examples: finding them by id, and the time at which each is predicted."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from graphwright.base.errors import InputError
from graphwright.base.wording import quote_list, quoted
from graphwright.graph.database import NEVER, Database, LinkedTable
from graphwright.graph.example_rows import ExampleRows, examples_at, own_times
from graphwright.graph.graph import Graph
from graphwright.models.ensemble import Model
from graphwright.online.cells import text_of
from graphwright.readers.rows import read_time
from graphwright.relational.encoding import Form, database_of
from graphwright.tables.cells import cell_text
from graphwright.tables.times import write_times


class UnknownNode(InputError):
    """An id names no node of the graph."""


class Nodes:
    """A graph's nodes as a model predicts them.

    Attributes:
        times: Each node's time unless another is asked for: its own if the model predicts events, and else the latest
            of any row. It is `NEVER`, which reads every row, for a model without times.
        own_times: Each node's time in its table, or `NEVER` if it or the model has none.
    """

    def __init__(self, model: Model, graph: Graph) -> None:
        forms = [pipeline.linked.form for pipeline in model.pipelines if pipeline.linked]
        self.graph, self.is_timed = graph, "timed" in forms
        self._form: Form = next((form for form in forms if form != "edges"), "edges")
        self._rows = {name: row for row, name in enumerate(graph.ids.tolist())}
        self.times = self.own_times = np.full(graph.n_nodes, NEVER)
        self.predicts_events = False
        if self.is_timed:
            self.own_times, written = own_times(graph, np.arange(graph.n_nodes))
            self.predicts_events = written is not None and not model.schema.label_time
            self.times = self.own_times if self.predicts_events else np.full(graph.n_nodes, self.latest)

    @cached_property
    def database(self) -> Database:
        """The linked tables or, for a plain graph, its nodes and edges as two tables."""
        return database_of(self.graph, self._form)

    @cached_property
    def latest(self) -> float:
        return self.database.latest_time()

    def examples(self) -> ExampleRows | None:
        """Return every node at its time, for a model with times."""
        rows = np.arange(self.graph.n_nodes)
        return examples_at(self.graph, rows, self.times, self.written(self.times)) if self.is_timed else None

    def written(self, times: np.ndarray) -> np.ndarray:
        return write_times(times, self.database.clock)

    def has(self, node: str) -> bool:
        return node in self._rows

    def row_of(self, node: object) -> int:
        name = cell_text(node).strip()
        if name not in self._rows:
            raise UnknownNode(
                f"node {quoted(name)} is not in the graph.\n"
                f"Write its id as the graph does, as in {quote_list(self.graph.ids[:1])}."
            )
        return self._rows[name]

    def time_of(self, at: object) -> float | None:
        """Read the time at which a prediction is asked for, if one is."""
        if at is not None and not self.is_timed:
            raise InputError(
                "the model was trained on labels without times, so it predicts no node at a time.\n"
                "Leave out the time, or train it with --time and labels that have a time."
            )
        return None if at is None else self.read_time(at)

    def read_time(self, time: object) -> float:
        """Read a time that is written as the graph's are."""
        text_of(time, "time")  # refuses what no cell can hold
        return float(read_time(self._one_node, time).times[0])

    @cached_property
    def _one_node(self) -> Graph:
        """A graph with this one's clock, on which reading a time costs the same at any size."""
        bare, main = pd.DataFrame(index=range(1)), self.database.main
        database = Database({main: LinkedTable(bare)}, (), main, self.database.clock)
        return replace(self.graph, ids=self.graph.ids[:1], features=bare, splits=None, database=database)
