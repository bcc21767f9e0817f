"""The commands: thin layers over the estimators."""

import json
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from graphwright.cli import flags, summaries
from graphwright.cli.terminal import progress_bars, say, show
from graphwright.data.options import TableOptions
from graphwright.data.wording import counted
from graphwright.errors import InputError
from graphwright.files import write_atomically

if TYPE_CHECKING:
    from graphwright.data.graph import Graph

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

_DEMO_SETTINGS = {"shrink_epochs": 40, "final_epochs": 80, "recheck": 1, "trials": 2, "epochs": 200, "patience": 30}


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        show(f"graphwright {version('graphwright')}")
        raise typer.Exit


@app.callback()
def _graphwright(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Design and train the graph neural network that suits your graph, and label its nodes."""


def _load(
    name: str | None,
    nodes: Path | None,
    edges: Path | None,
    options: TableOptions,
    reading: Mapping[str, Any] | None = None,
) -> "Graph":
    from graphwright.data.graph import Graph

    if name is not None and not nodes and not edges:
        graph = Graph.load(name, options=options, reading=reading)
    elif name is None and nodes and edges:
        graph = Graph.from_tables(nodes, edges, options=options, reading=reading)
    else:
        raise InputError("the graph is not named once.\nGive either GRAPH, or both --nodes FILE and --edges FILE.")
    size = f"{counted(graph.n_nodes, 'node')} ({(graph.labels >= 0).sum():,} labelled)"
    say(f"{name or nodes}: {size} and {counted(graph.n_edges, 'edge')}.")
    for note in graph.notes:
        say(note)
    return graph


def _run(
    estimator: Any,
    load: Callable[[], Any],
    split: str | None,
    out: Path,
    resume: bool,
    overwrite: bool,
    started: float,
    summarise: Callable[[dict[str, Any], Path], str] | None,
) -> None:
    from graphwright.runs.session import Session

    with progress_bars() as progress:
        session = Session(out, resume, overwrite, progress, say, started)
        session.check()
        result = estimator._fit(load(), split, session).result_
    if summarise:
        show(summarise(result, out))
    else:
        print(json.dumps(result, indent=1))
    if result["interrupted"]:
        say("Interrupted: the best model so far is saved. Repeat the command with --resume to finish the search.")
        raise typer.Exit(130)


@app.command()
def demo(
    out: Annotated[Path | None, Option(metavar="DIR", help="By default a new folder under runs/.")] = None,
) -> None:
    """Generate a small synthetic payment network with fraud, as two CSV files, and fit it."""
    started = time.monotonic()
    from graphwright.classifier import NodeClassifier
    from graphwright.data.synthetic import payment_network

    if out is None:
        out = next(path for k in range(1, 10**6) if not (path := Path("runs/demo" + f"-{k}" * (k > 1))).exists())
    elif out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} is not empty.\nChoose a new folder for --out.")
    for name, rows in zip(("nodes.csv", "edges.csv"), payment_network(), strict=True):
        write_atomically(out / "data" / name, rows.to_csv(index=False).encode())
    settings = " ".join(f"--set {name}={value}" for name, value in _DEMO_SETTINGS.items())
    say(f"Wrote a synthetic payment network to {out / 'data'}. Its accounts and its fraud are made up. Now running:")
    say(f"  graphwright fit {out / 'data'} --out {out / 'run'} {settings}\n")
    load = lambda: _load(str(out / "data"), None, None, TableOptions())  # noqa: E731
    _run(NodeClassifier(settings=_DEMO_SETTINGS), load, None, out / "run", False, False, started, summaries.fitted)


@app.command()
@flags.with_table_flags
def inspect(
    graph: flags.GraphName = None,
    *,
    nodes: flags.Nodes = None,
    edges: flags.Edges = None,
    as_json: flags.AsJson = False,
    options: TableOptions,
) -> None:
    """Describe a graph: its size, columns, classes and homophily."""
    from graphwright.data.statistics import describe

    figures = describe(_load(graph, nodes, edges, options))
    if as_json:
        print(json.dumps(figures, indent=1))
    else:
        show(summaries.inspected(figures))


@app.command()
@flags.with_table_flags
def fit(
    graph: flags.GraphName = None,
    *,
    out: flags.Out,
    method: Annotated[
        str | None,
        Option(metavar="NAME", help="autoheg (the default), one of its baselines, or a fixed network such as gcn."),
    ] = None,
    time_limit: flags.TimeLimit = None,
    split: flags.SplitText = None,
    metric: flags.MetricName = None,
    changes: flags.Changes = None,
    architecture: Annotated[
        Path | None, Option(metavar="FILE", help="Train a run's architecture.json, with no search.")
    ] = None,
    llm: flags.Llm = None,
    nodes: flags.Nodes = None,
    edges: flags.Edges = None,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = None,
    device: flags.Device = "auto",
    resume: flags.Resume = False,
    overwrite: flags.Overwrite = False,
    as_json: flags.AsJson = False,
    options: TableOptions,
) -> None:
    """Find and train a network for a graph, and predict every node."""
    started = time.monotonic()
    from graphwright.classifier import NodeClassifier

    estimator = NodeClassifier(
        method,
        time_limit=time_limit,
        metric=metric,
        seed=seed,
        jobs=jobs,
        device=device,
        settings=flags.parse_changes(changes),
        architecture=architecture,
        llm=llm,
    )
    summarise = None if as_json else summaries.fitted
    _run(estimator, lambda: _load(graph, nodes, edges, options), split, out, resume, overwrite, started, summarise)


@app.command()
@flags.with_table_flags
def predict(
    run: Annotated[Path, Argument(metavar="RUN", help="A run folder, or a site's folder in a federated run.")],
    graph: flags.GraphName = None,
    *,
    out: Annotated[Path, Option(metavar="FILE", help="The CSV file to write.")],
    nodes: flags.Nodes = None,
    edges: flags.Edges = None,
    jobs: flags.Jobs = None,
    overwrite: flags.Overwrite = False,
    options: TableOptions,
) -> None:
    """Label the nodes of a new or grown graph. Without one, copy the run's own predictions."""
    from graphwright.kernels.blocks import cores
    from graphwright.runs.run import PREDICTIONS, Run, check_replaceable, predictions_csv

    saved = Run.load(run)
    check_replaceable(out, overwrite)
    if graph or nodes or edges:
        loaded = _load(graph, nodes, edges, options, saved.model.reading)
        for misfit in saved.model.encoder.misfits(loaded):
            say(f"Warning: {misfit}")
        with cores(jobs):
            content = predictions_csv(saved.model, loaded.ids, saved.model.probabilities(saved.model.inputs(loaded)))
    elif PREDICTIONS in saved.extras:
        content = saved.extras[PREDICTIONS]
    else:
        raise InputError(f"{run / PREDICTIONS} is missing or was changed.\nName the GRAPH to predict.")
    write_atomically(out, content)
    say(f"Wrote {out}.")


@app.command()
@flags.with_table_flags
def federate(
    graphs: Annotated[
        list[str] | None, Argument(metavar="GRAPH...", help="One graph for each site, or one to cut into sites.")
    ] = None,
    *,
    out: flags.Out,
    clients: Annotated[
        int | None, Option(metavar="N", help="The number of sites to cut one graph into; 3 by default.")
    ] = None,
    partition: Annotated[
        str | None, Option(metavar="NAME", help="louvain (the default), metis, or dirichlet with --set beta=...")
    ] = None,
    controller: Annotated[
        str | None, Option(metavar="NAME", help="evolution (the default), random, rl, or llm with --llm.")
    ] = None,
    llm: flags.Llm = None,
    time_limit: flags.TimeLimit = None,
    split: flags.SplitText = None,
    metric: flags.MetricName = None,
    changes: flags.Changes = None,
    nodes: flags.Nodes = None,
    edges: flags.Edges = None,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = None,
    device: flags.Device = "auto",
    resume: flags.Resume = False,
    overwrite: flags.Overwrite = False,
    as_json: flags.AsJson = False,
    options: TableOptions,
) -> None:
    """Design a network for each site of a federation, and train them together without sharing rows."""
    started = time.monotonic()
    from graphwright.federated import FederatedClassifier, site_names

    estimator = FederatedClassifier(
        controller,
        llm=llm,
        clients=clients,
        partition=partition,
        time_limit=time_limit,
        metric=metric,
        seed=seed,
        jobs=jobs,
        device=device,
        settings=flags.parse_changes(changes),
    )

    def load() -> "Graph | dict[str, Graph]":
        if not graphs or len(graphs) == 1:
            return _load(graphs[0] if graphs else None, nodes, edges, options)
        return {
            name: _load(graph, nodes, edges, options) for name, graph in zip(site_names(graphs), graphs, strict=True)
        }

    _run(estimator, load, split, out, resume, overwrite, started, None if as_json else summaries.federated)
