"""Cells that hold a vector, as NumPy, Spark, Neo4j, DGL and databases write one."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from graphwright.tables.cells import MISSING_WORDS
from graphwright.tables.limits import check_limit

_SPARSE = re.compile(r"\((\d+),\s*\[([\d,\s]*)\],\s*\[([^\]]*)\]\)")  # Spark's (size,[indices],[values])
_CALL = re.compile(r"(?s)(?:np\.)?(?:array|tensor|DenseVector)\((\[.*\])(?:,[^\[\]]*)?\)")
_NUMPY_SCALAR = re.compile(r"np\.\w+\(")
_PUNCTUATION = re.compile(r"[\[\](){},;|]")
_DECIMAL_COMMAS = re.compile(r"[+-]?\d+(?:,\d+)?(?:(?:[;|] ?| )[+-]?\d+(?:,\d+)?)+")


def parse_vector(cell: Any) -> np.ndarray | None:
    """Return a cell's numbers: none for a missing cell, and ``None`` for one that is not a list of them."""
    try:
        if isinstance(cell, str):
            return _from_text(cell.strip())
        if isinstance(cell, Mapping):
            return _from_spark(cell)
        if pd.api.types.is_list_like(cell):
            return np.asarray(cell, np.float64).ravel()
    except (TypeError, ValueError, KeyError, IndexError):
        return None
    return np.zeros(0) if pd.isna(np.array([cell], object))[0] else None


def common_width(cells: Iterable[Any]) -> int | None:
    """Return the length that the cells share, if each that is not missing is a list of numbers."""
    width = None
    for vector in map(parse_vector, cells):
        if vector is None or len(vector) not in (0, width or len(vector)):
            return None
        width = len(vector) or width
    return width


def embedding_width(cells: list[str]) -> int | None:
    """Like ``common_width``, for text with no square brackets, where whole numbers may be a list of codes."""
    width = common_width(cells)
    if width is None or width < 2:
        return None
    matrix = np.sort([vector for vector in map(parse_vector, cells) if vector is not None and len(vector)])
    are_varied = len(np.unique(matrix)) >= min(matrix.size / 3, 200)  # codes such as 250.1 come from a short list
    are_measurements = are_varied and ((matrix != np.round(matrix)).any() or (matrix < 0).any())
    codes_repeat = width > 2 and (np.diff(matrix) == 0).any(axis=1).mean() > 0.5
    return width if are_measurements or codes_repeat else None


def _from_text(cell: str) -> np.ndarray:
    if cell.lower() in MISSING_WORDS:
        return np.zeros(0)
    if sparse := _SPARSE.fullmatch(cell):
        indices, values = (part.replace(",", " ").split() for part in (sparse[2], sparse[3]))
        return _from_spark({"size": sparse[1], "indices": indices, "values": values})
    if call := _CALL.fullmatch(cell):
        cell = call[1]
    cell = cell.removeprefix("c") if cell.startswith("c(") else cell  # as R writes one
    if "," in cell and "." not in cell and _DECIMAL_COMMAS.fullmatch(cell):
        cell = cell.replace(",", ".")
    return np.array(_PUNCTUATION.sub(" ", _NUMPY_SCALAR.sub(" ", cell)).split(), np.float64)


def _from_spark(struct: Mapping[str, Any]) -> np.ndarray:
    """Read one of Spark ML's vectors, which is sparse if it has indices."""
    values = np.asarray(struct["values"], np.float64)
    if struct["indices"] is None:
        return values
    check_limit("matrix columns", int(struct["size"]), "A sparse vector")
    vector = np.zeros(int(struct["size"]))
    vector[np.asarray(struct["indices"], np.int64)] = values
    return vector
