"""Making a node table hold one row for each node."""

from collections.abc import Callable, Collection

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from graphwright.base.errors import InputError
from graphwright.base.wording import counted, quoted
from graphwright.readers.layout import could_be_ids
from graphwright.tables.cells import as_mask, as_text
from graphwright.tables.grid import INDEX, UNNAMED, Table
from graphwright.tables.ids import check_filled, id_text, integer_ids, is_total
from graphwright.tables.names import Names, looks_like_id
from graphwright.tables.notes import Notes
from graphwright.tables.numbers import parse_numbers

_FEW_REPEATS = 0.1  # of the rows. More are not slips, so keeping the first of each is not the remedy


def without_total_node(
    nodes: Table, id_name: str, label: str | None, ends: Callable[[], pa.Array], notes: Notes
) -> Table:
    """Drop a spreadsheet's last row of totals, which has no edge, and no label or the sum of the others."""
    name = as_text(nodes.frame[id_name].tail(1))[0].as_py()
    if not is_total(name) or len(nodes.frame) == 1:
        return nodes
    if (label and _ends_in_a_label(nodes.frame[label])) or pc.equal(ends(), name).true_count:
        return nodes
    notes.add(f"{nodes.place(-1)}: dropped {quoted(name)} as a row of totals.")
    return nodes.without_last_row()


def _ends_in_a_label(column: pd.Series) -> bool:
    if not as_text(column.tail(1))[0].as_py():
        return False
    readings = (parse_numbers(column, mark)[0] for mark in ".,")
    return not any(np.isclose(np.nansum(values[:-1]), values[-1], rtol=1e-3) for values in readings)


def unique_nodes(
    nodes: Table, column: str, policy: str | None, edge_columns: Callable[[], Collection[str]], notes: Notes
) -> tuple[Table, pa.Array]:
    """Return the table with one row for each id, and the ids.

    Args:
        policy: ``drop`` keeps the first row of a repeated id.
        edge_columns: gives the edge table's column names, and is called only if an id repeats.
    """
    ids = id_text(nodes, column)
    check_filled(nodes, ids, column, "Fill it in, delete the row, or name the ids with --id.")
    if (numbers := integer_ids(nodes, column)) is not None and np.diff(np.sort(numbers)).all():
        return nodes, ids
    first = pc.index_in(ids, ids).to_numpy()
    repeated = first != np.arange(len(ids))
    if not repeated.any():
        return nodes, ids
    row, count = int(repeated.argmax()), counted(repeated.sum(), "such row")
    earlier = nodes.place(first[row]) if nodes.parts else f"{nodes.unit} {nodes.lines[first[row]]}"
    problem = f"{nodes.place(row)}: id {quoted(ids[row].as_py())} is also on {earlier}"
    differing = _differing_columns(nodes, first, repeated)
    several_graphs = _several_graphs(nodes, ids, differing, edge_columns())
    if policy != "drop":
        raise InputError(f"{problem} ({count}). {several_graphs or _remedy(nodes, differing, repeated)}")
    notes.add(f"{problem}. Dropped {count}.")
    if several_graphs:
        notes.warn(f"{nodes.name}: the rows that were dropped may be other nodes. {several_graphs}")
    return nodes.keep(~repeated), ids.filter(~repeated)


def _differing_columns(nodes: Table, first: np.ndarray, repeated: np.ndarray) -> list[str]:
    """Return the columns in which a repeated row differs from the first of its id."""
    later, earlier = nodes.frame[repeated], nodes.frame.iloc[first[repeated]]
    names = [name for name in nodes.frame.columns if name not in (INDEX, UNNAMED.format(0))]
    return [name for name in names if as_mask(pc.not_equal(as_text(later[name]), as_text(earlier[name]))).any()]


def _several_graphs(nodes: Table, ids: pa.Array, differing: list[str], edge_columns: Collection[str]) -> str | None:
    """Explain repeats that a column of both tables tells apart, as one that numbers the graphs of a collection."""
    in_edges = Names(dict.fromkeys(edge_columns), "the edge table")
    for name in differing:
        if name.isdigit() or not in_edges.find(name):
            continue
        pairs = pa.table({"group": as_text(nodes.frame[name]), "id": ids})
        if pairs.group_by(["group", "id"]).aggregate([]).num_rows == len(ids) > len(pairs["group"].unique()):
            return (
                f"The ids are unique only within column {quoted(name)}, which the edges have too. "
                "Join its value to each id in both tables, as in 3-17."
            )
    return None


def _remedy(nodes: Table, differing: list[str], repeated: np.ndarray) -> str:
    if not differing:
        return "The rows are copies: pass --duplicate-ids drop to keep one of each."
    if unique := [name for name in differing if looks_like_id(name) and could_be_ids(nodes.frame[name])]:
        return f"Column {quoted(unique[0])} has no repeats. If it holds the ids, pass --id {quoted(unique[0])}."
    remedy = f"The rows differ in column {quoted(differing[0])}. Give each node one row, or name other ids with --id."
    if repeated.sum() <= max(1, _FEW_REPEATS * len(repeated)):
        remedy += " If the first row of each id is the right one, pass --duplicate-ids drop."
    return remedy
