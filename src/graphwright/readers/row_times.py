"""When each row of a database became known, on one clock, and how long labels take."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphwright.base.errors import InputError
from graphwright.base.wording import counted, quoted
from graphwright.graph.database import NEVER
from graphwright.graph.timed_labels import TimedLabels
from graphwright.readers.drafts import Draft
from graphwright.tables.grid import Table
from graphwright.tables.notes import Notes
from graphwright.tables.options import TableOptions
from graphwright.tables.schema import Clock, Schema
from graphwright.tables.times import DAY, Times, read_duration, read_times, write_duration

_WORDS = {"dates": "dates", "numbers": "counters"}
_MOST_UNREADABLE = 0.2  # of the filled cells. With more, the column holds something else
_PLACEHOLDERS = np.array(["1753-01-01", "1899-12-31", "1970-01-01"], "datetime64[s]").astype(float)
_FARTHEST = 900 * 365 * DAY  # from 1970
_MANY_BLANKS = 0.01  # of a table's times. More get a warning


class OwnTimes(NamedTuple):
    """The times of the tables that have a column for them, with each column's notation."""

    times: dict[str, np.ndarray]
    notation: dict[str, str | None]
    clock: Clock | None


def noted_times(
    table: Table, column: str, options: TableOptions, notation: str | None, stored: Schema, fate: str, notes: Notes
) -> Times:
    """Read a column of times, and note those that are missing, with their rows' ``fate``."""
    times = read_times(table, column, options, notation, stored.clock)
    where = f"column {quoted(column)}"
    _check_readable(table, column, times)
    if (stand_for_none := _placeholders(times)).any():
        times = times._replace(
            values=np.where(stand_for_none, np.nan, times.values), unreadable=times.unreadable | stand_for_none
        )
    if times.clock is None and len(times.values):
        raise InputError(f"{table.name}: {where} holds no times. Fill it in, or name another with --time.")
    check_clock(times.clock, f"{where} of {table.name}", stored.clock, "the model's graph")
    if times.form:
        notes.add(f"{table.name}: the numbers in {where} are read as {times.form}.")
    if times.notation in ("dmy", "mdy"):
        first = "day" if times.notation == "dmy" else "month"
        notes.add(f"{table.name}: the dates in {where} are read with the {first} first.")
    if (unreadable := times.unreadable).any():
        row = int(unreadable.argmax())
        cell, count = quoted(table.frame[column].iloc[row]), counted(unreadable.sum(), "unreadable time")
        notes.warn(f"{table.place(row)}: {cell} in {where} is not a time ({count}). {fate}")
    if (blank := np.isnan(times.values) & ~unreadable).any():
        say = notes.warn if blank.mean() > _MANY_BLANKS else notes.add
        say(f"{table.place(int(blank.argmax()))}: {where} is blank ({counted(blank.sum(), 'blank time')}). {fate}")
    return times


def _placeholders(times: Times) -> np.ndarray:
    """Mark dates that systems write for "none", such as 1970-01-01 and 9999-12-31, if no real time is near them."""
    values, marked = times.values, np.zeros(len(times.values), bool)
    if times.clock != "dates":
        return marked
    for moment in _PLACEHOLDERS:
        distances = np.abs(values - moment)
        if (equal := distances <= 2 * DAY).any() and not (distances[~equal] < 365 * DAY).any():
            marked |= equal
    marked |= np.abs(values) > _FARTHEST
    return marked & (~marked & ~np.isnan(values)).any()


def _check_readable(table: Table, column: str, times: Times) -> None:
    readable, unreadable = int((~np.isnan(times.values)).sum()), int(times.unreadable.sum())
    if unreadable > (max(2, _MOST_UNREADABLE * (readable + unreadable)) if readable else 0):
        row = int(times.unreadable.argmax())
        raise InputError(
            f"{table.place(row)}: {quoted(table.frame[column].iloc[row])} in column {quoted(column)} is not a time "
            f"({counted(unreadable, 'such cell')}).\nWrite dates such as 2024-01-31 14:30, or numbers. If this column "
            "is not the time, name the right one as --time TABLE.COLUMN."
        )


def check_clock(clock: Clock | None, where: str, other: Clock | None, other_where: str) -> None:
    """Refuse dates beside counters."""
    if clock and other and clock != other:
        raise InputError(
            f"The times in {where} are {_WORDS[clock]}, and those in {other_where} are {_WORDS[other]}, so they "
            "cannot be compared.\nWrite both as dates or seconds since 1970, or both as the same counter. "
            "A spreadsheet's serial dates need formatting as dates."
        )


def own_times(
    drafts: Sequence[Draft], main: str, options: TableOptions, stored: Schema, reading: Schema, notes: Notes
) -> OwnTimes:
    """Read each table's time column. ``reading`` has the clock of any timed labels."""
    times, notation = {}, {}
    clock, first = reading.clock or stored.clock, "the labels"
    for draft in drafts:
        if draft.time is None:
            continue
        earlier = stored.tables[draft.name].notation if draft.name in stored.tables else {}
        way = earlier.get(stored.tables[draft.name].time or "") if earlier else None
        fate = "No timed example reads such a row" + (", and its own label is not used." if draft.name == main else ".")
        found = noted_times(draft.table, draft.time, options, way, stored, fate, notes)
        where = f"column {quoted(draft.time)} of {draft.table.name}"
        check_clock(found.clock, where, clock, first)
        if clock is None:
            clock, first = found.clock, where
        times[draft.name], notation[draft.name] = np.where(np.isnan(found.values), NEVER, found.values), found.notation
    return OwnTimes(times, notation, clock)


def label_delay(
    labels: TimedLabels | None, clock: Clock | None, options: TableOptions, stored: Schema, notes: Notes
) -> float | None:
    """Return the delay that was asked for, else the model's, else the usual gap between a node's timed labels."""
    if options.label_delay is not None:
        if clock is None:
            raise InputError("--label-delay is given, and nothing has a time. Name the time's column with --time.")
        return read_duration(options.label_delay, clock)
    if stored or labels is None:
        return stored.label_delay
    if (gap := labels.usual_gap()) is None:
        notes.add("No node has labels at two times, so how long a label takes is not known. Pass --label-delay.")
    else:
        notes.add(
            f"A label is taken to be known after {write_duration(gap, clock)}, the usual gap between a node's "
            "examples. If it takes longer, pass --label-delay."
        )
    return gap
