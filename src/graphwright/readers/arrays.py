"""A graph from arrays, in memory or in an ``.npz`` file."""

import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from graphwright.base.errors import InputError
from graphwright.base.memory import check_room
from graphwright.base.wording import counted, quote_list, quoted
from graphwright.graph.edges import edge_notes, is_symmetric
from graphwright.graph.graph import Graph, Masks
from graphwright.graph.tasks import given_labels
from graphwright.tables.limits import check_limit
from graphwright.tables.notes import Notes

MASK_KEYS = ("train_masks", "val_masks", "test_masks")
_KEYS = ("node_features", "node_labels", "edges", *MASK_KEYS)
_PER_BYTE, _PER_NODE, _PER_EDGE = 1.25, 50, 25  # bytes of memory for the arrays, their checks, the ids and the edges


def from_arrays(
    where: str,
    n_nodes: int,
    edges: np.ndarray,
    features: Any,
    labels: Any,
    masks: Sequence[np.ndarray | None] = (),
    directed: bool | None = None,
    task: str | None = None,
) -> Graph:
    """Check arrays and make a graph of them.

    Args:
        where: what to call the data in messages.
        edges: ``(2, n_edges)`` node rows.
        masks: training, validation and test masks, each ``(n_splits, n_nodes)``, ``(n_nodes,)`` or absent.
        directed: ``None`` means undirected if every edge has its reverse.
    """
    check_limit("nodes", n_nodes, where)
    if not n_nodes:
        raise InputError(f"{where} has no nodes. Give it features or labels for at least one.")
    notes = Notes()
    found = given_labels(labels, n_nodes, task, where, notes)
    edges = _checked_edges(edges, n_nodes, where)
    features = _checked_features(features, n_nodes, where, notes)
    directed = not is_symmetric(edges, n_nodes) if directed is None else directed
    return Graph(
        ids=np.array(list(map(str, range(n_nodes))), dtype=object),
        edges=edges,
        labels=found.values,
        classes=found.classes,
        features=features,
        directed=directed,
        splits=_checked_masks(masks, n_nodes, where),
        notes=(*notes.sentences, *edge_notes(edges, n_nodes)),
        warnings=tuple(notes.warnings),
        reading={"directed": directed, **found.reading},
    )


def read_npz(path: Path, directed: bool | None, task: str | None = None) -> Graph:
    """Read ``node_features``, ``node_labels``, ``edges`` and any masks."""
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as file:
            keys = list(file.files)
            _check_shapes(zipfile.ZipFile(stream), path.name)
            arrays = {key: file[key] for key in _KEYS if key in keys}
    except InputError:
        raise
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Save plain arrays, not objects, with numpy.savez."
        ) from error
    features, labels = arrays.get("node_features"), arrays.get("node_labels")
    per_node = labels if features is None else features
    if "edges" not in arrays or per_node is None or not per_node.ndim:
        raise InputError(
            f"{path.name} holds {quote_list(keys)}. Save it with the arrays node_features (nodes, width), "
            "node_labels (nodes,) and edges (edges, 2)."
        )
    edges = arrays["edges"]
    edges = edges.T if edges.ndim == 2 and edges.shape[1] == 2 else edges
    masks = [arrays.get(key) for key in MASK_KEYS]
    graph = from_arrays(path.name, len(per_node), edges, features, labels, masks, directed, task)
    unread = [key for key in keys if key not in _KEYS]
    return (
        noting(graph, f"{path.name}: not read: {quote_list(unread)}. Only these are: {', '.join(_KEYS)}.")
        if unread
        else graph
    )


def noting(graph: Graph, *sentences: str) -> Graph:
    """Return the graph with more notes."""
    return replace(graph, notes=(*graph.notes, *sentences))


def check_graph(graph: object) -> None:
    if not isinstance(graph, Graph):
        raise InputError(
            f"expected a Graph, not a {type(graph).__name__}.\n"
            "Make one with Graph.from_tables, Graph.from_pyg, Graph.from_networkx, Graph.from_scipy or Graph.load."
        )
    check_consistent(graph)


