"""A `Site` as a contributor under differential privacy."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.special

from graphwright.base.errors import InputError
from graphwright.federation import messages
from graphwright.federation.private.adapting import network_for
from graphwright.federation.private.ledger import Charge, Ledger
from graphwright.federation.private.noise import GRID, noised
from graphwright.federation.private.requests import is_sound, n_values
from graphwright.federation.private.statistics import MOST_LABELS, Statistics
from graphwright.federation.secure.fixed_point import random_words
from graphwright.federation.secure.masking import refusal
from graphwright.federation.secure.site import outline_of
from graphwright.federation.secure.summands import Summand
from graphwright.federation.site import Site
from graphwright.graph.example_splits import with_some_validation
from graphwright.targets.agreement import SCORERS
from graphwright.targets.pooling import LabelSummary, notes_on_spelling
from graphwright.targets.transform import Moments

_SEARCH_SHARE = 0.8  # of a site's time, if a refit follows


class PrivateSite:
    """Releases noisy statistics while its ledger allows, and builds its model only when the run is over.

    It adds all the noise that its guarantee needs, and so depends on no other site. Nothing but the
    statistics reads its nodes while the coordinator listens, or an error or a delay could be made to tell of one.

    Args:
        handle: The site's `Site.handle`, or something around it.

    Attributes:
        last_request: What it will `conclude` from.
    """

    parts: tuple[messages.PartName, ...] = ("train", "validation")  # whatever it has, as its noise is there regardless
    last_request: messages.Conclude | None = None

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
        self._statistics = Statistics(site.data.example_graph, site.split)
        site.privacy = budget

    def outline(self) -> messages.Outline:
        """Whether its edges repeat or have columns would tell of them."""
        return replace(outline_of(self._site), form=None, may_take_times=False)

    def summand(self, request: messages.Request, asked: messages.Sum, group: Sequence[messages.SignedKey]) -> Summand:
        if not isinstance(request, messages.Release) or asked.number is None or not is_sound(request, self.outline()):
            raise refusal(request)
        summand, count = Summand(), n_values(request)
        if not self.ledger.spend(Charge(self.run, request.statistic, request.multiplier, request.delta), self.budget):
            summand.add_counts([1])
            summand.words.append(random_words(count))
            return summand
        values, largest = np.zeros(0), 2**31 // len(group) - 1
        if request.statistic == "names":
            summand.named |= _common_names(self._statistics, request)
        else:
            values = noised(self._statistics.of(request.statistic, request.model).reshape(count), request.multiplier)
        summand.add_counts([0])
        summand.words.append(np.rint(values / GRID).clip(-largest, largest).astype(np.int32).view(np.uint32))
        return summand

    def follow(self, request: messages.Request) -> None:
        if not isinstance(request, messages.Conclude) or request.model.task != self._statistics.task:
            raise refusal(request)
        self.last_request = request

    def conclude(self) -> messages.Finish | None:
        """Build and score the site's models. Return None if neither its labels nor the shared ones allow any."""
        assert self.last_request is not None
        site, request, search = self._site, self.last_request, self.last_request.search
        self._statistics.free()
        site.split = site.data.split = with_some_validation(site.data.rows, site.split, search.seed)
        if (agreement := self._agreement(request)) is None:
            return None
        context = site.context.lasting(search.seconds)
        self._handle(agreement)
        parts = (network_for(request.model, site.task),)
        if request.searches:
            searching = _SEARCH_SHARE if request.refit else 1.0
            self._handle(replace(search, seconds=search.seconds and searching * search.seconds))
        self._handle(messages.Adapt(parts, 0, search.seed))
        self._handle(messages.Decide("result", site.models.weigh_alone()))
        baselines = ("local",) if request.searches else ()
        self._handle(messages.Score(("result", *baselines, "majority")))
        if request.refit:
            self._handle(messages.Refit(parts, search.seconds and context.deadline.remaining, search.seed))
        return messages.Finish(str(parts[0].architecture), baselines, request.refit, False)

    def _agreement(self, request: messages.Conclude) -> messages.Agree | None:
        """Return the site's own target and metric, with the others' classes, or None if there is nothing to learn."""
        model, data = request.model, self._site.data
        notes = self._site.context.notes  # in one process, those of all sites
        scorers = SCORERS[model.task]
        own = scorers.summarise(data.example_graph, self._site.split)
        if model.task == "regression":
            summary = own
            if not own.moments[0].variance and model.moments is not None:
                summary = own._replace(moments=(model.moments, Moments.of(np.zeros(0))))
        else:
            size = own.nodes or 100
            shares = zip(model.names, model.shares, strict=True)
            others = {name: 1 if own.nodes else math.ceil(share * size) for name, share in shares}
            summary = LabelSummary(model.task, size, others | own.counts)
            notes += [note for note in notes_on_spelling(summary.counts) if note not in notes]
        try:
            scorer = scorers.agree([summary], None)
        except InputError:
            return None
        try:
            scorer = scorers.agree([summary], request.metric)
        except InputError:
            reason = f"{request.metric} does not suit its labels"
            notes.append(f"Site {self._site.name} is scored by {scorer.metric.name}, as {reason}.")
        return messages.Agree(model.encoder, scorer.terms, scorer.metric.name, data.own_form)


def _common_names(statistics: Statistics, request: messages.Release) -> dict[str, float]:
    """Tell a name only above a count that those of a single node pass with the chance δ (Gopi et al. 2020)."""
    counts = statistics.names()
    chance = request.delta / (MOST_LABELS if statistics.task == "multilabel" else 1)
    threshold = 1 + GRID - request.multiplier * scipy.special.ndtri(chance)
    noisy = noised(np.array([*counts.values()], float), request.multiplier).tolist()
    return {name: count for name, count in zip(counts, noisy, strict=True) if count > threshold}
