"""A local worker's main program: it reads a task, then jobs, from its parent's pipe."""

import os
import pickle
import sys
import threading
import time
from contextlib import suppress

import psutil

from graphwright.kernels.threads import cores
from graphwright.runtime.context import RunContext
from graphwright.search.jobs import perform


def _end_with(parent: int) -> None:
    """Windows gives an orphan no new parent, and in a virtual environment puts a launcher between the two."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)


def main() -> None:
    threading.Thread(target=_end_with, args=(int(sys.argv[1]),), daemon=True).start()
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must stay out of the pipe
    with suppress(EOFError, OSError, pickle.UnpicklingError), cores(None):  # the parent has closed a pipe
        task = pickle.load(sys.stdin.buffer)
        reply: object = "ready"
        while True:
            pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
            replies.flush()
            job = pickle.load(sys.stdin.buffer)
            try:
                reply = perform(job, task, RunContext())
            except Exception as error:
                reply = error


if __name__ == "__main__":
    main()
