"""Signs that rows have a time which was not named, so that examples would read the future."""

import re
from collections.abc import Collection, Sequence

import pandas as pd

from graphwright.base.wording import quote_list, quoted
from graphwright.readers.drafts import Draft
from graphwright.readers.key_names import is_time_name, words_of
from graphwright.tables.cells import cell_text, holds_lists
from graphwright.tables.dates import parse_dates
from graphwright.tables.numbers import parse_numbers

_FEW = 200  # rows, spread over a column, that show what it holds
_PLAIN_NUMBER = re.compile(r"[+-]?\d*[.,]?\d+(?:[eE][+-]?\d+)?")
_LIFE_EVENTS = {"birth", "birthday", "birthdate", "born", "dob"}


def holds_dates(column: pd.Series) -> bool:
    """Say whether a column seems to hold dates, by a few of its cells."""
    if column.dtype.kind in "biufmM" or column.empty or _PLAIN_NUMBER.fullmatch(cell_text(column.iloc[0])):
        return column.dtype.kind == "M"
    cells = _few(column)
    return not holds_lists(cells) and any(parse_dates(cells, order).fits() for order in ("dmy", "mdy"))


def may_be_time(name: str, column: pd.Series) -> bool:
    """Say whether a column holds dates, or numbers under a name such as ``timestamp``."""
    return holds_dates(column) or (is_time_name(name) and parse_numbers(_few(column)).fits())


def _few(column: pd.Series) -> pd.Series:
    return column.iloc[:: max(1, len(column) // _FEW)]


def _likely_times(draft: Draft, dates_only: bool = False) -> list[str]:
    """Return the columns that may be a table's time, the likeliest first. One that was given a kind is none."""
    frame = draft.table.frame

    def is_likely(name: str) -> bool:
        # Among things and people, a number such as screen_time is a measurement.
        is_plain = draft.holds_events or all(map(is_time_name, words_of(name))) or words_of(name)[-1] == "at"
        return may_be_time(name, frame[name]) if is_plain and not dates_only else holds_dates(frame[name])

    found = [name for name in draft.free if name not in draft.kinds and is_likely(name)]
    return sorted(found, key=lambda name: _unlikelihood(name, frame[name]))


def _unlikelihood(name: str, column: pd.Series) -> tuple[bool, bool, bool, int]:
    words = words_of(name)
    return not _LIFE_EVENTS.isdisjoint(words), not holds_dates(column), not is_time_name(name), len(words)


def untimed_warning(drafts: Sequence[Draft], has_timed_labels: bool) -> str | None:
    """Return the warning for a graph in which no table has a time."""
    found = [(draft, columns[0]) for draft in drafts if (columns := _likely_times(draft))]
    found.sort(key=lambda pair: (_unlikelihood(pair[1], pair[0].table.frame[pair[1]]), -len(pair[0].table.frame)))
    if has_timed_labels:
        advice = f"--time {found[0][0].flag(found[0][1])}" if found else "--time COLUMN"
        likely = f"Column {quoted(found[0][1])} of {found[0][0].table.name} looks like a time. " if found else ""
        return (
            "The labels have times and no table has one, so each example reads rows from after its time, and the "
            f"score may not hold for the future. {likely}Pass {advice} to say when rows became known."
        )
    if not found:
        return None
    (draft, column), *others = found
    also = f" So may {quote_list(f'{x.name}.{name}' for x, name in others)}." if others else ""
    return (
        f"Column {quoted(column)} of {draft.table.name} may be a time.{also} Without --time, later rows help to "
        "predict earlier ones, and the score may not hold for the future. If it says when a row became known, pass "
        f"--time {draft.flag(column)}. If it only describes the row, as a birth date does, pass "
        f"{_as_feature(draft, column)}."
    )


def untimed_labels_warning(main: Draft, has_delay: bool) -> str | None:
    """Where other tables have a time and the labels have none, return a warning if they seem meant to have one."""
    problem = (
        "The labels have no times, so each node is predicted from all rows, even the later ones, and the score may not "
        "hold for the future."
    )
    own_file = "If the labels are in a file of their own, pass --labels FILE, and --time with the column of its times."
    if columns := [name for name in _likely_times(main) if _LIFE_EVENTS.isdisjoint(words_of(name))]:
        return (
            f"{problem} If each label holds at the time in column {quoted(columns[0])} of {main.table.name}, pass "
            f"--time {main.flag(columns[0])}. If that only describes the row, pass {_as_feature(main, columns[0])}. "
            f"{own_file}"
        )
    return f"{problem} --label-delay does nothing without them. {own_file}" if has_delay else None


def unnamed_time_warnings(drafts: Sequence[Draft], main: str, inheriting: Collection[str]) -> list[str]:
    """Where some tables have a time, return a warning on each table of events whose own seems to be left out."""
    warnings = []
    for draft in drafts:
        if draft.time or draft.name == main or not draft.holds_events:
            continue
        columns = _likely_times(draft, dates_only=draft.name in inheriting)
        if columns and _LIFE_EVENTS.isdisjoint(words_of(columns[0])):
            known = "as soon as the rows that they refer to" if draft.name in inheriting else "from the start"
            warnings.append(
                f"Column {quoted(columns[0])} of {draft.table.name} may be a time, but its rows count as known "
                f"{known}, so the score may not hold for the future. Pass --time {draft.flag(columns[0])} or, if it "
                f"only describes the row, {_as_feature(draft, columns[0])}."
            )
    return warnings


def _as_feature(draft: Draft, column: str) -> str:
    kind = "date" if holds_dates(draft.table.frame[column]) else "number"
    return f"--kind {quoted(f'{draft.name}.{column}={kind}')}"
