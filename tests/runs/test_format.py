"""Run folders of every released format must keep opening.

The folders in format-1/ were written by Graphwright 0.1.0 from `tables`, which are generated. Never write them anew.
`ensemble` holds the default search's whole portfolio, narrow and briefly trained, with known labels and stand-ins.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from graphwright import FederatedClassifier, Graph, NodeClassifier

FORMAT_1 = Path(__file__).parent / "format-1"


@pytest.mark.parametrize("folder", ["model", "ensemble", "federation/sites/1", "federation/sites/2"])
def test_a_model_of_format_1_predicts_as_it_did(folder):
    model = NodeClassifier.load(FORMAT_1 / folder)
    graph = Graph.load(FORMAT_1 / "tables")
    then = pd.read_csv(FORMAT_1 / folder / "predictions.csv")
    np.testing.assert_allclose(model.predict_proba(graph), then.iloc[:, 2:], atol=1e-4)
    assert list(model.predict(graph)) == list(then["prediction"])
    assert [f"probability_{name}" for name in model.classes_] == list(then.columns[2:])


@pytest.mark.parametrize(
    ("kind", "folder"), [(NodeClassifier, "model"), (NodeClassifier, "ensemble"), (FederatedClassifier, "federation")]
)
def test_a_run_of_format_1_opens_whole(kind, folder, tmp_path):
    model = kind.load(FORMAT_1 / folder)
    assert model.leaderboard()["score"].notna().all() and model.result_["scores"]["test"]["accuracy"] > 0
    model.save(tmp_path)
    names = [{path.relative_to(root) for path in root.rglob("*")} for root in (FORMAT_1 / folder, tmp_path)]
    assert names[0] <= names[1]
