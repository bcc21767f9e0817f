"""Finding a column by name, whatever its case, spacing or graph-database decoration."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from graphwright.base.errors import InputError
from graphwright.base.wording import quote_list, quoted

END_NAMES = (("source", "target"), ("from", "to"), ("src", "dst"), ("start_id", "end_id"), ("src_id", "dst_id"))

_ID_WORDS = ("id", "idx", "index", "key", "name", "node", "nodeid", "userid", "uid", "uuid", "vertex")
_ROLE = re.compile(r".*:(id|start_id|end_id)(\(.*\))?")
_TYPE = re.compile(
    r"(?<=.):(string|char|int|long|short|byte|float|double|bool|boolean|date|datetime|label|type"
    r"|id|start_id|end_id)(\(.*\))?(\[\])?$"
)


@lru_cache(maxsize=2**16)  # a wide table's names are looked at many times
def name_key(name: str) -> str:
    """Return what ``Runways``, `` runways ``, ``~runways`` and ``runways:int`` have in common."""
    folded = unicodedata.normalize("NFKC", str(name)).casefold().strip()
    return re.sub(r"[\s_-]+", "", _TYPE.sub("", folded).lstrip("~:#")) or folded


def role_key(name: str) -> str:
    """Like ``name_key``, but a header that declares its role, such as ``code:ID``, gives that role."""
    declared = _ROLE.fullmatch(name.casefold())
    return name_key(declared[1] if declared else name)


def looks_like_id(name: str) -> bool:
    """Say whether a column is named as ids are: ``user_id``, ``txId``, ``node``, ``key``."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    return bool(words) and words[-1].lower() in _ID_WORDS


class Names:
    """The column names of one table."""

    def __init__(self, names: Iterable[str], table: str) -> None:
        self.names = list(names)
        self.table = table
        self._exact = set(self.names)
        self._by_key: dict[str, list[str]] = {}
        for name in self.names:
            for key in {name_key(name), role_key(name)}:
                self._by_key.setdefault(key, []).append(name)

    def find(self, *wanted: str | None) -> str | None:
        """Return the first of the wanted columns that exists. An exact spelling beats a loose one."""
        for name in (str(name) for name in wanted if name is not None):
            if name in self._exact:
                return name
            matches = self._by_key.get(name_key(name), [])
            if len(matches) > 1:
                raise InputError(
                    f"In {self.table}, {quoted(name)} could mean {quote_list(matches)}. "
                    "Name the column exactly as it is written, or rename one."
                )
            if matches:
                return matches[0]
        return None

    def require(self, name: str, flag: str) -> str:
        """Return the column that a flag names."""
        found = self.find(name)
        if found is None:
            raise InputError(
                f"{self.table} has no column {quoted(name)}. Pass {flag} one of: {quote_list(self.names)}."
            )
        return found
