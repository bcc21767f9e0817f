"""The estimator for classes, and for sets of labels."""

import numpy as np

from graphwright.base.errors import InputError
from graphwright.estimator import NodeEstimator, Rows
from graphwright.graph.graph import Graph
from graphwright.graph.labels import typed_classes
from graphwright.online import answers
from graphwright.targets.classes import Classes
from graphwright.targets.label_sets import LabelSets


class NodeClassifier(NodeEstimator):
    """Designs and trains the model that suits a graph, and gives each node a class or a set of labels.

    Which of the two follows from the graph's ``task``. The arguments are described at `NodeEstimator`.

    Examples:
        ```python
        graph = Graph.load("bank", time="time")
        model = NodeClassifier(time_limit=120).fit(graph)
        model.result_["scores"]["test"]
        model.predict_frame(graph, at="2024-12-01")
        ```
    """

    _TASKS = ("classification", "multilabel")

    def _suited(self, graph: Graph) -> Graph:
        if graph.task == "regression":
            raise InputError(
                "the labels are numbers, and not classes.\nFit a NodeRegressor, or group the values into ranges first."
            )
        return graph

    def predict_proba(
        self, graph: Graph, *, rows: Rows = None, at: object = None, fresh_labels: bool = False
    ) -> np.ndarray:
        """Return ``(n_nodes, n_classes)`` probabilities, in the order of ``graph.ids`` and ``classes_``.

        Timed examples are in the order of their labels' table. The keywords are those of `predict_frame`.
        """
        return self._target.probabilities(self._predicted(graph, rows, at, fresh_labels).values)

    def predict(self, graph: Graph, *, rows: Rows = None, at: object = None, fresh_labels: bool = False) -> np.ndarray:
        """Return each node's class. With a rare class this follows the chosen threshold, not the likeliest class.

        For sets of labels, return a column of 0 and 1 for each of ``classes_``, each by its own threshold.
        The rows and the keywords are those of `predict_proba`.
        """
        return answers.decided(*self._predicted(graph, rows, at, fresh_labels))

    @property
    def classes_(self) -> np.ndarray:
        """The class names: integers or booleans if the labels came so in an array or a DataFrame, and else text."""
        return typed_classes(self._target.names, self._run.model.schema)

    @property
    def _target(self) -> Classes | LabelSets:
        target = self._run.model.target
        assert isinstance(target, Classes | LabelSets)
        return target
