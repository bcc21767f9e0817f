"""An encoder for each table, fitted and used as that of a node table is."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from graphwright.base.errors import InputError
from graphwright.base.wording import quoted
from graphwright.features.encoding import Encoder
from graphwright.graph.database import LinkedTable
from graphwright.graph.graph import Graph
from graphwright.relational.index import times_of

_FITTED_ROWS = 50_000


def fit_encoder(name: str, table: LinkedTable, until: float) -> Encoder | None:
    """Read no row later than ``until``. Return None if no column gives a feature."""
    rows = np.flatnonzero(times_of(table) <= until)
    if not len(rows) or table.columns.columns.empty:
        return None
    with _naming(name):
        encoder = Encoder.fit(_as_graph(table, rows[:: 1 + len(rows) // _FITTED_ROWS]))
    return encoder if encoder.columns else None


def encode_rows(encoder: Encoder, name: str, table: LinkedTable, rows: np.ndarray) -> Any:
    if not len(rows):
        return np.zeros((0, encoder.n_features), np.float32)
    with _naming(name):
        return encoder.transform(_as_graph(table, rows))


def _as_graph(table: LinkedTable, rows: np.ndarray) -> Graph:
    columns = table.columns.take(rows).reset_index(drop=True)
    return Graph(rows, np.zeros((2, 0), np.int64), np.full(len(rows), -1), (), columns, reading=table.schema.to_json())


@contextmanager
def _naming(table: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        subject, message = f"Table {quoted(table)}", str(error)
        is_lack = message.startswith("The node table")
        raise InputError(
            message.replace("The node table", subject, 1) if is_lack else f"{subject}: {message}"
        ) from None
