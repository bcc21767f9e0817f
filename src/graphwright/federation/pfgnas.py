"""PFGNAS's search (Fang et al., AAAI 2025): a controller proposes, and candidates borrow a supernet's weights."""

import time
from collections.abc import Sequence
from typing import Any

from graphwright.federation.messages import Description
from graphwright.federation.rounds import Rounds
from graphwright.federation.space import architecture_of, described, layers_of, space_of, uniform_design
from graphwright.federation.tally import Tally
from graphwright.nn.architecture import Architecture
from graphwright.search.asking import Asker
from graphwright.search.controllers import Candidate, Design, Feedback, Proposal
from graphwright.training.control import Control


class Search:
    """
    Attributes:
        history: Every candidate tried, as JSON.
    """

    def __init__(self, rounds: Rounds, sites: Sequence[Description], control: Control) -> None:
        self.rounds, self.settings, self.sites, self.control = rounds, rounds.settings, sites, control
        # A site that cannot both train and judge a design takes that of the largest site that can.
        able = [k for k, site in enumerate(sites) if site.training_nodes and site.validation_nodes]
        self.choosers = able or [max(range(len(sites)), key=lambda k: sites[k].training_nodes)]
        self._largest = max(self.choosers, key=lambda k: sites[k].nodes)
        saved = control.checkpoint.get("search") or {"history": [], "supernet": {}, "leader": None}
        self.history: list[dict[str, Any]] = saved["history"]
        self._supernet, self._leader = saved["supernet"], saved["leader"]

    def designs(self, candidate: Candidate) -> list[Design]:
        chosen = dict(zip(self.choosers, candidate, strict=True))
        return [chosen.get(k, chosen[self._largest]) for k in range(len(self.sites))]

    def architectures(self, candidate: Candidate) -> list[Architecture]:
        return [architecture_of(design, self.settings) for design in self.designs(candidate)]

    def run(self, asker: Asker) -> list[dict[str, Any]]:
        """Search, and return the LLM's transcript."""
        settings, count = self.settings, len(self.choosers)
        operators = [name for name in layers_of(settings) if name != "zero"] if settings.warm_start else []
        first = [Proposal((uniform_design(name, settings),) * count, "warm start") for name in operators]
        profiles = [self.sites[k].profile for k in self.choosers]
        return asker.search(space_of(settings, count), profiles, settings, self._evaluate, self.control, first)

    def finalists(self) -> list[dict[str, Any]]:
        scored = [entry for entry in self.history if entry["status"] == "done"]
        return sorted(scored, key=lambda entry: (-entry["score"], entry["loss"]))[: self.settings.finalists]

    def _evaluate(self, iteration: int, number: int, proposal: Proposal) -> Feedback | None:
        designs = [*map(list, proposal.candidate)]
        entry = next((entry for entry in self.history if entry["candidate"] == designs), None)
        if entry is None:
            entry = {"iteration": iteration, "origin": proposal.origin, "candidate": designs}
            entry["architectures"] = [*map(described, self.designs(proposal.candidate))]
            entry |= self._try(iteration, number, self.architectures(proposal.candidate))
            self.history.append(entry)
            self.control.checkpoint.put(
                "search", {"history": self.history, "supernet": self._supernet, "leader": self._leader}
            )
        if entry["status"] == "diverged":
            return None
        accuracies, aucs = (tuple(entry[name][k] for k in self.choosers) for name in ("site_accuracy", "site_auc"))
        return Feedback(entry["accuracy"], entry["auc"], accuracies, aucs, entry["score"])

    def _try(self, iteration: int, number: int, architectures: list[Architecture]) -> dict[str, Any]:
        # All of an iteration's candidates start from one state. Its best then becomes the supernet's.
        if self._leader and self._leader["iteration"] < iteration:
            self._supernet, self._leader = self._supernet | self._leader["weights"], None
        began, rounds = time.monotonic(), self.settings.candidate_rounds
        start = {
            name: self._supernet.get(name, x) for name, x in self.rounds.fresh(architectures, self.rounds.seed).items()
        }
        trained = self.rounds.train(f"candidate {number}", architectures, rounds, self.control, "last", start)
        entry = {"seconds": round(time.monotonic() - began, 3)}
        if trained is None or trained.standing is None:
            return entry | {"status": "diverged", "score": None, "loss": None}
        if self._leader is None or trained.standing > tuple(self._leader["standing"]):
            self._leader = {"iteration": iteration, "standing": trained.standing, "weights": trained.weights}
        pooled = Tally.pooled(trained.tallies)
        return entry | {
            "status": "done" if trained.round == rounds else "cut short",
            "score": trained.standing.score,
            "loss": -trained.standing.negative_loss,
            "accuracy": pooled.score("accuracy"),
            "auc": pooled.micro_auc,
            "site_accuracy": [tally.score("accuracy") for tally in trained.tallies],
            "site_auc": [tally.micro_auc for tally in trained.tallies],
        }
