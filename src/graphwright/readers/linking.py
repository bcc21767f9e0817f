"""Finding the nodes that each edge joins."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphwright.base.errors import InputError
from graphwright.base.wording import counted, quoted
from graphwright.readers.mismatches import TablePair, two_id_spaces
from graphwright.tables.cells import as_text
from graphwright.tables.grid import Table
from graphwright.tables.ids import id_text, integer_ids, is_total, rows_of, rows_of_integers, without_decimals
from graphwright.tables.limits import check_limit
from graphwright.tables.notes import Notes


class Linked(NamedTuple):
    """The edge table's kept rows, their ends as ``(2, n_edges)`` node rows, and the ids with any that were added."""

    links: Table
    edges: np.ndarray
    ids: pa.Array


def without_total_edge(links: Table, columns: tuple[str, str], ids: pa.Array | None, notes: Notes) -> Table:
    """Drop a spreadsheet's last row of totals, which names no node but for chance among its sums."""
    if links.frame.empty:
        return links
    cells = [as_text(links.frame[name].tail(1))[0].as_py() for name in (links.frame.columns[0], *columns)]
    if not (word := next(filter(is_total, cells), None)):
        return links
    if ids is None:
        ids = pa.concat_arrays([as_text(links.frame[name].iloc[:-1]) for name in columns])
    is_node = pc.is_in(pa.array(cells[1:], ids.type), ids).to_pylist()
    names_a_node = any(known and not cell.isdigit() for cell, known in zip(cells[1:], is_node, strict=True))
    if all(is_node) or (names_a_node and all(cells[1:])):
        return links
    notes.add(f"{links.place(-1)}: dropped {quoted(word)} as a row of totals.")
    return links.without_last_row()


def link_alone(links: Table, columns: tuple[str, str], policy: str | None, doubt: str | None, notes: Notes) -> Linked:
    """Take the nodes from the edges, in the order in which those name them."""
    ends = [id_text(links, column) for column in columns]
    if doubt := doubt or two_id_spaces(links.name, columns, ends):
        notes.warn(f"The edges may join the wrong nodes. {doubt}")
    ids = links.nodes
    if ids is None:
        row_by_row = np.arange(2 * len(links.frame)).reshape(2, -1).T.ravel()
        ids = spelled_once(pa.concat_arrays(ends).take(row_by_row).unique())
    if not len(ids):
        raise InputError(f"{links.name} has no edges, and there is no node table. Name one with --nodes.")
    check_limit("nodes", len(ids), links.name)
    notes.add(f"There is no node table, so the nodes are those that {links.name} names.")
    edges = np.stack([rows_of(end, ids) for end in ends])
    return _without_unknown(Linked(links, edges, ids), ends, links.name, policy, None, notes)


def link(
    nodes: Table,
    id_column: str,
    ids: pa.Array,
    links: Table,
    columns: tuple[str, str],
    policy: str | None,
    doubt: str | None,
    notes: Notes,
) -> Linked:
    """Find each edge's ends among the node table's ids.

    Args:
        policy: what to do with an edge to a node that is not listed: ``add``, ``drop``, or else refuse.
        doubt: why the columns may not be the edges' ends.
    """
    join = TablePair(nodes, id_column, ids, links, columns)
    if _numbers_rows(links, ids):
        from_zero = _positions_from_zero(ids)
        meaning = f"row k of {nodes.name}" if from_zero is None else "the node whose id is k - 1"
        notes.add(f"{links.name}: row k of the matrix is taken for {meaning}.")
        rows = np.stack([rows_of(end, links.nodes) for end in join.ends])
        return Linked(links, rows if from_zero is None else from_zero[rows], ids)
    edges = _edges_of(join)
    all_known = edges.min(initial=0) >= 0
    cause = doubt or (join.two_id_spaces() if all_known else join.cause_of_unknown_nodes())
    if cause and (policy in ("add", "drop") or all_known):
        notes.warn(f"The edges may join the wrong nodes. {cause}")
    if all_known:
        return Linked(links, edges, ids)
    ends = join.ends
    if policy == "add":
        unknown = pa.concat_arrays([end.filter(rows < 0) for end, rows in zip(ends, edges, strict=True)])
        new = spelled_once(unknown.unique())
        notes.add(f"Added {counted(len(new), 'node')} that only {links.name} names, with blank columns.")
        ids = pa.concat_arrays([ids, new])
        check_limit("nodes", len(ids), "The graph")
        edges = np.stack([rows_of(end, ids) for end in ends])
    return _without_unknown(Linked(links, edges, ids), ends, nodes.name, policy, cause, notes)


def _edges_of(join: TablePair) -> np.ndarray:
    ids = integer_ids(join.nodes, join.id_column)
    sources, targets = (integer_ids(join.links, column) for column in join.end_columns)
    if ids is None or sources is None or targets is None:
        return np.stack([rows_of(end, join.ids) for end in join.ends])
    return rows_of_integers([sources, targets], ids)


def spelled_once(ids: pa.Array) -> pa.Array:
    """Return distinct ids without the blank one, and without 7.0 if 7 is among them."""
    plain = without_decimals(ids)
    is_twin = pc.and_(pc.not_equal(plain, ids), pc.is_in(plain, ids))
    return ids.filter(pc.and_not(pc.not_equal(ids, ""), is_twin))


def _numbers_rows(links: Table, ids: pa.Array) -> bool:
    """Say whether a matrix, whose nodes have only numbers, goes with a node table of its size and with other ids."""
    numbers = links.nodes if links.defaults.get("numbered_nodes") else None
    return numbers is not None and len(numbers) == len(ids) and not pc.all(pc.is_in(numbers, ids)).as_py()


def _positions_from_zero(ids: pa.Array) -> np.ndarray | None:
    """Return the rows of the ids 0, 1, 2 and so on, if those are the ids."""
    rows = rows_of(pa.array(range(len(ids))).cast(ids.type), ids)
    return rows if (rows >= 0).all() else None


def _without_unknown(
    linked: Linked, ends: list[pa.Array], nodes_name: str, policy: str | None, cause: str | None, notes: Notes
) -> Linked:
    """Drop or refuse the edges with an end that is blank or not a node."""
    links, edges, ids = linked
    unknown = (edges[0] < 0) | (edges[1] < 0)
    if not unknown.any():
        return linked
    row, count = int(unknown.argmax()), counted(unknown.sum(), "such edge")
    node = ends[int(edges[:, row].argmin())][row].as_py()
    problem = f"{links.place(row)}: " + (f"node {quoted(node)} is not in {nodes_name}" if node else "an end is blank")
    if policy == "drop":
        notes.add(f"{problem}. Dropped {count}.")
        return Linked(links.keep(~unknown), edges[:, ~unknown], ids)
    if cause:
        remedy = cause
    elif not node:
        remedy = "Fill it in, or pass --unknown-nodes drop."
    elif unknown.mean() > 0.5:
        remedy = f"If {nodes_name} lists only some of the nodes, pass --unknown-nodes add."
    else:
        remedy = "Add the node, or pass --unknown-nodes drop or --unknown-nodes add."
    raise InputError(f"{problem} ({count}).\n{remedy}")
