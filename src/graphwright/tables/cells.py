"""Cells as text, so that a typed table and its CSV file read alike."""

import datetime
import json
import unicodedata
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

# These mean "missing" among numbers and dates only: as an id, label or category, NA is a value.
MISSING_WORDS = (
    *("", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "<na>", "\\n", "-", "--", "?", "."),
    *("\N{EN DASH}", "\N{EM DASH}", "#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
)
_SAMPLE = 2_000


def cell_text(value: object) -> str:
    """Write one value as text: blank if missing, and 3.0 as 3, since a gap turns integers into floats."""
    if isinstance(value, str):
        return value
    if isinstance(value, list | tuple | np.ndarray | set | frozenset):
        items = sorted(value, key=str) if isinstance(value, set | frozenset) else list(value)
        items = [item.item() if isinstance(item, np.generic) else item for item in items]
        return json.dumps(items, ensure_ascii=False, default=str)
    if value is None or value is pd.NA or value != value:
        return ""
    if isinstance(value, float | np.floating) and float(value).is_integer() and abs(float(value)) <= 2**53:
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, datetime.timedelta):
        return cell_text(value.total_seconds())
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value)


def as_text(column: pd.Series) -> pa.Array:
    """Return a column as trimmed text, in which a missing cell is blank."""
    if isinstance(column.dtype, pd.SparseDtype):
        column = pd.Series(column.to_numpy())
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.cat.codes.to_numpy()
        return as_text(pd.Series(column.cat.categories)).take(pa.array(codes, mask=codes < 0)).fill_null("")
    if isinstance(column.dtype, pd.StringDtype) or pd.api.types.is_integer_dtype(column.dtype):
        text = pa.array(column.array if isinstance(column.dtype, pd.StringDtype) else column, from_pandas=True)
        text = text if text.type == pa.large_string() else text.cast(pa.large_string())
        text = text.fill_null("") if text.null_count else text
    else:
        text = pa.array([cell_text(value) for value in column.array], pa.large_string())
    text = pc.utf8_trim_whitespace(text)
    return in_one_piece(text) if isinstance(text, pa.ChunkedArray) else text


def in_one_piece(text: pa.ChunkedArray) -> pa.Array:
    """Return chunks as one array, without a copy if there is only one."""
    return text.chunk(0) if text.num_chunks == 1 else text.combine_chunks()


def as_frame(columns: Mapping[str, pa.Array]) -> pd.DataFrame:
    """Wrap columns of text as a DataFrame without copying them."""
    return pd.DataFrame({name: pd.arrays.ArrowStringArray(text) for name, text in columns.items()}, copy=False)


def as_mask(flags: pa.Array) -> np.ndarray:
    """Return Arrow booleans as a NumPy mask."""
    return flags.to_numpy(zero_copy_only=False)


def folded(text: pa.Array) -> pa.Array:
    """Remove differences of case, width and accent composition."""
    if pc.all(pc.string_is_ascii(text)).as_py() is not False:
        return pc.ascii_lower(text)
    return pa.array([fold(cell) for cell in text.to_pylist()], pa.large_string())


def fold(cell: str) -> str:
    """Fold one cell, as ``folded`` does."""
    return unicodedata.normalize("NFKC", cell).lower()


def is_missing(text: pa.Array) -> np.ndarray:
    """Mark the cells of folded text that stand for a missing number or date."""
    return as_mask(pc.is_in(text, pa.array(MISSING_WORDS, text.type)))


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    """Mark the cells that match a pattern from start to end."""
    return as_mask(pc.match_substring_regex(text, f"^(?:{pattern})$"))


def distinct(text: pa.Array) -> tuple[np.ndarray, list[str]]:
    """Return each cell's position among the distinct values, and those values in order of appearance."""
    encoded = text.dictionary_encode()
    return encoded.indices.to_numpy().astype(np.int64), encoded.dictionary.to_pylist()


def holds_lists(column: pd.Series) -> bool:
    """Say whether a column's cells are lists or arrays, and not their text."""
    return column.dtype.kind == "O" and any(map(pd.api.types.is_list_like, column.dropna().head(1)))


def sample(column: pd.Series) -> pd.Series:
    """Return a few thousand cells at most, evenly spread over those that are not missing."""
    if len(column) <= 2 * _SAMPLE:
        return column
    lists = holds_lists(column)
    rows = np.flatnonzero(column.notna() if lists else ~is_missing(pc.utf8_lower(as_text(column))))
    return column.iloc[rows[:: max(1, len(rows) // _SAMPLE)]]
