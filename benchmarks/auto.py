"""The default search within a time limit, under the protocol `per-split`.

python -m benchmarks.auto FOLDER [SET]... [--splits 0 1 2]

FOLDER holds npz/ and tables/, with the sets that PyG does not have. Finished runs are skipped.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

from benchmarks import results
from benchmarks.fitting import cross_entropy, fit
from benchmarks.graphs import load, split_of, with_parts
from graphwright import Graph


class Case(NamedTuple):
    seconds: int
    splits: int
    metric: str = "accuracy"


CASES = {
    "cornell_2020": Case(20, 10),
    "texas": Case(20, 10),
    "wisconsin": Case(20, 10),
    "actor": Case(60, 10),
    "cora": Case(60, 10),
    "citeseer": Case(60, 10),
    "pubmed": Case(90, 10),
    "chameleon_filtered": Case(60, 3),
    "minesweeper": Case(120, 1, "roc_auc"),
    "airports": Case(60, 3),
    "reddit_banned": Case(60, 3, "roc_auc"),
    "twitch_engb": Case(60, 3),
    "wordnet": Case(300, 1),
}


def measure(graph: Graph, case: Case, number: int) -> dict:
    split = split_of(graph, number)
    graph = with_parts(graph, split.train, split.validation, split.test)
    model = fit(graph, 0, time_limit=case.seconds, metric=case.metric, seed=number)
    result, board, probabilities = model.result_, model.leaderboard(), model.predict_proba(graph)
    alone = result["baselines"].get("without_graph")
    return {
        **{part: round(100 * scores[case.metric], 2) for part, scores in result["scores"].items()},
        "validation_loss": cross_entropy(probabilities, graph.labels, split.validation),
        "test_loss": cross_entropy(probabilities, graph.labels, split.test),
        "without_graph": alone and round(100 * alone["test"][case.metric], 2),
        "trials": result["trials"],
        "stopped_early": int((board["status"] == "stopped early").sum()),
        "weights": board.groupby("stage")["weight"].sum().round(2).to_dict(),
        "seconds": round(result["seconds"]["total"], 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--splits", type=int, nargs="+")
    asked = parser.parse_intermixed_args()
    for name in asked.sets or CASES:
        for number in asked.splits or range(CASES[name].splits):
            if (key := f"{name} {number}") not in results.read("auto"):
                found = measure(load(asked.folder, name), CASES[name], number)
                results.add("auto", key, found)
                print(key, found["validation"], found["validation_loss"], found["seconds"], flush=True)


if __name__ == "__main__":
    main()
