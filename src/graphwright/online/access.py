"""Who may reach the server, and what it needs before it starts."""

import ipaddress
import re
from importlib.util import find_spec

from graphwright.base.errors import InputError
from graphwright.base.wording import quoted

HOST, PORT = "127.0.0.1", 8000
TOKEN_VARIABLE = "GRAPHWRIGHT_TOKEN"

_SHORTEST_TOKEN = 16


def is_loopback(host: str) -> bool:
    """Say whether only this machine can reach an address. No name is looked up."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_serving(host: str, token: str | None) -> None:
    if token is None and not is_loopback(host):
        raise InputError(
            f"other machines could reach {quoted(host)}, so the server needs a token.\n"
            f"Set {TOKEN_VARIABLE} to a secret, or leave out --host."
        )
    if token is not None and not re.fullmatch(f"[!-~]{{{_SHORTEST_TOKEN},}}", token):
        raise InputError(
            f"the token needs {_SHORTEST_TOKEN} or more ASCII characters, and no spaces.\n"
            'Make one with python -c "import secrets; print(secrets.token_urlsafe())".'
        )
    if find_spec("fastapi") is None or find_spec("uvicorn") is None:
        raise InputError(
            'serving needs FastAPI and uvicorn.\nRun pip install fastapi uvicorn, or pip install ".[serve]" in a clone.'
        )
