"""The README's plot of test scores against seconds, from the results files. It needs the extra ``docs``.

python -m benchmarks.plot
"""

from pathlib import Path
from typing import NamedTuple

from benchmarks import auto, linked, results
from benchmarks.tables.runs import average, by_graph

PATH = Path(__file__).parent.parent / "docs" / "score-against-seconds.svg"

OWN, BY_HAND = "Graphwright", "Features by hand, boosted trees"
FEATURETOOLS, FLAML = "Featuretools, LightGBM", "FLAML"
_STYLES = {OWN: ("o", "#0072b2"), BY_HAND: ("s", "#d55e00"), FEATURETOOLS: ("^", "#009e73"), FLAML: ("D", "#8a4f9e")}
_METRICS = {
    "average_precision": "average precision",
    "roc_auc": "ROC AUC",
    "mae": "MAE, less is better",
    "accuracy": "accuracy",
}
_COLUMNS = 5


class Point(NamedTuple):
    seconds: float
    score: float
    span: tuple[float, float] | None = None


class Panel(NamedTuple):
    title: str
    metric: str
    points: dict[str, Point]


def _linked_panels() -> list[Panel]:
    found, by_hand, peer = (results.read(name) for name in ("linked", "linked_by_hand", "linked_peer"))
    panels = []
    for name, case in linked.CASES.items():
        title, own = f"f1 {name}" if case.folder.endswith("f1") else name, found[name]
        points = {
            OWN: Point(own["seconds"], own["test"], tuple(own["interval"])),
            BY_HAND: Point(by_hand[title]["seconds"], by_hand[title]["test"]),
        }
        if title in peer:
            points[FEATURETOOLS] = Point(peer[title]["feature_seconds"], peer[title]["test"])
        panels.append(Panel(title, case.metric, points))
    return panels


def _flaml_panels() -> list[Panel]:
    def point(runs: list[dict], seconds: float) -> Point:
        scores = [run["test"] / 100 for run in runs]
        return Point(seconds, average(runs, "test") / 100, (min(scores), max(scores)))

    found, by_hand, panels = by_graph("auto"), by_graph("by_hand"), []
    for name, splits in by_graph("flaml").items():
        case = auto.CASES[name]
        own, manual = ([runs[name][split] for split in splits] for runs in (found, by_hand))
        points = {
            OWN: point(own, average(own, "seconds")),
            BY_HAND: point(manual, average(manual, "seconds")),
            FLAML: point([*splits.values()], case.seconds),
        }
        panels.append(Panel(name, case.metric, points))
    return panels


def panels() -> list[Panel]:
    """Return every task on which a peer ran here and its seconds are known."""
    return [*_linked_panels(), *_flaml_panels()]


def description() -> str:
    """Return the plot in words. The file holds them, so that a test can tell when it is out of date."""
    return " ".join(
        f"{panel.title}, {_METRICS[panel.metric]}: "
        + "; ".join(f"{name} {point.score:.3f} in {point.seconds:.0f} s" for name, point in panel.points.items())
        + "."
        for panel in panels()
    )


def draw(path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    matplotlib.rcParams.update({"font.size": 10, "svg.hashsalt": "graphwright", "svg.fonttype": "none"})
    shown = panels()
    rows = -(-len(shown) // _COLUMNS)
    figure = Figure(figsize=(10, 0.6 + 2.2 * rows), layout="constrained")
    longest = max(point.seconds for panel in shown for point in panel.points.values())
    for number, panel in enumerate(shown, 1):
        axes = figure.add_subplot(rows, _COLUMNS, number, xscale="log", xlim=(1.5, 2.5 * longest))
        for name, (seconds, score, span) in panel.points.items():
            marker, colour = _STYLES[name]
            axes.plot(seconds, score, marker, color=colour, markersize=7)
            if span:
                axes.plot([seconds] * 2, span, color=colour, alpha=0.4, linewidth=2.5, solid_capstyle="butt")
        axes.set_title(f"{panel.title}\n{_METRICS[panel.metric]}", fontsize=10)
        axes.xaxis.set_major_formatter("{x:g} s")
        axes.locator_params("y", nbins=4)
        axes.margins(y=0.12)
        axes.yaxis.set_inverted(panel.metric == "mae")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    keys = [Line2D([], [], marker=marker, color=colour, linestyle="") for marker, colour in _STYLES.values()]
    figure.legend(keys, _STYLES, loc="outside upper center", ncols=len(keys), frameon=False)
    figure.supxlabel("Test score against seconds on one core. Higher up is better.", fontsize=10)
    figure.savefig(path, metadata={"Description": description(), "Date": None, "Creator": None})


if __name__ == "__main__":
    draw(PATH)
