"""A federation's results, and its run in one process: from graphs to a model for each site."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from graphwright.base.errors import InputError
from graphwright.base.wording import counted, quote_list
from graphwright.evaluation.insights import insights, seconds_for_insights
from graphwright.evaluation.result import FederatedResult, MemberWeight, Result, ScoredPart, ScoresByPart, SiteSummary
from graphwright.evaluation.scoring import Evaluation
from graphwright.evaluation.shift import Profile
from graphwright.federation.channel import Channel, InProcessChannel
from graphwright.federation.coordinator import Conclusion, Coordinator, Simulation
from graphwright.federation.fedsage import fedsage
from graphwright.federation.messages import Finish
from graphwright.federation.personal import Adaptation
from graphwright.federation.settings import FederationSettings
from graphwright.federation.site import Site
from graphwright.graph.example_rows import examples_of
from graphwright.graph.fingerprint import fingerprint
from graphwright.graph.graph import Graph
from graphwright.graph.splits import Split, own_split
from graphwright.models.ensemble import Ensemble, Model
from graphwright.models.model import Encodings
from graphwright.models.pipeline import Predicted
from graphwright.relational.sharing import HashedAggregate
from graphwright.report.pages import federation_page
from graphwright.runs.closing import seconds_for_whole_graph, seconds_to_finish
from graphwright.runs.data_warnings import data_warnings
from graphwright.runs.folder import MANIFEST, as_json, manifest, read_folder
from graphwright.runs.prediction_tables import WHOLE_SPLIT, held_out_csv, split_csv
from graphwright.runs.run import REPORT, Run, is_needed
from graphwright.runs.session import Session
from graphwright.runs.whole_graph import NOT_SCORED, on_whole_graph
from graphwright.runtime.context import RunContext
from graphwright.runtime.devices import Placement
from graphwright.search.asking import Asker
from graphwright.search.memory import for_a_site
from graphwright.search.options import Options
from graphwright.search.resources import resources_at_a_site
from graphwright.targets import metric_state
from graphwright.targets.classes import Classes
from graphwright.targets.label_warnings import UNCALIBRATED, label_warnings

Labelling = tuple[Graph, Split]
NO_TRAINING = "It has no training labels, so it only receives a model. If it should have some, check --label."
_PARTS = ("validation", "test")
_LEAST_TRAINING_SHARE = 0.4  # of the time after the agreement, whatever the closing is thought to take
_WHOLE_GRAPH_SHARE = 0.25  # of that time: the most that training gives up for the scores on the uncut graph
_GRACE = 2.0  # seconds past the limit, for what is not needed to end with a model


@dataclass(frozen=True)
class FederatedRun:
    """A federation's result and history, with its sites' runs if they are in this process."""

    result: FederatedResult
    search: dict[str, Any]
    sites: dict[str, Run]
    saved_result: dict[str, Any] | None = None  # as it was read from a folder

    @cached_property
    def result_json(self) -> dict[str, Any]:
        """One dict for the run's life, so that what a user adds to it is saved."""
        return self.saved_result or self.result.to_json()

    def with_result(self, request: dict[str, Any] | None = None, **facts: Any) -> Self:
        """Return the run with the facts that are known at its end, which the sites share. The request is its own."""
        sites = {name: run.with_result(**facts) for name, run in self.sites.items()}
        return replace(self, result=replace(self.result, request=request, **facts), sites=sites)

    def report(self) -> bytes:
        return federation_page(self.result_json, self.search)

    def files(self) -> dict[str, bytes]:
        files = {
            "result.json": as_json(self.result_json),
            "search.json": as_json(self.search),
            REPORT: self.report(),
        }
        for site, run in self.sites.items():
            files |= {f"sites/{site}/{name}": content for name, content in run.files().items()}
        return {**files, MANIFEST: manifest("federation", files)}

    @classmethod
    def load(cls, path: Path) -> "FederatedRun":
        def parse(kind: str, files: dict[str, bytes]) -> "FederatedRun":
            if kind != "federation":
                raise InputError(
                    f"{path} holds the model of one graph, not a federation.\n"
                    "Open it with NodeClassifier.load, or for numbers with NodeRegressor.load."
                )
            saved = json.loads(files["result.json"])
            result, sites = FederatedResult.from_json(saved), {}
            for site in () if result.consortium else result.sites:  # across machines, each keeps its own
                prefix = f"sites/{site}/"
                sites[site] = Run.from_files(
                    {name.removeprefix(prefix): x for name, x in files.items() if name.startswith(prefix)}
                )
            return cls(result, json.loads(files["search.json"]), sites, saved)

        return read_folder(path, is_needed, parse)


