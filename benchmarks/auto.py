"""The default search within a time limit, under the protocol `per-split`, and what each of its parts earns.

python -m benchmarks.auto FOLDER [SET]... [--splits 0 1 2] [--jobs 2]
python -m benchmarks.auto FOLDER --ablate
python -m benchmarks.auto FOLDER --by-hand

FOLDER holds npz/ and tables/, with the sets that PyG does not have. Finished runs are skipped.
"""

import argparse
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import results
from benchmarks.by_hand import by_hand
from graphwright import Graph, NodeClassifier
from graphwright.data.splits import Split, make_split
from graphwright.training.metrics import Metric, score


class Case(NamedTuple):
    source: str
    seconds: int
    splits: int
    metric: Metric = "accuracy"
    options: dict = {}  # noqa: RUF012


CASES = {
    "cornell_2020": Case("npz/cornell_2020.npz", 20, 10, options={"directed": True}),
    "texas": Case("texas", 20, 10),
    "wisconsin": Case("wisconsin", 20, 10),
    "actor": Case("actor", 60, 10),
    "cora": Case("cora", 60, 10),
    "citeseer": Case("citeseer", 60, 10),
    "pubmed": Case("pubmed", 90, 10),
    "chameleon_filtered": Case("npz/chameleon_filtered.npz", 60, 10),
    "minesweeper": Case("minesweeper", 900, 1, "roc_auc"),
    "airports": Case("tables/airports", 60, 3, options={"label": "runways"}),
    "reddit_banned": Case("npz/reddit_banned.npz", 60, 3, "roc_auc"),
    "wordnet": Case("tables/wordnet", 600, 1),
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


@cache
def load(folder: Path, name: str) -> Graph:
    case = CASES[name]
    return Graph.load(folder / case.source if "/" in case.source else case.source, **case.options)


def split_of(graph: Graph, number: int) -> Split:
    return make_split(graph, number if graph.splits else "0.6/0.2/0.2", number)


def with_parts(graph: Graph, *parts: np.ndarray) -> Graph:
    """Return the graph with this split as its only one, and no label outside it."""
    masks = tuple(np.isin(np.arange(graph.n_nodes), rows)[None] for rows in parts)
    return replace(graph, labels=np.where(np.any(masks, axis=0)[0], graph.labels, -1), splits=masks)


def fit(graph: Graph, metric: Metric, seconds: int, seed: int, jobs: int, settings: dict) -> dict:
    result = (
        NodeClassifier(time_limit=seconds, metric=metric, seed=seed, jobs=jobs, settings=settings).fit(graph, 0).result_
    )
    alone = result.get("baselines", {}).get("without_graph")
    return {
        **{part: round(100 * scores[metric], 2) for part, scores in result["scores"].items()},
        "without_graph": alone and round(100 * alone["test"][metric], 2),
        "trials": result["trials"],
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
    likely = by_hand(graph, split, linear=graph.n_nodes > 100_000)[split.test]
    positive = 1 if len(graph.classes) == 2 else None
    return {
        "test": round(100 * score(CASES[name].metric, graph.labels[split.test], likely, likely.argmax(1), positive), 2)
    }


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
