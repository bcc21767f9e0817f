"""What any method hands back."""

from dataclasses import dataclass, field
from typing import Any

from graphwright.search.jobs import Result, Trial


@dataclass(frozen=True)
class Found:
    """Each list of results has weights that add up to 1, the heaviest first. No members means that all diverged."""

    trials: list[Trial]
    members: list[tuple[float, Result]]
    record: dict[str, Any]  # whatever else belongs in search.json
    stand_ins: list[tuple[float, Result]] = field(default_factory=list)  # see `Model`
    without_graph: list[tuple[float, Result]] = field(default_factory=list)  # the baseline
