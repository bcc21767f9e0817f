"""GraphNAS, SNAG and LLM search on one graph: a controller proposes, and each candidate trains from scratch."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from graphwright.graph.examples import Examples
from graphwright.graph.strata import strata
from graphwright.nn.supernet import fill_in
from graphwright.runtime.context import RunContext
from graphwright.runtime.deadline import Deadline
from graphwright.search.asking import Asker, close
from graphwright.search.autoheg import options_of
from graphwright.search.controllers import Choices, Controller, DesignSpace, Feedback, Proposal
from graphwright.search.samplers import Suggestion
from graphwright.search.settings import ControllerSettings
from graphwright.search.study import Study
from graphwright.search.trial import RUNNING, Recipe, Trial
from graphwright.search.tuning import train_and_tune
from graphwright.search.wide_tuning import WideTuning
from graphwright.targets.statistics import site_profile
from graphwright.training.task import Task


def profile_of(edges: np.ndarray, n_nodes: int, train: Examples, seed: int) -> dict[str, Any]:
    """Return the figures about a graph that go into a prompt, from the labels of its training examples alone."""
    labels = np.full(n_nodes, -1)
    labels[train.nodes] = strata(train.y)
    profile = site_profile(edges, n_nodes, labels, seed)
    profile["homophily"] = profile.pop("edge_homophily")
    return profile


class ControllerSampler:
    """Asks a controller for an iteration's candidates, once it has been told the scores of all earlier ones.

    After a resume it asks and tells again what the finished trials were, which brings the controller to where it was.
    """

    stages = ("search",)

    def __init__(
        self,
        controller: Controller,
        recipe_of: Callable[[Choices], Recipe],
        candidates: int,
        deadline: Deadline,
        reward: Callable[[float], float],
    ) -> None:
        self._controller, self._recipe_of, self._reward = controller, recipe_of, reward
        self._candidates, self._deadline = candidates, deadline
        self._proposals: list[Proposal] = []
        self._told = 0

    def suggest(self, trials: Sequence[Trial], seed: int) -> Suggestion | None:
        while len(self._proposals) <= len(trials):
            finished = trials[self._told : len(self._proposals)]
            if any(trial.status == RUNNING for trial in finished):
                return None
            for proposal, trial in zip(self._proposals[self._told :], finished, strict=True):
                score = trial.validation_score
                feedback = score and Feedback(self._reward(score.score), figures=trial.scores or {})
                self._controller.tell(proposal, feedback)
            self._told = len(self._proposals)
            self._proposals += self._controller.ask(self._candidates, stop=lambda: self._deadline.expired)
            if len(self._proposals) == self._told:
                return None
        proposal = self._proposals[len(trials)]
        return Suggestion("search", self._recipe_of(proposal.candidate[0]), proposal.origin)


def controlled(
    study: Study, task: Task, settings: ControllerSettings, asker: Asker, wide: WideTuning | None, context: RunContext
) -> dict[str, Any]:
    options, template = options_of(settings, settings.macro), settings.template()
    options.pop(f"skip_{settings.searched_layers}", None)  # the last layer always reaches the output
    brief = replace(wide.recipe(template).training if wide else settings.training, epochs=settings.candidate_epochs)
    searching = context.share(0.4 if wide else 0.6 if settings.trials else 0.8)
    planned = settings.iterations * settings.candidates

    def recipe_of(choices: Choices) -> Recipe:
        return Recipe(fill_in(template, dict(zip(options, choices, strict=True))), brief)

    with context.phases.timed("search"):
        profile = profile_of(task.inputs.links("undirected"), task.inputs.n_nodes, task.train, study.seed)
        controller = asker.start(DesignSpace(options), [profile], task.target.task, settings, searching)
        reward = partial(task.target.reward, task.metric)
        sampler = ControllerSampler(controller, recipe_of, settings.candidates, searching.deadline, reward)
        trials = study.run(sampler, planned, searching)
        transcript = close(controller, [trial.origin for trial in trials], planned, searching)
    best = max(trials, key=lambda trial: trial.merit, default=None)
    chosen: Any = best.architecture if best and best.validation_score else template
    if wide:
        wide.run(study, [chosen], context)
    else:
        train_and_tune(study, [Recipe(chosen, settings.training)], settings.trials, context)
    return {"transcript": transcript}
