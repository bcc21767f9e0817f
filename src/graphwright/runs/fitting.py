"""One graph, from its labels to a scored model: prepare, search, finalise, evaluate, refit."""

from collections.abc import Callable
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

from graphwright.base.errors import InputError
from graphwright.base.records import to_json
from graphwright.evaluation.insights import insights, seconds_for_insights
from graphwright.evaluation.result import MemberWeight, Result
from graphwright.evaluation.shift import Profile
from graphwright.graph.fingerprint import fingerprint
from graphwright.graph.graph import Graph
from graphwright.graph.splits import own_split
from graphwright.kernels.threads import cores
from graphwright.models.pipeline import Pipeline, Predicted
from graphwright.runs.folder import FORMAT
from graphwright.runs.prediction_tables import held_out_csv
from graphwright.runs.preparing import Prepared, prepare
from graphwright.runs.run import Run
from graphwright.runs.session import Session, SplitSpec, split_text
from graphwright.runtime.context import RunContext
from graphwright.runtime.devices import CPU, FREE_THE_GPU, Placement
from graphwright.search.auto.search import default_time_limit
from graphwright.search.executors import Executor
from graphwright.search.finalising import finalise, finalise_in_time, members_of, seconds_to_predict, with_members
from graphwright.search.in_time import after_search, for_search
from graphwright.search.methods import Method
from graphwright.search.options import Options
from graphwright.search.refit import refit
from graphwright.search.resources import Resources
from graphwright.search.result import SearchResult
from graphwright.search.trial import FAILED
from graphwright.training.task import Task

# Shares of the time. A model trains several times sooner on every label than on each of the folds.
_SEARCH_SHARE, _BEFORE_REFIT, _BEFORE_REFIT_OF_FOLDS = 0.97, 0.8, 0.88
_AFTER_SEARCH, _LEAST_SEARCH_SHARE = 2.0, 0.7  # seconds for scoring and the refit, unless they leave less than this


def fit(
    graph: Graph, split_spec: SplitSpec, method: Method, options: Options, session: Session, cluster: Any = None
) -> Run:
    options = _with_default_limit(options, method, graph, session)
    notes: list[str] = []

    def note(sentence: str) -> None:
        notes.append(sentence)
        session.tell(sentence)

    placement = Placement.named(options.device, note)
    split_spec = own_split(graph) if split_spec is None else split_text(split_spec)
    with cores(options.jobs):
        prepared = prepare(graph, split_spec, options, note, method, session.progress)
    session.tell_guesses(prepared.blank.encoder)
    for warning in prepared.warnings:
        session.tell(f"Warning: {warning}")
    task = for_search(prepared.task)
    task = method.task_from(task, may_cross_validate=split_spec is None, seed=options.seed)
    plan = partial(Resources.plan, task, method, options, placement, on_cluster=cluster is not None)
    planned = plan()

    def attempt(resources: Resources, context: RunContext) -> Run:
        context.notes.extend(notes)
        settled, task = method.with_positions(resources.task, prepared.blank.encoder, context)

        def executor_for(task: Task) -> Executor:
            return replace(resources, task=task).executor(context, cluster)

        with closing(executor_for(task)) as executor:
            refits = split_spec is None
            return _Steps(graph, prepared, task, settled, options.seed, executor, executor_for, context, refits).run(
                placement
            )

    def work(context: RunContext) -> Run:
        try:
            return attempt(planned, context)
        except torch.OutOfMemoryError:  # another program may take a GPU's memory at any time
            if placement.device == CPU:
                raise
            placement.give_up("the GPU ran out of memory")
        return attempt(plan(), context)  # goes on from the checkpoint

    request = {
        "format": FORMAT,
        "data": fingerprint(graph),
        "method": method.name,
        "split": split_spec,
        "llm": method.llm,
        "architecture": method.architecture and to_json(method.architecture),
        **({"members": [*map(to_json, method.members)]} if method.members else {}),
        **to_json(method.settings),
    }
    return session.run(options, request, work, Run.load)


def _with_default_limit(options: Options, method: Method, graph: Graph, session: Session) -> Options:
    if method.name != "auto" or options.time_limit is not None or method.settings.trials is not None:
        return options
    links = sum(len(link.rows) for link in graph.database.links) // 2 if graph.database else 0
    limit = default_time_limit(max(graph.n_nodes, len(graph.timed_labels or ())), max(graph.n_edges, links))
    session.tell(f"The time limit is {limit:,.0f} s, to suit the graph's size. --time-limit changes it.")
    return replace(options, time_limit=limit)


