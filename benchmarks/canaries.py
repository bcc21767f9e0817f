"""An empirical lower bound on ε, from guessing which canary nodes a site holds (after Nasr et al. 2021).

The auditor is a coordinator with which all other sites collude, so it reads one site's summands without masks. Each
canary has a feature of its own and is there by the toss of a coin. The auditor asks for gradients under weights that
make a canary's as long as can be, until the site's ledger refuses.
"""

import math

import numpy as np
import scipy.sparse
import scipy.stats
import torch

from graphwright import Graph
from graphwright.features.encoding import Encoder
from graphwright.federation import messages
from graphwright.federation.private.ledger import Ledger
from graphwright.federation.private.noise import GRID
from graphwright.federation.private.site import PrivateSite
from graphwright.federation.private.training import whole_charge
from graphwright.federation.site import Site
from graphwright.graph.splits import Split
from graphwright.runtime.context import RunContext

_AT_ONCE, _ROUNDS = 500, 4  # canaries in one run, and the rounds over which it spreads its budget
_RISK = 0.025  # that each of the two rates lies beyond its bound


def _evidence(is_there: np.ndarray, budget: messages.PrivacyBudget) -> np.ndarray:
    """Return what one run tells of each canary."""
    count, nobody = int(is_there.sum()), np.zeros(0, np.int64)
    features = scipy.sparse.eye_array(_AT_ONCE, format="csr")[np.flatnonzero(is_there)]
    ids, labels = np.arange(count).astype(str).astype(object), np.zeros(count, np.int64)
    graph = Graph(ids, np.zeros((2, 0), np.int64), labels, ("canary",), features, directed=False)
    site = Site("audited", graph, Split(np.arange(count), nobody, nobody), RunContext())
    audited = PrivateSite(site, site.handle, "audit", budget, Ledger(None))
    model = messages.SharedModel(
        "classification",
        Encoder.agree([site.columns]).to_json(),
        ("canary",),
        features=tuple(range(_AT_ONCE)),
        basis=1000 * torch.eye(_AT_ONCE),
        weights=torch.zeros(_AT_ONCE + 1, 2),
    )
    request = messages.Release("gradient", whole_charge("audit", budget).multiplier * math.sqrt(_ROUNDS), model)
    asked, evidence = messages.Sum("Release", "", torch.zeros(0), 0, 3, number=1), np.zeros(_AT_ONCE)
    for _ in range(10 * _ROUNDS):
        (refused,), words = audited.summand(request, asked, [None] * 3).words
        if refused:
            break
        gradient = GRID * words.view(np.int32).reshape(-1, 2)[:-1]
        evidence += gradient[:, 1] - gradient[:, 0]
    return evidence


def _bound(evidence: np.ndarray, is_there: np.ndarray, threshold: float, delta: float) -> float:
    """Return the least ε that allows these rates of right and wrong guesses, by Clopper and Pearson's intervals."""
    hits, there = (evidence[is_there] > threshold).sum(), is_there.sum()
    false_alarms, absent = (evidence[~is_there] > threshold).sum(), (~is_there).sum()
    lowest = scipy.stats.binomtest(hits, there).proportion_ci(1 - 2 * _RISK).low
    highest = scipy.stats.binomtest(false_alarms, absent).proportion_ci(1 - 2 * _RISK).high
    return math.log(max(1.0, (lowest - delta) / highest))


def lower_bound(epsilon: float, delta: float, runs: int) -> float:
    """Return a bound at 95% confidence. A fifth of the runs choose the threshold, and the rest are counted."""
    is_there = np.random.default_rng(0).random((runs, _AT_ONCE)) < 0.5
    evidence = np.stack([_evidence(tosses, messages.PrivacyBudget(epsilon, delta)) for tosses in is_there])
    choosing, counted = slice(runs // 5), slice(runs // 5, None)
    thresholds = np.quantile(evidence[choosing][~is_there[choosing]], 1 - np.geomspace(0.5, 0.001, 12))
    best = max(thresholds, key=lambda threshold: _bound(evidence[choosing], is_there[choosing], threshold, delta))
    return _bound(evidence[counted], is_there[counted], best, delta)
