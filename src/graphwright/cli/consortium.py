"""The commands that set up a federation across machines."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from graphwright.cli import flags
from graphwright.cli.federation_summary import joined
from graphwright.cli.running import load_graph
from graphwright.cli.terminal import say, show, table
from graphwright.tables.options import TableOptions

app = typer.Typer()


@app.command()
def consortium(
    sites: Annotated[list[str], Argument(metavar="SITE...", help="A name for each site.")],
    *,
    address: Annotated[str, Option(metavar="HOST:PORT", help="Where the sites will reach the coordinator.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write the kits in.")],
) -> None:
    """Create the kits of a federation across machines: one for the coordinator, and one for each site."""
    from graphwright.transport.kits import COORDINATOR
    from graphwright.transport.provisioning import create_consortium

    create_consortium(sites, address, out)
    uses = [(out / COORDINATOR, "graphwright coordinate KIT, then graphwright federate --kit KIT --out RUN")]
    uses += [(out / site, "graphwright join KIT GRAPH --out RUN") for site in sites]
    warning = "A kit holds a private key. Hand each to its owner alone, over a channel that you trust."
    show("\n".join(["The kits, and what their owners run:", *table(uses, 2), "", warning]))


@app.command()
def coordinate(kit: Annotated[Path, Argument(metavar="KIT", help="The coordinator's kit.")]) -> None:
    """Keep a consortium's sites connected, for federate --kit on this machine."""
    from graphwright.transport import coordinating
    from graphwright.transport.kits import Kit

    with suppress(KeyboardInterrupt):
        coordinating.coordinate(Kit.open(kit, "coordinator"), say)


@app.command()
@flags.with_table_flags
def join(
    kit: Annotated[Path, Argument(metavar="KIT", help="This site's kit.")],
    graph: flags.GraphName = None,
    *,
    out: flags.Out,
    nodes: flags.Nodes = None,
    edges: flags.Edges = None,
    jobs: flags.Jobs = None,
    device: flags.Device = "auto",
    memory_limit: flags.MemoryLimit = None,
    overwrite: flags.Overwrite = False,
    options: TableOptions,
) -> None:
    """Take part in a consortium's next run with a graph that stays here. Repeat the command to rejoin."""
    from graphwright.transport import check_available, check_site_version, joining
    from graphwright.transport.kits import Kit

    opened = Kit.open(kit, "site")
    check_available()
    check_site_version()
    from graphwright.kernels.threads import cores
    from graphwright.runs.site_client import SiteClient, claim
    from graphwright.runtime.devices import Placement
    from graphwright.search.options import bytes_allowed

    with opened.held_by("join"), cores(jobs):
        limit = bytes_allowed(memory_limit)
        claim(out, overwrite)
        loaded = load_graph(graph, nodes, edges, options)
        member = SiteClient(opened.card.name, loaded, out, Placement.named(device, say), say, limit, overwrite)
        joining.serve(opened, member.reply_to, member.is_done, say)
    show(joined(member.result, out))
