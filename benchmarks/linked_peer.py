"""Featuretools' deep feature synthesis with cutoff times, and LightGBM, on f1 with its history frozen.

python -m benchmarks.linked_peer FOLDER

It needs `pip install featuretools "pandas<2.3" "setuptools<80"`, so give it an environment of its own. Features are
made over all history and over the last year, once for the three tasks. The trees are chosen as in linked_by_hand.py.
"""

import argparse
import time
import warnings
from pathlib import Path

import featuretools
import pandas as pd

from benchmarks import results
from benchmarks.linked_by_hand import F1_METRICS, FROZEN, f1_labels, f1_tables, score_trees

_PRIMITIVES = ["count", "mean", "sum", "min", "max", "std", "last"]
_WINDOWED = ["count", "mean", "sum"]
_TABLES = ("drivers", "races", "constructors", "results", "qualifying", "driver_standings")


def entity_set(folder: Path) -> featuretools.EntitySet:
    """Return the tables within two steps of a driver, with their numbers and a driver's date of birth."""
    tables, entities = f1_tables(folder), featuretools.EntitySet()
    keys = {tables[name].columns[0]: name for name in _TABLES}
    for key, name in keys.items():
        table = tables[name].select_dtypes(["number", "datetime"]).dropna(axis=1, how="all")
        types = {column: "Double" for column in table.select_dtypes("number") if column not in keys}
        time_index = "date" if "date" in table else None
        entities.add_dataframe(table, name, index=key, time_index=time_index, logical_types=types)
    for key, parent in keys.items():
        for name in _TABLES:
            if name != parent and key in tables[name]:
                entities.add_relationship(parent, key, name, key)
    entities.add_last_time_indexes()
    return entities


def features(entities: featuretools.EntitySet, cutoffs: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each driver and cutoff time."""
    common = {"entityset": entities, "target_dataframe_name": "drivers", "cutoff_time": cutoffs, "max_depth": 2}
    common |= {"cutoff_time_in_index": True}
    ever, _ = featuretools.dfs(agg_primitives=_PRIMITIVES, trans_primitives=["age"], **common)
    lately, _ = featuretools.dfs(agg_primitives=_WINDOWED, trans_primitives=[], training_window="365 days", **common)
    table = ever.join(lately, rsuffix=" in a year").select_dtypes("number").astype(float)
    return table.drop(columns=table.filter(regex=r"\.(?!statusId)\w+Id\)").columns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder, began = parser.parse_args().folder, time.process_time()
    warnings.simplefilter("ignore", FutureWarning)  # Featuretools raises pandas' for every feature
    tasks = {task: f1_labels(folder, task) for task in F1_METRICS}
    # A later cutoff would see no more rows, and would find the last year empty.
    cutoffs = {task: rows[["driverId"]].assign(time=rows.time.clip(upper=FROZEN)) for task, rows in tasks.items()}
    table = features(entity_set(folder), pd.concat(cutoffs.values()).drop_duplicates(ignore_index=True))
    seconds = round(time.process_time() - began, 1)
    for task, rows in tasks.items():
        own = table.loc[pd.MultiIndex.from_frame(cutoffs[task])]
        result = score_trees(own, rows.label, rows.split, F1_METRICS[task])
        result |= {"feature_seconds": seconds, "featuretools": featuretools.__version__}
        results.add("linked_peer", f"f1 {task}", result)
        print(task, result, flush=True)


if __name__ == "__main__":
    main()
