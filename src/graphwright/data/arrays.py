"""A graph from arrays, in memory or in an ``.npz`` file."""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from graphwright.data.edges import edge_notes, is_symmetric
from graphwright.data.graph import Graph
from graphwright.data.labels import array_labels, label_types
from graphwright.data.limits import check_limit
from graphwright.data.wording import counted, listed
from graphwright.errors import InputError

MASK_KEYS = ("train_masks", "val_masks", "test_masks")
_KEYS = ("node_features", "node_labels", "edges", *MASK_KEYS)


def from_arrays(
    where: str,
    n_nodes: int,
    edges: np.ndarray,
    features: Any,
    labels: Any,
    masks: Sequence[np.ndarray | None] = (),
    directed: bool | None = None,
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
    codes, classes, notes = array_labels(labels, n_nodes, where)
    edges = _checked_edges(edges, n_nodes, where)
    features = _checked_features(features, n_nodes, where, notes)
    directed = not is_symmetric(edges, n_nodes) if directed is None else directed
    return Graph(
        ids=np.array(list(map(str, range(n_nodes))), dtype=object),
        edges=edges,
        labels=codes,
        classes=classes,
        features=features,
        directed=directed,
        splits=_checked_masks(masks, n_nodes, where),
        notes=(*notes, *edge_notes(edges, n_nodes)),
        reading={"directed": directed, **label_types(labels)},
    )


def read_npz(path: Path, directed: bool | None) -> Graph:
    """Read ``node_features``, ``node_labels``, ``edges`` and any masks."""
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as file:
            keys = list(file.files)
            arrays = {key: file[key] for key in _KEYS if key in keys}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Save plain arrays, not objects, with numpy.savez."
        ) from error
    features, labels = arrays.get("node_features"), arrays.get("node_labels")
    per_node = labels if features is None else features
    if "edges" not in arrays or per_node is None or not per_node.ndim:
        raise InputError(
            f"{path.name} holds {listed(keys)}. Save it with the arrays node_features (nodes, width), "
            "node_labels (nodes,) and edges (edges, 2)."
        )
    edges = arrays["edges"]
    edges = edges.T if edges.ndim == 2 and edges.shape[1] == 2 else edges
    masks = [arrays.get(key) for key in MASK_KEYS]
    return from_arrays(path.name, len(per_node), edges, features, labels, masks, directed)


def _checked_edges(edges: np.ndarray, n_nodes: int, where: str) -> np.ndarray:
    if not edges.size:
        return np.zeros((2, 0), np.int64)
    if edges.ndim != 2 or len(edges) != 2 or edges.dtype.kind not in "iuf":
        raise InputError(
            f"{where} has edges of shape {edges.shape} and type {edges.dtype}. Give two node rows an edge."
        )
    check_limit("edges", edges.shape[1], where)
    unknown = ((edges < 0) | (edges >= n_nodes) | (edges != np.round(edges))).any(axis=0)
    if unknown.any():
        edge = int(unknown.argmax())
        raise InputError(
            f"{where}, edge {edge}: {edges[:, edge].tolist()} names a node that does not exist "
            f"({counted(unknown.sum(), 'such edge')}). Number the nodes from 0 to {n_nodes - 1}."
        )
    return np.array(edges, np.int64, order="C")


def _checked_features(features: Any, n_nodes: int, where: str, notes: list[str]) -> Any:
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
        notes.append(f"The features hold {counted(odd, 'missing or infinite value')}.")
    return features


def _checked_masks(
    masks: Sequence[np.ndarray | None], n_nodes: int, where: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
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
    train, validation, test = (
        np.broadcast_to(False if mask is None else mask, (n_splits, n_nodes)).astype(bool) for mask in masks
    )
    return train, validation, test
