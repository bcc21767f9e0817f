"""The course of a federated run: agree, train the baselines, search, choose, and only then score."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from graphwright.base.errors import InputError
from graphwright.base.records import from_json, to_plain
from graphwright.features.encoding import Encoder
from graphwright.federation import messages, rivals
from graphwright.federation.channel import Channel
from graphwright.federation.pfgnas import Search
from graphwright.federation.rounds import Federated, Rounds
from graphwright.federation.settings import FederationSettings
from graphwright.nn.architecture import Architecture
from graphwright.nn.parameters import derive_seed
from graphwright.runtime.context import RunContext
from graphwright.search.asking import Asker
from graphwright.search.fixed import fixed_architecture
from graphwright.targets.decision import Decision
from graphwright.targets.metric_state import MetricState
from graphwright.targets.metrics import MetricName
from graphwright.targets.pooling import TOO_FEW_CLASSES, PooledScorer

_SKEWED = 0.25


@dataclass(frozen=True)
class Conclusion:
    """All that a coordinator knows at the end."""

    chosen: list[str]  # the finalists whose mean is the result
    states: list[messages.Tallies]  # each site's, of ``result``, the baselines and ``majority``
    refitted: bool
    record: dict[str, Any]  # the candidates, the finalists and the LLM's transcript


class Coordinator:
    """Agrees with the sites on columns and classes, then leads the baselines, the search and the final choice."""

    def __init__(self, channel: Channel, settings: FederationSettings, asker: Asker, metric: MetricName | None) -> None:
        self.channel, self.asker = channel, asker
        self.sites: list[messages.Description] = channel.exchange(messages.Describe(asker.seed))
        if not any(site.training_nodes for site in self.sites):
            raise InputError(TOO_FEW_CLASSES)
        label_counts = [site.classes for site in self.sites]
        self.scorer = PooledScorer.agree(label_counts, metric)
        if not any(site.validation_nodes for site in self.sites):
            raise InputError(
                "no site has a validation label.\nLabel more nodes, or give --split a part for validation."
            )
        target, self.encoder = self.scorer.target, Encoder.agree([site.columns for site in self.sites])
        counts = tuple(target.counts.tolist())
        channel.exchange(messages.Agree(self.encoder.to_json(), target.names, counts, self.scorer.metric.name))
        if settings.optimiser_at == "auto":
            # Where sites hold different classes, their local Adam steps pull against each other and cancel.
            skewed = self.scorer.label_skew(label_counts) > _SKEWED
            settings = replace(settings, optimiser_at="coordinator" if skewed else "sites")
        self.settings = settings.suited_to(self.encoder)
        self.rounds = Rounds(channel, self.settings, self.sites, self.encoder.n_features, self.scorer, asker.seed)

    def run(self, context: RunContext, refit: bool) -> Conclusion:
        self.channel.traffic = context.checkpoint.remember("traffic", lambda: self.channel.traffic)
        choosing = context.share(0.8 if refit else 0.94)
        with context.phases.timed("baselines"):
            baselines, fedavg = self._baselines(choosing)
        with context.phases.timed("search"):
            search = Search(self.rounds, self.sites, choosing.share(0.6))
            transcript = search.run(self.asker)
        with context.phases.timed("finalists"):
            entries = {f"finalist {k}": entry for k, entry in enumerate(search.finalists(), 1)}
            candidates = {name: search.architectures(entry["candidate"]) for name, entry in entries.items()}
            if not candidates and not fedavg:
                candidates = {"fallback gcn": self._everywhere("gcn")}
                choosing = choosing.at_least_briefly()
            trained = self._train_each("finalists", candidates, choosing.share(0.9), first_anyway=not fedavg) | fedavg
        if not trained:
            raise InputError(
                "every candidate diverged.\nLower the rate with --set learning_rate=0.001, and pass --overwrite."
            )

        with context.phases.timed("scoring"):
            ranking = self._ranking(trained)
            chosen = ranking[: self._ensemble_size([trained[name] for name in ranking])]
            parts = [trained[name] for name in chosen]
            self._keep("shared", parts)
            self._keep("result", parts, self.settings.fine_tune)
            states = self.channel.exchange(messages.Score(("result", *baselines, "majority")))
        refitted = False
        if refit:
            with context.phases.timed("refit"):
                refitted = self._refit(parts, context)
        finalists = [
            {
                "name": name,
                "standing": trained[name].validation_score,
                "origin": entries[name]["origin"] if name in entries else "fixed network",
                "architectures": entries[name]["architectures"]
                if name in entries
                else [name.split()[-1]] * len(self.sites),
            }
            for name in ranking
        ]
        record = {"candidates": search.history, "finalists": finalists, "transcript": transcript}
        return Conclusion(chosen, states, refitted, record)

    def _ranking(self, trained: Mapping[str, Federated]) -> list[str]:
        validation_scores = dict(
            zip(trained, self.rounds.validation_scores([x.states for x in trained.values()]), strict=True)
        )
        return sorted(trained, key=validation_scores.__getitem__, reverse=True)

    def _ensemble_size(self, ranked: Sequence[Federated]) -> int:
        """Return the most leaders whose mean scores within a standard error of the best such mean.

        The first leader owes part of its validation score to luck, so a small lead should not win it the choice.
        """
        if not self.settings.ensemble or len(ranked) == 1:
            return 1
        scores = [self.rounds.validation_score(self._keep("shared", ranked[: k + 1])).score for k in range(len(ranked))]
        best, nodes = max(scores), sum(site.validation_nodes for site in self.sites)
        return max(
            k for k, score in enumerate(scores, 1) if score >= best - self.scorer.metric.standard_error(best, nodes)
        )

    def _everywhere(self, network: str) -> list[Architecture]:
        return [fixed_architecture(network, self.settings)] * len(self.sites)

    def _baselines(self, context: RunContext) -> tuple[list[str], dict[str, Federated]]:
        """Have the sites keep each baseline. Return their names, and FedAvg's network, which competes at the end."""
        settings, done, fedavg = self.settings, [], {}
        if "fedavg" in settings.baselines:
            networks = {f"fedavg {name}": self._everywhere(name) for name in settings.networks}
            if trained := self._train_each("baseline: FedAvg", networks, context.share(0.25), first_anyway=True):
                name = self._ranking(trained)[0]
                fedavg = {name: trained[name]}
                self._keep("fedavg", [trained[name]])
                done.append("fedavg")
        if "local" in settings.baselines:
            seconds = context.share(0.2).deadline.remaining / (1 if self.channel.apart else len(self.sites))
            architectures = tuple(fixed_architecture(name, settings) for name in settings.networks)
            context.report("baseline: each site alone", 0.0)
            self.channel.exchange(
                messages.TrainAlone(
                    architectures, settings.training, self.rounds.seed, seconds if math.isfinite(seconds) else None
                )
            )
            context.report("baseline: each site alone", 1.0)
            done.append("local")
        if "fedpub" in settings.baselines:
            context.checkpoint.remember("fedpub", lambda: rivals.fedpub(self.rounds, context.share(0.15)))
            done.append("fedpub")
        if "darts" in settings.baselines:
            share = context.share(0.3)
            found = context.checkpoint.remember("darts", lambda: to_plain(rivals.darts(self.rounds, share.share(0.8))))
            network = {"darts network": [from_json(Architecture, found, "the checkpoint's")] * len(self.sites)}
            if trained := self._train_each("baseline: FL+DARTS network", network, share, first_anyway=True):
                self._keep("darts", [*trained.values()])
                done.append("darts")
        return done, fedavg

    def _train_each(
        self, step: str, candidates: Mapping[str, Sequence[Architecture]], context: RunContext, first_anyway: bool
    ) -> dict[str, Federated]:
        """Train each from scratch for the full rounds, one after another with equal shares of the time, or together."""
        trained, rounds = {}, self.settings.rounds
        groups = [[*candidates]] if self.channel.apart else [[job] for job in candidates]
        for k, group in enumerate(groups):
            if context.deadline.expired:
                group = group[:1] if first_anyway and k == 0 else []
            share, report = context.share(1 / (len(groups) - k)), partial(context.report_part, step, k, len(groups))
            courses = {
                job: self.rounds.course(job, candidates[job], rounds, share, "best", on_round=report)
                for job in group
                if context.checkpoint.get(job) is None
            }
            for job, found in self.rounds.together(courses):
                context.checkpoint.put(job, {"found": found and to_plain(found), "cut short": share.deadline.expired})
        for job in candidates:
            saved = context.checkpoint.get(job)
            if saved is None or saved["cut short"]:
                context.shortened(f"the rounds of the {step.replace('baseline: ', 'baseline ')}")
            if saved and saved["found"]:
                trained[job] = from_json(Federated, saved["found"], "the checkpoint's")
        return trained

    def _keep(self, name: str, parts: Sequence[Federated], fine_tune: int = 0) -> list[MetricState]:
        """Have each site keep the mean of its paths through these candidates, and return its validation counts."""
        rounds = self.rounds

        def send(fine_tune: int, decision: Decision | None) -> list[MetricState]:
            requests = [
                messages.Keep(
                    name,
                    tuple(rounds.part(found, site) for found in parts),
                    self.settings.training,
                    fine_tune,
                    derive_seed(rounds.seed, "fine-tuning", site),
                    decision,
                )
                for site in range(len(self.sites))
            ]
            return [reply.validation[name] for reply in self.channel.exchange(requests)]

        if not self.scorer.has_threshold or name == "refit":
            return send(fine_tune, None)
        return send(fine_tune, self.scorer.threshold(MetricState.pooled(send(0, None))))

    def _refit(self, parts: Sequence[Federated], context: RunContext) -> bool:
        """Train the chosen networks again on every label, each for the rounds that did best on validation."""

        def train(job: str, part: Federated) -> Any:
            found = (
                None
                if context.deadline.expired
                else self.rounds.train(job, part.architectures, part.round, context, "refit")
            )
            return to_plain(found) if found and found.round == part.round else None

        again = []
        for k, part in enumerate(parts):
            if not (saved := context.checkpoint.remember(f"refit {k}", partial(train, f"refit {k}", part))):
                context.notes.append("The refit on every label did not finish, so the scored models were saved.")
                return False
            again.append(from_json(Federated, saved, "the checkpoint's"))
            context.report("refit", (k + 1) / len(parts))
        self._keep("refit", again)
        return True
