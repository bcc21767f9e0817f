"""Single nodes: the scorer's speed, the faithfulness of explanations, and the server's latency and memory.

python -m benchmarks.online speed planted real hubs linked server
"""

import argparse
import http.client
import json
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
import scipy.sparse
from scipy.sparse.csgraph import dijkstra

from benchmarks import results
from graphwright import Graph, NodeClassifier
from graphwright.readers.synthetic import planted_classes
from graphwright.readers.synthetic_payments import dated_payments

LARGE = 200_000
REAL = {"cora": 40, "actor": 12, "minesweeper": 8}  # with the trials of each search
_TRIALS, _NODES = 12, 30
_CLIENTS, _REQUESTS = 4, 20_000


def _fitted(graph: Graph, split: Any = "0.6/0.2/0.2", trials: int = _TRIALS) -> NodeClassifier:
    return NodeClassifier(jobs=1, settings={"trials": trials}).fit(graph, split, log=lambda message: None)


def _timed(call: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[Any, float]:
    """Return a call's result and the seconds of processor time that it took."""
    began = time.process_time()
    return call(*arguments, **keywords), time.process_time() - began


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")


def _summary(**samples: list[float]) -> dict[str, float]:
    parts = {"median": np.median, "most": np.max}
    return {f"{name}_{part}": _rounded(of(x)) for name, x in samples.items() for part, of in parts.items()}


@cache
def _large() -> tuple[NodeClassifier, Graph]:
    """The model is fitted to a small graph of the same kind, since its size decides the time to predict."""
    model = NodeClassifier(jobs=1, settings={"trials": _TRIALS, "labels": False})
    return model.fit(planted_classes(2000, 0.7, 0), log=lambda message: None), planted_classes(LARGE, 0.7, 0, 1)


def _as_new(graph: Graph, row: int) -> dict[str, Any]:
    own = graph.edges[:, (graph.edges == row).any(0) & (graph.edges[0] != graph.edges[1])]
    edges = [{"source": graph.ids[source], "target": graph.ids[target]} for source, target in own.T]
    return {"id": graph.ids[row], "columns": graph.features[row].tolist(), "edges": edges}


def _far_apart(graph: Graph) -> np.ndarray:
    """Return some nodes with more than five steps between any two."""
    links = scipy.sparse.csr_array((np.ones(graph.n_edges), graph.edges), (graph.n_nodes,) * 2)
    is_free, rows = np.ones(graph.n_nodes, bool), []
    for _ in range(_NODES):
        rows.append(is_free.argmax())
        is_free &= np.isinf(dijkstra(links, directed=False, indices=rows[-1], unweighted=True, limit=5))
    return np.array(rows)


def speed() -> dict[str, Any]:
    model, graph = _large()
    model.predict_proba(graph.subgraph(np.arange(LARGE // 4)))  # compiles the kernels
    whole, whole_seconds = _timed(model.predict_proba, graph)
    scorer, preparing = _timed(model.scorer, graph)
    rows = np.random.default_rng(0).choice(LARGE, 5000)
    found, seconds = _timed(lambda: np.vstack([scorer.predict_proba([node]) for node in graph.ids[rows]]))
    explaining = [_timed(scorer.explain, node)[1] for node in graph.ids[rows[:8]]]

    # Nodes that are far from each other are taken out, and each then comes back as a new one.
    taken = _far_apart(graph)
    smaller = model.scorer(graph.subgraph(~np.isin(np.arange(LARGE), taken)))
    new = [_timed(smaller.predict_proba, [_as_new(graph, row)]) for row in taken]
    errors = [np.abs(values[0] - whole[row]).max() for (values, _), row in zip(new, taken, strict=True)]
    return {
        "members": len(model.result_["members"]),
        "whole_pass": round(whole_seconds, 2),
        "preparing": round(preparing, 2),
        "look_up": _rounded(seconds / len(rows)),
        "look_up_error": float(np.abs(found - whole[rows]).max()),
        **_summary(new_node=[seconds for _, seconds in new], new_node_error=errors, explaining=explaining),
    }


def _planted_graph(cause: str, n_nodes: int = 1200) -> tuple[Graph, dict[str, str | None]]:
    """Return a graph in which one cause marks some nodes, and for each of those the neighbour that is to blame."""
    random = np.random.default_rng(0)
    nodes = pd.DataFrame(random.normal(size=(n_nodes, 10)), columns=[f"x{k}" for k in range(10)])
    edges = pd.DataFrame({"source": np.arange(n_nodes).repeat(3), "target": random.integers(0, n_nodes, 3 * n_nodes)})
    nodes["x3"] = is_marked = random.random(n_nodes) < 0.06
    both = pd.concat([edges, edges.set_axis(["target", "source"], axis=1)]).drop_duplicates().query("source != target")
    blamed = both[is_marked[both["source"]]]
    if cause == "column":
        nodes["x3"] = random.normal(size=n_nodes)
        label, causes = nodes["x3"] > 0.7, dict.fromkeys(np.flatnonzero(nodes["x3"] > 0.7).astype(str).tolist())
    else:
        label = np.isin(np.arange(n_nodes), blamed["target"])
        causes = dict(blamed.drop_duplicates("target", keep=False)[["target", "source"]].astype(str).to_numpy())
    return Graph.from_tables(nodes.assign(id=range(n_nodes), label=label), edges, directed=False), causes


def planted(cause: str) -> dict[str, Any]:
    graph, causes = _planted_graph(cause)
    scorer, nodes = _fitted(graph).scorer(graph), list(causes)[-40:]
    found = [_timed(scorer.explain, node, outcome="True") for node in nodes]
    firsts = {"column_first": sum(x.features[0]["name"] == "x3" for x, _ in found)}
    if cause == "neighbour":
        firsts["neighbour_first"] = sum(x.neighbours[0]["id"] == causes[x.id] for x, _ in found)
    return {"nodes": len(nodes), **firsts, **_summary(explaining=[seconds for _, seconds in found])}


def _removal(model: NodeClassifier, graph: Graph, rows: np.ndarray) -> dict[str, Any]:
    """Remove a node's links to its top neighbour, or to a random one, and predict on the whole graph again."""
    scorer, random, found = model.scorer(graph), np.random.default_rng(0), []

    def fall(row: int, others: np.ndarray, outcome: str, value: float) -> float:
        kept = ~((graph.edges == row).any(0) & np.isin(graph.edges, others).any(0))
        smaller = replace(graph, edges=graph.edges[:, kept])
        return value - model.predict_proba(smaller)[row, graph.classes.index(outcome)]

    for row in rows:
        own, seconds = _timed(scorer.explain, graph.ids[row])
        others = np.setdiff1d(graph.edges[:, (graph.edges == row).any(0)], row)
        top = pd.Index(graph.ids).get_indexer([x["id"] for x in own.neighbours[:1]])
        falls = [fall(row, chosen, own.outcome, own.value) for chosen in (top, random.choice(others, 1))]
        found.append([*falls, own.neighbours[0]["effect"], seconds, bool(own.notes)])
    top, other, claimed, seconds, noted = np.array(found).T
    return {
        "nodes": len(rows),
        "members": len(model.result_["members"]),
        "top": _rounded(np.abs(top).mean()),
        "random": _rounded(np.abs(other).mean()),
        "error": _rounded(np.abs(claimed - top).mean()),
        "same_sign": int((np.sign(claimed) == np.sign(top)).sum()),
        "noted": int(noted.sum()),
        **_summary(explaining=seconds),
    }


@cache
def _real(name: str) -> tuple[NodeClassifier, Graph, np.ndarray]:
    graph = Graph.load(name)
    pairs = np.unique(np.sort(graph.edges, axis=0), axis=1)
    return (
        _fitted(graph, 0, REAL[name]),
        graph,
        np.bincount(pairs[:, pairs[0] != pairs[1]].ravel(), minlength=graph.n_nodes),
    )


def real(name: str) -> dict[str, Any]:
    model, graph, degrees = _real(name)
    candidates = np.flatnonzero(graph.splits[2][0] & (degrees >= 3))
    return _removal(model, graph, np.random.default_rng(0).choice(candidates, 20, replace=False))


def hubs(name: str) -> dict[str, Any]:
    model, graph, degrees = _real(name)
    rows = np.argsort(-degrees)[:5]
    return _removal(model, graph, rows) | {"degrees": degrees[rows].tolist()}


def linked() -> dict[str, Any]:
    """Dated payments. Every prediction is at the time of the latest labels."""
    accounts, payments, labels = dated_payments(1500, 6)
    graph = Graph.from_tables(accounts, payments, labels=labels, time="time")
    model = _fitted(graph, None, trials=4)
    scorer, at, nodes = model.scorer(graph), labels["time"].max(), graph.ids[:: graph.n_nodes // 10]
    scorer.explain(nodes[0], at=at)  # builds the indexes
    seconds: dict[str, list[float]] = {"at_a_time": [], "explaining": [], "new_node": []}
    effects, errors = [], []
    for node in nodes:
        seconds["at_a_time"].append(_timed(scorer.predict_proba, [node], at=at)[1])
        own, explaining = _timed(scorer.explain, node, at=at)
        seconds["explaining"].append(explaining)
        is_own = (payments[["source", "target"]] == node).any(axis=1)
        kept = ~(is_own & (payments[["source", "target"]] == own.neighbours[0]["id"]).any(axis=1))
        without = Graph.from_tables(accounts, payments[kept], reading=model.reading_)
        values = model.predict_proba(without, rows=pd.DataFrame({"id": [node], "time": [at]}))
        effects.append([own.value - values[0, graph.classes.index(own.outcome)], own.neighbours[0]["effect"]])

        columns = accounts.set_index("id").loc[node].to_dict()
        twin = payments[is_own].replace({"source": {node: "new"}, "target": {node: "new"}})
        new = {"id": "new", "columns": columns, "edges": twin.to_dict("records")}
        values, predicting = _timed(scorer.predict_proba, [new], at=at)
        seconds["new_node"].append(predicting)
        tables = pd.concat([accounts, pd.DataFrame([{"id": "new", **columns}])]), pd.concat([payments, twin])
        grown = Graph.from_tables(*tables, reading=model.reading_)
        errors.append(
            np.abs(values - model.predict_proba(grown, rows=pd.DataFrame({"id": ["new"], "time": [at]}))).max()
        )
    top, claimed = np.array(effects).T
    found = {"nodes": len(nodes), "rows": len(payments), "top": _rounded(np.abs(top).mean())}
    return found | {"error": _rounded(np.abs(claimed - top).mean()), **_summary(**seconds, new_node_error=errors)}


def server() -> dict[str, Any]:
    """The clients share the machine with the server, and times are those on the wall."""
    model, graph = _large()
    with tempfile.TemporaryDirectory() as name:
        run, file = Path(name) / "run", Path(name) / "graph.npz"
        model.save(run)
        np.savez(file, node_features=graph.features, edges=graph.edges.T, node_labels=graph.labels)
        command = [sys.executable, "-m", "graphwright", "serve", run, file, "--port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                line = next(line for line in process.stderr if line.startswith("Serving"))
                return _load(int(re.search(r":(\d+) ", line)[1]), psutil.Process(process.pid), graph.ids)
            finally:
                process.send_signal(signal.SIGINT)


def _load(port: int, process: psutil.Process, ids: np.ndarray) -> dict[str, Any]:
    def client(nodes: np.ndarray) -> list[float]:
        connection, seconds = http.client.HTTPConnection("127.0.0.1", port), []
        for node in nodes:
            began = time.perf_counter()
            connection.request("POST", "/predict", json.dumps({"ids": [node]}), {"Content-Type": "application/json"})
            assert json.load(connection.getresponse())["predictions"][0]["id"] == node
            seconds.append(time.perf_counter() - began)
        connection.close()
        return seconds

    seconds, memory = [], []
    with ThreadPoolExecutor(_CLIENTS) as clients:
        for tenth in np.random.default_rng(0).choice(ids, (10, _CLIENTS, _REQUESTS // (10 * _CLIENTS))):
            seconds += clients.map(client, tenth)
            memory.append(round(process.memory_info().rss / 2**20, 1))
    median, slow = np.quantile(seconds, [0.5, 0.99]).round(4).tolist()
    return {"requests": _REQUESTS, "clients": _CLIENTS, "median": median, "percentile_99": slow, "mib": memory}


def main() -> None:
    parts: dict[str, Callable[[], dict[str, Any]]] = {"speed": speed, "server": server, "linked": linked}
    parts |= {f"planted/{x}": lambda x=x: planted(x) for x in ("column", "neighbour")}
    parts |= {f"real/{x}": lambda x=x: real(x) for x in REAL}
    parts |= {f"hubs/{x}": lambda x=x: hubs(x) for x in ("cora", "actor")}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", help="Parts such as speed, real or real/cora.")
    names = parser.parse_args().names
    for key, measure in parts.items():
        if key in names or key.split("/")[0] in names:
            results.add("online", key, found := measure())
            print(key, found, flush=True)


if __name__ == "__main__":
    main()
