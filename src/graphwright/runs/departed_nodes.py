"""A warning on predicting nodes that had stopped getting examples, as customers do once they have cancelled."""

import numpy as np
import pandas as pd

from graphwright.base.wording import counted
from graphwright.graph.graph import Graph
from graphwright.readers.rows import times_of_run
from graphwright.runs.prediction_tables import SPLIT, as_frame
from graphwright.runs.run import Run

_MISSED_GAPS = 1.5  # a node has departed if it lacks the run's last two rounds of examples
_LEAST_SHARE = 0.1  # of the nodes to predict


def departed_warnings(run: Run, graph: Graph, ids: np.ndarray, time: float) -> list[str]:
    """Warn if many of the nodes to predict had no more examples by that time, while other nodes still had."""
    if SPLIT not in run.extras:
        return []
    table = as_frame(run.extras[SPLIT], "classification")
    if "time" not in table or table["id"].is_unique:
        return []
    table["time"] = times_of_run(graph, run.model.schema, table["time"], SPLIT).values
    table = table[table["time"] <= time].sort_values("time")
    times_by_node = table.groupby("id")["time"]
    usual_gap, last = times_by_node.diff().median(), times_by_node.max()
    departed = last.index[last < last.max() - _MISSED_GAPS * usual_gap]
    count = int(pd.Index(ids).astype(str).isin(departed).sum())
    if count < _LEAST_SHARE * len(ids):
        return []
    return [
        f"The predictions include {counted(count, 'node')} whose examples had stopped in training. If they have left, "
        "as customers do, the model has not learned such nodes and may rank them highest. "
        "List the nodes to predict with --rows."
    ]
