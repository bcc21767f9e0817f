"""A federation's run in one process: from graphs to a model for each site."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from graphwright.base.errors import InputError
from graphwright.evaluation.insights import seconds_for_insights
from graphwright.evaluation.result import FederatedResult, ScoresByPart
from graphwright.federation.channel import Channel, InProcessChannel
from graphwright.federation.coordinator import Coordinator, Simulation
from graphwright.federation.fedsage import fedsage
from graphwright.federation.private.coordinator import conduct
from graphwright.federation.private.site import PrivateSite
from graphwright.federation.protection import Protection
from graphwright.federation.secure.masking import Masking
from graphwright.federation.settings import FederationSettings
from graphwright.federation.site import Site
from graphwright.graph.example_rows import examples_of
from graphwright.graph.graph import Graph
from graphwright.graph.splits import Split
from graphwright.models.model import Encodings
from graphwright.runs.closing import seconds_for_whole_graph, seconds_to_finish
from graphwright.runs.federating import (
    NO_MODEL,
    FederatedRun,
    agree,
    agree_privately,
    doubts_about,
    finish_for,
    result_of,
    site_run,
    summary_of,
)
from graphwright.runs.prediction_tables import WHOLE_SPLIT, split_csv
from graphwright.runs.protected import (
    NO_SEARCH,
    PRIVATE_METHOD,
    by_site,
    doors_in_one_process,
    privacy_at,
    privacy_of,
    private_result,
)
from graphwright.runs.session import Session
from graphwright.runs.whole_graph import NOT_SCORED, on_whole_graph
from graphwright.runtime.context import RunContext
from graphwright.runtime.devices import Placement
from graphwright.search.asking import Asker
from graphwright.search.memory import for_a_site
from graphwright.search.options import Options
from graphwright.search.resources import resources_at_a_site

Labelling = tuple[Graph, Split]
_LEAST_TRAINING_SHARE = 0.4  # of the time after the agreement, whatever the closing is thought to take
_WHOLE_GRAPH_SHARE = 0.25  # of that time: the most that training gives up for the scores on the uncut graph
_GRACE = 2.0  # seconds past the limit, for what is not needed to end with a model


def federate(
    labellings: Mapping[str, Labelling],
    whole: Labelling | None,
    refit: bool,
    settings: FederationSettings,
    asker: Asker,
    options: Options,
    session: Session,
    request: Mapping[str, Any],
    protection: Protection,
) -> FederatedRun:
    """``whole`` is the graph that the sites were cut from, if any."""

    def work(context: RunContext) -> FederatedRun:
        placement = Placement.named(options.device, context.notes.append)
        allot = partial(for_a_site, options.memory_limit, len(labellings), placement)
        plan = partial(resources_at_a_site, options, placement)
        sites = [Site(name, graph, split, context, allot, plan) for name, (graph, split) in labellings.items()]
        doors = doors_in_one_process(sites, protection, session, context.checkpoint) if protection.secure else []
        channel = InProcessChannel([door.handle for door in doors] or [site.handle for site in sites])
        federation = _Federation(sites, doors, channel, whole, refit, settings, options, session, protection)
        return federation.completed(
            federation.train_privately(context) if protection.privacy else federation.search(asker, context)
        )

    return session.run(options, request, work, FederatedRun.load)


@dataclass(frozen=True)
class _Federation:
    sites: list[Site]
    doors: list[Masking]  # one for each site under secure aggregation
    channel: Channel
    whole: Labelling | None
    refit: bool
    settings: FederationSettings
    options: Options
    session: Session
    protection: Protection

    @property
    def names(self) -> list[str]:
        return [site.name for site in self.sites]

    @property
    def uncut(self) -> Labelling | None:
        """The whole graph, if it has edges along which the sites' models can be run."""
        return None if self.sites[0].data.is_typed else self.whole

    def search(self, asker: Asker, context: RunContext) -> FederatedRun:
        sites, channel = self.sites, self.channel
        coordinator = agree(channel, self.names, self.settings, asker, self.options, self.session, self.protection)
        at_sites, warnings = self._warn(sites)
        context.phases.end("agreement")

        closing = finishing = seconds_to_finish(sites, coordinator.settings)
        for_whole_graph, uncut = 0.0, self.uncut
        if self.whole is not None and uncut is None:
            context.notes.append("With linked tables or timed examples, the models are not scored on the uncut graph.")
        if uncut is not None:
            encoding = context.phases.seconds["agreement"] / 2  # the rest went into describing the columns
            for_whole_graph = seconds_for_whole_graph(sites, coordinator.settings, uncut[0].n_edges, encoding)
            if for_whole_graph < _WHOLE_GRAPH_SHARE * context.deadline.remaining:
                closing += for_whole_graph
        training = context.lasting(
            max(context.deadline.remaining - closing, _LEAST_TRAINING_SHARE * context.deadline.remaining)
        )
        for site in sites:
            site.context = training
        simulation = Simulation(partial(_run_fedsage, sites, coordinator), uncut is not None)
        conclusion = by_site(coordinator.run(training, self.refit, simulation), channel.groups)

        with context.phases.timed("predicting"):
            # Half of the finishing is still to do, and measuring which columns matter gives way to it.
            seconds = seconds_for_insights(context) if finishing / 2 < context.deadline.remaining + _GRACE else 0.0
            runs = {}
            for k, site in enumerate(sites):
                run = site_run(site, finish_for(conclusion, k), seconds / len(sites))
                runs[site.name] = run.with_result(warnings=at_sites[site.name])
            summaries = {name: summary_of(run.result) for name, run in runs.items()}
            result = result_of(coordinator, conclusion, summaries, warnings)
        if uncut is not None:
            with context.phases.timed("whole_graph"):
                result = _with_whole_graph(result, sites, uncut, for_whole_graph, context)
        return FederatedRun(result, conclusion.record, runs)

    def train_privately(self, context: RunContext) -> FederatedRun:
        settings, options, channel = self.settings, self.options, self.channel
        summing, training = agree_privately(channel, self.names, settings, options, self.session, self.protection)
        context.phases.end("agreement")
        context.checkpoint.put("run", self.doors[0].run)
        context.checkpoint.write(even_if_frozen=True)  # before any ledger has a charge under that name
        conduct(summing, training, settings, options, self.refit, context)
        ended = []
        with context.phases.timed("search"):
            for number, (site, door) in enumerate(zip(self.sites, self.doors, strict=True), 1):
                assert isinstance(door.contributor, PrivateSite)
                if finish := door.contributor.conclude():
                    ended.append((site, finish))
                context.report("each site alone", number / len(self.sites))
        if not ended:
            raise InputError(f"no site has a model. {NO_MODEL}")
        at_sites, warnings = self._warn([site for site, _ in ended])
        warnings += [f"Site {name} has no model. {NO_MODEL}" for name in self.names if name not in at_sites]
        with context.phases.timed("predicting"):
            seconds, runs = seconds_for_insights(context) / len(self.sites), {}
            for site, finish in ended:
                run = site_run(site, finish, seconds)
                runs[site.name] = run.with_result(method=PRIVATE_METHOD, warnings=at_sites[site.name])
        summaries = {name: summary_of(run.result) for name, run in runs.items()}
        largest = max((run.result for run in runs.values()), key=lambda result: result.nodes["train"])
        result = private_result(training, channel, summaries, largest.metric)
        return FederatedRun(replace(result, refitted=self.refit, warnings=warnings), NO_SEARCH, runs)

    def completed(self, run: FederatedRun) -> FederatedRun:
        """Add what is said of the protection, and the split of the uncut graph."""
        runs = dict(run.sites)
        doors = dict(zip(self.names, self.doors, strict=False))
        for name in runs.keys() & doors.keys():
            runs[name] = runs[name].with_result(privacy=privacy_at(doors[name]))
        if uncut := self.uncut:
            of_all = {WHOLE_SPLIT: split_csv(examples_of(uncut[0]), uncut[1], run.result.refitted)}
            runs = {name: replace(own, extras={**own.extras, **of_all}) for name, own in runs.items()}
        result = replace(run.result, privacy=privacy_of(self.channel, self.names, self.protection))
        return replace(run, result=result, sites=runs)

    def _warn(self, sites: Sequence[Site]) -> tuple[dict[str, list[str]], list[str]]:
        """Tell the doubts about each site's data, and return each site's warnings and the federation's."""
        doubts = {site.name: [*doubts_about(site, sites), *site.doubts] for site in sites}
        warnings = [f"Site {name}: {warning}" for name, found in doubts.items() for warning in found]
        for warning in warnings:
            self.session.tell(f"Warning: {warning}")
        of_loading = [f"Site {site.name}: {warning}" for site in sites for warning in site.graph.warnings]
        at_sites = {site.name: [*site.graph.warnings, *doubts[site.name]] for site in sites}
        return at_sites, [*(self.whole[0].warnings if self.whole else ()), *of_loading, *warnings]


