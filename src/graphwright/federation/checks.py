"""Whether a reply from another machine is one that its request could have had."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import torch
from torch import Tensor

from graphwright.features.encoding import Encoder
from graphwright.features.summed_columns import unscaled_encoder
from graphwright.federation import flagnns, messages
from graphwright.nn.channels import MOST_RELATIONS
from graphwright.relational.aggregator import MAX_WIDTH
from graphwright.relational.sharing import MOST_OFFERED
from graphwright.targets.calibration import N_TEMPERATURES
from graphwright.targets.metric_state import MetricState, NumberSums
from graphwright.targets.transform import Moments

_ANSWERS: dict[type, type] = {
    messages.Hello: messages.Hello,
    messages.Describe: messages.Description,
    messages.Survey: messages.Offer,
    messages.Train: messages.Trained,
    messages.TrainMany: messages.TrainedMany,
    messages.Agree: messages.Measurements,
    messages.Evolve: messages.Evolved,
    messages.Weigh: messages.Weighed,
    messages.Adapt: messages.Weighed,
    messages.Decide: messages.Tallies,
    messages.Score: messages.Tallies,
    messages.Finish: messages.Finished,
}
_LARGEST = 1e51  # no two labels that can be read lie further apart
_KIND = "its reply was of the wrong kind"
_COUNTS = "its scores had wrong names, shapes or counts"
_SHARES = "its weights for an ensemble were not valid"
_CHANGED = "its data has changed since the run began"
_FAILURES = {
    "input": "its data or its folder does not suit the run, and its operator can see why",
    "changed": _CHANGED,
    "size": "its reply was over the size limit",
    "other": "it met an error, which its operator can see",
    "not secure": "it demands --secure",
    "no privacy": "it demands --epsilon",
    "budget": "this run would pass its own privacy budget, so lower --epsilon and --delta",
}


class BadReply(Exception):
    """The message says what is wrong, and quotes none of the site's text."""


def _need(condition: object, otherwise: str) -> None:
    if not condition:
        raise BadReply(otherwise)


def check(request: messages.Request, reply: Any, known: Any, blank: MetricState | None) -> None:
    """Raise `BadReply` for a reply of the wrong kind, names or shapes. Weights are not checked for finite values.

    Args:
        known: What the site said of itself earlier in the run.
        blank: An empty metric state of the agreed target.
    """
    if isinstance(reply, messages.Failed):
        raise BadReply(_FAILURES[reply.cause])
    _need(isinstance(reply, _ANSWERS.get(type(request), messages.Done)), _KIND)
    nodes = known.validation_nodes if known else 0
    match request:
        case messages.Hello():
            theirs, ours = reply.protocol, request.protocol
            older = "the site" if theirs < ours else "the coordinator"
            _need(theirs == ours, f"it speaks protocol {theirs} and the coordinator {ours}: upgrade {older}")
        case messages.Describe():
            _need(known in (None, reply), _CHANGED)
            _need(_is_description(reply), "its description of itself is not valid")
        case messages.Survey():
            _need(_is_offer(reply), "its list of aggregates is not valid")
        case messages.Agree():
            _need(_are_measurements(reply), "its description of its graph is not valid")
        case messages.Train() if reply.too_large:
            _need(reply == messages.Trained({}, None, too_large=True), _COUNTS)
        case messages.Train():
            if reply.weights:
                _need(request.steps and _alike(reply.weights, request.weights), "its weights had wrong names or shapes")
            _need(_is_state(reply.validation, blank, nodes) if request.validate else not reply.validation, _COUNTS)
            _need(reply.losses is None or (_are_losses(reply.losses) and not isinstance(blank, NumberSums)), _COUNTS)
        case messages.TrainMany():
            _need(len(reply.rounds) == len(request.rounds), "it answered for the wrong number of jobs")
            for asked, answered in zip(request.rounds, reply.rounds, strict=True):
                check(asked, answered, known, blank)
        case messages.Evolve():
            _need(flagnns.is_valid(request, reply), "its gradients, scores or favourites were not valid")
        case messages.Weigh():
            _need(all(_are_shares(x, len(request.parts)) for x in (reply.weights, reply.fallback_weights)), _SHARES)
            pairs = zip(reply.fallback_weights, request.parts, strict=False)
            _need(all(part.architecture.labels == "none" for weight, part in pairs if weight), _SHARES)
        case messages.Adapt():
            _need(_are_shares(reply.weights, 2), _SHARES)
        case messages.Decide():
            _need(_are_states(reply.validation, (request.name,), blank, nodes) and not reply.test, _COUNTS)
        case messages.Score():
            _need(_are_states(reply.validation, request.names, blank, nodes), _COUNTS)
            _need(_are_states(reply.test, request.names, blank, known.nodes if known else 0), _COUNTS)
        case messages.Finish():
            _need(len(reply.nodes) == 4 and {*reply.baselines} <= {"majority", *request.baselines}, _COUNTS)


