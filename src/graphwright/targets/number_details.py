"""Where a model of numbers is right and wrong, for results and reports."""

from typing import Any

import numpy as np

from graphwright.graph.strata import quantile_cuts
from graphwright.targets.class_details import DEGREES
from graphwright.targets.numbers import Numbers

_MOST_POINTS = 800
_BARS, _GROUPS = 21, 5


def errors_of_numbers(target: Numbers, y: np.ndarray, predictions: np.ndarray, degrees: np.ndarray) -> dict[str, Any]:
    """Return some pairs of label and prediction, a histogram of the residuals, and the errors by group."""
    true, predicted = target.transform.inverse(y), target.values(predictions)
    residuals, covered = true - predicted, target.covers(y, predictions)
    lower, upper = target.bounds(predictions)

    def by(groups: np.ndarray, names: list[str]) -> list[dict[str, Any]]:
        return [
            {
                "group": name,
                "nodes": int(own.sum()),
                "mae": float(np.abs(residuals[own]).mean()),
                "coverage": float(covered[own].mean()),
                "width": float((upper - lower)[own].mean()),
            }
            for k, name in enumerate(names)
            if (own := groups == k).any()
        ]

    reach = float(np.quantile(np.abs(residuals), 0.99)) or 1.0
    counts, _ = np.histogram(residuals.clip(-reach, reach), _BARS, (-reach, reach))
    shown = np.sort(np.random.default_rng(0).permutation(len(y))[:_MOST_POINTS])
    fifths = np.searchsorted(quantile_cuts(predicted, _GROUPS), predicted)
    return {
        "points": [[float(f"{true[k]:.10g}"), float(f"{predicted[k]:.10g}"), bool(covered[k])] for k in shown],
        "residuals": {"reach": reach, "counts": counts.tolist(), "mean": float(residuals.mean())},
        "by_degree": by(np.searchsorted([*DEGREES.values()], degrees, side="right") - 1, [*DEGREES]),
        "by_prediction": by(fifths, ["lowest fifth", "second", "third", "fourth", "highest fifth"]),
    }
