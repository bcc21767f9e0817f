"""A fitted model with one graph prepared, for questions about single nodes."""

import warnings
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from graphwright.evaluation.shift import Profile
from graphwright.graph.graph import Graph
from graphwright.models.ensemble import Model
from graphwright.online import answers
from graphwright.online.access import HOST, PORT, check_serving
from graphwright.online.explanation import Explanation
from graphwright.online.predictor import Predictor
from graphwright.readers.arrays import check_graph
from graphwright.search.options import Options


class Scorer:
    """Predicts and explains single nodes of the graph that it was made for. Threads may share it.

    A fitted estimator's ``scorer(graph)`` makes one.

    ``nodes`` is a list, in which each entry is an id of the graph or a new node. A new node is a dict of its ``id``,
    its ``columns`` and its ``edges`` or, for linked tables, its ``rows`` by table. It is not kept.

    ``at`` is the time at which to predict, for a model with times. By default that is an event's own time, and for any
    other node the latest time in the graph.

    Examples:
        ```python
        scorer = model.scorer(graph)
        scorer.predict_proba(["A-17", "A-18"])
        scorer.predict_proba([{"columns": {"region": "east", "age_days": 12}, "edges": [{"target": "A-17"}]}])
        scorer.explain("A-17").save("why.html")
        ```
    """

    def __init__(
        self, model: Model, graph: Graph, options: Options, profile: Profile | None = None, fresh_labels: bool = False
    ) -> None:
        check_graph(graph)
        self._predictor = Predictor(model, graph, options, profile, fresh_labels)
        for warning in self._predictor.warnings:
            warnings.warn(warning, stacklevel=3)

    def __repr__(self) -> str:
        return f"Scorer(nodes={self._predictor.nodes.graph.n_nodes}, task={self._predictor.model.target.task!r})"

    def predict(self, nodes: Iterable[object], *, at: object = None) -> np.ndarray:
        """Return each node's class, its number, or a column of 0 and 1 for each label, as the estimator does."""
        return answers.decided(self._predictor.model, self._values(nodes, at))

    def predict_proba(self, nodes: Iterable[object], *, at: object = None) -> np.ndarray:
        """Return a row of probabilities for each node, in the order of the estimator's ``classes_``."""
        return answers.probabilities(self._predictor.model.target, self._values(nodes, at))

    def predict_interval(self, nodes: Iterable[object], *, at: object = None) -> np.ndarray:
        """Return the lower and the upper end of the 90% interval of each node's number."""
        return answers.intervals(self._predictor.model.target, self._values(nodes, at))

    def _values(self, nodes: Iterable[object], at: object) -> np.ndarray:
        is_one = isinstance(nodes, str | Mapping) or not isinstance(nodes, Iterable)
        predictions = self._predictor.predict([nodes] if is_one else list(nodes), at)
        for warning in predictions.warnings:
            warnings.warn(warning, stacklevel=3)
        return predictions.values

    def explain(self, node: object, *, at: object = None, outcome: object = None) -> Explanation:
        """Return the features and the neighbours that moved the prediction of a node of the graph most.

        Args:
            node: Its id. A new node cannot be explained.
            at: The time at which to explain it.
            outcome: The class or the label whose probability to explain. By default, the predicted one.
        """
        explanation, raised = self._predictor.explain(node, at, outcome)
        for warning in raised:
            warnings.warn(warning, stacklevel=2)
        return explanation

    def serve(
        self,
        *,
        host: str = HOST,
        port: int = PORT,
        token: str | None = None,
        log: Callable[[str], None] = lambda message: None,
    ) -> None:
        """Answer over HTTP until Ctrl-C. This needs the extra ``serve``.

        Args:
            host: The address to listen on: 127.0.0.1.
            port: With 0, any free one.
            token: What requests must carry as ``Authorization: Bearer``. A ``host`` that others can reach needs one.
            log: Called with the address, once it takes requests.
        """
        check_serving(host, token)
        from graphwright.online.server import serve

        serve(self._predictor, host, port, token, log)
