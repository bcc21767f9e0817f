"""Time loading and encoding WordNet against pandas and scikit-learn, and at ten times the rows.

    python benchmarks/loading.py [FOLDER]

FOLDER holds WordNet's nodes.csv.gz and edges.csv.gz, and defaults to tables/wordnet beside GRAPHWRIGHT_DATA.
Each measurement has a process of its own, and counts CPU time and peak resident memory after the imports.
"""

import argparse
import json
import multiprocessing
import os
import platform
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

from graphwright.features.encoding import Encoder
from graphwright.readers import sources
from graphwright.tables.options import TableOptions

RESULTS = Path(__file__).parent / "results" / "loading.json"


def graphwright(folder: Path) -> None:
    graph = sources.load(folder, TableOptions(), {})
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
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.folder is None and "GRAPHWRIGHT_DATA" not in os.environ:
        parser.error("give WordNet's folder, or set GRAPHWRIGHT_DATA")
    folder = arguments.folder or Path(os.environ["GRAPHWRIGHT_DATA"]).parent / "tables" / "wordnet"
    with tempfile.TemporaryDirectory() as scratch:
        repeat_rows(folder, 10, Path(scratch))
        jobs = {
            "baseline": (baseline, folder),
            "graphwright": (graphwright, folder),
            "graphwright_ten_times": (graphwright, Path(scratch)),
        }
        runs: dict[str, list[tuple[float, float]]] = {name: [] for name in jobs}
        for _ in range(arguments.repeats):
            for name, job in jobs.items():
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    runs[name].append(pool.apply(measure, job))
    best = {
        name: {"cpu_seconds": round(min(s for s, _ in found), 2), "megabytes": round(min(m for _, m in found))}
        for name, found in runs.items()
    }
    usual, once, tenfold = best.values()
    results = {
        "machine": f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}",
        "repeats": arguments.repeats,
        **best,
        "time_against_baseline": round(once["cpu_seconds"] / usual["cpu_seconds"], 2),
        "time_at_ten_times": round(tenfold["cpu_seconds"] / once["cpu_seconds"], 2),
        "memory_at_ten_times": round(tenfold["megabytes"] / once["megabytes"], 2),
    }
    RESULTS.parent.mkdir(exist_ok=True)
    RESULTS.write_text(json.dumps(results, indent=2) + "\n")
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
