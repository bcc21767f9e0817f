"""Why edges may not name the nodes that they are meant to, where adding or dropping nodes would not mend it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphwright.base.wording import quote_list, quoted
from graphwright.readers.layout import could_be_ids
from graphwright.tables.cells import as_text, folded, matches
from graphwright.tables.files import ADJACENCY_ADVICE
from graphwright.tables.grid import INDEX, Table
from graphwright.tables.names import END_NAMES, looks_like_id, name_key

_MOST_COLUMNS = 50  # of either table, that are tried in place of the chosen ones
_NEARLY_ALL = 0.9
_USUAL_ENDS = {name_key(name) for pair in END_NAMES for name in pair}


@dataclass(frozen=True)
class TablePair:
    """A node table and an edge table, with the columns that are meant to join them.

    Each method returns a sentence with a cause and its remedy, or ``None`` if that is not the cause.
    """

    nodes: Table
    id_column: str
    ids: pa.Array
    links: Table
    end_columns: tuple[str, str]
    ends: tuple[pa.Array, pa.Array]

    def cause_of_unknown_nodes(self) -> str | None:
        """Explain edges that name nodes which the node table lacks."""
        return (
            self._other_id_column()
            or self._other_end_columns()
            or self._other_spelling()
            or self.two_id_spaces()
            or self._other_numbering()
            or self._nothing_matches()
        )

    def two_id_spaces(self) -> str | None:
        """Recognise two kinds of node that are each numbered from the start, such as users and items."""
        keys = [name_key(name) for name in self.end_columns]
        if any(key in _USUAL_ENDS or key.isdigit() for key in keys) or not all(
            map(_are_counters, (self.ids, *self.ends))
        ):
            return None
        ids = _numbers(self.ids)
        for own, other in ((0, 1), (1, 0)):
            own_key, other_key = (keys[end].removesuffix("id") for end in (own, other))
            owners, others = _numbers(self.ends[own]), _numbers(self.ends[other])
            if own_key in other_key or other_key in own_key or not np.isin(owners, ids).all():
                continue
            # Were both ends of one kind, the other would reach about as far as the ids do.
            reach = (others[-1] - ids[0] + 1) / (ids[-1] - ids[0] + 1)
            counts_from_start = len(others) >= _NEARLY_ALL * (others[-1] - min(others[0], 1) + 1)
            named_apart = keys[own] == name_key(self.id_column) and looks_like_id(self.end_columns[other])
            if not _NEARLY_ALL <= reach <= 1 / _NEARLY_ALL and (named_apart or counts_from_start):
                return (
                    f"Column {quoted(self.end_columns[other])} of {self.links.name} may not name rows of "
                    f"{self.nodes.name}, whose ids are {quoted(self.id_column)}. If it numbers another kind of node, "
                    "give its ids a prefix, as in i7, and pass --unknown-nodes add."
                )
        return None

    @cached_property
    def _named(self) -> pa.Array:
        named = pa.concat_arrays(self.ends).unique()
        return named.filter(pc.not_equal(named, ""))

    @cached_property
    def _share_found(self) -> float:
        return _share(self._named, self.ids)

    def _other_id_column(self) -> str | None:
        for name in self.nodes.frame.columns[:_MOST_COLUMNS]:
            column = self.nodes.frame[name]
            if name in (self.id_column, INDEX) or not could_be_ids(column):
                continue
            share = _share(self._named, as_text(column))
            if share > 0.5 and 1 - share < (1 - self._share_found) / 2:
                return f"The edges name the values of column {quoted(name)}. Pass --id {quoted(name)}."
        return None

    def _other_end_columns(self) -> str | None:
        frame = self.links.frame
        shares = {name: _share(as_text(frame[name]), self.ids) for name in frame.columns[:_MOST_COLUMNS]}
        fitting = [name for name, share in shares.items() if share == 1]
        if len(fitting) < 2 or any(name_key(name) in _USUAL_ENDS for name in self.end_columns):
            return None
        source, target, *others = fitting
        also = f" Column {quote_list(others)} would fit too." if others else ""
        return f"Other columns hold the nodes' ids. Pass --source {quoted(source)} --target {quoted(target)}.{also}"

    def _other_spelling(self) -> str | None:
        unknown = self._named.filter(pc.invert(pc.is_in(self._named, self.ids)))
        rows = pc.index_in(_loosely(unknown), _loosely(self.ids))
        if rows.null_count >= len(rows) / 2:
            return None
        first = pc.index(rows.is_valid(), True).as_py()
        return (
            f"The edges write {quoted(unknown[first].as_py())} where the node table has "
            f"{quoted(self.ids[rows[first].as_py()].as_py())}. Spell the ids alike in both, and export them as text."
        )

    def _other_numbering(self) -> str | None:
        if not _are_counters(self._named):
            return None
        named, n_nodes = _numbers(self._named), len(self.ids)
        if not self._share_found and named[-1] <= n_nodes:
            return "If the edges count the node table's rows, add a column of those numbers and name it with --id."
        if not _are_counters(self.ids):
            return None
        ids = _numbers(self.ids)
        shift = int(named[0] - ids[0])
        if {ids[0], named[0]} == {0, 1} and ids[-1] - ids[0] + 1 == n_nodes and np.isin(named - shift, ids).all():
            return f"The edges count the nodes from {named[0]}, and the node table from {ids[0]}. Number them alike."
        return None

    def _nothing_matches(self) -> str | None:
        if self._share_found or not len(self._named):
            return None
        return (
            f"No edge names any id of column {quoted(self.id_column)}, such as {quoted(self.ids[0].as_py())}. "
            f"Check --id, and --source and --target (now {quote_list(self.end_columns)})."
        )


def other_layout(links: Table, end_columns: tuple[str, str], unread: list[str], ids: pa.Array) -> str | None:
    """Recognise an adjacency list or matrix that was read as a table of edges, by the columns that were not read."""
    frame = links.frame
    if len(ids) >= 5 and frame.shape[1] >= len(ids) and abs(len(frame) - len(ids)) <= 1:
        return (
            f"{links.name} has a row and a column for each node, as an adjacency matrix does. "
            "Save it as Matrix Market, with scipy.io.mmwrite, under the extension .mtx."
        )
    if end_columns != ("1", "2") or "3" not in unread or len(frame) < 5:
        return None
    sources = as_text(frame["1"])
    further = pa.concat_arrays([as_text(frame[name]) for name in unread])
    further = further.filter(pc.not_equal(further, "")).unique()
    if len(sources.unique()) == len(sources) and len(further) > len(ids) / 4 and _share(further, ids) == 1:
        return f"{links.name} names nodes beyond its second column. {ADJACENCY_ADVICE}"
    return None


def _share(named: pa.Array, ids: pa.Array) -> float:
    return pc.is_in(named, ids).true_count / max(len(named), 1)


def _loosely(ids: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(folded(ids), r"^0+(\d)", r"\1")


def _are_counters(ids: pa.Array) -> bool:
    return len(ids) > 0 and all(matches(part, r"0|[1-9][0-9]{0,17}").all() for part in (ids[:100], ids))


def _numbers(ids: pa.Array) -> np.ndarray:
    return np.sort(ids.unique().cast(pa.int64()).to_numpy())
