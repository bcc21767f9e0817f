"""What a practitioner gets from dated and linked tables with pandas' groupby and LightGBM.

python -m benchmarks.linked_by_hand FOLDER [SET]...

Each set has features written for it. The trees' settings and number are chosen on the validation rows, and the scores
are means over three seeds. Finished runs are skipped.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, average_precision_score, mean_absolute_error, roc_auc_score
from sklearn.model_selection import KFold

from benchmarks import results

FROZEN = pd.Timestamp("2010-01-01")  # the published runs on f1 see no later row
F1_METRICS = {"dnf": "roc_auc", "top3": "roc_auc", "position": "mae"}

_SEEDS = (0, 1, 2)
_SETTINGS = (
    {"num_leaves": 31, "colsample_bytree": 0.7},
    {"num_leaves": 6, "colsample_bytree": 0.3, "min_child_samples": 40},
    {"num_leaves": 15, "colsample_bytree": 0.5, "extra_trees": True},
)
_OBJECTIVES = {
    "roc_auc": {"objective": "binary", "metric": "auc"},
    "average_precision": {"objective": "binary", "metric": "average_precision"},
    "mae": {"objective": "l1", "metric": "l1"},
    "accuracy": {"objective": "multiclass", "metric": "multi_logloss"},
}
_SCORES = {
    "roc_auc": roc_auc_score,
    "average_precision": average_precision_score,
    "mae": mean_absolute_error,
    "accuracy": lambda labels, probabilities: accuracy_score(labels, probabilities.argmax(1)),
}
_SUMMARY = ["count", "sum", "mean", "std", "min", "max"]

Examples = tuple[pd.DataFrame, pd.Series, pd.Series]  # features, labels and the split
_DIRECTIONS = (("source", "target"), ("target", "source"))


def amlsim(folder: Path) -> Examples:
    nodes = pd.read_csv(folder / "tables/amlsim/nodes.csv", index_col="id")
    edges = pd.read_csv(folder / "tables/amlsim/edges.csv").sort_values("time", kind="stable")
    edges["repeats"] = edges.groupby(["source", "target"]).value.transform("size")
    table, known = nodes[["init_balance"]].copy(), nodes.label.where(nodes.split == "train")
    for end, other in _DIRECTIONS:
        rows = edges.assign(gap=edges.groupby(end).time.diff(), known=edges[other].map(known)).groupby(end)
        wanted = {
            "value": [*_SUMMARY, "median", "nunique"],
            "time": ["min", "max", "std", "nunique"],
            "gap": ["mean", "min", "max"],
            "repeats": ["mean", "max"],
            "known": ["mean", "sum"],
            other: ["nunique"],
        }
        table = table.join(_flat(rows.agg(wanted), end))
    table["balance"] = table.target_value_sum.fillna(0) - table.source_value_sum.fillna(0)
    own = table.filter(regex="value_(count|mean|min)|repeats_max")
    for end, other in _DIRECTIONS:
        table = table.join(_flat(edges[[end, other]].join(own, on=other).groupby(end)[own.columns].agg(["mean"]), end))
    return table, nodes.label, nodes.split


def bitcoin_otc(folder: Path) -> Examples:
    edges = pd.read_csv(folder / "tables/bitcoin_otc/edges.csv", parse_dates=["time"])
    labels = pd.read_csv(folder / "tables/bitcoin_otc/labels.csv", parse_dates=["time"])
    parts = []
    for now, examples in labels.groupby("time"):
        past = edges[edges.time <= now].assign(negative=lambda rows: rows.rating < 0)
        past["days"] = (now - past.time) / pd.Timedelta(days=1)
        table = examples[["id"]]
        for end, other in _DIRECTIONS:
            received = past.groupby("target").rating.agg(["count", "mean"]).add_prefix("partner_")
            rows = past.join(received, on=other)
            wanted = {"rating": [*_SUMMARY, "last"], "negative": ["sum", "mean"], "days": ["min", "max", "mean"]}
            wanted |= {"partner_count": ["mean"], "partner_mean": ["mean", "min"]}
            table = table.join(_flat(rows.groupby(end).agg(wanted), end), on="id")
            for days in (7, 30, 90):
                recent = rows[rows.days < days].groupby(end).agg({"rating": ["count", "mean"], "negative": ["sum"]})
                table = table.join(_flat(recent, f"{end}_{days}"), on="id")
        parts.append(table.drop(columns="id"))
    return pd.concat(parts).sort_index(), labels.label == "distrusted", labels.split


def payments(folder: Path) -> Examples:
    """No label is read as input, since nothing says how long one takes to become known."""
    rows = pd.read_csv(folder / "databases/payments/payments.csv").sort_values("Time")
    rows.index = pd.to_datetime(rows.Time, unit="s").rename("clock")
    keys, table = ["Source", "Target", "Location", "Type"], {"amount": rows.Amount}
    for key in keys:
        group = rows.groupby(key)
        count = group.cumcount()
        mean = (group.Amount.cumsum() - rows.Amount) / count.where(count > 0)
        table |= {f"{key}_count": count, f"{key}_mean": mean, f"{key}_ratio": rows.Amount / (mean + 1)}
        table |= {f"{key}_gap": group.Time.diff(), f"{key}_last": group.Amount.shift()}
        table[f"{key}_age"] = rows.Time - group.Time.transform("first")
        for window in (10, 100, 1000, 10000):
            recent = group.Amount.rolling(f"{window}s").agg(["count", "mean", "std"]).droplevel(0).sort_index()
            table |= {f"{key}_{window}_{name}": values for name, values in recent.items()}
        for other in keys:
            if other != key:
                table[f"{key}_distinct_{other}"] = (~rows.duplicated([key, other])).groupby(rows[key]).cumsum()
            if other > key:
                table[f"{key}_{other}_count"] = rows.groupby([key, other]).cumcount()
        if key != "Source":
            table[key] = rows[key].astype("category")
    return pd.DataFrame(table), rows.Labels == "fraud", rows.split


def f1_tables(folder: Path) -> dict[str, pd.DataFrame]:
    """Return the tables without the rows after `FROZEN`. Each row of a race has that race's date."""
    tables = {path.stem: pd.read_csv(path, na_values=["\\N"]) for path in (folder / "databases/f1").glob("*.csv")}
    tables["drivers"]["dob"] = pd.to_datetime(tables["drivers"].dob)
    dates = pd.to_datetime(tables["races"].set_index("raceId").date)
    for name, table in tables.items():
        if "raceId" in table:
            table["date"] = table.raceId.map(dates)
            tables[name] = table[table.date <= FROZEN].sort_values("date", kind="stable")
    return tables


