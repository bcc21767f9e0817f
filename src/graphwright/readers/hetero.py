"""A graph from PyTorch Geometric's ``HeteroData``: a table for each type of node and of edge."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from graphwright.base.errors import InputError
from graphwright.base.wording import counted, quote_list, quoted
from graphwright.graph.database import Link
from graphwright.graph.graph import Graph
from graphwright.readers.arrays import from_arrays, noting
from graphwright.readers.database import Assembly
from graphwright.readers.drafts import Draft
from graphwright.readers.edge_database import draft_of
from graphwright.readers.linked import with_direct_edges
from graphwright.readers.objects import MASK_NAMES, PYG_BOOKKEEPING, array_of, matrix_columns
from graphwright.tables.options import TableOptions
from graphwright.tables.schema import Schema

_NODE_COLUMNS, _EDGE_COLUMNS, _TIMES = ("x",), ("edge_attr", "edge_weight"), ("time", "edge_time")
EdgeType = tuple[str, str, str]


def from_hetero_data(data: Any, options: TableOptions) -> Graph:
    """Convert a ``HeteroData``. Its nodes are those of one type."""
    main, sizes = _main_type(data, options.table), {name: _count_nodes(data, name) for name in data.node_types}
    store, where = data[main], f"The HeteroData's {quoted(main)}"
    masks = [None if (mask := array_of(store, name)) is None else mask.T for name in MASK_NAMES]
    features, no_edges = array_of(store, "x"), np.zeros((2, 0), np.int64)
    if isinstance(features, np.ndarray):
        features = matrix_columns(features, "x", sizes[main], where)
    graph = from_arrays(where, sizes[main], no_edges, features, array_of(store, "y"), masks, True, options.task)

    others = [_draft(name, data[name], size, _NODE_COLUMNS) for name, size in sizes.items() if name != main]
    links, reverses = [], _reverse_types(data)
    for kind in (kind for kind in data.edge_types if kind not in reverses):
        name, ends = "__".join(kind), _ends(data, kind, sizes)
        others.append(_draft(name, data[kind], ends.shape[1], _EDGE_COLUMNS))
        links += [Link(name, "source", kind[0], ends[0]), Link(name, "target", kind[2], ends[1])]
    if reverses:
        graph = noting(graph, f"Left out, as the reverses of other edges: {quote_list(map('__'.join, reverses))}.")
    if unread := _unread(data, main):
        graph = noting(graph, f"The HeteroData's {quote_list(unread)}: not read.")
    assembly = Assembly(graph, _draft(main, store, sizes[main], ()), others, options, Schema(), found=links)
    assembly.columns = {draft.name: {name: name for name in draft.free} for draft in others}
    return with_direct_edges(assembly.with_database("tables"))


def _main_type(data: Any, asked: str | None) -> str:
    labelled = [name for name in data.node_types if "y" in data[name]]
    if asked in data.node_types or (asked is None and len(labelled) == 1):
        return asked or labelled[0]
    if asked is not None:
        problem = f"no node type {quoted(asked)}"
    else:
        problem = f"labels y on {counted(len(labelled), 'node type')}"
    choices = quote_list(data.node_types if asked else labelled or data.node_types)
    raise InputError(f"The HeteroData has {problem}. Name the type to predict as table=, one of: {choices}.")


def _count_nodes(data: Any, name: str) -> int:
    store = data[name]
    if "num_nodes" in store:
        return int(store["num_nodes"])
    if per_node := [store[key] for key in ("x", "y", "time", *MASK_NAMES) if key in store]:
        return per_node[0].shape[0]
    ends = (
        array_of(data[kind], "edge_index")[side]
        for kind in data.edge_types
        for side, end in enumerate(kind[::2])
        if end == name and "edge_index" in data[kind]
    )
    return 1 + max((int(rows.max(initial=-1)) for rows in ends), default=-1)


def _draft(name: str, store: Any, size: int, attributes: tuple[str, ...]) -> Draft:
    where = f"The HeteroData's {quoted(name)}"
    time = next((key for key in _TIMES if key in store), None)
    keys = [key for key in (*attributes, time) if key and key in store]
    parts = [matrix_columns(array_of(store, key), key, size, where) for key in keys]
    frame = pd.concat([pd.DataFrame(index=range(size)), *parts], axis="columns")
    if time is not None and time not in frame:
        raise InputError(f"{where} has a {time} of shape {tuple(store[time].shape)}. Give one number for each row.")
    return replace(draft_of(name, frame), time=time)


def _ends(data: Any, kind: EdgeType, sizes: dict[str, int]) -> np.ndarray:
    ends, where = array_of(data[kind], "edge_index"), f"The HeteroData's {quoted('__'.join(kind))}"
    if ends is None or ends.ndim != 2 or len(ends) != 2 or ends.dtype.kind not in "iu":
        raise InputError(f"{where} has no edge_index of whole numbers. Give it one of shape (2, n_edges).")
    for rows, name in zip(ends, kind[::2], strict=True):
        if name not in sizes:
            raise InputError(f"{where} joins nodes of type {quoted(name)}, which has none. Set its num_nodes.")
        if (wrong := (rows < 0) | (rows >= sizes[name])).any():
            raise InputError(
                f"{where}: edge {wrong.argmax()} names row {rows[wrong.argmax()]} of {quoted(name)}, which has "
                f"{counted(sizes[name], 'node')} ({counted(wrong.sum(), 'such edge')}). Number each type from 0."
            )
    return ends.astype(np.int64)


def _reverse_types(data: Any) -> list[EdgeType]:
    """Return the edge types that repeat another backwards, as ``ToUndirected`` adds them, and tell nothing more."""
    stores = {kind: data[kind] for kind in data.edge_types if "edge_index" in data[kind]}
    kept: list[EdgeType] = []
    for kind in sorted(stores, key=lambda kind: (-len(stores[kind]), kind[1].startswith("rev_"))):
        if not any(other[::-2] == kind[::2] and _mirrors(stores[kind], stores[other]) for other in kept):
            kept.append(kind)
    return [kind for kind in stores if kind not in kept]


def _mirrors(store: Any, other: Any) -> bool:
    ends, reverse = array_of(store, "edge_index"), array_of(other, "edge_index")[::-1]
    if ends.shape != reverse.shape or ends.ndim != 2:
        return False
    order, other_order = np.lexsort(ends), np.lexsort(reverse)
    return np.array_equal(ends[:, order], reverse[:, other_order]) and all(
        key in other
        and store[key].shape[:1] == order.shape == other[key].shape[:1]
        and np.array_equal(array_of(store, key)[order], array_of(other, key)[other_order], equal_nan=True)
        for key in (*_EDGE_COLUMNS, *_TIMES)
        if key in store
    )


def _unread(data: Any, main: str) -> list[str]:
    read = {*_NODE_COLUMNS, *_EDGE_COLUMNS, *_TIMES, *PYG_BOOKKEEPING, "edge_index"}
    stores = {name: data[name] for name in data.node_types} | {"__".join(x): data[x] for x in data.edge_types}
    keys = ((name, key) for name, store in stores.items() for key in store if key not in read)
    return [f"{name}.{key}" for name, key in keys if name != main or key not in ("y", *MASK_NAMES)]
