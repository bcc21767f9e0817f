"""The default search."""

import statistics
from collections import defaultdict

from benchmarks import results
from benchmarks.graphs import SEVEN
from benchmarks.tables.markdown import spread, table

# Published. docs/papers.md holds these figures, so the table gives the distance from them.
AUTO_HEG = {
    "cornell_2020": 83.51,
    "texas": 86.76,
    "wisconsin": 87.84,
    "actor": 37.43,
    "cora": 86.88,
    "citeseer": 75.81,
    "pubmed": 89.29,
}
TUNED_GCN = {"chameleon_filtered": 46.29, "minesweeper": 97.86}
_GRAPHS = (*AUTO_HEG, *TUNED_GCN, "airports", "reddit_banned", "wordnet")


def _by_name(file: str, position: int = 0) -> dict[str, list[dict]]:
    runs = defaultdict(list)
    for key, found in results.read(file).items():
        runs[key.split()[position]].append(found)
    return runs


def _average(runs: list[dict], figure: str) -> float:
    return statistics.mean(run[figure] for run in runs)


def _beside(name: str, test: float) -> str:
    if name in AUTO_HEG:
        lead = test - AUTO_HEG[name]
        return f"{abs(lead):.2f} {'above' if lead > 0 else 'below'} Auto-HeG"
    if name in TUNED_GCN:
        return f"Tuned GCN {TUNED_GCN[name]}"
    by_hand = _by_name("by_hand").get(name)
    return f"By hand {_average(by_hand, 'test'):.2f}" if by_hand else ""


def accuracy() -> str:
    measured, rows = _by_name("auto"), []
    for name in filter(measured.__contains__, _GRAPHS):
        runs = measured[name]
        rival = _beside(name, _average(runs, "test"))
        cost = [round(max(run["seconds"] for run in runs)), round(_average(runs, "trials")), runs[0]["jobs"]]
        alone = f"{_average(runs, 'without_graph'):.2f}"
        rows.append([name, len(runs), spread([run["test"] for run in runs], "**"), rival, alone, *cost])
    if all(name in measured for name in SEVEN):
        seven = statistics.mean(_average(measured[name], "test") for name in SEVEN)
        rows.insert(len(SEVEN), ["Mean of these seven", "", f"**{seven:.2f}**", "Auto-HeG 78.22", *[""] * 4])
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


def stages() -> str:
    runs = list(results.read("auto").values())
    titles = {"portfolio": "the portfolio", "refinement": "refinements", "supernet": "the supernet's find"}
    rows = [
        [f"The ensemble's weight on {title}", f"{statistics.mean(x['weights'].get(stage, 0) for x in runs):.0%}"]
        for stage, title in titles.items()
    ]
    rows.append(["Trials stopped early", f"{_average(runs, 'stopped_early') / _average(runs, 'trials'):.0%}"])
    return table(["", f"Mean of {len(runs)} runs"], rows)
