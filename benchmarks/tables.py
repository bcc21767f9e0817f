"""Write the tables of docs/benchmarks.md from the results files.

python -m benchmarks.tables
"""

import re
import statistics
from collections import defaultdict
from pathlib import Path

from benchmarks import results

PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"
AUTOHEG_PAPER = {
    "texas": "86.76 ± 4.60",
    "wisconsin": "87.84 ± 3.59",
    "cornell_2020": "83.51 ± 6.56",
    "cora": "86.88 ± 1.10",
}
# For each setting: the score that the paper reports, and its figure.
FEDERATED_PAPER = {
    "cora-3": ("whole_graph", "83.80"),
    "cora-5": ("whole_graph", "80.86"),
    "citeseer-3": ("whole_graph", "80.70"),
    "citeseer-5": ("whole_graph", "79.79"),
    "pubmed-3": ("whole_graph", "86.13"),
    "fedpub-cora-10": ("site_mean", "81.19"),
}


def table(header: list[str], rows: list[list[object]], left: int = 1) -> str:
    rule = ["---"] * left + ["--:"] * (len(header) - left)
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in [header, rule, *rows])


def timing(found: dict) -> list[str]:
    return [f"{found['pyg_ms']:,.1f}", f"{found['graphwright_ms']:,.1f}", f"**{found['times_faster']}**"]


def speed() -> str:
    kinds = {
        "supernet": "Supernet",
        "gcn": "GCN, dense features in PyG",
        "gcn_with_csr_features": "GCN, CSR features in PyG",
    }
    rows = [
        [title, name, *timing(found[kind])]
        for kind, title in kinds.items()
        for name, found in results.read("speed").items()
    ]
    rows += [["Federated round", name, *timing(found)] for name, found in results.read("federated_round").items()]
    return table(["Epoch or round", "Graph", "PyG, ms", "Graphwright, ms", "Times faster"], rows, 2)


def memory() -> str:
    rows = [
        [
            name,
            *(
                f"{found[f'{side}_memory'][kind]:,}"
                for kind in ("peak_mib", "added_mib")
                for side in ("pyg", "graphwright")
            ),
        ]
        for name, found in results.read("speed").items()
    ]
    return table(["Supernet on", "PyG, peak", "Graphwright, peak", "PyG, added", "Graphwright, added"], rows)


def autoheg() -> str:
    rows = []
    for key, found in results.read("autoheg").items():
        name, *changes, seed = key.split()
        change = ", ".join(f"`{x}`" for x in changes) or "defaults"
        scores = [f"{found[part]['mean']:.2f} ± {found[part]['deviation']:.2f}" for part in ("validation", "test")]
        rows.append(
            [name, change, found["architecture"], seed.removeprefix("seed="), *scores, AUTOHEG_PAPER.get(name, "")]
        )
    rows.sort(key=lambda row: (row[1] != "defaults", row[1]))
    return table(["Graph", "Settings", "Found", "Seed", "Validation", "Test", "Published"], rows, 3)


def federated_runs() -> dict[tuple[str, ...], list[dict]]:
    runs = defaultdict(list)
    for key, found in results.read("federation").items():
        runs[tuple(key.split()[:-1])].append(found)
    return runs


def mean(runs: list[dict], method: str, score: str, part: str = "test") -> str:
    if method not in runs[0][part] or score not in runs[0][part][method]:
        return ""
    values = [run[part][method][score] for run in runs]
    return f"{statistics.mean(values):.2f} ± {statistics.pstdev(values):.2f}"


def _main_runs() -> dict[str, list[dict]]:
    runs = federated_runs()
    return {setting: runs[setting, "evolution"] for setting in FEDERATED_PAPER if (setting, "evolution") in runs}


def federation() -> str:
    rows = []
    for setting, runs in _main_runs().items():
        score, published = FEDERATED_PAPER[setting]
        cost = [round(statistics.mean(run[name] for run in runs)) for name in ("candidates", "seconds")]
        scores = [mean(runs, method, score) for method in ("pfgnas", "fedavg")]
        rows.append([setting, score.replace("_", " "), *scores, published, len(runs), *cost])
    return table(["Setting", "Score", "Graphwright", "FedAvg", "Published", "Seeds", "Candidates", "Seconds"], rows, 2)


def pooled() -> str:
    methods = ("pfgnas", "fedavg", "local", "majority")
    rows = [[setting, *(mean(runs, method, "pooled") for method in methods)] for setting, runs in _main_runs().items()]
    return table(["Setting", "Graphwright", "FedAvg", "Alone", "Majority"], rows)


def controllers() -> str:
    rows = [
        [
            setting,
            controller.split("/")[-1],
            len(runs),
            *(mean(runs, "pfgnas", *kind) for kind in [("pooled", "validation"), ("pooled",), ("whole_graph",)]),
        ]
        for (setting, controller, *changes), runs in federated_runs().items()
        if changes and setting != "mixed-homophily"
    ]
    return table(["Setting", "Controller", "Seeds", "Pooled validation", "Pooled test", "Whole graph"], rows, 2)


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


def filled(page: str) -> str:
    tables = {make.__name__: make for make in (speed, memory, autoheg, federation, pooled, controllers, personal)}
    return re.sub(r"<!-- (\w+) -->\n(\|.*\n)*", lambda found: f"<!-- {found[1]} -->\n{tables[found[1]]()}\n", page)


if __name__ == "__main__":
    PAGE.write_text(filled(PAGE.read_text()))
