import numpy as np
import scipy.sparse

from graphwright import Graph, NodeClassifier


def test_lightgbm_learns_many_small_classes_with_small_trees():
    random = np.random.default_rng(0)
    labels = np.arange(750) % 25
    features = 1.5 * random.normal(size=(25, 8))[labels] + random.normal(size=(750, 8))
    graph = Graph.from_scipy(scipy.sparse.eye_array(750, k=1), features, random.permutation(25)[labels])
    model = NodeClassifier("lightgbm", jobs=1, settings={"labels": False}).fit(graph, "0.6/0.2/0.2")
    assert model.architecture_["architecture"]["leaves"] == 4
    assert model.result_["scores"]["validation"]["accuracy"] > 0.6
