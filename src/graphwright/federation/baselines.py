"""The baselines of a federation, each in its share of the time."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from graphwright.base.records import from_json, to_plain
from graphwright.federation import messages, rivals
from graphwright.federation.channel import Channel
from graphwright.federation.flagnns import flagnns
from graphwright.federation.rounds import Rounds
from graphwright.federation.settings import FederationSettings
from graphwright.federation.studies import Finalist, ended, rank_among, run_study
from graphwright.nn.architecture import Architecture
from graphwright.runtime.context import RunContext
from graphwright.runtime.deadline import Deadline
from graphwright.search.fixed import fixed_architecture
from graphwright.search.samplers import InTurn, Suggestion
from graphwright.search.schedulers import Rung, Scheduler, SuccessiveHalving
from graphwright.search.trial import Recipe, Trial

# The most of the time for training that each takes. What one does not need goes to the search.
SHARES = {"fedavg": 0.3, "local": 0.35, "fedpub": 0.1, "darts": 0.15, "flagnns": 0.15, "fedsage": 0.15}
_MOST_OF_ALL = 0.75
_SEARCH_SHARE = 0.75  # of a baseline that searches for a network and then trains it
_COMPARING_SHARE = 1 / 3  # of FedAvg's time; the rest is for its leading network alone
_FAIR_SECONDS = 5.0  # in which a site's own search tries a good part of its portfolio, if its graph is small
_LOCAL_TRIALS = 40  # without a time limit


def seconds_for(names: Sequence[str], context: RunContext) -> dict[str, float]:
    """Return each baseline's time. Many baselines shrink one another's shares, so that the search keeps some."""
    scale = _MOST_OF_ALL / max(_MOST_OF_ALL, sum(SHARES[name] for name in set(names)))
    return {name: share * scale * context.deadline.remaining for name, share in SHARES.items() if name in names}


def each_site_seconds(channel: Channel, seconds: float) -> float | None:
    """Return what each site has of some time. In one process the sites take turns."""
    return seconds / (1 if channel.apart else channel.members) if math.isfinite(seconds) else None


@dataclass(frozen=True)
class _LeaderFirst(Scheduler):
    """Successive halving until the deadline for comparing. Then only the leader goes on, to its end."""

    comparing: Deadline
    halving: Scheduler = field(default_factory=lambda: SuccessiveHalving(math.inf, labelled=0))

    def rung(self, trial: Trial) -> Rung:
        return Rung() if self.comparing.expired else self.halving.rung(trial)

    def promote(self, paused: Sequence[Trial], trials: Sequence[Trial], closing: bool) -> Trial | None:
        if not self.comparing.expired:
            return self.halving.promote(paused, trials, closing)
        leader = min((x for x in trials if x.forecasts), key=lambda trial: trial.forecasts[-1], default=None)
        return next((trial for trial in paused if leader and trial.number == leader.number), None)


@dataclass(frozen=True)
class _InTime(InTurn):
    """Suggests nothing more after a deadline, once some trial has a score."""

    comparing: Deadline

    def suggest(self, trials: Sequence[Trial], seed: int) -> Suggestion | None:
        is_late = self.comparing.expired and any(trial.validation_score for trial in trials)
        return None if is_late else super().suggest(trials, seed)


def best_of(rounds: Rounds, networks: Mapping[str, Architecture], title: str, context: RunContext) -> Finalist | None:
    """Train networks by federated averaging, and return the best on validation.

    Under a time limit they compete by successive halving, so that the leader still gets all its rounds.
    """
    names, training = list(networks), rounds.settings.training
    suggestions = [Suggestion("baseline", Recipe(x, training), name) for name, x in networks.items()]
    comparing = context.share(_COMPARING_SHARE).deadline
    study = run_study(
        rounds,
        _InTime(("baseline",), suggestions, comparing),
        len(names),
        context.within(title, f"baseline: {title}"),
        lambda trial: names[trial.number],
        len(names),
        _LeaderFirst(comparing) if context.deadline.is_limited and len(names) > 1 else None,
        is_needed=True,
    )
    if not study.store.kept:
        return None
    rank = rank_among(x.trial for x in study.store.kept)
    best = min(study.store.kept, key=lambda output: rank(output.trial))
    if (tried := len(ended(study))) < len(names):
        context.shortened(f"the baseline {title} to {tried} of its {len(names)} networks")
    if best.trial.status == "cut short":
        context.shortened(f"the rounds of the baseline {title}")
    name = names[best.trial.number]
    best = best._replace(trial=replace(best.trial, origin="fixed network"))
    return Finalist(name, best, [name.split()[-1]] * rounds.channel.sites)


def fedavg(rounds: Rounds, context: RunContext) -> Finalist | None:
    networks = {f"fedavg {name}": fixed_architecture(name, rounds.settings) for name in rounds.settings.networks}
    return best_of(rounds, networks, "FedAvg", context)


def searched(name: str, rounds: Rounds, context: RunContext) -> Finalist | None:
    """Search for one network for all sites, by FL+DARTS or by FLAGNNS, and train it by federated averaging."""
    search, title = {"darts": (rivals.darts, "FL+DARTS"), "flagnns": (flagnns, "FLAGNNS")}[name]
    found = context.checkpoint.remember(name, lambda: to_plain(search(rounds, context.share(_SEARCH_SHARE))))
    return best_of(rounds, {f"{name} network": from_json(Architecture, found, "the checkpoint's")}, title, context)


def own_search(
    channel: Channel, settings: FederationSettings, seed: int, may_cross_validate: bool, context: RunContext
) -> messages.SearchAlone:
    """Return the request with which the sites spend the remaining time on the default search."""
    seconds = each_site_seconds(channel, context.deadline.remaining)
    trials = settings.local_trials or (_LOCAL_TRIALS if seconds is None else None)
    if seconds is not None and seconds < _FAIR_SECONDS:
        context.shortened(f"each site's own search to {seconds:.1f} s, so fit may do better than the baseline alone")
    return messages.SearchAlone(seed, seconds, trials, may_cross_validate, settings.labels)


def search_alone(rounds: Rounds, may_cross_validate: bool, context: RunContext) -> None:
    """Have each site run the default search on its own graph, and keep the result as ``local``."""
    request = own_search(rounds.channel, rounds.settings, rounds.seed, may_cross_validate, context)
    context.report("each site alone", 0.0)
    rounds.channel.exchange(request)
    context.report("each site alone", 1.0)
