"""Labels in a table of their own."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from graphwright.base.errors import InputError
from graphwright.base.wording import counted, quote_list, quoted
from graphwright.graph.example_rows import with_splits
from graphwright.graph.graph import Graph
from graphwright.graph.splits import holds_a_split
from graphwright.graph.strata import spread_over
from graphwright.graph.tasks import Labels, column_labels, task_to_read
from graphwright.graph.timed_labels import TimedLabels
from graphwright.readers import label_times, layout
from graphwright.readers.drafts import LABELS
from graphwright.readers.linking import spelled_once
from graphwright.readers.mismatches import other_spelling
from graphwright.readers.node_rows import without_total_node
from graphwright.readers.time_warnings import holds_dates
from graphwright.tables.cells import as_text
from graphwright.tables.files import TableSource, open_table
from graphwright.tables.grid import INDEX, UNNAMED, Table
from graphwright.tables.ids import check_filled, id_text, rows_of
from graphwright.tables.limits import check_limit
from graphwright.tables.names import Names
from graphwright.tables.notation import settle_notation
from graphwright.tables.notes import Notes
from graphwright.tables.options import TableOptions
from graphwright.tables.schema import Schema
from graphwright.tables.times import as_written


def with_label_table(
    graph: Graph, source: TableSource, options: TableOptions, stored: Schema, policy: str | None
) -> Graph:
    """Return the graph with the labels, and any split columns, of a table that has a row for each labelled node.

    If the table has a time, it has a row for each example, and the graph gets timed labels.

    Args:
        policy: what to do with the label of a node that the graph lacks: ``add``, ``drop``, or else refuse.
    """
    notes, ids = Notes(list(graph.notes), list(graph.warnings)), pa.array(graph.ids, pa.large_string())
    known = layout.known_names("labels", options, stored.replace(id=Schema.of(graph.reading).id))
    table = layout.node_table(open_table(source, "labels", known, options), known, None, lambda: ids)
    if table.frame.empty:
        raise InputError(f"{table.name} has no rows. It needs one for each labelled node.")
    notes.extend(table.notes)
    time = label_times.time_column(table, options, stored)
    id_name = id_column(table, graph, ids, options, time)
    others = [name for name in table.frame.columns if name not in (id_name, time, INDEX, UNNAMED.format(0))]
    splits = [name for name in others if holds_a_split(table.frame[name])]
    label = _label_column(table, [name for name in others if name not in splits], options, stored, notes)
    table = without_total_node(table, id_name, label, lambda: ids, notes)
    if time is None:
        likely = None if stored else label_times.likely_time(table, [x for x in others if x != label], options)
        if task_to_read(options.task, stored) == "multilabel" and not likely and options.duplicate_ids != "drop":
            table = _with_rows_joined(table, id_name, label, notes)
        table, named = _one_row_each(table, id_name, options.duplicate_ids, likely, notes)
    else:
        table, named, times = label_times.timed_rows(table, id_name, time, options, stored, notes)

    rows = rows_of(named, ids)
    if (rows < 0).any():
        if cause := other_spelling(named, ids, "The labels write"):
            raise InputError(f"{table.name} names nodes that are not in the graph. {cause}")
        graph, rows = _with_unknown_nodes(graph, table, named, rows, policy, notes)
    known_rows = rows >= 0
    table, rows = table.keep(known_rows), rows[known_rows]
    found = labels_in(table, label, options, stored, notes)
    notes.add(f"The labels are those of column {quoted(label)} in {table.name}.")
    if isinstance(graph.features, pd.DataFrame) and (twin := Names(graph.features.columns, "the graph").find(label)):
        notes.add(f"The node table's column {quoted(twin)} is left out, as the labels have that name.")
        graph = replace(graph, features=graph.features.drop(columns=twin))
    reading = {"label": label, **found.reading}
    if time is None:
        graph = _with_splits(graph, table.frame[splits].set_axis(rows).reindex(range(graph.n_nodes)), notes)
        graph = replace(graph, labels=spread_over(graph.n_nodes, rows, found.values))
    else:
        timed = TimedLabels(rows, times.values[known_rows], as_written(table, time), found.values, table.frame[splits])
        graph = replace(graph, labels=timed.latest(graph.n_nodes), timed_labels=timed)
        reading |= {"label_time": time, "label_time_notation": times.notation, "clock": times.clock}
    return replace(
        graph,
        classes=found.classes,
        notes=tuple(notes.sentences),
        warnings=tuple(notes.warnings),
        reading=Schema.of(graph.reading).replace(**reading).to_json(),
    )


def labels_in(table: Table, column: str, options: TableOptions, stored: Schema, notes: Notes) -> Labels:
    """Read a table's column of labels."""

    def decimal() -> str | None:
        notation = settle_notation(table, {column: "number"}, options, {})
        if notation.unsettled:  # the other columns may show the mark
            notation = settle_notation(table, dict.fromkeys(table.frame) | {column: "number"}, options, {})
        if column in notation.unsettled and not stored:  # a model's graph needs no labels
            raise InputError(notation.unsettled[column])
        return notation.ways.get(column)

    task, where = task_to_read(options.task, stored), f"Column {quoted(column)}"
    return column_labels(table.frame[column], task, where, table.place, notes, options.unlabelled, decimal)


