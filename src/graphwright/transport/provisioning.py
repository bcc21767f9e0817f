"""Creating a consortium: a new certificate authority, and a kit for each member."""

import json
import logging
import re
import secrets
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from graphwright.base.errors import InputError
from graphwright.base.records import to_json
from graphwright.transport import check_available
from graphwright.transport.kits import ADMIN, CARD, COORDINATOR, FORMAT, ORGANISATION, Card, is_site_name
from graphwright.transport.policy import local_files

_MOST_SITES = 100
_LABEL = r"[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?"
_ADDRESS = re.compile(rf"(?P<host>{_LABEL}(\.{_LABEL})*):(?P<port>[0-9]{{1,5}})")
_RESERVED = (COORDINATOR, "server", "server_parent")


def create_consortium(sites: Sequence[str], address: str, out: Path) -> None:
    """Write ``out/coordinator`` and ``out/<site>``. The authority's key is thrown away, so no kit can be added."""
    match = _ADDRESS.fullmatch(address)
    if not match or not 0 < int(match["port"]) < 2**16:
        raise InputError(
            f"--address {address!r} is not a host and a port.\n"
            "Give the name or IPv4 address at which the sites reach the coordinator, as in hub.example.org:8002."
        )
    host, port = match["host"], int(match["port"])
    _check_names(sites, host)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is not empty.\nChoose a new folder for --out.")
    check_available()
    with tempfile.TemporaryDirectory() as folder:
        made, kits = _provision(sites, host, port, Path(folder)), Path(folder) / "kits"
        server = next(made.glob("*/startup/fed_server.json")).parent.parent
        _write(server, kits / COORDINATOR, Card(FORMAT, "coordinator", COORDINATOR, host, port, tuple(sites)))
        _copy_identity(made / ADMIN, kits / COORDINATOR / "admin")
        shutil.copytree(made / ADMIN / "local", kits / COORDINATOR / "admin" / "local")
        for site in sites:
            _write(made / site, kits / site, Card(FORMAT, "site", site, host, port, ()))
        for kit in kits.iterdir():
            (out / kit.name).mkdir(0o700, parents=True)
            shutil.copytree(kit, out / kit.name, dirs_exist_ok=True)
    (out / ".gitignore").write_text("# Kits hold private keys.\n*\n")


def _check_names(sites: Sequence[str], host: str) -> None:
    if not 1 <= len(sites) <= _MOST_SITES:
        raise InputError(f"a consortium has 1 to {_MOST_SITES} sites, not {len(sites)}.\nGive a name for each.")
    taken = {*_RESERVED, host.casefold()}
    for site in sites:
        if not is_site_name(site):
            raise InputError(f"{site!r} cannot name a site.\nUse up to 40 ASCII letters, digits, - and _.")
        if site.casefold() in taken:
            raise InputError(f"the name {site!r} is taken.\nGive each site a name of its own.")
        taken.add(site.casefold())


def _provision(sites: Sequence[str], host: str, port: int, folder: Path) -> Path:
    from nvflare.lighter.constants import CtxKey
    from nvflare.lighter.entity import Participant, Project
    from nvflare.lighter.impl.cert import CertBuilder
    from nvflare.lighter.impl.static_file import StaticFileBuilder
    from nvflare.lighter.impl.workspace import WorkspaceBuilder
    from nvflare.lighter.provisioner import Provisioner

    # Jobs are submitted from the coordinator's own machine, which may not reach itself by its public name.
    inside = host if host.startswith("127.") else "localhost"
    project = Project(f"graphwright-{secrets.token_hex(8)}", "")
    server = {"fed_learn_port": port, "admin_port": port, "host_names": [*{host, inside}]}
    project.add_participant(Participant("server", host, ORGANISATION, server))
    project.add_participant(Participant("admin", ADMIN, ORGANISATION, {"role": "lead", "connect_to": inside}))
    for site in sites:
        project.add_participant(Participant("client", site, ORGANISATION, {}))
    builders = [WorkspaceBuilder(), StaticFileBuilder("config", require_signed_jobs=True), CertBuilder()]
    context = Provisioner(str(folder), builders).provision(project, logger=logging.getLogger(__name__))
    if context.get(CtxKey.BUILD_ERROR):
        raise RuntimeError(f"NVFlare could not make the kits: {context[CtxKey.ERRORS]}")
    return Path(context[CtxKey.CURRENT_PROD_DIR])


def _copy_identity(source: Path, kit: Path) -> None:
    shutil.copytree(source / "startup", kit / "startup", ignore=shutil.ignore_patterns("*.sh", "*.ipynb", "*.txt"))


def _write(source: Path, kit: Path, card: Card) -> None:
    _copy_identity(source, kit)
    (kit / "local").mkdir()
    files = {f"local/{name}": content for name, content in local_files(card.role).items()}
    for name, content in {**files, CARD: to_json(card)}.items():
        (kit / name).write_text(json.dumps(content, indent=1) + "\n")
    kit.chmod(0o700)
