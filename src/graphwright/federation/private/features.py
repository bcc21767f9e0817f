"""A node's own columns as the shared model reads them. Each row depends on that node alone."""

import math
from typing import Any

import numpy as np
import scipy.sparse

from graphwright.base.errors import InputError
from graphwright.features import blocks
from graphwright.features.encoding import Encoder
from graphwright.nn.architecture import Scaling

MOST_NARROW = 32  # dimensions of an embedding or a matrix that are read one by one


def blocks_of(encoder: Encoder) -> list[Any]:
    return [encoder.matrix] if encoder.matrix else list(encoder.columns.values())


def check_reads_columns(encoder: Encoder) -> None:
    """Refuse an encoder that would read degrees in place of columns."""
    if not blocks_of(encoder):
        raise InputError(
            "--epsilon shares only a model of the nodes' own columns, and they have none.\nUse --secure instead."
        )


def scaling_of(encoder: Encoder) -> Scaling:
    """A sparse matrix has no known scale, so each of its rows gets a length of 1."""
    return "unit-length" if isinstance(encoder.matrix, blocks.Unscaled) else "as-given"


def wide_scales(encoder: Encoder) -> np.ndarray:
    """Return a factor for each feature that gives a row of the wide ones a length near 1, and 0 for the narrow ones.

    Wide are levels, words, a sparse matrix and long vectors. They are too many to learn a weight each under noise.
    """

    def scale(block: Any) -> float:
        if isinstance(block, blocks.Vectors):
            return block.width**-0.5 if block.width > MOST_NARROW else 0.0
        return float(isinstance(block, blocks.Category | blocks.Terms | blocks.Unscaled))

    scales = np.array([scale(block) for block in blocks_of(encoder)])
    return np.repeat(scales / math.sqrt(int(np.count_nonzero(scales)) or 1), [x.width for x in blocks_of(encoder)])


def lengths(rows: Any) -> np.ndarray:
    squares = rows.multiply(rows) if scipy.sparse.issparse(rows) else rows * rows
    return np.sqrt(np.asarray(squares.sum(1)).ravel())


def unit_rows(rows: Any) -> Any:
    """Return the rows at a length of 1, or of 0 if they are blank."""
    return scipy.sparse.diags_array(1 / lengths(rows).clip(1e-30)) @ rows


def finite(values: np.ndarray) -> np.ndarray:
    """Bound values, so that no choice of weights makes one node's part infinite or undefined."""
    return np.nan_to_num(values).clip(-1e9, 1e9)
