"""What a practitioner gets from a table of own and neighbours' features, degrees and training labels.

python -m benchmarks.by_hand FOLDER [SET]... [--flaml]

The table goes to the better of two usual models or, with --flaml, to FLAML (`pip install "flaml[automl]"`) for the
seconds that the default search gets. FLAML's seconds do not count building the table. Finished runs are skipped.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import normalize

from benchmarks import results
from benchmarks.auto import CASES, Case
from benchmarks.graphs import load, split_of
from graphwright import Graph
from graphwright.features.encoding import Encoder
from graphwright.graph.splits import Split

SETS = ("airports", "reddit_banned", "twitch_engb")
_MOST_DENSE_ROWS = 100_000


def adjacencies(graph: Graph, chosen: np.ndarray) -> list[scipy.sparse.csr_matrix]:
    """Return the 0/1 matrices of the chosen edges: incoming and outgoing, or one for an undirected graph."""
    sources, targets = graph.edges[:, chosen & (graph.edges[0] != graph.edges[1])]
    incoming = scipy.sparse.csr_matrix((np.ones(len(sources)), (targets, sources)), (graph.n_nodes,) * 2)
    matrices = [incoming, incoming.T] if graph.directed else [incoming + incoming.T]
    return [scipy.sparse.csr_matrix(matrix > 0, dtype=np.float32) for matrix in matrices]


def table_of(graph: Graph, split: Split) -> Any:
    """Return a row for each node: dense for trees, or sparse if the nodes are too many."""
    x, is_dense = scipy.sparse.csr_matrix(Encoder.fit(graph).transform(graph)), graph.n_nodes <= _MOST_DENSE_ROWS
    if is_dense:  # so the columns that are nearly always zero go
        x = x[:, x.getnnz(0) >= 0.005 * graph.n_nodes]
    shape = graph.n_nodes, len(graph.classes)
    known = scipy.sparse.csr_matrix((np.ones(len(split.train)), (split.train, graph.labels[split.train])), shape)
    parts = [x]
    for matrix in adjacencies(graph, np.ones(graph.n_edges, bool)):
        parts += [normalize(matrix, "l1") @ x, np.log1p(np.asarray(matrix.sum(1))), normalize(matrix @ known, "l1")]
    for number in range(len(graph.edge_type_names)):
        parts += [normalize(matrix @ known, "l1") for matrix in adjacencies(graph, graph.edge_types == number)]
    table = scipy.sparse.hstack([*map(scipy.sparse.csr_matrix, parts)], format="csr", dtype=np.float32)
    return table.toarray() if is_dense else table


def usual_models(table: Any, labels: np.ndarray, split: Split) -> Iterator[Any]:
    """Yield boosted trees or, on a sparse table, logistic regressions."""
    if scipy.sparse.issparse(table):
        models = [LogisticRegression(C=strength, max_iter=300) for strength in (1, 10)]
    else:
        gentle = {"learning_rate": 0.03, "max_depth": 4, "max_features": 0.3, "max_iter": 200, "l2_regularization": 1}
        models = [HistGradientBoostingClassifier(random_state=0, **changes) for changes in ({}, gentle)]
    for model in models:
        yield model.fit(table[split.train], labels[split.train])


def flaml_models(table: Any, labels: np.ndarray, split: Split, case: Case, seed: int) -> Iterator[Any]:
    """Yield FLAML's choice, which it makes on the validation rows."""
    from flaml import AutoML

    model = AutoML(task="classification", metric=case.metric, time_budget=case.seconds, n_jobs=1, seed=seed, verbose=0)
    model.fit(table[split.train], labels[split.train], X_val=table[split.validation], y_val=labels[split.validation])
    yield model


def measure(graph: Graph, case: Case, number: int, flaml: bool) -> dict:
    split, labels = split_of(graph, number), graph.labels
    start = time.monotonic()
    table = table_of(graph, split)

    def score(model: Any, rows: np.ndarray) -> float:
        if case.metric == "roc_auc":
            return round(100 * roc_auc_score(labels[rows], model.predict_proba(table[rows])[:, 1]), 2)
        return round(100 * np.mean(model.predict(table[rows]) == labels[rows]), 2)

    models = flaml_models(table, labels, split, case, number) if flaml else usual_models(table, labels, split)
    best = max(models, key=lambda model: score(model, split.validation))
    scores = {"validation": score(best, split.validation), "test": score(best, split.test)}
    return scores | {"seconds": round(time.monotonic() - start, 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--flaml", action="store_true")
    asked = parser.parse_intermixed_args()
    file = "flaml" if asked.flaml else "by_hand"
    for name in asked.sets or (SETS if asked.flaml else (*SETS, "wordnet")):
        for number in range(CASES[name].splits):
            if (key := f"{name} {number}") not in results.read(file):
                results.add(file, key, measure(load(asked.folder, name), CASES[name], number, asked.flaml))
                print(key, flush=True)


if __name__ == "__main__":
    main()