def federate(
    labellings: Mapping[str, Labelling],
    whole: Labelling | None,
    refit: bool,
    settings: FederationSettings,
    asker: Asker,
    options: Options,
    session: Session,
    request: Mapping[str, Any],
) -> FederatedRun:
    """Run PFGNAS. ``whole`` is the graph that the sites were cut from, if any."""

    def work(context: RunContext) -> FederatedRun:
        placement = Placement.named(options.device, context.notes.append)
        allot = partial(for_a_site, options.memory_limit, len(labellings), placement)
        plan = partial(resources_at_a_site, options, placement)
        sites = [Site(name, graph, split, context, allot, plan) for name, (graph, split) in labellings.items()]
        channel = InProcessChannel([site.handle for site in sites])
        coordinator = agree(channel, [*labellings], settings, asker, options, session)
        doubts = {site.name: [*doubts_about(site, sites), *site.doubts] for site in sites}
        warnings = [f"Site {name}: {warning}" for name, found in doubts.items() for warning in found]
        for warning in warnings:
            session.tell(f"Warning: {warning}")
        of_loading = [f"Site {site.name}: {warning}" for site in sites for warning in site.graph.warnings]
        warnings = [*(whole[0].warnings if whole else ()), *of_loading, *warnings]
        context.phases.end("agreement")

        closing = finishing = seconds_to_finish(sites, coordinator.settings)
        for_whole_graph = 0.0
        uncut = None if sites[0].data.is_typed else whole
        if whole is not None and uncut is None:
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
        conclusion = coordinator.run(training, refit, simulation)

        with context.phases.timed("predicting"):
            # Half of the finishing is still to do, and measuring which columns matter gives way to it.
            seconds = seconds_for_insights(context) if finishing / 2 < context.deadline.remaining + _GRACE else 0.0
            runs = {}
            for k, site in enumerate(sites):
                run = site_run(site, finish_for(conclusion, k), seconds / len(sites))
                runs[site.name] = run.with_result(warnings=[*site.graph.warnings, *doubts[site.name]])
            if uncut is not None:
                of_all = {WHOLE_SPLIT: split_csv(examples_of(uncut[0]), uncut[1], conclusion.refitted)}
                runs = {name: replace(run, extras={**run.extras, **of_all}) for name, run in runs.items()}
            summaries = {name: summary_of(run.result) for name, run in runs.items()}
            result = result_of(coordinator, conclusion, summaries, warnings)
        if uncut is not None:
            with context.phases.timed("whole_graph"):
                result = _with_whole_graph(result, sites, uncut, for_whole_graph, context)
        return FederatedRun(result, conclusion.record, runs)

    return session.run(options, request, work, FederatedRun.load)


def _run_fedsage(sites: Sequence[Site], coordinator: Coordinator, context: RunContext) -> None:
    def train() -> list[torch.Tensor]:
        tasks, seed = [site.task for site in sites], coordinator.asker.seed
        return [*map(torch.tensor, fedsage(tasks, coordinator.settings, coordinator.scorer, seed, context))]

    for site, values in zip(sites, context.checkpoint.remember("fedsage", train), strict=True):
        site.models.keep_predictions("fedsage", values.numpy())


def agree(
    channel: Channel,
    names: Sequence[str],
    settings: FederationSettings,
    asker: Asker,
    options: Options,
    session: Session,
    aggregates: tuple[HashedAggregate, ...] | None = None,
) -> Coordinator:
    try:
        coordinator = Coordinator(channel, settings, asker, options.metric, aggregates)
    except InputError as error:
        raise InputError(f"{error}\nThe sites are, in order: {quote_list(names, 100)}.") from error
    session.tell_guesses(coordinator.encoder)
    session.tell(f"The sites agree on {coordinator.scorer.in_words}.")
    if shared := len(coordinator.aggregates):
        session.tell(f"The federated networks read {counted(shared, 'aggregate')} that all sites' tables give.")
    return coordinator


def summary_of(result: Result) -> SiteSummary:
    return SiteSummary(
        result.architecture,
        result.nodes,
        result.scores,
        result.baselines,
        bool(result.fine_tuned),
        result.local_weight,
        result.gain_from_joining,
    )


