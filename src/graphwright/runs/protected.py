"""What a run under secure aggregation or differential privacy has that one in the clear has not."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from graphwright.evaluation.result import FederatedResult, Privacy, ScoredPart, ScoresByPart, SiteSummary
from graphwright.federation.channel import Channel
from graphwright.federation.coordinator import Conclusion
from graphwright.federation.private.ledger import LEDGER, Ledger
from graphwright.federation.private.site import PrivateSite
from graphwright.federation.private.training import PrivateTraining
from graphwright.federation.protection import Protection
from graphwright.federation.secure.identities import LocalIdentity
from graphwright.federation.secure.masking import Masking
from graphwright.federation.site import Site
from graphwright.runs.session import Session
from graphwright.runtime.checkpoint import Checkpoint
from graphwright.targets.metrics import MetricName

PRIVATE_METHOD = "dp-sgd"
NO_SEARCH: dict[str, Any] = {"candidates": [], "finalists": [], "transcript": []}
_USUAL_METRICS: dict[str, MetricName] = {
    "classification": "accuracy",
    "multilabel": "average_precision",
    "regression": "r2",
}


def doors_in_one_process(
    sites: Sequence[Site], protection: Protection, session: Session, checkpoint: Checkpoint
) -> list[Masking]:
    """Each site's ledger is in its own folder. A resumed run goes on under its name in the ledgers."""
    folder = session.out / "sites" if protection.privacy and session.out else None
    ledgers = [Ledger(folder and folder / site.name / LEDGER) for site in sites]
    run, keys = _name_of_run(checkpoint, ledgers), dict[str, Any]()
    return [
        protection.door(site, site.handle, LocalIdentity(site.name, keys), run, ledger)
        for site, ledger in zip(sites, ledgers, strict=True)
    ]


def _name_of_run(checkpoint: Checkpoint, ledgers: Sequence[Ledger]) -> str:
    """A checkpoint that has releases and no name belongs to the last run in the ledgers."""
    if name := checkpoint.get("run"):
        return name
    last = [ledger.charges[-1].run for ledger in ledgers if ledger.charges]
    return last[0] if last and checkpoint.get("private") else secrets.token_hex(16)


def privacy_at(door: Masking) -> Privacy:
    """Return what a site's result says of its protection."""
    privacy, site = Privacy([door.identity.group]), door.contributor
    if not isinstance(site, PrivateSite):
        return privacy
    budget, ledger = site.budget, site.ledger
    spent, in_all = ledger.spent(budget.delta, site.run), ledger.spent((ledger.own_budget or budget).delta)
    return replace(
        privacy,
        epsilon=budget.epsilon,
        delta=budget.delta,
        spent=spent,
        spent_in_all_runs=in_all if np.isfinite(in_all) else None,
    )


def privacy_of(channel: Channel, names: Sequence[str], protection: Protection) -> Privacy | None:
    """Return what the federation's result says of it."""
    if channel.groups is None:
        return None
    privacy, budget = Privacy([[names[k] for k in group] for group in channel.groups]), protection.privacy
    return replace(privacy, epsilon=budget.epsilon, delta=budget.delta) if budget else privacy


def by_site(conclusion: Conclusion, groups: Sequence[Sequence[int]] | None) -> Conclusion:
    """Return a conclusion whose architectures are listed for each site, and not for each group. No site has a score."""
    if groups is None:
        return conclusion
    group_of = [k for _, k in sorted((site, k) for k, group in enumerate(groups) for site in group)]

    def expanded(entry: dict[str, Any]) -> dict[str, Any]:
        pooled = {key: value for key, value in entry.items() if not key.startswith("site_")}
        return pooled | {"architectures": [entry["architectures"][k] for k in group_of]}

    lists = {name: [*map(expanded, conclusion.record[name])] for name in ("candidates", "finalists")}
    return replace(conclusion, record=conclusion.record | lists)


def private_result(
    training: PrivateTraining, channel: Channel, sites: Mapping[str, SiteSummary], metric: MetricName | None
) -> FederatedResult:
    """Scores are there only in one process, which holds every site. They are means over the sites."""
    scores = _mean_scores([(site.nodes, site.scores) for site in sites.values()])
    names = dict.fromkeys(name for site in sites.values() for name in site.baselines)
    return FederatedResult(
        method=PRIVATE_METHOD,
        metric=metric or _USUAL_METRICS[training.model.task],
        scores=scores,
        task=training.model.task,
        baselines={name: _mean_scores([(x.nodes, x.baselines[name]) for x in sites.values()]) for name in names},
        details=ScoredPart("test" if scores["test"] else "validation", None),
        controller="none",
        optimiser_at="coordinator",
        chosen=[],
        candidates=0,
        origins={},
        sites=dict(sites),
        bytes=channel.traffic,
        tokens={"prompt": 0, "completion": 0},
    )


def _mean_scores(sites: Sequence[tuple[Mapping[str, int], ScoresByPart]]) -> ScoresByPart:
    """Return each metric's mean over the sites that have it, by their numbers of nodes."""

    def mean(part: str) -> dict[str, float] | None:
        scored = [(nodes[part], own) for nodes, scores in sites if (own := scores[part])]
        means = {}
        for name in dict.fromkeys(name for _, own in scored for name in own):
            sizes, values = zip(*((size, own[name]) for size, own in scored if name in own), strict=True)
            means[name] = float(np.average(values, weights=sizes))
        return means or None

    return {part: mean(part) for part in ("validation", "test")}
