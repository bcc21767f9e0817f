"""The coordinator's machine: NVFlare's server, and a job for every site that is there, submitted anew when it dies."""

import io
import logging
import socket
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from graphwright.base.errors import InputError
from graphwright.transport import check_available, check_coordinator_version, pipes
from graphwright.transport.daemon import HEARTBEAT, nvflare
from graphwright.transport.jobs import write_job
from graphwright.transport.kits import ADMIN, Kit

_TICK = 0.5  # seconds
_GATHERING = 2.0  # for which a site waits for others, so that they can share a job
_STARTING = 90.0  # after which a job that has opened no line counts as failed
_PAUSE = 5.0  # after a failed job, and twice as long after each further one
_LONGEST_PAUSE = 300.0


def coordinate(kit: Kit, tell: Callable[[str], None]) -> NoReturn:
    """Serve until interrupted."""
    check_available()
    check_coordinator_version()
    logging.basicConfig(filename=kit.log)  # NVFlare's admin client logs in this process
    with kit.held_by("coordinate"):
        _check_port(kit)
        with nvflare(kit) as (process, workspace):
            keeper = Keeper(kit.card.sites, workspace, tell)
            while process.poll() is None:
                if not _is_listening(kit):
                    time.sleep(0.1)
                    continue
                session = None
                try:
                    session = admin_session(workspace)
                    tell(f"Listening at {kit.address} for {', '.join(kit.card.sites)}. Ctrl-C stops.")
                    while process.poll() is None:
                        keeper.look(session, time.time())
                        time.sleep(_TICK)
                except Exception as error:  # NVFlare's errors have no common base
                    tell(f"NVFlare's server did not answer ({error}). Trying again.")
                    time.sleep(_PAUSE)
                finally:
                    if session is not None:
                        session.api.close()  # left open, it hangs Python at exit; `logout` would wait for the server
    raise InputError(f"NVFlare's server has stopped.\nSee {kit.log} for the cause, and repeat the command.")


def admin_session(workspace: Path) -> Any:
    from nvflare.fuel.flare_api.flare_api import new_secure_session

    with redirect_stdout(io.StringIO()):  # it announces itself there
        return new_secure_session(ADMIN, str(workspace / "admin"), timeout=30.0)


def _own_host(kit: Kit) -> str:
    return kit.card.host if kit.card.host.startswith("127.") else "127.0.0.1"


def _check_port(kit: Kit) -> None:
    try:
        socket.create_server((_own_host(kit), kit.card.port)).close()
    except OSError as error:
        raise InputError(
            f"cannot listen on port {kit.card.port}: {error.strerror}.\n"
            "Stop what uses the port, or create the consortium anew with another --address."
        ) from error


def _is_listening(kit: Kit) -> bool:
    with suppress(OSError), socket.create_connection((_own_host(kit), kit.card.port), 1):
        return True
    return False


@dataclass
class _Seat:
    number: int
    connected: bool = False
    job: str | None = None  # that is to open its line
    since: float = 0.0  # when that job was submitted or, without one, before when a heartbeat proves nothing
    failures: int = 0


class Keeper:
    """Decides when to submit a job. A site that returns gets a job of its own, so the others are not disturbed."""

    def __init__(self, sites: tuple[str, ...], workspace: Path, tell: Callable[[str], None]) -> None:
        self._seats = {site: _Seat(number) for number, site in enumerate(sites)}
        self._workspace, self._tell = workspace, tell
        self._waiting_since: float | None = None

    def look(self, session: Any, now: float) -> None:
        for site, seat in self._seats.items():
            self._update(site, seat, session, now)
        heard = {client.name: client.last_connect_time for client in session.get_system_info().client_info}
        idle = {site: seat for site, seat in self._seats.items() if not seat.connected and seat.job is None}
        ready = {site: seat for site, seat in idle.items() if heard.get(site, 0) > max(seat.since, now - 3 * HEARTBEAT)}
        self._waiting_since = (self._waiting_since or now) if ready else None
        if self._waiting_since and (len(ready) == len(idle) or now >= self._waiting_since + _GATHERING):
            with tempfile.TemporaryDirectory(dir=self._workspace) as folder:
                write_job(Path(folder) / "job", {site: seat.number for site, seat in ready.items()})
                job = session.submit_job(str(Path(folder) / "job"))
            for seat in ready.values():
                seat.job, seat.since = job, now

    def _update(self, site: str, seat: _Seat, session: Any, now: float) -> None:
        connected = pipes.is_open(pipes.pipe_in(self._workspace, seat.number))
        if connected != seat.connected:
            self._tell(f"{site} {'is connected' if connected else 'has gone'}.")
            seat.connected = connected
            seat.job, seat.since = None, now
            seat.failures = 0
        elif seat.job is not None:
            job = session.get_job_meta(seat.job)
            if job["status"].startswith("FINISHED") or now > seat.since + _STARTING:
                details = "; ".join([job["status"], *job.get("job_deploy_detail", ())])
                self._tell(f"{site} could not be connected ({details}). Trying again.")
                seat.job, seat.since = None, now + min(_PAUSE * 2**seat.failures, _LONGEST_PAUSE)
                seat.failures += 1
