"""A graph from a node table and an edge table."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from graphwright.base.errors import InputError
from graphwright.base.wording import counted, quote_list, quoted
from graphwright.graph.edges import edge_notes
from graphwright.graph.graph import Graph, Masks
from graphwright.graph.labels import code_text, label_types
from graphwright.graph.strata import spread_over
from graphwright.readers import layout, linking, node_rows
from graphwright.readers.drafts import Draft, apply_flags, columns_named, of_labels, require_columns, table_named
from graphwright.readers.edge_columns import choose_edge_columns, marked_undirected, read_weights
from graphwright.readers.edge_database import EDGES, NODES, draft_of, with_edge_table
from graphwright.readers.label_table import labels_in, with_label_table
from graphwright.readers.mismatches import other_ends, other_layout
from graphwright.readers.node_columns import read_features
from graphwright.tables.cells import as_text, matches
from graphwright.tables.files import Role, TableSource, open_table
from graphwright.tables.footprints import check_tables_fit
from graphwright.tables.grid import INDEX, Grid, Table
from graphwright.tables.limits import check_limit
from graphwright.tables.names import Names
from graphwright.tables.notation import flagged_ways
from graphwright.tables.notes import Notes
from graphwright.tables.options import TableOptions
from graphwright.tables.schema import VERSION, Schema


def read_tables(
    node_source: TableSource | None,
    edge_source: TableSource,
    options: TableOptions,
    stored: Schema,
    label_source: TableSource | None = None,
    spare_labels: TableSource | None = None,
) -> Graph:
    """Read a graph.

    Args:
        stored: the schema of an earlier graph. It supplies defaults, and demands no column.
        label_source: a table of labels, in place of the node table's column.
        spare_labels: a table of labels to read only if there is neither.
    """
    if stored.layout == "tables":
        raise InputError(
            f"The model was trained on the linked tables {quote_list(stored.tables)}, and not on nodes and edges. "
            "Give it those tables."
        )
    options = stored.filling_in(options)
    label_source = options.labels if label_source is None else label_source
    check_tables_fit(node_source, edge_source, label_source)
    graph = _Reader(edge_source, label_source, spare_labels, options, stored).read(node_source)
    pa.default_memory_pool().release_unused()  # or the tables' memory would count against the limit for the whole run
    return graph


class _Nodes(NamedTuple):
    table: Table
    ids: pa.Array
    id_column: str
    label_column: str | None


@dataclass
class _Reader:
    """One reading of a pair of tables. Each step adds to the notes, and to the schema."""

    edge_source: TableSource
    label_source: TableSource | None
    spare_labels: TableSource | None
    options: TableOptions
    stored: Schema
    notes: Notes = field(default_factory=Notes)
    schema: Schema = field(default_factory=Schema)

    def read(self, node_source: TableSource | None) -> Graph:
        nodes = None if node_source is None else self._nodes(node_source)
        if self.label_source is None and (nodes is None or nodes.label_column is None):
            self.label_source = self.spare_labels
        labels, classes = self._labels(nodes)
        links = self._edge_table(layout.candidate_ends(self._opened_edges) if nodes is None else nodes.ids)
        del self._opened_edges  # as large as the table
        self.notes.extend(links.notes)
        check_limit("edges", len(links.frame), links.name)
        node_draft, edge_draft, ignored = self._drafts(nodes, links)
        del links
        features, masks = self._features(node_draft, nodes)
        ids, edge_fields, n_listed = self._edges(nodes, edge_draft)
        if len(features) < len(ids):
            features = features.reindex(range(len(ids)))
            masks = masks and Masks(*(np.pad(x, ((0, 0), (0, len(ids) - x.shape[1]))) for x in masks))
        options = self.options
        self._record(
            version=self._version,
            id=nodes and nodes.id_column,
            label=nodes and nodes.label_column,
            ignore=ignored,
            unknown_nodes=options.unknown_nodes,
            duplicate_ids=options.duplicate_ids,
            unlabelled=options.unlabelled,
            flagged=flagged_ways(options),
            label_table=self.label_source is not None,
        )
        graph = Graph(
            ids=ids.to_numpy(zero_copy_only=False),
            labels=spread_over(len(ids), np.arange(len(labels)), labels),
            classes=classes,
            features=features,
            splits=masks,
            **edge_fields,
            notes=tuple(self.notes.sentences),
            warnings=tuple(self.notes.warnings),
            reading=self.schema.to_json(),
        )
        graph = self._with_label_table(graph, options.unknown_nodes or ("add" if nodes is None else None))
        return with_edge_table(graph, node_draft, edge_draft, n_listed, options, self.stored)

    def _with_label_table(self, graph: Graph, policy: str | None) -> Graph:
        if self.label_source is None:
            return graph
        options = self.options
        try:
            return with_label_table(graph, self.label_source, options, self.stored, policy)
        except InputError as error:
            if self.label_source is not self.spare_labels or options.label:
                raise
            doubt = f"The folder's labels were not read. {error}".replace("\n", " ")
            return replace(graph, notes=(*graph.notes, doubt), warnings=(*graph.warnings, doubt))

    def _record(self, **found: Any) -> None:
        self.schema = self.schema.replace(**found)

    @property
    def _version(self) -> int:
        return self.stored.version if self.stored else VERSION

    def _known(self, role: Role) -> set[str]:
        return layout.known_names(role, self.options, self.stored)

    def _open(self, source: TableSource, role: Role) -> Table | Grid:
        return open_table(source, role, self._known(role), self.options, verbatim=self._version == 1)

    @cached_property
    def _opened_edges(self) -> Table | Grid:
        """Opened as late as possible, so that a wrong node table is refused quickly."""
        return self._open(self.edge_source, "edges")

    def _edge_table(self, ids: pa.Array) -> Table:
        return layout.edge_table(self._opened_edges, self._known("edges"), self.options, ids)

    def _defaults(self, table: Table) -> Schema:
        """Return the stored schema, with what the format fixes in place of the columns that this table lacks."""
        defaults = self.stored.to_json()
        for part, fixed in table.defaults.items():
            if part not in defaults or (isinstance(defaults[part], str) and defaults[part] not in table.frame):
                defaults[part] = fixed
        return Schema.of(defaults)

    def _end_columns(self, links: Table) -> tuple[str, str]:
        times = [column for name in self.options.time for _, column in columns_named(name, [Draft(EDGES, links)])]
        untimed = replace(links, frame=links.frame.head(0).drop(columns=times))
        return layout.end_columns(untimed, self.options, self._defaults(links))

    def _nodes(self, source: TableSource) -> _Nodes:
        options, notes = self.options, self.notes

        def first_columns_of_edges() -> pa.Array:
            return layout.candidate_ends(self._opened_edges)

        def ends_given(ids: pa.Array) -> pa.Array:
            links = self._edge_table(ids)
            return pa.concat_arrays([as_text(links.frame[end]) for end in self._end_columns(links)])

        def edge_header() -> list[str]:
            opened = self._opened_edges
            return opened.first_row() if isinstance(opened, Grid) else list(opened.frame.columns)

        opened = self._open(source, "nodes")
        table = layout.node_table(opened, self._known("nodes"), options.node_header, first_columns_of_edges)
        if table.frame.empty:
            raise InputError(f"{table.name} has no rows. It needs one for each node.")
        check_limit("nodes", len(table.frame), table.name)
        names = Names([name for name in table.frame.columns if name != INDEX], table.name)
        id_column = layout.id_column(table, options, self._defaults(table), ends_given)
        notes.extend(table.notes)
        label = self._label_column(names)
        if label == id_column:
            raise InputError(f"{quoted(label)} is both the id and the label. Name the ids' column with --id.")
        if options.id is None and names.find("id") != id_column:
            where = "the row index" if id_column == INDEX else f"in column {quoted(id_column)}"
            notes.add(f"{table.name}: the ids are {where}. Pass --id to use another.")
        table = node_rows.without_total_node(table, id_column, label, first_columns_of_edges, notes)
        table, ids = node_rows.unique_nodes(table, id_column, options.duplicate_ids, edge_header, notes)
        return _Nodes(table, ids, id_column, label)

    def _label_column(self, names: Names) -> str | None:
        if self.label_source is not None or self.spare_labels is not None:
            label = names.find(self.options.label or self.stored.label or "label")
            if label and self.label_source is not None:
                self.notes.add(
                    f"{names.table}: column {quoted(label)} is left out, as the labels have their own table."
                )
            return label
        label = layout.choose(names, self.options.label, "--label", self.stored.label, "label")
        if label is None and not self.stored:
            self.notes.add(
                f"{names.table} has no column called label. Pass --label one of: {quote_list(names.names)}. "
                "If the labels have a file of their own, pass --labels FILE."
            )
        return label

    def _labels(self, nodes: _Nodes | None) -> tuple[np.ndarray, tuple[str, ...]]:
        if nodes is None and self.options.label and self.label_source is None:
            raise InputError("--label names a column, and there is no node table. Pass --labels FILE or --nodes FILE.")
        if nodes is None or nodes.label_column is None or self.label_source is not None:
            self._record(**label_types(None))
            return np.zeros(0, np.int64), ()
        found = labels_in(nodes.table, nodes.label_column, self.options, self.stored, self.notes)
        self._record(**found.reading)
        return found.values, found.classes

    def _drafts(self, nodes: _Nodes | None, links: Table) -> tuple[Draft, Draft, list[str]]:
        """Return the two tables with what the flags say of their columns, and the names of those that are ignored."""
        edge_draft = Draft(EDGES, links, taken=set(self._end_columns(links)))
        node_draft = draft_of(NODES, pd.DataFrame())
        if nodes is not None:
            node_draft = Draft(NODES, nodes.table, nodes.id_column, taken=set(filter(None, [nodes.label_column])))
        drafts = [node_draft, edge_draft]
        if self.options.table and table_named(self.options.table, drafts) is not node_draft:
            raise InputError(
                f"--table {quoted(self.options.table)} is not the node table. To predict another table's rows, "
                "put the tables in a folder and give that as GRAPH."
            )
        ignored = self._ignored(nodes, drafts)
        for draft in drafts:
            draft.ignored = {x for x in draft.names.names if x in ignored or f"{draft.name}.{x}" in ignored}
        apply_flags(drafts, self.options, self.stored)
        return node_draft, edge_draft, ignored

    def _ignored(self, nodes: _Nodes | None, drafts: list[Draft]) -> list[str]:
        """Return the columns that ``--ignore`` names. The node table's comes first, unless it is the label."""
        node_names, edge_names = (draft.names for draft in drafts)

        def find(name: str) -> str | None:
            found = node_names.find(name)
            is_label = nodes is not None and found == nodes.label_column
            found = (edge_names.find(name) if found is None or is_label else None) or found
            return found or next((f"{draft.name}.{column}" for draft, column in columns_named(name, drafts)), None)

        for name in self.options.ignore:
            if not of_labels([name]):
                require_columns(name, "--ignore", drafts)
        return list(dict.fromkeys(filter(None, map(find, (*self.stored.ignore, *self.options.ignore)))))

    def _features(self, draft: Draft, nodes: _Nodes | None) -> tuple[pd.DataFrame, Masks | None]:
        if nodes is None:
            self._record(notation={}, unsettled={}, kinds={})
            return pd.DataFrame(), None
        columns, masks, reading = read_features(draft, nodes.ids, self.options, self.stored, self.notes)
        self._record(**reading)
        return columns, masks

    def _edges(self, nodes: _Nodes | None, draft: Draft) -> tuple[pa.Array, dict[str, Any], int]:
        """Return every node's id, the graph's fields that describe the edges, and the number that the table lists.

        The draft is left with a row for each of the graph's edges.
        """
        options, notes, links = self.options, self.notes, draft.table
        stored = self._defaults(links)
        ends = self._end_columns(links)
        links = linking.without_total_edge(links, ends, nodes.ids if nodes else None, notes)
        columns = choose_edge_columns(links, [x for x in draft.names.names if x not in draft.free], options, stored)
        self._check_layout(links, ends, columns.unread, nodes)
        guessed = options.source is None and options.target is None and not self.stored
        doubt = other_ends(links, ends, columns.unread) if guessed else None
        if nodes is None:
            links, edges, ids = linking.link_alone(links, ends, options.unknown_nodes, doubt, notes)
        else:
            table, ids, id_column, _ = nodes
            links, edges, ids = linking.link(table, id_column, ids, links, ends, options.unknown_nodes, doubt, notes)
        if ends != ("source", "target") and options.source is None and "source" not in links.defaults:
            notes.add(
                f"{links.name}: edges run from column {quoted(ends[0])} to {quoted(ends[1])}. "
                "Pass --source and --target to use others."
            )

        directed, both_ways = self._directions(links, columns.direction, stored)
        n_listed = edges.shape[1]
        edges = np.hstack([edges, edges[::-1, both_ways]]) if len(both_ways) else edges
        draft.table = links.take(np.append(np.arange(n_listed), both_ways)) if len(both_ways) else links
        draft.taken.update(filter(None, [columns.direction]))
        found: dict[str, Any] = {"edges": edges, "directed": directed}
        weight_mark = None
        if columns.weight:
            weights, weight_mark = read_weights(links, columns.weight, options, stored.weight_mark, notes)
            found["edge_weights"] = np.append(weights, weights[both_ways])
        if columns.relation:
            types, found["edge_type_names"] = code_text(as_text(links.frame[columns.relation]))
            found["edge_types"] = np.append(types, types[both_ways])
        notes.add(*edge_notes(edges, len(ids)))
        self._record(source=ends[0], target=ends[1], directed=directed, relation=columns.relation)
        self._record(weight=columns.weight, weight_mark=weight_mark)
        return ids, found, n_listed

    def _check_layout(self, links: Table, ends: tuple[str, str], unread: list[str], nodes: _Nodes | None) -> None:
        if not unread or self.options.source or self.options.target:
            return
        ids = nodes.ids if nodes else as_text(links.frame[ends[0]]).unique()
        if doubt := other_layout(links, ends, unread, ids):
            # Whole numbers may be weights or times that happen to be ids too.
            if self.stored or (matches(ids, r"\d+").all() and links.frame.shape[1] < min(len(ids), 10)):
                self.notes.warn(doubt)
            else:
                raise InputError(f"{doubt} If each row is one edge, name its ends with --source and --target.")

    def _directions(self, links: Table, column: str | None, stored: Schema) -> tuple[bool, np.ndarray]:
        """Return whether the graph is directed, and the rows of its edges that run both ways all the same."""
        directed = stored.directed if self.options.directed is None else self.options.directed
        no_rows = np.zeros(0, np.int64)
        if column is None:
            return directed is not False, no_rows
        undirected = marked_undirected(links, column)
        if directed is None:
            directed = not undirected.all()
        mixed = directed and undirected.any() and not undirected.all()
        self.notes.add(
            f"{links.name}: column {quoted(column)} holds directions, and calls {counted(undirected.sum(), 'edge')} "
            f"undirected{'. Each of those is read in both directions' if mixed else ''}."
        )
        return directed, np.flatnonzero(undirected) if mixed else no_rows
