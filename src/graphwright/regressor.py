"""The estimator for numbers."""

import numpy as np

from graphwright.estimator import NodeEstimator, Rows
from graphwright.graph.graph import Graph
from graphwright.graph.tasks import with_task
from graphwright.targets.numbers import Numbers


class NodeRegressor(NodeEstimator):
    """Designs and trains the model that suits a graph, and gives each node a number with a 90% interval.

    Labels that were loaded as classes are read as numbers. The arguments are described at `NodeEstimator`.

    Examples:
        ```python
        graph = Graph.load("shop", label="income", task="regression")
        model = NodeRegressor(time_limit=60, metric="mae").fit(graph)
        model.predict(graph), model.predict_interval(graph)
        ```
    """

    _TASKS = ("regression",)

    def _suited(self, graph: Graph) -> Graph:
        return with_task(graph, "regression")

    def predict(self, graph: Graph, *, rows: Rows = None, at: object = None, fresh_labels: bool = False) -> np.ndarray:
        """Return each node's number, in the order of ``graph.ids``: a mean or, under the metric ``mae``, a median.

        Timed examples are in the order of their labels' table. The keywords are those of `predict_frame`.
        """
        return self._target.values(self._predicted(graph, rows, at, fresh_labels).values)

    def predict_interval(
        self, graph: Graph, *, rows: Rows = None, at: object = None, fresh_labels: bool = False
    ) -> np.ndarray:
        """Return ``(n_nodes, 2)``: the lower and the upper end of each node's 90% interval.

        The intervals are calibrated on the validation labels, and hold for nodes like those. The rows and the keywords
        are those of `predict`.
        """
        return np.column_stack(self._target.bounds(self._predicted(graph, rows, at, fresh_labels).values))

    @property
    def _target(self) -> Numbers:
        target = self._run.model.target
        assert isinstance(target, Numbers)
        return target
