"""Amounts of memory: as users write them, and as this process uses them."""

from typing import Annotated, Any

import psutil
from pydantic import BeforeValidator, ByteSize, Field

GIB = 2**30
_USABLE = 0.8  # of the machine's memory, without a limit


def _with_unit(value: Any) -> Any:
    """A bare number counts GiB."""
    return f"{value}GiB" if str(value).strip().replace(".", "", 1).isdecimal() else value


Bytes = Annotated[ByteSize, BeforeValidator(_with_unit), Field(gt=0)]


def allowed(limit: int | None) -> float:
    return limit or _USABLE * psutil.virtual_memory().total


def in_use() -> float:
    return psutil.Process().memory_info().rss