def f1_labels(folder: Path, task: str) -> pd.DataFrame:
    labels = pd.read_csv(folder / f"databases/f1-labels/{task}.csv", parse_dates=["time"])
    return labels.sort_values(["time", "driverId"], ignore_index=True)


def f1(task: str, folder: Path) -> Examples:
    """Form is measured over the last races rather than the last days, which are empty once the history is frozen."""
    tables, labels = f1_tables(folder), f1_labels(folder, task)
    races = tables["results"].assign(dnf=lambda rows: rows.statusId != 1, retired=lambda rows: rows.position.isna())
    measures = ["positionOrder", "position", "grid", "points", "laps", "dnf", "retired"]
    qualifying = tables["qualifying"].assign(top3=lambda rows: rows.position <= 3)
    teams = races.groupby(["constructorId", "date"], as_index=False)[measures].mean().sort_values("date")
    table = labels[["driverId", "time"]]
    for name, rows, key, columns in (
        ("result", races, "driverId", measures),
        ("qualifying", qualifying, "driverId", ["position", "top3"]),
        ("standing", tables["driver_standings"], "driverId", ["position", "points", "wins"]),
        ("team", teams, "constructorId", ["positionOrder", "grid", "points", "dnf"]),
        ("team_standing", tables["constructor_standings"], "constructorId", ["position", "points", "wins"]),
    ):
        group = rows.astype(dict.fromkeys(columns, float)).groupby(key)
        form = [rows[[key, "date"]], group.cumcount().rename(f"{name}_count")]
        for last in (1, 3, 10, 30, 1000):
            form.append(group[columns].rolling(last, 1).mean().droplevel(0).add_prefix(f"{name}_{last}_"))
        form += [rows.constructorId] if name == "result" else []
        table = pd.merge_asof(table, pd.concat(form, axis=1), left_on="time", right_on="date", by=key)
        table[f"{name}_days"] = (table.time.clip(upper=FROZEN) - table.pop("date")).dt.days
        table["constructorId"] = table.constructorId.fillna(-1).astype(int)
    table["age"] = (table.time - table.driverId.map(tables["drivers"].set_index("driverId").dob)).dt.days
    return table.drop(columns=["driverId", "constructorId", "time"]), labels.label, labels.split


