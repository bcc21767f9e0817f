"""Showing a model the labels of the graph that it predicts, beside those that it was trained with."""

import numpy as np
import pandas as pd

from graphwright.graph.example_rows import ExampleRows
from graphwright.graph.examples import Examples
from graphwright.models.pipeline import Pipeline
from graphwright.nn.inputs import History, Inputs


def with_fresh_labels(
    pipeline: Pipeline, inputs: Inputs, examples: ExampleRows, readable: np.ndarray | slice
) -> Inputs:
    """Add the labels of the ``readable`` examples. Each replaces any that the model had for its example.

    As in training, no example's own label reaches it, and a timed one is read only after the label delay.
    """
    if pipeline.known_labels is None:
        return inputs
    target = pipeline.target.covering(examples.graph)
    fresh = target.learnable(target.encode(examples.graph).take(readable))
    y = fresh.y.reshape(len(fresh), *(() if fresh.y.dtype.kind != "f" else (target.width,)))
    if inputs.history is None:
        old = np.setdiff1d(np.flatnonzero(inputs.is_visible), fresh.nodes)
        kept = inputs.visible_labels[old].reshape(len(old), *y.shape[1:])
        return inputs.showing(Examples(old, kept.astype(y.dtype)).followed_by(Examples(fresh.nodes, y)))
    added = History(examples.nodes[fresh.nodes], examples.times[fresh.nodes], y)
    nodes, times, labels = (np.concatenate(pair) for pair in zip(inputs.history, added, strict=True))
    last = ~pd.MultiIndex.from_arrays([nodes, times]).duplicated("last")
    return Inputs(
        inputs.store, inputs.cache.for_other_labels(), history=History(nodes[last], times[last], labels[last])
    )