@dataclass(frozen=True)
class _Steps:
    """What a fit does on the clock. With ``refits``, the model is trained again on every label once it is scored."""

    graph: Graph
    prepared: Prepared
    task: Task  # with its device and its memory
    method: Method
    seed: int
    executor: Executor
    executor_for: Callable[[Task], Executor]
    context: RunContext
    refits: bool

    def run(self, placement: Placement) -> Run:
        phases, evaluation, rows = self.context.phases, self.prepared.evaluation, self.prepared.examples
        searching = self.context.share(self._search_share)
        found = self.method.run(self.task, self.prepared.blank.encoder, self.executor, self.seed, searching)
        if not found.members:
            raise _why_no_model([trial.status for trial in found.trials], placement)
        self.task.inputs.cache.free_recent()  # the trials' tables give way to the predictions
        with phases.timed("scoring"):
            predicted, result = self._score(found)
            held_out = held_out_csv(rows, evaluation.split, predicted)
        with phases.timed("insights"):
            seconds = seconds_for_insights(self.context)
            one_pass = phases.seconds["scoring"] / len(found.members)  # about what each column costs
            seconds = seconds if seconds > 2 * one_pass else 0.0
            explained = insights(predicted, predicted.model, self._whole, evaluation, seconds)
        if self.refits:
            scored = predicted.model
            del predicted  # a row for each node, which is about to be predicted again
            with phases.timed("refit"):
                predicted, refitted = self._refit(found, scored)
            result = replace(result, refitted=refitted)
        elif self._is_timed:
            with phases.timed("predicting"):
                predicted = Predicted(predicted.model, predicted.model.predict_from(self._whole.inputs))
        self.context.notes.extend(self.task.target.notes_on_scoring(evaluation.scored.y))
        record = {"trials": [*map(to_json, found.trials)], **found.record}
        self.task.inputs.make_room(0)  # the hop sets give way to the text of predictions.csv
        return Run.of(predicted, rows, evaluation.split, held_out, result, record, explained)

    @property
    def _is_timed(self) -> bool:
        return self.task.inputs.store.is_timed

    @cached_property
    def _whole(self) -> Task:
        """The task on every example, which for timed ones is more than the search had."""
        return after_search(self.task, self.prepared.task)

    @property
    def _search_share(self) -> float:
        if not self.refits:
            return _SEARCH_SHARE
        usual = _BEFORE_REFIT if self.task.folds == 1 else _BEFORE_REFIT_OF_FOLDS
        seconds = max(_AFTER_SEARCH, self.context.deadline.remaining)
        return max(_LEAST_SEARCH_SHARE, min(usual, 1 - _AFTER_SEARCH / seconds))

    def _score(self, found: SearchResult) -> tuple[Predicted, Result]:
        predicted, without_graph = self._finalise(found)
        # Every choice is made. Only now do the test labels come in.
        return predicted, self._evaluate(found, predicted, without_graph)

    def _finalise(self, found: SearchResult) -> tuple[Predicted, Predicted | None]:
        """Return the model, and the best one without the graph if the search has one."""
        blank, task, split = self.prepared.blank, self.task, self.prepared.evaluation.split
        held_out = np.union1d(split.validation, split.test)

        def finalised(model: Pipeline, nodes: np.ndarray | None) -> Predicted:
            return (
                finalise_in_time(model, task, self._whole, held_out) if self._is_timed else finalise(model, task, nodes)
            )

        predicted = finalised(with_members(blank, found, task), held_out if self.refits else None)
        if not found.without_graph:
            return predicted, None
        return predicted, finalised(replace(blank, members=members_of(found.without_graph, task.target)), held_out)

    def _evaluate(self, found: SearchResult, predicted: Predicted, without_graph: Predicted | None) -> Result:
        evaluation = self.prepared.evaluation
        members = [MemberWeight(x.trial.number, str(x.trial.architecture), weight) for weight, x in found.members]
        baselines = {"majority": evaluation.baseline_scores(self.task.target)}
        if without_graph:
            baselines["without_graph"] = evaluation.scores(without_graph)
        return replace(
            evaluation.result(predicted, self.method.name, members[0].architecture),
            baselines=baselines,
            gain_from_graph=evaluation.gain(predicted, without_graph) if without_graph else None,
            members=members,
            trials=len(found.trials),
            folds=self.task.folds if self.task.folds > 1 else None,
            warnings=[*self.graph.warnings, *self.prepared.warnings],
            loading_notes=list(self.graph.notes),
            profile=Profile.as_scored(self.graph, predicted.model, self.task),
        )

    def _refit(self, found: SearchResult, scored: Pipeline) -> tuple[Predicted, bool]:
        """Return the model to save with every node's prediction, and whether any member was trained again."""
        context, task = self.context, self._whole
        task.inputs.cache.free_recent()
        task.inputs.cache.free_of_labels()  # the refit builds its own, from every label
        everything = task.target.learnable(self.prepared.evaluation.examples)
        predicting = max(context.phases.seconds["scoring"], seconds_to_predict(found, task))
        sooner = context.lasting(max(0.0, context.deadline.remaining - predicting))
        if self._is_timed:
            self.executor.close()
        with closing(self.executor_for(task)) if self._is_timed else nullcontext(self.executor) as executor:
            refitted = refit(found, task, everything, executor, self.seed, sooner)
        task = task.trained_on(everything) if refitted else task
        model = with_members(scored, refitted or found, task)
        return Predicted(model, model.predict_from(task.inputs)), refitted is not None


def _why_no_model(statuses: list[str], placement: Placement) -> Exception:
    too_large = set(statuses) == {"too large"}
    if placement.device.type == "cuda" and (too_large or any("OutOfMemoryError" in status for status in statuses)):
        return InputError(f"no model fits in the GPU's free memory.\n{FREE_THE_GPU} Pass --overwrite too.")
    if too_large:
        return InputError("no model fits in the memory.\nRaise --memory-limit, and pass --overwrite.")
    if failed := [status for status in statuses if status.startswith(FAILED)]:
        return RuntimeError(f"no trial gave a model. The first {failed[0]}")
    return InputError("every trial diverged.\nLower the rate with --set learning_rate=0.001, and pass --overwrite.")
