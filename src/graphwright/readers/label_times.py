"""The times of a table of labels, which make each of its rows an example."""

import numpy as np
import pandas as pd
import pyarrow as pa

from graphwright.base.errors import InputError
from graphwright.base.wording import counted, quoted
from graphwright.readers.drafts import LABELS, of_labels
from graphwright.readers.row_times import noted_times
from graphwright.readers.time_warnings import may_be_time
from graphwright.tables.grid import Table
from graphwright.tables.ids import check_filled, id_text, without_decimals
from graphwright.tables.names import Names
from graphwright.tables.notes import Notes
from graphwright.tables.options import TableOptions
from graphwright.tables.schema import Schema
from graphwright.tables.times import Times


def time_column(table: Table, options: TableOptions, stored: Schema) -> str | None:
    """Return the column ``time``, or the one that ``--time`` names. A model's labels are timed if its own were."""
    if stored and not stored.label_time:
        return None
    names = Names(_not_ignored(table, options), table.name)
    for name in of_labels(options.time):
        return names.require(name, "--time")
    found = names.find(stored.label_time, "time", *options.time)
    if found is None and stored:
        raise InputError(
            f"{table.name} has no column {quoted(stored.label_time)}, and the model was trained on labels with times. "
            "Add each label's time."
        )
    return None if found == names.find(options.label) else found


def likely_time(table: Table, columns: list[str], options: TableOptions) -> str | None:
    """Return one of the columns that may be a time."""
    free = (name for name in _not_ignored(table, options) if name in columns)
    return next((name for name in free if may_be_time(name, table.frame[name])), None)


def _not_ignored(table: Table, options: TableOptions) -> list[str]:
    names = Names(table.frame.columns, table.name)
    ignored = {names.require(name, "--ignore") for name in of_labels(options.ignore)}
    return [name for name in names.names if name not in ignored]


def timed_rows(
    table: Table, id_column: str, column: str, options: TableOptions, stored: Schema, notes: Notes
) -> tuple[Table, pa.Array, Times]:
    """Return the table with one row for each node and time, with their ids and times."""
    named = id_text(table, id_column)
    check_filled(table, named, id_column, "Fill it in, or delete the row.")
    try:
        times = noted_times(
            table, column, options, stored.label_time_notation, stored, "Such labels are left out.", notes
        )
    except InputError as error:
        if stored:
            raise
        raise InputError(
            f"{error} If the labels have no times, pass --ignore {quoted(f'{LABELS}.{column}')}."
        ) from None
    kept = ~np.isnan(times.values)
    nodes = without_decimals(named).dictionary_encode().indices.to_numpy()
    repeated = kept & pd.DataFrame({"node": nodes, "time": times.values}).duplicated().to_numpy()
    if repeated.any():
        row, count = int(repeated.argmax()), counted(repeated.sum(), "such row")
        problem = f"{table.place(row)}: node {quoted(named[row].as_py())} has an earlier row at the same time"
        if options.duplicate_ids != "drop":
            raise InputError(f"{problem} ({count}). Keep one, or pass --duplicate-ids drop to keep the first.")
        notes.add(f"{problem}. Dropped {count}.")
    kept &= ~repeated
    return table.keep(kept), named.filter(kept), times._replace(values=times.values[kept], unreadable=~kept[kept])
