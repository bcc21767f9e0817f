"""A small fitted model for each task, kind of data and kind of member, with the tables that it was fitted to."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from linked.data import day, library, shop, transfers

from graphwright import Graph
from graphwright.estimator import NodeEstimator

RUNS = Path(__file__).parent.parent / "runs"
FRESH = 9999  # the id of a new node


@dataclass
class Case:
    """``key`` is the id column of the first table."""

    model: Any
    tables: dict[str, pd.DataFrame]
    key: str = "id"
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def main(self):
        return next(iter(self.tables))

    def graph(self, **changed):
        tables = self.tables | changed
        sources = (tables["nodes"], tables["edges"]) if "edges" in tables else (tables,)
        return Graph.from_tables(*sources, reading=self.model and self.model.reading_, **self.options)

    def values(self, graph, node, at=None):
        """Return what a pass over the whole graph gives for a node: its probabilities, or its number."""
        rows = pd.DataFrame({"id": [node]} | ({} if at is None else {"time": [at]}))
        predicted = self.model._predicted(graph, rows, None, False)
        target = predicted.model.target
        return (target.values if target.task == "regression" else target.probabilities)(predicted.values).ravel()

    def twin_of(self, node):
        """Return a new node with another's columns and rows, and the graph that has both."""
        own = self.tables[self.main]

        def is_node(column):
            return column.astype(str) == str(node)

        row = own[is_node(own[self.key])].assign(**{self.key: FRESH}).drop(columns=["label", "split"], errors="ignore")
        added = {}
        for name, table in list(self.tables.items())[1:]:
            keys = [x for x in ("source", "target", self.key) if x in table]
            rows = table[np.any([is_node(table[key]) for key in keys], axis=0)] if keys else table[:0]
            if len(rows):
                added[name] = rows.assign(**{key: rows[key].mask(is_node(rows[key]), FRESH) for key in keys})
                added[name] = added[name].drop(columns="order_id", errors="ignore")
        new = {"id": FRESH, "columns": row.drop(columns=self.key).to_dict("records")[0]}
        new |= {"edges": added["edges"].to_dict("records")} if "edges" in added else {"rows": added}
        grown = {name: pd.concat([self.tables[name], x], ignore_index=True) for name, x in added.items()}
        return new, self.graph(**grown, **{self.main: pd.concat([own, row], ignore_index=True)})


def stored(run, folder="tables", **options):
    files = (RUNS / "format-1" / folder / f"{name}.csv" for name in ("nodes", "edges"))
    nodes, edges = (pd.read_csv(file, dtype=object, keep_default_na=False) for file in files)
    return Case(NodeEstimator.load(RUNS / run, jobs=1), {"nodes": nodes, "edges": edges}, options=options)


def fitted(tables, key="id", labels=None, options=None, epochs=25, **estimator):
    if "architecture" in estimator:
        recipe = {"architecture": {"dropout": 0.0, "width": 16} | estimator["architecture"]}
        estimator["architecture"] = recipe | {"training": {"epochs": epochs, "learning_rate": 0.02}}
    case = Case(None, tables, key, (options or {}) | ({} if labels is None else {"labels": labels}))
    case.model = NodeEstimator(jobs=1, **estimator).fit(case.graph(), "split", log=lambda message: None)
    case.options = {}
    return case


def plain(label, nodes=200):
    """``label`` takes the nodes' column ``cause``, and its mean over each node's neighbours."""
    random = np.random.default_rng(0)
    edges = pd.DataFrame({"source": np.arange(nodes).repeat(2), "target": random.integers(0, nodes, 2 * nodes)})
    table = pd.DataFrame(random.normal(size=(nodes, 3)), columns=["a", "cause", "z"]).round(3)
    both = pd.concat([edges, edges.set_axis(["target", "source"], axis=1)]).drop_duplicates()
    nearby = table["cause"][both["source"]].groupby(both["target"].to_numpy()).mean()
    parts = np.array(["train", "train", "validation", "test"])[np.arange(nodes) % 4]
    table = table.assign(id=range(nodes), label=label(table["cause"], nearby), split=parts)
    return {"nodes": table, "edges": edges.drop_duplicates()}


def payments(count=500):
    """One table of events. A payment is flagged if its card's previous one was large."""
    random = np.random.default_rng(0)
    table = pd.DataFrame({"id": range(count), "card": [f"c{x}" for x in random.integers(0, 40, count)]})
    table = table.assign(amount=random.lognormal(3, 1, count).round(2), paid=day(np.arange(count) / 4))
    parts = np.array(["train"] * 3 + ["validation", "test"])[np.arange(count) * 5 // count]
    return {"payments": table.assign(label=table.groupby("card")["amount"].shift() > 30, split=parts)}


def shop_case(**estimator):
    tables, labels = shop(50)
    labels = labels[["customer_id", "time", "label", "split"]]
    return fitted(tables, "customer_id", labels, {"time": "ordered"}, **estimator)


def transfer_case(**estimator):
    return fitted(dict(zip(("nodes", "edges"), transfers(200), strict=True)), **estimator)


GINE, SAGE = {"operator": "gine"}, {"operator": "sage_mean"}
MAKERS = {
    "model": lambda: stored("format-1/model"),
    "ensemble": lambda: stored("format-1/ensemble"),
    "site": lambda: stored("format-1/federation/sites/1"),
    **{
        name: lambda name=name: stored(f"format-1/{name}", "typed-tables", directed=True)
        for name in ("typed-network", "typed-means", "typed-trees")
    },
    "ridges": lambda: stored("format-2/stacked", "typed-tables", directed=True),
    "numbers": lambda: fitted(
        plain(lambda own, nearby: 100 + 20 * own + 5 * nearby), options={"task": "regression"}, settings={"trials": 5}
    ),
    "sets": lambda: fitted(
        plain(lambda own, nearby: np.where(own > 0, "big;", "small;") + np.where(nearby > 0, "near", "far")),
        options={"task": "multilabel"},
        architecture={"layers": [SAGE], "positions": 8},
        epochs=60,
    ),
    "no columns": lambda: fitted(
        plain(lambda own, nearby: own > 0), options={"ignore": ["a", "cause", "z"]}, architecture={"layers": [SAGE]}
    ),
    "edge trees": lambda: transfer_case(method="lightgbm"),
    "edge network": lambda: transfer_case(architecture={"layers": [GINE], "direction": "apart", "tables": 1}),
    "table trees": lambda: fitted(library(120), "author_id", method="lightgbm"),
    "table network": lambda: fitted(
        library(120), "author_id", architecture={"layers": [SAGE] * 2, "tables": 1, "labels": "summary"}
    ),
    "table labels": lambda: fitted(library(120), "author_id", architecture={"layers": [], "labels": "summary"}),
    "timed trees": lambda: shop_case(method="lightgbm"),
    "timed network": lambda: shop_case(architecture={"layers": [GINE] * 2, "tables": 1, "labels": "summary"}),
    "events": lambda: fitted(
        payments(), options={"time": "paid", "links": ["card"], "label_delay": "2d"}, method="lightgbm"
    ),
}


@cache
def case_of(name):
    return MAKERS[name]()


@cache
def scorer_of(name):
    case = case_of(name)
    return case.model.scorer(case.graph())
