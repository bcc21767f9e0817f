"""Generated payments with dates and rare fraud. None of this is real data."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from graphwright.tables.times import DAY

_START = np.datetime64("2024-01-01T00:00:00")
_HORIZON, _HISTORY = 30, 60  # the days that a label looks ahead, and those of payments before the first label


class DatedPayments(NamedTuple):
    """The tables ``nodes``, ``edges`` and ``labels``."""

    accounts: pd.DataFrame
    payments: pd.DataFrame
    labels: pd.DataFrame


def dated_payments(accounts: int = 3000, periods: int = 10, seed: int = 0) -> DatedPayments:
    """Return made-up accounts, their payments, and every 30 days whether each commits fraud in the next 30.

    An account's own columns say little. In the weeks before most frauds, it tries small payments at unusual partners,
    and it deals with mules, who also serve the other fraudsters. Honest accounts do each of these now and then, and
    some frauds come without warning.
    """
    random = np.random.default_rng(seed)
    days = _HISTORY + periods * _HORIZON
    role = random.choice(["customer", "merchant", "mule"], accounts, p=[0.9, 0.07, 0.03])
    everyone, merchants, mules = (np.flatnonzero(mask) for mask in (role != "", role == "merchant", role == "mule"))
    merchants, mules = (rows if len(rows) else everyone for rows in (merchants, mules))
    age_days = random.lognormal(6.6 - 1.2 * (role == "mule"), 0.8).round() + 1
    activity, usual_amount = random.gamma(4, 0.25, accounts), random.lognormal(3.7, 0.5, accounts)

    def events(each_month: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        actors = np.repeat(everyone, random.poisson(each_month * days / _HORIZON))
        return actors, random.uniform(0, days, len(actors))

    def before(actors: np.ndarray, day: np.ndarray, each: float) -> tuple[np.ndarray, np.ndarray]:
        counts = random.poisson(each, len(actors))
        return np.repeat(actors, counts), np.repeat(day, counts) - random.uniform(5, 50, counts.sum())

    def paying(payers: np.ndarray, day: np.ndarray, payees: np.ndarray, scale: float) -> pd.DataFrame:
        amounts = scale * usual_amount[payers] * random.lognormal(0, 0.7, len(payers))
        return pd.DataFrame(
            {"source": payers, "target": random.choice(payees, len(payers)), "amount": amounts, "day": day}
        )

    risk = (age_days / 700) ** -0.3 * np.where(role == "merchant", 0.3, 1)
    fraudsters, fraud_days = events(0.035 * risk / risk.mean())
    prepared = random.random(len(fraudsters)) < 0.85
    signs = fraudsters[prepared], fraud_days[prepared]
    flows = [
        paying(*events(1.6 * activity), merchants, 1),
        paying(*events(0.8 * activity), everyone, 2),
        paying(*before(*signs, 4), everyone, 0.06),
        paying(*before(*signs, 2.5), mules, 2),
        paying(*before(*events(np.full(accounts, 0.03)), 4), everyone, 0.06),
        paying(fraudsters, fraud_days, mules, 12),
    ]
    payments = pd.concat(flows).query("source != target and day >= 0").sort_values("day", ignore_index=True)

    ids = np.array([f"ACC-{number:05d}" for number in range(1, accounts + 1)], object)
    is_fraud = np.zeros((periods, accounts), bool)
    period = np.ceil((fraud_days - _HISTORY) / _HORIZON).astype(int) - 1
    is_fraud[period[period >= 0], fraudsters[period >= 0]] = True
    cut_offs = _START.astype("datetime64[D]") + _HISTORY + _HORIZON * np.arange(periods)
    nodes = {
        "id": ids,
        "kind": np.where(role == "merchant", "business", "personal"),
        "region": random.choice(["north", "east", "south", "west"], accounts),
        "age_days": age_days.astype(int),
    }
    edges = {
        "source": ids[payments["source"]],
        "target": ids[payments["target"]],
        "amount": payments["amount"].round(2).clip(0.01),
        "time": _START + (payments["day"].to_numpy() * DAY).astype(np.int64),
    }
    labels = {
        "id": np.tile(ids, periods),
        "time": np.repeat(cut_offs, accounts),
        "label": np.where(is_fraud.ravel(), "fraud", "honest"),
    }
    return DatedPayments(pd.DataFrame(nodes), pd.DataFrame(edges), pd.DataFrame(labels))
