"""The default search within a time limit, under the protocol `per-split`, and what each of its parts earns.

python -m benchmarks.auto FOLDER [SET]... [--splits 0 1 2] [--jobs 2]
python -m benchmarks.auto FOLDER --ablate
python -m benchmarks.auto FOLDER --by-hand

FOLDER holds npz/ and tables/, with the sets that PyG does not have. Finished runs are skipped.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import results
from benchmarks.by_hand import by_hand
from benchmarks.graphs import load
from graphwright import Graph, NodeClassifier
from graphwright.graph.splits import Split, make_split
from graphwright.targets.decision import Decision
from graphwright.targets.metrics import METRICS, Metric


class Case(NamedTuple):
    seconds: int
    splits: int
    metric: Metric = "accuracy"


CASES = {
    "cornell_2020": Case(20, 10),
    "texas": Case(20, 10),
    "wisconsin": Case(20, 10),
    "actor": Case(60, 10),
    "cora": Case(60, 10),
    "citeseer": Case(60, 10),
    "pubmed": Case(90, 10),
    "chameleon_filtered": Case(60, 10),
    "minesweeper": Case(900, 1, "roc_auc"),
    "airports": Case(60, 3),
    "reddit_banned": Case(60, 3, "roc_auc"),
    "wordnet": Case(600, 1),
}
BY_HAND = ("airports", "reddit_banned", "wordnet")
ABLATED_ON = ("cora", "chameleon_filtered", "airports")
ABLATIONS = (
    "search=tpe",
    "search=random",
    "search=none",
    "ensemble=false",
    "labels=false",
    "trees=false",
    "supernet=false",
    "prune=false",
)


def split_of(graph: Graph, number: int) -> Split:
    return make_split(graph, number if graph.splits else "0.6/0.2/0.2", number)


def with_parts(graph: Graph, *parts: np.ndarray) -> Graph:
    """Return the graph with this split as its only one, and no label outside it."""
    masks = tuple(np.isin(np.arange(graph.n_nodes), rows)[None] for rows in parts)
    return replace(graph, labels=np.where(np.any(masks, axis=0)[0], graph.labels, -1), splits=masks)


def fit(graph: Graph, metric: Metric, seconds: int, seed: int, jobs: int, settings: dict) -> dict:
    model = NodeClassifier(time_limit=seconds, metric=metric, seed=seed, jobs=jobs, settings=settings).fit(graph, 0)
    result, board = model.result_, model.leaderboard()
    alone = result.get("baselines", {}).get("without_graph")
    return {
        **{part: round(100 * scores[metric], 2) for part, scores in result["scores"].items()},
        "without_graph": alone and round(100 * alone["test"][metric], 2),
        "trials": result["trials"],
        "stopped_early": int((board["status"] == "stopped early").sum()),
        "weights": board.groupby("stage")["weight"].sum().round(2).to_dict(),
        "seconds": round(result["seconds"]["total"], 1),
        "jobs": jobs,
    }


def measure(folder: Path, name: str, number: int, jobs: int) -> dict:
    graph, case = load(folder, name), CASES[name]
    split = split_of(graph, number)
    return fit(
        with_parts(graph, split.train, split.validation, split.test), case.metric, case.seconds, number, jobs, {}
    )


def ablate(folder: Path, name: str, number: int, jobs: int, change: str) -> dict:
    """The search sees half of the validation nodes and is scored on the rest, since it fits those that it sees."""
    graph = load(folder, name)
    split = split_of(graph, number)
    shuffled = np.random.default_rng(number).permutation(split.validation)
    halved = with_parts(graph, split.train, shuffled[::2], shuffled[1::2])
    found = fit(halved, "accuracy", 20, number, jobs, dict([change.split("=")]))
    return {"seen": found["validation"], "unseen": found["test"], **{key: found[key] for key in ("trials", "jobs")}}


def measure_by_hand(folder: Path, name: str, number: int) -> dict:
    graph = load(folder, name)
    split = split_of(graph, number)
    positive = 1 if len(graph.classes) == 2 else None

    def scored(likely: np.ndarray, rows: np.ndarray) -> float:
        return round(
            100
            * METRICS[CASES[name].metric].of_examples(
                graph.labels[rows], likely[rows], Decision((1.0,) * likely.shape[1], positive)
            ),
            2,
        )

    best = max(by_hand(graph, split, linear=graph.n_nodes > 100_000), key=lambda x: scored(x, split.validation))
    return {"validation": scored(best, split.validation), "test": scored(best, split.test)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--splits", type=int, nargs="+")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--ablate", action="store_true")
    parser.add_argument("--by-hand", action="store_true")
    arguments = parser.parse_intermixed_args()
    folder, jobs = arguments.folder, arguments.jobs
    file = "auto_ablations" if arguments.ablate else "by_hand" if arguments.by_hand else "auto"
    for name in arguments.sets or (ABLATED_ON if arguments.ablate else BY_HAND if arguments.by_hand else CASES):
        for number in arguments.splits or range(3 if arguments.ablate else CASES[name].splits):
            for change in ABLATIONS if arguments.ablate else [""]:
                if (key := f"{name} {number} {change}".strip()) in results.read(file):
                    continue
                if arguments.ablate:
                    found = ablate(folder, name, number, jobs, change)
                else:
                    found = (
                        measure_by_hand(folder, name, number)
                        if arguments.by_hand
                        else measure(folder, name, number, jobs)
                    )
                results.add(file, key, found)
                print(key, found, flush=True)


if __name__ == "__main__":
    main()
