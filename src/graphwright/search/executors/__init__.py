"""Where trials run: in this process, in others on this machine, or on a Dask cluster."""

from graphwright.search.executors.base import Executor, Inline

__all__ = ["Executor", "Inline"]
