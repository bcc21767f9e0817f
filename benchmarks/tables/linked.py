"""Time, edge columns and linked tables."""

from benchmarks import results
from benchmarks.linked import CASES
from benchmarks.tables.markdown import table

_METRICS = {"average_precision": "average precision", "roc_auc": "AUC", "mae": "MAE", "accuracy": "accuracy"}
# Untuned boosted trees on the first three, RelBench's GNN on f1, and the best on the benchmark's board for dblp.
_ELSEWHERE = dict(zip(CASES, (0.804, 0.723, 0.896, 0.717, 0.726, 4.011, 0.954), strict=True))


def _title(name: str) -> str:
    return f"f1 {name}" if CASES[name].folder.endswith("f1") else name


def scores() -> str:
    found, by_hand, peer = (results.read(name) for name in ("linked", "linked_by_hand", "linked_peer"))
    rows = []
    for name, case in CASES.items():
        own, title = found[name], _title(name)
        score = "**{:.3f}** ({:.3f} to {:.3f})".format(own["test"], *own["interval"])
        others = by_hand[title]["test"], peer.get(title, {}).get("test"), _ELSEWHERE[name], own["without_graph"]
        rows.append([f"{title}, {_METRICS[case.metric]}", str(case.seconds), score])
        rows[-1] += ["" if other is None else f"{other:.3f}" for other in others]
    return table(
        ["Test score", "Seconds", "Graphwright", "By hand", "Featuretools", "Elsewhere", "Without the graph"], rows
    )


def validation() -> str:
    found, by_hand = results.read("linked"), results.read("linked_by_hand")
    rows = [
        ["Graphwright", *(f"{found[name]['validation']:.3f}" for name in CASES)],
        ["By hand", *(f"{by_hand[_title(name)]['validation']:.3f}" for name in CASES)],
    ]
    return table(["Validation", *map(_title, CASES)], rows)


def features() -> str:
    found = results.read("events")["features"]
    small, large = found["1000000"], found["10000000"]
    steps = {
        "Choosing the aggregates": "choosing",
        f"Computing them ({small['columns']} and {large['columns']} columns)": "all_columns",
        "24 windowed counts, sums and means": "windows",
        "The same 24 in pandas": "windows_in_pandas",
    }
    rows = [[title, f"{small[x]:.2f}", f"{large[x]:.2f}", f"{large[x] / small[x]:.1f}"] for title, x in steps.items()]
    return table(["CPU seconds", "1,000,000 events", "10,000,000 events", "Times as long"], rows)


def large_run() -> str:
    run = results.read("events")["ten_million"]
    row = [str(run["time_limit"]), f"{run['seconds']:.0f}", f"{run['peak_mib']:,}", str(run["trials"])]
    header = ["Limit, s", "Took, s", "Peak MiB", "Trials", "Test AUC", "By hand"]
    return table(header, [[*row, f"{run['test']:.3f}", f"{run['by_hand']:.3f}"]])


def messages() -> str:
    rows = [
        [sizes, f"{run['pyg_ms']:.1f}", f"{run['graphwright_ms']:.1f}", f"**{run['times_faster']}**"]
        for sizes, run in results.read("edge_messages").items()
    ]
    return table(["Two `gine` layers", "PyG, ms", "Graphwright, ms", "Times faster"], rows)