def result_of(
    coordinator: Coordinator, conclusion: Conclusion, sites: Mapping[str, SiteSummary], warnings: list[str]
) -> FederatedResult:
    scorer, record = coordinator.scorer, conclusion.record

    def pooled(name: str, part: str) -> Any:
        return metric_state.pooled([getattr(site, part)[name] for site in conclusion.states])

    scores = {name: {part: scorer.scores(pooled(name, part)) for part in _PARTS} for name in conclusion.states[0].test}
    on = "test" if scores["result"]["test"] else "validation"
    described = zip(sites.items(), coordinator.sites, strict=True)
    return FederatedResult(
        method="pfgnas",
        controller=coordinator.asker.controller,
        optimiser_at=coordinator.settings.optimiser_at,
        metric=scorer.metric.name,
        scores=scores.pop("result"),
        task=scorer.target.task,
        positive_class=scorer.target.positive_name if isinstance(scorer.target, Classes) else None,
        details=ScoredPart(on, scorer.interval(pooled("result", on))),
        baselines=scores,
        chosen=record["finalists"][: len(conclusion.chosen)],
        candidates=len(record["candidates"]),
        origins=dict(Counter(entry["origin"] for entry in record["candidates"])),
        sites={name: replace(summary, classes=description.classes) for (name, summary), description in described},
        refitted=conclusion.refitted,
        bytes=coordinator.channel.traffic,
        tokens={
            kind: sum(exchange[f"{kind}_tokens"] or 0 for exchange in record["transcript"])
            for kind in ("prompt", "completion")
        },
        warnings=warnings,
    )


def finish_for(conclusion: Conclusion, site: int, interrupted: bool = False) -> Finish:
    chosen = [entry["architectures"][site] for entry in conclusion.record["finalists"][: len(conclusion.chosen)]]
    baselines = tuple(sorted(conclusion.states[site].test.keys() - {"result", "majority"}))
    return Finish(" + ".join(chosen), baselines, conclusion.refitted, interrupted)


def doubts_about(site: Site, sites: Sequence[Site]) -> list[str]:
    graph = site.data.example_graph
    doubts = data_warnings(graph, site.split)
    if graph.task == "multilabel":  # a label that this site cannot learn may be learned at the others
        doubts = [doubt for doubt in doubts if doubt not in label_warnings(graph, site.split)]
    doubts = [doubt for doubt in doubts if doubt != UNCALIBRATED]  # a site takes the pooled errors
    if site.split.is_drawn and own_split(site.graph):
        doubts.append("Its mask columns were not used as the split. Pass --split 0 to use them.")
    if not len(site.split.train):
        doubts.append(NO_TRAINING)
    for other in sites[: sites.index(site)]:
        if np.array_equal(other.graph.ids, site.graph.ids) and fingerprint(other.graph) == fingerprint(site.graph):
            doubts.append(f"It holds the same data as site {other.name}, which then counts twice.")
    return doubts


def site_run(site: Site, finish: Finish, seconds: float = 2.0) -> Run:
    """Return what a site keeps for itself. ``seconds`` are for measuring which columns matter."""
    rows = site.data.rows
    evaluation = Evaluation(site.examples, site.split, site.task.metric, rows if site.data.form == "timed" else None)
    models, held_out = site.models, site.models.held_out
    floors = {part: site.scorer.scores(site.baseline_state(index)) for part, index in site.split.held_out.items()}
    baselines = {name: evaluation.scores(held_out[name]) for name in finish.baselines if name in held_out}
    scored, alone = held_out["result"], held_out.get("local")
    can_compare = len(site.split.train) > 0 and len(evaluation.scored) > 0
    result = replace(
        evaluation.result(scored, "pfgnas", finish.architecture),
        site=site.name,
        baselines={"majority": floors, **baselines},
        fine_tuned=models.adaptation != Adaptation(),
        local_weight=models.local_weight if alone else None,
        gain_from_joining=evaluation.gain(scored, alone) if alone and can_compare else None,
        members=_members_of(scored.model),
        refitted=finish.refitted,
        loading_notes=list(site.graph.notes),
    )
    leading, task = models.leading()
    explained = insights(scored, leading, task, evaluation, seconds)
    model = (models.refitted if finish.refitted else None) or scored.model
    final = Predicted(model, model.predict(models.encodings))
    result = replace(result, profile=Profile.as_scored(site.graph, leading, task))
    return Run.of(final, rows, site.split, held_out_csv(rows, site.split, scored), result, {"trials": []}, explained)


def _members_of(model: Model) -> list[MemberWeight] | None:
    """Return the members of a site's ensemble of the federated model and its own, the heaviest first."""
    if not isinstance(model, Ensemble):
        return None
    shares = defaultdict[str, float](float)
    for origin, weight, pipeline in zip(("federated", "own"), model.weights, model.pipelines, strict=True):
        for member in pipeline.members:
            shares[f"{member.predictor.architecture} ({origin})"] += weight * member.weight
    return [
        MemberWeight(number, name, share)
        for number, (name, share) in enumerate(sorted(shares.items(), key=lambda pair: -pair[1]))
    ]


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
