"""A graph from another library's objects: PyTorch Geometric, networkx and scipy."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from graphwright.base.errors import InputError
from graphwright.base.memory import check_room
from graphwright.base.wording import counted, quote_list
from graphwright.graph.graph import Graph
from graphwright.readers.arrays import from_arrays, noting
from graphwright.readers.edge_database import with_edge_arrays
from graphwright.readers.tables import read_tables
from graphwright.tables.limits import check_limit
from graphwright.tables.options import TableOptions
from graphwright.tables.schema import Schema

_ID, _SOURCE, _TARGET = "(node)", "(from node)", "(to node)"  # names that no attribute is likely to have
MASK_NAMES = ("train_mask", "val_mask", "test_mask")
_PYG_NAMES = ("x", "y", "edge_index", "adj_t", "edge_weight", "edge_type", "edge_attr", *MASK_NAMES)
PYG_BOOKKEEPING = ("num_nodes", "num_classes", "batch", "ptr")
_MOST_COLUMNS = 32  # of a matrix. A wider one is one column of vectors


def from_pyg(data: Any, options: TableOptions | None = None) -> Graph:
    """Convert a ``torch_geometric.data.Data``."""
    options = options or TableOptions()
    has_list = getattr(data, "edge_index", None) is not None
    if not has_list and getattr(data, "adj_t", None) is None:
        if hasattr(data, "edge_index"):
            raise InputError("The Data has neither an edge_index nor an adj_t. Give it one of them.")
        raise InputError(
            f"Expected a PyG Data, and got {type(data).__name__}. "
            "Pass Batch.from_data_list(graphs) for several graphs, or dataset[0] for a dataset of one."
        )
    edges, weights = (
        (array_of(data, "edge_index"), array_of(data, "edge_weight")) if has_list else _transposed_edges(data)
    )
    masks = [array_of(data, name) for name in MASK_NAMES]
    graph = from_arrays(
        "The Data",
        _count_nodes(data),
        edges,
        array_of(data, "x"),
        array_of(data, "y"),
        [None if mask is None else mask.T for mask in masks],
        task=options.task,
    )
    types = array_of(data, "edge_type")
    for name, values in (("edge_weight", weights), ("edge_type", types)):
        if values is not None and values.size != graph.n_edges:
            raise InputError(f"The Data's {name} has shape {values.shape}. Give one value for each edge.")
    if weights is not None:
        graph = replace(graph, edge_weights=weights.ravel().astype(np.float64))
    if types is not None:
        names, codes = np.unique(types.ravel(), return_inverse=True)
        graph = replace(graph, edge_types=codes.astype(np.int64), edge_type_names=tuple(map(str, names)))
    if (attributes := array_of(data, "edge_attr")) is not None:
        columns = matrix_columns(attributes, "edge_attr", graph.n_edges, "The Data")
        graph = with_edge_arrays(graph, columns, options, Schema())
    elif options.label_delay:
        raise InputError("label_delay is given, and a Data has no times. Use a HeteroData, or Graph.from_tables.")
    if unread := [name for name in _attributes(data) if name not in (*_PYG_NAMES, *PYG_BOOKKEEPING)]:
        return noting(
            graph, f"The Data's {quote_list(sorted(unread))}: not read. Only these are: {', '.join(_PYG_NAMES)}."
        )
    return graph


def matrix_columns(matrix: Any, name: str, n_rows: int, where: str) -> pd.DataFrame:
    """Return a matrix with a row for each node or edge as columns or, if it is wide, as one column of vectors."""
    if matrix.shape[:1] != (n_rows,) or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"{where} has {name} of shape {matrix.shape} and type {matrix.dtype}. "
            f"Give {counted(n_rows, 'row')} of numbers."
        )
    width = int(np.prod(matrix.shape[1:]))
    if scipy.sparse.issparse(matrix):
        check_room(n_rows * width * matrix.dtype.itemsize, f"loading {name} as a dense matrix")
        matrix = matrix.toarray()
    matrix = matrix.reshape(n_rows, width)
    if width > _MOST_COLUMNS:
        return pd.DataFrame({name: pd.Series(list(matrix), dtype=object)})
    return pd.DataFrame(matrix, columns=[name] if width == 1 else [f"{name}_{k}" for k in range(width)])


def _attributes(data: Any) -> list[str]:
    return list(data.keys()) if hasattr(data, "keys") else list(getattr(data, "__dict__", ()))


def _count_nodes(data: Any) -> int:
    """Count by the labels or a mask where PyG would go by the edges, and so miss the last nodes if they have none."""
    if "num_nodes" not in _attributes(data) and getattr(data, "x", None) is None:
        for name in ("y", "train_mask", "test_mask"):
            shape = getattr(getattr(data, name, None), "shape", ())
            if shape and shape[0] > 1:  # a single label is the whole graph's
                return shape[0]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that it goes by the edges
        return data.num_nodes or 0


def _transposed_edges(data: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the edges and any weights of ``adj_t``, whose rows are targets."""
    if hasattr(data.adj_t, "to_scipy"):  # torch_sparse
        matrix = data.adj_t.to_scipy(layout="coo")
    elif len(data.adj_t.shape) == 2:
        matrix = scipy.sparse.coo_matrix(array_of(data, "adj_t"))
    else:
        raise InputError(f"The Data's adj_t has shape {tuple(data.adj_t.shape)}. Give one weight for each edge.")
    return np.stack([matrix.col, matrix.row]), None if (matrix.data == 1).all() else matrix.data


