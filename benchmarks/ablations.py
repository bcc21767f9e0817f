"""The default search in 20 s, with one part changed at a time.

python -m benchmarks.ablations FOLDER [--splits NUMBER...] [--positions]

A search fits the validation nodes that it sees, so it sees half of them and is scored on the rest. No test label is
read. Finished runs are skipped.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks import results
from benchmarks.fitting import cross_entropy, fit
from benchmarks.graphs import load, split_of, with_parts
from graphwright import Graph

SETS = ("cora", "chameleon_filtered", "airports")
DEFAULTS = "search=surrogate"
CHANGES = (DEFAULTS, "search=random", "search=none", "prune=false", "ensemble=false", "labels=false", "trees=false")
POSITIONS = ("positions=auto", "positions=false")
_SECONDS = 20


def measure(graph: Graph, number: int, change: str) -> dict:
    split = split_of(graph, number)
    shuffled = np.random.default_rng(number).permutation(split.validation)
    seen, unseen = shuffled[::2], shuffled[1::2]
    halved, settings = with_parts(graph, split.train, seen, unseen), dict([change.split("=")])
    model = fit(halved, 0, time_limit=_SECONDS, metric="accuracy", seed=number, settings=settings)
    return {
        "accuracy": round(100 * model.result_["scores"]["test"]["accuracy"], 2),
        "loss": cross_entropy(model.predict_proba(halved), graph.labels, unseen),
        "trials": model.result_["trials"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--splits", type=int, nargs="+", default=range(6))
    parser.add_argument("--positions", action="store_true")
    asked = parser.parse_args()
    file, changes = ("auto_positions", POSITIONS) if asked.positions else ("auto_ablations", CHANGES)
    for number, name, change in product(asked.splits, SETS, changes):
        if (key := f"{name} {number} {change}") not in results.read(file):
            results.add(file, key, measure(load(asked.folder, name), number, change))
            print(key, flush=True)


if __name__ == "__main__":
    main()
