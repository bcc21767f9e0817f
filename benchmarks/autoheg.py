"""Auto-HeG's accuracy under its paper's protocol, `search-once`: search and tune on split 0, retrain on all ten.

python -m benchmarks.autoheg [--trials 20] [--set NAME=VALUE]... GRAPH...

A GRAPH is a benchmark's name or an .npz file. Finished graphs are skipped, and an unfinished search resumes.
"""

import argparse
import statistics
from pathlib import Path

from benchmarks import results
from graphwright import Graph, NodeClassifier


def search_once(graph: Graph, folder: Path, settings: dict, seed: int, jobs: int, parts: tuple[str, ...]) -> dict:
    found = NodeClassifier("autoheg", metric="accuracy", seed=seed, jobs=jobs, settings=settings)
    found.fit(graph, 0, out=folder, resume=True)
    scores = [
        NodeClassifier(architecture=found.architecture_, metric="accuracy", seed=seed + split, jobs=jobs)
        .fit(graph, split)
        .result_["scores"]
        for split in range(10)
    ]
    result = {
        "protocol": "search-once",
        "seed": seed,
        "settings": settings,
        "architecture": found.result_["architecture"],
    }
    for part in parts:
        percent = [round(100 * score[part]["accuracy"], 2) for score in scores]
        result[part] = {
            "mean": round(statistics.mean(percent), 2),
            "deviation": round(statistics.pstdev(percent), 2),
            "splits": percent,
        }
    return result | {"recipe": found.architecture_}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="+")
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--set", action="append", default=[], dest="changes")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument(
        "--validation-only", action="store_true", help="for comparing designs: print, and store nothing"
    )
    arguments = parser.parse_args()
    settings = {"direction": "as-given", "hop_limit": None, "trials": arguments.trials}
    settings |= dict(change.split("=", 1) for change in arguments.changes)
    for name in arguments.graphs:
        key = " ".join([Path(name).stem, *arguments.changes, f"seed={arguments.seed}"])
        if key in results.read("autoheg") and not arguments.validation_only:
            continue
        parts = ("validation",) if arguments.validation_only else ("validation", "test")
        folder = Path("runs/benchmarks/autoheg") / f"{key} trials={arguments.trials}"
        result = search_once(Graph.load(name), folder, settings, arguments.seed, arguments.jobs, parts)
        print(key, result["architecture"], {part: result[part]["mean"] for part in parts}, flush=True)
        if not arguments.validation_only:
            results.add("autoheg", key, result)


if __name__ == "__main__":
    main()
