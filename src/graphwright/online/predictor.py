"""A model on one graph: every node's prediction, kept, and the work that other questions need."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from graphwright.base.errors import InputError
from graphwright.base.memory import memory_limited
from graphwright.evaluation.shift import Profile, shift_warnings
from graphwright.graph.graph import Graph
from graphwright.kernels.threads import cores
from graphwright.models.ensemble import Model
from graphwright.models.model import Encodings
from graphwright.online.examples import Nodes
from graphwright.online.explaining import explain
from graphwright.online.explanation import Explanation
from graphwright.online.features import MatrixName, usual_values
from graphwright.online.growing import predict_new
from graphwright.online.new_node import NewNodeReader
from graphwright.online.prepared import Prepared
from graphwright.online.surroundings import Surroundings
from graphwright.runs.requests import shown_fresh_labels
from graphwright.runs.run import predict_within
from graphwright.search.options import Options
from graphwright.targets.stale_history import StaleHistory


class Predictions(NamedTuple):
    """Some examples, in the order in which they were asked for, and any warning on their times."""

    ids: list[str]
    times: np.ndarray
    values: np.ndarray
    warnings: list[str]


class Predictor:
    """Any thread may call it. Look-ups run side by side, and other work takes turns.

    Attributes:
        warnings: On what the model learned from and this graph lacks.
    """

    def __init__(
        self, model: Model, graph: Graph, options: Options, profile: Profile | None = None, fresh_labels: bool = False
    ) -> None:
        self.model, self._options, self._turn = model, options, threading.Lock()
        with self._working():
            self.nodes = Nodes(model, graph)
            encodings = Encodings(graph, self.nodes.examples())
            inputs = [pipeline.inputs(encodings) for pipeline in model.pipelines]
            inputs, self.warnings = shown_fresh_labels(model, graph, inputs, slice(None) if fresh_labels else None)
            pairs = list(zip(model.pipelines, inputs, strict=True))
            self.warnings += dict.fromkeys(chain(*(pipeline.drift_warnings(graph, own) for pipeline, own in pairs)))
            self.warnings += shift_warnings(profile, graph, model, inputs, fresh_labels)
            self._values = predict_within(options.memory_limit, model, inputs).values
            self._prepared = [Prepared(pipeline, own, self.nodes) for pipeline, own in pairs]

    def _late_warnings(self, times: np.ndarray) -> list[str]:
        is_later = self.nodes.is_timed and (times > self.nodes.latest).any()
        return self._history.warnings(times) if is_later else []

    @cached_property
    def _history(self) -> StaleHistory:
        linked = next(pipeline.linked for pipeline in self.model.pipelines if pipeline.linked)
        return StaleHistory(self.nodes.database, linked.aggregator)

    @contextmanager
    def _working(self) -> Iterator[None]:
        with self._turn, cores(self._options.jobs), memory_limited(self._options.memory_limit):
            yield

    @cached_property
    def _reader(self) -> NewNodeReader:
        return NewNodeReader(self.nodes)

    @cached_property
    def _usual(self) -> list[dict[MatrixName, np.ndarray]]:
        return [usual_values(prepared) for prepared in self._prepared]

    def predict(self, asked: Sequence[object], at: object) -> Predictions:
        """Predict nodes of the graph, given by id, and new ones, each of which joins the graph alone."""
        time = self.nodes.time_of(at)
        is_new = np.array([isinstance(node, Mapping) for node in asked], bool)
        rows = np.array([self.nodes.row_of(node) for node in asked if not isinstance(node, Mapping)], np.int64)
        ids, times = np.empty(len(asked), object), np.empty(len(asked))
        values = np.empty((len(asked), self._values.shape[1]))
        ids[~is_new], times[~is_new] = self.nodes.graph.ids[rows], self.nodes.times[rows] if time is None else time
        values[~is_new] = self._of_rows(rows, times[~is_new])
        for place, node in enumerate(asked):
            if isinstance(node, Mapping):
                with self._working():
                    new = self._reader.read(node)
                    ids[place], times[place] = new.graph.ids[0], new.time if time is None else time
                    values[place] = self.model.combine([predict_new(x, new, times[place]) for x in self._prepared])[0]
        return Predictions(ids.tolist(), times, values, self._late_warnings(times))

    def _of_rows(self, rows: np.ndarray, times: np.ndarray) -> np.ndarray:
        if np.array_equal(times, self.nodes.times[rows]):
            return self._values[rows]
        with self._working():
            return self.model.combine([prepared.predict_at(rows, times) for prepared in self._prepared])

    def explain(self, node: object, at: object, outcome: object) -> tuple[Explanation, list[str]]:
        """Return the explanation, and the warnings of its prediction."""
        if isinstance(node, Mapping):
            raise InputError("only a node of the graph can be explained.\nAdd it to the graph, and pass its id.")
        row, (_, (time,), exact, warnings) = self.nodes.row_of(node), self.predict([node], at)
        with self._working():
            pairs = zip(self._prepared, self._usual, strict=True)
            around = [Surroundings(prepared, usual, row, time) for prepared, usual in pairs]
            return explain(self.model, self.nodes, around, row, time, exact, outcome), warnings
