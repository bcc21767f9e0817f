"""Time the inputs that strain a limit: a federation's clock, a wide table, many classes, and files that unpack far.

    python -m benchmarks.limits FOLDER [--source CHECKOUT] [--only CASE ...]

FOLDER holds tables/wordnet. Each case has a process of its own. With --source, another checkout's code is timed, and
nothing is stored.
"""

import argparse
import gzip
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import results

_MEMORY_CAP = 2 * 2**30
_LOAD_WIDE = """
import sys, time, pandas, graphwright
from pathlib import Path
folder = Path(sys.argv[1])
graphwright.Graph.from_tables(pandas.DataFrame({"id": [0]}), folder / "edges.csv")  # for the imports
for load in (lambda: pandas.read_csv(folder / "nodes.csv"), lambda: graphwright.Graph.load(folder)):
    seconds = []
    while len(seconds) < 3 and sum(seconds) < 10:
        start = time.perf_counter()
        load()
        seconds.append(time.perf_counter() - start)
    print(min(seconds))
"""


def write_graph(folder: Path, features: np.ndarray, labels: np.ndarray, edges: np.ndarray) -> Path:
    nodes = pd.DataFrame(features.round(3)).add_prefix("x").assign(label=labels)
    nodes.to_csv(folder / "nodes.csv", index_label="id")
    pd.DataFrame(edges, columns=["source", "target"]).to_csv(folder / "edges.csv", index=False)
    return folder


def dense(folder: Path) -> Path:
    """Write 3,000 nodes and 1.5 million different edges."""
    random = np.random.default_rng(0)
    labels, pairs = random.integers(0, 3, 3000), np.stack(np.triu_indices(3000, 1), 1)
    edges = pairs[np.sort(random.choice(len(pairs), 1_500_000, replace=False))]
    return write_graph(folder, random.normal(size=(3000, 8)) + 0.5 * np.eye(8)[labels], labels, edges)


def wide(folder: Path) -> Path:
    """Write 1,000 rows of 2,000 numbers."""
    features = np.random.default_rng(0).normal(size=(1000, 2000))
    return write_graph(folder, features, np.arange(1000) % 3, np.zeros((1, 2), int))


def many_classes(folder: Path) -> Path:
    """Write 5,000 nodes of 50 classes, with 32 weak features, and edges of which 30% stay in their class."""
    random = np.random.default_rng(0)
    labels, sources = np.arange(5000) % 50, random.integers(0, 5000, 25_000)
    alike = 50 * random.integers(0, 100, len(sources)) + labels[sources]
    targets = np.where(random.random(len(sources)) < 0.3, alike, random.integers(0, 5000, len(sources)))
    features = 0.4 * random.normal(size=(50, 32))[labels] + random.normal(size=(5000, 32))
    return write_graph(folder, features, np.char.add("c", labels.astype(str)), np.column_stack([sources, targets]))


def packed(folder: Path, line: bytes, gibibytes: int) -> Path:
    """Write a small edges.csv.gz that repeats one line."""
    (folder / "nodes.csv").write_text("id,label\n1,a\n2,b\n")
    (folder / "edges.csv.gz").write_bytes(gzip.compress(line * (2**24 // len(line))) * 64 * gibibytes)
    return folder


def run(arguments: list[Any], source: Path | None, patience: float, capped: bool = False) -> dict[str, Any]:
    """Run Python, and return its seconds and its output. One that outlasts ``patience`` is ended."""

    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_CAP, _MEMORY_CAP))

    environment = os.environ | ({"PYTHONPATH": str(source / "src")} if source else {})
    command, start = [sys.executable, *map(str, arguments)], time.perf_counter()
    try:
        done = subprocess.run(
            command,
            env=environment,
            capture_output=True,
            text=True,
            timeout=patience,
            preexec_fn=cap if capped else None,
        )
    except subprocess.TimeoutExpired:
        return {"seconds": patience, "status": "unfinished", "output": ""}
    return {
        "seconds": round(time.perf_counter() - start, 1),
        "status": done.returncode,
        "output": done.stdout + done.stderr,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--source", type=Path)
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--patience", type=float, default=300, help="seconds for each case")
    given = parser.parse_args()

    def command(*arguments: Any, capped: bool = False) -> dict[str, Any]:
        found = run(["-m", "graphwright", *arguments], given.source, given.patience, capped)
        output = found.pop("output").strip()
        return found | ({"message": output.splitlines()[-1].rpartition("/")[2]} if capped and output else {})

    def federate(graph: Path, limit: int, scratch: Path) -> dict[str, Any]:
        return command("federate", graph, "--clients", 3, "--time-limit", limit, "--out", scratch / "run")

    def load_wide(scratch: Path) -> dict[str, Any]:
        found = run(["-c", _LOAD_WIDE, wide(scratch)], given.source, given.patience)
        usual, own = (round(float(seconds), 2) for seconds in found["output"].split())
        return {"seconds": own, "pandas_seconds": usual, "inspect_seconds": command("inspect", scratch)["seconds"]}

    cases: dict[str, Callable[[Path], dict[str, Any]]] = {
        "wordnet": lambda scratch: federate(given.folder / "tables" / "wordnet", 30, scratch),
        "dense": lambda scratch: federate(dense(scratch), 10, scratch),
        "wide": load_wide,
        "classes": lambda x: command("fit", many_classes(x), "--method", "lightgbm", "--out", x / "run"),
        "bytes": lambda x: command("inspect", packed(x, b"1,2," + b"x" * 59 + b"\n", 9), capped=True),
        "edges": lambda x: command("inspect", packed(x, b"1,2\n", 2), capped=True),
    }
    for name in given.only or cases:
        with tempfile.TemporaryDirectory() as scratch:
            found = cases[name](Path(scratch))
        print(name, found, flush=True)
        if given.source is None:
            results.add("limits", name, found)


if __name__ == "__main__":
    main()
