"""One graph, from its labels to a scored model."""

from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from graphwright.base.errors import InputError
from graphwright.base.records import to_json
from graphwright.base.wording import quote_list, quoted
from graphwright.evaluation.insights import insights
from graphwright.evaluation.scoring import all_scores, assess, gain, majority_scores
from graphwright.features.data_warnings import data_warnings
from graphwright.features.encoding import Encoder
from graphwright.graph.fingerprint import fingerprint
from graphwright.graph.graph import Graph
from graphwright.graph.labels import remedy_for_no_labels
from graphwright.graph.splits import Split, make_split, own_split, with_validation
from graphwright.models.known_labels import KnownLabels
from graphwright.models.pipeline import EnsembleMember, Pipeline, temperature_scale
from graphwright.nn.aggregates import within_reach
from graphwright.nn.costs import prediction_seconds
from graphwright.nn.inputs import Inputs
from graphwright.runs.run import Run
from graphwright.runs.session import Session, SplitSpec, split_text
from graphwright.runtime.context import RunContext
from graphwright.runtime.devices import CPU, FREE_THE_GPU, Placement
from graphwright.search.auto.ensemble import Mixture
from graphwright.search.auto.search import default_time_limit
from graphwright.search.executors import Executor
from graphwright.search.jobs import FAILED
from graphwright.search.methods import Method
from graphwright.search.options import Options
from graphwright.search.refit import refit
from graphwright.search.resources import Resources
from graphwright.search.result import SearchResult
from graphwright.targets.calibration import best_inverse_temperature
from graphwright.targets.decision import Decision, choose_decision
from graphwright.targets.metrics import RANKING, default_metric
from graphwright.training.task import Labelled, Task

_SEARCH_SHARE, _SEARCH_SHARE_BEFORE_REFIT = 0.97, 0.8  # of the time


def check_labels(graph: Graph, split: Split) -> None:
    """Refuse labels from which nothing can be learned or chosen."""
    if not (graph.labels >= 0).any():
        raise InputError(f"no node has a label.\n{remedy_for_no_labels(graph.reading)}")
    trained = np.unique(graph.labels[split.train])
    if len(trained) < 2:
        found = f"only one class, {quoted(graph.classes[trained[0]])}" if len(trained) else "no labels"
        raise InputError(
            f"the training nodes have {found}.\nLabel nodes of at least two classes, or check --label and --split."
        )
    if not len(split.validation):
        raise InputError(
            "no labelled node is left for validation.\nLabel more nodes, or give validation a share in --split."
        )


