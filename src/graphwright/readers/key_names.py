"""What the names of columns and tables say about keys and times."""

import re
from functools import lru_cache

from graphwright.tables.names import name_key

_KEY_WORDS = ("id", "key", "uid", "uuid", "guid", "fk")
_SUFFIXES = (*_KEY_WORDS, "code", "no", "nr", "num", "number")
_PARTIES = {
    *("source", "target", "from", "to", "src", "dst", "origin", "destination", "dest", "sender", "receiver"),
    *("recipient", "payer", "payee", "buyer", "seller", "owner", "follower", "followee", "parent", "manager"),
}
_TIME_WORDS = {"time", "timestamp", "date", "datetime", "ts", "epoch", "timestep", "step"}
_SPANS = {"total", "mean", "avg", "average", "travel", "response", "lead", "elapsed", "wait", "lap", "run", "cpu"}
_IRREGULAR = {"people": "person", "children": "child", "men": "man", "women": "woman"}


@lru_cache(maxsize=2**16)
def words_of(name: str) -> tuple[str, ...]:
    """Split ``fromAccountID2`` or ``from_account_id_2`` into its words, without the number."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return tuple(word.casefold() for word in re.findall(r"[^\W\d_]+", spaced))


def is_key_name(column: str) -> bool:
    """Say whether a column is named as keys are: ``id``, ``driverId``, ``author_id``, ``id_client``."""
    words = words_of(column)
    return bool(words) and (words[-1] in _KEY_WORDS or words[0] in ("id", "fk"))


def is_bare_key(column: str) -> bool:
    """Say whether a key's name leaves open what it is the key of."""
    return name_key(column) in _KEY_WORDS


def names_a_party(column: str) -> bool:
    """Say whether a column is named for a side of an event, as ``sender`` and ``from_account`` are."""
    return not _PARTIES.isdisjoint(words_of(column))


def is_time_name(column: str) -> bool:
    """Say whether a column is plainly named for when something happened, and not for how long it took."""
    words = words_of(column)
    if not words or not _SPANS.isdisjoint(words):
        return False
    return words[-1] in _TIME_WORDS or (len(words) > 1 and words[-1] == "at" and words[-2].endswith("ed"))


def singulars(table: str) -> set[str]:
    """Return what one row of a table may be called: ``category`` for ``categories``."""
    name = name_key(table)
    stems = {name.removesuffix("s"), name.removesuffix("es"), re.sub("ies$", "y", name), _IRREGULAR.get(name, name)}
    return {name, *stems} - {""}


def is_key_of(column: str, table: str) -> bool:
    """Say whether a column is named as a table's key: ``driverId`` for ``drivers``."""
    name = name_key(column)
    return any(
        name == f"id{row}" or (name.startswith(row) and name[len(row) :] in _SUFFIXES) for row in singulars(table)
    )


def mentions(column: str, names: set[str]) -> bool:
    """Say whether some of a column's successive words make up one of the names."""
    words = words_of(column)
    return any("".join(words[start:end]) in names for end in range(len(words) + 1) for start in range(end))
