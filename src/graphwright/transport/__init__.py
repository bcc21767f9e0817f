"""Carrying bytes between a coordinator and its sites, with NVIDIA FLARE. Nothing here knows what they mean.

NVFlare's processes only relay. The search and the sites' graphs stay in Graphwright's own processes, which reach the
relays through local sockets, so a job can die and be submitted again without any work being lost.
"""

import sys
from importlib.metadata import version
from importlib.util import find_spec

from graphwright.base.errors import InputError

# The allow-lists replace private parts of NVFlare. Read them and `limits.py` against a release before moving to it.
NVFLARE = "2.9.0"
_INSTALL = f'Run pip install "nvflare=={NVFLARE}", or pip install ".[nvflare]" in a clone.'


def check_available() -> None:
    # NVFlare's processes are reached through Unix sockets, and are kept from Ctrl-C by a session of their own.
    if sys.platform == "win32":
        raise InputError(
            "a federation across machines does not run on Windows.\n"
            "Run this command on Linux. graphwright federate without --kit runs here."
        )
    if find_spec("nvflare") is None:
        raise InputError(f"a federation across machines needs nvflare.\n{_INSTALL}")


def check_site_version() -> None:
    _check_version("a site cannot limit what its coordinator may do")


def check_coordinator_version() -> None:
    _check_version("a coordinator cannot limit what its sites may do")


def _check_version(problem: str) -> None:
    if (installed := version("nvflare")) != NVFLARE:
        raise InputError(f"{problem} with nvflare {installed}, only with {NVFLARE}.\n{_INSTALL}")
