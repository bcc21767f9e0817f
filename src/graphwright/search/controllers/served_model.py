"""A language model behind any server that speaks OpenAI's chat protocol."""

import json
import math
import os
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, Self

import openai

from graphwright.errors import InputError
from graphwright.search.controllers import replies
from graphwright.search.controllers.base import Stop, never
from graphwright.search.controllers.language_model import Message, ModelError, Reply, Request

REPLY_SECONDS = 300.0
CONNECT_SECONDS = 10.0
GREETING_SECONDS = 120.0  # some servers load a model on its first request
GREETING_ATTEMPTS = 3

_TOO_LONG = re.compile(r"context.(length|size|window)|too (long|large)", re.IGNORECASE)


class ServedModel:
    """Asks for JSON by schema, and leaves out any request parameter that the server rejects."""

    def __init__(self, name: str, client: openai.OpenAI, *, seed: int) -> None:
        self.name = name
        self.history_characters = 12_000
        self._client = client
        self._seed = seed
        self._unsupported: set[str] = set()
        self._address = client.base_url.netloc.decode()  # the whole URL might hold a password

    @classmethod
    def connect(cls, name: str, *, seed: int) -> Self:
        """Return the model once it has answered a greeting, or raise ``InputError``."""
        key = os.environ.get("OPENAI_API_KEY", "").strip()
        if not key and not os.environ.get("OPENAI_BASE_URL"):
            raise InputError(
                f"--llm {name} needs a server. Set OPENAI_API_KEY for OpenAI or OPENAI_BASE_URL for another "
                "server, or run a model on this machine with --llm hf:NAME."
            )
        if not (key.isascii() and key.isprintable()):
            raise InputError("OPENAI_API_KEY holds a character that no key has. Copy the key again.")
        try:
            # The client insists on a key, though local servers need none. Retries are the controller's
            # job, so that each one is recorded.
            client = openai.OpenAI(api_key=key or "unset", max_retries=0)
        except Exception:  # the class depends on the client's HTTP library
            raise InputError(
                "The openai client cannot start. Check OPENAI_BASE_URL, which looks like "
                "http://localhost:8080/v1, and any proxy variables."
            ) from None
        model = cls(name, client, seed=seed)
        model._greet()
        return model

    def complete(self, request: Request, stop: Stop) -> Reply:
        schema = {
            "name": "candidates",
            "strict": True,
            "schema": replies.schema(request.space, request.count),
        }
        parameters = {
            "response_format": {"type": "json_schema", "json_schema": schema},
            "seed": (self._seed + request.seed) % 2**31,
            "max_tokens": request.max_tokens,
            "temperature": request.temperature,
        }
        try:
            return self._negotiate(request.messages, parameters, REPLY_SECONDS, stop)
        except openai.APIError as error:
            raise self._explain(error) from None

    def _greet(self) -> None:
        greeting = [{"role": "user", "content": "Reply with OK."}]
        for attempt in range(1, GREETING_ATTEMPTS + 1):
            try:
                self._negotiate(greeting, {"max_tokens": 16}, GREETING_SECONDS, never)
                return
            except openai.APIError as error:
                problem, status = self._explain(error), getattr(error, "status_code", None)
            except ModelError as error:
                problem, status = error, None
            if status == 429 and problem.failure == "unavailable":
                return  # the key was accepted, and the search waits out rate limits
            if status is None or problem.failure != "unavailable" or attempt == GREETING_ATTEMPTS:
                remedy = {
                    None: "Check that the server is running and that OPENAI_BASE_URL names it.",
                    401: "Check OPENAI_API_KEY.",
                    403: "Check that OPENAI_API_KEY may use this model.",
                    429: "Check the account's quota.",
                }.get(status, "Check the model's name, and OPENAI_BASE_URL, which usually ends in /v1.")
                raise InputError(f"Cannot use the model {self.name!r}. {problem} {remedy}")
            time.sleep(1.0 if problem.retry_after is None else min(problem.retry_after, 5.0))

    def _negotiate(self, messages: list[Message], parameters: dict[str, Any], seconds: float, stop: Stop) -> Reply:
        """Send a request, again with one parameter fewer each time that the server rejects it."""
        unsupported = set(self._unsupported)
        while True:
            offered = {name: value for name, value in parameters.items() if name not in unsupported}
            try:
                reply = self._send(messages, offered, seconds, stop)
            except openai.APIStatusError as error:
                culprit = _rejected_parameter(error, list(offered))
                if culprit is None:
                    raise
                unsupported.add(culprit)
            else:
                self._unsupported = unsupported  # only success shows that the parameters were to blame
                return reply

    def _send(self, messages: list[Message], parameters: dict[str, Any], seconds: float, stop: Stop) -> Reply:
        timeout = openai.Timeout(seconds, connect=CONNECT_SECONDS)
        arguments = {"model": self.name, "messages": messages, "timeout": timeout, **parameters}
        create = self._client.chat.completions.with_raw_response.create
        body = _await(lambda: create(**arguments).text, seconds, stop)
        try:
            completion = json.loads(body)
            choice, usage = completion["choices"][0], completion.get("usage") or {}
            text = choice["message"].get("content") or choice["message"].get("refusal") or ""
            if isinstance(text, list):
                text = "".join(part.get("text", "") for part in text)
            counts = [usage.get("prompt_tokens"), usage.get("completion_tokens")]
            prompt_tokens, completion_tokens = (n if isinstance(n, int) else None for n in counts)
            # A short stand-in key, such as "none", may well be the name of an option.
            text = self._redact(text) if len(self._client.api_key) >= 16 else str(text)
            return Reply(text, prompt_tokens, completion_tokens, choice.get("finish_reason") == "length")
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise ModelError(f"{self._address} sent no chat completion.", "unavailable") from None

    def _explain(self, error: openai.APIError) -> ModelError:
        if isinstance(error, openai.APITimeoutError):
            return ModelError("The request timed out.", "unavailable")
        if not isinstance(error, openai.APIStatusError):
            return ModelError(f"The connection to {self._address} failed.", "unavailable")
        status = error.status_code
        if status in (401, 403):  # the server's own words tend to quote a part of the key
            return ModelError(f"{self._address} refused the key (HTTP {status}).", "refused")
        detail = self._redact(_detail(error))[:300].rstrip(".")
        message = f"{self._address} answered HTTP {status}: {detail}."
        if status == 413 or (status != 429 and _TOO_LONG.search(detail)):
            return ModelError(message, "too long")
        if (status in (408, 409, 429) or status >= 500) and error.code != "insufficient_quota":
            return ModelError(message, "unavailable", _retry_after(error))
        return ModelError(message, "refused")

    def _redact(self, text: str) -> str:
        return re.sub(rf"(?<!\w){re.escape(self._client.api_key)}(?!\w)", "[key]", text)


