"""The memory limit while a graph is loaded and encoded: each large step asks for room before it starts."""

import gc
import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import psutil

from graphwright.base.errors import InputError
from graphwright.base.machine import usable_memory

GIB = 2**30
_USABLE = 0.8  # of the machine's or the container's memory, without a limit

_limit: ContextVar[float | None] = ContextVar("memory limit", default=math.inf)  # None stands for the machine's


def allowed_bytes(limit: float | None) -> float:
    return limit or _USABLE * usable_memory()


def bytes_in_use() -> int:
    return psutil.Process().memory_info().rss


def collect_garbage(above: float) -> None:
    """Free what an earlier run left in reference cycles. That is slow, so it waits for this many bytes in use."""
    if bytes_in_use() > above:
        gc.collect()


def rounded_up(needed: float) -> str:
    """Return bytes as GiB, so that a limit of this figure is enough."""
    return f"{math.ceil(10 * needed / GIB) / 10:.1f}"


def how_to_allow_more(limit: float | None) -> str:
    return "Raise --memory-limit" if limit else "Use a larger machine, or set --memory-limit to try anyway"


@contextmanager
def memory_limited(limit: int | None) -> Iterator[None]:
    """Make `check_room` hold this thread to a limit or, with None, to most of the machine's memory."""
    token = _limit.set(limit)
    try:
        yield
    finally:
        _limit.reset(token)


def is_limited() -> bool:
    return _limit.get() != math.inf


def check_room(more: float, step: str, remedy: str = "work on a part of the graph") -> None:
    """Refuse a step that takes ``more`` bytes than the process holds, if that passes the limit."""
    limit = _limit.get()
    allowed = allowed_bytes(limit)
    collect_garbage(above=allowed - more)
    used = bytes_in_use()
    if used + more > allowed:
        raise InputError(
            f"{step} needs about {rounded_up(used + more)} GiB of memory, of which {used / GIB:.1f} is in use "
            f"already, and the limit is {allowed / GIB:.1f} GiB.\n{how_to_allow_more(limit)}, or {remedy}."
        )
