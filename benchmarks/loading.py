"""Time loading and encoding WordNet against pandas and scikit-learn, and at ten times the rows.

python -m benchmarks.loading FOLDER

FOLDER holds tables/wordnet.
Each measurement has a process of its own, and counts CPU time and peak resident memory after the imports.
"""

import argparse
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks import results
from graphwright import Graph
from graphwright.features.encoding import Encoder

_REPEATS = 3


def graphwright(folder: Path) -> None:
    graph = Graph.load(folder)
    Encoder.fit(graph).transform(graph)


def baseline(folder: Path) -> None:
    nodes = pd.read_csv(folder / "nodes.csv.gz", keep_default_na=False)
    pd.read_csv(folder / "edges.csv.gz")
    for column in ("members", "definition"):
        TfidfVectorizer().fit_transform(nodes[column])


def peak_megabytes() -> float:
    """Return this process's peak memory. Unlike ``getrusage``, Linux's VmHWM leaves out the parent's."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1024


def measure(job: Callable[[Path], None], folder: Path) -> tuple[float, float]:
    memory, start = peak_megabytes(), time.process_time()
    job(folder)
    return time.process_time() - start, peak_megabytes() - memory


def repeat_rows(folder: Path, times: int, out: Path) -> None:
    """Write ``times`` copies of the graph as one, each copy with ids of its own."""
    for name, id_columns in (("nodes.csv.gz", ["id"]), ("edges.csv.gz", ["source", "target"])):
        table = pd.read_csv(folder / name, dtype=str, keep_default_na=False)
        copies = [table.assign(**{c: table[c] + f"-{copy}" for c in id_columns}) for copy in range(times)]
        pd.concat(copies).to_csv(out / name, index=False, compression={"method": "gzip", "compresslevel": 1})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder / "tables" / "wordnet"
    with tempfile.TemporaryDirectory() as scratch:
        repeat_rows(folder, 10, Path(scratch))
        jobs = {
            "baseline": (baseline, folder),
            "graphwright": (graphwright, folder),
            "graphwright_ten_times": (graphwright, Path(scratch)),
        }
        runs: dict[str, list[tuple[float, float]]] = {name: [] for name in jobs}
        for _ in range(_REPEATS):
            for name, job in jobs.items():
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    runs[name].append(pool.apply(measure, job))
    for name, found in runs.items():
        seconds, megabytes = zip(*found, strict=True)
        results.add("loading", name, {"cpu_seconds": round(min(seconds), 2), "megabytes": round(min(megabytes))})


if __name__ == "__main__":
    main()
