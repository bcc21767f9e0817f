"""What the commands print at the end, in words that a newcomer can read."""

from pathlib import Path
from typing import Any

from graphwright.base.wording import counted
from graphwright.cli.terminal import printable, remarks_of, table
from graphwright.report.phrases import (
    FLATTERED,
    METRIC_NAMES,
    NO_TEST,
    REFITTED,
    amount,
    baseline_title,
    coverage,
    decimal,
    duration,
    how_validated,
    is_dominated,
    is_ranking,
    leaders,
    of_class,
    percent,
    period,
    scored_examples,
    scores_beside_training,
    shown_score,
    unseen_labels,
    verdict_on_evaluation,
    verdict_on_gain,
)

_MOST_CLASSES = 12  # shown in a table
_ANSWERS = {
    "classification": "a class and probabilities",
    "multilabel": "the labels and their probabilities",
    "regression": "a number and its 90% interval",
}


def fitted(result: dict[str, Any], out: Path) -> str:
    metric, details, task = result["metric"], result["details"], result.get("task", "classification")
    scores = result["scores"][details["on"]]
    headline = f"{METRIC_NAMES[metric]} {shown_score(metric, scores.get(metric))}{of_class(result)}"
    headline += f" on {scored_examples(result, details['on'])}"
    if metric not in scores:
        alike = "are all of one class" if task == "classification" else "all have the same label"
        headline = f"{METRIC_NAMES[metric]} is undefined, as the {details['on']} nodes {alike}"
    if details["interval"]:
        headline += " (95% interval {} to {})".format(*(shown_score(metric, end) for end in details["interval"]))
    searched = f"{counted(result['trials'], 'trial')} " * (result.get("trials", 0) > 1)
    facts = [
        ("Method", f"{result['method']}, {searched}in {duration(result['seconds']['total'])}"),
        *_model(result),
        ("Score", headline),
        ("To compare", _no_skill(result)),
        *_without_graph(result),
    ]
    if periods := result.get("periods"):
        facts.append(("Learned from", f"{period(periods['train'])}, and validated on {period(periods['validation'])}"))
    if task == "regression":
        errors = f"MAE {amount(scores['mae'])}, RMSE {amount(scores['rmse'])}"
        facts += [("Errors", errors), ("Intervals", coverage(details))]
    lines = ["", *table(facts, 2)]
    if details["on"] != "test":
        lines += ["", NO_TEST]
    if result.get("folds"):
        lines += ["", how_validated(result)]
    if result["refitted"]:
        lines += ["", REFITTED.format("model was")]
    if task == "multilabel":
        lines += _by_label(details)
    elif task == "classification" and (metric != "accuracy" or is_dominated(details)):
        lines += _by_class(details) + _on_the_rule(result)
    files = [
        (out / "predictions.csv", f"{_ANSWERS[task]} for every {'example' if periods else 'node'}"),
        (out / "held_out.csv", "the predictions behind the score, with their labels"),
        (out / "report.html", "what was found, and where it is right and wrong"),
        (out / "result.json", "all scores and times"),
    ]
    reuse = f"To predict another graph: graphwright predict {out} GRAPH --out FILE"
    return "\n".join([*lines, *remarks_of(result), "", *table(files, 2), "", reuse])


def evaluated(figures: dict[str, Any]) -> str:
    metric, details = figures["metric"], figures["details"]
    score, floor = (shown_score(metric, figures[key].get(metric)) for key in ("scores", "majority"))
    lines = [
        "",
        f"{METRIC_NAMES[metric]} {score}{of_class(figures)} on {unseen_labels(figures)}.",
        f"{verdict_on_evaluation(figures)} {baseline_title('majority', figures)} scores {floor}.",
    ]
    if figures["left_out"]:
        lines.append(f"Left out: {counted(figures['left_out'], 'label')} that the model has seen.")
    lines += ["", *table([("", "here", "95% interval", "at training"), *scores_beside_training(figures)])]
    if figures["task"] == "regression":
        lines += ["", coverage(details) + "."]
    elif figures["task"] == "multilabel":
        lines += _by_label(details)
    else:
        lines += _by_class(details, with_ranks=metric != "accuracy" or is_dominated(details))
    return "\n".join([*lines, *remarks_of(figures)])


def _model(result: dict[str, Any]) -> list[tuple[str, str]]:
    members = result.get("members", ())
    if len(members) < 2:
        return [("Model", result["architecture"])]
    rows = [("", f"{share:4.0%}  {name}") for name, share in leaders(result)]
    return [("Model", f"an ensemble of {len(members)}, led by"), *rows]


def _no_skill(result: dict[str, Any]) -> str:
    """Return what a model that has learned nothing scores, in the run's own metric."""
    metric, details = result["metric"], result["details"]
    floor = (result.get("baselines", {}).get("majority", {}).get(details["on"]) or {}).get(metric)
    if "majority_accuracy" not in details:
        return f"{baseline_title('majority', result).lower()} scores {shown_score(metric, floor)}"
    if metric == "accuracy" or floor is None:
        return f"always naming the commonest class has an accuracy of {percent(details['majority_accuracy'])}"
    how = "ranking the nodes at random" if is_ranking(metric) else "always naming the commonest class"
    return f"{how} scores {shown_score(metric, floor)}"


def _without_graph(result: dict[str, Any]) -> list[tuple[str, str]]:
    metric, gain = result["metric"], result.get("gain_from_graph")
    if not gain:
        return []
    alone = shown_score(metric, result["baselines"]["without_graph"][result["details"]["on"]][metric])
    return [("", f"the best model without the graph scores {alone}"), ("The graph", verdict_on_gain(metric, gain))]


def _by_label(details: dict[str, Any]) -> list[str]:
    commonest = sorted(details["per_label"], key=lambda row: -row["nodes"])
    rows = [
        (x["label"], f"{x['nodes']:,}", decimal(x["average_precision"]), percent(x["precision"]), percent(x["recall"]))
        for x in commonest[:_MOST_CLASSES]
    ]
    title = "label" if len(commonest) <= _MOST_CLASSES else "commonest labels"
    return ["", *table([(title, "nodes", "average precision", "precision", "recall"), *rows])]


def _by_class(details: dict[str, Any], with_ranks: bool = True) -> list[str]:
    rarest = sorted((row for row in details["per_class"] if row["nodes"]), key=lambda row: row["nodes"])
    rows = [(row["class"], f"{row['nodes']:,}", percent(row["precision"]), percent(row["recall"])) for row in rarest]
    title = "class" if len(rows) <= _MOST_CLASSES else "rarest classes"
    lines = ["", *table([(title, "nodes", "precision", "recall"), *rows[:_MOST_CLASSES]])]
    if with_ranks and (top := details["top_ranked"]):
        ranks = [(f"top {row['top']:,}", percent(row["precision"]), percent(row["recall"])) for row in top]
        lines += ["", *table([(f'ranked as "{top[0]["class"]}"', "precision", "recall"), *ranks])]
    return lines


def _on_the_rule(result: dict[str, Any]) -> list[str]:
    if result["metric"] == "accuracy":
        return ["", FLATTERED]
    if result["threshold"] is not None:
        name, threshold = printable(result["positive_class"]), result["threshold"]
        return ["", f'A node is called "{name}" above a probability of {threshold:.3f}, chosen on validation nodes.']
    return []
