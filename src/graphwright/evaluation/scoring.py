"""Final scoring: the only code that meets test labels."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from graphwright.graph.splits import Split
from graphwright.models.pipeline import Pipeline
from graphwright.targets.intervals import RESAMPLES, Z, from_bootstrap, wilson
from graphwright.targets.metrics import METRICS, Metric, confusion, micro_auc, score

_MOST_RESAMPLED = 5000  # nodes; a larger set's spread is scaled from a sample of this size
_TOP_SHARES = (0.01, 0.05, 0.1)


def all_scores(model: Pipeline, labels: np.ndarray, probabilities: np.ndarray) -> dict[str, float] | None:
    """Return every metric that these labels define, or None if there are none."""
    predicted = model.decide(probabilities)
    scores = {str(metric): score(metric, labels, probabilities, predicted, model.positive) for metric in METRICS}
    scores["micro_auc"] = micro_auc(labels, probabilities)
    return {name: value for name, value in scores.items() if value is not None} or None


def interval(model: Pipeline, metric: Metric, labels: np.ndarray, probabilities: np.ndarray) -> list[float] | None:
    """Return a 95% interval for the score on other nodes like these: Wilson's for accuracy, else by bootstrap."""
    predicted = model.decide(probabilities)
    value = score(metric, labels, probabilities, predicted, model.positive)
    if value is None or metric == "accuracy":
        return None if value is None else wilson(value, len(labels))
    size = min(len(labels), _MOST_RESAMPLED)
    samples = np.random.default_rng(0).integers(0, len(labels), (RESAMPLES, size))
    scores = [score(metric, labels[rows], probabilities[rows], predicted[rows], model.positive) for rows in samples]
    return from_bootstrap(metric, value, scores, np.bincount(labels), math.sqrt(size / len(labels)))


def gain(metric: Metric, labels: np.ndarray, *sides: tuple[Pipeline, np.ndarray]) -> dict[str, Any] | None:
    """Compare two models, each with its probabilities, on the same nodes. It is a tie if the 95% interval holds 0."""
    decided = [(likely, model.decide(likely), model.positive) for model, likely in sides]

    def difference(rows: Any) -> float | None:
        first, second = (
            score(metric, labels[rows], p[rows], chosen[rows], positive) for p, chosen, positive in decided
        )
        return None if first is None or second is None else first - second

    if (value := difference(slice(None))) is None:
        return None
    size = min(len(labels), _MOST_RESAMPLED)
    samples = map(difference, np.random.default_rng(0).integers(0, len(labels), (RESAMPLES, size)))
    half = Z * float(np.std([x for x in samples if x is not None])) * math.sqrt(size / len(labels))
    verdict = "tie" if abs(value) <= half else "better" if value > 0 else "worse"
    return {"difference": value, "interval": [max(-1.0, value - half), min(1.0, value + half)], "verdict": verdict}


def majority_scores(model: Pipeline, labels: np.ndarray, split: Split) -> dict[str, Any]:
    """Return the scores of always naming the commonest training class."""
    counts = np.bincount(labels[split.train], minlength=len(model.classes))
    plain = replace(model, decision=replace(model.decision, factors=(1.0,) * len(model.learned)))
    parts = {"validation": labels[split.validation], "test": labels[split.test]}
    return {name: all_scores(plain, x, np.tile(counts / counts.sum(), (len(x), 1))) for name, x in parts.items()}


def _per_class(model: Pipeline, labels: np.ndarray, probabilities: np.ndarray) -> list[dict[str, Any]]:
    counts = confusion(labels, model.decide(probabilities), len(model.classes))
    columns = counts.diagonal().tolist(), counts.sum(1).tolist(), counts.sum(0).tolist()
    return [
        {
            "class": name,
            "nodes": true,
            "predicted": predicted,
            "precision": right / predicted if predicted else None,
            "recall": right / true if true else None,
        }
        for name, right, true, predicted in zip(model.classes, *columns, strict=True)
    ]


def _top_ranked(name: str, is_class: np.ndarray, scores: np.ndarray) -> list[dict[str, Any]]:
    hits = np.cumsum(is_class[np.argsort(-scores, kind="stable")]).tolist()
    sizes = sorted({math.ceil(share * len(hits)) for share in _TOP_SHARES} | {hits[-1]}) if hits[-1] else []
    return [{"class": name, "top": k, "precision": hits[k - 1] / k, "recall": hits[k - 1] / hits[-1]} for k in sizes]


def assess(
    model: Pipeline, probabilities: np.ndarray, labels: np.ndarray, split: Split, metric: Metric
) -> dict[str, Any]:
    """Return the scores part of ``result.json``. Details are of the test nodes if there are any."""
    parts = {"validation": split.validation, "test": split.test}
    on = "test" if len(split.test) else "validation"
    true, likely = labels[parts[on]], probabilities[parts[on]]
    counts = np.bincount(labels[split.train], minlength=len(model.classes))
    details = None
    if len(true):
        rarest = min(model.learned, key=lambda c: counts[c] or math.inf) if model.positive is None else model.positive
        details = {
            "on": on,
            "interval": interval(model, metric, true, likely),
            "majority_accuracy": float(np.mean(true == counts.argmax())) if counts.any() else None,
            "per_class": _per_class(model, true, likely),
            "top_ranked": _top_ranked(model.classes[rarest], true == rarest, likely[:, rarest]),
        }
    return {
        "metric": metric,
        "scores": {name: all_scores(model, labels[rows], probabilities[rows]) for name, rows in parts.items()},
        "nodes": {"all": len(labels), "train": len(split.train), **{name: len(rows) for name, rows in parts.items()}},
        "positive_class": None if model.positive is None else model.classes[model.positive],
        "threshold": model.decision.threshold,
        "details": details,
    }
