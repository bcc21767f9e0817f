"""Numbers and sets of labels in 120 s on one core, beside pandas with LightGBM, on each set's fixed split.

python -m benchmarks.targets FOLDER [SET]... [--by-hand]

Finished runs are skipped.
"""

import argparse
import warnings
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import scipy.sparse
import scipy.sparse.linalg
from sklearn.metrics import average_precision_score, r2_score
from sklearn.preprocessing import normalize

from benchmarks import results
from graphwright import Graph, NodeClassifier, NodeRegressor
from graphwright.graph.splits import Split, make_split

SETS = {
    **{label: ("counties", label, "regression") for label in ("election", "income", "education", "unemployment")},
    **{name: (name, "label", "multilabel") for name in ("humloc", "blogcatalog")},
}
_SECONDS = 120
_EIGENVECTORS = 32


def links_of(graph: Graph) -> scipy.sparse.csr_array:
    edges = graph.edges[:, graph.edges[0] != graph.edges[1]]
    matrix = scipy.sparse.csr_array((np.ones(edges.shape[1]), tuple(edges)), (graph.n_nodes,) * 2)
    return ((matrix + matrix.T) > 0).astype(float)


def symmetric(links: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
    roots = scipy.sparse.diags_array((links.sum(1) + 1) ** -0.5)
    return roots @ links @ roots


def score(graph: Graph, rows: np.ndarray, predictions: np.ndarray) -> float:
    true = graph.labels[rows]
    if graph.task == "regression":
        return round(r2_score(true, predictions[rows]), 4)
    return round(average_precision_score(true[:, true.any(0)], predictions[rows][:, true.any(0)]), 4)


def by_hand(graph: Graph, split: Split) -> dict[str, Any]:
    """Give LightGBM own columns, neighbours' means over two steps, known labels' means, and perhaps eigenvectors."""
    links, y = links_of(graph), graph.labels.reshape(graph.n_nodes, -1).astype(float)
    own = graph.features.drop(columns="split").apply(pd.to_numeric, errors="coerce").astype(float)
    known, mean = np.isin(np.arange(graph.n_nodes), split.train), normalize(links, "l1")
    near = mean @ own.fillna(own.mean()).to_numpy()
    counts = links @ known
    labels = links @ np.where(known[:, None], y, 0) / np.where(counts, counts, np.nan)[:, None]
    table = np.column_stack([own, near, mean @ near, labels, counts, links.sum(1)])
    _, vectors = scipy.sparse.linalg.eigsh(symmetric(links), _EIGENVECTORS, which="LA", v0=np.ones(graph.n_nodes))

    def boosted(table: np.ndarray, y: np.ndarray) -> np.ndarray:
        objective = "l2" if graph.task == "regression" else "binary"
        parameters = {"objective": objective, "learning_rate": 0.05, "num_leaves": 8, "feature_fraction": 0.4}
        parameters |= {"max_bin": 63, "lambda_l2": 1, "num_threads": 1, "verbosity": -1}
        train, validation = (lightgbm.Dataset(table[rows], y[rows]) for rows in (split.train, split.validation))
        stopping = [lightgbm.early_stopping(40, verbose=False)]
        return lightgbm.train(parameters, train, 2000, [validation], callbacks=stopping).predict(table)

    tables = table, np.column_stack([table, normalize(vectors)])
    found = [np.column_stack([boosted(x, column) for column in y.T]) for x in tables]
    best = max([*found, np.mean(found, 0)], key=lambda x: score(graph, split.validation, x))
    return {part: score(graph, rows, best) for part, rows in split.held_out.items()}


def with_propagated_residuals(graph: Graph, split: Split, predictions: np.ndarray) -> float:
    """Return the best validation score after adding interpolated training residuals (Jia and Benson 2020)."""
    others, residuals = np.setdiff1d(np.arange(graph.n_nodes), split.train), (graph.labels - predictions)[split.train]
    scores = []
    for alpha in (0.5, 0.8, 0.99):
        precision = (scipy.sparse.eye_array(graph.n_nodes) - alpha * symmetric(links_of(graph))).tocsr()[others]
        shift = np.zeros(graph.n_nodes)
        shift[others] = -scipy.sparse.linalg.spsolve(precision[:, others], precision[:, split.train] @ residuals)
        scores += [score(graph, split.validation, predictions + strength * shift) for strength in (0.25, 0.5, 1)]
    return max(scores)


def searched(graph: Graph, split: Split) -> dict[str, Any]:
    kind = NodeRegressor if graph.task == "regression" else NodeClassifier
    model = kind(time_limit=_SECONDS, jobs=1).fit(graph, "split")
    result = model.result_
    metric = result["metric"]
    found = {part: round(scores[metric], 4) for part, scores in result["scores"].items()}
    found["without_graph"] = round(result["baselines"]["without_graph"]["test"][metric], 4)
    if graph.task == "regression":
        found["coverage"] = round(result["scores"]["test"]["coverage"], 4)
        found["validation_with_residuals"] = with_propagated_residuals(graph, split, model.predict(graph))
    return found | {"trials": result["trials"], "seconds": round(result["seconds"]["total"], 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--by-hand", action="store_true")
    asked = parser.parse_intermixed_args()
    warnings.simplefilter("ignore")
    file, measure = ("targets_by_hand", by_hand) if asked.by_hand else ("targets", searched)
    for name in asked.sets or SETS:
        if name not in results.read(file):
            folder, label, task = SETS[name]
            graph = Graph.load(asked.folder / "tables" / folder, label=label, task=task)
            results.add(file, name, measure(graph, make_split(graph, "split", 0)))
            print(name, flush=True)


if __name__ == "__main__":
    main()
