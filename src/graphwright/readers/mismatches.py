"""Why edges may not name the nodes that they are meant to, where adding or dropping nodes would not mend it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphwright.base.wording import quote_list, quoted
from graphwright.readers.layout import could_be_ids
from graphwright.tables.cells import as_text, folded, matches
from graphwright.tables.edge_formats import MULTILINE_ADVICE
from graphwright.tables.files import ADJACENCY_ADVICE
from graphwright.tables.grid import INDEX, Table
from graphwright.tables.ids import id_text
from graphwright.tables.names import END_NAMES, name_key

_MOST_COLUMNS = 50  # of either table, that are tried in place of the chosen ones
_NEARLY_ALL = 0.9
_KINDS_OF_ITEM = ("item", "product", "movie", "book", "song", "track", "game", "merchant", "business", "venue", "tag")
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

    @cached_property
    def ends(self) -> list[pa.Array]:
        """The edges' ends as text."""
        return [id_text(self.links, column) for column in self.end_columns]

    def cause_of_unknown_nodes(self) -> str | None:
        """Explain edges that name nodes which the node table lacks."""
        return (
            self._multiline_adjacency_list()
            or self._other_id_column()
            or self._other_end_columns()
            or other_spelling(self._named, self.ids, "The edges write")
            or self.two_id_spaces()
            or self._other_numbering()
            or self._nothing_matches()
        )

    def two_id_spaces(self) -> str | None:
        if _name_one_kind(self.end_columns):  # without writing every end as text
            return None
        return two_id_spaces(self.links.name, self.end_columns, self.ends, self.ids)

    @cached_property
    def _named(self) -> pa.Array:
        named = pa.concat_arrays(self.ends).unique()
        return named.filter(pc.not_equal(named, ""))

    @cached_property
    def _share_found(self) -> float:
        return _share(self._named, self.ids)

    def _multiline_adjacency_list(self) -> str | None:
        is_multiline = matches(self.ends[1][:100], r"\{.*").any()
        return MULTILINE_ADVICE if is_multiline else None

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


def two_id_spaces(
    table: str, columns: tuple[str, str], ends: Sequence[pa.Array], ids: pa.Array | None = None
) -> str | None:
    """Recognise two kinds of node that are each numbered from the start, such as users and items."""
    kinds = _kinds(columns)
    if _name_one_kind(columns) or not all(map(_are_counters, ends)):
        return None
    if ids is not None and not _are_counters(ids):
        return None
    for own, other in ((0, 1), (1, 0)):
        owners, others = _numbers(ends[own]), _numbers(ends[other])
        known = owners if ids is None else _numbers(ids)
        if not np.isin(owners, known).all() or others[0] > known[-1] or kinds[own] in _KINDS_OF_ITEM:
            continue
        # Were both ends of one kind, the other would reach about as far as the ids do. In a hierarchy or among
        # citations it stops short too, but there no node is joined to itself.
        reach = (others[-1] - known[0] + 1) / (known[-1] - known[0] + 1)
        counts_from_start = len(others) >= _NEARLY_ALL * (others[-1] - min(others[0], 1) + 1)
        collides = pc.equal(ends[0], ends[1]).true_count > 1
        stops_short = reach < _NEARLY_ALL and collides
        goes_beyond = reach > 1 / _NEARLY_ALL and ids is not None and collides
        if kinds[other] in _KINDS_OF_ITEM or (counts_from_start and (stops_short or goes_beyond)):
            return (
                f"Column {quoted(columns[other])} of {table} may not name the same nodes as {quoted(columns[own])} "
                "does. If it numbers another kind of node, give its ids a prefix, as in i7"
                + ("." if ids is None else ", and pass --unknown-nodes add.")
            )
    return None


def _kinds(columns: tuple[str, str]) -> list[str]:
    return [name_key(name).removesuffix("id") for name in columns]


def _name_one_kind(columns: tuple[str, str]) -> bool:
    first, second = _kinds(columns)
    return (
        any(name_key(name) in _USUAL_ENDS or name.isdigit() for name in columns) or first in second or second in first
    )


def other_spelling(named: pa.Array, ids: pa.Array, subject: str) -> str | None:
    """Recognise unknown ids that are known ones but for their case or their leading zeros."""
    unknown = named.filter(pc.invert(pc.is_in(named, ids)))
    rows = pc.index_in(_loosely(unknown), _loosely(ids))
    if rows.null_count >= len(rows) / 2:
        return None
    first = pc.index(rows.is_valid(), True).as_py()
    return (
        f"{subject} {quoted(unknown[first].as_py())} for the node {quoted(ids[rows[first].as_py()].as_py())}. "
        "Spell the ids alike in both tables, and export them as text."
    )


def other_ends(links: Table, end_columns: tuple[str, str], unread: list[str]) -> str | None:
    """Recognise ends that were taken from the first two columns, where one of those holds edge ids or types."""
    if not unread or any(name_key(name) in _USUAL_ENDS for name in end_columns):
        return None
    others = [name for name in unread[:3] if links.frame[name].dtype.kind not in "fM"]  # slow to write, and no ids
    values = {name: links.text(name).unique() for name in (*end_columns, *others)}
    source, target = end_columns
    numbers_edges = name_key(source) in ("id", "edgeid", "edge") or (source != "1" and _counts_rows(links.text(source)))
    if _share(values[source], values[target]) and not numbers_edges:
        return None
    for first, second in combinations([name for name in values if name != source or not numbers_edges], 2):
        overlap = min(_share(values[first], values[second]), _share(values[second], values[first]))
        if overlap > 0.3 and min(len(values[first]), len(values[second])) > 5:
            return f"Two other columns name the same nodes. Pass --source {quoted(first)} --target {quoted(second)}."
    return None


def _counts_rows(cells: pa.Array) -> bool:
    return _are_counters(cells) and len(cells) > 10 and bool((np.diff(cells.cast(pa.int64()).to_numpy()) == 1).all())


def other_layout(links: Table, end_columns: tuple[str, str], unread: list[str], ids: pa.Array) -> str | None:
    """Recognise an adjacency list or matrix that was read as a table of edges, by the columns that were not read."""
    frame = links.frame
    if len(frame) <= 2 and frame.shape[1] >= 10 and end_columns == ("1", "2"):
        return f"{links.name} has a column for each edge, as an edge_index does. Save its transpose."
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
