"""What any method hands back."""

from dataclasses import dataclass, field
from typing import Any

from graphwright.search.jobs import Trial, TrialOutput


@dataclass(frozen=True)
class SearchResult:
    """Each list of results has weights that add up to 1, the heaviest first. No members means that all diverged."""

    trials: list[Trial]
    members: list[tuple[float, TrialOutput]]
    record: dict[str, Any]  # whatever else belongs in search.json
    fallback_members: list[tuple[float, TrialOutput]] = field(default_factory=list)  # see `Model`
    without_graph: list[tuple[float, TrialOutput]] = field(default_factory=list)  # the baseline
