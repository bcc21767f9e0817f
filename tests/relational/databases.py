"""Databases built from DataFrames, and a small shop that has every kind of key."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from graphwright.graph.database import Database, Link, LinkedTable

DAY = 86400.0
START = 18_000 * DAY
END = START + 100 * DAY

SHOP_KEYS = {
    ("customers", "branch"): "branches",
    ("customers", "referrer"): "customers",
    ("orders", "customer"): "customers",
    ("orders", "product"): "products",
    ("transfers", "source"): "customers",
    ("transfers", "target"): "customers",
    ("memberships", "customer"): "customers",
    ("memberships", "club"): "clubs",
}
EDGE_KEYS = {("edges", "source"): "nodes", ("edges", "target"): "nodes"}

Frames = dict[str, pd.DataFrame]


def database_of(frames: Frames, keys: Mapping[tuple[str, str], str], main: str, clock="dates") -> Database:
    """A column named ``id`` is a table's key, and one named ``time`` is its time."""
    tables = {}
    for name, frame in frames.items():
        roles = ["id", "time", *(column for table, column in keys if table == name)]
        tables[name] = LinkedTable(
            frame.drop(columns=roles, errors="ignore").reset_index(drop=True),
            ids=frame["id"].to_numpy(object) if "id" in frame else None,
            times=frame["time"].to_numpy(float) if "time" in frame else None,
        )
    links = tuple(
        Link(table, column, parent, pd.Index(frames[parent]["id"]).get_indexer(frames[table][column]))
        for (table, column), parent in keys.items()
    )
    timed = any(table.times is not None for table in tables.values())
    return Database(tables, links, main, clock if timed else None)


def shop_frames(seed: int, n_orders: int = 1500, new_ids: str = "") -> Frames:
    """Times tie, some are blank, some keys dangle, and parents may be later than their children.

    Args:
        new_ids: Starts the ids of the timed parents, though not the keys that name them.
    """
    rng = np.random.default_rng(seed)

    def times(n: int) -> np.ndarray:
        return np.where(rng.random(n) < 0.02, np.inf, START + rng.integers(200, size=n) * DAY / 2)

    def ids(letter: str, n: int) -> list[str]:
        return [f"{letter}{number}" for number in range(n)]

    def references(letter: str, n_parents: int, n: int) -> list[str]:
        return [f"{letter}{number}" for number in (rng.random(n) ** 3 * (n_parents + 1)).astype(int)]

    def days(n: int) -> pd.Index:
        return pd.to_datetime(rng.integers(5000, 18_000, size=n), unit="D")

    customers = {"id": ids(new_ids + "c", 40), "time": times(40) - 50 * DAY, "born": days(40), "limit": rng.random(40)}
    customers |= {"branch": references("b", 4, 40), "referrer": references("c", 40, 40)}
    orders = {"customer": references("c", 40, n_orders), "product": references("p", 30, n_orders)}
    orders |= {"time": times(n_orders), "channel": rng.choice(["web", "shop", "phone"], n_orders)}
    orders |= {"amount": np.where(rng.random(n_orders) < 0.1, np.nan, rng.lognormal(3, 2, n_orders).round(2))}
    products = {"id": ids(new_ids + "p", 30), "time": times(30) - 30 * DAY, "price": rng.random(30)}
    products |= {"tags": [";".join(rng.choice(list("abcde"), 2)) for _ in range(30)]}
    products |= {"vector": rng.normal(size=(30, 3)).tolist()}
    transfers = {"source": references("c", 40, 400), "target": references("c", 40, 400), "time": times(400)}
    transfers |= {"value": rng.integers(-3, 9, 400), "urgent": rng.random(400) < 0.3, "due": days(400)}
    tables = {
        "customers": customers,
        "branches": {"id": ids("b", 4), "size": [3.0, 8.0, 2.0, 5.0]},
        "orders": orders,
        "products": products,
        "transfers": transfers,
        "memberships": {"customer": references("c", 40, 90), "club": references("k", 6, 90)},
        "clubs": {"id": ids("k", 6)},
    }
    return {name: pd.DataFrame(columns) for name, columns in tables.items()}


def shop(frames: Frames) -> Database:
    return database_of(frames, SHOP_KEYS, "customers")


def shop_examples(n: int = 200) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(1)
    return rng.integers(40, size=n), START + rng.integers(400, size=n) * DAY / 4


def graph(sources: list[int], targets: list[int], n_nodes: int, **columns) -> Database:
    """Return nodes without columns and their edges, whose times are numbers."""
    edges = pd.DataFrame({"source": map(str, sources), "target": map(str, targets), **columns})
    return database_of(
        {"nodes": pd.DataFrame({"id": map(str, range(n_nodes))}), "edges": edges}, EDGE_KEYS, "nodes", "numbers"
    )
