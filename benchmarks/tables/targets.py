"""Numbers and sets of labels."""

from benchmarks import results
from benchmarks.tables.markdown import table
from benchmarks.targets import SETS

# Untuned boosted trees on the counties, and the best that Zhao et al. 2023 report on the other two.
_ELSEWHERE = dict(zip(SETS, (0.765, 0.773, 0.699, 0.712, 0.279, 0.186), strict=True))


def scores() -> str:
    found, by_hand, rows = results.read("targets"), results.read("targets_by_hand"), []
    for name, (folder, _, task) in SETS.items():
        own, title = found[name], f"{folder}, `{name}`, R²" if task == "regression" else f"{name}, average precision"
        figures = own["test"], by_hand[name]["test"], _ELSEWHERE[name], own["without_graph"]
        rows.append([title, *(f"{x:.3f}" for x in figures), f"{own['coverage']:.1%}" if "coverage" in own else ""])
    return table(["Test score", "Graphwright", "By hand", "Elsewhere", "Without the graph", "Coverage"], rows)


def residuals() -> str:
    found = {name: own for name, own in results.read("targets").items() if "coverage" in own}
    keys = {"The ensemble": "validation", "With propagated residuals": "validation_with_residuals"}
    rows = [[title, *(f"{own[key]:.4f}" for own in found.values())] for title, key in keys.items()]
    return table(["Validation R²", *found], rows)
