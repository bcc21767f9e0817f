"""Scores and remarks as the summaries word them."""

from typing import Any

from graphwright.cli.terminal import printable

METRIC_NAMES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "macro_f1": "macro-F1",
    "roc_auc": "ROC AUC",
    "average_precision": "average precision",
}
REFITTED = "The score was measured before the refit: the saved {} then trained again on every label."
NO_TEST = "There are no test labels. Validation labels guided the choices, so this score is on the high side."


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def decimal(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def shown_score(metric: str, value: float | None) -> str:
    return percent(value) if "accuracy" in metric else decimal(value)


def remarks_of(result: dict[str, Any]) -> list[str]:
    remarks = [*(f"Warning: {warning}" for warning in result["warnings"]), *result["notes"]]
    return ["", *map(printable, remarks)] if remarks else []


def verdict_on_graph(metric: str, gain: dict[str, Any]) -> str:
    shown = (lambda x: f"{100 * x:+.1f}") if "accuracy" in metric else (lambda x: f"{x:+.3f}")
    unit = " points" * ("accuracy" in metric)
    change = (
        f"{shown(gain['difference'])}{unit}, 95% interval {shown(gain['interval'][0])} to {shown(gain['interval'][1])}"
    )
    verdicts = {"better": "helped", "tie": "made no clear difference, so it is a tie", "worse": "did harm"}
    return f"{verdicts[gain['verdict']]} ({change})"