def check_secure(request: messages.Request, reply: Any, known: Any) -> None:
    """As `check`, under secure aggregation. What a masked reply holds can be checked only in the sum."""
    match request:
        case _ if isinstance(reply, messages.Failed) or isinstance(request, messages.Hello):
            check(request, reply, None, None)
        case messages.Describe():
            _need(known in (None, reply), _CHANGED)
            _need(isinstance(reply, messages.Outline) and _is_outline(reply), "its outline of its data is not valid")
        case messages.NewKey():
            _need(isinstance(reply, messages.SignedKey), _KIND)
        case messages.Sum() if request.number is not None and not isinstance(reply, messages.NoKey):
            _need(isinstance(reply, messages.Masked), _KIND)
            found = [(x.dtype, x.ndim) for x in (reply.words, reply.wide)]
            _need(found == [(torch.int32, 1), (torch.uint8, 1)], "its masked answer was of the wrong form")
        case _:
            _need(isinstance(reply, messages.Done | messages.NoKey), _KIND)


def is_finite(weights: messages.Weights) -> bool:
    return all(x.isfinite().all() for x in weights.values())


def _alike(found: Mapping[str, Tensor], expected: Mapping[str, Tensor]) -> bool:
    return found.keys() == expected.keys() and all(
        (found[name].shape, found[name].dtype) == (x.shape, x.dtype) for name, x in expected.items()
    )


def _is_state(state: MetricState | None, blank: MetricState | None, most: int) -> bool:
    if state is None or blank is None or type(state) is not type(blank):
        return False
    names = [field.name for field in fields(blank) if isinstance(getattr(blank, field.name), Tensor)]
    found, expected = ({name: getattr(x, name) for name in names} for x in (state, blank))
    return _alike(found, expected) and state.is_possible and state.nodes <= most


def _are_states(
    states: Mapping[str, MetricState], names: tuple[str, ...], blank: MetricState | None, most: int
) -> bool:
    return tuple(states) == names and all(_is_state(state, blank, most) for state in states.values())


def _are_losses(losses: Tensor) -> bool:
    return losses.shape == (N_TEMPERATURES,) and losses.is_floating_point() and bool(losses.isfinite().all())


def _are_shares(weights: Sequence[float], count: int) -> bool:
    return not weights or (len(weights) == count and min(weights) >= 0 and math.isclose(sum(weights), 1, rel_tol=1e-4))


def _are_measurements(site: messages.Measurements) -> bool:
    return min(site.edges, site.stored, site.length) >= 0 and len(site.relations) <= MOST_RELATIONS


def _is_offer(offer: messages.Offer) -> bool:
    digests, chosen = set(offer.digests), set(offer.chosen)
    is_distinct = len(digests) == len(offer.digests) <= MOST_OFFERED and len(chosen) == len(offer.chosen) <= MAX_WIDTH
    return is_distinct and all(x.digest in digests for x in chosen)


def _is_outline(site: messages.Outline) -> bool:
    try:
        unscaled_encoder([site.columns])
    except Exception:  # as for a description
        return False
    return True


def _is_description(site: messages.Description) -> bool:
    try:
        json.dumps([site.columns, Encoder.agree(site.column_summaries).to_json()], allow_nan=False)
    except Exception:  # the summary of the columns has no schema but the code that reads it
        return False
    labelled = site.training_nodes + site.validation_nodes
    counts, sizes = site.classes.values(), [site.training_nodes, site.validation_nodes]
    if min(site.nodes - 1, *sizes, *counts) < 0 or labelled > site.nodes:
        return False
    if site.may_take_times and (labelled or site.form is None):
        return False
    if site.task == "regression":
        return not counts and [x.count for x in site.moments] == sizes and all(map(_are_moments, site.moments))
    fits = sum(counts) == labelled if site.task == "classification" else max(counts, default=0) <= labelled
    return fits and not site.moments


def _are_moments(moments: Moments) -> bool:
    """Among n values, neither the skewness nor, without negative ones, the deviation over the mean passes √n."""
    if not (0 <= moments.variance <= _LARGEST**2 and abs(moments.mean) <= _LARGEST):
        return False
    deviation, most = math.sqrt(moments.variance), 2 * math.sqrt(moments.count)  # with room for rounding
    return abs(moments.third) <= most * deviation**3 and (moments.has_negative or deviation <= most * moments.mean)
