"""What a site gains by joining: `federate` beside `fit` at each site alone, and on all sites' data in one place.

python -m benchmarks.joining FOLDER [SETTING...] [--seeds 0 1 2]

Finished runs are skipped.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import results
from benchmarks.federation import prepare
from benchmarks.graphs import TWITCH, load, with_parts
from graphwright import FederatedClassifier, Graph, NodeClassifier
from graphwright.readers.synthetic import planted_classes
from graphwright.targets.formulas import curve, roc_auc

SECONDS = {"twitch-split": 100, "twitch-few": 100, "cora-3": 60, "cora-10": 60, "citeseer-3": 60, "citeseer-10": 60}
EPSILONS = (1, 4, 8)
PROTECTED = {"secure": {"secure": True}} | {f"epsilon={x}": {"epsilon": x} for x in EPSILONS}  # ways, for twitch-few
# FedAvg's nine networks with every round, no time limit, and as little else as the settings allow.
_FEDAVG = {"baselines": "fedavg", "patience": 100, "warm_start": False, "iterations": 0, "fine_tune": 0}


class Federation:
    """One setting's sites, each with its split, and the ways of training on them."""

    def __init__(self, folder: Path, setting: str, seed: int) -> None:
        self._seconds, self._seed = SECONDS[setting], seed
        if setting.startswith("twitch"):
            self._metric, self._layout, self._settings = "roc_auc", {}, {}
            self.sites = self._given = {name: _twitch(folder, name, setting.partition("-")[2]) for name in TWITCH}
        else:
            self._metric = "accuracy"
            self._given, _, self._layout, self._settings = prepare(setting, seed)
            parts, _ = self._federated(None, {})._cut(self._given, 0)
            self.sites = {name: with_parts(x, y.train, y.validation, y.test) for name, (x, y) in parts.items()}

    def _federated(self, seconds: float | None, settings: dict, **protection: Any) -> FederatedClassifier:
        options = {**protection, "time_limit": seconds, "metric": self._metric, "seed": self._seed, "jobs": 1}
        return FederatedClassifier("evolution", **options, **self._layout, settings=self._settings | settings)

    def _fit(self, graph: Graph, seconds: float) -> NodeClassifier:
        return NodeClassifier(time_limit=seconds, metric=self._metric, seed=self._seed, jobs=1).fit(graph, 0)

    def _percent(self, scores: dict, part: str = "test") -> float | None:
        return scores.get(part) and round(100 * scores[part][self._metric], 2)

    def _figures(self, result: dict, scores_of: Callable[[dict], dict]) -> dict:
        sites = result["sites"].values()
        return {
            "sites": [self._percent(scores_of(site)) for site in sites],
            "nodes": [site["nodes"]["test"] for site in sites],
            "whole_graph": self._percent(scores_of(result), "whole_graph"),
        }

    def together(self, **protection: Any) -> dict:
        result = self._federated(self._seconds, {}, **protection).fit(self._given, 0).result_
        weights: dict[str, float] = {}
        for network in result["chosen"]:
            weights[network["origin"]] = round(weights.get(network["origin"], 0) + network["weight"], 3)
        return self._figures(result, lambda x: x["scores"]) | {
            "own_search": self._figures(result, lambda x: x["baselines"]["local"])["sites"],
            "local_weights": [round(site["local_weight"], 3) for site in result["sites"].values()],
            "weights": weights,
            "candidates": result["candidates"],
            "seconds": round(result["seconds"]["total"], 1),
            "notes": result["notes"],
        }

    def fedavg(self) -> dict:
        return self._figures(
            self._federated(None, _FEDAVG).fit(self._given, 0).result_, lambda x: x["baselines"]["fedavg"]
        )

    def alone(self) -> dict:
        found = [self._fit(graph, self._seconds / len(self.sites)).result_ for graph in self.sites.values()]
        return {"sites": [self._percent(x["scores"]) for x in found], "nodes": [x["nodes"]["test"] for x in found]}

    def pooled(self) -> dict:
        """Fit the sites' graphs side by side, with a column that names the site. For two classes and ROC AUC."""
        graphs = list(self.sites.values())
        starts = np.cumsum([0, *(graph.n_nodes for graph in graphs)])
        union = replace(
            graphs[0],
            ids=np.array([f"{name} {x}" for name, graph in self.sites.items() for x in graph.ids], object),
            features=pd.concat([x.features.assign(site=name) for name, x in self.sites.items()], ignore_index=True),
            labels=np.concatenate([graph.labels for graph in graphs]),
            edges=np.hstack([graph.edges + start for graph, start in zip(graphs, starts, strict=False)]),
            splits=tuple(np.hstack([graph.splits[k] for graph in graphs]) for k in range(3)),
        )
        assert all(graph.classes == union.classes for graph in graphs)
        probabilities = np.split(self._fit(union, self._seconds).predict_proba(union)[:, 1], starts[1:-1])
        tests = [graph.splits[2][0] for graph in graphs]
        curves = [
            curve(x.labels[test] == 1, own[test]) for x, own, test in zip(graphs, probabilities, tests, strict=True)
        ]
        scores = [round(100 * roc_auc(hits, misses), 2) for _, hits, misses in curves]
        return {"sites": scores, "nodes": [int(test.sum()) for test in tests]}


def _twitch(folder: Path, name: str, column: str) -> Graph:
    parts = pd.read_csv(folder / "tables" / name.replace("_", "/") / "nodes.csv", usecols=["id", column], dtype=str)
    graph = load(folder, name)
    parts = parts.set_index("id")[column].loc[graph.ids].to_numpy()
    return with_parts(graph, *(np.flatnonzero(parts == part) for part in ("train", "validation", "test")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("settings", nargs="*", default=list(SECONDS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--ways", nargs="+", default=["together", "alone", "pooled", "fedavg", *PROTECTED])
    arguments = parser.parse_args()
    NodeClassifier(jobs=1, settings={"trials": 8}).fit(planted_classes(200, 0.8, 0, 0))  # no way pays for the imports
    for seed in arguments.seeds:
        for setting in arguments.settings:
            federation = Federation(arguments.folder, setting, seed)
            for way in arguments.ways:
                applies = way != ("fedavg" if setting.startswith("twitch") else "pooled")
                applies &= way not in PROTECTED or setting == "twitch-few"
                if applies and (key := f"{setting} {way} seed={seed}") not in results.read("joining"):
                    found = federation.together(**PROTECTED[way]) if way in PROTECTED else getattr(federation, way)()
                    results.add("joining", key, found)
                    print(key, flush=True)


if __name__ == "__main__":
    main()
