"""The commands of a federation."""

import time
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from graphwright.cli import flags
from graphwright.cli.federation_summary import federated
from graphwright.cli.running import load_graph, run_estimator
from graphwright.data.options import TableOptions

if TYPE_CHECKING:
    from graphwright.data.graph import Graph

app = typer.Typer()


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
            return load_graph(graphs[0] if graphs else None, nodes, edges, options)
        return {
            name: load_graph(graph, nodes, edges, options)
            for name, graph in zip(site_names(graphs), graphs, strict=True)
        }

    run_estimator(estimator, load, split, out, resume, overwrite, started, None if as_json else federated)
