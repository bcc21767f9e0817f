"""What the commands print at the end, in words that a newcomer can read."""

import textwrap
from pathlib import Path
from typing import Any

from graphwright.cli.terminal import duration, printable, table
from graphwright.data.wording import counted

_METRICS = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "macro_f1": "macro-F1",
    "roc_auc": "ROC AUC",
    "average_precision": "average precision",
}
_BASELINES = {"local": "alone", "fedavg": "FedAvg", "darts": "FL+DARTS", "fedpub": "FED-PUB", "majority": "majority"}
_MOST_CLASSES = 12  # shown in a table
_REFITTED = "The score was measured before the refit: the saved {} then trained again on every label."
_NO_TEST = "There are no test labels. Validation labels guided the choices, so this score is on the high side."


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _score(metric: str, value: float | None) -> str:
    return _percent(value) if "accuracy" in metric else _number(value)


def _remarks(result: dict[str, Any]) -> list[str]:
    remarks = [*(f"Warning: {warning}" for warning in result["warnings"]), *result["notes"]]
    return ["", *map(printable, remarks)] if remarks else []


def fitted(result: dict[str, Any], out: Path) -> str:
    metric, details = result["metric"], result["details"]
    scores, nodes = result["scores"][details["on"]], result["nodes"][details["on"]]
    headline = f"{_METRICS[metric]} {_score(metric, scores.get(metric))} on {counted(nodes, details['on'] + ' node')}"
    if metric not in scores:
        headline = f"{_METRICS[metric]} is undefined, as the {details['on']} nodes are all of one class"
    if details["interval"]:
        headline += " (95% interval {} to {})".format(*(_score(metric, end) for end in details["interval"]))
    accuracy, majority = _percent(scores["accuracy"]), _percent(details["majority_accuracy"])
    floor = f"always naming the commonest class has an accuracy of {majority}"
    facts = [
        ("Method", f"{result['method']}, in {duration(result['seconds']['total'])}"),
        ("Graph layers", result["architecture"]),
        ("Score", headline),
        ("To compare", floor if metric == "accuracy" else f"{floor}, and this model {accuracy}"),
    ]
    lines = ["", *table(facts, 2)]
    if details["on"] != "test":
        lines += ["", _NO_TEST]
    if result["refitted"]:
        lines += ["", _REFITTED.format("model was")]
    if metric != "accuracy":
        lines += _by_class(result)
    files = [
        (out / "predictions.csv", "a class and probabilities for every node"),
        (out / "result.json", "all scores and times"),
    ]
    reuse = f"To label another graph: graphwright predict {out} GRAPH --out FILE"
    return "\n".join([*lines, *_remarks(result), "", *table(files, 2), "", reuse])


def _by_class(result: dict[str, Any]) -> list[str]:
    details = result["details"]
    rarest = sorted((row for row in details["per_class"] if row["nodes"]), key=lambda row: row["nodes"])
    rows = [(row["class"], f"{row['nodes']:,}", _percent(row["precision"]), _percent(row["recall"])) for row in rarest]
    title = "class" if len(rows) <= _MOST_CLASSES else "rarest classes"
    lines = ["", *table([(title, "nodes", "precision", "recall"), *rows[:_MOST_CLASSES]])]
    if top := details["top_ranked"]:
        ranks = [(f"top {row['top']:,}", _percent(row["precision"]), _percent(row["recall"])) for row in top]
        lines += ["", *table([(f'ranked as "{top[0]["class"]}"', "precision", "recall"), *ranks])]
    if result["threshold"] is not None:
        name, threshold = printable(result["positive_class"]), result["threshold"]
        lines += ["", f'A node is called "{name}" above a probability of {threshold:.3f}, chosen on validation nodes.']
    return lines