def _run_fedsage(sites: Sequence[Site], coordinator: Coordinator, context: RunContext) -> None:
    def train() -> list[torch.Tensor]:
        tasks, seed = [site.task for site in sites], coordinator.asker.seed
        return [*map(torch.tensor, fedsage(tasks, coordinator.settings, coordinator.scorer, seed, context))]

    for site, values in zip(sites, context.checkpoint.remember("fedsage", train), strict=True):
        site.models.keep_predictions("fedsage", values.numpy())


def _with_whole_graph(
    result: FederatedResult, sites: Sequence[Site], whole: Labelling, seconds: float, context: RunContext
) -> FederatedResult:
    """Add the scores on the uncut graph, unless the ``seconds`` that they take would pass the limit by much."""
    too_late, encodings = seconds > context.deadline.remaining + _GRACE, Encodings(whole[0])
    if too_late:
        context.shortened("the scoring: the models were not scored on the uncut graph")

    def extended(name: str, scores: ScoresByPart) -> ScoresByPart:
        if name == "majority":
            return scores
        return scores | (
            NOT_SCORED if too_late or name == "fedsage" else on_whole_graph(sites, name, encodings, *whole)
        )

    baselines = {name: extended(name, scores) for name, scores in result.baselines.items()}
    # The local stage fits a model to one site's class mix, which is not the whole graph's. `shared` is from before it.
    return replace(result, scores=extended("shared", result.scores), baselines=baselines)
