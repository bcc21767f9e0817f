"""Pieces of messages."""

import json
from collections.abc import Iterable

_MANY_COLUMNS, _SHOWN_OF_MANY = 25, 5


def quoted(value: object) -> str:
    """Quote a user's text, shortened, and with control characters escaped so it is safe in a terminal."""
    text = str(value)
    text = json.dumps(text if len(text) <= 60 else text[:57] + "...", ensure_ascii=False)
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def quote_list(values: Iterable[object], most: int = 30) -> str:
    """Quote the first ``most`` values and count the rest."""
    values = list(values)
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(quoted, values[:most])) + rest if values else "none"


def counted(count: float, noun: str) -> str:
    """Return "1 edge" or "1,200 edges"."""
    return f"{int(count):,} {noun}{'' if count == 1 else 's'}"


def summarised_columns(columns: Iterable[tuple[str, str, str]]) -> list[tuple[str, str, str]]:
    """Return columns as name, kind and reason, with one entry for all but the first few of a very common kind."""
    by_kind: dict[str, list[str]] = {}
    columns = list(columns)
    for name, kind, _ in columns:
        by_kind.setdefault(kind, []).append(name)
    cut = {kind: names[_SHOWN_OF_MANY:] for kind, names in by_kind.items() if len(names) > _MANY_COLUMNS}
    hidden = {name for names in cut.values() for name in names}
    rest = [(f"{len(x):,} more", kind, f"from {quoted(x[0])} to {quoted(x[-1])}") for kind, x in cut.items()]
    return [column for column in columns if column[0] not in hidden] + rest
