"""Large graphs: whole runs, the cost of each phase, mini-batches against full ones, and parallel trials.

python -m benchmarks.scale [million] [ten_million] [star] [dense] [phases] [batches] [workers]

Graphs are generated under runs/benchmarks/large. Finished parts are skipped.
"""

import json
import multiprocessing
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress

import numpy as np
import pandas as pd
import psutil
import scipy.sparse
from sklearn.linear_model import LogisticRegression

from benchmarks import results
from benchmarks.large import written
from graphwright import Graph, NodeClassifier
from graphwright.features.encoding import Encoder
from graphwright.graph.splits import make_split
from graphwright.graph.store import GraphStore
from graphwright.kernels.threads import cores
from graphwright.nn.inputs import Inputs
from graphwright.nn.layerwise import outputs_for
from graphwright.nn.network import Network
from graphwright.search.fixed import fixed_architecture
from graphwright.search.settings import FixedSettings
from graphwright.targets.classes import fit_classes
from graphwright.training.config import TrainConfig
from graphwright.training.networks import step
from graphwright.training.task import Task


@contextmanager
def measured(process: psutil.Process) -> Iterator[dict]:
    """Yield a dict that ends up with the seconds, and the peak resident memory of a process with its children."""
    found, done, start = {"peak_mib": 0}, threading.Event(), time.monotonic()

    def watch() -> None:
        while True:
            with suppress(psutil.Error):
                resident = sum(each.memory_info().rss for each in (process, *process.children(recursive=True)))
                found["peak_mib"] = max(found["peak_mib"], resident >> 20)
            if done.wait(0.05):
                return

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    yield found
    found["seconds"] = round(time.monotonic() - start, 3)
    done.set()
    watcher.join()


def logistic_regression(name: str) -> float:
    """Return the test accuracy on own, incoming-mean and outgoing-mean features, on the split of the run."""
    graph = Graph.load(written(name))
    parts = pd.read_csv(written(name) / "run" / "split.csv", usecols=["split"], dtype="category")["split"]
    x, edges = Encoder.fit(graph).transform(graph), graph.edges[:, graph.edges[0] != graph.edges[1]]

    def table(rows: np.ndarray) -> np.ndarray:
        """Only the edges of these rows are put in a matrix, so that the largest graph fits in memory."""
        position, means = np.full(graph.n_nodes, -1, np.int32), []
        position[rows] = np.arange(len(rows))
        for others, ends in (edges, edges[::-1]):
            kept = position[ends] >= 0
            entries = np.ones(kept.sum()), (position[ends[kept]], others[kept])
            linked = scipy.sparse.csr_array(entries, (len(rows), graph.n_nodes)) > 0
            means.append(linked.astype(np.float32) @ x / linked.sum(1).clip(1)[:, None].astype(np.float32))
        return np.hstack([x[rows], *means])

    train, test = (np.flatnonzero(parts == part) for part in ("train", "test"))
    model = LogisticRegression(max_iter=500).fit(table(train), graph.labels[train])
    return model.score(table(test), graph.labels[test])


def whole_run(name: str, seconds: int, gib: int = 8, jobs: int | None = None) -> dict:
    command = [sys.executable, "-m", "graphwright", "fit", written(name), "--out", written(name) / "run", "--overwrite"]
    command += ["--time-limit", str(seconds), "--memory-limit", str(gib), "--json"]
    command += ["--jobs", str(jobs)] if jobs else []
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child, measured(psutil.Process(child.pid)) as found:
        if jobs:  # or Arrow would still read the files on every core
            psutil.Process(child.pid).cpu_affinity(psutil.Process().cpu_affinity()[:jobs])
        result = json.loads(child.communicate()[0])
    return found | {
        "time_limit": seconds,
        "trials": result["trials"],
        "leader": result["architecture"],
        "accuracy": round(100 * result["scores"]["test"]["accuracy"], 2),
        "logistic_regression": round(100 * logistic_regression(name), 2),
    }


def phases(name: str) -> dict:
    """An epoch is a pass over the training labels by a two-layer GraphSAGE, in batches of 1,024."""
    found, process = {}, psutil.Process()
    for folder in (written("1000"), written(name)):  # the first only loads the libraries and the kernels
        with cores(None):
            with measured(process) as found["loading"]:
                graph = Graph.load(folder)
                inputs = Inputs(GraphStore.of(Encoder.fit(graph).transform(graph), graph))
            with measured(process) as found["hop_sets"]:
                for hop in (1, 2):
                    inputs.neighbourhood(hop, "undirected", 32, False)
            split = make_split(graph, None, 0)
            target, metric = fit_classes(graph, split, "accuracy")
            parts = (target.encode(graph).take(rows) for rows in (split.train, split.validation))
            task = Task(inputs, target, metric, *parts, batch=1024)
            network = Network(fixed_architecture("sage", FixedSettings(scaling="as-given")), inputs.n_features, 5)
            optimiser = TrainConfig().build(network.parameters())
            with measured(process) as found["epoch"]:
                for _ in range(-(-len(split.train) // 1024)):
                    step(network, optimiser, task, task.train)
            with measured(process) as found["prediction"]:
                outputs_for(network.eval(), inputs, None)
    return found


def in_a_new_process(name: str) -> dict:
    written(name), written("1000")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(phases, name).result()


def batches() -> dict:
    """GraphSAGE on Pubmed's first three splits."""
    graph, found = Graph.load("pubmed"), {}
    for name, batch in {"full": None, "mini": 1024}.items():
        settings = {"batch": batch, "scaling": "unit-length", "patience": 50}
        models = [NodeClassifier("sage", seed=k, settings=settings).fit(graph, k) for k in range(3)]
        found[name] = round(100 * statistics.mean(x.result_["scores"]["test"]["accuracy"] for x in models), 2)
    return found


def workers() -> dict:
    """The same 120 trials on Cora by one and by two single-thread workers, the second one's start included."""
    graph, found = Graph.load("cora"), {}
    NodeClassifier(jobs=1, settings={"trials": 24}).fit(graph, 0)  # loads the kernels
    for jobs in (1, 2):
        found[f"seconds_{jobs}"] = (
            NodeClassifier(jobs=jobs, settings={"trials": 120}).fit(graph, 0).result_["seconds"]["search"]
        )
    return found | {"ratio": round(found["seconds_1"] / found["seconds_2"], 2)}


PARTS = {
    "million": lambda: whole_run("1000000", 600),
    "ten_million": lambda: whole_run("ten_million", 900, gib=12, jobs=1),
    "star": lambda: whole_run("star", 30),
    "dense": lambda: whole_run("dense", 30),
    "phases": lambda: {name: in_a_new_process(name) for name in ("10000", "100000", "1000000")},
    "batches": batches,
    "workers": workers,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        if part not in results.read("scale"):
            results.add("scale", part, PARTS[part]())
        print(part, results.read("scale")[part], flush=True)
