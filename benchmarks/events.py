"""Millions of dated events on one core: the cost of the aggregates beside pandas, and a whole run.

python -m benchmarks.events [features] [ten_million]

Events are generated under runs/benchmarks/large. Finished parts are skipped.
"""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import psutil
from sklearn.metrics import roc_auc_score

from benchmarks import results
from benchmarks.large import FOLDER
from benchmarks.scale import measured
from graphwright import Graph, TableOptions
from graphwright.graph.example_rows import examples_of
from graphwright.relational.aggregates import Aggregate
from graphwright.relational.aggregator import Aggregator
from graphwright.relational.paths import Step
from graphwright.relational.quantities import Quantity
from graphwright.relational.windows import DAY

WINDOWS = (1, 7, 30, 90)  # days


def windows_in_pandas(events: pd.DataFrame, examples: pd.DataFrame) -> pd.DataFrame:
    """Differences of running totals are far quicker than ``groupby.rolling``. Both tables come sorted by time."""
    columns = {}
    for end in ("source", "target"):
        amounts = events.groupby(end)["amount"]
        totals = pd.DataFrame(
            {"id": events[end], "time": events["time"], "count": amounts.cumcount() + 1, "sum": amounts.cumsum()}
        )
        until = {}
        for days in (0, *WINDOWS):
            earlier = examples[["id"]].assign(time=examples["time"] - np.timedelta64(days, "D"))
            until[days] = pd.merge_asof(earlier, totals, on="time", by="id")[["count", "sum"]].fillna(0)
        for days in WINDOWS:
            count, total = (until[0][name] - until[days][name] for name in ("count", "sum"))
            columns |= {f"{end} count {days}": count, f"{end} sum {days}": total, f"{end} mean {days}": total / count}
    return pd.DataFrame(columns)


def written(n_events: int) -> Path:
    """A year of payments between accounts of unequal activity. A label follows the last month's money in and out."""
    folder = FOLDER / f"events_{n_events}"
    if (folder / "labels.parquet").exists():
        return folder
    random, n_accounts = np.random.default_rng(0), n_events // 50

    def accounts(count: int) -> np.ndarray:
        return (random.random(count) ** 2 * n_accounts).astype(np.int64)

    def times(count: int, first_day: int) -> np.ndarray:
        return np.datetime64("2024-01-01", "s") + np.sort(random.integers(first_day * DAY, 365 * DAY, count))

    events = pd.DataFrame({"source": accounts(n_events), "target": accounts(n_events), "time": times(n_events, 0)})
    events["amount"] = random.lognormal(3, 1.5, n_events).round(2)
    events["kind"] = pd.Categorical.from_codes(random.integers(0, 3, n_events), ["card", "wire", "cash"])
    labels = pd.DataFrame({"id": accounts(n_events // 10), "time": times(n_events // 10, 30)})
    labels = labels.drop_duplicates(ignore_index=True)
    windows = np.log1p(windows_in_pandas(events, labels).clip(lower=0))
    logit = windows["source sum 30"] - windows["target sum 30"] - 2
    labels["label"] = random.random(len(labels)) < 1 / (1 + np.exp(-logit))
    folder.mkdir(parents=True, exist_ok=True)
    pd.DataFrame({"id": range(n_accounts), "age": random.integers(18, 90, n_accounts)}).to_parquet(
        folder / "nodes.parquet"
    )
    events.to_parquet(folder / "edges.parquet")
    labels.to_parquet(folder / "labels.parquet")
    return folder


def seconds(work: Callable[..., Any], *arguments: Any) -> float:
    start = time.process_time()
    work(*arguments)
    return round(time.process_time() - start, 2)


def features(n_events: int) -> dict[str, float]:
    """Time all the aggregates, and those that pandas computes too. Ours include sorting the rows by parent."""
    folder = written(n_events)
    graph = Graph.load(folder, options=TableOptions(time="time"))
    database, examples = graph.database, examples_of(graph)
    start = time.process_time()
    aggregator = Aggregator.fit(database, examples.nodes, examples.times)
    found = {"choosing": round(time.process_time() - start, 2), "columns": aggregator.width}
    found["all_columns"] = seconds(aggregator.transform, database, examples.nodes, examples.times)
    same = tuple(
        Aggregate((Step(key, True),), statistic, None if statistic == "count" else Quantity("number", "amount"), span)
        for key in aggregator.keys
        for span in (days * DAY for days in WINDOWS)
        for statistic in ("count", "sum", "mean")
    )
    windows = replace(aggregator, aggregates=same, scales=aggregator.scales[: len(same)])
    tables = [pd.read_parquet(folder / f"{name}.parquet") for name in ("edges", "labels")]
    found["windows"] = min(seconds(windows.transform, database, examples.nodes, examples.times) for _ in range(2))
    return found | {"windows_in_pandas": min(seconds(windows_in_pandas, *tables) for _ in range(2))}


def by_hand(folder: Path) -> float:
    """Return the test AUC of LightGBM on the windows, which hold the labels' cause, split as the run is."""
    labels = pd.read_parquet(folder / "labels.parquet")
    table = windows_in_pandas(pd.read_parquet(folder / "edges.parquet"), labels)
    parts = pd.read_csv(folder / "run" / "split.csv", usecols=["split"], dtype="category")["split"]
    train, validation, test = (
        (table[parts == part], labels["label"][parts == part]) for part in ("train", "validation", "test")
    )
    model = lightgbm.LGBMClassifier(n_estimators=2000, learning_rate=0.05, n_jobs=1, verbose=-1)
    model.fit(
        *train, eval_X=validation[0], eval_y=validation[1], callbacks=[lightgbm.early_stopping(50, verbose=False)]
    )
    return round(roc_auc_score(test[1], model.predict_proba(test[0])[:, 1]), 4)


def whole_run(n_events: int, limit: int) -> dict[str, Any]:
    folder = written(n_events)
    command = [sys.executable, "-m", "graphwright", "fit", folder, "--time", "time", "--metric", "roc_auc", "--json"]
    command += [
        "--out",
        folder / "run",
        "--overwrite",
        "--time-limit",
        str(limit),
        "--memory-limit",
        "12",
        "--jobs",
        "1",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child, measured(psutil.Process(child.pid)) as found:
        result = json.loads(child.communicate()[0])
    found |= {"time_limit": limit, "trials": result["trials"], "test": round(result["scores"]["test"]["roc_auc"], 4)}
    return found | {"by_hand": by_hand(folder)}


PARTS = {
    "features": lambda: {str(n_events): features(n_events) for n_events in (10**5, 10**6, 10**7)},
    "ten_million": lambda: whole_run(10**7, 900),
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        if part not in results.read("events"):
            results.add("events", part, PARTS[part]())
        print(part, results.read("events")[part], flush=True)
