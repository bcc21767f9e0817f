"""How well each label of a set is found, for results and reports."""

import numpy as np

from graphwright.base.records import record
from graphwright.targets.label_sets import LabelSets
from graphwright.targets.metrics import AVERAGE_PRECISION, ROC_AUC


@record
class LabelScores:
    """One label's figures. It has no threshold if it was not learned."""

    label: str
    nodes: int
    predicted: int
    precision: float | None
    recall: float | None
    average_precision: float | None
    roc_auc: float | None
    threshold: float | None


def per_label(target: LabelSets, y: np.ndarray, predictions: np.ndarray) -> list[LabelScores]:
    truth, decided = y > 0, target.decide(predictions)
    ranking = [target.label_scores(metric, y, predictions) for metric in (AVERAGE_PRECISION, ROC_AUC)]
    found = []
    for name, column in zip(target.names, np.argsort(target.positions), strict=True):
        true, predicted = int(truth[:, column].sum()), int(decided[:, column].sum())
        right = int((truth[:, column] & decided[:, column]).sum())
        precision, recall = (right / predicted if predicted else None), (right / true if true else None)
        average_precision, roc_auc = (None if np.isnan(x[column]) else float(x[column]) for x in ranking)
        threshold = target.rules[column].threshold if column < target.width else None
        found.append(LabelScores(name, true, predicted, precision, recall, average_precision, roc_auc, threshold))
    return found
