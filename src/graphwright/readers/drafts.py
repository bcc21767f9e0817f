"""Tables whose columns are being given their parts, and the flags that name those as COLUMN or TABLE.COLUMN."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from graphwright.base.errors import InputError
from graphwright.base.wording import quote_list, quoted
from graphwright.tables.grid import INDEX, Table
from graphwright.tables.names import Names, name_key
from graphwright.tables.options import TableOptions
from graphwright.tables.schema import Schema

LABELS = "labels"  # what flags call the table of labels


@dataclass(eq=False)
class Draft:
    """A table on its way into a database.

    Attributes:
        key: the column of its own ids.
        links: its keys to other tables, each with that table's name.
        taken: the columns that have another part, such as the label or an edge's ends.
    """

    name: str
    table: Table
    key: str | None = None
    time: str | None = None
    links: dict[str, str] = field(default_factory=dict)
    kinds: dict[str, str] = field(default_factory=dict)
    ignored: set[str] = field(default_factory=set)
    taken: set[str] = field(default_factory=set)

    @cached_property
    def names(self) -> Names:
        return Names(self.table.frame.columns, self.table.name)

    @property
    def free(self) -> list[str]:
        """The columns that have no part yet."""
        used = {INDEX, self.key, self.time, *self.links, *self.ignored, *self.taken}
        return [name for name in self.names.names if name not in used]

    @property
    def holds_events(self) -> bool:
        """Whether its rows refer to others or, like edges, have no ids of their own."""
        return bool(self.links) or self.key in (None, INDEX)

    def flag(self, column: str) -> str:
        """Return how a flag names one of its columns."""
        return quoted(f"{self.name}.{column}")


def table_named(name: str, drafts: Sequence[Draft]) -> Draft | None:
    """Return the table of that name, or from the file of that name."""
    for spellings in (lambda x: [x.name], lambda x: [x.table.name, x.table.name.partition(".")[0]]):
        for draft in drafts:
            if name_key(name) in map(name_key, spellings(draft)):
                return draft
    return None


def require_table(name: str, flag: str, drafts: Sequence[Draft]) -> Draft:
    """Return the table that a flag names."""
    if (draft := table_named(name, drafts)) is None:
        raise InputError(f"There is no table {quoted(name)}. Pass {flag} one of: {quote_list(x.name for x in drafts)}.")
    return draft


def columns_named(name: str, drafts: Sequence[Draft]) -> list[tuple[Draft, str]]:
    """Return the column of that name in every table that has one, or else the one that TABLE.COLUMN names."""
    if found := [(draft, column) for draft in drafts if (column := draft.names.find(name))]:
        return found
    return [(draft, column) for draft, rest in _qualified(str(name), drafts) if (column := draft.names.find(rest))][:1]


def require_columns(name: str, flag: str, drafts: Sequence[Draft]) -> list[tuple[Draft, str]]:
    """Return the columns that a flag names."""
    if found := columns_named(name, drafts):
        return found
    for draft, rest in _qualified(str(name), drafts) or [(draft, name) for draft in drafts if len(drafts) == 1]:
        draft.names.require(rest, flag)
    others = (f"{x.name}.{column}" for x in drafts for column in x.names.names if column != INDEX)
    raise InputError(f"No table has a column {quoted(name)}. Pass {flag} one of: {quote_list(others, 60)}.")


def _qualified(name: str, drafts: Sequence[Draft]) -> list[tuple[Draft, str]]:
    dots = (position for position, letter in enumerate(name) if letter == ".")
    return [(draft, name[dot + 1 :]) for dot in dots if (draft := table_named(name[:dot], drafts))]


def of_labels(names: Collection[str]) -> list[str]:
    """Return the columns that are named as labels.COLUMN."""
    parts = (str(name).partition(".") for name in names)
    return [column for table, _, column in parts if column and name_key(table) == LABELS]


def apply_flags(drafts: Sequence[Draft], options: TableOptions, stored: Schema) -> None:
    """Give the tables the kinds, times and keys that the user named, and those of a model's graph."""
    for draft in drafts:
        earlier = stored.tables[draft.name].kinds if draft.name in stored.tables else {}
        draft.kinds |= {own: kind for name, kind in earlier.items() if (own := draft.names.find(name))}
    for name, kind in options.kinds.items():
        found = require_columns(name, "--kind", drafts)
        if not any(column in draft.free for draft, column in found):
            raise InputError(f"--kind names {quoted(name)}, which is ignored, or holds ids or labels. Leave it out.")
        for draft, column in found:
            draft.kinds[column] = kind
    if stored and stored.layout is None:
        return
    _apply_times(drafts, options.time)
    _apply_links(drafts, options.links)
    for draft in drafts:
        if draft.name in stored.tables:
            _apply_stored(draft, stored)


def _apply_times(drafts: Sequence[Draft], names: Sequence[str]) -> None:
    """A name that no table has may be a column of the labels, which are read later."""
    for draft, column in (found for name in names for found in columns_named(name, drafts)):
        if draft.time not in (None, column):
            raise InputError(
                f"--time names both {quoted(draft.time)} and {quoted(column)} in {draft.table.name}, and a row has "
                f"one time. Name each table's as, say, --time {draft.flag(column)}."
            )
        if column == draft.key or column in draft.taken:
            raise InputError(
                f"{draft.table.name}: column {quoted(column)} holds the ids or the labels, so it cannot be the time. "
                "Name another with --time, or name the ids with --id."
            )
        draft.time = column


def _apply_links(drafts: Sequence[Draft], links: Sequence[str]) -> None:
    pairs = [(link, "") if columns_named(link, drafts) else str(link).rpartition("=")[::2] for link in links]
    pairs = [(name.strip(), parent.strip()) if name else (parent, "") for name, parent in pairs]
    uses = Counter(parent for _, parent in pairs)
    for name, parent in pairs:
        found = require_columns(name, "--link", drafts)
        if not parent:
            shared = found[0][1]
            parent = f"{shared} values" if table_named(shared, drafts) else shared
        elif table_named(parent, drafts) or _qualified(parent, drafts) or uses[parent] < 2:
            parent = _parent(parent, drafts)
        for draft, column in found:
            if (draft.name, draft.key) != (parent, column):
                draft.links[column] = parent


def _parent(name: str, drafts: Sequence[Draft]) -> str:
    """Return the table that a key refers to. As TABLE.COLUMN, it also names that table's own key."""
    if table_named(name, drafts) is None and _qualified(name, drafts):
        draft, column = require_columns(name, "--link", drafts)[0]
        if draft.key not in (None, column):
            raise InputError(
                f"--link refers to {quoted(name)}, and that table's ids are in column {quoted(draft.key)}. "
                "Let every key to a table name the same column."
            )
        draft.key = column
        return draft.name
    return require_table(name, "--link, after the =,", drafts).name


def _apply_stored(draft: Draft, stored: Schema) -> None:
    def require(name: str, part: str) -> str:
        if found := draft.names.find(name):
            return found
        raise InputError(
            f"{draft.table.name} has no column {quoted(name)}, which held {part} in training. Add it, or rename it."
        )

    if draft.time is None and (time := stored.tables[draft.name].time):
        draft.time = require(time, "the time")
    for key in stored.links:
        if key.table == draft.name:
            draft.links[require(key.column, f"the key to {quoted(key.parent)}")] = key.parent