def fit(
    graph: Graph, split_spec: SplitSpec, method: Method, options: Options, session: Session, cluster: Any = None
) -> Run:
    if method.name == "auto" and options.time_limit is None and method.settings.trials is None:
        options = replace(options, time_limit=default_time_limit(graph.n_nodes, graph.n_edges))
        session.tell(
            f"The time limit is {options.time_limit:,.0f} s, to suit the graph's size. --time-limit changes it."
        )
    notes: list[str] = []

    def note(sentence: str) -> None:
        notes.append(sentence)
        session.tell(sentence)

    split_spec = own_split(graph) if split_spec is None else split_text(split_spec)
    given = make_split(graph, split_spec, options.seed)
    split = with_validation(graph, given, options.seed)
    if drawn := len(split.validation) - len(given.validation):
        note(f"The split has no validation nodes, so {drawn:,} of its training nodes serve as those.")
    placement = Placement.named(options.device, note)
    check_labels(graph, split)
    known = np.union1d(split.train, split.validation)
    learned, counts = np.unique(graph.labels[known], return_counts=True)
    metric = options.metric or default_metric(counts)
    if metric in RANKING and len(np.unique(graph.labels[split.validation])) < 2:
        if options.metric:
            raise InputError(f"{metric} needs two classes among the validation nodes.\nChange --split or --metric.")
        metric = "accuracy"

    encoder = Encoder.fit(graph, [split.column])
    session.tell_guesses(encoder)
    warnings = data_warnings(graph, split)
    if split_spec is None and graph.splits:
        warnings.append("The graph came with a split, which was not used. Pass --split 0 to use it.")
    for warning in warnings:
        session.tell(f"Warning: {warning}")
    labels = np.searchsorted(learned, graph.labels)
    training, validation = (Labelled.of(rows, labels, CPU) for rows in (split.train, split.validation))
    task = Task(
        Inputs.of(encoder.transform(graph), encoder.clip_weights(graph)), len(learned), training, validation, metric
    )
    task = replace(task, batch=getattr(method.settings, "batch", None)).showing_labels()
    plan = partial(Resources.plan, task, method, options, placement, on_cluster=cluster is not None)
    planned = plan()
    blank = Pipeline(encoder, graph.classes, tuple(learned.tolist()), (), Decision(()), graph.reading)

    def work(context: RunContext) -> Run:
        context.notes.extend(notes)
        try:
            return search(planned, context)
        except torch.OutOfMemoryError:  # another program may take a GPU's memory at any time
            if placement.device == CPU:
                raise
            placement.give_up("the GPU ran out of memory")
        context.notes.extend(notes)
        return search(plan(), context)  # goes on from the checkpoint

    def search(resources: Resources, context: RunContext) -> Run:
        task = resources.task
        with closing(resources.executor(context, cluster)) as executor:
            share = _SEARCH_SHARE_BEFORE_REFIT if split_spec is None else _SEARCH_SHARE
            found = method.run(task, encoder, executor, options.seed, context.share(share))
            if not found.members:
                raise _why_no_model([trial.status for trial in found.trials], placement)
            return conclude(found, task, executor, context)

    def conclude(found: SearchResult, task: Task, executor: Executor, context: RunContext) -> Run:
        with context.timed("scoring"):
            scored = split.test if len(split.test) else split.validation
            rows = np.union1d(split.validation, split.test) if split_spec is None else None
            model, probabilities = _settled(_with_members(blank, found, task), task, rows)
            alone = found.without_graph and _settled(
                replace(blank, members=_members(found.without_graph)), task, np.union1d(split.validation, split.test)
            )
            # Every choice is made. Only now do the test labels come in.
            assessment = assess(model, probabilities, graph.labels, split, metric)
            assessment["baselines"] = {"majority": majority_scores(model, graph.labels, split)}
            if alone:
                scores, gained = _beside_baseline((model, probabilities), alone, graph.labels, split, metric)
                assessment["baselines"]["without_graph"], assessment["gain_from_graph"] = scores, gained
        with context.timed("insights"):
            seconds = context.for_insights  # a pass for each column costs about what the scoring did for each member
            seconds *= seconds > 2 * context.seconds["scoring"] / len(found.members)
            explained = insights(model, task, probabilities, graph.labels, split, seconds)
        refitted = None
        if split_spec is None:
            with context.timed("refit"):
                everything = Labelled.of(np.union1d(known, split.test), labels, CPU)
                predicting = max(context.seconds["scoring"], _seconds_to_predict(found, task))
                sooner = context.lasting(max(0.0, context.remaining - predicting))
                refitted = refit(found, everything, executor, options.seed, sooner)
                final = task.trained_on(everything) if refitted else task
                model = _with_members(model, refitted or found, final)
                probabilities = model.probabilities(final.inputs)
        if untested := [graph.classes[k] for k in np.setdiff1d(learned, graph.labels[scored])]:
            context.notes.append(
                f"The score says nothing of these classes, as no scored node has them: {quote_list(untested)}."
            )
        weights = [
            {"trial": x.trial.number, "architecture": str(x.trial.architecture), "weight": w} for w, x in found.members
        ]
        result = {
            "method": method.name,
            **assessment,
            "architecture": weights[0]["architecture"],
            "members": weights,
            "trials": len(found.trials),
            "refitted": refitted is not None,
            "warnings": [*graph.warnings, *warnings],
            "loading_notes": list(graph.notes),
        }
        record = {"trials": [*map(to_json, found.trials)], **found.record}
        return Run.of(model, graph, split, probabilities, result, record, explained)

    request = {
        "data": fingerprint(graph),
        "method": method.name,
        "split": split_spec,
        "llm": method.llm,
        "architecture": method.architecture and to_json(method.architecture),
        **to_json(method.settings),
    }
    return session.run(options, request, work, Run.load)


