"""A model on one graph: every node's prediction, kept, and the work that other questions need."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from graphwright.base.errors import InputError
from graphwright.base.memory import memory_limited
from graphwright.base.wording import counted
from graphwright.evaluation.shift import Profile, shift_warnings
from graphwright.graph.database import NEVER
from graphwright.graph.example_rows import count_early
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
from graphwright.runs.requests import shown_fresh_labels, timed_encoder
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
        warnings: On what the model learned from and this graph lacks, and on the nodes' times.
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
            timed = timed_encoder(model)
            self._history = StaleHistory(self.nodes.database, timed.aggregator) if timed else None
            self.warnings += self._history.warnings(self.nodes.times) if self._history else []

    def _time_warnings(self, times: np.ndarray, own_times: np.ndarray) -> list[str]:
        """Warn of times long after the last row, and of those before the nodes' own."""
        warnings = self._history.warnings(times) if self._history else []
        if early := count_early(times, own_times):
            warnings.append(f"The time is before the node's own for {counted(early, 'example')}.")
        return warnings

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
        own_times = np.full(len(asked), NEVER)
        own_times[~is_new] = self.nodes.own_times[rows]
        values[~is_new] = self._of_rows(rows, times[~is_new])
        for place, node in enumerate(asked):
            if isinstance(node, Mapping):
                with self._working():
                    new = self._reader.read(node)
                    ids[place], times[place] = new.graph.ids[0], new.time if time is None else time
                    own_times[place] = new.own_time
                    values[place] = self.model.combine([predict_new(x, new, times[place]) for x in self._prepared])[0]
        return Predictions(ids.tolist(), times, values, self._time_warnings(times, own_times))

    def _of_rows(self, rows: np.ndarray, times: np.ndarray) -> np.ndarray:
        if np.array_equal(times, self.nodes.times[rows]):
            return self._values[rows]
        with self._working():
            return self.model.combine([prepared.predict_at(rows, times) for prepared in self._prepared])

    def explain(self, node: object, at: object, outcome: object) -> tuple[Explanation, list[str]]:
        """Return the explanation, and the warnings of its prediction, which are among its notes too."""
        if isinstance(node, Mapping):
            raise InputError("only a node of the graph can be explained.\nAdd it to the graph, and pass its id.")
        row, (_, (time,), exact, warnings) = self.nodes.row_of(node), self.predict([node], at)
        with self._working():
            pairs = zip(self._prepared, self._usual, strict=True)
            around = [Surroundings(prepared, usual, row, time) for prepared, usual in pairs]
            explanation = explain(self.model, self.nodes, around, row, time, exact, outcome)
        return replace(explanation, notes=[*warnings, *explanation.notes]), warnings
