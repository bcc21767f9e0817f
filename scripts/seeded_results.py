"""Record what seeded runs give, to show that a change of structure changes no result.

    python scripts/seeded_results.py before.json      # in a checkout of the earlier commit
    python scripts/seeded_results.py after.json --against before.json

It uses the public interface alone. Processors round differently, so make both records on one machine.
"""

import argparse
import hashlib
import json
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from graphwright import FederatedClassifier, Graph, NodeClassifier

_TIMES = ("seconds", "finished", "importance")  # what depends on the clock
_AUTOHEG = {"shrink_epochs": 2, "final_epochs": 5, "recheck": 1, "trials": 2, "epochs": 8, "operators": "gcn,gat,fagcn"}
_FEDERATION = {
    **{"width": 16, "layers": 2, "rounds": 4, "candidate_rounds": 2, "local_steps": 2, "iterations": 2},
    **{"candidates": 2, "finalists": 2, "warm_start": False, "fine_tune": 3, "networks": "gcn,mlp"},
    "baselines": "local,fedavg,darts,fedpub",
}


def graph_of(shares: list[float], seed: int = 0, n_nodes: int = 240) -> Graph:
    """Return a directed graph with weights, types, a number, a category, and classes of these shares."""
    random = np.random.default_rng(seed)
    labels = random.choice(len(shares), n_nodes, p=shares)
    nodes = pd.DataFrame({"id": range(n_nodes), "size": labels + random.normal(size=n_nodes)})
    nodes["zone"] = random.choice(list("abc"), n_nodes)
    nodes["label"] = np.where(random.random(n_nodes) < 0.1, "", labels.astype(str))
    sources, targets = random.integers(0, n_nodes, (2, 8 * n_nodes))
    kept = (labels[sources] == labels[targets]) | (random.random(len(sources)) < 0.3)
    edges = pd.DataFrame({"source": sources[kept], "target": targets[kept]})
    edges["weight"], edges["type"] = random.uniform(1, 3, len(edges)), random.choice(["pays", "calls"], len(edges))
    return Graph.from_tables(nodes, edges)


def runs() -> Iterator[tuple[str, Any]]:
    even, rare = graph_of([0.4, 0.3, 0.3]), graph_of([0.85, 0.15])
    yield "auto", NodeClassifier(settings={"trials": 12}, jobs=1).fit(even)
    yield "auto, a rare class", NodeClassifier(settings={"trials": 5}, jobs=1).fit(rare, "0.6/0.2/0.2")
    yield "autoheg", NodeClassifier("autoheg", settings=_AUTOHEG, metric="macro_f1", jobs=1).fit(even)
    searching = {
        "iterations": 2,
        "candidates": 2,
        "candidate_epochs": 3,
        "epochs": 5,
        "trials": 0,
        "operators": "gcn,gat",
    }
    yield "evolution", NodeClassifier("evolution", settings=searching, jobs=1).fit(even)
    yield "batches", NodeClassifier("sage", settings={"batch": 32, "epochs": 4}, jobs=1).fit(even)
    yield "federation", FederatedClassifier(settings=_FEDERATION, partition="dirichlet", jobs=1).fit(even)
    sites = [rare, graph_of([0.7, 0.3], seed=1)]
    yield "federation, a rare class", FederatedClassifier(settings=_FEDERATION, metric="roc_auc", jobs=1).fit(sites)


def without_times(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_times(item) for key, item in value.items() if key not in _TIMES}
    return list(map(without_times, value)) if isinstance(value, list) else value


def saved_files(estimator: Any) -> dict[str, Any]:
    """Return the JSON files of a run's folder, and a hash of its tables and weights."""
    files = {}
    with tempfile.TemporaryDirectory() as folder:
        estimator.save(folder)
        for path in sorted(Path(folder).rglob("*.*")):
            name = path.relative_to(folder).as_posix()
            if path.suffix == ".json" and path.name != "run.json":
                files[name] = without_times(json.loads(path.read_bytes()))
            elif path.suffix in (".csv", ".safetensors"):
                files[name] = hashlib.sha256(path.read_bytes()).hexdigest()
    return files


def differences(before: Any, after: Any, place: str) -> Iterator[str]:
    if isinstance(before, list) and isinstance(after, list):
        before, after = dict(enumerate(before)), dict(enumerate(after))
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from differences(before.get(key, "(absent)"), after.get(key, "(absent)"), f"{place}/{key}")
    elif before != after:
        yield f"{place}: {before!s:.80} became {after!s:.80}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--against", type=Path)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    record = {name: saved_files(estimator) for name, estimator in runs()}
    given.out.write_text(json.dumps(record))
    if given.against:
        found = list(differences(json.loads(given.against.read_text()), record, ""))
        print(*found[:40], f"{len(found)} differences in {len(record)} runs.", sep="\n")
        sys.exit(bool(found))


if __name__ == "__main__":
    main()
