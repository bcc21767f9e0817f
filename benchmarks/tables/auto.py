"""The default search."""

import statistics

from benchmarks import results
from benchmarks.ablations import CHANGES, POSITIONS
from benchmarks.auto import CASES
from benchmarks.few_labels import SETS as FEW_LABELS_ON
from benchmarks.few_labels import WAYS
from benchmarks.graphs import SEVEN
from benchmarks.tables.markdown import spread, table
from benchmarks.tables.runs import average, by_graph, with_error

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


def _beside(name: str, test: float) -> str:
    if name in AUTO_HEG:
        lead = test - AUTO_HEG[name]
        return f"{abs(lead):.2f} {'above' if lead > 0 else 'below'} Auto-HeG"
    if name in TUNED_GCN:
        return f"Tuned GCN {TUNED_GCN[name]}"
    rivals = {"FLAML": by_graph("flaml")[name], "by hand": by_graph("by_hand")[name]}
    return ", ".join(f"{title} {average(runs.values(), 'test'):.2f}" for title, runs in rivals.items() if runs)


def accuracy() -> str:
    measured, rows = by_graph("auto"), []
    for name in filter(measured.__contains__, CASES):
        runs = list(measured[name].values())
        test = spread([run["test"] for run in runs], "**")
        alone = f"{average(runs, 'without_graph'):.2f}"
        cost = [round(max(run["seconds"] for run in runs)), round(average(runs, "trials"))]
        rows.append([name, len(runs), test, _beside(name, average(runs, "test")), alone, *cost])
    if all(name in measured for name in SEVEN):
        seven = statistics.mean(average(measured[name].values(), "test") for name in SEVEN)
        rows.insert(len(SEVEN), ["Mean of these seven", "", f"**{seven:.2f}**", "Auto-HeG 78.22", *[""] * 3])
    return table(["Graph", "Splits", "Test", "Beside", "Without the graph", "Most seconds", "Trials"], rows)


def few_labels() -> str:
    searched, by_hand, commonest = (by_graph("few_labels", way) for way in WAYS)
    rows = []
    for name in FEW_LABELS_ON:
        accuracies = [f"{average(way[name].values(), 'accuracy'):.2f}" for way in (searched, by_hand, commonest)]
        losses = [f"{average(way[name].values(), 'loss'):.3f}" for way in (searched, by_hand)]
        rows.append([name, *accuracies, *losses])
    pairs = [(run, by_hand[name][seed]) for name in FEW_LABELS_ON for seed, run in searched[name].items()]
    accuracy, loss = ([ours[figure] - theirs[figure] for ours, theirs in pairs] for figure in ("accuracy", "loss"))
    rows.append(["Against by hand", f"**{with_error(accuracy)}**", "", "", with_error(loss, 3), ""])
    return table(["Graph", "Accuracy", "By hand", "The commonest class", "Loss", "By hand"], rows)


def positions() -> str:
    return ablations("auto_positions", POSITIONS)


def ablations(file: str = "auto_ablations", changes: tuple[str, ...] = CHANGES) -> str:
    """The first of the changes stands for the defaults."""
    defaults, rows = by_graph(file, changes[0]), []
    for change in changes:
        changed = by_graph(file, change)
        pairs = [(run, defaults[name][split]) for name in changed for split, run in changed[name].items()]
        scores = [f"{average(changed[name].values(), 'accuracy'):.2f}" for name in defaults]
        gaps = [
            ""
            if change == changes[0]
            else with_error([run[figure] - default[figure] for run, default in pairs], digits)
            for figure, digits in (("accuracy", 2), ("loss", 3))
        ]
        trials = round(average((run for run, _ in pairs), "trials"))
        rows.append(["Defaults" if change == changes[0] else f"`{change}`", *scores, *gaps, trials])
    return table(["Setting", *defaults, "Change in accuracy", "Change in loss", "Trials"], rows)


def stages() -> str:
    runs = list(results.read("auto").values())
    titles = {"portfolio": "the portfolio", "refinement": "refinements"}
    rows = [
        [f"The ensemble's weight on {title}", f"{statistics.mean(x['weights'].get(stage, 0) for x in runs):.0%}"]
        for stage, title in titles.items()
    ]
    rows.append(["Trials stopped early", f"{average(runs, 'stopped_early') / average(runs, 'trials'):.0%}"])
    return table(["", f"Mean of {len(runs)} runs"], rows)
