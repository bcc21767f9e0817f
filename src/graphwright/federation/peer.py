"""The coordinator's view of one site on another machine."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, NamedTuple

from graphwright.base.errors import InputError
from graphwright.federation import messages
from graphwright.federation.checks import BadReply, check, check_secure
from graphwright.targets.metric_state import MetricState
from graphwright.transport.pipes import MOST_BYTES

Told = messages.Description | messages.Outline  # what a site says of itself

_PASSING = ("Train", "TrainMany", "Evolve", "NewKey", "Group", "Release")  # requests that no later one builds on


class _Numbered(NamedTuple):
    number: int
    request: messages.Request


class Peer:
    """Asks in a thread, and first tells a site that was away or restarted the standing requests that it lacks.

    Args:
        catching_up: The most seconds that a search or a refit may take at a site that was away for it.

    Attributes:
        absence: Why it was left out of the last exchange, if it was.
    """

    def __init__(self, name: str, call: Callable[[bytes], bytes], description: Told | None, catching_up: float) -> None:
        self._catching_up = catching_up
        self.name, self._call, self.description = name, call, description
        self.absence: str | None = None
        self._standing: dict[tuple[type, str, str], _Numbered] = {}
        self._latest = _Numbered(0, messages.Hello(messages.PROTOCOL))
        self._is_secure = False
        self._heard = 0  # the number of the last request that the site answered
        self._answer: Future[Any] | None = None

    @property
    def busy(self) -> bool:
        return self._answer is not None and not self._answer.done()

    def post(self, request: messages.Request) -> None:
        """Make this the request to ask. All but rounds have lasting effects, so they stand until replaced."""
        self._latest = _Numbered(self._latest.number + 1, request)
        kind = request.kind if isinstance(request, messages.Sum) else type(request).__name__
        if kind not in _PASSING:
            standing = replace(request, number=None) if isinstance(request, messages.Sum) else request
            self._standing[type(request), kind, getattr(request, "name", "")] = self._latest._replace(request=standing)
        if isinstance(request, messages.Begin):
            self._is_secure = request.secure

    def ask(self, blank: MetricState | None) -> Future[Any]:
        """Return the checked reply to come. It fails with `BadReply`, or with ``OSError`` if the line breaks."""
        standing = {entry.number: entry for entry in (*map(self._briefly, self._standing.values()), self._latest)}
        requests, answer = [standing[number] for number in sorted(standing)], Future[Any]()

        def work() -> None:
            try:
                answer.set_result(self._converse(requests, blank))
            except Exception as error:
                answer.set_exception(error)

        threading.Thread(target=work, daemon=True).start()  # a pool's threads would keep Python from exiting
        self._answer = answer
        return answer

    def _briefly(self, entry: _Numbered) -> _Numbered:
        request = entry.request
        if not isinstance(request, messages.SearchAlone | messages.Refit):
            return entry
        seconds = self._catching_up if request.seconds is None else min(request.seconds, self._catching_up)
        return entry._replace(request=replace(request, seconds=seconds))

    def _converse(self, requests: Sequence[_Numbered], blank: MetricState | None) -> messages.Reply:
        for _ in range(2):
            for number, request in [*(x for x in requests[:-1] if x.number > self._heard), requests[-1]]:
                reply = self._send(request)
                if isinstance(reply, messages.Unprepared):
                    self._heard = 0
                    break
                if self._is_secure:
                    check_secure(request, reply, self.description)
                else:
                    check(request, reply, self.description, blank)
                if not isinstance(reply, messages.NoKey):  # with which it has not done what was asked
                    self._heard = number
            else:
                return reply
        raise BadReply("it forgot the run twice")

    def _send(self, request: messages.Request) -> messages.Reply:
        content = messages.encode(request)
        if len(content) > MOST_BYTES:
            raise InputError(
                f"a message would be {len(content) / 2**20:,.0f} MiB, and the limit is {MOST_BYTES // 2**20}.\n"
                "Lower width or candidates with --set, and pass --overwrite."
            )
        reply = self._call(content)
        try:
            return messages.decode(reply)
        except Exception as error:  # whatever a parser makes of another machine's bytes
            raise BadReply("its reply could not be read") from error
