"""The tables of the PFGNAS paper, as measured."""

import statistics
from collections.abc import Sequence

from benchmarks import results
from benchmarks.pfgnas import TABLES, Row, Table
from benchmarks.tables.markdown import spread, table


def _runs(planned: Table, row: Row, setting: str) -> list[dict]:
    found = results.read("federation")
    keys = (row.plan.key(setting, seed) for seed in planned.seeds)
    return [found[key]["test"][row.shown] for key in keys if key in found]


def _grid(name: str, scores: dict[str, str], settings: Sequence[str] = ()) -> str:
    """``scores`` maps a score's name to what its column adds to the setting's. A cell short of seeds says so."""
    planned = TABLES[name]

    def cell(row: Row, setting: str, score: str) -> str:
        values = [run[score] for run in _runs(planned, row, setting) if score in run]
        return spread(values) + f" ({len(values)})" * (0 < len(values) < len(planned.seeds))

    columns = [(setting, score) for setting in settings or planned.settings for score in scores]
    rows = [[title, *(cell(row, *column) for column in columns)] for title, row in planned.rows.items()]
    return table(["", *(setting + scores[score] for setting, score in columns)], rows)


def uniform() -> str:
    return _grid("uniform", {"whole_graph": ""})


def skewed() -> str:
    """Each seed draws other sites, so they are put in order. The last column is the paper's "Avg"."""
    planned, rows = TABLES["skewed"], []
    plain = _runs(planned, planned.rows["FL+GCN"], planned.settings[0])
    for title, row in planned.rows.items():
        runs = _runs(planned, row, planned.settings[0])
        sites = [spread([choose(run["sites"]) for run in runs]) for choose in (min, statistics.median, max)]
        overall = [spread([run[score] for run in runs]) for score in ("pooled", "whole_graph")]
        gains = [_relative_gain(*pair) for pair in zip(runs, plain, strict=True)]
        rows.append([title, *sites, *overall, "" if title == "FL+GCN" else f"{statistics.mean(gains):+.1%}"])
    return table(["", "Worst site", "Middle site", "Best site", "Pooled", "Whole graph", "Against FL+GCN"], rows)


def _relative_gain(run: dict, baseline: dict) -> float:
    """Return the mean over the sites and the whole graph."""
    ours, theirs = ([*x["sites"], x["whole_graph"]] for x in (run, baseline))
    return statistics.mean(a / b - 1 for a, b in zip(ours, theirs, strict=True))


def variants() -> str:
    return _grid("variants", {"whole_graph": ""}, ["pubmed-3-even"])  # `skewed` has the other setting


def llms() -> str:
    return _grid("llms", {"whole_graph": "", "auc": ", AUC"})


def controllers() -> str:
    return _grid("controllers", {"pooled": ", pooled", "whole_graph": ", whole graph"})


def baselines() -> str:
    return _grid("baselines", {"pooled": ""})
