"""Where a run's seconds go."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Phases:
    """The seconds of each phase of a run that began at ``origin``. Every second belongs to exactly one."""

    origin: float = field(default_factory=time.monotonic)
    seconds: dict[str, float] = field(default_factory=dict)

    @property
    def elapsed(self) -> float:
        return round(time.monotonic() - self.origin, 3)

    def end(self, phase: str) -> None:
        """Give a phase all the time since the last one ended."""
        unclaimed = time.monotonic() - self.origin - sum(self.seconds.values())
        self.seconds[phase] = self.seconds.get(phase, 0.0) + max(0.0, unclaimed)

    @contextmanager
    def timed(self, phase: str) -> Iterator[None]:
        """Count a block to a phase, with whatever prepared it since the last phase ended."""
        yield
        self.end(phase)

    def with_total(self) -> dict[str, float]:
        """Return the seconds of the phases that have ended, and their ``total``."""
        phases = {phase: round(spent, 3) for phase, spent in self.seconds.items()}
        return {"total": round(sum(phases.values()), 3), **phases}
