"""Working out which row of a table is the header and which column plays which part."""

import re
from collections.abc import Callable
from dataclasses import replace

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from graphwright.base.errors import InputError
from graphwright.base.wording import quote_list, quoted
from graphwright.tables.cells import as_text, matches
from graphwright.tables.files import ADJACENCY_ADVICE
from graphwright.tables.grid import INDEX, UNNAMED, Grid, Table, count_known
from graphwright.tables.names import END_NAMES, Names, looks_like_id, name_key
from graphwright.tables.notes import Notes
from graphwright.tables.options import TableOptions
from graphwright.tables.schema import Schema

_FRACTION_OR_LIST = r"-?\d*[.,]\d+(?:e.*)?|\[.*\]"
_ORDINAL = re.compile(r"(?i)(?<![a-z])(rank(ing)?|position|place|score|count|degree|priority|size|age|level|step)$")


def known_names(role: str, options: TableOptions, stored: Schema) -> set[str]:
    """Return the keys of the column names that would show a row to be the header."""
    parts = ("id", "label") if role != "edges" else ("source", "target", "weight", "relation")
    names = [*parts, *(getattr(options, part) for part in parts), *(getattr(stored, part) for part in parts)]
    if any(isinstance(name, list | tuple | set) for name in names):
        raise InputError(
            "an option names several columns, and takes one.\nFor a column of 0 and 1 for each label, make one of "
            'lists: nodes["label"] = nodes[columns].apply(lambda row: list(row.index[row == 1]), axis=1).'
        )
    if role == "edges":
        names += [name for pair in END_NAMES for name in pair]
    if role in ("labels", "rows"):
        names += ["time", stored.label_time]
    # The columns of a file without a header are called 1, 2, 3, and those are common ids too.
    return {name_key(name) for name in names if name is not None and not str(name).isdigit()}


def node_table(opened: Table | Grid, known: set[str], header: int | None, ends: Callable[[], pa.Array]) -> Table:
    """Settle the header of a table with a row for each node. ``ends`` gives some ids, and is seldom needed."""
    if isinstance(opened, Table):
        return opened
    first = opened.first_row()
    if not any(first):
        raise InputError(f"{opened.name} is empty. It needs a header and a row for each node.")
    if header is not None:
        headless = header == 0
    else:
        headless = not count_known(first, known) and (
            first[0].isdigit() or _is_first_of_a_class(opened) or _holds(ends(), first[:1])
        )
    if not headless:
        return opened.table()
    return opened.table(["id", "label"][: len(first)] if len(first) <= 2 else _numbered(len(first)))


def edge_table(opened: Table | Grid, known: set[str], options: TableOptions, ids: pa.Array) -> Table:
    """Settle the edge table's header: a first row that holds a node's id is an edge."""
    if isinstance(opened, Table):
        return opened
    first = opened.first_row()
    if not any(first):
        blank = pa.array([], pa.large_string())
        notes = Notes([f"{opened.name} is empty, so the graph has no edges."])
        return replace(opened, columns=[blank, blank], lines=opened.lines[:0], notes=notes).table(END_NAMES[0])
    if options.edge_header is not None:
        headless = options.edge_header == 0
    elif count_known(first, known) >= 2:
        headless = False
    else:
        # Ids of the same shape as the row below are ids too, even when the node table lacks them.
        shapes = [pc.replace_substring_regex(column[:3], r"\d+", "0") for column in opened.columns[:2]]
        alike = all(len(shape.unique()) == 1 and "0" in shape[0].as_py() for shape in shapes)
        headless = _holds(ids, first[:2]) or (alike and len(opened.lines) > 1)
    return opened.table(_numbered(len(first)) if headless else None)


def candidate_ends(opened: Table | Grid) -> pa.Array:
    """Return the cells of an edge table's first columns, below any header."""
    if isinstance(opened, Table):
        columns = [as_text(opened.frame[name]) for name in opened.frame.columns[:3]]
    else:
        columns = [column[1:] for column in opened.columns[:3]]
        if len(opened.lines) == 1:
            columns = opened.columns[:2]
    return pa.concat_arrays([pa.array([], pa.large_string()), *columns])


def choose(names: Names, given: str | None, flag: str, *defaults: str | None) -> str | None:
    """Return the column that a flag names or, without the flag, the first default that exists."""
    return names.find(*defaults) if given is None else names.require(given, flag)


