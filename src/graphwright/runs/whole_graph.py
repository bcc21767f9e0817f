"""The scores of a federation's models on the uncut graph, which only a simulation has."""

from collections.abc import Sequence

import numpy as np
import torch

from graphwright.evaluation.result import ScoresByPart
from graphwright.federation.site import Site
from graphwright.graph.graph import Graph
from graphwright.graph.splits import Split
from graphwright.models.ensemble import Model
from graphwright.models.model import Encodings
from graphwright.models.pipeline import Pipeline

NOT_SCORED: ScoresByPart = {"whole_graph": None, "whole_graph_validation": None}


def _predict_alike(first: Model, second: Model) -> bool:
    """Whether two sites' models are the same mean of networks that read no labels, as those of FedAvg are."""
    if not (isinstance(first, Pipeline) and isinstance(second, Pipeline)) or first.known_labels or second.known_labels:
        return False
    if first.linked != second.linked:  # each site has its own scales
        return False
    return len(first.members) == len(second.members) and all(
        (one.weight, one.predictor.architecture) == (other.weight, other.predictor.architecture)
        and all(map(torch.equal, one.predictor.state_dict().values(), other.predictor.state_dict().values()))
        for one, other in zip(first.members, second.members, strict=True)
    )


def on_whole_graph(sites: Sequence[Site], name: str, encodings: Encodings, graph: Graph, split: Split) -> ScoresByPart:
    """Score the size-weighted mean of the sites' models of this name."""
    models, sizes = (
        [site.models.held_out[name].model for site in sites],
        np.array([site.graph.n_nodes for site in sites]),
    )
    firsts = [next((k for k in range(j) if _predict_alike(models[k], model)), j) for j, model in enumerate(models)]
    shares = np.bincount(firsts, sizes) / sizes.sum()
    target = models[int(sizes.argmax())].target.covering(graph)
    index = np.union1d(split.validation, split.test)
    held_out = target.encode(graph).take(index)
    predictions = np.asarray(
        sum(shares[k] * models[k].predict(encodings, held_out.nodes) for k in np.flatnonzero(shares))
    )
    tested = np.isin(index, split.test)
    return {
        "whole_graph": target.scores(held_out.y[tested], predictions[tested]),
        "whole_graph_validation": target.scores(held_out.y[~tested], predictions[~tested]),
    }
