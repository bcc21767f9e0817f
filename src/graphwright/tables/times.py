"""The times of rows: dates, timestamps with a zone, numbers since 1970, or counters."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from graphwright.base.errors import InputError
from graphwright.base.wording import quoted
from graphwright.tables.cells import as_frame, as_text, cell_text, is_missing, matches, sample
from graphwright.tables.dates import parse_seconds
from graphwright.tables.grid import Table
from graphwright.tables.notation import settle_notation
from graphwright.tables.numbers import is_typed_number, parse_numbers
from graphwright.tables.options import TableOptions
from graphwright.tables.schema import Clock

_ISO = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?"
_ZONED_ISO = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?(?:Z|[+-]\d\d(?::?\d\d)?)"
_PER_SECOND = {"seconds": 1.0, "milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}
_EARLIEST, _LATEST = 3e8, 5e9  # the years 1979 and 2128. Numbers of this size, in any of those units, are dates

DAY = 86_400
_UNITS = {
    **dict.fromkeys(("ms", "millisecond"), 1e-3),
    **dict.fromkeys(("s", "sec", "second"), 1),
    **dict.fromkeys(("min", "minute"), 60),
    **dict.fromkeys(("h", "hr", "hour"), 3_600),
    **dict.fromkeys(("d", "day"), DAY),
    **dict.fromkeys(("w", "wk", "week"), 7 * DAY),
    **dict.fromkeys(("mo", "month"), 30 * DAY),
    **dict.fromkeys(("y", "yr", "year"), 365 * DAY),
}
_AMOUNT = r"\d+(?:\.\d*)?(?:e[+-]?\d+)?|\.\d+"
_SPAN = re.compile(rf"\s*({_AMOUNT})[\s-]*([a-z]+),?")


class Times(NamedTuple):
    """A column of times.

    Attributes:
        values: on the ``clock``; NaN where a cell is blank or ``unreadable``.
        clock: None if no cell holds a time.
        notation: the decimal mark or date order, if one was settled.
        form: how numbers were taken for dates, if they were.
    """

    values: np.ndarray
    unreadable: np.ndarray
    clock: Clock | None
    notation: str | None = None
    form: str | None = None


def read_times(
    table: Table, column: str, options: TableOptions, notation: str | None = None, clock: Clock | None = None
) -> Times:
    """Read a column of times. ``notation`` and ``clock`` are those of an earlier reading."""
    cells = table.frame[column]
    if cells.dtype.kind == "M" or (cells.dtype == object and pd.api.types.infer_dtype(cells) in ("date", "datetime")):
        moments = pd.to_datetime(cells, utc=True).astype("datetime64[us, UTC]")
        times = Times(*parse_seconds(moments), "dates")
    elif is_typed_number(cells) or _are_mostly_numbers(sample(cells)):
        notation = _notation(table, column, "number", options, notation)
        values, unreadable = parse_numbers(cells, notation)
        times = Times(np.where(np.isinf(values), np.nan, values), unreadable | np.isinf(values), "numbers", notation)
        times = times if clock == "numbers" else _as_dates(times)
    else:
        times = _written_dates(table, column, options, notation)
    return times._replace(clock=None) if np.isnan(times.values).all() else times


def _are_mostly_numbers(cells: pd.Series) -> bool:
    values, unreadable = parse_numbers(cells)
    return bool((~np.isnan(values)).sum() > unreadable.sum())


def _notation(table: Table, column: str, kind: str, options: TableOptions, earlier: str | None) -> str | None:
    found = settle_notation(table, {column: kind}, options, {column: earlier} if earlier else {})
    if found.unsettled:
        raise InputError(found.unsettled[column])
    return found.ways.get(column)


def _as_dates(times: Times) -> Times:
    """Return numbers as dates if they are of the size of such, and else as they are."""
    values = times.values
    known = values[~np.isnan(values)]
    if not len(known):
        return times
    if known.min() >= 1900_01_01 and known.max() < 2200_01_01 and (known == np.round(known)).all():
        positions, numbers = pd.factorize(values)
        days = pd.to_datetime(pd.Series(numbers.astype(np.int64)).astype(str), format="%Y%m%d", errors="coerce")
        if days.notna().all():
            seconds = np.append(parse_seconds(days).values, np.nan)[positions]
            return times._replace(values=seconds, clock="dates", form="year, month and day")
    middle = np.median(known)
    unit = next((unit for unit, ticks in _PER_SECOND.items() if _EARLIEST <= middle / ticks < _LATEST), None)
    if unit is None:
        return times
    strays = np.zeros(len(values), bool)  # in another unit, they would fall in 1970 or in the far future
    for ticks in (ticks for other, ticks in _PER_SECOND.items() if other != unit):
        strays |= (values >= _EARLIEST * ticks) & (values < _LATEST * ticks)
    # Whole microseconds, so that one moment is the same number however it was written.
    seconds = np.where(strays, np.nan, np.round(values * (1e6 / _PER_SECOND[unit])) / 1e6)
    return Times(seconds, times.unreadable | strays, "dates", times.notation, f"{unit} since 1970")


def _written_dates(table: Table, column: str, options: TableOptions, order: str | None) -> Times:
    seconds = _iso_seconds(table.text(column))
    unreadable, rest = np.zeros(len(seconds), bool), np.flatnonzero(np.isnan(seconds))
    if len(rest):
        positions, different = table.only(column).take(rest).distinct(column)
        order = _notation(different, column, "date", options, order)
        text = pc.replace_substring_regex(different.text(column), r"^(\d{4}-\d\d)$", r"\1-01")  # a month
        parsed = parse_seconds(as_frame({column: text})[column], order)
        seconds[rest], unreadable[rest] = parsed.values[positions], parsed.unreadable[positions]
    return Times(seconds, unreadable, "dates", order)


def _iso_seconds(text: pa.Array) -> np.ndarray:
    """Read the cells that are plain ISO 8601 at Arrow's speed, and leave NaN for the others."""
    seconds = np.full(len(text), np.nan)
    for pattern, zone in ((_ISO, None), (_ZONED_ISO, "UTC")):
        plain = matches(text, pattern)
        try:
            seconds[plain] = text.filter(plain).cast(pa.timestamp("us", zone)).cast(pa.int64()).to_numpy() / 1e6
        except pa.ArrowInvalid:  # such as 30 February
            continue
        if plain.all():
            break
    return seconds