def id_column(table: Table, graph: Graph, ids: pa.Array, options: TableOptions, time: str | None = None) -> str:
    """Return ``id``, the node table's id column, or else the first of those that name the most nodes."""
    names = Names((name for name in table.frame.columns if name != time), table.name)
    if len([name for name in names.names if name != INDEX]) < 2 and INDEX not in names.names:
        raise InputError(f"{table.name} has one column. It needs the nodes' ids in one, and their labels in another.")
    in_node_table = Schema.of(graph.reading).id
    if found := names.find("id", in_node_table if in_node_table != INDEX else None):
        return found
    label = names.find(options.label, "label")
    saved_index = [name for name in names.names if name in (INDEX, UNNAMED.format(0))]
    columns = [name for name in names.names if name != label and name not in saved_index]
    if not columns or (label is None and len(columns) == 1):  # the one column holds the labels
        return (saved_index or columns)[0]
    return max(columns, key=lambda name: int((rows_of(table.text(name).unique(), ids) >= 0).sum()))


def _with_rows_joined(table: Table, column: str, label: str, notes: Notes) -> Table:
    """Turn a row for each node and label into a row for each node."""
    ids, cells = id_text(table, column).to_pandas(), table.text(label).to_pandas()
    repeated = (ids.duplicated() & (ids != "")).to_numpy()
    if not repeated.any() or cells.str.match(r"[\[{(]").any():
        return table
    notes.add(f"{table.name}: the labels on a node's several rows are taken together.")
    joined = cells.groupby(ids).transform(lambda own: ";".join(filter(None, own)))
    return replace(table, frame=table.frame.assign(**{label: joined.to_numpy()})).keep(~repeated)


def _one_row_each(
    table: Table, column: str, policy: str | None, likely_time: str | None, notes: Notes
) -> tuple[Table, pa.Array]:
    """Return the table with one row for each node, and their ids. A column that may be a time gets a warning."""
    named = id_text(table, column)
    check_filled(table, named, column, "Fill it in, or delete the row.")
    repeated = pc.index_in(named, named).to_numpy() != np.arange(len(named))
    flag = f"--time {quoted(f'{LABELS}.{likely_time}')}"
    if likely_time and (policy == "drop" or not repeated.any()):
        notes.warn(
            f"Column {quoted(likely_time)} of {table.name} may be a time, and is not read, so the score may not hold "
            f"for the future. If each label holds at that time, pass {flag}."
        )
    if not repeated.any():
        return table, named
    row, count = int(repeated.argmax()), counted(repeated.sum(), "such row")
    problem = f"{table.place(row)}: node {quoted(named[row].as_py())} has an earlier row"
    if policy == "drop":
        notes.add(f"{problem}. Dropped {count}.")
        return table.keep(~repeated), named.filter(~repeated)
    if likely_time:
        raise InputError(f"{problem} ({count}). For labels at several times, call their column time, or pass {flag}.")
    raise InputError(f"{problem} ({count}). Keep one for each node, or pass --duplicate-ids drop to keep the first.")


