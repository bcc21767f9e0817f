"""What `federate` and `join` print at the end."""

import textwrap
from pathlib import Path
from typing import Any

from graphwright.base.wording import counted
from graphwright.cli.terminal import remarks_of, table
from graphwright.report.phrases import (
    MEAN_SCORES,
    METRIC_NAMES,
    NO_POOLED_SCORES,
    NO_TEST,
    REFITTED,
    change,
    coverage,
    decimal,
    duration,
    interval_of,
    of_class,
    own_share,
    percent,
    protection,
    shown_score,
    signed,
    sources,
    verdict_on_federation,
    verdict_on_gain,
)

_BASELINES = {
    "local": "alone",
    "fedavg": "FedAvg",
    "darts": "FL+DARTS",
    "fedpub": "FED-PUB",
    "flagnns": "FLAGNNS",
    "fedsage": "FedSage+",
}
_VERDICTS = {"better": "helped", "tie": "a tie", "worse": "did harm"}
_MOST_NETWORKS = 5  # that are listed


def _titles(result: dict[str, Any]) -> dict[str, str]:
    """Return the title of each baseline that the result has."""
    average = "median" if result["metric"] == "mae" else "mean"
    floor = {"regression": average, "multilabel": "constant"}.get(result.get("task", ""), "majority")
    return {name: title for name, title in (_BASELINES | {"majority": floor}).items() if name in result["baselines"]}


def federated(result: dict[str, Any], out: Path) -> str:
    privacy, took = result.get("privacy"), duration(result["seconds"]["total"])
    is_private = bool(privacy and privacy["epsilon"] is not None)
    facts = [
        ("Method", f"federated search in {took}, controller {result['controller']}"),
        ("Candidates", sources(result)),
    ]
    if is_private:
        facts = [("Method", f"a shared model by DP-SGD and each site's own search, in {took}")]
    facts.append(("Sent", f"{sum(result['bytes'].values()) / 1e6:,.1f} MB between the sites and the coordinator"))
    lines = ["", *table(facts, 2), ""]
    lines += [protection(privacy), ""] if privacy else []
    lines += [] if is_private else [*_networks(result), ""]
    if is_private and "consortium" in result:
        lines.append(NO_POOLED_SCORES)
    else:
        lines += [*_scores(result), *[MEAN_SCORES] * is_private]
    where = f"Each site's model and predictions.csv are in {out / 'sites'}, and the report in {out / 'report.html'}."
    if "consortium" in result:
        where = f"Each site keeps its own model and predictions.csv. The report is {out / 'report.html'}."
    return "\n".join([*lines, *remarks_of(result), "", where])


def _scores(result: dict[str, Any]) -> list[str]:
    metric = result["metric"]
    part = "test" if result["scores"]["test"] else "validation"
    sites = {name: site for name, site in result["sites"].items() if site["nodes"]}  # or it has told nothing
    baselines, has_intervals = _titles(result), result.get("task") == "regression"

    def row(name: str, nodes: str, scored: dict[str, Any], part: str) -> list[str]:
        own = scored["scores"].get(part) or {}
        others = [scored["baselines"].get(baseline, {}).get(part) or {} for baseline in baselines]
        last = percent(own.get("coverage")) if has_intervals else decimal(own.get("roc_auc"))
        return [name, nodes, *(shown_score(metric, x.get(metric)) for x in (own, *others)), last]

    last_title = "in 90% intervals" if has_intervals else "Graphwright's ROC AUC"
    rows = [["site", f"{part} nodes", "Graphwright", *baselines.values(), last_title]]
    rows += [row(name, f"{site['nodes'][part]:,}", site, part) for name, site in sites.items()]
    rows.append(
        row("pooled", f"{sum(site['nodes'][part] for site in sites.values()):,}" if sites else "", result, part)
    )
    if result["scores"].get("whole_graph"):
        rows.append(row("whole graph", "", result, "whole_graph"))
    whose = "Each site's" if sites else "The pooled"
    lines = [f"{whose} {METRIC_NAMES[metric]}{of_class(result)}, beside the baselines:", *table(rows), ""]
    lines += _gains(result)

    if verdict := verdict_on_federation(result, part):
        lines.append(verdict)
    if ends := result["details"]["interval"]:
        low, high = (shown_score(metric, end) for end in ends)
        lines.append(f"The 95% interval of the pooled {METRIC_NAMES[metric]} is {low} to {high}.")
    if part != "test":
        lines.append(NO_TEST)
    if result["refitted"]:
        lines.append(REFITTED.format("models were"))
    return lines


def _gains(result: dict[str, Any]) -> list[str]:
    metric, rows = result["metric"], []
    for name, site in result["sites"].items():
        if gain := site.get("gain_from_joining"):
            gained = change(metric, gain["difference"]), interval_of(metric, gain), _VERDICTS[gain["verdict"]]
            rows.append((name, *gained, f"{site['local_weight']:.0%}"))
    header = (
        "site",
        "gain" if signed(metric, 1) > 0 else "change in error",
        "95% interval",
        "joining",
        "own model's weight",
    )
    return ["What joining gained, against each site's own search:", *table([header, *rows]), ""] if rows else []


def _networks(result: dict[str, Any]) -> list[str]:
    chosen, rows = result["chosen"], []
    for network in chosen[:_MOST_NETWORKS]:
        users: dict[str, list[str]] = {}
        for site, architecture in zip(result["sites"], network["architectures"], strict=True):
            users.setdefault(architecture, []).append(site)
        for k, (architecture, sites) in enumerate(users.items()):
            title = "" if k else f"{network.get('weight', 1 / len(chosen)):4.0%} {network['origin']}"
            where = "all sites" if len(users) == 1 else textwrap.shorten(", ".join(sites), 40)
            rows.append((title, where, architecture))
    title = f"The federated model is an ensemble of {len(chosen)} networks, led by:"
    lines = ["The best network:" if len(chosen) == 1 else title, *table(rows, 3)]
    if tuned := [name for name, site in result["sites"].items() if site["fine_tuned"]]:
        lines.append(f"Kept after adapting it to their own data: {', '.join(tuned)}.")
    return lines


def joined(result: dict[str, Any], out: Path) -> str:
    """Return what a site's operator reads at the end."""
    metric = result["metric"]
    part = "test" if result["scores"]["test"] else "validation"
    baselines = {title: result["baselines"][name] for name, title in _titles(result).items()}
    rows = [
        (title, shown_score(metric, (scores[part] or {}).get(metric)))
        for title, scores in {"Graphwright": result["scores"], **baselines}.items()
    ]
    lines = [
        "",
        f"This site's {METRIC_NAMES[metric]}{of_class(result)} on {counted(result['nodes'][part], part + ' node')}:",
        *table(rows),
    ]
    if result.get("task") == "regression" and result["details"]:
        lines += ["", f"{coverage(result['details'])}."]
    if gain := result.get("gain_from_joining"):
        lines += ["", f"Joining {verdict_on_gain(metric, gain)}.", own_share(result)]
    if privacy := result.get("privacy"):
        lines += ["", protection(privacy)]
    if part != "test":
        lines += ["", NO_TEST]
    if result["refitted"]:
        lines += ["", REFITTED.format("model was")]
    where = f"The model, predictions.csv and report.html are in {out}, and sent.csv there lists what left this site."
    return "\n".join([*lines, *remarks_of(result), "", where])
