"""Trials on a Dask cluster: one at a time on each worker, with that worker's threads for its kernels."""

import pickle
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from importlib.metadata import version
from typing import Any

import distributed
import torch

from graphwright.errors import InputError
from graphwright.kernels.blocks import cores
from graphwright.search.executors.base import Executor
from graphwright.search.jobs import Job, Result, perform
from graphwright.training.control import Control
from graphwright.training.task import Task

_LOOK_EVERY = 0.5  # seconds between questions to the scheduler
_USABLE = 0.5  # of a worker's memory limit: Dask pauses a worker at 80%


class _Holder(distributed.WorkerPlugin):
    """The task, as a plugin. The scheduler sends it to every worker that joins, and never drops it as idle data."""

    def __init__(self, task: Task, may_use_gpu: bool) -> None:
        self._content, self._may_use_gpu = pickle.dumps(task.to(torch.device("cpu"))), may_use_gpu
        self._version = version("graphwright")

    def setup(self, worker: Any) -> None:
        if version("graphwright") != self._version:
            raise ImportError(f"it has Graphwright {version('graphwright')}, not {self._version}")
        self.stop = threading.Event()

    def teardown(self, worker: Any) -> None:
        self.stop.set()

    @cached_property
    def task(self) -> Task:
        task, self._content = pickle.loads(self._content), b""
        if self._may_use_gpu and torch.cuda.is_available():
            return replace(
                task.to(torch.device("cuda")), memory=min(task.memory, _USABLE * torch.cuda.mem_get_info()[0])
            )
        limit = distributed.get_worker().memory_manager.memory_limit
        return replace(task, memory=min(task.memory, _USABLE * limit)) if limit else task


def _on_worker(name: str, content: bytes) -> bytes:
    worker = distributed.get_worker()
    holder: Any = worker.plugins[name]
    with cores(worker.state.nthreads):
        return pickle.dumps(perform(pickle.loads(content), holder.task, Control(interrupt=holder.stop)))


class Cluster(Executor):
    """This process runs the first trial, so that busy workers cannot keep a run from ending with a model.

    While the cluster has no worker, or is out of reach, it runs the others too.
    """

    def __init__(self, task: Task, cluster: Any, threads: int, may_use_gpu: bool, notes: list[str]) -> None:
        super().__init__()
        self._task, self._cores, self._notes = task, threads, notes
        self._name, self._owns_client = f"graphwright-{uuid.uuid4().hex}", isinstance(cluster, str)
        self._busy: set[str | None] = set()  # None stands for this process
        self._workers: list[str] = []
        self._client: Any
        self._lock, self._looked = threading.Lock(), 0.0
        if not isinstance(cluster, str | distributed.Client):
            raise InputError(
                f"the cluster is a {type(cluster).__name__}.\nGive a Dask Client or a scheduler's address."
            )
        try:
            self._client = (
                distributed.Client(cluster, timeout=5, set_as_default=False) if self._owns_client else cluster
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"no Dask scheduler answers at {cluster} ({error}).\nStart one, and give its address as tcp://HOST:PORT."
            ) from error
        try:
            self._client.register_plugin(_Holder(task, may_use_gpu), name=self._name)
        except (ImportError, OSError, RuntimeError) as error:
            self.close()
            raise InputError(
                f"the cluster cannot take this job: {error}.\nInstall this version of Graphwright on every worker."
            ) from error

    def _present(self) -> list[str]:
        with self._lock:
            if time.monotonic() > self._looked + _LOOK_EVERY:
                self._workers = []
                with suppress(OSError, TimeoutError, RuntimeError):
                    if self._client.status == "running":
                        self._workers = list(self._client.nthreads(callback_timeout=5))
                self._looked = time.monotonic()
            return self._workers

    @property
    def capacity(self) -> int:
        return max(1, len(self._present()))

    def _claim(self, here: bool, abandoned: threading.Event) -> str | None:
        while True:
            present: list[Any] = [None] if here else self._present() or [None]
            with self._lock:
                for address in (*present, *[None] * abandoned.is_set()):
                    if address not in self._busy:
                        self._busy.add(address)
                        return address
            time.sleep(0.05)

    def _perform(self, job: Job, abandoned: threading.Event) -> Result | None:
        address = self._claim(job.warm_up, abandoned)
        try:
            if address is not None:
                return self._remotely(job, address, abandoned)
            if not self._present():
                self._notes.append("For some of the time the cluster had no worker, so trials ran on this machine.")
            with cores(self._cores):
                return perform(job, self._task, Control(interrupt=abandoned))
        finally:
            self._busy.remove(address)

    def _remotely(self, job: Job, address: str, abandoned: threading.Event) -> Result | None:
        future = self._client.submit(_on_worker, self._name, pickle.dumps(job), workers=[address], pure=False)
        try:
            while not abandoned.is_set() and address in self._present():
                with suppress(TimeoutError):
                    return pickle.loads(future.result(_LOOK_EVERY))
        except (distributed.KilledWorker, distributed.CancelledError, OSError):
            pass
        finally:
            future.release()
        return None if abandoned.is_set() else job.failed("lost")

    def close(self) -> None:
        super().close()
        with suppress(OSError, ValueError, RuntimeError):
            if self._client.status == "running":
                self._client.unregister_worker_plugin(self._name)
        if self._owns_client:
            self._client.close()