def _label_column(table: Table, names: list[str], options: TableOptions, stored: Schema, notes: Notes) -> str:
    label = layout.choose(Names(names, table.name), options.label, "--label", stored.label, "label")
    if label is None:
        offered = [name for name in names if not holds_dates(table.frame[name])] or names
        if len(offered) != 1:
            raise InputError(f"{table.name} has no column called label. Pass --label one of: {quote_list(offered)}.")
        label = offered[0]
    if unread := [name for name in names if name != label]:
        notes.add(f"{table.name}: not read: {quote_list(unread)}.")
    return label


def _with_unknown_nodes(
    graph: Graph, table: Table, named: pa.Array, rows: np.ndarray, policy: str | None, notes: Notes
) -> tuple[Graph, np.ndarray]:
    """Add, drop or refuse the labelled nodes that the graph lacks. Return it with each label's row, or -1."""
    unknown = rows < 0
    first, count = int(unknown.argmax()), counted(unknown.sum(), "such row")
    problem = f"{table.place(first)}: node {quoted(named[first].as_py())} is not in the graph"
    if unknown.all():
        raise InputError(
            f"{problem}, and nor is any other.\nWrite the ids as the graph does, such as {quoted(graph.ids[0])}, "
            "in a column called id."
        )
    if policy == "drop":
        notes.add(f"{problem}. Dropped {count}.")
        return graph, rows
    can_add = isinstance(graph.features, pd.DataFrame) and graph.splits is None
    if policy != "add" or not can_add:
        remedy = "Correct the id, or pass --unknown-nodes drop" + " or --unknown-nodes add" * can_add
        raise InputError(f"{problem} ({count}).\n{remedy}.")
    new = spelled_once(named.filter(unknown).unique())
    ids = np.concatenate([graph.ids, new.to_numpy(zero_copy_only=False)])
    check_limit("nodes", len(ids), "The graph")
    notes.add(f"Added {counted(len(new), 'node')} that only {table.name} names, with no edges.")
    rows = np.where(unknown, graph.n_nodes + rows_of(named, new), rows)
    return replace(graph, ids=ids, features=graph.features.reindex(range(len(ids)))), rows


def _with_splits(graph: Graph, splits: pd.DataFrame, notes: Notes) -> Graph:
    twice = [name for name in splits if isinstance(graph.features, pd.DataFrame) and name in graph.features]
    if any(pc.not_equal(as_text(splits[name]), as_text(graph.features[name])).true_count for name in twice):
        notes.add(f"Column {quote_list(twice)} of the node table is replaced by that of the labels.")
    return with_splits(graph, splits)


def with_unlabelled(graph: Graph, options: TableOptions) -> Graph:
    """Return a graph from arrays without the classes that ``--unlabelled`` names."""
    if graph.task == "multilabel":
        raise InputError("--unlabelled does not apply to a matrix of labels.\nWrite a row of -1 where none is known.")
    notes = Notes()
    cells = graph.labels if graph.task == "regression" else np.array([*graph.classes, ""], object)[graph.labels]
    found = column_labels(pd.Series(cells), graph.task, "The labels", str, notes, options.unlabelled)
    kept = [note for note in graph.notes if note not in graph.warnings]  # those were on the labels as they were
    notes = Notes([*kept, *notes.sentences], notes.warnings)
    return replace(
        graph, labels=found.values, classes=found.classes, notes=tuple(notes.sentences), warnings=tuple(notes.warnings)
    )
