"""Small generated sites whose labels only their linked tables can tell."""

import numpy as np
import pandas as pd

from graphwright import Graph

START, MONTH = pd.Timestamp("2024-01-01"), pd.Timedelta(days=30)


def labels_from(spent, task):
    """Labels that follow from what was spent, whose usual logarithm is 3."""
    if task == "regression":
        return np.log(spent)
    if task == "multilabel":
        return np.where(spent > 20, "large;", "small;") + np.where(spent > 40, "rare", "usual")
    return np.where(spent > 20, "large", "small")


def payments(seed, task="classification", accounts=40, months=6):
    """Return accounts, three payments by each in each month, and at each month's end a label from their amounts."""
    random = np.random.default_rng(seed)
    ids = np.array([f"A{seed}-{k}" for k in range(accounts)], object)
    payer, month = np.tile(np.arange(accounts), months), np.repeat(np.arange(months), accounts)
    spent, each = random.lognormal(3, 1, len(payer)), np.repeat(np.arange(len(payer)), 3)
    edges = {
        "source": ids[payer[each]],
        "target": ids[(payer[each] + random.integers(1, accounts, len(each))) % accounts],
        "amount": (spent[each] * random.lognormal(0, 0.05, len(each))).round(2),
        "channel": random.choice(["secretcard", "secretwire"], len(each)),
        "time": START + MONTH * (month[each] + random.uniform(0.05, 0.95, len(each))),
    }
    labels = {"id": ids[payer], "time": START + MONTH * (month + 1), "label": labels_from(spent, task)}
    nodes = pd.DataFrame({"id": ids, "age": random.normal(40, 10, accounts).round(1)})
    return nodes, pd.DataFrame(edges), pd.DataFrame(labels)


def from_payments(nodes, edges, labels, task="classification"):
    return Graph.from_tables(nodes, edges, labels=labels, time="time", task=task)


def timed(seed, task="classification", **sizes):
    return from_payments(*payments(seed, task, **sizes), task)


def with_edge_columns(seed, task="classification"):
    nodes, edges, labels = payments(seed, task, accounts=150, months=1)
    return Graph.from_tables(nodes, edges.drop(columns="time"), labels=labels.drop(columns="time"), task=task)


def plain(seed):
    nodes, edges, labels = payments(seed, accounts=150, months=1)
    pairs = edges[["source", "target"]].drop_duplicates()
    return Graph.from_tables(nodes, pairs, labels=labels.drop(columns="time"))


def shop(seed, task="classification", leak=False):
    nodes, edges, labels = payments(seed, task, accounts=150, months=1)
    customers = nodes.rename(columns={"id": "customer_id"}).assign(label=labels["label"])
    orders = edges[["source", "amount"]].rename(columns={"source": "customer_id"})
    if not leak:
        orders["amount"] *= np.random.default_rng(seed).lognormal(0, 0.5, len(orders))
    return Graph.from_tables({"customers": customers, "orders": orders}, table="customers", task=task)
