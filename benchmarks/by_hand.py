"""What a practitioner gets by hand: a stock model on own and neighbours' features, degrees and training labels."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from graphwright import Graph
from graphwright.features.encoding import Encoder
from graphwright.graph.splits import Split


def adjacencies(graph: Graph, chosen: np.ndarray) -> list[scipy.sparse.csr_matrix]:
    """Return the 0/1 matrices of the chosen edges: incoming and outgoing, or one for an undirected graph."""
    sources, targets = graph.edges[:, chosen & (graph.edges[0] != graph.edges[1])]
    incoming = scipy.sparse.csr_matrix((np.ones(len(sources)), (targets, sources)), (graph.n_nodes,) * 2)
    matrices = [incoming, incoming.T] if graph.directed else [incoming + incoming.T]
    return [scipy.sparse.csr_matrix(matrix > 0, dtype=np.float32) for matrix in matrices]


def by_hand(graph: Graph, split: Split, linear: bool) -> Iterator[np.ndarray]:
    """Yield every node's probabilities from a few usual models: logistic regressions or boosted trees."""
    x = scipy.sparse.csr_matrix(Encoder.fit(graph).transform(graph))
    if not linear:  # trees need dense columns, so those that are nearly always zero go
        x = x[:, x.getnnz(0) >= 0.005 * graph.n_nodes]
    shape = graph.n_nodes, len(graph.classes)
    known = scipy.sparse.csr_matrix((np.ones(len(split.train)), (split.train, graph.labels[split.train])), shape)
    parts = [x]
    for matrix in adjacencies(graph, np.ones(graph.n_edges, bool)):
        parts += [normalize(matrix, "l1") @ x, np.log1p(np.asarray(matrix.sum(1))), normalize(matrix @ known, "l1")]
    for number in range(len(graph.edge_type_names)):
        parts += [normalize(matrix @ known, "l1") for matrix in adjacencies(graph, graph.edge_types == number)]
    table = scipy.sparse.hstack([*map(scipy.sparse.csr_matrix, parts)], format="csr", dtype=np.float32)
    table = table if linear else table.toarray()
    models = [LogisticRegression(C=strength, max_iter=300) for strength in (1, 10)]
    if not linear:
        gentle = {"learning_rate": 0.03, "max_depth": 4, "max_features": 0.3, "max_iter": 200, "l2_regularization": 1}
        models = [HistGradientBoostingClassifier(random_state=0, **changes) for changes in ({}, gentle)]
    for model in models:
        model.fit(table[split.train], graph.labels[split.train])
        probabilities = np.zeros(shape)
        probabilities[:, model.classes_] = model.predict_proba(table)
        yield probabilities
