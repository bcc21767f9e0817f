"""A `Site` as a contributor under differential privacy."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.special

from graphwright.base.errors import InputError
from graphwright.features.encoding import Encoder
from graphwright.federation import messages
from graphwright.federation.private.adapting import network_for
from graphwright.federation.private.features import suits
from graphwright.federation.private.ledger import Charge, Ledger
from graphwright.federation.private.noise import GRID, noised
from graphwright.federation.private.statistics import MOST_LABELS, Statistics
from graphwright.federation.secure.masking import refusal
from graphwright.federation.secure.site import outline_of
from graphwright.federation.secure.summands import Summand
from graphwright.federation.site import Site
from graphwright.targets.agreement import SCORERS, for_task
from graphwright.targets.pooling import LabelSummary
from graphwright.targets.transform import Moments

_SEARCH_SHARE = 0.8  # of a site's time, if a refit follows


class PrivateSite:
    """Releases noisy statistics while its ledger allows, and then builds its model without a word to anyone.

    It adds all the noise that its guarantee needs, and so depends on no other site.

    Args:
        handle: The site's `Site.handle`, or something around it.

    Attributes:
        conclusion: What it ended with.
    """

    parts: tuple[messages.PartName, ...] = ("train", "validation")  # whatever it has, as its noise is there regardless
    conclusion: messages.Finish | None = None

    def __init__(
        self,
        site: Site,
        handle: Callable[[messages.Request], Any],
        run: str,
        budget: messages.PrivacyBudget,
        ledger: Ledger,
    ) -> None:
        if site.data.form == "timed":
            raise InputError(
                "--epsilon does not serve timed examples: a node has many, and one node can move the dates of the "
                "split.\nUse --secure, or leave out --time."
            )
        self._site, self._handle, self.run, self.budget, self.ledger = site, handle, run, budget, ledger
        self._statistics: Statistics | None = None
        site.gets_pooled_rules = False

    def outline(self) -> messages.Outline:
        """Whether its edges repeat or have columns would tell of them."""
        return replace(outline_of(self._site), form=None, may_take_times=False)

    def summand(self, request: messages.Request, asked: messages.Sum, group: Sequence[messages.SignedKey]) -> Summand:
        if not isinstance(request, messages.Release) or asked.number is None:
            raise refusal(request)
        if not suits(Encoder.from_json(request.model.encoder), self.outline().columns):
            raise refusal(request)
        charge = Charge(self.run, request.statistic, request.multiplier, request.delta)
        is_allowed = self.ledger.spend(charge, self.budget)
        values, named = self.release(request)
        largest = 2**31 // len(group) - 1
        release = Summand([np.rint(values / GRID).clip(-largest, largest).astype(np.int32).view(np.uint32).ravel()])
        summand = Summand(named={**named} if is_allowed else {})
        summand.add_counts([not is_allowed])
        summand.extend(release if is_allowed else release.spoiled())
        return summand

    def release(self, request: messages.Release) -> tuple[np.ndarray, dict[str, float]]:
        """Return a statistic with its noise, as values and as counts by name."""
        model, multiplier = request.model, request.multiplier
        if self._statistics is None or self._statistics.task != model.task:
            self._statistics = Statistics(for_task(self._site.data.example_graph, model.task), self._site.split)
        statistics = self._statistics
        match request.statistic:
            case "size":
                values = statistics.size()
            case "names" if model.task != "regression":
                return np.zeros(0), _common_names(statistics, request)
            case "numbers" if model.task == "regression":
                values = statistics.numbers()
            case "columns":
                values = statistics.columns(model)
            case "features":
                values = statistics.features(model)
            case "covariance":
                values = statistics.covariance(model)
            case "gradient":
                values = statistics.gradient(model)
            case _:
                raise refusal(request)
        return noised(values, multiplier), {}

    def follow(self, request: messages.Request) -> None:
        if not isinstance(request, messages.Conclude):
            raise refusal(request)
        site, search, self._statistics = self._site, request.search, None
        seconds = math.inf if search.seconds is None else search.seconds
        context = site.context.lasting(search.seconds)
        self._handle(self._agreement(request))
        parts = (network_for(request.model, site.task),)
        if request.searches:
            searching = _SEARCH_SHARE if request.refit else 1.0
            self._handle(replace(search, seconds=search.seconds and searching * seconds))
        self._handle(messages.Adapt(parts, 0, search.seed))
        self._handle(messages.Decide("result", site.models.weigh_alone()))
        baselines = ("local",) if request.searches else ()
        self._handle(messages.Score(("result", *baselines, "majority")))
        if request.refit:
            self._handle(messages.Refit(parts, search.seconds and max(0.0, context.deadline.remaining), search.seed))
        self.conclusion = messages.Finish(str(parts[0].architecture), baselines, request.refit, False)

    def _agreement(self, request: messages.Conclude) -> messages.Agree:
        """Return the site's own target, with any classes that only the others have, and its own metric."""
        model, data = request.model, self._site.data
        scorers = SCORERS[model.task]
        own = scorers.summarise(for_task(data.example_graph, model.task), self._site.split)
        if model.task == "regression":
            summary = own
            if not own.moments[0].variance and model.moments is not None:
                summary = own._replace(moments=(model.moments, Moments.of(np.zeros(0))))
        else:
            size = own.nodes or 100
            shares = zip(model.names, model.shares, strict=True)
            others = {name: 1 if own.nodes else math.ceil(share * size) for name, share in shares}
            summary = LabelSummary(model.task, size, others | own.counts)
        try:
            scorer = scorers.agree([summary], request.metric)
        except InputError as error:
            raise InputError(
                f"site {self._site.name} has too few labels of its own, and the others' were too few to share.\n"
                "Raise --epsilon, or label more nodes."
            ) from error
        return messages.Agree(model.encoder, scorer.terms, scorer.metric.name, data.own_form)


def _common_names(statistics: Statistics, request: messages.Release) -> dict[str, float]:
    """Tell a name only above a count that those of a single node pass with the chance δ (Gopi et al. 2020)."""
    counts = statistics.names()
    chance = request.delta / (MOST_LABELS if statistics.task == "multilabel" else 1)
    threshold = 1 + GRID - request.multiplier * scipy.special.ndtri(chance)
    noisy = noised(np.array([*counts.values()], float), request.multiplier).tolist()
    return {name: count for name, count in zip(counts, noisy, strict=True) if count > threshold}
