"""A kit: the folder with which one member of a consortium proves who it is."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from graphwright.base.errors import InputError
from graphwright.base.records import from_json, record

FORMAT = 1
CARD = "kit.json"
COORDINATOR = "coordinator"
ADMIN = "coordinator@consortium.invalid"  # NVFlare wants an address as the name of whoever submits jobs
ORGANISATION = "consortium"

Role = Literal["coordinator", "site"]


def is_site_name(name: str) -> bool:
    return re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}", name) is not None


@record
class Card:
    """Whose kit this is, and where the coordinator listens."""

    format: int
    role: Role
    name: str
    host: str
    port: int
    sites: tuple[str, ...]  # in the consortium's order; empty in a site's kit


@dataclass(frozen=True)
class Kit:
    """The folder that lets one party take part in a consortium."""

    path: Path
    card: Card

    @classmethod
    def open(cls, path: Path, role: Role) -> "Kit":
        if not (path / CARD).is_file():
            raise InputError(
                f"{path} is not a kit: it has no {CARD}.\nName one of the folders that graphwright consortium wrote."
            )
        try:
            content = json.loads((path / CARD).read_bytes())
            card = from_json(Card, content, CARD) if content["format"] <= FORMAT else None
        except (ValueError, KeyError, TypeError) as error:
            raise _damaged(path, f"{CARD} cannot be read") from error
        if card is None:
            raise InputError(
                f"{path} was made by a newer Graphwright, in format {content['format']}. This one reads up to "
                f"format {FORMAT}.\nUpgrade Graphwright to use it."
            )
        if card.role != role:
            raise InputError(f"{path} is the kit of a {card.role}.\nThis command needs the kit of a {role}.")
        for name in _needed(role):
            if not (path / name).is_file():
                raise _damaged(path, f"{name} is missing")
        return cls(path.resolve(), card)

    @property
    def address(self) -> str:
        return f"{self.card.host}:{self.card.port}"

    @property
    def log(self) -> Path:
        return self.path / "nvflare.log"

    @property
    def workspace(self) -> Path:
        """A link to the folder in which NVFlare runs for this kit."""
        return self.path / ".workspace"

    @contextmanager
    def held_by(self, command: str) -> Iterator[None]:
        """Keep a second such command from using the kit. The lock ends with the process, however that ends."""
        try:
            held = FileLock(self.path / f".{command}.lock").acquire(blocking=False)
        except Timeout:
            raise InputError(f"graphwright {command} is already running with {self.path}.\nStop it first.") from None
        with held:
            yield

    def is_held_by(self, command: str) -> bool:
        try:
            with self.held_by(command):
                return False
        except InputError:
            return True


def _needed(role: Role) -> list[str]:
    """Without its settings, NVFlare would fall back on its open ones."""
    side = "server" if role == "coordinator" else "client"
    names = [f"startup/{name}" for name in (f"fed_{side}.json", f"{side}.crt", f"{side}.key", "rootCA.pem")]
    names += [f"local/{name}.json" for name in ("authorization", "resources", "comm_config", "log_config")]
    admin = [f"admin/startup/{name}" for name in ("fed_admin.json", "client.crt", "client.key", "rootCA.pem")]
    return names + admin if role == "coordinator" else names


def _damaged(path: Path, what: str) -> InputError:
    return InputError(f"the kit {path} is damaged: {what}.\nCopy the whole folder again.")
