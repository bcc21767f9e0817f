"""PFGNAS's search (Fang et al., AAAI 2025): a controller proposes, and candidates borrow a supernet's weights."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from graphwright.federation.executor import AT_ONCE
from graphwright.federation.messages import Description, Weights
from graphwright.federation.rounds import Rounds
from graphwright.federation.space import architecture_of, described, layers_of, space_of, uniform_design
from graphwright.federation.studies import Finalist, ended, entry_of, rank_among, run_study
from graphwright.nn.architecture import Architecture
from graphwright.runtime.context import RunContext
from graphwright.search.asking import Asker, close
from graphwright.search.controllers import Candidate, Choices, Feedback, Proposal
from graphwright.search.samplers import InTurn, Suggestion
from graphwright.search.trial import Recipe, SiteTrial, Trial
from graphwright.training.config import TrainConfig


class Pfgnas:
    """The search, and the training of its finalists."""

    def __init__(self, rounds: Rounds, sites: Sequence[Description]) -> None:
        self._rounds, self._settings, self._sites = rounds, rounds.settings, sites
        # A site that cannot both train and judge a design takes that of the largest site that can.
        able = [k for k, site in enumerate(sites) if site.training_nodes and site.validation_nodes]
        self._choosers = able or [max(range(len(sites)), key=lambda k: sites[k].training_nodes)]
        self._largest = max(self._choosers, key=lambda k: sites[k].nodes)
        self._supernet: Weights = {}
        self._tried: list[tuple[Proposal, Trial]] = []
        self.history: list[dict[str, Any]] = []  # every candidate tried, as JSON

    def search(self, asker: Asker, context: RunContext) -> list[dict[str, Any]]:
        """Ask, train and tell until the budget or the time is spent, and return the LLM's transcript."""
        settings, count = self._settings, len(self._choosers)
        warm_start = settings.warm_start and settings.iterations
        operators = [name for name in layers_of(settings) if name != "zero"] if warm_start else []
        first = [Proposal((uniform_design(name, settings),) * count, "warm start") for name in operators]
        profiles = [self._sites[k].profile for k in self._choosers]
        task = self._rounds.scorer.target.task
        controller = asker.start(space_of(settings, count), profiles, task, settings, context)
        for iteration in range(settings.iterations + 1):
            if context.deadline.expired:
                break
            proposals = first
            if iteration:
                proposals = controller.ask(settings.candidates, stop=lambda: context.deadline.expired)
            for proposal, trial in zip(proposals, self._try(iteration, proposals, context), strict=False):
                controller.tell(proposal, self._feedback(trial))
                self._tried.append((proposal, trial))
                entry = entry_of(trial, self._in_words(proposal.candidate), iteration)
                self.history.append(entry | {"candidate": [*map(list, proposal.candidate)]})
        context.report("search", 1.0)
        planned = len(first) + settings.iterations * settings.candidates
        return close(controller, [proposal.origin for proposal, _ in self._tried], planned, context)

    def _try(self, iteration: int, proposals: Sequence[Proposal], context: RunContext) -> list[Trial]:
        """Train an iteration's candidates, all from one state. The best one's weights then become the supernet's."""
        if not proposals:
            return []
        settings, earlier = self._settings, len(self._tried)
        brief = replace(settings.training, epochs=settings.candidate_rounds * settings.local_steps)
        study = run_study(
            self._rounds,
            InTurn(("candidate",), [self._suggestion("candidate", proposal, brief) for proposal in proposals]),
            len(proposals),
            context.within(f"iteration {iteration}", "search", iteration, settings.iterations + 1),
            lambda trial: f"candidate {earlier + trial.number}",
            most_kept=1,
            lag=AT_ONCE,
            start_of=self._borrowed,
            keep="last",
        )
        if study.best:
            self._supernet = self._supernet | study.best.weights[0]
        return ended(study)

    def _borrowed(self, architectures: Sequence[Architecture], seed: int) -> Weights:
        untrained = self._rounds.fresh(architectures, self._rounds.seed)
        return {name: self._supernet.get(name, x) for name, x in untrained.items()}

    def finalists(self, context: RunContext) -> list[Finalist]:
        """Train the best candidates from scratch, on the same terms as FedAvg."""
        done = [(proposal, trial) for proposal, trial in self._tried if trial.status == "done"]
        rank = rank_among(trial for _, trial in done)
        best = [proposal for proposal, _ in sorted(done, key=lambda pair: rank(pair[1]))[: self._settings.finalists]]
        if not best:
            return []
        suggestions = [self._suggestion("finalist", proposal, self._settings.training) for proposal in best]
        names = context.checkpoint.remember("finalists", lambda: [self._in_words(x.candidate) for x in best])
        study = run_study(
            self._rounds,
            InTurn(("finalist",), suggestions),
            len(names),
            context.within("finalists", "finalists"),
            lambda trial: f"finalist {trial.number + 1}",
            most_kept=len(names),
        )
        if sum(trial.status != "cut short" for trial in ended(study)) < len(names):
            context.shortened("the rounds of the finalists")
        return [Finalist(f"finalist {x.trial.number + 1}", x, names[x.trial.number]) for x in study.store.kept]

    def _designs(self, candidate: Candidate) -> list[Choices]:
        chosen = dict(zip(self._choosers, candidate, strict=True))
        return [chosen.get(k, chosen[self._largest]) for k in range(len(self._sites))]

    def _in_words(self, candidate: Candidate) -> list[str]:
        return [*map(described, self._designs(candidate))]

    def _suggestion(self, stage: str, proposal: Proposal, training: TrainConfig) -> Suggestion:
        sites = tuple(SiteTrial(architecture_of(x, self._settings)) for x in self._designs(proposal.candidate))
        return Suggestion(stage, Recipe(sites[self._largest].architecture, training), proposal.origin, sites)

    def _feedback(self, trial: Trial) -> Feedback | None:
        if trial.validation_score is None or trial.scores is None:
            return None
        sites = [trial.sites[k] for k in self._choosers]
        reward = partial(self._rounds.scorer.target.reward, self._rounds.scorer.metric)
        return Feedback(
            reward(trial.validation_score.score),
            site_scores=[None if site.score is None else reward(site.score) for site in sites],
            figures=trial.scores,
            site_figures=[site.scores or dict.fromkeys(trial.scores) for site in sites],
        )
