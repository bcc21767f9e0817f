"""A model of several pipelines, such as a site's own beside the federated one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from graphwright.models.model import Encodings
from graphwright.models.pipeline import Pipeline
from graphwright.tables.schema import Schema
from graphwright.targets.target import Target


@dataclass(frozen=True)
class Ensemble:
    """The weighted mean of pipelines. Each has an encoder of its own, and may have learned only some of the classes."""

    weights: tuple[float, ...]
    pipelines: tuple[Pipeline, ...]
    target: Target

    @property
    def schema(self) -> Schema:
        return self.pipelines[0].schema

    @property
    def heaviest(self) -> Pipeline:
        return self.pipelines[int(np.argmax(self.weights))]

    def predict(self, graph: Encodings, nodes: np.ndarray | None = None) -> np.ndarray:
        return self.combine([pipeline.predict(graph, nodes) for pipeline in self.pipelines])

    def combine(self, predictions: Sequence[np.ndarray]) -> np.ndarray:
        """Return the mean of the pipelines' predictions."""
        parts = zip(self.weights, self.pipelines, predictions, strict=True)
        return np.asarray(sum(weight * self.target.adopt(pipeline.target, x) for weight, pipeline, x in parts))


Model = Pipeline | Ensemble
