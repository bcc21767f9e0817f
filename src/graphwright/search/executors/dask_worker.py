"""What runs on a Dask worker: it collects the task piece by piece, and performs jobs on it."""

import pickle
import threading
from dataclasses import replace
from functools import cached_property
from typing import Any

import distributed

from graphwright.base.machine import usable_memory
from graphwright.kernels.threads import cores
from graphwright.runtime.context import RunContext
from graphwright.runtime.deadline import Deadline
from graphwright.runtime.devices import Placement, usable_bytes
from graphwright.search.jobs import perform
from graphwright.training.task import Task

_USABLE = 0.5  # of a worker's memory limit: Dask pauses a worker at 80%


class Holder:
    """A worker's copy of the task.

    It is a Dask actor, which is never spilled to disk or moved, and is freed when its client lets go or disconnects.
    """

    def __init__(self, size: int, may_use_gpu: bool) -> None:
        self.missing = size  # bytes
        self._content, self._may_use_gpu = bytearray(), may_use_gpu

    def add(self, piece: bytes) -> None:
        self._content += piece
        self.missing -= len(piece)

    @cached_property
    def task(self) -> Task:
        task = pickle.loads(self._content)
        self._content.clear()
        memory = distributed.get_worker().memory_manager.memory_limit or usable_memory()
        device = Placement.named("auto" if self._may_use_gpu else "cpu", distributed.print).device
        return replace(task.to(device), memory=min(task.memory, _USABLE * memory, usable_bytes(device)))


class _Cancellation(threading.Event):
    """Is set once nobody waits for the running job. Dask cannot end a thread, and only marks the job."""

    def __init__(self, worker: Any) -> None:
        super().__init__()
        self._job = worker.state.tasks[worker.get_current_task()]

    def is_set(self) -> bool:
        return self._job.state == "cancelled"


def receive(holder_key: str, piece: bytes, dask_worker: Any) -> None:
    dask_worker.state.actors[holder_key].add(piece)


def run(pickled: bytes) -> bytes | None:
    """Return the pickled result, or None on a worker that has restarted and so lost the task."""
    holder_key, job = pickle.loads(pickled)
    worker = distributed.get_worker()
    holder: Any = worker.state.actors.get(holder_key)
    if holder is None or holder.missing:
        return None
    with cores(worker.state.nthreads):
        return pickle.dumps(perform(job, holder.task, RunContext(Deadline(interrupt=_Cancellation(worker)))))