def id_column(table: Table, options: TableOptions, stored: Schema, ends: Callable[[pa.Array], pa.Array]) -> str:
    """Return the column of node ids. ``ends`` gives the edges' ends, from a guess at the ids."""
    names = Names(table.frame.columns, table.name)
    found = choose(names, options.id, "--id", stored.id, "id")
    if found is not None:
        return found
    first, *others = (name for name in names.names if name != INDEX or len(names.names) == 1)
    if first != INDEX and INDEX in names.names:
        is_label = first == names.find(options.label, stored.label, "label")
        return _first_column_or_index(table, first, is_label, ends)
    if not others or first != UNNAMED.format(0):
        return first
    # The first column is a saved index, which may or may not be the ids.
    taken = {names.find(options.label, stored.label, "label"), *map(names.find, options.ignore)}
    rivals = [name for name in others if name not in taken and could_be_ids(table.frame[name])]
    fallback = [name for name in others[:1] if name not in (*taken, *rivals)]  # perhaps ids with a repeat or a blank
    texts = {name: as_text(table.frame[name]) for name in (first, *rivals, *fallback)}
    named = ends(pa.concat_arrays(list(texts.values()))).unique()
    hits = {name: pc.is_in(named, text).true_count for name, text in texts.items()}
    best = max(hits, key=hits.__getitem__)
    tied = [
        name
        for name in (*rivals, *(fallback if options.duplicate_ids == "drop" else ()))
        if hits[name] == hits[best] > 0 and not texts[name].equals(texts[best])
    ]
    if tied:
        described = "the first column, which has no name," if best == first else f"column {quoted(best)}"
        raise InputError(
            f"{table.name}: the edges match {described} and column {quoted(tied[0])} equally well, so either "
            f"could hold the ids. Pass --id {quoted(tied[0])} or --id {quoted(best)}."
        )
    return best


def _first_column_or_index(table: Table, first: str, is_label: bool, ends: Callable[[pa.Array], pa.Array]) -> str:
    """Choose the ids of a DataFrame that has no column called id, and whole numbers for an index."""
    if looks_like_id(first):
        return first
    column, index = table.text(first), table.text(INDEX)
    named = ends(pa.concat_arrays([column, index])).unique()
    in_column, in_index = (pc.is_in(named, ids).true_count for ids in (column, index))
    if is_label or _are_measurements(column):
        return INDEX if in_index > in_column or (in_index == in_column and is_label) else first
    if in_index == len(named) > 2 * in_column:
        return INDEX
    if in_index and pc.all(pc.is_in(column, index)).as_py() and not column.equals(index):
        doubt = f"{table.name}: the edges match column {quoted(first)} and the row index equally well"
        if _ORDINAL.search(first):
            raise InputError(
                f"{doubt}, so either could hold the ids. Pass --id {quoted(first)} or --id {quoted(INDEX)}."
            )
        table.notes.warn(
            f"{doubt}. The column is taken for the ids. If the index holds them, pass --id {quoted(INDEX)}."
        )
    return first


def _are_measurements(cells: pa.Array) -> bool:
    """Say whether cells are fractions or lists, or mostly repeats, where ids with a few slips are neither."""
    return bool(matches(cells[:100], _FRACTION_OR_LIST).any()) or 2 * len(cells.unique()) <= len(cells)


def could_be_ids(column: pd.Series) -> bool:
    """Say whether a column's cells all differ, and are not measurements."""
    head = as_text(column.head(100))
    if len(head.unique()) < len(head) or matches(head, f"{_FRACTION_OR_LIST}|").any():
        return False
    return len(as_text(column).unique()) == len(column)


def end_columns(table: Table, options: TableOptions, stored: Schema) -> tuple[str, str]:
    """Return the columns of an edge's two ends."""
    names = Names(table.frame.columns, table.name)
    pairs = [(stored.source, stored.target), *END_NAMES]
    usual = next((pair for pair in pairs if all(map(names.find, pair))), END_NAMES[0])
    source = choose(names, options.source, "--source", usual[0])
    target = choose(names, options.target, "--target", usual[1])
    if source == target and (options.source is None or options.target is None):
        source, target = (None, target) if options.source is None else (source, None)
    rest = [name for name in names.names if name not in (source, target)]
    if len(names.names) > 2 and rest[0] == UNNAMED.format(0):
        rest = rest[1:]
    source = source or (rest.pop(0) if rest else None)
    target = target or (rest.pop(0) if rest else None)
    if source is None or target is None or source == target:
        raise InputError(
            f"{table.name} needs two columns for an edge's ends, and has {quote_list(names.names)}. "
            "Name them with --source and --target, or pass --separator if the columns ran together. " + ADJACENCY_ADVICE
        )
    return source, target


def _is_first_of_a_class(grid: Grid) -> bool:
    """Say whether the first row is an id that occurs once and a label that occurs again."""
    first = grid.first_row()
    again = [_holds(column[1:], [cell]) for column, cell in zip(grid.columns[:3], first, strict=False)]
    return bool(first[0]) and again == [False, True]


def _numbered(width: int) -> list[str]:
    return [str(position + 1) for position in range(width)]


def _holds(text: pa.Array, cells: list[str]) -> bool:
    return bool(pc.any(pc.is_in(text, pa.array([cell for cell in cells if cell], text.type))).as_py())
