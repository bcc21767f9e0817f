"""Rough times, on one core, of what a federation in one process must still do when its training ends."""

from collections.abc import Sequence

from graphwright.federation.settings import FederationSettings
from graphwright.federation.site import Site
from graphwright.nn.costs import prediction_seconds
from graphwright.search.fixed import fixed_architecture

_PER_PROBABILITY = 5e-8  # seconds, in each prediction
_PER_SAVED_PROBABILITY = 6e-7  # for the scores and predictions.csv
_USUAL_MEMBERS = 7  # an ensemble takes about as long as this many networks of two layers
_PER_EDGE = 5e-7  # to build the uncut graph's matrices


def _federated_members(settings: FederationSettings) -> int:
    return _USUAL_MEMBERS if settings.ensemble and (settings.warm_start or settings.trials) else 1


def _local_members(settings: FederationSettings) -> int:
    return _USUAL_MEMBERS * ("local" in settings.baselines)


def _one_prediction(sites: Sequence[Site], settings: FederationSettings) -> float:
    design, shapes = fixed_architecture("sage", settings), [site.task.shape for site in sites]
    return sum(
        prediction_seconds(design, shape, 1) + _PER_PROBABILITY * shape.nodes * shape.outputs for shape in shapes
    )


def seconds_to_finish(sites: Sequence[Site], settings: FederationSettings) -> float:
    """Return the time to score the result and the baselines, and to write each site's predictions."""
    predictions = 2 * _federated_members(settings) + _local_members(settings) + 2
    probabilities = sum(len(site.examples) * site.task.target.width for site in sites)
    return predictions * _one_prediction(sites, settings) + _PER_SAVED_PROBABILITY * probabilities


def seconds_for_whole_graph(sites: Sequence[Site], settings: FederationSettings, edges: int, encoding: float) -> float:
    """Return the time to run each site's models on the uncut graph, whose features take ``encoding`` seconds."""
    predictions = len(sites) * (_federated_members(settings) + _local_members(settings)) + len(settings.baselines)
    return encoding + _PER_EDGE * edges + predictions * _one_prediction(sites, settings)
