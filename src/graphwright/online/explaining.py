"""Explaining one prediction of a whole model, by taking away one feature or neighbour at a time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.special import expit, logit

from graphwright.base.errors import InputError
from graphwright.base.wording import counted, quote_list, quoted
from graphwright.models.ensemble import Model
from graphwright.online import answers
from graphwright.online.examples import Nodes
from graphwright.online.excerpt import Neighbour
from graphwright.online.explanation import Explanation
from graphwright.online.features import Feature
from graphwright.online.ranking import largest_effects
from graphwright.online.surroundings import Surroundings
from graphwright.tables.cells import cell_text
from graphwright.tables.names import Names
from graphwright.targets.classes import Classes
from graphwright.targets.numbers import Numbers
from graphwright.targets.target import Target

_SHOWN = 10
_AT_ONCE, _MOST_AT_ONCE = 24, 400  # features or neighbours, or groups of them
_CELLS_AT_ONCE = 2_000_000  # below which more features are tried at once
_NOTED_ERROR = 0.05  # of a probability, or of the labels' deviation
_LONGEST_VALUE = 200
_SURE = 1e-15


class _Outcome:
    """The one number that is explained: a class's or a label's probability, or the predicted number."""

    def __init__(self, target: Target, exact: np.ndarray, name: object) -> None:
        self._target, self.name, self.unit = target, None, 1.0
        self.prediction = answers.records(target, exact)[0]["prediction"]
        if isinstance(target, Numbers):
            if name is not None:
                raise InputError("the model predicts a number, so it has no outcomes.\nLeave out --outcome.")
            self.unit = target.deviation
        elif name is not None:
            if (name := cell_text(name)) not in target.texts:
                raise InputError(f"{quoted(name)} is not a label.\nPass --outcome one of {quote_list(target.texts)}.")
            self.name = name
        elif isinstance(self.prediction, str):
            self.name = self.prediction
        else:
            chances = dict(zip(target.texts, answers.probabilities(target, exact)[0], strict=True))
            self.name = max(self.prediction or chances, key=chances.__getitem__)
        self.value = float(self.of(exact)[0])

    def of(self, predictions: np.ndarray) -> np.ndarray:
        if isinstance(self._target, Numbers):
            return self._target.values(predictions)
        return answers.probabilities(self._target, predictions)[:, self._target.texts.index(self.name)]

    def effects(self, values: np.ndarray) -> np.ndarray:
        """Return how far the value falls in each copy of a patch but the first, which is unchanged.

        A patch may predict another value than the whole graph does, so its changes are applied to the exact value.
        """
        if isinstance(self._target, Numbers):
            return values[0] - values[1:]
        odds = logit(np.append(self.value, values).clip(_SURE, 1 - _SURE))
        return expit(odds[0]) - expit(odds[0] + (odds[2:] - odds[1]))


def explain(
    model: Model,
    nodes: Nodes,
    around: Sequence[Surroundings],
    row: int,
    time: float,
    exact: np.ndarray,
    outcome_name: object,
) -> Explanation:
    """Explain the prediction ``exact``, given the node's surroundings for each of the model's pipelines."""
    outcome, errors = _Outcome(model.target, exact, outcome_name), [0.0]

    def values_of(predictions: list[np.ndarray]) -> np.ndarray:
        values = outcome.of(model.combine(predictions))
        errors.append(abs(values[0] - outcome.value))
        return values

    def of_features(groups: list[list[Feature]]) -> np.ndarray:
        values = values_of([own.without_features([[], *groups]) for own in around])
        return outcome.effects(values[1:]).reshape(-1, 2).mean(1)

    def of_neighbours(groups: list[list[Neighbour]]) -> np.ndarray:
        return outcome.effects(values_of([own.without_neighbours([[], *groups]) for own in around]))

    features = list(dict.fromkeys(feature for own in around for feature in own.features))
    links = {neighbour: count for own in around for neighbour, count in own.neighbours.items()}
    at_once = int(np.clip(_CELLS_AT_ONCE // (2 * sum(own.size for own in around)), _AT_ONCE, _MOST_AT_ONCE))
    aggregates = _aggregates(model, around)
    return Explanation(
        id=str(nodes.graph.ids[row]),
        time=(str(nodes.written(np.array([time]))[0]) or None) if nodes.is_timed else None,
        prediction=outcome.prediction,
        outcome=outcome.name,
        value=outcome.value,
        features=[
            {"name": x.name, "of": x.of, "value": _value(x, nodes, row, aggregates), "effect": effect}
            for x, effect in largest_effects(features, of_features, at_once)[:_SHOWN]
        ],
        neighbours=[
            {"id": _id(x, nodes), "table": x.table, "links": links[x], "effect": effect}
            for x, effect in largest_effects(list(links), of_neighbours, _AT_ONCE)[:_SHOWN]
        ],
        notes=[
            *_notes(len(links), any(own.is_partial for own in around), max(errors), outcome.unit),
            *_threshold_notes(model.target, exact),
        ],
    )


def _aggregates(model: Model, around: Sequence[Surroundings]) -> dict[str, float]:
    found: dict[str, float] = {}
    for pipeline, own in zip(model.pipelines, around, strict=True):
        if pipeline.linked and own.aggregates is not None:
            found |= zip(pipeline.linked.aggregator.names, own.aggregates[0].tolist(), strict=True)
    return found


def _value(feature: Feature, nodes: Nodes, row: int, aggregates: Mapping[str, float]) -> Any:
    """Return a cell as it was written, or a number. A blank has none, and nor has what many rows hold."""
    columns = nodes.graph.features
    if feature.of == "tables":
        value = aggregates[feature.name]
    elif feature.of != "node":
        return None
    elif isinstance(columns, pd.DataFrame):
        name = Names(columns.columns, "the graph").find(feature.name)
        return cell_text(columns[name].iloc[row])[:_LONGEST_VALUE] or None
    else:
        cells = columns.tocsr() if scipy.sparse.issparse(columns) else columns
        value = float(cells[row, int(feature.name.removeprefix("feature "))])
    return value if np.isfinite(value) else None


def _id(neighbour: Neighbour, nodes: Nodes) -> str:
    is_node = neighbour.table not in nodes.database.tables or neighbour.table == nodes.database.main
    ids = nodes.graph.ids if is_node else nodes.database.tables[neighbour.table].ids
    return f"row {neighbour.row + 1}" if ids is None else str(ids[neighbour.row])


def _notes(n_neighbours: int, is_partial: bool, error: float, unit: float) -> list[str]:
    notes = []
    if is_partial:
        notes.append(f"The node has many links, and only {counted(n_neighbours, 'neighbour')} were examined.")
    if error > _NOTED_ERROR * unit:
        notes.append(
            f"The effects are approximate. On the part of the graph that was read, the value is off by {error:.2g}."
        )
    return notes


def _threshold_notes(target: Target, exact: np.ndarray) -> list[str]:
    """Give the threshold where, of two classes, the less likely one is predicted."""
    if not isinstance(target, Classes) or (positive := target.decision.positive) is None:
        return []
    if target.decide(exact)[0] == target.probabilities(exact)[0].argmax():
        return []
    name, threshold = quoted(target.texts[positive]), target.decision.threshold
    return [f"A node is called {name} above a probability of {threshold:.3f}."]
