"""A federation's agreement and results, whether it runs in one process or across machines."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from graphwright.base.errors import InputError
from graphwright.base.wording import counted, quote_list
from graphwright.evaluation.insights import insights
from graphwright.evaluation.result import FederatedResult, MemberWeight, Result, ScoredPart, SiteSummary
from graphwright.evaluation.scoring import Evaluation
from graphwright.evaluation.shift import Profile
from graphwright.federation.channel import Channel
from graphwright.federation.coordinator import Conclusion, Coordinator
from graphwright.federation.messages import Finish
from graphwright.federation.personal import Adaptation
from graphwright.federation.private.training import PrivateTraining
from graphwright.federation.protection import Protection
from graphwright.federation.secure.channel import SecureChannel
from graphwright.federation.secure.summing import Summing
from graphwright.federation.settings import FederationSettings
from graphwright.federation.site import Site
from graphwright.graph.fingerprint import fingerprint
from graphwright.graph.splits import own_split
from graphwright.models.ensemble import Ensemble, Model
from graphwright.models.pipeline import Predicted
from graphwright.relational.sharing import HashedAggregate
from graphwright.report.pages import federation_page
from graphwright.runs.data_warnings import data_warnings
from graphwright.runs.folder import MANIFEST, as_json, manifest, read_folder
from graphwright.runs.prediction_tables import held_out_csv
from graphwright.runs.run import REPORT, Run, is_needed
from graphwright.runs.session import Session
from graphwright.search.asking import Asker
from graphwright.search.options import Options
from graphwright.targets import metric_state
from graphwright.targets.classes import Classes
from graphwright.targets.label_warnings import UNCALIBRATED, label_warnings
from graphwright.targets.metrics import check_metric

NO_TRAINING = "It has no training labels, so it only receives a model. If it should have some, check --label."
NO_MODEL = "Its labels are too few for one, and too little was learned together. Raise --epsilon, or label more nodes."
_PARTS = ("validation", "test")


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


def agree(
    channel: Channel,
    names: Sequence[str],
    settings: FederationSettings,
    asker: Asker,
    options: Options,
    session: Session,
    protection: Protection,
    aggregates: tuple[HashedAggregate, ...] | None = None,
) -> Coordinator:
    with _naming(names):
        if protection.secure:
            channel = SecureChannel(_summing(channel, names, settings, options, session))
        coordinator = Coordinator(channel, settings, asker, options.metric, aggregates)
    session.tell_guesses(coordinator.encoder)
    session.tell(f"The sites agree on {coordinator.scorer.in_words}.")
    if shared := len(coordinator.aggregates):
        session.tell(f"The federated networks read {counted(shared, 'aggregate')} that all sites' tables give.")
    return coordinator


def agree_privately(
    channel: Channel,
    names: Sequence[str],
    settings: FederationSettings,
    options: Options,
    session: Session,
    protection: Protection,
) -> tuple[Summing, PrivateTraining]:
    assert protection.privacy is not None
    with _naming(names):
        summing = _summing(channel, names, settings, options, session)
        training = PrivateTraining(summing, protection.privacy)
        check_metric(options.metric, training.model.task)
    session.tell_guesses(training.encoder)
    return summing, training


def _summing(
    channel: Channel, names: Sequence[str], settings: FederationSettings, options: Options, session: Session
) -> Summing:
    summing = Summing(channel, settings.group_size, options.seed)
    for group in summing.groups:
        session.tell(f"The coordinator sees only sums over {quote_list([names[k] for k in group], 100)}.")
    return summing


@contextmanager
def _naming(names: Sequence[str]) -> Iterator[None]:
    """The agreement's errors count the sites from 1."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{error}\nThe sites are, in order: {quote_list(names, 100)}.") from error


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
    if not isinstance(coordinator.channel, SecureChannel):
        described = zip(sites.items(), coordinator.sites, strict=True)
        sites = {name: replace(summary, classes=description.classes) for (name, summary), description in described}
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
        sites=dict(sites),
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
    baselines = tuple(sorted(conclusion.states[0].test.keys() - {"result", "majority"}))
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
