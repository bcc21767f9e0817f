"""Loading a graph and running an estimator, with their messages."""

import gc
import json
from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from graphwright import InputError, TableOptions
from graphwright.base.wording import counted
from graphwright.cli.terminal import progress_bars, say, show

if TYPE_CHECKING:
    from graphwright import Graph


@cache
def import_library() -> None:
    """Import torch and the rest, whose million objects the garbage collector would search again and again."""
    gc.disable()
    import_module("graphwright.estimator")
    gc.freeze()
    gc.enable()


def load_graph(
    name: str | None,
    nodes: Path | None,
    edges: Path | None,
    options: TableOptions,
    reading: Mapping[str, Any] | None = None,
) -> "Graph":
    from graphwright import Graph

    if name is not None and not nodes and not edges:
        graph = Graph.load(name, options=options, reading=reading)
    elif name is None and (edges or nodes):
        graph = Graph.from_tables(nodes, edges, options=options, reading=reading)
    else:
        raise InputError("the graph is not named once.\nGive either GRAPH, or --edges FILE and any --nodes FILE.")
    say(f"{name or nodes or edges}: {_size(graph)}.")
    for note in graph.notes:
        say(f"Warning: {note}" if note in graph.warnings else note)
    return graph


def _size(graph: "Graph") -> str:
    nodes = f"{counted(graph.n_nodes, 'node')} ({graph.labelled.sum():,} labelled)"
    links = counted(graph.n_edges, "edge")
    if graph.database and graph.reading.get("layout") == "tables":
        links = f"{counted(len(graph.database.links), 'key')} among {counted(len(graph.database.tables), 'table')}"
    timed = f", with {counted(len(graph.timed_labels), 'timed label')}" if graph.timed_labels else ""
    return f"{nodes} and {links}{timed}"


def run_estimator(
    estimator: Any,
    load: Callable[[], Any],
    split: str | None,
    out: Path,
    resume: bool,
    overwrite: bool,
    started: float,
    summarise: Callable[[dict[str, Any], Path], str] | None,
) -> None:
    with progress_bars() as progress:
        estimator.fit(
            load, split, out=out, resume=resume, overwrite=overwrite, progress=progress, log=say, started=started
        )
    result = estimator.result_
    if summarise:
        show(summarise(result, out))
    else:
        print(json.dumps(result, indent=1))
    if result["interrupted"]:
        say("Interrupted: the best model so far is saved. Repeat the command with --resume to finish the search.")
        raise typer.Exit(130)