def _why_no_model(statuses: list[str], placement: Placement) -> Exception:
    too_large = set(statuses) == {"too large"}
    if placement.device.type == "cuda" and (too_large or any("OutOfMemoryError" in status for status in statuses)):
        return InputError(f"no model fits in the GPU's free memory.\n{FREE_THE_GPU} Pass --overwrite too.")
    if too_large:
        return InputError("no model fits in the memory.\nRaise --memory-limit, and pass --overwrite.")
    if failed := [status for status in statuses if status.startswith(FAILED)]:
        return RuntimeError(f"no trial gave a model. The first {failed[0]}")
    return InputError("every trial diverged.\nLower the rate with --set learning_rate=0.001, and pass --overwrite.")


def _seconds_to_predict(found: SearchResult, task: Task) -> float:
    """Return an estimate for every node, with the writing."""
    fallback_members = found.fallback_members if found.fallback_members and not within_reach(task.inputs).all() else []
    trials = [result.trial for _, result in (*found.members, *fallback_members)]
    writing = 2e-7 * task.inputs.n_nodes * (10 + task.n_classes)
    return writing + 1.5 * sum(prediction_seconds(x.architecture, task.shape, x.best_epoch) for x in trials)


def _members(mixture: Mixture) -> tuple[EnsembleMember, ...]:
    return tuple(result.member(weight) for weight, result in mixture)


def _with_members(model: Pipeline, found: SearchResult, task: Task) -> Pipeline:
    reads_labels = any(result.trial.architecture.labels != "none" for _, result in found.members)
    known = KnownLabels.of(task.inputs) if reads_labels else None
    return replace(
        model, members=_members(found.members), fallback_members=_members(found.fallback_members), known=known
    )


def _settled(model: Pipeline, task: Task, rows: np.ndarray | None) -> tuple[Pipeline, np.ndarray]:
    """Calibrate a model and choose its decision rule. Return it with probabilities that are right in ``rows``."""
    probabilities, learned = np.zeros((task.inputs.n_nodes, len(model.classes))), list(model.learned)
    rows = np.arange(len(probabilities)) if rows is None else rows
    likely = probabilities[:, learned]
    likely[rows] = model.probabilities(task.inputs, rows)[:, learned]
    validation, labels = (x.cpu() for x in task.validation)
    if len(model.members) > 1:
        inverse_temperature = best_inverse_temperature(
            torch.tensor(likely[validation.numpy()]).clamp(1e-12).log(), labels
        )
        model, likely[rows] = (
            replace(model, inverse_temperature=inverse_temperature),
            temperature_scale(likely[rows], inverse_temperature),
        )
    probabilities[:, learned] = likely
    decision = choose_decision(task.metric, task.class_counts, labels.numpy(), likely[validation.numpy()])
    return replace(model, decision=decision), probabilities


def _beside_baseline(
    result: tuple[Pipeline, np.ndarray],
    alone: tuple[Pipeline, np.ndarray],
    labels: np.ndarray,
    split: Split,
    metric: Any,
) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """Return the scores without the graph, and what the graph added."""
    parts = {"validation": split.validation, "test": split.test}
    scores = {name: all_scores(alone[0], labels[rows], alone[1][rows]) for name, rows in parts.items()}
    rows = split.test if len(split.test) else split.validation
    sides = ((model, probabilities[rows]) for model, probabilities in (result, alone))
    return scores, gain(metric, labels[rows], *sides)
