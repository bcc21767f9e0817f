"""Generated graphs. None of this is real data."""

import numpy as np
import pandas as pd

from graphwright.graph.graph import Graph


def payment_network(accounts: int = 1500, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the node and edge tables of a made-up payment network, with a quarter of its labels blank.

    A fraudster's own columns say little. What gives one away is whom it deals with: older customers pay it, and
    it pays young, busy accounts. Fraudsters hardly deal with each other, so linked nodes are unlike.
    """
    random = np.random.default_rng(seed)
    role = random.choice(["customer", "merchant", "mule", "fraudster"], accounts, p=[0.74, 0.1, 0.06, 0.1])
    fraud, mule = role == "fraudster", role == "mule"
    age_days = random.lognormal(6.6 - 0.5 * fraud - 2.2 * mule, 0.8).round() + 1
    nodes = pd.DataFrame(
        {
            "id": [f"ACC-{number:05d}" for number in range(1, accounts + 1)],
            "kind": np.where((role == "merchant") | (random.random(accounts) < 0.15 * fraud), "business", "personal"),
            "region": random.choice(["north", "east", "south", "west"], accounts),
            "age_days": age_days.astype(int),
            "balance": random.lognormal(7 + 1.5 * (role == "merchant"), 1.1).round(2),
            "logins_per_week": random.poisson(4 + fraud + 9 * mule),
            "label": np.where(random.random(accounts) < 0.25, "", np.where(fraud, "fraud", "honest")),
        }
    )

    def payments(payers: np.ndarray, payees: np.ndarray, each: float) -> np.ndarray:
        sources = np.repeat(np.flatnonzero(payers), random.poisson(each, payers.sum()))
        return np.stack([sources, random.choice(np.flatnonzero(payees), len(sources))])

    customer, anyone = role == "customer", np.ones(accounts, bool)
    flows = [
        payments(customer, role == "merchant", 2.0),
        payments(customer & (age_days > 900), fraud, 0.6),
        payments(fraud, mule, 1.8),
        payments(anyone, anyone, 1.0),
    ]
    sources, targets = np.unique(np.hstack(flows), axis=1)
    ids, apart = nodes["id"].to_numpy(), sources != targets
    return nodes, pd.DataFrame({"source": ids[sources[apart]], "target": ids[targets[apart]]})


def planted_classes(n_nodes: int, homophily: float, seed: int, draw: int = 0, n_classes: int = 4) -> Graph:
    """Return a graph with noisy features, in which a share ``homophily`` of the edges join nodes of one class.

    Graphs of one ``seed`` have the same classes, and ``draw`` tells them apart.
    """
    centres = 0.35 * np.random.default_rng(seed).standard_normal((n_classes, 16))
    random = np.random.default_rng([seed, draw])
    labels = np.arange(n_nodes) % n_classes
    sources = np.repeat(np.arange(n_nodes), 3)
    shift = np.where(random.random(len(sources)) < homophily, 0, random.integers(1, n_classes, len(sources)))
    targets = n_classes * random.integers(0, n_nodes // n_classes, len(sources)) + (sources + shift) % n_classes
    features = (centres[labels] + random.standard_normal((n_nodes, 16))).astype(np.float32)
    ids = np.arange(n_nodes).astype(str).astype(object)
    return Graph(
        ids,
        np.stack([sources, targets]),
        labels,
        tuple(map(str, range(n_classes))),
        features,
        directed=False,
        reading={"integer_labels": True},
    )