def dblp(folder: Path) -> Examples:
    authors, papers, written = (
        pd.read_csv(folder / f"databases/dblp/{name}.csv") for name in ("authors", "papers", "authorships")
    )
    authors = authors.set_index("author_id")
    written = written.merge(papers[["paper_id", "venue_id"]])
    venues = pd.crosstab(written.author_id, written.venue_id, normalize="index")
    pairs = written.merge(written, on="paper_id", suffixes=("", "_other")).query("author_id != author_id_other")
    known = pd.get_dummies(authors.label[authors.split == "train"], dtype=float)

    def of_coauthors(values: pd.DataFrame) -> pd.DataFrame:
        return pairs.join(values, on="author_id_other").groupby("author_id")[values.columns].mean()

    def of_venues(rows: pd.Index, others: pd.Index) -> pd.DataFrame:
        fields = venues.loc[others].T @ known.loc[others]
        return venues.loc[rows] @ fields.div(fields.sum(axis=1), axis=0).fillna(0)

    # A training row's own label stays out of its venues' fields.
    folds = KFold(5, shuffle=True, random_state=0).split(known)
    fields = [of_venues(known.index[held], known.index[rest]) for rest, held in folds]
    fields = pd.concat([*fields, of_venues(authors.index.difference(known.index), known.index)])
    parts = [venues, fields, of_coauthors(venues), of_coauthors(known), written.groupby("author_id").size()]
    table = pd.concat([*parts, authors.keywords.str.get_dummies(";")], axis=1, ignore_index=True).loc[authors.index]
    return table, authors.label.astype("category").cat.codes, authors.split


def _flat(table: pd.DataFrame, prefix: str) -> pd.DataFrame:
    return table.set_axis([f"{prefix}_{column}_{statistic}" for column, statistic in table.columns], axis=1)


def score_trees(table: pd.DataFrame, labels: pd.Series, split: pd.Series, metric: str) -> dict:
    """Return the scores of the settings that do best on the validation rows."""
    table = table.set_axis(range(table.shape[1]), axis=1)
    rows = {part: (split == part).to_numpy(bool) for part in ("train", "validation", "test")}
    labels = labels.to_numpy(float)
    common = {"learning_rate": 0.04, "subsample": 0.8, "subsample_freq": 1, "num_threads": 1, "verbose": -1}
    common |= _OBJECTIVES[metric] | ({"num_class": int(labels.max()) + 1} if metric == "accuracy" else {})

    def trained(settings: dict, seed: int) -> lightgbm.Booster:
        train, validation = (
            lightgbm.Dataset(table[rows[part]], labels[rows[part]]) for part in ("train", "validation")
        )
        stop = lightgbm.early_stopping(80, verbose=False)
        return lightgbm.train(common | settings | {"seed": seed}, train, 1500, [validation], callbacks=[stop])

    def score(models: list[lightgbm.Booster], part: str) -> float:
        scores = [_SCORES[metric](labels[rows[part]], model.predict(table[rows[part]])) for model in models]
        return round(float(np.mean(scores)), 4)

    tried = [[trained(settings, seed) for seed in _SEEDS] for settings in _SETTINGS]
    best = (min if metric == "mae" else max)(tried, key=lambda models: score(models, "validation"))
    scores = {part: score(best, part) for part in ("validation", "test")}
    return {"metric": metric, **scores, "columns": table.shape[1]}


SETS: dict[str, tuple[Callable[[Path], Examples], str]] = {
    "amlsim": (amlsim, "average_precision"),
    "bitcoin_otc": (bitcoin_otc, "roc_auc"),
    "payments": (payments, "roc_auc"),
    **{f"f1 {task}": (partial(f1, task), metric) for task, metric in F1_METRICS.items()},
    "dblp": (dblp, "accuracy"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sets", nargs="*")
    asked = parser.parse_args()
    for name in asked.sets or SETS:
        if name not in results.read("linked_by_hand"):
            (examples, metric), began = SETS[name], time.perf_counter()
            result = score_trees(*examples(asked.folder), metric) | {"seconds": round(time.perf_counter() - began, 1)}
            results.add("linked_by_hand", name, result)
            print(name, result, flush=True)


if __name__ == "__main__":
    main()
