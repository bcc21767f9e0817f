"""Scores, times and verdicts, as the terminal and the report word them."""

from typing import Any

METRIC_NAMES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "macro_f1": "macro-F1",
    "roc_auc": "ROC AUC",
    "average_precision": "average precision",
}
BASELINE_TITLES = {
    "without_graph": "Best without the graph",
    "local": "Training alone",
    "fedavg": "FedAvg",
    "darts": "FL+DARTS",
    "fedpub": "FED-PUB",
    "majority": "Always the commonest class",
}
REFITTED = "The score was measured before the refit: the saved {} then trained again on every label."
NO_TEST = "There are no test labels. Validation labels guided the choices, so this score is on the high side."


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def decimal(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def shown_score(metric: str, value: float | None) -> str:
    return percent(value) if "accuracy" in metric else decimal(value)


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def change(metric: str, difference: float) -> str:
    return f"{100 * difference + 0.0:+.1f} points" if "accuracy" in metric else f"{difference + 0.0:+.3f}"


def verdict_on_graph(metric: str, gain: dict[str, Any]) -> str:
    low, high = (change(metric, end).removesuffix(" points") for end in gain["interval"])
    verdicts = {"better": "helped", "tie": "made no clear difference, so it is a tie", "worse": "did harm"}
    return f"{verdicts[gain['verdict']]} ({change(metric, gain['difference'])}, 95% interval {low} to {high})"
