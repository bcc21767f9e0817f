"""Dates as people write them, read as days since 1970 in UTC."""

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from graphwright.tables.cells import as_text, folded, is_missing, matches
from graphwright.tables.numbers import Parsed

_TIME = r"(?:(?:t|,? )\d\d?:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[ap]m)? ?(?:z|utc|gmt|[+-]\d\d(?::?\d\d)?)?)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?" + _TIME
_YEAR_LAST = r"(?:\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d)" + _TIME
_NAMED = rf"(?:[a-z]+, )?(?:\d\d?[- ]{_MONTH}[- ,]+(?:\d\d)?\d\d|{_MONTH} \d\d?,? \d{{4}})" + _TIME
_SHORT_YEAR = r"^(\d\d?/\d\d?/|(?:[a-z]+, )?\d\d?[- ][a-z.]+[- ,]+)"
_PARTS = r"^(\d\d?)[-/.](\d\d?)[-/.](\d+)"


def parse_dates(column: pd.Series, order: str | None = None) -> Parsed:
    """Read a column as days. ``order`` is ``dmy`` or ``mdy``, for dates that end with the year."""
    seconds, unreadable = parse_seconds(column, order, "s")
    return Parsed(seconds / 86_400, unreadable)


def parse_seconds(column: pd.Series, order: str | None = None, unit: str = "us") -> Parsed:
    """Read a column of dates as seconds since 1970, rounded down to a ``unit``: ``s`` or ``us``."""
    if column.dtype.kind == "M" and not isinstance(column.dtype, pd.ArrowDtype):
        return Parsed(_seconds(pd.to_datetime(column, utc=True), unit), np.zeros(len(column), bool))
    text = folded(as_text(column))
    shaped = matches(text, f"{_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED}")
    seconds = np.full(len(text), np.nan)
    if shaped.any():
        # Two-digit years follow POSIX, not the present date, so that a saved model reads them alike for good.
        dates = pc.replace_substring_regex(text.filter(shaped), _SHORT_YEAR + r"(69|[7-9]\d)\b", r"\119\2")
        dates = pc.replace_substring_regex(dates, _SHORT_YEAR + r"(\d\d)\b", r"\120\2")
        dates = pc.replace_substring_regex(dates, _PARTS, r"\3-\1-\2" if order == "mdy" else r"\3-\2-\1")
        cells = pd.Series(pc.ascii_upper(dates).to_pylist(), dtype=object)
        found = _seconds(pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce"), unit)
        rest = np.isnan(found)
        found[rest] = _seconds(pd.to_datetime(cells[rest], format="mixed", utc=True, errors="coerce"), unit)
        seconds[shaped] = found
    return Parsed(seconds, np.isnan(seconds) & ~is_missing(text))


def order_evidence(column: pd.Series) -> tuple[set[str], int | None]:
    """Return the orders that a column proves, and its first row that can be read both ways."""
    text = folded(as_text(column))
    rows = np.flatnonzero(matches(text, _YEAR_LAST))
    parts = pc.extract_regex(text.take(rows), r"^(?P<first>\d+).(?P<second>\d+)")
    first, second = (parts.field(name).cast("int64").to_numpy() for name in ("first", "second"))
    proved = {order for order, day in (("dmy", first), ("mdy", second)) if (day > 12).any()}
    doubtful = rows[(first != second) & (first <= 12) & (second <= 12)]
    return proved, int(doubtful[0]) if len(doubtful) else None


def _seconds(moments: pd.Series, unit: str) -> np.ndarray:
    ticks = moments.dt.tz_localize(None).to_numpy(f"datetime64[{unit}]")
    return np.where(np.isnat(ticks), np.nan, ticks.astype(np.int64) / {"s": 1, "us": 1e6}[unit])
