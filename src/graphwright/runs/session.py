"""What surrounds any run: the clock, the cores, Ctrl-C, the checkpoint and the folder."""

import json
import math
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

import numpy as np
import torch

from graphwright.base.errors import InputError
from graphwright.base.wording import quoted, summarised_columns
from graphwright.features.encoding import Encoder
from graphwright.kernels.threads import cores
from graphwright.runs.folder import (
    CHECKPOINT,
    MANIFEST,
    check_free,
    check_same,
    claimed,
    finished_request,
    open_checkpoint,
    write_folder,
)
from graphwright.runtime.checkpoint import Checkpoint
from graphwright.runtime.context import Progress, RunContext
from graphwright.runtime.deadline import Deadline, stop_on_ctrl_c
from graphwright.runtime.phases import Phases
from graphwright.search.options import Options

_STOPPING = "Stopping with the best model so far, if any. A second Ctrl-C stops at once. --resume goes on from either."
_OVERRUN = (
    "The run passed its time limit, as loading, encoding, embedding text, compiling kernels, a first model and its "
    "scoring are never cut short. Embeddings and kernels are kept for the next run. A longer limit leaves more for "
    "the search."
)
_UNNOTICED_SECONDS = 3.0

SplitSpec = int | str | tuple[float, float, float] | None


def split_text(spec: SplitSpec) -> str | None:
    """Return a split as it would be typed after ``--split``."""
    if spec is None or isinstance(spec, str):
        return spec
    if isinstance(spec, int | np.integer):
        return str(spec)
    if np.shape(spec) == (3,):
        return "/".join(map(str, np.asarray(spec).tolist()))
    raise InputError(
        f"this {type(spec).__name__} is not a split.\nGive a split's number, a column's name, or three fractions."
    )


class Saveable(Protocol):
    """A run of one model, or of a federation."""

    def with_result(self, **changes: Any) -> Self: ...
    def files(self) -> dict[str, bytes]: ...


R = TypeVar("R", bound=Saveable)


@dataclass(frozen=True)
class Session:
    """Where a run is saved, whom it tells of its progress, and when its clock started."""

    out: Path | None = None
    resume: bool = False
    overwrite: bool = False
    progress: Progress = lambda step, done: None
    tell: Callable[[str], None] = lambda message: None  # for what the user should know before the search ends
    started: float = field(default_factory=time.monotonic)
    spent: Mapping[str, float] = field(default_factory=dict)  # seconds since then by phase, apart from loading

    @classmethod
    def of(
        cls,
        out: str | PathLike[str] | None,
        resume: bool,
        overwrite: bool,
        progress: Progress | None,
        log: Callable[[str], None] | None,
        started: float | None,
    ) -> Self:
        """Return the session that an estimator's arguments ask for, once its folder is known to be free."""
        folder = None if out is None else Path(out)
        now = time.monotonic()
        started = now if started is None else started
        if not isinstance(started, int | float) or not started <= now:
            raise InputError(f"started={started!r} is not an earlier time.\nPass a value of time.monotonic().")
        session = cls(folder, resume, overwrite, progress or cls.progress, log or cls.tell, started)
        session.check()
        return session

    def tell_guesses(self, encoder: Encoder) -> None:
        for column, kind, reason in summarised_columns(encoder.guesses):
            self.tell(f"Column {quoted(column)}: {kind} ({reason}).")

    def check(self) -> None:
        if self.resume and (self.out is None or self.overwrite):
            raise InputError("--resume needs the run's folder as --out, and cannot go with --overwrite.")
        if self.out is not None:
            check_free(self.out, self.overwrite or self.resume)

    def run(
        self, options: Options, request: Mapping[str, Any], work: Callable[[RunContext], R], load: Callable[[Path], R]
    ) -> R:
        """Do the work and save it.

        Args:
            request: Everything that the result depends on. A resumed run must have been given the same.
            load: Reads the folder, if it turns out to hold the finished run.
        """
        self.check()
        request = {**request, "metric": options.metric, "seed": options.seed}
        if self.out is None:
            return self._complete(options, request, work, Checkpoint(), threading.Event())
        with claimed(self.out, self.overwrite or self.resume):
            if self.resume and not (self.out / CHECKPOINT).exists():
                if (self.out / MANIFEST).exists():
                    check_same(self.out, finished_request(self.out), request)
                    finished = load(self.out)
                    self.tell(
                        f"The run in {self.out} has already finished. For a longer search, start anew with --overwrite."
                    )
                    return finished
                self.tell(f"{self.out} holds nothing to resume, so the run starts from the beginning.")
            interrupt = threading.Event()
            # After Ctrl-C the search takes short cuts to finish, and a resumed run must not inherit those.
            checkpoint = open_checkpoint(self.out, request, self.resume, interrupt.is_set, self.tell)
            try:
                run = self._complete(options, request, work, checkpoint, interrupt)
            except (InputError, KeyboardInterrupt):
                if checkpoint.is_new:
                    (self.out / CHECKPOINT).unlink(missing_ok=True)  # so that the corrected command is not refused
                raise
            write_folder(self.out, run.files(), finished=not interrupt.is_set())
            return run

    def _complete(
        self,
        options: Options,
        request: Mapping[str, Any],
        work: Callable[[RunContext], R],
        checkpoint: Checkpoint,
        interrupt: threading.Event,
    ) -> R:
        """Do the work on the clock, and add its times and notes to the result."""
        origin = self.started - checkpoint.earlier_seconds
        deadline = Deadline(origin + (options.time_limit or math.inf), self.started, interrupt)
        phases = Phases(origin, dict(self.spent))
        context = RunContext(deadline, checkpoint, self.progress, phases, checkpoint.get("notes") or [])
        checkpoint.watch("notes", lambda: context.notes)
        if checkpoint.earlier_seconds:
            context.phases.seconds["before_resuming"] = checkpoint.earlier_seconds
        context.phases.end("loading")
        with cores(options.jobs), torch.enable_grad(), stop_on_ctrl_c(interrupt, partial(self.tell, _STOPPING)):
            run = work(context)
        checkpoint.write()
        checkpoint.drop_all()  # what it watches refers back to it, and would keep the trials' weights in memory
        context.phases.end("saving")
        seconds = context.phases.with_total()
        used = seconds["total"] - seconds.get("waiting", 0.0)
        if options.time_limit and used > options.time_limit + _UNNOTICED_SECONDS:
            context.notes.append(_OVERRUN)
        return run.with_result(
            seconds=seconds,
            time_limit=options.time_limit,
            interrupted=interrupt.is_set(),
            notes=list(dict.fromkeys(context.notes)),
            request=json.loads(json.dumps(request)),
        )
