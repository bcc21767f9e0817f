"""The tables of the Auto-HeG paper, as measured."""

import statistics
from collections.abc import Callable, Sequence

from benchmarks import results
from benchmarks.autoheg import TABLES, Row
from benchmarks.graphs import HETEROPHILIC, HOMOPHILIC, SEVEN, WEBKB
from benchmarks.tables.markdown import NOT_RUN, spread, table


def _accuracy(found: dict) -> str:
    return spread(found["test"]["splits"])


def _grid(planned: dict[str, Row], sets: Sequence[str], cell: Callable[[dict], object] = _accuracy) -> str:
    found = results.read("autoheg")
    rows = [
        [title, *(cell(found[row.key(x)]) if row.key(x) in found else NOT_RUN for x in sets)]
        for title, row in planned.items()
        if set(sets) & set(row.sets)
    ]
    return table(["", *sets], rows)


def heterophilic() -> str:
    return _grid(TABLES["accuracy"], HETEROPHILIC)


def homophilic() -> str:
    return _grid(TABLES["accuracy"], HOMOPHILIC)


def found() -> str:
    runs, titles = results.read("autoheg"), ("Auto-HeG", "Auto-HeG, our defaults")
    keys = {name: [TABLES["accuracy"][title].key(name) for title in titles] for name in SEVEN}
    rows = [[name, *(runs[key]["architecture"] if key in runs else NOT_RUN for key in keys[name])] for name in SEVEN]
    return table(["Graph", "Auto-HeG's selected architecture", "With our defaults"], rows, 3)


def selection() -> str:
    """Both tables in one, as the paper's row with shrinking is its row for the heterophily criterion."""
    shrinking = TABLES["shrinking"]
    rows = TABLES["selection"] | {
        "Heterophily, without shrinking": shrinking["Without"],
        "The same, on the released program's nine": shrinking["The released program's nine"],
    }
    return _grid(rows, WEBKB)


def selection_on_larger_graphs() -> str:
    return _grid(TABLES["selection"], [name for name in SEVEN if name not in WEBKB])


def spaces() -> str:
    return _grid(TABLES["spaces"], WEBKB, lambda x: f"{max(x['test']):.2f}, {statistics.mean(x['test']):.2f}")


def times() -> str:
    runs, (row,) = results.read("autoheg"), TABLES["times"].values()
    timed = [runs.get(row.key(name), {}).get("seconds") for name in HETEROPHILIC]
    rows = [
        [title, *(f"{x[method]:.2f} ({x[method] / x['sane']:.1f})" if x else NOT_RUN for x in timed)]
        for title, method in {"GraphNAS": "graphnas", "SANE": "sane", "Auto-HeG": "autoheg"}.items()
    ]
    return table(["", *HETEROPHILIC], rows)


def protocols() -> str:
    """The cells that the table of accuracy lacks."""
    found, planned = results.read("autoheg"), TABLES["protocols"]
    cells = [*(("per-split", name) for name in WEBKB), ("search-once", "cornell")]
    rows = [[protocol, name, _accuracy(found[planned[protocol].key(name)])] for protocol, name in cells]
    return table(["Protocol", "Graph", "Auto-HeG"], rows, 2)
