"""What an edge table says of its edges beside their ends: weights, types and directions."""

from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from graphwright.base.errors import InputError
from graphwright.base.wording import counted, quoted
from graphwright.readers import layout
from graphwright.tables.cells import as_mask, as_text, folded
from graphwright.tables.grid import Table
from graphwright.tables.names import Names
from graphwright.tables.notation import settle_notation
from graphwright.tables.notes import Notes
from graphwright.tables.numbers import parse_numbers
from graphwright.tables.options import TableOptions
from graphwright.tables.schema import Schema

_DIRECTIONS = {"directed", "undirected", "mutual"}


class EdgeColumns(NamedTuple):
    """The names of the columns of weights, types and directions, and of the others."""

    weight: str | None
    relation: str | None
    direction: str | None
    unread: list[str]


def choose_edge_columns(links: Table, taken: list[str], options: TableOptions, stored: Schema) -> EdgeColumns:
    """Give roles to the columns that are not ``taken``. Gephi's column Type holds directions, and not types."""
    free = [name for name in links.frame.columns if name not in taken]
    names = Names(free, links.name)
    weight = layout.choose(names, options.weight, "--weight", stored.weight, "weight")
    relation = layout.choose(names, options.relation, "--relation", stored.relation)
    direction = next((x for x in free if x.lower() == "type" and x != relation and _holds_directions(links, x)), None)
    if relation is None:
        relation = Names([name for name in free if name != direction], links.name).find("relation", "type", "label")
        if relation and len(links.frame) and not pc.any(pc.not_equal(as_text(links.frame[relation]), "")).as_py():
            free.remove(relation)
            relation = None
    return EdgeColumns(weight, relation, direction, [x for x in free if x not in (weight, relation, direction)])


def marked_undirected(links: Table, column: str) -> np.ndarray:
    """Mark the edges that a column of directions calls undirected."""
    return as_mask(pc.not_equal(folded(as_text(links.frame[column])), "directed"))


def _holds_directions(links: Table, column: str) -> bool:
    values = set(folded(as_text(links.frame[column]).unique()).to_pylist())
    return bool(values) and values <= _DIRECTIONS and values != {"mutual"}


def read_weights(
    links: Table, column: str, options: TableOptions, stored_mark: str | None, notes: Notes
) -> tuple[np.ndarray, str | None]:
    """Return the edges' weights and their decimal mark."""
    notation = settle_notation(links, {column: "number"}, options, {column: stored_mark} if stored_mark else {})
    if notation.unsettled:
        raise InputError(notation.unsettled[column])
    mark = notation.ways.get(column)
    values, unreadable = parse_numbers(links.frame[column], mark)
    if (bad := unreadable | np.isinf(values)).any():
        row = int(bad.argmax())
        raise InputError(
            f"{links.place(row)}: the weight {quoted(links.frame[column].iloc[row])} is not a finite number "
            f"({counted(bad.sum(), 'such edge')}). Correct it, or pass --ignore {quoted(column)}."
        )
    if blank := int(np.isnan(values).sum()):
        notes.add(f"{links.name}: gave the weight 1 to {counted(blank, 'edge')} with none.")
    return np.nan_to_num(values, nan=1.0), mark
