"""Runs a command until standard input closes, then ends all its processes and removes the working folder.

Standard input closes however the parent ends, even by SIGKILL, so NVFlare never outlives Graphwright's command.
"""

import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from select import select

import psutil


def main() -> None:
    child = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
    family: set[psutil.Process] = set()
    while child.poll() is None:
        closed = select([sys.stdin], [], [], 1.0)[0]
        with suppress(psutil.Error):  # job processes start sessions of their own, and cannot be found once orphaned
            family = {*psutil.Process(child.pid).children(recursive=True), *filter(psutil.Process.is_running, family)}
        if closed:
            break
    # The parent goes first. If it saw a job process die, it would have the job aborted at the other sites too.
    child.kill()
    child.wait()
    for process in family:
        with suppress(psutil.Error):
            process.kill()
    shutil.rmtree(Path.cwd(), ignore_errors=True)


if __name__ == "__main__":
    main()
