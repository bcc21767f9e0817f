"""Listening on an address."""

import socket
from collections.abc import Callable

import uvicorn

from graphwright.base.errors import InputError
from graphwright.base.wording import quoted
from graphwright.online.predictor import Predictor
from graphwright.online.routes import application


def listening(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"cannot listen on port {port} of {quoted(host)} ({error}).\nChoose another --port or --host."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a body waits 40 ms behind its headers
    return listener


def server_of(predictor: Predictor, token: str | None) -> uvicorn.Server:
    app = application(predictor, token)
    return uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="off", ws="none", server_header=False))


def serve(predictor: Predictor, host: str, port: int, token: str | None, log: Callable[[str], None]) -> None:
    with listening(host, port) as listener:
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        server = server_of(predictor, token)
        log(f"Serving on {address} until Ctrl-C. {address}/openapi.json describes the requests.")
        server.run([listener])
