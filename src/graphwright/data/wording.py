"""Pieces of messages."""

import json
from collections.abc import Iterable


def quoted(value: object) -> str:
    """Quote a user's text, shortened, and with control characters escaped so it is safe in a terminal."""
    text = str(value)
    text = json.dumps(text if len(text) <= 60 else text[:57] + "...", ensure_ascii=False)
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def listed(values: Iterable[object], most: int = 30) -> str:
    """Quote the first ``most`` values and count the rest."""
    values = list(values)
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(quoted, values[:most])) + rest if values else "none"


def counted(count: float, noun: str) -> str:
    """Return "1 edge" or "1,200 edges"."""
    return f"{int(count):,} {noun}{'' if count == 1 else 's'}"
