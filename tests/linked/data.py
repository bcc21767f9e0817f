"""Generated tables with a known cause for each label."""

import numpy as np
import pandas as pd

from graphwright import Graph

START = pd.Timestamp("2024-01-01")
PERIODS = 8


def day(number):
    return START + pd.to_timedelta(number, "D")


def shop(customers=120, seed=0):
    """A customer is labelled by how many toys they ordered in the 30 days before: a column two keys away."""
    random = np.random.default_rng(seed)
    products = pd.DataFrame({"product_id": range(40), "kind": ["toy", "book", "food", "tool"] * 10})
    count = customers * PERIODS * 3
    orders = pd.DataFrame(
        {
            "order_id": range(count),
            "customer_id": random.integers(0, customers, count),
            "product_id": random.integers(0, 40, count),
            "amount": random.lognormal(3, 1, count).round(2),
            "ordered": day(random.uniform(0, 30 * PERIODS, count)).round("s"),
        }
    )
    toys = orders[orders["product_id"] % 4 == 0]
    counts = np.zeros((PERIODS, customers), int)
    np.add.at(counts, ((toys["ordered"] - START).dt.days // 30, toys["customer_id"]), 1)
    labels = pd.DataFrame(
        {
            "customer_id": np.tile(range(customers), PERIODS),
            "time": day(30 * np.repeat(range(1, PERIODS + 1), customers)),
            "label": np.where(counts.ravel() > 0, "plays", "works"),
            "toys": counts.ravel() + 0.1 * random.normal(size=counts.size),
            "split": np.repeat(["train"] * 4 + ["validation"] * 2 + ["test"] * 2, customers),
        }
    )
    people = pd.DataFrame({"customer_id": range(customers), "age": random.integers(18, 80, customers)})
    return {"customers": people, "orders": orders, "products": products}, labels


def timed(tables, labels, label="label", **options):
    labels = labels[["customer_id", "time", label, "split"]]
    return Graph.from_tables(tables, labels=labels, label=label, time="ordered", **options)


def library(authors=240, seed=0):
    """An author's field is that of the venues of their papers. Nothing but known labels tells a venue's field."""
    random = np.random.default_rng(seed)
    field = np.arange(authors) % 3
    writers = np.repeat(np.arange(authors), 3)
    venues = 3 * random.integers(0, 15, len(writers)) + field[writers]
    return {
        "authors": pd.DataFrame(
            {
                "author_id": range(authors),
                "label": np.array(["art", "law", "maths"])[field],
                "split": np.array(["train", "train", "validation", "test"])[np.arange(authors) // 3 % 4],
            }
        ),
        "papers": pd.DataFrame(
            {"paper_id": range(len(writers)), "pages": random.integers(4, 30, len(writers)), "venue_id": venues}
        ),
        "venues": pd.DataFrame({"venue_id": range(45)}),
        "authorships": pd.DataFrame({"author_id": writers, "paper_id": range(len(writers))}),
    }


def transfers(accounts=400, seed=0, sign="amount"):
    """Every account pays four others. A flagged one pays larger amounts, or pays each of them several times."""
    random = np.random.default_rng(seed)
    flagged = np.arange(accounts) % 3 == 0
    sources = np.repeat(np.arange(accounts), 4)
    edges = pd.DataFrame({"source": sources, "target": (sources + np.tile([1, 7, 20, 53], accounts)) % accounts})
    edges["target"] = random.permutation(accounts)[edges["target"]]
    if sign == "amount":
        edges["amount"] = random.lognormal(3 + 1.2 * flagged[sources], 1)
    else:
        edges = edges.loc[edges.index.repeat(1 + random.poisson(0.3 + 1.2 * flagged[sources]))]
    parts = np.array(["train", "train", "validation", "test"])[np.arange(accounts) % 4]
    nodes = pd.DataFrame(
        {"id": range(accounts), "noise": random.normal(size=accounts), "label": flagged, "split": parts}
    )
    return nodes, edges
