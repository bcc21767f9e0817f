"""The course of a federated run: agree, train the baselines, search, choose, and only then score."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from graphwright.base.errors import InputError
from graphwright.base.records import from_json, to_json
from graphwright.features.encoding import Encoder
from graphwright.federation import baselines, messages, rivals
from graphwright.federation.channel import Channel
from graphwright.federation.executor import architectures_of
from graphwright.federation.forms import common_form, notes_on_tables, shared_aggregates, suited_to_tables
from graphwright.federation.messages import Weights
from graphwright.federation.pfgnas import Pfgnas
from graphwright.federation.portfolio import pooled_meta_features, search_portfolio
from graphwright.federation.rounds import POOLED, Plan, Rounds
from graphwright.federation.settings import FederationSettings
from graphwright.federation.studies import Finalist, rank_among
from graphwright.federation.weighing import local_weights, pooled_weights, without_the_light
from graphwright.nn.parameters import derive_seed
from graphwright.nn.suiting import LinkedWidths
from graphwright.relational.sharing import HashedAggregate
from graphwright.runtime.context import RunContext
from graphwright.search.asking import Asker
from graphwright.search.fixed import fixed_architecture
from graphwright.targets import metric_state
from graphwright.targets.agreement import SCORERS, common_task
from graphwright.targets.metrics import MetricName, check_metric

_SKEWED = 0.25
# Shares of the time that remains.
_BEFORE_REFIT, _BEFORE_SCORING = 0.8, 0.94
_PORTFOLIO_SHARE, _PORTFOLIO_SHARE_BESIDE_AN_LLM, _PORTFOLIO_SHARE_ALONE = 0.8, 0.4, 0.95
_CANDIDATES_SHARE, _FINALISTS_SHARE = 0.5, 0.9
_FEDERATED_REFIT_SHARE = 0.6

_TRIALS, _MOST_TRIALS = 40, 2000  # of the portfolio and its variations: without a time limit, and with one
_EVEN = 0.5  # the weight of a site's own model if no site can tell


class Simulation(NamedTuple):
    """What only a federation in one process has."""

    run_fedsage: Callable[[RunContext], None]  # has each site keep that baseline
    has_whole_graph: bool  # on which the ``shared`` ensemble will be scored


class _Member(NamedTuple):
    finalist: Finalist
    weight: float = 1.0
    fallback_weight: float = 0.0


@dataclass(frozen=True)
class Conclusion:
    """All that a coordinator knows at the end."""

    chosen: list[str]  # the finalists that have a weight in the result
    states: list[messages.Tallies]  # each site's, of ``result``, the baselines and ``majority``
    refitted: bool
    record: dict[str, Any]  # the candidates, the finalists and the LLM's transcript


class Coordinator:
    """Agrees with the sites on columns and labels, then leads the baselines, the search and the final choice.

    Args:
        aggregates: Those that a resumed run has agreed on, so that it need not wait for every site again.
    """

    def __init__(
        self,
        channel: Channel,
        settings: FederationSettings,
        asker: Asker,
        metric: MetricName | None,
        aggregates: tuple[HashedAggregate, ...] | None = None,
    ) -> None:
        self.channel, self.asker = channel, asker
        self.sites: list[messages.Description] = channel.exchange(messages.Describe(asker.seed))
        form = common_form(self.sites)
        summaries = [site.labels for site in self.sites]
        task, labels = common_task(summaries), [summary for summary in summaries if summary.nodes]
        if not any(site.training_nodes for site in self.sites):
            raise InputError(SCORERS[task].NOTHING_TO_LEARN)
        check_metric(metric, task)
        self.scorer = SCORERS[task].agree(labels, metric)
        if not any(site.validation_nodes for site in self.sites):
            raise InputError(
                "no site has a validation label.\nLabel more nodes, or give --split a part for validation."
            )
        self.encoder = Encoder.agree([columns for site in self.sites for columns in site.column_summaries])
        self.aggregates = shared_aggregates(channel, self.sites, form) if aggregates is None else aggregates
        self._linked = LinkedWidths(
            len(self.aggregates), is_typed=form in ("tables", "timed"), is_timed=form == "timed"
        )
        self._notes = notes_on_tables(settings, form, len(self.aggregates)) + channel.notes
        if self._linked.is_typed:  # where no degrees stand in for columns
            guesses = tuple(guess for guess in self.encoder.guesses if guess.column != "(degrees)")
            self.encoder = replace(self.encoder, guesses=guesses)
        agreed = messages.Agree(
            self.encoder.to_json(), self.scorer.terms, self.scorer.metric.name, form, self.aggregates
        )
        self._measured: list[messages.Measurements | None] = channel.exchange(agreed)
        self._keeps_gradients_at_sites = settings.optimiser_at == "sites"
        if settings.optimiser_at == "auto":
            # Where sites hold different labels, their local Adam steps pull against each other and cancel.
            skewed = self.scorer.label_skew(labels) > _SKEWED
            settings = replace(settings, optimiser_at="coordinator" if skewed else "sites")
        self.settings = suited_to_tables(settings.suited_to(self.encoder), self._linked)
        self.rounds = Rounds(channel, self.settings, self.sites, self.encoder.n_features, self.scorer, asker.seed)

    def run(self, context: RunContext, refit: bool, simulation: Simulation | None = None) -> Conclusion:
        """``refit`` says that the split is drawn, so that every label may be trained on in the end."""
        self.channel.keep_traffic(context.checkpoint)
        context.notes.extend(self._notes)
        choosing = context.share(_BEFORE_REFIT if refit else _BEFORE_SCORING)
        with context.phases.timed("baselines"):
            kept, finalists = self._baselines(choosing, refit, simulation)
        pfgnas = Pfgnas(self.rounds, self.sites)
        with context.phases.timed("search"):
            history, leaders = self._portfolio(choosing, is_needed=not finalists)
            transcript = pfgnas.search(self.asker, choosing.share(_CANDIDATES_SHARE))
        with context.phases.timed("finalists"):
            finalists = [*leaders, *pfgnas.finalists(choosing.share(_FINALISTS_SHARE)), *finalists]
            finalists = finalists or self._last_resort(choosing)
        with context.phases.timed("scoring"):
            ranked = self._weighed(finalists)
            members = [member for member in ranked if member.weight or member.fallback_weight]
            if simulation and simulation.has_whole_graph:
                self._keep("shared", members)
                self._decide("shared")
            self._settle(members)
            states = self.channel.exchange(messages.Score(("result", *kept, "majority")))
        refitted = False
        if refit:
            with context.phases.timed("refit"):
                refitted = self._refit(members, context)
        record = {
            "candidates": [*history, *pfgnas.history],
            "finalists": [*map(_entry_of, ranked)],
            "transcript": transcript,
        }
        return Conclusion([x.finalist.name for x in ranked if x.weight], states, refitted, record)

    def _baselines(
        self, context: RunContext, may_cross_validate: bool, simulation: Simulation | None
    ) -> tuple[list[str], list[Finalist]]:
        """Have the sites keep each baseline. Return their names, and FedAvg's network, which competes at the end."""
        kept, finalists, rounds = [], [], self.rounds
        for name, seconds in baselines.seconds_for(self.settings.baselines, context).items():
            share = context.lasting(seconds)
            if name == "local":
                baselines.search_alone(rounds, may_cross_validate, share)
            elif name == "fedpub":
                context.checkpoint.remember("fedpub", partial(rivals.fedpub, rounds, share))
            elif name == "fedsage":
                assert simulation is not None
                simulation.run_fedsage(share)
                self._decide(name)
            else:
                is_fedavg = name == "fedavg"
                found = baselines.fedavg(rounds, share) if is_fedavg else baselines.searched(name, rounds, share)
                if found is None:
                    continue
                self._keep(name, [_Member(found)])
                self._decide(name)
                if is_fedavg:
                    finalists.append(found)
            kept.append(name)
        return kept, finalists

    def _portfolio(self, context: RunContext, is_needed: bool) -> tuple[list[dict[str, Any]], list[Finalist]]:
        count = self.settings.trials
        if count is None and self.settings.warm_start:
            count = _MOST_TRIALS if context.deadline.is_limited else _TRIALS
        if not count:
            return [], []
        saved = context.checkpoint.remember("measured", lambda: [x and to_json(x) for x in self._measured])
        measured = [x and from_json(messages.Measurements, x, "the checkpoint's") for x in saved]
        meta_features = pooled_meta_features(self.sites, measured, self.encoder, self.scorer.target, self._linked)
        share = _PORTFOLIO_SHARE_BESIDE_AN_LLM if self.asker.llm else _PORTFOLIO_SHARE
        share = _PORTFOLIO_SHARE_ALONE if self._linked.is_typed else share
        optimisation = self.rounds.optimisation if self._keeps_gradients_at_sites else POOLED
        return search_portfolio(self.rounds, meta_features, count, optimisation, context.share(share), is_needed)

    def _last_resort(self, context: RunContext) -> list[Finalist]:
        name = "mlp" if self._linked.is_typed else "gcn"
        network = {f"fallback {name}": fixed_architecture(name, self.settings)}
        if found := baselines.best_of(self.rounds, network, name.upper(), context.at_least_briefly()):
            return [found]
        raise InputError(
            "every candidate diverged, or was too large for a site's memory.\n"
            "Lower the rate with --set learning_rate=0.001 or raise --memory-limit, and pass --overwrite."
        )

    def _weighed(self, finalists: Sequence[Finalist]) -> list[_Member]:
        """Return the finalists with their pooled weights, the heaviest first."""
        rank = rank_among(finalist.trial for finalist in finalists)
        finalists = sorted(finalists, key=lambda finalist: rank(finalist.trial))
        weights, fallback_weights = np.eye(len(finalists))[0], np.zeros(len(finalists))
        if self.settings.ensemble and len(finalists) > 1:
            offered = [*map(_Member, finalists)]
            replies = self._send(lambda site, seed: messages.Weigh(self._parts(offered, site), seed))
            if (pooled := self._pooled([reply.weights for reply in replies])) is not None:
                weights = without_the_light(pooled)
            reads_labels = any(
                x.trial.architecture.labels != "none" for x, w in zip(finalists, weights, strict=True) if w
            )
            if reads_labels and (pooled := self._pooled([reply.fallback_weights for reply in replies])) is not None:
                fallback_weights = without_the_light(pooled)
        members = map(_Member, finalists, weights.tolist(), fallback_weights.tolist())
        return sorted(members, key=lambda member: -member.weight)

    def _settle(self, members: Sequence[_Member]) -> None:
        """Have each site keep its ``result``: the ensemble adapted to it, together with its own model."""
        fine_tune = self.settings.fine_tune
        replies = self._send(lambda site, seed: messages.Adapt(self._parts(members, site), fine_tune, seed))
        pooled = self._pooled([reply.weights for reply in replies])
        training, validation = zip(*((site.training_nodes, site.validation_nodes) for site in self.sites), strict=True)
        self._decide("result", local_weights(_EVEN if pooled is None else float(pooled[1]), training, validation))

    def _send(self, request_for: Callable[[int, int], messages.Request]) -> list[Any]:
        """Send each site the request for its number and its seed."""
        seeds = [derive_seed(self.rounds.seed, "local stage", site) for site in range(len(self.sites))]
        return self.channel.exchange([request_for(site, seed) for site, seed in enumerate(seeds)])

    def _pooled(self, weights: Sequence[Sequence[float]]) -> np.ndarray | None:
        return pooled_weights(weights, [site.validation_nodes for site in self.sites])

    def _parts(self, members: Sequence[_Member], site: int) -> tuple[messages.Part, ...]:
        """Return one site's paths through the members."""

        def part(finalist: Finalist, weight: float, fallback_weight: float) -> messages.Part:
            trial = finalist.trial
            architecture = architectures_of(trial, len(self.sites))[site]
            trained = finalist.output.weights[0]
            return messages.Part(
                architecture,
                self.rounds.weights_at(site, architecture, trained),
                trial.training,
                finalist.name,
                trial.inverse_temperature,
                weight,
                fallback_weight,
                personal=bool(self.rounds.personal(architecture, trained)),
            )

        return tuple(part(*member) for member in members)

    def _keep(self, name: str, members: Sequence[_Member]) -> None:
        self._send(lambda site, seed: messages.Keep(name, self._parts(members, site)))

    def _decide(self, name: str, weights: Sequence[float] = ()) -> None:
        """Have each site choose a model's decision rule. One with too few labels takes the pooled one.

        Args:
            weights: Of each site's own model, for the ``result``.
        """
        requests = [messages.Decide(name, weight) for weight in weights or [0.0] * len(self.sites)]
        states = [reply.validation[name] for reply in self.channel.exchange(requests)]
        if self.scorer.shares_a_rule:
            decision = self.scorer.pooled_rule(metric_state.pooled(states))
            self.channel.exchange([replace(request, decision=decision) for request in requests])

    def _refit(self, members: Sequence[_Member], context: RunContext) -> bool:
        """Train the members again on every label, the heaviest first and as far as the time allows."""
        has_local = "local" in self.settings.baselines
        federated, again = context.share(_FEDERATED_REFIT_SHARE if has_local else 0.9), list(members)
        for k, member in enumerate(members):
            finalist = member.finalist
            if weights := context.checkpoint.remember(f"refit {k}", partial(self._retrained, k, finalist, federated)):
                output = finalist.output._replace(weights=(weights,))
                again[k] = member._replace(finalist=finalist._replace(output=output))
            context.report("refit", (k + 1) / (len(members) + 1))
        trained = sum(new is not old for new, old in zip(again, members, strict=True))
        if not trained and (context.deadline.expired or not has_local):
            context.notes.append("The refit on every label did not finish, so the scored models were saved.")
            return False
        if trained < len(members):
            context.shortened(f"the refit: {trained} of {len(members)} networks were trained anew on every label")
        seconds = baselines.each_site_seconds(self.channel, 0.8 * context.deadline.remaining)
        self._send(lambda site, seed: messages.Refit(self._parts(again, site), seconds, seed))
        context.report("refit", 1.0)
        return True

    def _retrained(self, number: int, finalist: Finalist, context: RunContext) -> Weights | None:
        """Return the weights after the steps that did best on validation, or None if the time is too short."""
        trial, job = finalist.trial, f"refit {number}"
        if trial.seconds * trial.best_epoch / trial.epochs >= context.deadline.remaining:
            return None
        architectures = architectures_of(trial, len(self.sites))
        training = replace(trial.training, epochs=trial.best_epoch)
        plan = Plan(job, architectures, training, finalist.optimisation or self.rounds.optimisation, "refit")
        personal = self.rounds.personal(architectures[0], finalist.output.weights[0])
        start = self.rounds.fresh(architectures, derive_seed(self.rounds.seed, job), personal)
        state = self.rounds.train(plan, start, context)
        return state.weights if state.status == "done" else None


def _entry_of(member: _Member) -> dict[str, Any]:
    finalist = member.finalist
    return {
        "name": finalist.name,
        "standing": finalist.trial.validation_score,
        "origin": finalist.trial.origin,
        "architectures": list(finalist.architectures),
        "weight": member.weight,
    }
