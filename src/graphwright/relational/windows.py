"""Time windows that suit the pace of a table's rows."""

import numpy as np

from graphwright.graph.database import Clock
from graphwright.relational.history import previous_sibling, time_since
from graphwright.relational.index import Children, Index
from graphwright.relational.paths import Key

HOUR, DAY = 3600.0, 86400.0
_N_WINDOWS = 4
_MOST_ROWS = 1_000_000

_UNITS = {"year": 365 * DAY, "day": DAY, "hour": HOUR, "minute": 60.0, "second": 1.0}
_ROUND_COUNTS = {
    "second": (0.001, 0.01, 0.1, 1, 3, 10, 30),
    "minute": (1, 3, 10, 30),
    "hour": (1, 3, 6, 12),
    "day": (1, 3, 7, 14, 30, 60, 90, 180),
    "year": (1, 2, 5, 10, 20, 50),
}


def choose_spans(index: Index, key: Key, clock: Clock | None) -> list[float]:
    """Return round spans, evenly spread on a log scale from the usual gap between siblings to their usual history."""
    if not index.tables[key.table].timed:
        return []
    starts, rows = index.children(key)
    starts = starts[: np.searchsorted(starts, _MOST_ROWS) + 1]
    children = Children(starts, rows[: starts[-1]])
    times = index.tables[key.table].times[children.rows]
    gaps = time_since(times, previous_sibling(children))
    history = time_since(times, np.repeat(starts[:-1], np.diff(starts)))
    gaps, history = gaps[gaps > 0], history[history > 0]
    if not len(gaps) or not len(history):
        return []
    shortest = float(np.median(gaps))
    longest = max(float(np.median(history)), shortest)
    shortest = min(shortest, longest / 30)  # bursts are quicker than the usual gap
    return sorted({_rounded(span, clock) for span in np.geomspace(shortest, longest, _N_WINDOWS)})


def _rounded(span: float, clock: Clock | None) -> float:
    if clock == "dates":
        choices = [count * _UNITS[unit] for unit, counts in _ROUND_COUNTS.items() for count in counts]
    else:
        choices = [float(f"{digit}e{int(np.floor(np.log10(span)))}") for digit in (1, 2, 5, 10)]
    return min(choices, key=lambda choice: abs(np.log(choice / span)))


def span_name(span: float, clock: Clock | None) -> str:
    """Return a name such as ``30 days``."""
    if clock != "dates":
        return f"{span:,.10g} in time"
    unit = next((unit for unit, length in _UNITS.items() if span >= length), "second")
    return unit if span == _UNITS[unit] else f"{span / _UNITS[unit]:g} {unit}s"
