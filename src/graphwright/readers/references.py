"""Finding the row that each key names."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from graphwright.base.errors import InputError
from graphwright.base.wording import counted, quoted
from graphwright.graph.database import Link, LinkedTable
from graphwright.readers.drafts import Draft
from graphwright.readers.linking import spelled_once
from graphwright.readers.mismatches import other_spelling
from graphwright.readers.node_rows import unique_nodes
from graphwright.tables.cells import is_missing
from graphwright.tables.ids import id_text, rows_of
from graphwright.tables.notes import Notes


def ids_of(draft: Draft, policy: str | None, notes: Notes) -> pa.Array:
    """Return the ids of a table that is referred to. With the ``policy`` to drop, repeats leave the table."""
    if draft.key is None:
        raise InputError(
            f"A key refers to {draft.table.name}, and no column of it is known to hold its ids. "
            f"Name that column after the table, as in --link TABLE.COLUMN={draft.name}.COLUMN."
        )
    draft.table, ids = unique_nodes(draft.table, draft.key, policy, tuple, notes)
    return ids


def follow_keys(
    drafts: Sequence[Draft], ids: dict[str, pa.Array], is_inferred: bool, notes: Notes
) -> tuple[list[Link], dict[str, LinkedTable]]:
    """Return the links, and a table for each set of values that link the rows that share them.

    Args:
        ids: those of each table that is referred to.
        is_inferred: whether these keys are new, and not those of a model's graph.
    """
    keys = [(draft, name) for draft in drafts for name in draft.names.names if name in draft.links]
    named = {}
    for draft, column in keys:
        positions, different = draft.table.distinct(column)
        named[draft, column] = positions, id_text(different, column)
    shared: dict[str, list[pa.Array]] = {}
    for (draft, column), (_, text) in named.items():
        if draft.links[column] not in ids:
            shared.setdefault(draft.links[column], []).append(text.filter(~_is_blank(text)))
    values = {name: spelled_once(pa.concat_arrays(parts).unique()) for name, parts in shared.items()}
    links = [
        _link(draft, column, *named[draft, column], (ids | values)[draft.links[column]], is_inferred, notes)
        for draft, column in keys
    ]
    tables = {
        name: LinkedTable(pd.DataFrame(index=range(len(text))), ids=text.to_numpy(zero_copy_only=False))
        for name, text in values.items()
    }
    return links, tables


def _is_blank(text: pa.Array) -> np.ndarray:
    return is_missing(pc.utf8_lower(text))


def _link(
    draft: Draft, column: str, positions: np.ndarray, named: pa.Array, ids: pa.Array, is_inferred: bool, notes: Notes
) -> Link:
    table, parent = draft.table, draft.links[column]
    rows = rows_of(named, ids)
    blank = (rows < 0) & _is_blank(named)  # NA is missing only where it is no id
    dangles = (rows < 0) & ~blank
    if count := int(blank[positions].sum()):
        notes.add(f"{table.name}: the key in column {quoted(column)} is blank in {counted(count, 'row')}.")
    dangling = np.flatnonzero(dangles[positions])
    if not len(dangling):
        return Link(draft.name, column, parent, rows[positions])
    problem = (
        f"{table.place(dangling[0])}: {quoted(named[positions[dangling[0]]].as_py())} in column {quoted(column)} "
        f"names no row of {quoted(parent)} ({counted(len(dangling), 'dangling key')})."
    )
    cause = other_spelling(named.filter(dangles), ids, "The key has")
    remedy = cause or f"If it is a key to another table, pass --link {quoted(f'{draft.name}.{column}=TABLE')}."
    if is_inferred and (rows < 0).all():
        raise InputError(
            f"{problem} Nor does any other.\n{remedy} To leave it out, pass --ignore {draft.flag(column)}."
        )
    if cause or len(dangling) > len(positions) / 2:
        notes.warn(f"{problem} {remedy}")
    else:
        notes.add(f"{problem} Such rows are kept, without that link.")
    return Link(draft.name, column, parent, rows[positions], dangling)
