"""Scores, times and verdicts, as the terminal and the report word them."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from graphwright.base.wording import counted

METRIC_NAMES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "macro_f1": "macro-F1",
    "roc_auc": "ROC AUC",
    "average_precision": "average precision",
    "r2": "R²",
    "rmse": "RMSE",
    "mae": "MAE",
}
_ERRORS = ("rmse", "mae")  # which are in the labels' unit, and of which less is better
METRIC_MEANINGS = {
    "balanced_accuracy": "Balanced accuracy is the share of a class's nodes that are found, averaged over the classes.",
    "macro_f1": "Macro-F1 weighs precision and recall alike, and averages over the classes. 1 is perfect.",
    "roc_auc": "ROC AUC is the chance that a node of a class is ranked above one outside it. Guessing scores 0.5.",
    "average_precision": "Average precision tells how well a class's nodes are ranked first. 1 is perfect, and "
    "guessing scores the class's share of the nodes.",
    "r2": "R² is the share of the labels' variance that the model explains. 1 is perfect, and their mean scores 0.",
    "rmse": "RMSE is the root of the mean squared error, in the labels' unit. Less is better.",
    "mae": "MAE is the mean absolute error, in the labels' unit. Less is better.",
}
MEAN_OVER_LABELS = "Each label is scored as a class of its own, and the score is the mean over the labels."
BASELINE_TITLES = {
    "without_graph": "Best without the graph",
    "local": "Training alone",
    "fedavg": "FedAvg",
    "darts": "FL+DARTS",
    "fedpub": "FED-PUB",
    "flagnns": "FLAGNNS",
    "fedsage": "FedSage+",
    "majority": "Always the commonest class",
}
REFITTED = (
    "The score was measured before the refit: the saved {} then trained again on every label, as far as time allowed."
)
FLATTERED = (
    "One class holds most of the labels, so accuracy flatters any model. --metric macro_f1 weighs the others too."
)
NO_TEST = "There are no test labels. Validation labels guided the choices, so this score is on the high side."


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def decimal(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def amount(value: float | None) -> str:
    """Write a number of any size with about four digits."""
    if value is None:
        return "-"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value + 0.0:.4g}"


def signed(metric: str, value: Any) -> Any:
    """Turn a score into one of which more is better, or back."""
    return -value if metric in _ERRORS and value is not None else value


def bar_length(result: Mapping[str, Any], part: str, value: float | None) -> float:
    """Return a score as a share of a full bar. That stands for 1, or for the largest error among the models."""
    metric = result["metric"]
    others = [(x[part] or {}).get(metric, 0) for x in (result["scores"], *result.get("baselines", {}).values())]
    return (value or 0) / (max(others) or 1) if metric in _ERRORS else value or 0


def shown_score(metric: str, value: float | None) -> str:
    if metric in _ERRORS:
        return amount(value)
    return percent(value) if "accuracy" in metric else decimal(value)


def is_ranking(metric: str) -> bool:
    from graphwright.targets.metrics import RANKING  # numpy would slow down --help

    return metric in RANKING


def is_dominated(details: Mapping[str, Any]) -> bool:
    """Whether naming the commonest class alone is so accurate that accuracy hides how the others are found."""
    from graphwright.targets.classes import DOMINANT

    return (details.get("majority_accuracy") or 0) > DOMINANT


def of_class(result: Mapping[str, Any]) -> str:
    """Name the class that a ranking metric is of, if it is of one."""
    name = result.get("positive_class")
    return f' for "{name}"' if name is not None and is_ranking(result["metric"]) else ""


def baseline_title(name: str, result: Mapping[str, Any]) -> str:
    if name != "majority":
        return BASELINE_TITLES[name]
    if result.get("task") == "regression":
        return f"Always the {'median' if result['metric'] == 'mae' else 'mean'}"
    if is_ranking(result["metric"]):
        return "Ranking at random"
    return "Always the labels that most nodes have" if result.get("task") == "multilabel" else BASELINE_TITLES[name]


def coverage(details: Mapping[str, Any]) -> str:
    """Return a clause on the intervals of predicted numbers."""
    return (
        f"{percent(details['coverage'])} of the {details['on']} labels lie in their 90% intervals, which are "
        f"{amount(details['width'])} wide on average"
    )


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def change(metric: str, difference: float) -> str:
    if metric in _ERRORS:
        return "+" * (difference >= 0) + amount(difference)
    return f"{100 * difference + 0.0:+.1f} points" if "accuracy" in metric else f"{difference + 0.0:+.3f}"


def interval_of(metric: str, gain: dict[str, Any]) -> str:
    low, high = (change(metric, end).removesuffix(" points") for end in gain["interval"])
    return f"{low} to {high}"


def verdict_on_gain(metric: str, gain: dict[str, Any]) -> str:
    verdicts = {"better": "helped", "tie": "made no clear difference, so it is a tie", "worse": "did harm"}
    return (
        f"{verdicts[gain['verdict']]} ({change(metric, gain['difference'])}, 95% interval {interval_of(metric, gain)})"
    )


def scored_examples(result: Mapping[str, Any], part: str) -> str:
    """Return, say, "229 test nodes", or "229 test examples from 2024-05-01 to 2024-06-01"."""
    count, periods = result["nodes"][part], result.get("periods")
    if not periods:
        return counted(count, f"{part} node")
    return (
        f"{counted(count, f'{part} example')} {'from' if len(set(periods[part])) > 1 else 'at'} {period(periods[part])}"
    )


def unseen_labels(evaluated: Mapping[str, Any]) -> str:
    when = f" of {period(evaluated['period'])}" if evaluated["period"] else ""
    return counted(evaluated["scored"], "unseen label") + when


def scores_beside_training(evaluated: Mapping[str, Any]) -> list[tuple[str, str, str, str]]:
    """Return each metric with its score, its interval and its score at training, the model's own first."""
    then, rows = (evaluated["at_training"] or {}).get("scores") or {}, []
    for metric in sorted(evaluated["intervals"], key=lambda metric: metric != evaluated["metric"]):
        ends = " to ".join(shown_score(metric, end) for end in evaluated["intervals"][metric])
        now, before = (shown_score(metric, scores.get(metric)) for scores in (evaluated["scores"], then))
        rows.append((METRIC_NAMES[metric], now, ends, before))
    return rows


