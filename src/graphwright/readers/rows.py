"""The examples that a user asks to have predicted: nodes at times."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from graphwright.base.errors import InputError
from graphwright.base.wording import counted, quote_list, quoted
from graphwright.graph.example_rows import ExampleRows, count_early, examples_at, own_times
from graphwright.graph.graph import Graph
from graphwright.readers import layout
from graphwright.readers.label_table import id_column
from graphwright.readers.mismatches import other_spelling
from graphwright.readers.node_rows import without_total_node
from graphwright.readers.row_times import check_clock
from graphwright.readers.time_warnings import may_be_time
from graphwright.tables.files import TableSource, open_table
from graphwright.tables.grid import INDEX, Grid, Table
from graphwright.tables.ids import check_filled, id_text, rows_of
from graphwright.tables.names import Names
from graphwright.tables.notes import Notes
from graphwright.tables.options import TableOptions
from graphwright.tables.schema import Schema
from graphwright.tables.times import Times, as_written, read_times, write_time


def read_rows(graph: Graph, source: TableSource, options: TableOptions | None = None) -> ExampleRows:
    """Read a table of ids and times, in its order. What was skipped or guessed is in the examples' ``notes``.

    Without a column of times, a node is taken at its own time, if it has one, and else with every row known.
    """
    options, reading, notes = options or TableOptions(), Schema.of(graph.reading), Notes()
    ids, known = pa.array(graph.ids, pa.large_string()), layout.known_names("rows", options, reading)
    opened = open_table(source, "rows", known, options)
    table = layout.node_table(opened, known, None, lambda: ids)
    if table.frame.empty:
        raise InputError(f"{table.name} has no rows. It needs one for each prediction.")
    notes.extend(table.notes)
    is_headless = isinstance(opened, Grid) and list(table.frame) == ["id", "label"] != opened.first_row()
    time = "label" if is_headless else _time_column(table, graph, reading)
    others = [name for name in table.frame.columns if name not in (time, INDEX)]
    id_name = others[0] if len(others) == 1 else id_column(table, graph, ids, options, time)
    table = without_total_node(table, id_name, None, lambda: ids, notes)
    if unread := [name for name in others if name != id_name]:
        notes.add(f"{table.name}: not read: {quote_list(unread)}.")
    nodes = _nodes(table, id_name, ids)
    since, written = own_times(graph, nodes)
    if time is None:
        examples = examples_at(graph, nodes, since, written)
    else:
        times = _times(table, time, graph, reading, options).values
        examples = examples_at(graph, nodes, times, as_written(table, time))
    if early := count_early(examples.times, since):
        notes.warn(f"{table.name} has {counted(early, 'row')} from before the node's own time.")
    return examples._replace(graph=replace(examples.graph, notes=(*notes.sentences,), warnings=(*notes.warnings,)))


def read_time(graph: Graph, time: object, options: TableOptions | None = None) -> ExampleRows:
    """Return every node that is known at a time, at that time. It is text, a number or a date."""
    table = _table_of_times([time], "--at")
    found = _times(table, "time", graph, Schema.of(graph.reading), options or TableOptions())
    moment, nodes = found.values[0], np.arange(graph.n_nodes)
    since, written = own_times(graph, nodes)
    nodes = nodes if written is None else nodes[since <= moment]
    if not len(nodes):
        raise InputError(
            f"--at {quoted(time)}: no node is known by then. The first is from {write_time(since.min(), found.clock)}."
        )
    return examples_at(graph, nodes, np.full(len(nodes), moment), np.repeat(as_written(table, "time"), len(nodes)))


def times_of_run(graph: Graph, trained: Schema, cells: pd.Series, name: str) -> Times:
    """Read times that a run stored, which are written as in its training. ``name`` says where they are from."""
    return _times(_table_of_times(cells.tolist(), name), "time", graph, trained, TableOptions())


def _table_of_times(cells: list[object], name: str) -> Table:
    return Table(name=name, frame=pd.DataFrame({"time": cells}), lines=np.arange(1, len(cells) + 1), unit="value")


def _time_column(table: Table, graph: Graph, reading: Schema) -> str | None:
    names = Names(table.frame.columns, table.name)
    own = reading.tables[reading.table].time if reading.table in reading.tables else None
    if found := names.find("time", reading.label_time, own):
        return found
    if reading.label_time or (graph.database and graph.database.clock):
        likely = [name for name in names.names if may_be_time(name, table.frame[name])]
        if len(likely) == 1 and len([name for name in names.names if name != INDEX]) == 2:
            return likely[0]
    if reading.label_time:
        raise InputError(
            f"{table.name} has no column called time, and the model predicts a node at a time. "
            "Add it, or pass --at TIME to predict every node."
        )
    return None


def _nodes(table: Table, column: str, ids: pa.Array) -> np.ndarray:
    named = id_text(table, column)
    check_filled(table, named, column, "Fill it in, or delete the row.")
    nodes = rows_of(named, ids)
    if (unknown := nodes < 0).any():
        row = int(unknown.argmax())
        remedy = other_spelling(named, ids, "The rows write") or "Correct the id, add the node, or delete the row."
        raise InputError(
            f"{table.place(row)}: node {quoted(named[row].as_py())} is not in the graph "
            f"({counted(unknown.sum(), 'such row')}).\n{remedy}"
        )
    return nodes


def _times(table: Table, column: str, graph: Graph, reading: Schema, options: TableOptions) -> Times:
    """Read times that are written as ``reading`` says. None may be missing, since each asks for a prediction."""
    clock = graph.database.clock if graph.database else None
    if clock is None:
        raise InputError(
            f"{table.name} gives a time, and the graph has none.\nLeave it out, or train a model with --time."
        )
    of_tables = (read.notation.get(read.time or "") for read in reading.tables.values())
    usable = ("dmy", "mdy") if clock == "dates" else (".", ",")
    notation = next((way for way in (*reading.flagged, reading.label_time_notation, *of_tables) if way in usable), None)
    times = read_times(table, column, options, notation, clock)
    if (missing := np.isnan(times.values)).any():
        row, form = int(missing.argmax()), "a date, such as 2024-01-31" if clock == "dates" else "a number"
        raise InputError(
            f"{table.place(row)}: {quoted(table.text(column)[row].as_py())} is not a time "
            f"({counted(missing.sum(), 'such row')}).\nWrite {form}."
        )
    check_clock(times.clock, table.name, clock, "the graph")
    return times
