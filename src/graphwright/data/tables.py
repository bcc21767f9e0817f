"""A graph from a node table and an edge table."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from graphwright.data import layout
from graphwright.data.cells import as_mask, as_text
from graphwright.data.edges import edge_notes
from graphwright.data.files import TableSource, open_table
from graphwright.data.graph import Graph
from graphwright.data.grid import UNNAMED, Grid, Table
from graphwright.data.labels import array_labels, code_text, label_types, text_labels
from graphwright.data.limits import check_limit
from graphwright.data.names import Names, role_key
from graphwright.data.notation import flagged_ways, settle_notation
from graphwright.data.numbers import parse_numbers
from graphwright.data.options import TableOptions
from graphwright.data.wording import counted, listed, quoted
from graphwright.errors import InputError


def read_tables(
    node_source: TableSource, edge_source: TableSource, options: TableOptions, stored: Mapping[str, Any]
) -> Graph:
    """Read a graph. The ``stored`` reading of an earlier graph supplies defaults, and demands no column."""
    known = {role: layout.known_names(role, options, stored) for role in ("nodes", "edges")}
    unknown_nodes = options.unknown_nodes or stored.get("unknown_nodes")
    duplicate_ids = options.duplicate_ids or stored.get("duplicate_ids")

    @cache  # opened as late as possible, so that a wrong node table is refused quickly
    def opened_edges() -> Table | Grid:
        return open_table(edge_source, "edges", known["edges"], options)

    def ends() -> pa.Array:
        return layout.candidate_ends(opened_edges())

    def ends_given(ids: pa.Array) -> pa.Array:
        links = layout.edge_table(opened_edges(), known["edges"], options, ids)
        return pa.concat_arrays([as_text(links.frame[end]) for end in layout.end_columns(links, options, stored)])

    nodes = layout.node_table(open_table(node_source, "nodes", known["nodes"], options), known["nodes"], options, ends)
    if nodes.frame.empty:
        raise InputError(f"{nodes.name} has no rows. It needs one for each node.")
    check_limit("nodes", len(nodes.frame), nodes.name)
    notes = list(nodes.notes)
    names = Names(nodes.frame.columns, nodes.name)
    id_name = layout.id_column(nodes, options, stored, ends_given)
    label = layout.choose(names, options.label, "--label", stored.get("label"), "label")
    if label == id_name:
        raise InputError(f"{quoted(label)} is both the id and the label. Name the ids' column with --id.")
    if options.id is None and names.find("id") != id_name:
        notes.append(f"{nodes.name}: the ids are in column {quoted(id_name)}. Pass --id to use another.")
    if label is None and not stored:
        notes.append(f"{nodes.name} has no column called label. Pass --label one of: {listed(names.names)}.")
    nodes, ids = _unique_nodes(_without_total(nodes, id_name, label, ends, notes), id_name, duplicate_ids, notes)
    if label is None:
        labels, classes, label_notes = array_labels(None, len(ids), nodes.name)
    else:
        labels, classes, label_notes = text_labels(nodes.frame[label], f"Column {quoted(label)}")

    links = layout.edge_table(opened_edges(), known["edges"], options, ids)
    opened_edges.cache_clear()
    check_limit("edges", len(links.frame), links.name)
    notes += [*label_notes, *links.notes]
    ignored = _ignored(names, Names(links.frame.columns, links.name), options, stored)
    features = _feature_names(nodes, ids, {id_name, label, *ignored}, notes)
    kinds = {names.find(name): kind for name, kind in stored.get("kinds", {}).items()}
    kinds |= {Names(features, nodes.name).require(name, "--kind"): k for name, k in options.kinds.items()}
    earlier = {found: way for name, way in stored.get("notation", {}).items() if (found := names.find(name))}
    notation = settle_notation(nodes, {f: kinds.get(f) for f in features}, options, earlier)
    notes += notation.notes

    source, target = layout.end_columns(links, options, stored)
    links, edges, ids = _link(links, (source, target), ids, nodes.name, unknown_nodes, notes)
    weight, relation = _edge_columns(links, (source, target), ignored, options, stored, notes)
    edge_types, type_names = code_text(as_text(links.frame[relation])) if relation else (None, ())
    weights, weight_mark = (
        _weights(links, weight, options, stored.get("weight_mark"), notes) if weight else (None, None)
    )
    directed = stored.get("directed", True) if options.directed is None else options.directed
    return Graph(
        ids=ids.to_numpy(zero_copy_only=False),
        edges=edges,
        labels=np.pad(labels, (0, len(ids) - len(labels)), constant_values=-1),
        classes=classes,
        features=_padded(nodes.frame[features], len(ids)),
        directed=directed,
        edge_weights=weights,
        edge_types=edge_types,
        edge_type_names=type_names,
        notes=(*notes, *edge_notes(edges, len(ids))),
        reading={
            **{"id": id_name, "label": label, "source": source, "target": target},
            **{"weight": weight, "relation": relation, "directed": directed, "ignore": ignored},
            **{"unknown_nodes": unknown_nodes, "duplicate_ids": duplicate_ids, "weight_mark": weight_mark},
            **{"notation": notation.ways, "unsettled": notation.unsettled, "flagged": flagged_ways(options)},
            **label_types(None if label is None else nodes.frame[label]),
            "kinds": {name: kinds[name] for name in features if name in kinds},
        },
    )


def _without_total(
    nodes: Table, id_name: str, label: str | None, ends: Callable[[], pa.Array], notes: list[str]
) -> Table:
    """Drop a spreadsheet's last row of totals, which has no label and no edge."""
    name = as_text(nodes.frame[id_name].tail(1))[0].as_py()
    if name.lower().rstrip(":") not in ("total", "totals", "grand total") or len(nodes.frame) == 1:
        return nodes
    if (label and as_text(nodes.frame[label].tail(1))[0].as_py()) or pc.equal(ends(), name).true_count:
        return nodes
    notes.append(f"{nodes.place(-1)}: dropped {quoted(name)} as a row of totals.")
    return nodes.keep(nodes.lines != nodes.lines[-1])


