"""The clock, the stop signal and the progress reports of a running search."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Self

from graphwright.runtime.checkpoint import Checkpoint

_BRIEFLY = 1.5  # seconds

Progress = Callable[[str, float], None]  # a step's name, and the share of it that is done


@dataclass(frozen=True)
class RunContext:
    """A step's share of the time. Copies for its parts share the interrupt, checkpoint, timings and notes."""

    deadline: float = math.inf  # on the monotonic clock
    started: float = field(default_factory=time.monotonic)
    interrupt: threading.Event = field(default_factory=threading.Event)
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    progress: Progress = lambda step, done: None
    seconds: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    origin: float = field(default_factory=time.monotonic)  # when the whole run began

    @property
    def elapsed(self) -> float:
        return round(time.monotonic() - self.origin, 3)

    @property
    def for_insights(self) -> float:
        """The seconds that a run may spend on explaining its model."""
        if math.isinf(self.deadline) and not self.interrupt.is_set():
            return max(5.0, 0.03 * self.elapsed)
        return max(1.0, min(self.remaining, 0.03 * (self.deadline - self.origin)))

    @property
    def remaining(self) -> float:
        return 0.0 if self.interrupt.is_set() else max(0.0, self.deadline - time.monotonic())

    @property
    def expired(self) -> bool:
        return self.remaining == 0

    @property
    def used(self) -> float:
        """The share of this step's time that has passed: 0 without a limit."""
        return 1.0 if self.expired else (time.monotonic() - self.started) / (self.deadline - self.started)

    def share(self, fraction: float) -> Self:
        """Return the control of a step that may take this fraction of the remaining time."""
        return self.lasting(fraction * self.remaining)

    def lasting(self, seconds: float | None) -> Self:
        now = time.monotonic()
        return replace(self, started=now, deadline=math.inf if seconds is None else now + seconds)

    def at_least_briefly(self) -> Self:
        """Return a control with a second or two even if the time is up, for the model that every run must end with."""
        return self if self.remaining > _BRIEFLY else replace(self.lasting(_BRIEFLY), interrupt=threading.Event())

    def report(self, step: str, done: float) -> None:
        self.progress(step, min(1.0, max(done, self.used)))

    def report_part(self, step: str, part: int, parts: int, done: float) -> None:
        self.report(step, (part + done) / parts)

    def shortened(self, what: str) -> None:
        """Tell the user that less ran than the settings ask for."""
        self.notes.append(f"{'The interruption' if self.interrupt.is_set() else 'The time limit'} shortened {what}.")

    def end_phase(self, phase: str) -> None:
        """Give a phase all the time since the last one ended, so that every second belongs to exactly one."""
        unclaimed = time.monotonic() - self.origin - sum(self.seconds.values())
        self.seconds[phase] = self.seconds.get(phase, 0.0) + max(0.0, unclaimed)

    @contextmanager
    def timed(self, phase: str) -> Iterator[None]:
        """Count a block to a phase, with whatever prepared it since the last phase ended."""
        yield
        self.end_phase(phase)

    def times(self) -> dict[str, float]:
        """Return the seconds of the phases that have ended, and their ``total``."""
        phases = {phase: round(spent, 3) for phase, spent in self.seconds.items()}
        return {"total": round(sum(phases.values()), 3), **phases}


@contextmanager
def stop_on_ctrl_c(interrupt: threading.Event, acknowledge: Callable[[], None]) -> Iterator[None]:
    """Turn the first Ctrl-C into a request to finish with the best model so far. A second one raises as usual."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def request(*_: object) -> None:
        if interrupt.is_set():
            raise KeyboardInterrupt
        interrupt.set()
        acknowledge()

    previous = signal.signal(signal.SIGINT, request)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
