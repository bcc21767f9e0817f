"""The memory and the cores that this process may use. In a container they are less than the machine has."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import joblib
import psutil

_MEMBERSHIPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """Return the cores that the process's affinity and its container's quota leave it."""
    return joblib.cpu_count()


def usable_memory() -> int:
    """Return the machine's bytes of memory or, if that is lower, the limit of a cgroup that holds this process."""
    limits = [psutil.virtual_memory().total]
    for file in _memory_limit_files():
        with suppress(OSError, ValueError):  # a cgroup with no limit has no file, or "max" in it
            limits.append(int(file.read_text()))
    return min(limits)


def _memory_limit_files() -> Iterator[Path]:
    """Yield the file of this process's cgroup and of each above it.

    The top one counts too, as a container may see its own cgroup there while its membership names the host's path.
    """
    for line in _MEMBERSHIPS.read_text().splitlines() if _MEMBERSHIPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        own = PurePosixPath(path.lstrip("/"))
        for group in (own, *own.parents):
            if not controllers:  # version 2
                yield _CGROUPS / group / "memory.max"
            elif "memory" in controllers.split(","):
                yield _CGROUPS / "memory" / group / "memory.limit_in_bytes"
