"""Local sockets between Graphwright's process and NVFlare's. A connection carries one request and its reply."""

import socket
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path

MOST_BYTES = 256 * 2**20  # of one message
WORKSPACE = "GRAPHWRIGHT_WORKSPACE"  # the variable that tells NVFlare's processes where the sockets are


def pipe_in(workspace: Path, site: int = 0) -> Path:
    """Return the socket of a site, by number because a socket's path must be short."""
    return workspace / f"pipe-{site}"


def _connect(pipe: Path) -> socket.socket:
    end = socket.socket(socket.AF_UNIX)
    try:
        end.connect(str(pipe))
    except OSError:
        end.close()
        raise
    return end


def is_open(pipe: Path) -> bool:
    try:
        _connect(pipe).close()
    except OSError:
        return False
    return True


def call(pipe: Path, request: bytes, seconds: float | None) -> bytes:
    """Return the reply, or raise ``OSError``."""
    with Connection(_connect(pipe).detach()) as connection:
        connection.send_bytes(request)
        if not connection.poll(seconds):
            raise TimeoutError
        try:
            return connection.recv_bytes(MOST_BYTES)
        except EOFError:
            raise ConnectionError from None


def listen(pipe: Path) -> socket.socket:
    """Return a socket whose ``accept`` times out now and then, so that its owner can look around."""
    pipe.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(pipe))
    listener.listen()
    listener.settimeout(0.25)
    return listener


def answer(caller: socket.socket, reply_to: Callable[[bytes], bytes | None]) -> None:
    """Serve one connection. The caller sees a missing reply as a broken line, and may itself have gone."""
    with caller, Connection(caller.dup().detach()) as connection:
        try:
            request = connection.recv_bytes(MOST_BYTES)
        except (EOFError, OSError):
            return
        reply = reply_to(request)
        try:
            if reply is not None:
                connection.send_bytes(reply)
        except OSError:
            return
