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
AUTO_RIVALS = {
    "cornell_2020": "Auto-HeG 83.51",
    "texas": "Auto-HeG 86.76",
    "wisconsin": "Auto-HeG 87.84",
    "actor": "Auto-HeG 37.43",
    "cora": "Auto-HeG 86.88",
    "citeseer": "Auto-HeG 75.81",
    "pubmed": "Auto-HeG 89.29",
    "chameleon_filtered": "Tuned GCN 46.29",
    "minesweeper": "Tuned GCN 97.86",
    **dict.fromkeys(("airports", "reddit_banned", "wordnet"), ""),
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


def _by_name(file: str, position: int = 0) -> dict[str, list[dict]]:
    runs = defaultdict(list)
    for key, found in results.read(file).items():
        runs[key.split()[position]].append(found)
    return runs


def _average(runs: list[dict], figure: str) -> float:
    return statistics.mean(run[figure] for run in runs)


def auto() -> str:
    measured, by_hand, rows = _by_name("auto"), _by_name("by_hand"), []
    for name in filter(measured.__contains__, AUTO_RIVALS):
        runs = measured[name]
        spread = f" ± {statistics.pstdev(run['test'] for run in runs):.2f}" * (len(runs) > 1)
        rival = f"By hand {_average(by_hand[name], 'test'):.2f}" if name in by_hand else AUTO_RIVALS[name]
        cost = [round(max(run["seconds"] for run in runs)), round(_average(runs, "trials")), runs[0]["jobs"]]
        alone = f"{_average(runs, 'without_graph'):.2f}"
        rows.append([name, len(runs), f"**{_average(runs, 'test'):.2f}**{spread}", rival, alone, *cost])
    if all(name in measured for name in list(AUTO_RIVALS)[:7]):
        seven = statistics.mean(_average(measured[name], "test") for name in list(AUTO_RIVALS)[:7])
        rows.insert(7, ["Mean of these seven", "", f"**{seven:.2f}**", "Auto-HeG 78.22", *[""] * 4])
    return table(["Graph", "Splits", "Test", "Beside", "Without the graph", "Most seconds", "Trials", "Cores"], rows)


def ablations() -> str:
    found, rows = results.read("auto_ablations"), []
    names = list(dict.fromkeys(key.split()[0] for key in found))
    for change in sorted(_by_name("auto_ablations", 2), key=lambda change: change != "search=tpe"):
        runs = {key.rsplit(" ", 1)[0]: run for key, run in found.items() if key.endswith(change)}
        scores = [_average([x for key, x in runs.items() if key.startswith(name)], "unseen") for name in names]
        gaps = [run["unseen"] - found[f"{key} search=tpe"]["unseen"] for key, run in runs.items()]
        gap = f"{statistics.mean(gaps):+.2f} ± {statistics.stdev(gaps) / len(gaps) ** 0.5:.2f}" if any(gaps) else ""
        title = "Defaults" if change == "search=tpe" else f"`{change}`"
        rows.append([title, *(f"{x:.2f}" for x in scores), gap, round(_average([*runs.values()], "trials"))])
    return table(["Setting", *names, "Against the defaults", "Trials"], rows)


def transport() -> str:
    rows = [
        [
            "A round's overhead" if "median_s" in found else f"A search of {found['exchanges']} exchanges",
            *(found[name] for name in ("sites", "delay_ms")),
            found.get("median_s") or found["seconds"],
        ]
        for found in sorted(results.read("transport").values(), key=lambda x: ("seconds" in x, x["sites"]))
    ]
    return table(["", "Sites", "Delay each way, ms", "Seconds"], rows)


def large_runs() -> str:
    titles = {"million": "1,000,000 nodes", "star": "A star of 100,000 leaves", "dense": "20,000 nodes of degree 200"}
    figures = ("time_limit", "seconds", "peak_mib", "trials", "accuracy", "logistic_regression")
    found = results.read("scale")
    rows = [[title, *(f"{round(found[x][key], 1):,}" for key in figures)] for x, title in titles.items() if x in found]
    return table(["Graph", "Limit, s", "Took, s", "Peak MiB", "Trials", "Accuracy", "Logistic regression"], rows)


def phases() -> str:
    sizes = results.read("scale")["phases"]
    rows = [
        [
            phase.replace("_", " ").capitalize(),
            *(f"{found[phase]['seconds']:.2f} s, {found[phase]['peak_mib']:,} MiB" for found in sizes.values()),
            f"{sizes['1000000'][phase]['seconds'] / sizes['100000'][phase]['seconds']:.1f}",
        ]
        for phase in sizes["10000"]
    ]
    return table(["", *(f"{int(size):,} nodes" for size in sizes), "Last step, times as long"], rows)


def filled(page: str) -> str:
    tables = {
        make.__name__: make
        for make in (
            speed,
            memory,
            autoheg,
            federation,
            pooled,
            controllers,
            personal,
            auto,
            ablations,
            transport,
            large_runs,
            phases,
        )
    }
    return re.sub(r"<!-- (\w+) -->\n(\|.*\n)*", lambda found: f"<!-- {found[1]} -->\n{tables[found[1]]()}\n", page)


if __name__ == "__main__":
    PAGE.write_text(filled(PAGE.read_text()))
