"""The stored checkpoint is that of a federation which ca6723b left among its finalists. Never write it anew."""

import shutil
from pathlib import Path

import numpy as np
from builders import QUICK_FEDERATION, small_graph

from graphwright import FederatedClassifier

SETTINGS = QUICK_FEDERATION | {"width": 8, "iterations": 1, "networks": "gcn"}


def test_a_federation_of_format_1_resumes(tmp_path):
    graphs = [small_graph(60, draw=draw) for draw in range(2)]
    shutil.copytree(Path(__file__).parent / "checkpoint-format-1", tmp_path / "run")
    resumed = FederatedClassifier(jobs=1, settings=SETTINGS).fit(graphs, 0, out=tmp_path / "run", resume=True)
    unbroken = FederatedClassifier(jobs=1, settings=SETTINGS).fit(graphs, 0)
    assert resumed.result_["seconds"]["before_resuming"] > 0
    np.testing.assert_allclose(resumed.predict_proba(graphs[0], "1"), unbroken.predict_proba(graphs[0], "1"), atol=1e-4)