def federated(result: dict[str, Any], out: Path) -> str:
    metric, part = result["metric"], "test" if result["scores"]["test"] else "validation"
    sites, baselines = result["sites"], [name for name in _BASELINES if name in result["baselines"]]

    def row(name: str, nodes: str, found: dict[str, Any], part: str) -> list[str]:
        own, *others = (scores.get(part) or {} for scores in (found["scores"], *map(found["baselines"].get, baselines)))
        return [name, nodes, *(_score(metric, x.get(metric)) for x in (own, *others)), _number(own.get("roc_auc"))]

    rows = [["site", f"{part} nodes", "Graphwright", *map(_BASELINES.__getitem__, baselines), "Graphwright's ROC AUC"]]
    rows += [row(name, f"{site['nodes'][part]:,}", site, part) for name, site in sites.items()]
    rows.append(row("pooled", f"{sum(site['nodes'][part] for site in sites.values()):,}", result, part))
    if result["scores"].get("whole_graph"):
        rows.append(row("whole graph", "", result, "whole_graph"))
    origins = ", ".join(f"{count} by {origin}" for origin, count in result["origins"].items()) or "none"
    facts = [
        ("Method", f"PFGNAS with the {result['controller']} controller, in {duration(result['seconds']['total'])}"),
        ("Candidates", origins),
        ("Sent", f"{sum(result['bytes'].values()) / 1e6:,.1f} MB between the sites and the coordinator"),
    ]
    lines = ["", *table(facts, 2), "", *_designs(result), "", f"Each site's {_METRICS[metric]}, beside the baselines:"]
    lines += [*table(rows), ""]

    pooled = (result["scores"][part] or {}).get(metric, 0)
    if level := [name for name in baselines if (result["baselines"][name][part] or {}).get(metric, 0) >= pooled]:
        lines.append(f"Pooled, the result is no better than: {', '.join(map(_BASELINES.__getitem__, level))}.")
    if result["accuracy_interval"] and metric == "accuracy":
        lines.append(
            "The pooled accuracy's 95% interval is {} to {}.".format(*map(_percent, result["accuracy_interval"]))
        )
    if part != "test":
        lines.append(_NO_TEST)
    if result["refitted"]:
        lines.append(_REFITTED.format("models were"))
    where = f"Each site's model and predictions.csv are in {out / 'sites'}, and all scores in {out / 'result.json'}."
    return "\n".join([*lines, *_remarks(result), "", where])


def _designs(result: dict[str, Any]) -> list[str]:
    chosen, rows = result["chosen"], []
    for number, network in enumerate(chosen, 1):
        users: dict[str, list[str]] = {}
        for site, design in zip(result["sites"], network["architectures"], strict=True):
            users.setdefault(design, []).append(site)
        for k, (design, sites) in enumerate(users.items()):
            title = "" if k else f"{number}. {network['origin']}"
            rows.append((title, "all sites" if len(users) == 1 else textwrap.shorten(", ".join(sites), 40), design))
    title = (
        "The best network:"
        if len(chosen) == 1
        else f"Each site's model is the mean of the {len(chosen)} best networks:"
    )
    tuned = [name for name, site in result["sites"].items() if site["fine_tuned"]]
    return [
        title,
        *table(rows, 3),
        *([f"Kept after adapting it to their own data: {', '.join(tuned)}."] if tuned else []),
    ]


def inspected(figures: dict[str, Any]) -> str:
    direction = ("directed" if figures["directed"] else "undirected") + ", weighted" * figures["weighted"]
    sizes = [
        ("Nodes", "{nodes:,}, of which {labelled:,} are labelled and {isolated_nodes:,} isolated".format(**figures)),
        (
            "Edges",
            "{edges:,}, {}; repeats: {repeated_edges:,}; self-loops: {self_loops:,}".format(direction, **figures),
        ),
        *([("Edge types", textwrap.shorten(", ".join(figures["edge_types"]), 90))] if figures["edge_types"] else []),
        ("Components", f"{figures['components']:,}; the largest has {figures['largest_component']:,} nodes"),
        (
            "Homophily",
            ", ".join(f"{name} {_number(figures['homophily'][name])}" for name in ("edge", "node", "adjusted")),
        ),
    ]
    columns = [(column["name"], column["kind"], column["reason"]) for column in figures["columns"]]
    lines = [*table(sizes, 2), "", *table([("column", "kind", "why"), *columns], 3)]
    if classes := figures["classes"]:
        few = len(classes) <= _MOST_CLASSES
        rows = [
            [
                name,
                f"{size:,}",
                _percent(size / max(1, figures["labelled"])),
                *([f"{x:.2f}" for x in links] if few else [f"{links[k]:.2f}"]),
            ]
            for k, ((name, size), links) in enumerate(zip(classes.items(), figures["class_connections"], strict=True))
        ]
        ends = [f"→ {name[:12]}" for name in classes] if few else ["→ itself"]
        lines += ["", *table([["class", "nodes", "share", *ends], *rows])]
        lines.append(
            "  (→: the share of the class's edges that end in that class"
            + (")" if few else "; --json has the whole matrix)")
        )
    return "\n".join([*lines, "", textwrap.fill(printable(figures["reading"]), 100)])