def check_consistent(graph: Graph) -> None:
    """Refuse a graph whose fields do not fit together, as those given to its constructor may not."""
    where, n_nodes = "The graph", graph.n_nodes
    if not isinstance(graph.edges, np.ndarray) or graph.edges.dtype.kind not in "iu" or graph.edges.ndim != 2:
        raise InputError("The graph's edges are not an array of row numbers. Give a NumPy array of shape (2, n_edges).")
    _check_edges(graph.edges, n_nodes, where)
    lengths = {"labels": n_nodes, "features": n_nodes, "edge_weights": graph.n_edges, "edge_types": graph.n_edges}
    for name, length in lengths.items():
        value = getattr(graph, name)
        if np.shape(value)[:1] != (length,) and (value is not None or not name.startswith("edge")):
            raise InputError(f"The graph's {name} have the shape {np.shape(value)}. Give {counted(length, 'row')}.")
    _check_labels(graph)
    _check_database(graph)
    if graph.edge_types is not None and not _are_codes(graph.edge_types, len(graph.edge_type_names)):
        count = len(graph.edge_type_names)
        raise InputError(f"The graph's edge_types must be -1, or positions in its {count:,} edge_type_names.")
    _checked_masks(graph.splits or (), n_nodes, where)


def _check_database(graph: Graph) -> None:
    database, timed = graph.database, graph.timed_labels
    if timed is not None:
        lengths = {len(part) for part in (timed.times, timed.written, timed.labels, timed.splits)}
        are_nodes = _are_codes(timed.nodes, graph.n_nodes) and (timed.nodes >= 0).all()
        if database is None or lengths != {len(timed)} or not are_nodes or not np.isfinite(timed.times).all():
            raise InputError("The graph's timed_labels need a database, and a node, a time and a label for each row.")
        _check_labels(replace(graph, labels=timed.labels))
    if database is None:
        return
    sizes = {name: len(table) for name, table in database.tables.items()}
    if sizes.get(database.main) != graph.n_nodes:
        raise InputError("The graph's database needs a main table with a row for each node. Use Graph.subgraph.")
    for name, table in database.tables.items():
        if table.times is not None and (table.times.shape != (len(table),) or np.isnan(table.times).any()):
            raise InputError(f"The graph's table {quoted(name)} needs a time for each row, or none.")
    for link in database.links:
        if len(link.rows) != sizes.get(link.table) or not _are_codes(link.rows, sizes.get(link.parent, 0)):
            raise InputError(
                f"The graph's link {quoted(link.column)} needs, for each row of {quoted(link.table)}, a row of "
                f"{quoted(link.parent)} or -1."
            )


def _are_codes(codes: Any, count: int) -> bool:
    return np.asarray(codes).dtype.kind in "iu" and np.max(codes, initial=-1) < count


def _check_labels(graph: Graph) -> None:
    labels, count = graph.labels, len(graph.classes)
    if not isinstance(labels, np.ndarray):
        are_valid = False
    elif graph.task == "regression":
        are_valid = not count and not np.isinf(labels).any()
    elif graph.task == "multilabel":
        are_valid = labels.shape[1] == count and _are_codes(labels, 2) and (labels[graph.labelled] >= 0).all()
    else:
        are_valid = _are_codes(labels, count)
    if not are_valid:
        raise InputError(
            f"The graph's labels must be -1, or positions in its {count:,} classes.\nFor regression they are finite "
            "floats or NaN, with no classes. For sets they are a column of 0 and 1 for each, with -1 for a whole row."
        )