def verdict_on_evaluation(evaluated: Mapping[str, Any]) -> str:
    """Call a change only if the 95% interval of the difference leaves out zero (Newcombe's square-and-add rule)."""
    metric, then = evaluated["metric"], evaluated["at_training"]
    if not then or not then["interval"] or metric not in evaluated["intervals"]:
        return "There are not two scores to compare."
    now, before = evaluated["scores"][metric], then["scores"][metric]
    (low, high), (low_before, high_before) = evaluated["intervals"][metric], then["interval"]
    if now < before:
        margin = math.hypot(high - now, before - low_before)
    else:
        margin = math.hypot(now - low, high_before - before)
    ends = " to ".join(shown_score(metric, end) for end in then["interval"])
    at_training = f"its score at training, {shown_score(metric, before)} ({ends})"
    if abs(now - before) <= margin:
        return f"That cannot be told from {at_training}."
    return f"That is {'better' if signed(metric, now - before) > 0 else 'worse'} than {at_training}."


def period(ends: Sequence[str]) -> str:
    return " to ".join(dict.fromkeys(ends))


def how_validated(result: Mapping[str, Any]) -> str:
    """Return a sentence on a cross-validated search."""
    labels = result["nodes"]["train"] + result["nodes"]["validation"]
    return f"As the labels are few, trials were cross-validated in {result['folds']} folds of {labels:,} nodes in all."


def leaders(result: Mapping[str, Any]) -> list[tuple[str, float]]:
    """Return the three designs with the most weight in an ensemble. Members may differ in their settings alone."""
    shares = Counter[str]()
    for member in result["members"]:
        shares[member["architecture"]] += member["weight"]
    return [*shares.most_common(3)]


def own_share(result: Mapping[str, Any]) -> str:
    """Return a sentence on the part of a site's own model in its result."""
    if not (weight := result.get("local_weight")):
        return "The site's own model added nothing, and is left out."
    return f"The site's own model has {weight:.0%} of the weight, and the federated networks the rest."


NO_POOLED_SCORES = "No score leaves a site under differential privacy. Each site builds its model after it has left."
MEAN_SCORES = (
    "The pooled scores are means over the sites. They are exact, and outside the guarantee: this process holds every "
    "site, and read them without the coordinator."
)


def protection(privacy: Mapping[str, Any]) -> str:
    """Return sentences on what the coordinator saw of a federation, or of one site."""
    groups = privacy["groups"]
    over = f"{len(groups[0])} sites" if len(groups) == 1 else f"{len(groups)} groups of sites"
    sentences = [f"The coordinator saw only sums over {over}."]
    if privacy["epsilon"] is not None:
        budget = f"ε {privacy['epsilon']:g} and δ {privacy['delta']:g}"
        sentences.append(f"Each site's part has differential privacy for each node, at {budget}.")
    if privacy["spent"] is not None:
        in_all = privacy["spent_in_all_runs"]
        sentences.append(f"This site spent ε {privacy['spent']:.3g} in this run.")
        sentences += [f"Its ledger holds {in_all:.3g} for all runs."] if in_all and in_all > privacy["spent"] else []
    return " ".join(sentences)


def by_site(architectures: Sequence[str]) -> Sequence[str]:
    """Return each site's architecture, or one line if all have the same."""
    return [f"all sites: {architectures[0]}"] if len(set(architectures)) == 1 < len(architectures) else architectures


def sources(result: Mapping[str, Any]) -> str:
    return ", ".join(f"{count} by {origin}" for origin, count in result["origins"].items()) or "none"


def verdict_on_federation(result: Mapping[str, Any], part: str) -> str:
    """Name the baselines that the result does not beat, if any."""
    metric = result["metric"]

    def merit(scores: Mapping[str, Any]) -> float:
        value = (scores[part] or {}).get(metric)
        return -math.inf if value is None else signed(metric, value)

    baselines, own = result["baselines"].items(), merit(result["scores"])
    level = [baseline_title(name, result) for name, scores in baselines if merit(scores) >= own]
    return f"Pooled, the result is no better than: {', '.join(level)}." if level else ""
