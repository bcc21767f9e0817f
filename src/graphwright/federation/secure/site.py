"""A `Site` as a contributor to sums."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch

from graphwright.features import summed_columns
from graphwright.features.columns import feature_columns
from graphwright.federation import messages
from graphwright.federation.secure import descriptions, summands
from graphwright.federation.secure.groups import FEWEST, holders
from graphwright.federation.secure.masking import refusal
from graphwright.federation.secure.summands import Summand
from graphwright.federation.site import Site
from graphwright.federation.weighing import local_weight

_BIAS = "classifier.bias"


def outline_of(site: Site) -> messages.Outline:
    graph, data = site.data.example_graph, site.unagreed_data
    return messages.Outline(graph.task, summed_columns.outline(site.columns), data.own_form, data.may_take_times)


class SecureSite:
    """Turns a site's replies into summands, and keeps at the site what only it would have a part in.

    It sends gradients and never steps of its own. A repeated round then has the same sum, whereas an optimiser that a
    restart had emptied would change the part of one site.

    Args:
        handle: The site's `Site.handle`, or something around it.
    """

    def __init__(self, site: Site, handle: Callable[[messages.Request], Any]) -> None:
        self._site, self._handle = site, handle

    @property
    def parts(self) -> tuple[messages.PartName, ...]:
        names: tuple[messages.PartName, ...] = ("train", "validation", "test")
        return tuple(name for name in names if len(getattr(self._site.split, name)))

    def outline(self) -> messages.Outline:
        """A column without values is told as empty even if its kind is set, or it would count as one that is filled."""
        outline = outline_of(self._site)
        return replace(outline, columns=summed_columns.without(outline.columns, self._blank_columns))

    @cached_property
    def _blank_columns(self) -> list[str]:
        nodes = self._site.unagreed_data.known_nodes
        columns = feature_columns(nodes, [self._site.split.column]) if "columns" in self._site.columns else []
        return [summed_columns.key_of(column.name) for column in columns if column.is_blank_with_a_kind]

    def follow(self, request: messages.Request) -> None:
        match request:
            case messages.SearchAlone():
                self._handle(request)
            case messages.Keep() | messages.Refit():
                self._handle(self._with_own_parts(request))
            case _:
                raise refusal(request)

    def summand(self, request: messages.Request, asked: messages.Sum, group: Sequence[messages.SignedKey]) -> Summand:
        split = self._site.split
        match request:
            case messages.Describe():
                own = replace(
                    self._handle(request), columns=summed_columns.without(self._site.columns, request.without)
                )
                dither = descriptions.dither_from(repr((own.columns, own.moments, own.classes)))
                return Summand(named=descriptions.of_description(own, dither))
            case messages.Survey():
                return Summand(named=descriptions.of_offer(self._handle(request)))
            case messages.Agree():
                vars(self).pop("_own_bias", None)
                return Summand(named=descriptions.of_measurements(self._handle(request), len(split.train)))
            case messages.Train() | messages.TrainMany():
                rounds = request.rounds if isinstance(request, messages.TrainMany) else (request,)
                return self._train(rounds, len(split.train) / max(1, len(split.train), asked.training_nodes))
            case messages.Weigh() | messages.Adapt():
                return summands.of_weighed(request, self._handle(self._with_own_parts(request)), len(split.validation))
            case messages.Decide():
                weight = local_weight(request.local_weight, len(split.train), asked.training_nodes / asked.sites)
                reply = self._handle(replace(request, local_weight=weight))
                # This is asked again with the pooled rule, which perhaps only one site takes.
                undecided = {name: state.undecided() for name, state in reply.validation.items()}
                return summands.of_tallies(replace(reply, validation=undecided))
            case messages.Score():
                reply = self._handle(request)
                if holders(group, "test") < FEWEST:
                    reply = replace(reply, test=dict.fromkeys(reply.test, self._blank))
                return summands.of_tallies(reply)
        raise refusal(request)

    def _train(self, rounds: Sequence[messages.Train], share: float) -> Summand:
        for request in rounds:
            if request.kind != "gradient":
                raise refusal(request)
        own = messages.TrainMany(tuple(replace(x, weights=self._with_own_bias(x.weights)) for x in rounds))
        summand = Summand()
        for request, reply in zip(rounds, self._handle(own).rounds, strict=True):
            summand.extend(summands.of_trained(request, reply, share, self._blank))
        return summand

    @property
    def _blank(self) -> Any:
        return self._site.scorer.blank

    @cached_property
    def _own_bias(self) -> torch.Tensor:
        return torch.tensor(self._site.scorer.own_bias(self._site.task.train)).float()

    def _with_own_bias(self, weights: messages.Weights) -> messages.Weights:
        """In the clear, the coordinator trains a bias for each site. Here that one follows from the site's labels."""
        return weights | {_BIAS: weights[_BIAS] + self._own_bias}

    def _with_own_parts(self, request: Any) -> Any:
        return replace(request, parts=tuple(replace(x, weights=self._with_own_bias(x.weights)) for x in request.parts))
