"""The scores of a federation's models on the uncut graph, which only a simulation has."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from graphwright.evaluation.scoring import all_scores
from graphwright.federation.site import Site
from graphwright.graph.graph import Graph
from graphwright.graph.splits import Split
from graphwright.models.pipeline import Pipeline
from graphwright.nn.inputs import Inputs

NOT_SCORED = {"whole_graph": None, "whole_graph_validation": None}


def _predict_alike(first: Pipeline, second: Pipeline) -> bool:
    """Whether two sites' means of networks are the same, as those of FedAvg are."""
    return len(first.members) == len(second.members) and all(
        one.predictor.architecture == other.predictor.architecture
        and all(map(torch.equal, one.predictor.state_dict().values(), other.predictor.state_dict().values()))
        for one, other in zip(first.members, second.members, strict=True)
    )


def on_whole_graph(sites: Sequence[Site], name: str, inputs: Inputs, graph: Graph, split: Split) -> dict[str, Any]:
    """Score the size-weighted mean of the sites' models of this name."""
    models, sizes = [site.models[name] for site in sites], np.array([site.graph.n_nodes for site in sites])
    firsts = [next((k for k in range(j) if _predict_alike(models[k], model)), j) for j, model in enumerate(models)]
    shares, rows = np.bincount(firsts, sizes) / sizes.sum(), np.union1d(split.validation, split.test)
    unknown = [label for label in graph.classes if label not in models[0].classes]
    judge = replace(models[int(sizes.argmax())], classes=(*models[0].classes, *unknown))
    mean = np.zeros((len(rows), len(judge.classes)))
    for k in np.flatnonzero(shares):
        mean[:, : len(models[k].classes)] += shares[k] * models[k].probabilities(inputs, rows)
    labels = np.array([*map(judge.classes.index, graph.classes)])[graph.labels[rows]]
    tested = np.isin(rows, split.test)
    return {
        "whole_graph": all_scores(judge, labels[tested], mean[tested]),
        "whole_graph_validation": all_scores(judge, labels[~tested], mean[~tested]),
    }