def as_written(table: Table, column: str) -> np.ndarray:
    """Return a column of times as text, blank where one is missing."""
    positions, different = table.distinct(column)
    cells = different.frame[column]
    text = as_text(cells.astype("string") if cells.dtype.kind == "M" else cells)
    return np.where(is_missing(pc.utf8_lower(text)), "", text.to_numpy(zero_copy_only=False))[positions]


def write_times(times: np.ndarray, clock: Clock | None) -> np.ndarray:
    """Return times on a clock as text that reads back to them. Dates are in UTC, and an infinite time is blank."""
    different, positions = np.unique(times, return_inverse=True)
    text, finite = np.full(len(different), "", object), np.isfinite(different)
    if clock == "dates":
        moments = np.round(different[finite] * 1e6).astype(np.int64).astype("datetime64[us]")
        text[finite] = pd.Series(moments).astype(str)
    else:
        text[finite] = [cell_text(value) for value in different[finite].tolist()]
    return text[positions]


def write_time(time: float, clock: Clock | None) -> str:
    """Return one time as ``write_times`` does."""
    return write_times(np.array([time], np.float64), clock)[0]


def read_duration(text: str, clock: Clock) -> float:
    """Return the value of ``--label-delay`` in the clock's unit. A month is 30 days, and a year 365."""
    typed, problem = text.strip().lower(), f"--label-delay {quoted(text)}"
    if re.fullmatch(_AMOUNT, typed) and np.isfinite(float(typed)):
        if clock == "dates" and float(typed):
            raise InputError(f"{problem} has no unit, and the times are dates.\nWrite, say, {typed}d or {typed}s.")
        return float(typed)
    spans = [
        (float(x), _UNITS.get(unit) or _UNITS.get(unit.removesuffix("s"), np.nan)) for x, unit in _SPAN.findall(typed)
    ]
    seconds = sum(amount * unit for amount, unit in spans)
    if not spans or _SPAN.sub("", typed) or not np.isfinite(seconds):
        raise InputError(
            f"{problem} is not a duration.\nWrite a number and one of s, min, h, d, w, months and y, as in 90d. "
            "Where times are counters, write a bare number."
        )
    if clock == "numbers":
        raise InputError(f"{problem} has a unit, and the times are counters.\nWrite a bare number of their steps.")
    return seconds


def write_duration(duration: float, clock: Clock | None) -> str:
    """Return a duration as ``--label-delay`` takes it."""
    if clock != "dates":
        return cell_text(duration)
    unit = next((unit for unit in ("d", "h", "min") if duration % _UNITS[unit] == 0), "s")
    larger = next((larger for larger in ("d", "h") if duration > _UNITS[larger]), None)
    if larger and duration / _UNITS[unit] > 120 and unit in ("min", "s"):
        count, rest = divmod(duration, _UNITS[larger])
        return f"{count:.0f}{larger} {write_duration(rest, clock)}"
    return cell_text(round(duration / _UNITS[unit], 6)) + unit
