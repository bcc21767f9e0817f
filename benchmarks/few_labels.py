"""The default search with 200 labels, no split and 30 s, beside models chosen by hand. All other nodes score them.

python -m benchmarks.few_labels FOLDER [--seeds 2]

Finished runs are skipped.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.preprocessing import normalize

from benchmarks import results
from benchmarks.by_hand import adjacencies, table_of
from benchmarks.fitting import cross_entropy, fit
from benchmarks.graphs import TWITCH, load
from graphwright import Graph
from graphwright.graph.splits import Split

SETS = (*TWITCH, "cora", "airports")
_LABELS, _SECONDS = 200, 30


def searched(graph: Graph, seed: int) -> np.ndarray:
    return fit(graph, None, time_limit=_SECONDS, metric="accuracy", seed=seed).predict_proba(graph)


def by_hand(graph: Graph, seed: int) -> np.ndarray:
    """Choose a table and a model by five-fold cross-validation. The tables reach one or two hops."""
    known, nothing = np.flatnonzero(graph.labels >= 0), np.zeros(0, int)
    near = table_of(graph, Split(nothing, nothing, nothing))
    mean = normalize(sum(adjacencies(graph, np.ones(graph.n_edges, bool))), "l1")
    models = [LogisticRegression(C=10.0**power, max_iter=300) for power in range(-3, 4)]
    models.append(LGBMClassifier(num_leaves=4, learning_rate=0.05, colsample_bytree=0.3, n_jobs=1, verbose=-1))

    def predicted(table: np.ndarray, model: Any, train: np.ndarray, rows: np.ndarray) -> np.ndarray:
        labels = np.zeros((graph.n_nodes, len(graph.classes)), np.float32)
        labels[train, graph.labels[train]] = 1
        labels = normalize(mean @ labels, "l1")
        model.fit(np.hstack([table[train], labels[train]]), graph.labels[train])
        probabilities = np.full((len(rows), len(graph.classes)), 1e-3)  # for a class that the labels lack
        probabilities[:, model.classes_] = model.predict_proba(np.hstack([table[rows], labels[rows]]))
        return normalize(probabilities, "l1")

    def validation_loss(choice: tuple[np.ndarray, Any]) -> float:
        probabilities = np.zeros((graph.n_nodes, len(graph.classes)))
        for train, held in KFold(5, shuffle=True, random_state=seed).split(known):
            probabilities[known[held]] = predicted(*choice, known[train], known[held])
        return cross_entropy(probabilities, graph.labels, known)

    choices = [(table, model) for table in (near, np.hstack([near, mean @ near]), mean @ near) for model in models]
    return predicted(*min(choices, key=validation_loss), known, np.arange(graph.n_nodes))


def commonest_class(graph: Graph, seed: int) -> np.ndarray:
    counts = np.bincount(graph.labels[graph.labels >= 0], minlength=len(graph.classes)) + 1
    return np.tile(counts / counts.sum(), (graph.n_nodes, 1))


WAYS = {"search": searched, "by_hand": by_hand, "commonest": commonest_class}


def measure(graph: Graph, way: str, seed: int) -> dict:
    others = np.random.default_rng(seed).permutation(np.flatnonzero(graph.labels >= 0))[_LABELS:]
    given = replace(graph, labels=np.where(np.isin(np.arange(graph.n_nodes), others), -1, graph.labels), splits=None)
    probabilities = WAYS[way](given, seed)
    return {
        "accuracy": round(100 * (probabilities.argmax(1) == graph.labels)[others].mean(), 2),
        "loss": cross_entropy(probabilities, graph.labels, others),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=2)
    asked = parser.parse_args()
    for seed in range(asked.seeds):
        for name in SETS:
            for way in WAYS:
                if (key := f"{name} {seed} {way}") not in results.read("few_labels"):
                    results.add("few_labels", key, measure(load(asked.folder, name), way, seed))
                    print(key, flush=True)


if __name__ == "__main__":
    main()
