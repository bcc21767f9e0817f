"""Which of a node table's columns are features, and which hold a split as masks."""

import re
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from graphwright.base.wording import quote_list, quoted
from graphwright.graph.graph import Masks
from graphwright.graph.splits import PART_NAMES
from graphwright.readers.drafts import Draft
from graphwright.tables.cells import cell_text
from graphwright.tables.grid import UNNAMED, Table
from graphwright.tables.names import Names, name_key, role_key
from graphwright.tables.notation import settle_notation
from graphwright.tables.notes import Notes
from graphwright.tables.numbers import parse_numbers
from graphwright.tables.options import TableOptions
from graphwright.tables.schema import Schema

_MASK_NAME = re.compile(rf"(?P<before>is|in|mask)?(?P<part>{'|'.join(PART_NAMES)})(?P<after>masks?|set)?")


class Features(NamedTuple):
    """A node table's feature columns, any split that its masks make, and the entries of the ``reading`` on them."""

    columns: pd.DataFrame
    masks: Masks | None
    reading: dict[str, Any]


def read_features(nodes: Draft, ids: pa.Array, options: TableOptions, stored: Schema, notes: Notes) -> Features:
    """Read the columns that have no other part."""
    table = nodes.table
    features = _feature_names(table, ids, nodes.free, notes)
    names = Names(features, table.name)
    kinds = {found: kind for name, kind in stored.kinds.items() if (found := names.find(name))}
    kinds |= {name: kind for name, kind in nodes.kinds.items() if name in features}
    masks = mask_columns(table.frame, [name for name in features if name not in kinds])
    if stored and not stored.masks:
        masks = {}
    if masks:
        notes.add(f"{table.name}: the columns {quote_list(masks.values())} are a split, and not features.")
    earlier = {found: way for name, way in stored.notation.items() if (found := names.find(name))}
    notation = settle_notation(table, {name: kinds.get(name) for name in features}, options, earlier)
    notes.add(*notation.notes)
    return Features(
        table.frame[[name for name in features if name not in masks.values()]],
        masks_of(table.frame, masks) if masks else None,
        {"notation": notation.ways, "unsettled": notation.unsettled, "kinds": kinds, "masks": list(masks.values())},
    )


def _feature_names(nodes: Table, ids: pa.Array, names: Collection[str], notes: Notes) -> list[str]:
    """Return the columns that are no form of the ids."""
    features = []
    for name in names:
        if name == UNNAMED.format(0):
            notes.add(f"{nodes.name}: the first column has no name, and is left out as a saved index.")
        elif role_key(name) == "id":
            notes.add(f"{nodes.name}: column {quoted(name)} is an id, and is left out.")
        elif len(ids) > 10 and _repeats(nodes, name, ids):
            notes.add(f"{nodes.name}: column {quoted(name)} repeats the ids, and is left out.")
        else:
            features.append(name)
    return features


def _repeats(nodes: Table, name: str, ids: pa.Array) -> bool:
    if nodes.cells is None and cell_text(nodes.frame[name].array[0]).strip() != ids[0].as_py():
        return False  # without writing a whole typed column as text
    return nodes.text(name).equals(ids)


def mask_columns(frame: pd.DataFrame, names: list[str]) -> dict[int, str]:
    """Return the columns such as ``train_mask`` and ``is_test``, by their part of the split, if they make one."""
    found, plainly_named = {}, True
    for name in names:
        if (match := _MASK_NAME.fullmatch(name_key(name))) and _as_mask(frame[name]) is not None:
            found[PART_NAMES[match["part"]]] = name
            plainly_named &= bool(match["before"] or match["after"])
    # Bare names must come as all three, since train and test may well be features.
    enough = len(found) == 3 or (len(found) == 2 and 0 in found and plainly_named)
    overlap = enough and (np.sum(masks_of(frame, found), axis=0) > 1).any()
    return dict(sorted(found.items())) if enough and not overlap else {}


def masks_of(frame: pd.DataFrame, columns: dict[int, str]) -> Masks:
    """Return the training, validation and test masks, each ``(1, n_nodes)``."""
    masks = np.zeros((3, 1, len(frame)), bool)
    for part, name in columns.items():
        masks[part, 0] = _as_mask(frame[name])
    return Masks(*masks)


def _as_mask(column: pd.Series) -> np.ndarray | None:
    values, unreadable = parse_numbers(column)
    values = np.nan_to_num(values)
    return None if unreadable.any() or not np.isin(values, (0, 1)).all() else values == 1
