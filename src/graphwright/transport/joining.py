"""A site's machine: NVFlare's client, and the pipe on which the coordinator's requests arrive."""

import socket
import ssl
import time
from collections.abc import Callable

from graphwright.base.errors import InputError
from graphwright.transport import pipes
from graphwright.transport.daemon import nvflare
from graphwright.transport.kits import Kit

_PAUSE = 1.0  # seconds between attempts to reach the coordinator
_SHORTEST_LIFE = 30.0  # of a client that is worth starting again


def serve(kit: Kit, reply_to: Callable[[bytes], bytes], done: Callable[[], bool], tell: Callable[[str], None]) -> None:
    """Answer requests, one at a time and in this thread, until ``done``."""
    while not done():
        _await_coordinator(kit, tell)
        began = time.monotonic()
        with nvflare(kit) as (process, workspace), pipes.listen(pipes.pipe_in(workspace)) as listener:
            tell(f"Joining {kit.address} as {kit.card.name}, to wait for a run. Ctrl-C leaves.")
            while not done() and process.poll() is None:
                try:
                    caller = listener.accept()[0]
                except TimeoutError:
                    continue
                pipes.answer(caller, reply_to)
        if not done() and time.monotonic() < began + _SHORTEST_LIFE:
            raise InputError(
                "NVFlare's client has stopped, as it does when another machine has joined with a copy of this kit.\n"
                f"See {kit.log} for the cause, and repeat the command."
            )


def _await_coordinator(kit: Kit, tell: Callable[[str], None]) -> None:
    """Shake hands once. With a wrong kit, NVFlare would try for ever without saying why."""
    startup, told = kit.path / "startup", False
    try:
        context = ssl.create_default_context(cafile=startup / "rootCA.pem")
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        context.load_cert_chain(startup / "client.crt", startup / "client.key")
    except ssl.SSLError as error:
        raise InputError(f"the kit {kit.path} has a damaged certificate.\nCopy the whole folder again.") from error
    while True:
        try:
            with socket.create_connection((kit.card.host, kit.card.port), 10) as plain:
                context.wrap_socket(plain, server_hostname=kit.card.host).close()
            return
        except ssl.SSLCertVerificationError as error:
            raise InputError(
                f"the coordinator at {kit.address} does not match the kit {kit.path}: {error.verify_message}.\n"
                "The kit is from another consortium, or has expired. Ask the coordinator for this site's kit."
            ) from error
        except OSError as error:
            if not told:
                tell(f"Waiting for the coordinator at {kit.address} ({error.strerror or error}).")
            told = True
            time.sleep(_PAUSE)