def _unique_nodes(nodes: Table, column: str, policy: str | None, notes: list[str]) -> tuple[Table, pa.Array]:
    ids = layout.id_text(nodes, column)
    blank = as_mask(pc.equal(ids, ""))
    if blank.any():
        raise InputError(
            f"{nodes.place(int(blank.argmax()))}: the id in column {quoted(column)} is blank "
            f"({counted(blank.sum(), 'such row')}). Fill it in, delete the row, or name the ids with --id."
        )
    first = pc.index_in(ids, ids).to_numpy()
    repeated = first != np.arange(len(ids))
    if not repeated.any():
        return nodes, ids
    row, count = int(repeated.argmax()), counted(repeated.sum(), "such row")
    problem = f"{nodes.place(row)}: id {quoted(ids[row].as_py())} is also on {nodes.unit} {nodes.lines[first[row]]}"
    if policy != "drop":
        raise InputError(
            f"{problem} ({count}). Make the ids unique, name another column with --id, "
            "or pass --duplicate-ids drop to keep the first of each."
        )
    notes.append(f"{problem}. Dropped {count}.")
    return nodes.keep(~repeated), ids.filter(~repeated)


def _ignored(nodes: Names, edges: Names, options: TableOptions, stored: Mapping[str, Any]) -> list[str]:
    found = [nodes.find(name) or edges.find(name) for name in stored.get("ignore", ())]
    for name in options.ignore:
        found.append(nodes.find(name) or edges.find(name) or nodes.require(name, "--ignore"))
    return list(dict.fromkeys(name for name in found if name))


def _feature_names(nodes: Table, ids: pa.Array, taken: set[str | None], notes: list[str]) -> list[str]:
    features = []
    for name in nodes.frame.columns:
        if name in taken:
            continue
        column = nodes.frame[name]
        if name == UNNAMED.format(0):
            notes.append(f"{nodes.name}: the first column has no name, and is left out as a saved index.")
        elif role_key(name) == "id":
            notes.append(f"{nodes.name}: column {quoted(name)} is an id, and is left out.")
        elif len(ids) > 10 and as_text(column.head(10)).equals(ids[:10]) and as_text(column).equals(ids):
            notes.append(f"{nodes.name}: column {quoted(name)} repeats the ids, and is left out.")
        else:
            features.append(name)
    return features


