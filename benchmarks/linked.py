"""The default search on dated and linked tables, on one core and on each set's fixed split.

python -m benchmarks.linked FOLDER [SET]...

Finished runs are skipped.
"""

import argparse
import time
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from benchmarks import results
from graphwright import Graph, NodeClassifier, NodeRegressor, TableOptions
from graphwright.relational.subsets import up_to

_FROZEN = pd.Timestamp("2010-01-01").timestamp()  # the start of f1's test period, as in the published runs


class Case(NamedTuple):
    folder: str
    metric: str
    seconds: int
    options: dict[str, Any]


def _f1(labels: str, metric: str, task: str | None = None) -> Case:
    return Case(
        "databases/f1", metric, 240, {"labels": f"databases/f1-labels/{labels}.csv", "time": "races.date", "task": task}
    )


_SHARED = ["Source", "Target", "Location", "Type"]
CASES = {
    "amlsim": Case("tables/amlsim", "average_precision", 120, {"time": "time"}),
    "bitcoin_otc": Case("tables/bitcoin_otc", "roc_auc", 120, {"time": "time"}),
    "payments": Case("databases/payments", "roc_auc", 180, {"label": "Labels", "time": "Time", "links": _SHARED}),
    "dnf": _f1("dnf", "roc_auc"),
    "top3": _f1("top3", "roc_auc"),
    "position": _f1("position", "mae", "regression"),
    "dblp": Case("databases/dblp", "accuracy", 120, {}),
}


def load(folder: Path, case: Case) -> Graph:
    options = case.options | {name: str(folder / x) for name, x in case.options.items() if name == "labels"}
    graph = Graph.load(folder / case.folder, options=TableOptions(**options))
    if case.folder == "databases/f1" and graph.database:
        return replace(graph, database=up_to(graph.database, _FROZEN)[0])
    return graph


def measure(folder: Path, case: Case) -> dict[str, Any]:
    started, kind = time.monotonic(), NodeRegressor if case.metric == "mae" else NodeClassifier
    model = kind(time_limit=case.seconds, metric=case.metric, jobs=1).fit(load(folder, case), "split", started=started)
    result = model.result_
    return {
        **{part: round(scores[case.metric], 4) for part, scores in result["scores"].items()},
        "interval": [round(end, 4) for end in result["details"]["interval"]],
        "without_graph": round(result["baselines"]["without_graph"]["test"][case.metric], 4),
        "trials": result["trials"],
        "seconds": round(result["seconds"]["total"], 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sets", nargs="*")
    asked = parser.parse_intermixed_args()
    warnings.simplefilter("ignore")
    for name in asked.sets or CASES:
        if name not in results.read("linked"):
            results.add("linked", name, measure(asked.folder, CASES[name]))
            print(name, flush=True)


if __name__ == "__main__":
    main()
