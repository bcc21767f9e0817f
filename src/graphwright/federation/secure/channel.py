"""A channel on which each group of sites answers as one site, by the sum of its members' answers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from graphwright.base.wording import quote_list
from graphwright.features.summed_columns import filled, unscaled_encoder, without
from graphwright.federation import messages
from graphwright.federation.channel import Channel, empty_reply
from graphwright.federation.checks import BadReply, check
from graphwright.federation.forms import common_form
from graphwright.federation.secure import descriptions, summands
from graphwright.federation.secure.groups import FEWEST
from graphwright.federation.secure.summands import Total
from graphwright.federation.secure.summing import Summing, invalid_sum
from graphwright.tables.options import TaskName
from graphwright.targets.agreement import common_task, scorer_of
from graphwright.targets.pooling import LabelSummary, notes_on_spelling

_BY_NAME = messages.Describe | messages.Survey | messages.Agree
_BY_POSITION = messages.Train | messages.TrainMany | messages.Weigh | messages.Adapt | messages.Decide | messages.Score


def task_of(summing: Summing) -> TaskName:
    """Return the sites' task, and refuse columns that do not go together while it is still known whose they are."""
    sites = summing.outlines
    task = common_task([LabelSummary(x.task, int(has), {}) for x, has in zip(sites, summing.labelled, strict=True)])
    unscaled_encoder([site.columns for site in sites])
    return task


def _thinly_filled(summing: Summing) -> dict[str, str]:
    """Return the columns whose moments or gradients would be those of one or two sites of a group."""
    thin: dict[str, str] = {}
    for group in summing.groups:
        columns = {site: filled(summing.outlines[site].columns) for site in group}
        holders = Counter(key for site in group if summing.trains[site] for key in columns[site])
        thin |= {key: name for own in columns.values() for key, name in own.items() if holders[key] < FEWEST}
    return thin


def _with_common_relations(groups: Sequence[messages.Measurements | None]) -> list[messages.Measurements | None]:
    """All groups train one network, so an edge type gets weights only if enough sites of each group have it."""
    common = set.intersection(*(set(group.relations if group else ()) for group in groups))
    return [group and replace(group, relations=tuple(x for x in group.relations if x in common)) for group in groups]


class SecureChannel(Channel):
    """Its ``sites`` are the groups, so that the search runs as it does in the clear."""

    def __init__(self, summing: Summing) -> None:
        super().__init__(len(summing.groups))
        self._summing, inner = summing, summing.channel
        self.apart, self.members, self.traffic = inner.apart, inner.sites, inner.traffic
        self._task, form = task_of(summing), common_form(summing.outlines)
        self._left_out = _thinly_filled(summing)
        if self._left_out:
            self.notes.append(
                "Fewer than three sites with labels fill these columns, so only the sites' own models read them: "
                f"{quote_list([*self._left_out.values()], 20)}."
            )
        outlines = [replace(x, form=form, columns=without(x.columns, self._left_out)) for x in summing.outlines]
        self._outlines = [[outlines[k] for k in group] for group in summing.groups]
        self._described: list[messages.Description] = []
        self._blank: Any = None

    def exchange(self, requests: messages.Request | Sequence[messages.Request]) -> list[Any]:
        each = list(requests) if isinstance(requests, Sequence) else [requests] * self.sites
        first = each[0]
        if not isinstance(first, _BY_NAME | _BY_POSITION):
            self._summing.tell(each)
            return [messages.Done()] * self.sites
        if isinstance(first, messages.Survey) and self._has_few_tables:
            return [messages.Offer((), ())] * self.sites
        if isinstance(first, messages.Describe):
            each = [replace(first, without=tuple(self._left_out))] * self.sites
        if isinstance(first, messages.Agree):
            self._blank = scorer_of(first.target, first.metric).blank
        training_nodes = [group.training_nodes for group in self._described]
        totals = self._summing.totals(each, training_nodes, isinstance(first, _BY_NAME))
        replies = [self._reply(k, *pair) for k, pair in enumerate(zip(each, totals, strict=True))]
        if isinstance(first, messages.Describe):
            self._described = replies
            self.notes += notes_on_spelling(name for group in replies for name in group.classes)
        if isinstance(first, messages.Agree):
            return _with_common_relations(replies)
        if isinstance(first, messages.Train | messages.TrainMany):
            away = [site for group, x in zip(self._summing.groups, totals, strict=True) if not x for site in group]
            for job in first.rounds if isinstance(first, messages.TrainMany) else [first]:
                self._summing.channel.note_missed(job, away)
        return replies

    @property
    def _has_few_tables(self) -> bool:
        """Whether the aggregates that a group offers would be known to be those of one or two of its sites."""
        outlines, trains = self._summing.outlines, self._summing.trains
        holders = (sum(trains[k] and outlines[k].form is not None for k in group) for group in self._summing.groups)
        return min(holders) < FEWEST

    def _reply(self, group: int, request: messages.Request, total: Total | None) -> Any:
        if total is None:
            return empty_reply(request, self._blank)
        try:
            reply = self._read(group, request, total)
            if self.apart:
                check(request, reply, self._described[group] if self._described else None, self._blank)
        except BadReply as fault:
            raise invalid_sum(str(fault)) from None
        except (ValueError, KeyError, ArithmeticError) as error:
            raise invalid_sum("it is not what was asked for") from error
        return reply

    def _read(self, group: int, request: messages.Request, total: Total) -> messages.Reply:
        outlines = self._outlines[group]
        match request:
            case messages.Describe():
                return descriptions.description_from(total.named, outlines, self._task)
            case messages.Survey():
                return descriptions.offer_from(total.named, len(outlines))
            case messages.Agree():
                return descriptions.measurements_from(total.named, len(outlines))
            case messages.Train():
                return summands.trained_from(total, request, self._blank)
            case messages.TrainMany():
                return messages.TrainedMany(tuple(summands.trained_from(total, x, self._blank) for x in request.rounds))
            case messages.Weigh() | messages.Adapt():
                return summands.weighed_from(total, request)
        assert isinstance(request, messages.Decide | messages.Score)
        return summands.tallies_from(total, request, self._blank)
