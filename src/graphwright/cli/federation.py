"""The commands of a federation."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from graphwright import InputError, TableOptions
from graphwright.base.site_names import site_names
from graphwright.cli import consortium, flags
from graphwright.cli.federation_summary import federated
from graphwright.cli.running import load_graph, run_estimator
from graphwright.cli.terminal import say

if TYPE_CHECKING:
    from graphwright import Graph

app = typer.Typer()

_ACROSS = "Across machines"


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
    kit: Annotated[
        Path | None,
        Option("--kit", metavar="KIT", help="The coordinator's kit, in place of GRAPH.", rich_help_panel=_ACROSS),
    ] = None,
    min_sites: Annotated[
        int | None,
        Option(metavar="N", help="The fewest sites in a round. By default more than half.", rich_help_panel=_ACROSS),
    ] = None,
    site_timeout: Annotated[
        float | None,
        Option(metavar="SECONDS", help="How long to wait for a site; 120 by default.", rich_help_panel=_ACROSS),
    ] = None,
    secure: Annotated[
        bool,
        Option("--secure", help="Let the coordinator learn only sums over sites.", rich_help_panel=flags.PRIVACY),
    ] = False,
    epsilon: Annotated[
        float | None,
        Option(
            metavar="X",
            help="Share only a model with differential privacy for each node. It implies --secure.",
            rich_help_panel=flags.PRIVACY,
        ),
    ] = None,
    delta: flags.Delta = None,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = None,
    device: flags.Device = "auto",
    memory_limit: flags.MemoryLimit = None,
    resume: flags.Resume = False,
    overwrite: flags.Overwrite = False,
    as_json: flags.AsJson = False,
    options: TableOptions,
) -> None:
    """Design a network for each site of a federation, and train them together without sharing rows."""
    started = time.monotonic()
    if kit is None and (min_sites is not None or site_timeout is not None):
        raise InputError(
            "--min-sites and --site-timeout are for sites on other machines.\nPass --kit, or leave them out."
        )
    if kit is not None and (
        graphs or nodes or edges or clients or partition or options != TableOptions(task=options.task)
    ):
        raise InputError(
            "with --kit, each site names and reads its own graph.\n"
            "Leave out GRAPH, --clients and --partition, and give the flags for reading to graphwright join."
        )
    from graphwright.federated import FederatedEstimator

    estimator: FederatedEstimator[Any] = FederatedEstimator(
        controller,
        llm=llm,
        clients=clients,
        partition=partition,
        time_limit=time_limit,
        metric=metric,
        seed=seed,
        jobs=jobs,
        device=device,
        memory_limit=memory_limit,
        settings=flags.parse_changes(changes),
        secure=secure,
        epsilon=epsilon,
        delta=delta,
    )

    def load() -> "Graph | dict[str, Graph]":
        if not graphs or len(graphs) == 1:
            return load_graph(graphs[0] if graphs else None, nodes, edges, options)
        sources = dict(zip(site_names(graphs), graphs, strict=True))
        if any(name not in (Path(graph).name, Path(graph).stem) for name, graph in sources.items()):
            say("\n".join(f"Site {name} is {graph}." for name, graph in sources.items()))
        return {name: load_graph(graph, nodes, edges, options) for name, graph in sources.items()}

    summarise = None if as_json else federated
    if kit is None:
        run_estimator(estimator, load, split, out, resume, overwrite, started, summarise)
        return
    from graphwright.consortium import connect

    sites = connect(kit, min_sites=min_sites, site_timeout=site_timeout, task=options.task)
    run_estimator(estimator, lambda: sites, split, out, resume, overwrite, started, summarise)


app.add_typer(consortium.app)
