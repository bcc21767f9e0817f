"""A site's own search: what `fit` would give it. Nothing of that model leaves the site."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from graphwright.base.errors import InputError
from graphwright.base.records import from_json, to_json
from graphwright.features.encoding import Encoder
from graphwright.federation.messages import SearchAlone
from graphwright.federation.site_data import SiteData
from graphwright.federation.weighing import out_of_fold
from graphwright.graph.example_splits import with_some_validation
from graphwright.models.encoders import fit_encoders
from graphwright.models.members import EnsembleMember, network_with
from graphwright.models.model import Encodings
from graphwright.models.pipeline import Pipeline, Predicted
from graphwright.nn.architecture import Architecture
from graphwright.runtime.checkpoint import Section
from graphwright.runtime.context import RunContext
from graphwright.runtime.phases import Phases
from graphwright.search.auto.search import task_for_auto
from graphwright.search.finalising import finalise, finalise_in_time, with_members
from graphwright.search.in_time import after_search, for_search
from graphwright.search.methods import Method
from graphwright.search.refit import refit
from graphwright.search.resources import Resources
from graphwright.search.result import Mixture, SearchResult
from graphwright.search.settings import AutoSettings
from graphwright.search.trial import Trial, TrialOutput
from graphwright.tables.schema import Schema
from graphwright.targets.pooling import PooledScorer
from graphwright.training.config import TrainConfig
from graphwright.training.task import Task

_SEARCH_SHARE = 0.95  # of the time; the rest is for predicting the held-out nodes


@dataclass(frozen=True)
class LocalModel:
    """A site's own model, with its predictions for the held-out nodes, and what a refit needs."""

    predicted: Predicted[Pipeline]
    task: Task | None = None  # on every example; None for a site that could not search
    found: SearchResult | None = None
    out_of_fold: np.ndarray | None = None  # for the examples that the search validated on, unless they are very many
    validated: np.ndarray | None = None  # the rows of those

    @property
    def for_weighing(self) -> np.ndarray:
        """Predictions of which those for validation took as little part in the model's choice as can be."""
        values = self.predicted.values[:, : self.predicted.model.target.width].copy()
        if self.out_of_fold is not None:
            values[self.validated] = self.out_of_fold
        return values


@dataclass(frozen=True)
class Alone:
    """Runs the default search on one site's graph, with encoders fitted to that graph.

    Attributes:
        plan: Gives a task its device, its memory and its workers.
    """

    name: str
    data: SiteData
    encodings: Encodings
    scorer: PooledScorer[Any]
    plan: Callable[[Task], Resources]

    def search(self, request: SearchAlone, context: RunContext) -> LocalModel | None:
        """Return None if the labels allow no search, or if it ends without a model."""
        seconds = request.seconds and _SEARCH_SHARE * request.seconds
        context = self._own(context.lasting(seconds), f"site {self.name} alone")
        data, graph = self.data, self.data.example_graph
        try:
            split = with_some_validation(data.rows, data.split, request.seed)
        except InputError:  # its training labels have too few times to spare some for validation
            return None
        own = self.scorer.at_one_site(graph, split)
        if own is None:
            return None
        encoder, linked = fit_encoders(data.graph, data.own_form, data.rows, split)
        examples = own.target.encode(graph)
        train, validation = (own.target.learnable(examples.take(x)) for x in (split.train, split.validation))
        whole = Task(self.encodings.by(encoder, linked), own.target, own.metric, train, validation).showing_labels()
        resources = self.plan(task_for_auto(for_search(whole), request.may_cross_validate, request.seed))
        if saved := context.checkpoint.get("found"):
            task = resources.task.with_positions() if saved.get("positions") else resources.task
        else:
            task, saved = _search(resources, encoder, request, context)
        if request.seconds != 0:  # else it is a short cut after Ctrl-C, which a resumed run must not inherit
            context.checkpoint.put("found", saved)
        found = SearchResult([], _restored(saved["members"]), {}, _restored(saved["fallback_members"]))
        if not found.members:
            return None
        task.inputs.cache.free_recent()
        model = with_members(Pipeline(encoder, Schema.of(data.graph.reading), own.target, linked=linked), found, task)
        whole, held_out = after_search(task, whole), np.union1d(split.validation, split.test)
        if whole.inputs.store.is_timed:
            predicted = finalise_in_time(model, task, whole, held_out)
            validated = whole.train_and_validation.nodes[task.validation.nodes]
        else:
            predicted, validated = finalise(model, task, held_out), task.validation.nodes
        unbiased = saved["out_of_fold"]
        return LocalModel(predicted, whole, found, None if unbiased is None else unbiased.numpy(), validated)

    def refit(self, local: LocalModel, seed: int, context: RunContext) -> Pipeline:
        """Return the model trained again on every label, as far as the time allows."""
        task, found, model = local.task, local.found, local.predicted.model
        if task is None or found is None:
            return model
        context = self._own(context, f"site {self.name} refit")
        everything = task.target.learnable(model.target.encode(self.data.example_graph))
        with closing(self.plan(task).executor(context, None)) as executor:
            refitted = refit(found, task, everything, executor, seed, context)
        return with_members(model, refitted, task.trained_on(everything)) if refitted else model

    def constant(self, task: Task, blank: Pipeline) -> LocalModel:
        """Return what a site that cannot search would do alone: give its best constant, or else the federation's."""
        target, constant = self.scorer.target.baseline(task.train, 1)
        architecture = Architecture((), "last", width=8, output_activation=None)
        weights = {name: torch.zeros_like(x).cpu() for name, x in task.network(architecture).state_dict().items()}
        weights["classifier.bias"] = self.scorer.outputs_for(constant)
        member = EnsembleMember(1.0, network_with(architecture, weights), TrainConfig())
        model = replace(blank, target=target, members=(member,))
        return LocalModel(Predicted(model, model.predict(self.encodings)))

    @staticmethod
    def _own(context: RunContext, section: str) -> RunContext:
        """The search's phases, notes and progress are not the federation's."""
        checkpoint, phases = Section(context.checkpoint, section), Phases(context.deadline.started)
        return RunContext(context.deadline, checkpoint, phases=phases)


def _search(
    resources: Resources, encoder: Encoder, request: SearchAlone, context: RunContext
) -> tuple[Task, dict[str, Any]]:
    """Run the search. Return the task with any positions, and what was found as a checkpoint holds it."""
    method = Method("auto", AutoSettings(trials=request.trials, labels=request.labels))
    method, task = method.with_positions(resources.task, encoder, context)
    with closing(replace(resources, task=task).executor(context, None)) as executor:
        found = method.run(task, encoder, executor, request.seed, context)
    context.checkpoint.drop_all()
    predictions = [x.predictions.numpy() for x in found.rivals if x.predictions is not None]
    is_whole = bool(predictions) and len(predictions[0]) == len(task.validation)
    return task, {
        "positions": method.settings.positions,
        "members": _stored(found.members),
        "fallback_members": _stored(found.fallback_members),
        "out_of_fold": torch.from_numpy(out_of_fold(predictions, task, request.seed)) if is_whole else None,
    }


def _stored(mixture: Mixture) -> list[Any]:
    return [[weight, to_json(x.trial), x.weights, x.offsets] for weight, x in mixture]


def _restored(saved: list[Any]) -> Mixture:
    def output(trial: Any, weights: Any, offsets: Any) -> TrialOutput:
        trial = from_json(Trial, trial, "the checkpoint's trial")
        return TrialOutput(trial, tuple(weights), offsets=offsets and tuple(offsets))

    return [(weight, output(*rest)) for weight, *rest in saved]