def array_of(data: Any, name: str) -> Any:
    """Return an attribute of a PyG object as a NumPy array or a SciPy matrix, or None if it is absent."""
    import torch

    value = getattr(data, name, None)
    if not isinstance(value, torch.Tensor):
        return None if value is None else np.asarray(value)
    tensor = value.detach().cpu()
    if tensor.dtype == torch.bfloat16:
        tensor = tensor.float()
    if tensor.layout == torch.strided:
        return tensor.numpy()
    tensor = tensor.to_sparse_coo().coalesce()
    return scipy.sparse.csr_matrix((tensor.values().numpy(), tensor.indices().numpy()), shape=tensor.shape)


def from_networkx(graph: Any, options: TableOptions, stored: Schema | None = None) -> Graph:
    """Convert a networkx graph by way of its tables."""
    if not hasattr(graph, "is_directed") or not hasattr(graph, "nodes"):
        raise InputError(f"Expected a networkx graph, and got {type(graph).__name__}.")
    # Columns of objects keep integers whole where some nodes lack an attribute.
    nodes = pd.DataFrame([{_ID: str(node), **row} for node, row in graph.nodes(data=True)], dtype=object)
    rows = [{_SOURCE: str(start), _TARGET: str(end), **row} for start, end, row in graph.edges(data=True)]
    edges = pd.DataFrame(rows, dtype=object) if rows else pd.DataFrame(columns=[_SOURCE, _TARGET])
    directed = graph.is_directed() if options.directed is None else options.directed
    options = replace(options, id=_ID, source=_SOURCE, target=_TARGET, directed=directed)
    return read_tables(nodes, edges, options, stored or Schema())


def from_scipy(adjacency: Any, features: Any, labels: Any, task: str | None = None) -> Graph:
    """Convert an adjacency matrix."""
    shape = np.shape(adjacency)
    if len(shape) != 2 or shape[0] != shape[1]:
        raise InputError(f"The adjacency matrix has shape {shape}. Give a square matrix.")
    check_limit("nodes", shape[0], "The adjacency matrix")
    matrix = scipy.sparse.coo_matrix(adjacency, dtype=np.float64, copy=True)
    if (summed := matrix.tocsr()).nnz < matrix.nnz:  # in SciPy, entries at one place add up
        matrix = summed.tocoo()
    matrix.eliminate_zeros()
    if not np.isfinite(matrix.data).all():
        raise InputError("The adjacency matrix holds NaN or infinity. Write 0 where there is no edge.")
    edges = np.stack([matrix.row, matrix.col])
    directed = bool((matrix.tocsr() != matrix.T.tocsr()).nnz)
    graph = from_arrays("The adjacency matrix", shape[0], edges, features, labels, directed=directed, task=task)
    return graph if (matrix.data == 1).all() else replace(graph, edge_weights=matrix.data)
