"""A federation's results, and its run in one process: from graphs to a model for each site."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from graphwright.base.errors import InputError
from graphwright.base.wording import quote_list
from graphwright.evaluation.insights import insights
from graphwright.evaluation.scoring import all_scores, assess
from graphwright.features.data_warnings import data_warnings
from graphwright.federation.channel import Channel, InProcessChannel
from graphwright.federation.coordinator import Conclusion, Coordinator
from graphwright.federation.messages import Finish
from graphwright.federation.personal import Adaptation
from graphwright.federation.settings import FederationSettings
from graphwright.federation.site import Site
from graphwright.graph.fingerprint import fingerprint
from graphwright.graph.graph import Graph
from graphwright.graph.splits import Split, own_split
from graphwright.report.pages import federation_page
from graphwright.runs.closing import seconds_for_whole_graph, seconds_to_finish
from graphwright.runs.folder import MANIFEST, as_json, manifest, read_folder
from graphwright.runs.run import REPORT, Run, is_needed
from graphwright.runs.session import Session
from graphwright.runs.whole_graph import NOT_SCORED, on_whole_graph
from graphwright.runtime.context import RunContext
from graphwright.runtime.devices import Placement
from graphwright.search.asking import Asker
from graphwright.search.memory import for_a_site
from graphwright.search.options import Options
from graphwright.targets.metric_state import MetricState
from graphwright.targets.metrics import positive_class

Labelling = tuple[Graph, Split]
NO_TRAINING = "It has no training labels, so it only receives a model. If it should have some, check --label."
_PARTS = ("validation", "test")
_LEAST_TRAINING_SHARE = 0.4  # of the time after the agreement, whatever the closing is thought to take
_WHOLE_GRAPH_SHARE = 0.25  # of that time: the most that training gives up for the scores on the uncut graph
_GRACE = 2.0  # seconds past the limit, for what is not needed to end with a model


@dataclass(frozen=True)
class FederatedRun:
    result: dict[str, Any]
    search: dict[str, Any]
    sites: dict[str, Run]

    def complete(self, facts: Mapping[str, Any]) -> None:
        for result in (self.result, *(run.result for run in self.sites.values())):
            result.update(facts)

    def report(self) -> bytes:
        return federation_page(self.result, self.search)

    def files(self) -> dict[str, bytes]:
        files = {"result.json": as_json(self.result), "search.json": as_json(self.search), REPORT: self.report()}
        for site, run in self.sites.items():
            files |= {f"sites/{site}/{name}": content for name, content in run.files().items()}
        return {**files, MANIFEST: manifest("federation", files)}

    @classmethod
    def load(cls, path: Path) -> "FederatedRun":
        def parse(kind: str, files: dict[str, bytes]) -> "FederatedRun":
            if kind != "federation":
                raise InputError(
                    f"{path} holds the model of one graph, not a federation.\nOpen it with NodeClassifier.load."
                )
            result, sites = json.loads(files["result.json"]), {}
            for site in () if "consortium" in result else result["sites"]:  # across machines, each keeps its own
                prefix = f"sites/{site}/"
                sites[site] = Run.from_files(
                    {name.removeprefix(prefix): x for name, x in files.items() if name.startswith(prefix)}
                )
            return cls(result, json.loads(files["search.json"]), sites)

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
        sites = [Site(name, graph, split, context, allot) for name, (graph, split) in labellings.items()]
        channel = InProcessChannel([site.handle for site in sites])
        coordinator = agree(channel, [*labellings], settings, asker, options, session)
        doubts = {site.name: doubts_about(site, sites) for site in sites}
        warnings = [f"Site {name}: {warning}" for name, found in doubts.items() for warning in found]
        for warning in warnings:
            session.tell(f"Warning: {warning}")
        of_loading = [f"Site {site.name}: {warning}" for site in sites for warning in site.graph.warnings]
        warnings = [*(whole[0].warnings if whole else ()), *of_loading, *warnings]
        context.end_phase("agreement")

        closing = finishing = seconds_to_finish(sites, coordinator.settings)
        for_whole_graph = 0.0
        if whole is not None:
            encoding = context.seconds["agreement"] / 2  # the rest went into describing the columns
            for_whole_graph = seconds_for_whole_graph(sites, coordinator.settings, whole[0].n_edges, encoding)
            if for_whole_graph < _WHOLE_GRAPH_SHARE * context.remaining:
                closing += for_whole_graph
        training = context.lasting(max(context.remaining - closing, _LEAST_TRAINING_SHARE * context.remaining))
        for site in sites:
            site.context = training
        conclusion = coordinator.run(training, refit)

        with context.timed("predicting"):
            # Half of the finishing is still to do, and measuring which columns matter gives way to it.
            seconds = context.for_insights if finishing / 2 < context.remaining + _GRACE else 0.0
            runs = {
                site.name: site_run(site, finish_for(conclusion, k), seconds / len(sites))
                for k, site in enumerate(sites)
            }
            for site in sites:
                runs[site.name].complete({"warnings": [*site.graph.warnings, *doubts[site.name]]})
            result = result_of(coordinator, conclusion, {name: run.result for name, run in runs.items()}, warnings)
        if whole is not None:
            with context.timed("whole_graph"):
                _add_whole_graph(result, sites, whole, for_whole_graph, context)
        return FederatedRun(result, conclusion.record, runs)

    return session.run(options, request, work, FederatedRun.load)


def agree(
    channel: Channel,
    names: Sequence[str],
    settings: FederationSettings,
    asker: Asker,
    options: Options,
    session: Session,
) -> Coordinator:
    try:
        coordinator = Coordinator(channel, settings, asker, options.metric)
    except InputError as error:
        raise InputError(f"{error}\nThe sites are, in order: {quote_list(names, 100)}.") from error
    session.tell_guesses(coordinator.encoder)
    session.tell(f"The sites agree on the classes {quote_list(coordinator.classes)}.")
    return coordinator


def result_of(
    coordinator: Coordinator, conclusion: Conclusion, sites: Mapping[str, Mapping[str, Any]], warnings: list[str]
) -> dict[str, Any]:
    scores = {name: _pooled(conclusion, name) for name in conclusion.states[0].test}
    on = "test" if scores["result"]["test"] else "validation"
    pooled = MetricState.pooled([getattr(site, on)["result"] for site in conclusion.states])
    shown = ("architecture", "nodes", "scores", "baselines", "fine_tuned")
    return {
        "method": "pfgnas",
        "controller": coordinator.asker.controller,
        "optimiser_at": coordinator.settings.optimiser_at,
        "metric": conclusion.metric,
        "scores": scores["result"],
        "positive_class": None if conclusion.positive is None else coordinator.classes[conclusion.positive],
        "details": {"on": on, "interval": pooled.interval(conclusion.metric, conclusion.positive)},
        "baselines": {name: found for name, found in scores.items() if name != "result"},
        "chosen": conclusion.record["finalists"][: len(conclusion.chosen)],
        "candidates": len(conclusion.record["candidates"]),
        "origins": dict(Counter(entry["origin"] for entry in conclusion.record["candidates"])),
        "sites": {
            name: {**{key: result[key] for key in shown}, "classes": described.classes}
            for (name, result), described in zip(sites.items(), coordinator.sites, strict=True)
        },
        "refitted": conclusion.refitted,
        "bytes": coordinator.channel.traffic,
        "tokens": {
            kind: sum(exchange[f"{kind}_tokens"] or 0 for exchange in conclusion.record["transcript"])
            for kind in ("prompt", "completion")
        },
        "warnings": warnings,
    }


def finish_for(conclusion: Conclusion, site: int, interrupted: bool = False) -> Finish:
    chosen = [entry["architectures"][site] for entry in conclusion.record["finalists"][: len(conclusion.chosen)]]
    baselines = tuple(sorted(conclusion.states[site].test.keys() - {"result", "majority"}))
    return Finish(" + ".join(chosen), baselines, conclusion.refitted, interrupted)


def doubts_about(site: Site, sites: Sequence[Site]) -> list[str]:
    doubts = data_warnings(site.graph, site.split)
    if site.split.is_drawn and own_split(site.graph):
        doubts.append("Its mask columns were not used as the split. Pass --split 0 to use them.")
    if not len(site.split.train):
        doubts.append(NO_TRAINING)
    for other in sites[: sites.index(site)]:
        if np.array_equal(other.graph.ids, site.graph.ids) and fingerprint(other.graph) == fingerprint(site.graph):
            doubts.append(f"It holds the same data as site {other.name}, which then counts twice.")
    return doubts


def _pooled(conclusion: Conclusion, name: str) -> dict[str, Any]:
    states = {part: [getattr(site, part)[name] for site in conclusion.states] for part in _PARTS}
    return {part: MetricState.pooled(found).scores(conclusion.positive) for part, found in states.items()}


def site_run(site: Site, finish: Finish, seconds: float = 2.0) -> Run:
    """Return what a site keeps for itself. ``seconds`` are for measuring which columns matter."""
    scored = site.models["result"]
    # A class that only this site's test nodes have gets a column of zeros.
    unknown = [name for name in site.graph.classes if name not in scored.classes]
    classes = (*scored.classes, *unknown)
    labels = np.array([*map(classes.index, site.graph.classes), -1])[site.graph.labels]
    models = {name: replace(model, classes=classes) for name, model in site.models.items()}
    scored = models["result"]
    parts = {"validation": site.split.validation, "test": site.split.test}
    floors = {part: site.majority_state(rows) for part, rows in parts.items()}
    baselines = {"majority": {part: x.scores(positive_class(site.task.class_counts)) for part, x in floors.items()}}
    for name in filter(models.__contains__, finish.baselines):
        likely = models[name].probabilities(site.task.inputs)
        baselines[name] = {part: all_scores(models[name], labels[rows], likely[rows]) for part, rows in parts.items()}
    likely = scored.probabilities(site.task.inputs)
    result = {
        "method": "pfgnas",
        "site": site.name,
        **assess(scored, likely, labels, site.split, site.task.metric),
        "architecture": finish.architecture,
        "baselines": baselines,
        "fine_tuned": site.adaptation != Adaptation(),
        "refitted": finish.refitted,
        "loading_notes": list(site.graph.notes),
    }
    found = insights(scored, site.task, likely, labels, site.split, seconds)
    final = scored
    if finish.refitted:
        final, likely = models["refit"], models["refit"].probabilities(site.task.inputs)
    return Run.of(final, site.graph, site.split, likely, result, {"trials": []}, found)


def _add_whole_graph(
    result: dict[str, Any], sites: Sequence[Site], whole: Labelling, seconds: float, context: RunContext
) -> None:
    """Add the scores on the uncut graph, unless the ``seconds`` that they take would pass the limit by much."""
    # The local stage fits a model to one site's class mix, which is not the whole graph's. `shared` is from before it.
    scores = {"shared": result["scores"], **{k: x for k, x in result["baselines"].items() if k != "majority"}}
    if seconds > context.remaining + _GRACE:
        context.shortened("the scoring: the models were not scored on the uncut graph")
        for found in scores.values():
            found.update(NOT_SCORED)
        return
    inputs = sites[0].models["shared"].inputs(whole[0])
    for name, found in scores.items():
        found.update(on_whole_graph(sites, name, inputs, *whole))
