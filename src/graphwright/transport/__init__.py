"""Carrying bytes between a coordinator and its sites, with NVIDIA FLARE. Nothing here knows what they mean.

NVFlare's processes only relay. The search and the sites' graphs stay in Graphwright's own processes, which reach the
relays through local sockets, so a job can die and be submitted again without any work being lost.
"""

from importlib.util import find_spec

from graphwright.errors import InputError


def check_installed() -> None:
    if find_spec("nvflare") is None:
        raise InputError(
            "a federation across machines needs nvflare.\n"
            'Run pip install "nvflare==2.9.*", or pip install ".[nvflare]" in a clone.'
        )
