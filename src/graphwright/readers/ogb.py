"""The raw files of an Open Graph Benchmark dataset for node prediction."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from graphwright.base.errors import InputError
from graphwright.base.wording import counted, quote_list
from graphwright.graph.graph import Graph
from graphwright.readers.arrays import from_arrays, noting
from graphwright.tables.unpacking import naming_damage, read_bytes

_READ = ("edge", "node-feat", "node-label", "num-node-list", "num-edge-list")


def raw_folder(folder: Path) -> Path | None:
    """Return the folder of OGB's raw files, if it is this one or its ``raw``."""
    return next((raw for raw in (folder / "raw", folder) if _file(raw, "edge") and _file(raw, "num-node-list")), None)


def read_ogb(raw: Path, directed: bool | None, task: str | None) -> Graph:
    """Read the raw files, and each split in the folder ``split`` beside them."""
    sizes = np.ravel(_numbers(raw, "num-node-list", "nodes"))
    if sizes.size != 1 or sizes.dtype.kind != "i":
        raise InputError(f"{raw} holds {counted(sizes.size, 'graph')}. Give a dataset of one graph, such as ogbn-*.")
    n_nodes = int(sizes.item())
    edges = _numbers(raw, "edge", "edges")
    features, labels = _numbers(raw, "node-feat", "nodes"), _numbers(raw, "node-label", "nodes")
    splits = sorted(path for path in raw.resolve().parent.glob("split/*") if _file(path, "train"))
    masks = [
        np.stack([_mask(split, part, n_nodes) for split in splits]) for part in ("train", "valid", "test") if splits
    ]
    graph = from_arrays(str(raw), n_nodes, np.transpose(edges), features, labels, masks, directed, task)
    notes = [f"{raw} is read as an OGB dataset, whose ids are row numbers."]
    notes += [f"Split {number} is {quote_list([split.name])}." for number, split in enumerate(splits)]
    if unread := sorted(path.name for path in raw.iterdir() if path.name.partition(".")[0] not in _READ):
        notes.append(f"Not read: {quote_list(unread)}.")
    return noting(graph, *notes)


def _file(folder: Path, name: str) -> Path | None:
    return next((path for path in (folder / f"{name}.csv.gz", folder / f"{name}.csv") if path.is_file()), None)


def _numbers(folder: Path, name: str, rows: str) -> Any:
    """Return a file's numbers as a matrix, or ``None`` if there is no such file."""
    if (path := _file(folder, name)) is None:
        return None
    with naming_damage(path):
        content = read_bytes(path, rows)
        if not content.strip():
            return np.zeros((0, 1), np.int64)
        try:
            return pd.read_csv(io.BytesIO(content), header=None, skip_blank_lines=name != "node-label").to_numpy()
        except ValueError as error:
            raise InputError(f"{path} cannot be read ({error}). It should hold numbers, and no header.") from error


def _mask(split: Path, part: str, n_nodes: int) -> np.ndarray:
    rows = _numbers(split, part, "nodes")
    mask = np.isin(np.arange(n_nodes), () if rows is None else rows)
    if rows is not None and mask.sum() < len(np.unique(rows)):
        raise InputError(f"{_file(split, part)} names a node that does not exist. Use 0 to {n_nodes - 1}.")
    return mask
