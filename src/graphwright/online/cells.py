"""The cells of new rows, made to match the columns that they join."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from graphwright.base.errors import InputError
from graphwright.base.wording import quoted
from graphwright.features.columns import Column
from graphwright.tables.cells import cell_text, holds_lists, sample
from graphwright.tables.dates import parse_seconds
from graphwright.tables.numbers import gap_words, holds_values, is_typed_number

_EXAMPLES = 200  # of a column's cells, which tell whether it holds numbers or dates


def rows_like(frame: pd.DataFrame, rows: Sequence[Mapping[str, Any]], notation: Mapping[str, str]) -> pd.DataFrame:
    """Return new rows with a table's columns. A cell that is not given is blank."""
    columns = {name: _cells_like(frame[name], [row.get(name) for row in rows], notation.get(name)) for name in frame}
    return pd.DataFrame(columns, index=range(len(rows)))


def text_of(value: object, name: str) -> str:
    """Return a cell as a file would hold it."""
    text = cell_text(value)
    if isinstance(value, Mapping) or text != text.encode(errors="replace").decode():
        raise InputError(f"column {quoted(name)} cannot hold {quoted(text)}.\nGive text, a number or a list.")
    return text


def _cells_like(column: pd.Series, values: list[Any], notation: str | None) -> pd.Series:
    name, texts = str(column.name), [text_of(value, str(column.name)) for value in values]
    if notation == ",":
        texts = [x.replace(".", ",") if isinstance(own, float) else x for x, own in zip(texts, values, strict=True)]
    cells = pd.Series(texts, dtype="string")
    if is_typed_number(column):
        return pd.Series(_checked(Column(name, cells, notation), "number"))
    if column.dtype.kind == "M":
        _checked(Column(name, cells, notation), "date")
        moments = pd.Series(pd.to_datetime(parse_seconds(cells, notation).values, unit="s", utc=True))
        return moments.dt.tz_convert(column.dt.tz)
    if holds_lists(column):
        return pd.Series(values, dtype=object)
    if not pd.api.types.is_string_dtype(column.dtype) or not any(texts):
        return cells
    earlier = Column(name, sample(column).iloc[:_EXAMPLES], notation)
    for kind in ("number", "date"):
        parsed = earlier.parsed(kind)
        if holds_values(earlier.cells, parsed) and earlier.guess().kind in (kind, "boolean"):
            _checked(Column(name, cells, notation, gaps=gap_words(earlier.cells, parsed)), kind)
            break
    return cells


def _checked(column: Column, kind: str) -> np.ndarray:
    """In a large table a stray cell counts as missing. In a request for one node it is a mistake."""
    values, unreadable = column.parsed(kind)
    if unreadable.any():
        raise InputError(
            f"column {quoted(column.name)} holds {kind}s, and {quoted(column.cells.iloc[unreadable.argmax()])} "
            "is not one.\nCorrect it, or leave it blank."
        )
    return values
