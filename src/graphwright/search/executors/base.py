"""The interface through which a search runs its jobs."""

import threading
from abc import ABC, abstractmethod
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial

from graphwright.search.jobs import Job, Result, perform
from graphwright.training.control import Control
from graphwright.training.task import Task

_POLL = 0.1  # seconds
_MOST_AT_ONCE = 1024


class Executor(ABC):
    """Runs several jobs on one task at once. A job whose worker dies comes back with the status ``lost``."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_MOST_AT_ONCE, "trial")
        self._running: dict[Future[Result | None], Job] = {}
        self._abandoned = threading.Event()

    @property
    @abstractmethod
    def capacity(self) -> int:
        """The jobs that it can run at once just now."""

    @abstractmethod
    def _perform(self, job: Job, abandoned: threading.Event) -> Result | None:
        """Run a job to its end. Once ``abandoned`` is set, return soon, with None if there is nothing to show."""

    @property
    def running(self) -> list[Job]:
        return list(self._running.values())

    @property
    def idle(self) -> bool:
        return len(self._running) < self.capacity

    def submit(self, job: Job) -> None:
        if self._abandoned.is_set():
            self._abandoned = threading.Event()
        self._running[self._threads.submit(self._perform, job, self._abandoned)] = job

    def collect(self) -> list[Result]:
        """Wait a moment for jobs to end, and return their results."""
        done = wait(self._running, _POLL, FIRST_COMPLETED).done
        for future in done:
            del self._running[future]
        return [result for future in done if (result := future.result())]

    def abandon(self) -> None:
        """End the running jobs as soon as can be."""
        self._abandoned.set()

    def close(self) -> None:
        self.abandon()
        self._threads.shutdown()


class Inline(Executor):
    """Runs each job as it is submitted, on all cores and with the run's checkpoint."""

    def __init__(self, task: Task, control: Control) -> None:
        super().__init__()
        self._task, self._control = task, control

    @property
    def capacity(self) -> int:
        return 1

    def _perform(self, job: Job, abandoned: threading.Event) -> Result:
        return perform(job, self._task, self._control, partial(self._control.report, job.stage))

    def submit(self, job: Job) -> None:
        future: Future[Result | None] = Future()
        future.set_result(self._perform(job, self._abandoned))
        self._running[future] = job
