"""The commands that set up a federation across machines."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from graphwright import TableOptions
from graphwright.cli import flags
from graphwright.cli.federation_summary import joined
from graphwright.cli.running import load_graph
from graphwright.cli.terminal import say, show, table

app = typer.Typer()


@app.command()
def consortium(
    sites: Annotated[list[str], Argument(metavar="SITE...", help="A name for each site.")],
    *,
    address: Annotated[str, Option(metavar="HOST:PORT", help="Where the sites will reach the coordinator.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write the kits in.")],
) -> None:
    """Create the kits of a federation across machines: one for the coordinator, and one for each site."""
    from graphwright.consortium import create

    coordinator, *others = create(sites, address, out)
    uses = [(coordinator, "graphwright coordinate KIT, then graphwright federate --kit KIT --out RUN")]
    uses += [(kit, "graphwright join KIT GRAPH --out RUN") for kit in others]
    warning = "A kit holds a private key. Hand each to its owner alone, over a channel that you trust."
    show("\n".join(["The kits, and what their owners run:", *table(uses, 2), "", warning]))


@app.command()
def coordinate(kit: Annotated[Path, Argument(metavar="KIT", help="The coordinator's kit.")]) -> None:
    """Keep a consortium's sites connected, for federate --kit on this machine."""
    import graphwright.consortium

    with suppress(KeyboardInterrupt):
        graphwright.consortium.coordinate(kit, log=say)


@app.command()
@flags.with_table_flags
def join(
    kit: Annotated[Path, Argument(metavar="KIT", help="This site's kit.")],
    graph: flags.GraphName = None,
    *,
    out: flags.Out,
    nodes: flags.Nodes = None,
    edges: flags.Edges = None,
    secure: Annotated[
        bool,
        Option("--secure", help="Refuse a run that asks for anything in the clear.", rich_help_panel=flags.PRIVACY),
    ] = False,
    epsilon: Annotated[
        float | None,
        Option(
            metavar="X",
            help="Refuse a run without differential privacy, and spend at most this in all runs with this kit.",
            rich_help_panel=flags.PRIVACY,
        ),
    ] = None,
    delta: flags.Delta = None,
    jobs: flags.Jobs = None,
    device: flags.Device = "auto",
    memory_limit: flags.MemoryLimit = None,
    overwrite: flags.Overwrite = False,
    options: TableOptions,
) -> None:
    """Take part in a consortium's next run with a graph that stays here. Repeat the command to rejoin."""
    import graphwright.consortium

    load = partial(load_graph, graph, nodes, edges, options)
    result = graphwright.consortium.join(
        kit,
        load,
        out,
        jobs=jobs,
        device=device,
        memory_limit=memory_limit,
        overwrite=overwrite,
        secure=secure,
        epsilon=epsilon,
        delta=delta,
        log=say,
    )
    show(joined(result, out))
