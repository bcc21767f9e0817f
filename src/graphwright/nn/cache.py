"""The matrices that are built from a graph on first use, and kept as far as the memory allows."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from torch import Tensor

_RECENT_TABLES = 12

T = TypeVar("T")


@dataclass
class Cache:
    """Entries grow after they are stored and share arrays, so their sizes are measured only when room is needed.

    Attributes:
        allowance: The bytes that `make_room` leaves built.
    """

    allowance: float = math.inf
    _kept: dict[Any, Any] = field(default_factory=dict)
    _of_labels: dict[Any, Any] = field(default_factory=dict)
    _recent: dict[Any, Any] = field(default_factory=dict)
    _of_chunk: dict[Any, Any] | None = None

    def __reduce__(self) -> tuple[type, tuple[float]]:
        return Cache, (self.allowance,)  # another process builds its own

    def kept(self, key: Hashable, build: Callable[[], T]) -> T:
        """Return something that depends on no label, and build it only once."""
        return _used(self._kept, key, build)

    def of_labels(self, key: Hashable, build: Callable[[], T]) -> T:
        """Return something of the whole graph that depends on the visible labels, and build it only once for those."""
        return _used(self._of_labels, key, build)

    def recent(self, key: Hashable, build: Callable[[], T]) -> T:
        """Return a table of some rows, and keep the last few of them."""
        table = _used(self._recent, key, build)
        if len(self._recent) > _RECENT_TABLES:
            del self._recent[next(iter(self._recent))]
        return table

    def of_chunk(self, key: Hashable, build: Callable[[], T]) -> T:
        """Return a part of a table. It is kept only while an ensemble's members predict one chunk of rows."""
        return build() if self._of_chunk is None else _used(self._of_chunk, key, build)

    def for_other_labels(self) -> "Cache":
        return Cache(self.allowance, self._kept)

    def for_one_chunk(self) -> "Cache":
        return Cache(self.allowance, self._kept, self._of_labels, _of_chunk={})

    def for_other_features(self) -> "Cache":
        def of_the_edges(entries: dict[Any, Any]) -> dict[Any, Any]:
            return {key: value for key, value in entries.items() if key[0] not in ("matrix", "features")}

        return Cache(self.allowance, of_the_edges(self._kept), self._of_labels, of_the_edges(self._recent))

    def free_recent(self) -> None:
        self._recent.clear()

    def free_of_labels(self) -> None:
        self._of_labels.clear()

    def make_room(self, spare: float, *held: object) -> None:
        """Free what was used longest ago, until the rest takes no more than the allowance or ``spare`` bytes.

        Args:
            held: Arrays that stay in memory anyway, and so do not count.
        """
        room, seen = min(self.allowance, spare), set(map(id, held))
        for entries in () if math.isinf(room) else (self._kept, self._of_labels, self._recent):
            for key in reversed(list(entries)):
                room -= _bytes_in(entries[key], seen)
                if room < 0:
                    del entries[key]


def _used(entries: dict[Any, Any], key: Hashable, build: Callable[[], T]) -> T:
    """Return an entry, which is built if need be, and make it the latest."""
    value = entries.pop(key) if key in entries else build()
    entries[key] = value
    return value


def _bytes_in(value: Any, seen: set[int]) -> int:
    if id(value) in seen:
        return 0
    seen.add(id(value))
    if isinstance(value, np.ndarray | Tensor):
        return value.nbytes
    if not isinstance(value, list | tuple | dict):
        value = getattr(value, "__dict__", {})
    parts = value.values() if isinstance(value, dict) else value
    return sum(_bytes_in(part, seen) for part in parts)
