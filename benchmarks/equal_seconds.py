"""Auto-HeG beside random search of its space and a tuned GraphSAGE, each for the same seconds on one core.

python -m benchmarks.equal_seconds FOLDER [SET]... [--splits 0 1]

All three tune in the same way, so they differ only in how they come by their operators. Finished runs are skipped.
"""

import argparse
from itertools import product
from pathlib import Path

from benchmarks import results
from benchmarks.auto import CASES
from benchmarks.fitting import cross_entropy, fit
from benchmarks.graphs import load, split_of, with_parts
from graphwright import Graph

SETS = ("minesweeper", "chameleon_filtered", "actor", "pubmed")
METHODS = ("autoheg", "random", "sage")
_SECONDS = 120
_SETTINGS = {"tuning": "wide", "trials": 10_000}  # so that only the time ends a search


def measure(graph: Graph, metric: str, method: str, number: int) -> dict:
    split = split_of(graph, number)
    graph = with_parts(graph, split.train, split.validation, split.test)
    model = fit(graph, 0, method=method, time_limit=_SECONDS, metric=metric, seed=number, settings=_SETTINGS)
    result = model.result_
    return {
        **{part: round(100 * scores[metric], 2) for part, scores in result["scores"].items()},
        "validation_loss": cross_entropy(model.predict_proba(graph), graph.labels, split.validation),
        "architecture": result["architecture"],
        "trials": result["trials"],
        "supernet_seconds": round(result["seconds"].get("supernet", 0), 1),
        "seconds": round(result["seconds"]["total"], 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--splits", type=int, nargs="+", default=[0, 1])
    asked = parser.parse_intermixed_args()
    for number, name, method in product(asked.splits, asked.sets or SETS, METHODS):
        if (key := f"{name} {number} {method}") not in results.read("equal_seconds"):
            found = measure(load(asked.folder, name), CASES[name].metric, method, number)
            results.add("equal_seconds", key, found)
            print(key, found["validation"], found["validation_loss"], found["trials"], flush=True)


if __name__ == "__main__":
    main()
