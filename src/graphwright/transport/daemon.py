"""Running NVFlare's server or client for a kit."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from graphwright.base.errors import InputError
from graphwright.transport.kits import ORGANISATION, Kit
from graphwright.transport.pipes import WORKSPACE

HEARTBEAT = 2  # seconds, the least that NVFlare allows
_LONGEST_FOLDER = 70  # bytes: a socket's whole path may have about a hundred


def _new_workspace(kit: Kit) -> Path:
    """Return a private folder for one life of NVFlare, which then finds no stale job and writes nothing in the kit."""
    temporary = tempfile.gettempdir()
    if len(os.fsencode(temporary)) > _LONGEST_FOLDER or set(temporary) & set(" '\"{}"):
        raise InputError(f"NVFlare cannot work in {temporary}.\nSet TMPDIR to a short path with no spaces or quotes.")
    workspace = Path(tempfile.mkdtemp(prefix="graphwright-"))
    for folder in ("startup", "local", "admin/startup", "admin/local"):
        for file in (kit.path / folder).glob("*"):
            (workspace / folder).mkdir(parents=True, exist_ok=True)
            if file.suffix == ".json":
                text = file.read_text(errors="replace")
                (workspace / folder / file.name).write_text(text.replace(f"${WORKSPACE}", str(workspace)))
            else:  # so that no key is left behind if the folder is
                (workspace / folder / file.name).symlink_to(file)
    return workspace


@contextmanager
def nvflare(kit: Kit) -> Iterator[tuple[subprocess.Popen[bytes], Path]]:
    """Yield the running process and its workspace."""
    side, workspace = "server" if kit.card.role == "coordinator" else "client", _new_workspace(kit)
    settings = ["secure_train=true", f"org={ORGANISATION}", "config_folder=config"]
    command = [sys.executable, "-u", "-m", f"graphwright.transport.{side}"]
    if side == "client":
        settings += [f"uid={kit.card.name}", f"heart_beat_interval={HEARTBEAT}"]
    command += [f"nvflare.private.fed.app.{side}.{side}_train"]
    command += ["-m", str(workspace), "-s", f"fed_{side}.json", "--set", *settings]
    with kit.log.open("ab") as log:
        process = subprocess.Popen(
            [sys.executable, "-m", "graphwright.transport.guard", *command],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            cwd=workspace,
            env={**os.environ, WORKSPACE: str(workspace)},
            start_new_session=True,  # Ctrl-C is for Graphwright's command to act on
        )
    with process:  # leaving it closes the guard's input, and waits
        kit.workspace.unlink(missing_ok=True)
        kit.workspace.symlink_to(workspace)
        try:
            yield process, workspace
        finally:
            kit.workspace.unlink(missing_ok=True)