def _check_shapes(archive: zipfile.ZipFile, where: str) -> None:
    """Refuse arrays past a limit, or too large for the memory, by their headers, before they are unpacked."""
    needed = 0.0
    for key in ("node_features", "node_labels", "edges"):
        if f"{key}.npy" not in archive.namelist():
            continue
        with archive.open(f"{key}.npy") as stream:
            is_first_version = np.lib.format.read_magic(stream) == (1, 0)
            read_header = (
                np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
            )
            shape = (*read_header(stream)[0], 1, 1)
        if key == "edges":
            check_limit("edges", max(shape), where)
            needed += _PER_EDGE * max(shape)
        else:
            check_limit("nodes", shape[0], where)
            check_limit("matrix columns", shape[1], where)
            needed += _PER_NODE * shape[0]
        needed += _PER_BYTE * archive.getinfo(f"{key}.npy").file_size
    check_room(needed, f"loading {where}")


def _checked_edges(edges: np.ndarray, n_nodes: int, where: str) -> np.ndarray:
    if not edges.size:
        return np.zeros((2, 0), np.int64)
    _check_edges(edges, n_nodes, where)
    return np.array(edges, np.int64, order="C")


def _check_edges(edges: np.ndarray, n_nodes: int, where: str) -> None:
    if edges.ndim != 2 or len(edges) != 2 or edges.dtype.kind not in "iuf":
        raise InputError(
            f"{where} has edges of shape {edges.shape} and type {edges.dtype}. Give two node rows an edge."
        )
    check_limit("edges", edges.shape[1], where)
    if edges.dtype.kind != "f" and (not edges.size or (edges.min() >= 0 and edges.max() < n_nodes)):
        return
    wrong = (edges < 0) | (edges >= n_nodes)
    if edges.dtype.kind == "f":
        wrong |= edges != np.round(edges)
    if (unknown := wrong.any(axis=0)).any():
        edge = int(unknown.argmax())
        raise InputError(
            f"{where}: edge {edge} names row {edges[wrong[:, edge].argmax(), edge]}, and there are "
            f"{counted(n_nodes, 'node')} ({counted(unknown.sum(), 'such edge')}). "
            f"Number the nodes from 0 to {n_nodes - 1}."
        )


def _checked_features(features: Any, n_nodes: int, where: str, notes: Notes) -> Any:
    if features is None:
        return pd.DataFrame(index=range(n_nodes))
    if not isinstance(features, pd.DataFrame) and not scipy.sparse.issparse(features):
        features = np.asarray(features)
        features = features[:, None] if features.ndim == 1 else features
    if features.ndim != 2 or features.shape[0] != n_nodes:
        raise InputError(
            f"{where} has features of shape {features.shape} for {counted(n_nodes, 'node')}. "
            "Give a matrix with one row for each node."
        )
    if isinstance(features, pd.DataFrame):
        check_limit("columns", features.shape[1], where)
        return features.reset_index(drop=True).rename(columns=str)
    check_limit("matrix columns", features.shape[1], where)
    if features.dtype.kind not in "biuf":
        raise InputError(f"{where} has features of type {features.dtype}. Give numbers, or use tables.")
    if not features.shape[1]:
        return pd.DataFrame(index=range(n_nodes))
    features = scipy.sparse.csr_matrix(features) if scipy.sparse.issparse(features) else features
    values = features.data if scipy.sparse.issparse(features) else features
    if odd := values.size - int(np.isfinite(values).sum()):
        notes.add(f"The features hold {counted(odd, 'missing or infinite value')}.")
    return features


def _checked_masks(masks: Sequence[np.ndarray | None], n_nodes: int, where: str) -> Masks | None:
    given = [np.atleast_2d(mask) for mask in masks if mask is not None]
    if not given:
        return None
    n_splits = max(map(len, given))
    for mask in given:
        if mask.shape not in ((n_splits, n_nodes), (1, n_nodes)) or not np.isin(mask, (0, 1)).all():
            raise InputError(
                f"{where} has a split mask of shape {mask.shape} and type {mask.dtype}. "
                f"Give true or false for {counted(n_nodes, 'node')} in every split."
            )
    return Masks(*(np.broadcast_to(False if x is None else x, (n_splits, n_nodes)).astype(bool) for x in masks))
