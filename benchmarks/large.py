"""Generated graphs for the benchmarks of scale."""

from pathlib import Path

import numpy as np
import pandas as pd

CLASSES, FEATURES = 5, 64
FOLDER = Path("runs/benchmarks/large")


def heterophilic(n_nodes: int, edges_per_node: int = 10, width: int = FEATURES) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the tables of a directed graph with a tenth of its nodes labelled.

    Half of the edges lead to the next class and the rest anywhere. Targets are drawn by a power law, which makes
    hubs: among a million nodes, the largest has about 30,000 edges.
    """
    random, n_edges = np.random.default_rng(0), n_nodes * edges_per_node
    labels = np.arange(n_nodes) % CLASSES
    features = random.standard_normal((n_nodes, width), np.float32)
    features += 0.12 * random.standard_normal((CLASSES, width), np.float32)[labels]
    sources = random.integers(0, n_nodes, n_edges)
    classes = np.where(random.random(n_edges) < 0.5, sources + 1, random.integers(0, CLASSES, n_edges)) % CLASSES
    targets = (random.random(n_edges) ** 3 * (n_nodes // CLASSES)).astype(np.int64) * CLASSES + classes
    ids = random.permutation(n_nodes)
    nodes = pd.DataFrame(features, columns=[f"x{k}" for k in range(width)])
    nodes = nodes.assign(id=ids, label=np.where(random.random(n_nodes) < 0.1, labels.astype(str), ""))
    return nodes.sort_values("id"), pd.DataFrame({"source": ids[sources], "target": ids[targets]})


def star(leaves: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    nodes, _ = heterophilic(leaves + 1, 0)
    return nodes, pd.DataFrame({"source": np.arange(1, leaves + 1), "target": 0})


def written(name: str) -> Path:
    """Return the folder of a graph's Parquet files: ``star``, ``dense``, ``ten_million``, or a number of nodes."""
    folder = FOLDER / name
    if not (folder / "edges.parquet").exists():
        makers = {
            "star": lambda: star(100_000),
            "dense": lambda: heterophilic(20_000, 100),
            "ten_million": lambda: heterophilic(10_000_000, 5, 32),
        }
        folder.mkdir(parents=True, exist_ok=True)
        nodes, edges = makers[name]() if name in makers else heterophilic(int(name))
        nodes.to_parquet(folder / "nodes.parquet", index=False)
        edges.to_parquet(folder / "edges.parquet", index=False)
    return folder
