"""How a fit divides the machine: how many trials run at once, and with how many cores and how much memory each."""

from dataclasses import dataclass
from typing import Any, Self

import numba

from graphwright.nn.architecture import Architecture, Layer
from graphwright.nn.costs import training_bytes, wiring_bytes
from graphwright.runs.memory import GIB, allowed, in_use
from graphwright.runs.session import Options
from graphwright.search.executors import Executor, Inline
from graphwright.search.executors.local import Local
from graphwright.search.methods import Method
from graphwright.training.control import Control
from graphwright.training.task import Task

_MOST_WORKERS = 16  # beyond this, cores go to the kernels of each
_WORKER_BYTES = 0.6 * GIB  # the libraries
_WORTH_A_WORKER = 6.0  # seconds of search; starting one takes about half of this
_USUAL = Architecture((Layer("sage_mean"),) * 3, width=64, direction="apart")


@dataclass(frozen=True)
class Resources:
    slots: int  # trials at once; 0 for a method that runs its own, one after another
    threads: int
    memory: float  # bytes for each trial
    cluster: Any

    @classmethod
    def plan(cls, task: Task, method: Method, options: Options, cluster: Any) -> Self:
        shape, cores = task.shape, min(options.jobs or 10**6, numba.config.NUMBA_NUM_THREADS)
        free = allowed(options.memory_limit) - in_use()
        wiring = wiring_bytes(_USUAL, shape)
        if method.name != "auto":
            return cls(0, cores, free - wiring, None)
        each = _WORKER_BYTES + wiring + training_bytes(_USUAL, shape)
        slots = max(1, min(cores, _MOST_WORKERS, int(free // each))) if task.device.type == "cpu" else 1
        return cls(slots, cores // slots, (free - (slots - 1) * _WORKER_BYTES) / slots - wiring, cluster)

    def executor(self, task: Task, control: Control) -> Executor:
        if not self.slots:
            return Inline(task, control)
        if control.remaining < _WORTH_A_WORKER:
            return Local(task, 1, self.slots * self.threads)
        return Local(task, self.slots, self.threads)
