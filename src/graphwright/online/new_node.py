"""Reading a node that the graph lacks, with its columns and its edges or rows."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from graphwright.base.errors import InputError
from graphwright.base.wording import counted, quote_list, quoted
from graphwright.graph.database import NEVER, Link, LinkedTable
from graphwright.graph.graph import Graph
from graphwright.online.cells import rows_like, text_of
from graphwright.online.examples import Nodes, UnknownNode
from graphwright.readers.edge_database import EDGES
from graphwright.relational.paths import Key
from graphwright.tables.schema import Schema

Row = Mapping[str, Any]

_FIELDS = ("id", "columns", "edges", "rows")
_UNNAMED = "(new)"


class NewNode(NamedTuple):
    """What a node adds to a graph.

    Attributes:
        graph: The node alone, with its columns.
        tables: The new rows of each table, among them the node's own.
        parents: For each key of those tables, each new row's parent. A table's new rows are numbered after its others.
        time: When it is predicted, unless another time is asked for.
        own_time: Its time in its table, or `NEVER`.
    """

    graph: Graph
    tables: dict[str, LinkedTable]
    parents: dict[Key, np.ndarray]
    time: float
    own_time: float


class NewNodeReader:
    """Reads new nodes, which are written with the names of the graph's own files."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes, self._graph, self._database = nodes, nodes.graph, nodes.database
        self._schema = Schema.of(nodes.graph.reading)

    @cached_property
    def _ids(self) -> dict[str, pd.Index]:
        return {name: pd.Index(x.ids, object) for name, x in self._database.tables.items() if x.ids is not None}

    def read(self, node: Row) -> NewNode:
        _check_names(node, _FIELDS, "a new node", "field")
        name, main = text_of(node.get("id"), "id").strip() or _UNNAMED, self._database.main
        if self._nodes.has(name):
            raise InputError(f"node {quoted(name)} is in the graph already.\nPass its id alone, or choose another id.")
        own, features = self._columns(node.get("columns"))
        rows = {main: [own], **self._rows(node)}
        new_ids = {main: [name]}
        parents = {
            Key.of(link): self._parents(link, rows[link.table], new_ids)
            for link in self._database.links
            if link.table in rows
        }
        self._join_to_node(rows, parents)
        tables = {table: self._table(table, cells, parents, name) for table, cells in rows.items()}
        for table in new_ids.keys() - {main}:  # values that link rows, and that no row had
            ids = np.array(new_ids[table], object)
            times = None if self._database.tables[table].times is None else np.full(len(ids), NEVER)
            tables[table] = LinkedTable(pd.DataFrame(index=range(len(ids))), ids=ids, times=times)
        ids, edges = np.array([name], object), np.zeros((2, 0), np.int64)
        graph = Graph(ids, edges, np.full(1, -1), (), features, self._graph.directed, reading=self._graph.reading)
        own_times = tables[main].times
        own_time = NEVER if own_times is None else float(own_times[0])
        return NewNode(graph, tables, parents, self._time(tables, own_time), own_time)

    def _columns(self, columns: Any) -> tuple[Row, Any]:
        """Return the node's row of the main table, and its features."""
        features = self._graph.features
        if not isinstance(features, pd.DataFrame):
            return {}, _matrix_row(columns, features.shape[1])
        columns = {} if columns is None else columns
        _check_names(columns, [*features, *self._names(self._database.main)], "the node table", "column")
        given = features[[name for name in features if name in columns]]  # the encoder names any that it lacks
        return columns, rows_like(given, [columns], self._schema.notation)

    def _rows(self, node: Row) -> dict[str, Sequence[Row]]:
        main = self._database.main
        linked = sorted({link.table for link in self._database.links if link.parent == main} - {main})
        rows = {} if node.get("rows") is None else node["rows"]
        _check_names(rows, linked, "the data that refers to a node", "table")
        if edges := _listed(node.get("edges"), EDGES):
            if EDGES not in linked:
                raise InputError(f"linked tables have no edges.\nGive the node's rows, by table: {quote_list(linked)}.")
            rows = {**rows, EDGES: edges}
        rows = {table: _listed(own, table) for table, own in rows.items()}
        for table, own in rows.items():
            for row in own:
                _check_names(row, self._names(table), f"table {quoted(table)}", "column")
        return {table: own for table, own in rows.items() if own}

    def _names(self, table: str) -> list[str]:
        """Return the columns that a new row may have."""
        keys = [self._column_of(link) for link in self._database.links if link.table == table]
        read = self._schema.tables.get(table)
        others = [read.key, read.time] if read else []
        others += [name.removeprefix(f"{table}.") for name in self._schema.ignore]
        others += [self._schema.label] if table == self._database.main else []  # which is never read
        return [*self._database.tables[table].columns, *keys, *filter(None, others)]

    def _column_of(self, link: Link) -> str:
        ends = {"source": self._schema.source, "target": self._schema.target}
        return (link.table == EDGES and self._schema.layout != "tables" and ends.get(link.column)) or link.column

    def _parents(self, link: Link, rows: Sequence[Row], new_ids: dict[str, list[str]]) -> np.ndarray:
        """Return the row that each key names, or -1 for a blank. A value that merely links rows may be new."""
        column, known = self._column_of(link), self._ids[link.parent]
        is_shared = link.parent != self._database.main and link.parent not in self._schema.tables
        names = [text_of(row.get(column), column).strip() for row in rows]
        parents = known.get_indexer(pd.Index(names, object))
        for place, name in enumerate(names):
            if parents[place] >= 0 or not name:
                continue
            if is_shared and name not in new_ids.setdefault(link.parent, []):
                new_ids[link.parent].append(name)
            if name not in new_ids.get(link.parent, ()):
                raise UnknownNode(
                    f"column {quoted(column)} names {quoted(name)}, which is not in table {quoted(link.parent)}.\n"
                    "Correct the id, or leave out that link."
                )
            parents[place] = len(known) + new_ids[link.parent].index(name)
        return parents

    def _join_to_node(self, rows: Mapping[str, Sequence[Row]], parents: dict[Key, np.ndarray]) -> None:
        """Let a row that leaves one key to the main table blank refer to the new node by it."""
        main, node = self._database.main, self._graph.n_nodes
        for table in rows.keys() - {main}:
            ends = [own for key, own in parents.items() if key.table == table and key.parent == main]
            may_join = ~(np.stack(ends) == node).any(0) & ((np.stack(ends) < 0).sum(0) == 1)
            for own in ends:
                own[may_join & (own < 0)] = node
            is_joined = (np.stack(ends) == node).any(0)
            if table == EDGES and self._schema.layout != "tables":
                is_joined &= (np.stack(ends) >= 0).all(0)
            if not is_joined.all():
                keys = [self._column_of(x) for x in self._database.links if x.table == table and x.parent == main]
                raise InputError(
                    f"row {is_joined.argmin() + 1} of {quoted(table)} does not link the new node to the graph.\n"
                    f"Of {quote_list(keys)}, give one the new node's id or leave it out, and fill in any other."
                )

    def _table(self, name: str, rows: Sequence[Row], parents: Mapping[Key, np.ndarray], node: str) -> LinkedTable:
        table, read = self._database.tables[name], self._schema.tables.get(name)
        ids = times = None
        if name == self._database.main:
            ids = np.array([node], object)
        elif table.ids is not None:
            ids = np.array([text_of(row.get(read.key) if read and read.key else None, "id") for row in rows], object)
        if read and read.time:
            times = np.array([self._own_time(name, read.time, row.get(read.time)) for row in rows])
        elif table.times is not None:
            times = self._inherited_times(name, len(rows), parents)
        columns = rows_like(table.columns, rows, table.schema.notation)
        return replace(table, columns=columns, ids=ids, times=times, written=None)

    def _own_time(self, table: str, column: str, value: object) -> float:
        try:
            return self._nodes.read_time(value)
        except InputError as error:
            raise InputError(
                f"a new row of {quoted(table)} has the time {quoted(text_of(value, column))}.\n"
                f"Give its column {quoted(column)} a time that is written as the graph's are."
            ) from error

    def _inherited_times(self, name: str, count: int, parents: Mapping[Key, np.ndarray]) -> np.ndarray:
        """Return the latest time of the rows that each refers to. The new node is known to itself at any time."""
        times = np.full(count, -np.inf)
        for key, rows in parents.items():
            if key.table == name and (known := self._database.tables[key.parent].times) is not None:
                is_old = (rows >= 0) & (rows < len(known))
                times[is_old] = np.maximum(times[is_old], known[rows[is_old]])
        return times

    def _time(self, tables: Mapping[str, LinkedTable], own_time: float) -> float:
        if not self._nodes.is_timed:
            return NEVER
        if self._nodes.predicts_events and np.isfinite(own_time):
            return own_time
        times = [time for table in tables.values() if table.times is not None for time in table.times if time < NEVER]
        return float(max([self._nodes.latest, *times]))


def _listed(rows: Any, table: str) -> Sequence[Row]:
    if isinstance(rows, pd.DataFrame):
        return rows.to_dict("records")
    if rows is not None and not isinstance(rows, list | tuple):
        raise InputError(f"the new {quoted(table)} are not a list.\nGive a list, with an entry for each row.")
    return rows or ()


def _check_names(given: object, allowed: Collection[str], where: str, noun: str) -> None:
    allowed = dict.fromkeys(allowed)
    if not isinstance(given, Mapping):
        raise InputError(f"{where} needs values by name, and got {quoted(given)}.\nName them: {quote_list(allowed)}.")
    if unknown := [name for name in given if name not in allowed]:
        raise InputError(f"{where} has no {noun} {quote_list(unknown)}.\nIts {noun}s are {quote_list(allowed)}.")


def _matrix_row(values: Any, width: int) -> np.ndarray:
    try:
        return np.array(values, np.float64).reshape(1, width)
    except (TypeError, ValueError, OverflowError):
        raise InputError(
            f"the graph's features are a matrix.\nGive a new node's columns as a list of {counted(width, 'number')}."
        ) from None
