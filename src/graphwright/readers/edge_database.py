"""The database of a graph that came as nodes and edges, if its edges are more than pairs of nodes."""

from dataclasses import replace

import numpy as np
import pandas as pd

from graphwright.base.wording import quote_list
from graphwright.graph.database import Link
from graphwright.graph.edges import has_repeats
from graphwright.graph.graph import Graph
from graphwright.readers.database import Assembly
from graphwright.readers.drafts import Draft
from graphwright.tables.grid import Table
from graphwright.tables.options import TableOptions
from graphwright.tables.schema import Schema

NODES, EDGES = "nodes", "edges"


def with_edge_table(
    graph: Graph, nodes: Draft, edges: Draft, n_listed: int, options: TableOptions, stored: Schema
) -> Graph:
    """Return the graph with a database, where its tables call for one or a model's graph had one.

    Args:
        edges: with a row for each of the graph's edges.
        n_listed: the edges that the file lists. Any after them are reverses that were added.
    """
    assembly, reading = _assembly(graph, nodes, edges, options, stored), Schema.of(graph.reading)
    roles = {reading.weight: "number", reading.relation: "category"}
    edges.kinds |= {name: kind for name, kind in roles.items() if name}
    if stored and stored.layout is None:
        if unread := [name for name in edges.free if name not in roles]:
            assembly.notes.add(f"{edges.table.name}: not read, as the model reads none of them: {quote_list(unread)}.")
        if options.time or options.links or options.label_delay:
            assembly.notes.add("--time, --link and --label-delay are not used, as the model was trained without them.")
        return assembly.without_database()
    columns = assembly.choose_columns(edges, kept=tuple(roles))
    types = None if graph.edge_types is None else graph.edge_types[:n_listed]
    is_needed = (
        stored
        or set(columns) - set(roles)
        or graph.timed_labels is not None
        or any(draft.time or draft.links for draft in (nodes, edges))
        or has_repeats(graph.edges[:, :n_listed], types, graph.n_nodes)
    )
    return assembly.with_database("edges") if is_needed else assembly.without_database()


def with_edge_arrays(graph: Graph, columns: pd.DataFrame | None, options: TableOptions, stored: Schema) -> Graph:
    """Return a graph from arrays with a database, whose edge table has its weights, its types and these columns."""
    frame = pd.DataFrame(index=range(graph.n_edges)) if columns is None else columns
    kinds = {}
    if graph.edge_weights is not None:
        frame = frame.assign(edge_weight=graph.edge_weights)
    if graph.edge_types is not None:
        frame = frame.assign(edge_type=pd.Categorical.from_codes(graph.edge_types, list(graph.edge_type_names)))
        kinds["edge_type"] = "category"
    edges = replace(draft_of(EDGES, frame), kinds=kinds)
    assembly = _assembly(graph, draft_of(NODES, pd.DataFrame()), edges, options, stored)
    assembly.columns[EDGES] = {name: name for name in frame}
    return assembly.with_database("edges")


def _assembly(graph: Graph, nodes: Draft, edges: Draft, options: TableOptions, stored: Schema) -> Assembly:
    ends = [Link(EDGES, name, NODES, rows) for name, rows in zip(("source", "target"), graph.edges, strict=True)]
    return Assembly(graph, nodes, [edges], options, stored, found=ends)


def draft_of(name: str, frame: pd.DataFrame) -> Draft:
    """Return the draft of a table that no file holds."""
    return Draft(name, Table(name=f"the {name}", frame=frame, lines=np.arange(len(frame)) + 1, unit="row"))
