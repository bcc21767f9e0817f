"""The default search."""

import statistics

from benchmarks import results
from benchmarks.ablations import CHANGES, POSITIONS
from benchmarks.auto import CASES, SOONER_ON
from benchmarks.few_labels import SETS as FEW_LABELS_ON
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


def beside_release() -> str:
    present, released, rows = by_graph("auto"), by_graph("auto_released"), []
    for name in CASES:
        if splits := sorted(present[name].keys() & released[name].keys()):
            sides = [[side[name][split] for split in splits] for side in (released, present)]
            figures = {"test": ".2f", "test_loss": ".3f", "trials": ".0f"}
            cells = [format(average(runs, figure), form) for figure, form in figures.items() for runs in sides]
            rows.append([name, len(splits), *cells])
    header = ["Accuracy, `ca6723b`", "Now", "Test loss, `ca6723b`", "Now", "Trials, `ca6723b`", "Now"]
    return table(["Graph", "Splits", *header], rows)


def sooner() -> str:
    present, released, rows, every_share = by_graph("auto_sooner"), by_graph("auto_released"), [], []

    def shown(share: float) -> str:
        return f"{share:.2f}" if share < float("inf") else "over 1"

    for name in filter(present.__contains__, SOONER_ON):
        shares = [
            run["seconds"] / released[name][split]["seconds"] if run["reached"] else float("inf")
            for split, run in present[name].items()
        ]
        rows.append([name, CASES[name].seconds, ", ".join(map(shown, shares))])
        every_share += shares
    rows.append(["Median", "", f"**{shown(statistics.median(every_share))}**"])
    return table(["Graph", "T, seconds", "Share of T that each split needs"], rows)


def few_labels() -> str:
    released, present = by_graph("few_labels", "released"), by_graph("few_labels", "present")
    rows, gains, changes_in_loss = [], [], []
    for name in FEW_LABELS_ON:
        seeds = sorted(present[name].keys() & released[name].keys())
        before, now = ([side[name][seed] for seed in seeds] for side in (released, present))
        accuracies = [f"{average(runs, 'accuracy'):.2f}" for runs in (before, now)]
        losses = [f"{average(runs, 'loss'):.3f}" for runs in (before, now)]
        rows.append([name, len(seeds), *accuracies, *losses])
        gains += [new["accuracy"] - old["accuracy"] for old, new in zip(before, now, strict=True)]
        changes_in_loss += [new["loss"] - old["loss"] for old, new in zip(before, now, strict=True)]
    rows.append(["Difference", len(gains), "", f"**{with_error(gains)}**", "", with_error(changes_in_loss, 3)])
    return table(["Graph", "Seeds", "Accuracy, `ca6723b`", "Now", "Loss, `ca6723b`", "Now"], rows)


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
