"""A model's predictions in the forms that users get."""

from typing import Any

import numpy as np

from graphwright.base.errors import InputError
from graphwright.graph.labels import typed_classes
from graphwright.models.ensemble import Model
from graphwright.targets.classes import Classes
from graphwright.targets.label_sets import LabelSets
from graphwright.targets.numbers import Numbers
from graphwright.targets.target import Target


def decided(model: Model, predictions: np.ndarray) -> np.ndarray:
    """Return each example's class, its number, or a column of 0 and 1 for each label."""
    target = model.target
    if isinstance(target, Numbers):
        return target.values(predictions)
    if isinstance(target, LabelSets):
        return target.in_users_order(target.decide(predictions)).astype(int)
    assert isinstance(target, Classes)
    return typed_classes(target.names, model.schema)[target.decide(predictions)]


def probabilities(target: Target, predictions: np.ndarray) -> np.ndarray:
    if not isinstance(target, Classes | LabelSets):
        raise InputError("the model predicts numbers, which have no probabilities.\nCall predict or predict_interval.")
    return target.probabilities(predictions)


def intervals(target: Target, predictions: np.ndarray) -> np.ndarray:
    if not isinstance(target, Numbers):
        raise InputError("the model predicts classes, which have no intervals.\nCall predict or predict_proba.")
    return np.column_stack(target.bounds(predictions))


def records(target: Target, predictions: np.ndarray) -> list[dict[str, Any]]:
    """Return each example's answer as JSON values. A class is text, and a set of labels a list."""
    if isinstance(target, Numbers):
        columns = target.output_columns(predictions)
        return [dict(zip(columns, row, strict=True)) for row in np.column_stack([*columns.values()]).tolist()]
    assert isinstance(target, Classes | LabelSets)
    names, chosen = np.array(target.names, object), target.decide(predictions)
    if isinstance(target, LabelSets):
        answers = [names[row].tolist() for row in target.in_users_order(chosen)]
    else:
        answers = names[chosen].tolist()
    return [
        {"prediction": answer, "probabilities": dict(zip(target.names, row, strict=True))}
        for answer, row in zip(answers, target.probabilities(predictions).tolist(), strict=True)
    ]