def _await(call: Callable[[], str], seconds: float, stop: Stop) -> str:
    """Run a blocking call on a thread that can be left behind, as the client cannot cancel a request."""
    future: Future[str] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    end = time.monotonic() + seconds  # the client's own time-out restarts with every byte received
    while not wait([future], timeout=0.05).done:
        if stop():
            raise ModelError("Stopped while waiting for the reply.", "stopped")
        if time.monotonic() > end:
            raise ModelError("The request timed out.", "unavailable")
    return future.result()


def _detail(error: openai.APIStatusError) -> str:
    body = error.body
    if isinstance(body, dict):
        body = body.get("message") or body.get("detail") or body
    return " ".join(str(body or "no reason given").split())


def _rejected_parameter(error: openai.APIStatusError, offered: list[str]) -> str | None:
    """Return the parameter to try without. A server that names none is taken to mean the first."""
    detail = f"{error.param} {_detail(error)}".replace("json_schema", "response_format")
    named = next((name for name in offered if name in detail), None)
    if error.status_code in (400, 422):
        return named or (None if _TOO_LONG.search(detail) else next(iter(offered), None))
    return named if error.status_code in (500, 501) else None


def _retry_after(error: openai.APIStatusError) -> float | None:
    try:
        seconds = float(error.response.headers.get("retry-after", ""))
    except ValueError:
        return None
    return max(seconds, 0.0) if math.isfinite(seconds) else None
