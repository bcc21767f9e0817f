"""The federated search with its own defaults."""

import statistics
from collections import defaultdict

from benchmarks import results
from benchmarks.federation import Plan
from benchmarks.pfgnas import SHORT, SMOL
from benchmarks.tables.markdown import spread, table

# For each setting: the score that the paper reports, and its figure.
FEDERATED_PAPER = {
    "cora-3": ("whole_graph", 83.80),
    "cora-5": ("whole_graph", 80.86),
    "citeseer-3": ("whole_graph", 80.70),
    "citeseer-5": ("whole_graph", 79.79),
    "pubmed-3": ("whole_graph", 86.13),
    "fedpub-cora-10": ("site_mean", 81.19),
}


def federated_runs() -> dict[tuple[str, ...], list[dict]]:
    runs = defaultdict(list)
    for key, found in results.read("federation").items():
        runs[tuple(key.split()[:-1])].append(found)
    return runs


def mean(runs: list[dict], method: str, score: str, part: str = "test") -> str:
    if method not in runs[0][part] or score not in runs[0][part][method]:
        return ""
    return spread([run[part][method][score] for run in runs])


def _main_runs() -> dict[str, list[dict]]:
    runs = federated_runs()
    return {setting: runs[setting, "evolution"] for setting in FEDERATED_PAPER if (setting, "evolution") in runs}


def accuracy() -> str:
    rows = []
    for setting, runs in _main_runs().items():
        score, published = FEDERATED_PAPER[setting]
        cost = [round(statistics.mean(run[name] for run in runs)) for name in ("candidates", "seconds")]
        scores = [mean(runs, method, score) for method in ("pfgnas", "fedavg")]
        lead = statistics.mean(run["test"]["pfgnas"][score] for run in runs) - published
        rows.append([setting, score.replace("_", " "), *scores, f"{lead:+.2f}", len(runs), *cost])
    header = ["Setting", "Score", "Graphwright", "FedAvg", "Against published", "Seeds", "Candidates", "Seconds"]
    return table(header, rows, 2)


def pooled() -> str:
    methods = ("pfgnas", "fedavg", "local", "majority")
    rows = [[setting, *(mean(runs, method, "pooled") for method in methods)] for setting, runs in _main_runs().items()]
    return table(["Setting", "Graphwright", "FedAvg", "Alone", "Majority"], rows)


def controllers() -> str:
    rows, found = [], results.read("federation")
    for setting in ("cora-3", "citeseer-3"):
        for controller in ("evolution", "random", "rl", SMOL.format("135M")):
            runs = [found[Plan(controller, SHORT).key(setting, seed)] for seed in (0, 1)]
            scores = [mean(runs, "pfgnas", "pooled", part) for part in ("validation", "test")]
            rows.append([setting, controller.split("/")[-1], *scores])
    return table(["Setting", "Controller", "Pooled validation", "Pooled test"], rows, 2)


def personal() -> str:
    rows = [
        [
            "One for all" if "shared=true" in changes else "One per site",
            len(runs),
            *(mean(runs, "pfgnas", "pooled", part) for part in ("validation", "test")),
        ]
        for (setting, _, *changes), runs in federated_runs().items()
        if setting == "mixed-homophily"
    ]
    return table(["Architectures", "Seeds", "Pooled validation", "Pooled test"], rows)
