"""When a step must end: at a time, or sooner on Ctrl-C."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Self

_BRIEFLY = 1.5  # seconds


@dataclass(frozen=True)
class Deadline:
    """A span of the monotonic clock, which ``interrupt`` ends early."""

    end: float = math.inf
    started: float = field(default_factory=time.monotonic)
    interrupt: threading.Event = field(default_factory=threading.Event)

    @property
    def is_limited(self) -> bool:
        return math.isfinite(self.end)

    @property
    def interrupted(self) -> bool:
        return self.interrupt.is_set()

    @property
    def remaining(self) -> float:
        return 0.0 if self.interrupted else max(0.0, self.end - time.monotonic())

    @property
    def expired(self) -> bool:
        return self.remaining == 0

    @property
    def used(self) -> float:
        """The share of the time that has passed: 0 without a limit."""
        return 1.0 if self.expired else (time.monotonic() - self.started) / (self.end - self.started)

    def lasting(self, seconds: float | None) -> Self:
        now = time.monotonic()
        return replace(self, started=now, end=math.inf if seconds is None else now + seconds)

    def postponed(self, seconds: float) -> Self:
        return replace(self, started=self.started + seconds, end=self.end + seconds)

    def at_least_briefly(self) -> Self:
        """Return a second or two even if the time is up, for the model that every run must end with."""
        return self if self.remaining > _BRIEFLY else replace(self.lasting(_BRIEFLY), interrupt=threading.Event())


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
