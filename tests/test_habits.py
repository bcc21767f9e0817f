"""What users of scikit-learn and pandas expect of an estimator."""

import numpy as np
import pytest
import sklearn.base
from builders import small_graph

from graphwright import FederatedClassifier, InputError, NodeClassifier, NodeRegressor


@pytest.mark.parametrize("kind", [NodeClassifier, NodeRegressor, FederatedClassifier])
def test_parameters_are_read_set_cloned_and_shown(kind):
    model = kind(time_limit=5, settings={"trials": 3})
    assert repr(kind()) == f"{kind.__name__}()"
    assert repr(model.set_params(seed=4)) == f"{kind.__name__}(time_limit=5, seed=4, settings={{'trials': 3}})"
    copy = sklearn.base.clone(model)
    assert copy is not model and copy.get_params() == model.get_params() and copy._options.seed == 4
    for wrong in ({"sed": 1}, {"seed": "x"}):
        with pytest.raises(InputError, match=r"see?d"):
            model.set_params(**wrong)
    assert model.get_params()["seed"] == 4


@pytest.fixture(scope="module")
def fitted():
    return NodeClassifier(jobs=1, settings={"trials": 8}).fit(small_graph(), 0)


def test_a_clone_is_unfitted_and_set_params_keeps_the_model(fitted):
    with pytest.raises(InputError, match="not fitted"):
        fitted.clone().predict(small_graph())
    assert fitted.set_params(seed=0).result_["trials"] == 8


def test_predictions_as_a_frame(fitted):
    graph = small_graph()
    table = fitted.predict_frame(graph)
    assert table.index.tolist() == graph.ids.tolist() and table["prediction"].tolist() == fitted.predict(graph).tolist()
    np.testing.assert_allclose(table.iloc[:, 1:], fitted.predict_proba(graph), atol=1e-6)
    np.testing.assert_allclose(fitted.predict_frame().iloc[:, 1:], table.iloc[:, 1:], atol=1e-6)


def outline(recipe):
    """The number of aggregates follows the graph."""
    return recipe["architecture"] | {"tables": bool(recipe["architecture"]["tables"])}, recipe["training"]


def test_a_whole_ensemble_is_trained_again_without_a_search(fitted, tmp_path):
    fitted.save(tmp_path)
    members = fitted.ensemble_["members"]
    assert len(members) > 1 and members[0] == fitted.architecture_
    again = NodeClassifier(architecture=tmp_path, jobs=1).fit(small_graph(draw=1), 0)
    tried = again._run.search["trials"]
    assert [outline(trial) for trial in tried] == [outline(member) for member in members]
    assert again.result_["scores"]["test"]["accuracy"] > 0.7 and again.result_["notes"] == []
    with pytest.raises(InputError, match="unknown setting"):
        NodeClassifier(architecture=fitted.ensemble_, settings={"epochs": 3})
