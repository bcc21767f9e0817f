"""A place for compiled kernels where neither the installation nor the home folder can be written."""

import atexit
import os
import shutil
import tempfile

import numba


def ensure_cache() -> None:
    """Give numba a temporary folder if it finds no other, as it then refuses to define a cached function.

    The folder is new and private, because numba runs what it finds there. Workers inherit it.
    """
    try:
        numba.njit(cache=True)(ensure_cache)  # looks for a folder, and compiles nothing
    except RuntimeError:
        folder = os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(prefix="graphwright-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        numba.config.reload_config()
