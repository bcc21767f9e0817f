"""The ways from the main table to other rows, along foreign keys."""

from typing import NamedTuple

from graphwright.graph.database import Database, Link

_LONGEST = 4
_MOST_PATHS = 400


class Key(NamedTuple):
    """A foreign key, by its names."""

    table: str
    column: str
    parent: str

    @classmethod
    def of(cls, link: Link) -> "Key":
        return cls(link.table, link.column, link.parent)


class Step(NamedTuple):
    """A key, followed ``down`` from a row to its children, or else up to its parent."""

    key: Key
    down: bool

    @property
    def end(self) -> str:
        return self.key.table if self.down else self.key.parent


Path = tuple[Step, ...]


def keys_of(database: Database) -> list[Key]:
    return sorted(map(Key.of, database.links))


def end_of(path: Path, main: str) -> str:
    """Return the table in which a path ends."""
    return path[-1].end if path else main


def fans_out(path: Path) -> bool:
    """Say whether a path may reach more than one row."""
    return any(step.down for step in path)


def is_siblings(path: Path) -> bool:
    """Say whether a path leads to the rows that share a parent with its start, which is one of them."""
    return len(path) == 2 and not path[0].down and path[1] == Step(path[0].key, True)


def path_name(path: Path) -> str:
    """Return a name such as ``orders by customer_id > product_id``."""
    return " > ".join(f"{key.table} by {key.column}" if down else key.column for key, down in path)


def paths_from_main(database: Database) -> dict[Path, int]:
    """Return the paths with their lengths, shortest first. Passing through a pure link table is one step."""
    keys = keys_of(database)
    steps = [Step(key, down) for key in keys for down in (False, True)]
    parents = {key.parent for key in keys}
    link_tables = {
        name
        for name, table in database.tables.items()
        if not len(table.columns.columns) and name not in parents and name != database.main
    }
    lengths: dict[Path, int] = {(): 0}
    waiting: list[Path] = [()]
    for path in waiting:
        here = end_of(path, database.main)
        for step in steps:
            if (step.key.parent if step.down else step.key.table) != here:
                continue
            if path and not step.down and path[-1] == Step(step.key, True):  # back to the same row
                continue
            length = lengths[path] + (here not in link_tables)
            if length <= _LONGEST and len(lengths) < _MOST_PATHS:
                lengths[*path, step] = length
                waiting.append((*path, step))
    return dict(sorted(lengths.items(), key=lambda item: item[1]))
