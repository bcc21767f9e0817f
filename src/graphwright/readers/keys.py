"""Inferring each table's own key, and its keys to other tables, from names and values."""

from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from graphwright.base.errors import InputError
from graphwright.base.wording import quote_list, quoted
from graphwright.readers import key_names
from graphwright.readers.drafts import Draft
from graphwright.readers.layout import could_be_ids
from graphwright.readers.time_warnings import holds_dates
from graphwright.tables.cells import as_text, holds_lists, is_missing, matches
from graphwright.tables.grid import INDEX, UNNAMED
from graphwright.tables.ids import without_decimals
from graphwright.tables.names import name_key
from graphwright.tables.notes import Notes

_SAMPLE = 5_000  # rows of a column, whose values are looked for among a table's ids
_NEARLY_ALL = 0.9
_SPANNED = 0.8  # of the range of a table's numbered ids, which a key to it covers and a code or a count does not
_FEWEST_VALUES = 5  # that show a column to be a key, where its name does not
_BY_KEY, _BY_NAME, _BY_MENTION = 3, 2, 1  # driverId, driver and second_driver_id, for the table drivers


class _Values:
    """The different values in a sample of a column."""

    def __init__(self, column: pd.Series) -> None:
        step = -(-len(column) // _SAMPLE)
        cells = column.iloc[np.sort(np.random.default_rng(0).choice(len(column), _SAMPLE))] if step > 1 else column
        text = as_text(cells.head(0) if holds_lists(cells) else cells).unique()
        self.text = without_decimals(text.filter(~is_missing(pc.utf8_lower(text)))).unique()

    @cached_property
    def numbers(self) -> np.ndarray | None:
        """The values, if nearly all are whole numbers."""
        whole = matches(self.text, r"-?\d{1,18}")
        return self.text.filter(whole).cast(pa.int64()).to_numpy() if whole.sum() > _NEARLY_ALL * len(whole) else None

    def among(self, ids: pa.Array) -> pa.Array:
        return ids.filter(pc.is_in(ids, self.text)).unique()


def infer_keys(drafts: Sequence[Draft], main: Draft | None, notes: Notes) -> None:
    """Give the tables the keys that the user has not named. The ``main`` table may not be known yet."""
    for draft in drafts:
        draft.key = draft.key or _own_key(draft, drafts)
    _leave_each_key_one_owner(drafts, main)
    ids = {x: without_decimals(x.table.text(x.key)) for x in drafts if x.key and x.key not in x.links and drafts[1:]}
    unnamed = []
    for draft in drafts:
        for column in draft.free:
            if column in draft.kinds or not ids:
                continue
            if parent := _parent_by_name(draft, column, ids):
                draft.links[column] = parent.name
            else:
                unnamed.append((draft, column))
    events = {draft for draft in drafts if draft.links}
    for draft, column in unnamed:
        if parent := _parent_by_values(draft, column, ids, events):
            draft.links[column] = parent.name
            notes.add(
                f"{draft.table.name}: by its values, column {quoted(column)} is a key to {quoted(parent.name)}. "
                f"If it is not, pass --kind {quoted(f'{draft.name}.{column}=category')}."
            )
        elif parents := _possible_parents(draft, column, ids):
            notes.add(
                f"{draft.table.name}: column {quoted(column)} is not read as a key, though its values are ids. "
                f"If it is one, pass {_link_flags(draft, column, parents)}."
            )


def _own_key(draft: Draft, drafts: Collection[Draft]) -> str | None:
    frame = draft.table.frame
    free = [name for name in draft.names.names if name != INDEX and name != draft.time and name not in draft.taken]
    if (bare := draft.names.find("id")) in free and _seldom_repeats(frame[bare]):
        return bare
    if named := [name for name in free if key_names.is_key_of(name, draft.name)]:
        return max(named, key=key_names.is_key_name)

    def may_be_key(name: str) -> bool:
        is_other = any(key_names.is_key_of(name, other.name) for other in drafts) or key_names.names_a_party(name)
        is_time = key_names.is_time_name(name) or holds_dates(frame[name])
        return name not in draft.kinds and not is_other and not is_time

    unused = draft.free
    first = [name for name in draft.names.names[: 1 + (UNNAMED.format(0) in frame)] if name in unused]
    candidates = chain(
        (name for name in first if key_names.is_key_name(name) and _seldom_repeats(frame[name])),
        (name for name in unused if _is_named_elsewhere(draft, name, drafts)),
        (name for name in first if could_be_ids(frame[name]) and not _index_fits_better(draft, name, drafts)),
    )
    return next(filter(may_be_key, candidates), INDEX if INDEX in frame else None)


def _index_fits_better(draft: Draft, column: str, drafts: Collection[Draft]) -> bool:
    """Say whether the keys that are named for a DataFrame hold its index, and not this column."""
    if INDEX not in draft.table.frame:
        return False
    keys = [_Values(x.table.frame[name]) for x in drafts for name in x.free if key_names.is_key_of(name, draft.name)]
    in_index, in_column = (sum(len(key.among(draft.table.text(name))) for key in keys) for name in (INDEX, column))
    return in_index > in_column


def _is_named_elsewhere(draft: Draft, column: str, drafts: Collection[Draft]) -> bool:
    """Recognise a key such as ``sku``: it tells these rows apart, and a longer table repeats its values."""
    cells = draft.table.frame[column]
    for other in drafts:
        if len(other.table.frame) > len(cells) and (twin := other.names.find(column)):
            own, named = _Values(cells), _Values(other.table.frame[twin])
            if matches(own.text, r"-?\d*[.,]\d+").any() or not _seldom_repeats(cells):
                return False
            if len(named.among(without_decimals(as_text(cells)))) > _NEARLY_ALL * len(named.text):
                return key_names.is_key_name(column) or own.numbers is None or column == draft.names.names[0]
    return False


def _seldom_repeats(column: pd.Series) -> bool:
    """A few repeats are slips, which are reported if the table is referred to."""
    return not holds_lists(column) and column.nunique(dropna=False) >= min(_NEARLY_ALL * len(column), len(column) - 1)


def _leave_each_key_one_owner(drafts: Sequence[Draft], main: Draft | None) -> None:
    """Of the tables that have a row for each ``customer_id``, one lists the customers and the others refer to it."""
    holders: dict[str, list[Draft]] = {}
    for draft in drafts:
        if draft.key and draft.key not in (INDEX, UNNAMED.format(0)) and not key_names.is_bare_key(draft.key):
            holders.setdefault(name_key(draft.key), []).append(draft)
    for key, tables in (holding for holding in holders.items() if len(holding[1]) > 1):
        owner = max(
            tables,
            key=lambda x: (key_names.is_key_of(key, x.name), x is main, x.table.frame[x.key].nunique(), -len(x.free)),
        )
        for draft in tables:
            if draft is main and draft is not owner and draft.key:
                draft.links.setdefault(draft.key, owner.name)
            elif draft is not owner:
                draft.key = None


def _evidence(column: str, parent: Draft) -> int:
    own_name = parent.key not in (INDEX, UNNAMED.format(0)) and not key_names.is_bare_key(parent.key or "")
    keys = {name_key(parent.key)} if own_name else set()
    if key_names.is_key_name(column) and (key_names.is_key_of(column, parent.name) or name_key(column) in keys):
        return _BY_KEY
    names = keys | key_names.singulars(parent.name)
    if name_key(column) in names or key_names.is_key_of(column, parent.name):
        return _BY_NAME
    is_key = key_names.is_key_name(column) or key_names.names_a_party(column)
    return _BY_MENTION if is_key and key_names.mentions(column, names) else 0


def _parent_by_name(draft: Draft, column: str, ids: dict[Draft, pa.Array]) -> Draft | None:
    evidence = {parent: found for parent in ids if (found := _evidence(column, parent))}
    if not evidence:
        return None
    values = _Values(draft.table.frame[column])
    shares = {parent: len(values.among(ids[parent])) / max(1, len(values.text)) for parent in evidence}
    fitting = [parent for parent in evidence if evidence[parent] == _BY_KEY or shares[parent] >= 0.5]
    if evidence.get(draft) == _BY_MENTION and not key_names.names_a_party(column) and shares[draft] < _NEARLY_ALL:
        fitting = [parent for parent in fitting if parent is not draft]

    def rank(parent: Draft) -> tuple[int, bool, bool]:
        return evidence[parent], shares[parent] >= 0.5, key_names.is_key_of(column, parent.name)

    best = [parent for parent in fitting if rank(parent) == max(map(rank, fitting))]
    if len(best) > 1:
        raise _ambiguous(draft, column, best)
    return best[0] if best else None


def _parent_by_values(draft: Draft, column: str, ids: dict[Draft, pa.Array], events: set[Draft]) -> Draft | None:
    """Numbered ids collide between tables, and with counts and codes, so a number must also span its table's ids."""
    cells = draft.table.frame[column]
    is_named = key_names.is_key_name(column) or key_names.names_a_party(column)
    if cells.dtype.kind in "bmM" or (not is_named and cells.dtype.kind in "iuf"):
        return None
    values = _Values(cells)
    if len(values.text) < (1 if is_named else _FEWEST_VALUES) or (values.numbers is not None and not is_named):
        return None
    found = {parent: values.among(ids[parent]) for parent in ids if parent.key != INDEX}
    holding = [parent for parent in found if len(found[parent]) >= _NEARLY_ALL * len(values.text)]
    if values.numbers is not None:
        is_tree = bool({"parent", "manager"} & set(key_names.words_of(column)))  # few rows are anyone's parent
        spanned = [x for x in holding if (is_tree and x is draft) or _spans(found[x], ids[x])]
        # That small numbers are among the ids of a long table of events says nothing.
        rivals = [x for x in holding if x not in spanned and x not in events and x is not draft]
        if len(spanned) > 1 and draft in spanned and draft.links and not is_tree:
            spanned.remove(draft)
        holding = [*spanned, *rivals] if spanned else []
    if len(holding) > 1:
        raise _ambiguous(draft, column, holding)
    return holding[0] if holding else None


def _possible_parents(draft: Draft, column: str, ids: dict[Draft, pa.Array]) -> list[Draft]:
    """Return the tables whose ids fill a column that has leading zeros, or a name such as ``referred_by``."""
    cells, names_someone = draft.table.frame[column], key_names.words_of(column)[-1:] in (("by",), ("referrer",))
    if cells.dtype.kind in "biufmM" and not names_someone:
        return []
    values = _Values(cells)
    if len(values.text) < _FEWEST_VALUES or not (names_someone or matches(values.text, r"0\d+").any()):
        return []
    return [x for x in ids if x.key != INDEX and len(values.among(ids[x])) >= _NEARLY_ALL * len(values.text)]


def _spans(named: pa.Array, ids: pa.Array) -> bool:
    some, every = (x.filter(matches(x, r"-?\d{1,18}")).cast(pa.int64()).to_numpy() for x in (named, ids))
    if not len(some):
        return False
    between = np.count_nonzero((every >= some.min()) & (every <= some.max()))
    return bool(between >= _SPANNED * len(every) or some.min() > 100 * len(every))  # long ids match by no accident


def _link_flags(draft: Draft, column: str, parents: Sequence[Draft]) -> str:
    return " or ".join(f"--link {quoted(f'{draft.name}.{column}={parent.name}')}" for parent in parents[:5])


def _ambiguous(draft: Draft, column: str, parents: Sequence[Draft]) -> InputError:
    offers = _link_flags(draft, column, parents)
    return InputError(
        f"{draft.table.name}: column {quoted(column)} could be a key to any of "
        f"{quote_list(parent.name for parent in parents)}.\n"
        f"Pass {offers}. If it is no key, pass --kind {quoted(f'{draft.name}.{column}=category')}."
    )
