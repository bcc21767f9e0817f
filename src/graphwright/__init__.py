"""Predicts from graphs and linked tables: it designs, trains and explains the model.

The names here and in `graphwright.consortium` are the public interface. Everything else may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from graphwright.base.errors import InputError

if TYPE_CHECKING:
    from graphwright.classifier import NodeClassifier
    from graphwright.federated import FederatedClassifier, FederatedRegressor
    from graphwright.graph.graph import Graph
    from graphwright.regressor import NodeRegressor
    from graphwright.runs.reports import write_report
    from graphwright.tables.options import TableOptions
    from graphwright.targets.statistics import describe

__all__ = [
    "FederatedClassifier",
    "FederatedRegressor",
    "Graph",
    "InputError",
    "NodeClassifier",
    "NodeRegressor",
    "TableOptions",
    "describe",
    "write_report",
]

# Imported on first use, so that `graphwright --help` does not wait for torch.
_MODULES = {
    "FederatedClassifier": "federated",
    "FederatedRegressor": "federated",
    "Graph": "graph.graph",
    "NodeClassifier": "classifier",
    "NodeRegressor": "regressor",
    "TableOptions": "tables.options",
    "describe": "targets.statistics",
    "write_report": "runs.reports",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("graphwright")
    if name == "consortium":
        return import_module("graphwright.consortium")
    if name not in _MODULES:
        raise AttributeError(f"module 'graphwright' has no attribute {name!r}")
    return getattr(import_module(f"graphwright.{_MODULES[name]}"), name)