def _link(
    links: Table, columns: tuple[str, str], ids: pa.Array, nodes: str, policy: str | None, notes: list[str]
) -> tuple[Table, np.ndarray, pa.Array]:
    """Return the edge table's kept rows, their ends as node rows, and the ids with any that were added."""
    ends = [layout.id_text(links, column) for column in columns]

    def rows_among(ids: pa.Array) -> np.ndarray:
        return np.stack([pc.index_in(end, ids).fill_null(-1).to_numpy() for end in ends]).astype(np.int64)

    edges = rows_among(ids)
    if policy == "add" and (edges < 0).any():
        new = pa.concat_arrays([end.filter(rows < 0) for end, rows in zip(ends, edges, strict=True)]).unique()
        new = new.filter(pc.not_equal(new, ""))
        notes.append(f"Added {counted(len(new), 'node')} that only {links.name} names, with blank columns.")
        ids = pa.concat_arrays([ids, new])
        check_limit("nodes", len(ids), "The graph")
        edges = rows_among(ids)
    unknown = (edges[0] < 0) | (edges[1] < 0)
    if not unknown.any():
        return links, edges, ids
    row, count = int(unknown.argmax()), counted(unknown.sum(), "such edge")
    node = ends[int(edges[:, row].argmin())][row].as_py()
    problem = f"{links.place(row)}: " + (f"node {quoted(node)} is not in {nodes}" if node else "an end is blank")
    if policy == "drop":
        notes.append(f"{problem}. Dropped {count}.")
        return links.keep(~unknown), edges[:, ~unknown], ids
    remedy = "Add the node, or pass --unknown-nodes drop or --unknown-nodes add."
    if not node:
        remedy = "Fill it in, or pass --unknown-nodes drop."
    if unknown.all():
        remedy += f" No edge matches: check --id, and --source and --target (now {listed(columns)})."
    raise InputError(f"{problem} ({count}).\n{remedy}")


def _edge_columns(
    links: Table,
    ends: tuple[str, str],
    ignored: list[str],
    options: TableOptions,
    stored: Mapping[str, Any],
    notes: list[str],
) -> tuple[str | None, str | None]:
    """Return the columns of weights and of relation types."""
    names = Names([name for name in links.frame.columns if name not in (*ends, *ignored)], links.name)
    weight = layout.choose(names, options.weight, "--weight", stored.get("weight"), "weight")
    relation = layout.choose(names, options.relation, "--relation", stored.get("relation"), "relation", "type", "label")
    if ends != ("source", "target") and options.source is None:
        notes.append(
            f"{links.name}: edges run from column {quoted(ends[0])} to {quoted(ends[1])}. "
            "Pass --source and --target to use others."
        )
    if unused := [name for name in names.names if name not in (weight, relation)]:
        notes.append(f"{links.name}: not read: {listed(unused)}. Pass --weight or --relation to keep one.")
    return weight, relation


def _weights(
    links: Table, column: str, options: TableOptions, stored: str | None, notes: list[str]
) -> tuple[np.ndarray, str | None]:
    """Return the edges' weights and their decimal mark."""
    notation = settle_notation(links, {column: "number"}, options, {column: stored} if stored else {})
    if notation.unsettled:
        raise InputError(notation.unsettled[column])
    mark = notation.ways.get(column)
    values, unreadable = parse_numbers(links.frame[column], mark)
    if (bad := unreadable | np.isinf(values)).any():
        row = int(bad.argmax())
        raise InputError(
            f"{links.place(row)}: the weight {quoted(links.frame[column].iloc[row])} is not a finite number "
            f"({counted(bad.sum(), 'such edge')}). Correct it, or pass --ignore {quoted(column)}."
        )
    if blank := int(np.isnan(values).sum()):
        notes.append(f"{links.name}: gave the weight 1 to {counted(blank, 'edge')} with none.")
    return np.nan_to_num(values, nan=1.0), mark


def _padded(features: pd.DataFrame, n_nodes: int) -> pd.DataFrame:
    return features if len(features) == n_nodes else features.reindex(range(n_nodes))
