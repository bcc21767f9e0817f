"""The choices that every kind of run has."""

from typing import Annotated

from pydantic import Field

from graphwright.base.records import from_json, record
from graphwright.search.memory import Bytes
from graphwright.targets.metrics import MetricName


@record
class Options:
    """The keywords that both estimators take."""

    time_limit: Annotated[float, Field(gt=0)] | None = None
    metric: MetricName | None = None
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    jobs: Annotated[int, Field(ge=1)] | None = None
    device: str = "auto"
    memory_limit: Bytes | None = None


def bytes_allowed(memory_limit: float | str | None) -> int | None:
    return from_json(Options, {"memory_limit": memory_limit}, "the option").memory_limit
