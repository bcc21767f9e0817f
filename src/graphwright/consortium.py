"""A federation across machines: its kits, its coordinator and its sites. The four functions here are public.

Each imports what it needs when it is called, so that a process that only relays messages never loads torch.
"""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphwright.transport import check_available, check_site_version
from graphwright.transport.kits import COORDINATOR, Kit

if TYPE_CHECKING:
    from graphwright.federation.remote import RemoteSites
    from graphwright.graph.graph import Graph

__all__ = ["connect", "coordinate", "create", "join"]


def create(sites: Sequence[str], address: str, out: str | PathLike[str]) -> list[Path]:
    """Write the kits, and return their folders: the coordinator's, then each site's."""
    from graphwright.transport.provisioning import create_consortium

    create_consortium(list(sites), address, Path(out))
    return [Path(out) / name for name in (COORDINATOR, *sites)]


def coordinate(kit: str | PathLike[str], *, log: Callable[[str], None] = print) -> None:
    """Keep the sites connected, until Ctrl-C."""
    from graphwright.transport import coordinating

    coordinating.coordinate(Kit.open(Path(kit), "coordinator"), log)


def connect(
    kit: str | PathLike[str],
    *,
    min_sites: int | None = None,
    site_timeout: float | None = None,
    task: str | None = None,
) -> "RemoteSites":
    """Return what `FederatedClassifier.fit` takes in place of graphs. `coordinate` must be running on this machine.

    With a ``task``, a site that loaded its labels as classes reads them anew for that one.
    """
    from graphwright.federation.remote import RemoteSites
    from graphwright.transport.lines import KitLines

    return RemoteSites.of(KitLines(Kit.open(Path(kit), "coordinator")), min_sites, site_timeout, task)


def join(
    kit: str | PathLike[str],
    graph: "Graph | Callable[[], Graph]",
    out: str | PathLike[str],
    *,
    jobs: int | None = None,
    device: str = "auto",
    memory_limit: float | str | None = None,
    overwrite: bool = False,
    secure: bool = False,
    epsilon: float | None = None,
    delta: float | None = None,
    log: Callable[[str], None] = print,
) -> dict[str, Any]:
    """Take part in the next run, save this site's model in ``out``, and return what its ``result.json`` holds.

    Args:
        secure: Refuse a run without secure aggregation.
        epsilon: Refuse a run without differential privacy, and spend no more than this in all runs with this kit.
        delta: Goes with ``epsilon``; one in a million by default.
    """
    opened = Kit.open(Path(kit), "site")
    check_available()
    check_site_version()
    from graphwright.estimator import graph_of
    from graphwright.federation.protection import Protection
    from graphwright.kernels.threads import cores
    from graphwright.runs.safeguards import Safeguards
    from graphwright.runs.site_client import SiteClient, claim
    from graphwright.runtime.devices import Placement
    from graphwright.search.options import bytes_allowed
    from graphwright.transport import joining

    with opened.held_by("join"), cores(jobs):
        limit, safeguards = bytes_allowed(memory_limit), Safeguards(Protection.of(secure, epsilon, delta), opened)
        claim(Path(out), overwrite)
        loaded = graph_of(graph)
        placement = Placement.named(device, log)
        client = SiteClient(opened.card.name, loaded, Path(out), placement, log, limit, overwrite, jobs, safeguards)
        joining.serve(opened, client.reply_to, client.is_done, log)
        client.conclude()
    assert client.result is not None
    return client.result
