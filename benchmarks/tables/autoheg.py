"""The tables of the Auto-HeG paper, as measured."""

import statistics
from collections.abc import Callable, Sequence

from benchmarks import results
from benchmarks.autoheg import TABLES
from benchmarks.graphs import HETEROPHILIC, HOMOPHILIC, SEVEN, WEBKB
from benchmarks.tables.markdown import NOT_RUN, spread, table


def _grid(
    name: str, sets: Sequence[str], cell: Callable[[dict], object] = lambda found: spread(found["test"]["splits"])
) -> str:
    found = results.read("autoheg")
    rows = [
        [title, *(cell(found[row.key(x)]) if row.key(x) in found else NOT_RUN for x in sets)]
        for title, row in TABLES[name].items()
        if sets[0] in row.sets
    ]
    return table(["", *sets], rows)


def heterophilic() -> str:
    return _grid("accuracy", HETEROPHILIC)


def homophilic() -> str:
    return _grid("accuracy", HOMOPHILIC)


def found() -> str:
    runs, row = results.read("autoheg"), TABLES["accuracy"]["Auto-HeG"]
    rows = [[x, runs[row.key(x)]["architecture"]] for x in (*SEVEN, "cornell") if row.key(x) in runs]
    return table(["Graph", "Auto-HeG's find"], rows, 2)


def selection() -> str:
    return _grid("selection", WEBKB)


def shrinking() -> str:
    return _grid("shrinking", ("texas", "cornell_2020", "wisconsin"))


def spaces() -> str:
    return _grid("spaces", WEBKB, lambda found: f"{max(found['test']):.2f}, {statistics.mean(found['test']):.2f}")


def times() -> str:
    runs, (row,) = results.read("autoheg"), TABLES["times"].values()
    timed = [runs.get(row.key(name), {}).get("seconds") for name in HETEROPHILIC]
    rows = [
        [title, *(f"{x[method]:.2f} ({x[method] / x['sane']:.1f})" if x else NOT_RUN for x in timed)]
        for title, method in {"GraphNAS": "graphnas", "SANE": "sane", "Auto-HeG": "autoheg"}.items()
    ]
    return table(["", *HETEROPHILIC], rows)


def protocols() -> str:
    return _grid("protocols", (*WEBKB, "cornell"))
