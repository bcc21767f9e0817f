"""A federation's results, and its run in one process: from graphs to a model for each site."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from graphwright.data.data_warnings import data_warnings
from graphwright.data.fingerprint import fingerprint
from graphwright.data.graph import Graph
from graphwright.data.splits import Split, own_split
from graphwright.data.wording import listed
from graphwright.errors import InputError
from graphwright.federation.coordinator import Conclusion, Coordinator
from graphwright.federation.links import InProcess, Links
from graphwright.federation.messages import Finish
from graphwright.federation.personal import Adaptation
from graphwright.federation.settings import FederationSettings
from graphwright.federation.site import Site
from graphwright.federation.tally import Tally
from graphwright.report.pages import federation_page
from graphwright.runs.closing import seconds_for_whole_graph, seconds_to_finish
from graphwright.runs.folder import MANIFEST, as_json, manifest, read_folder
from graphwright.runs.memory import for_a_site
from graphwright.runs.run import REPORT, Run, is_needed
from graphwright.runs.session import Options, Session
from graphwright.runs.whole_graph import NOT_SCORED, on_whole_graph
from graphwright.search.asking import Asker
from graphwright.training.control import Control
from graphwright.training.devices import Placement
from graphwright.training.insights import insights
from graphwright.training.metrics import positive_class
from graphwright.training.scoring import all_scores, assess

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

    def work(control: Control) -> FederatedRun:
        placement = Placement.named(options.device, control.notes.append)
        allot = partial(for_a_site, options.memory_limit, len(labellings), placement)
        sites = [Site(name, graph, split, control, allot) for name, (graph, split) in labellings.items()]
        links = InProcess([site.handle for site in sites])
        coordinator = agree(links, [*labellings], settings, asker, options, session)
        doubts = {site.name: doubts_about(site, sites) for site in sites}
        warnings = [f"Site {name}: {warning}" for name, found in doubts.items() for warning in found]
        for warning in warnings:
            session.tell(f"Warning: {warning}")
        of_loading = [f"Site {site.name}: {warning}" for site in sites for warning in site.graph.warnings]
        warnings = [*(whole[0].warnings if whole else ()), *of_loading, *warnings]
        control.end_phase("agreement")

        closing = finishing = seconds_to_finish(sites, coordinator.settings)
        for_whole_graph = 0.0
        if whole is not None:
            encoding = control.seconds["agreement"] / 2  # the rest went into describing the columns
            for_whole_graph = seconds_for_whole_graph(sites, coordinator.settings, whole[0].n_edges, encoding)
            if for_whole_graph < _WHOLE_GRAPH_SHARE * control.remaining:
                closing += for_whole_graph
        training = control.lasting(max(control.remaining - closing, _LEAST_TRAINING_SHARE * control.remaining))
        for site in sites:
            site.control = training
        conclusion = coordinator.run(training, refit)

        with control.timed("predicting"):
            # Half of the finishing is still to do, and measuring which columns matter gives way to it.
            seconds = control.for_insights if finishing / 2 < control.remaining + _GRACE else 0.0
            runs = {
                site.name: site_run(site, finish_for(conclusion, k), seconds / len(sites))
                for k, site in enumerate(sites)
            }
            for site in sites:
                runs[site.name].complete({"warnings": [*site.graph.warnings, *doubts[site.name]]})
            result = result_of(coordinator, conclusion, {name: run.result for name, run in runs.items()}, warnings)
        if whole is not None:
            with control.timed("whole_graph"):
                _add_whole_graph(result, sites, whole, for_whole_graph, control)
        return FederatedRun(result, conclusion.record, runs)

    return session.run(options, request, work, FederatedRun.load)


def agree(
    links: Links, names: Sequence[str], settings: FederationSettings, asker: Asker, options: Options, session: Session
) -> Coordinator:
    try:
        coordinator = Coordinator(links, settings, asker, options.metric)
    except InputError as error:
        raise InputError(f"{error}\nThe sites are, in order: {listed(names, 100)}.") from error
    session.tell_guesses(coordinator.encoder)
    session.tell(f"The sites agree on the classes {listed(coordinator.classes)}.")
    return coordinator


def result_of(
    coordinator: Coordinator, conclusion: Conclusion, sites: Mapping[str, Mapping[str, Any]], warnings: list[str]
) -> dict[str, Any]:
    scores = {name: _pooled(conclusion, name) for name in conclusion.tallies[0].test}
    on = "test" if scores["result"]["test"] else "validation"
    pooled = Tally.pooled([getattr(site, on)["result"] for site in conclusion.tallies])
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
        "bytes": coordinator.links.traffic,
        "tokens": {
            kind: sum(exchange[f"{kind}_tokens"] or 0 for exchange in conclusion.record["transcript"])
            for kind in ("prompt", "completion")
        },
        "warnings": warnings,
    }


def finish_for(conclusion: Conclusion, site: int, interrupted: bool = False) -> Finish:
    chosen = [entry["architectures"][site] for entry in conclusion.record["finalists"][: len(conclusion.chosen)]]
    baselines = tuple(sorted(conclusion.tallies[site].test.keys() - {"result", "majority"}))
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
    tallies = {part: [getattr(site, part)[name] for site in conclusion.tallies] for part in _PARTS}
    return {part: Tally.pooled(found).scores(conclusion.positive) for part, found in tallies.items()}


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
    floors = {part: site.majority_tally(rows) for part, rows in parts.items()}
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
    result: dict[str, Any], sites: Sequence[Site], whole: Labelling, seconds: float, control: Control
) -> None:
    """Add the scores on the uncut graph, unless the ``seconds`` that they take would pass the limit by much."""
    # The local stage fits a model to one site's class mix, which is not the whole graph's. `shared` is from before it.
    scores = {"shared": result["scores"], **{k: x for k, x in result["baselines"].items() if k != "majority"}}
    if seconds > control.remaining + _GRACE:
        control.shortened("the scoring: the models were not scored on the uncut graph")
        for found in scores.values():
            found.update(NOT_SCORED)
        return
    inputs = sites[0].models["shared"].inputs(whole[0])
    for name, found in scores.items():
        found.update(on_whole_graph(sites, name, inputs, *whole))
