"""The two classes that a job names. They run in NVFlare's job processes, and pass bytes on unread.

Messages are pushed as NVFlare's auxiliary requests. A task would cost three round trips and a wait for the next poll.
"""

import os
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path

from nvflare.apis.event_type import EventType
from nvflare.apis.executor import Executor
from nvflare.apis.fl_constant import ReturnCode
from nvflare.apis.fl_context import FLContext
from nvflare.apis.impl.controller import Controller
from nvflare.apis.shareable import Shareable, make_reply
from nvflare.apis.signal import Signal

from graphwright.transport import pipes

MESSAGE, PING = "graphwright.message", "graphwright.ping"
_CONTENT = "content"
_PING_INTERVAL, _PING_WAIT = 1.0, 5.0
_SILENCE = 60.0  # seconds for which a site may leave pings unanswered, and for which its job may be starting
_NO_LIMIT = 86_400.0  # the search applies its own time-out


class SiteRelay(Executor):
    """Passes the coordinator's messages to the site's own process, and its replies back."""

    def handle_event(self, event_type: str, fl_ctx: FLContext) -> None:
        if event_type == EventType.START_RUN:
            engine = fl_ctx.get_engine()
            engine.register_aux_message_handler(MESSAGE, self._pass_on)
            engine.register_aux_message_handler(PING, lambda topic, request, fl_ctx: make_reply(ReturnCode.OK))

    def execute(self, task_name: str, shareable: Shareable, fl_ctx: FLContext, abort_signal: Signal) -> Shareable:
        """Refuse. NVFlare wants an executor in every job, but the coordinator sends no tasks."""
        return make_reply(ReturnCode.TASK_UNSUPPORTED)

    def _pass_on(self, topic: str, request: Shareable, fl_ctx: FLContext) -> Shareable:
        content = request.get(_CONTENT)
        if not isinstance(content, bytes):
            return make_reply(ReturnCode.BAD_REQUEST_DATA)
        try:
            return Shareable({_CONTENT: pipes.call(pipes.pipe_in(Path(os.environ[pipes.WORKSPACE])), content, None)})
        except OSError:
            return make_reply(ReturnCode.SERVICE_UNAVAILABLE)


class CoordinatorRelay(Controller):
    """Keeps a site's pipe open for as long as that site answers. The job ends when none does."""

    def __init__(self, sites: list[str], numbers: list[int]) -> None:
        super().__init__()
        self._pipes = {
            site: pipes.pipe_in(Path(os.environ[pipes.WORKSPACE]), number)
            for site, number in zip(sites, numbers, strict=True)
        }

    def start_controller(self, fl_ctx: FLContext) -> None:
        pass

    def stop_controller(self, fl_ctx: FLContext) -> None:
        pass

    def control_flow(self, abort_signal: Signal, fl_ctx: FLContext) -> None:
        lines = [_Line(site, pipe, fl_ctx, abort_signal) for site, pipe in self._pipes.items()]
        for line in lines:
            line.start()
        for line in lines:
            line.join()


class _Line(threading.Thread):
    def __init__(self, site: str, pipe: Path, context: FLContext, aborted: Signal) -> None:
        super().__init__(daemon=True)
        self._site, self._pipe = site, pipe
        self._engine = context.get_engine()
        self._aborted = aborted
        self._lost = threading.Event()

    def run(self) -> None:
        deadline = time.monotonic() + _SILENCE
        while self._ping() != ReturnCode.OK:
            if self._aborted.triggered or time.monotonic() > deadline:
                return
            time.sleep(0.2)
        threading.Thread(target=self._watch, daemon=True).start()
        callers: list[socket.socket] = []
        with pipes.listen(self._pipe) as listener:
            while not self._lost.is_set() and not self._aborted.triggered:
                with suppress(TimeoutError):
                    callers = [*(caller for caller in callers if caller.fileno() >= 0), listener.accept()[0]]
                    threading.Thread(target=pipes.answer, args=(callers[-1], self._pass_on), daemon=True).start()
        for caller in callers:  # NVFlare does not notice that a reply will never come
            with suppress(OSError):
                caller.shutdown(socket.SHUT_RDWR)

    def _watch(self) -> None:
        """A site whose process has ended cannot be reached at once. One behind a broken network only falls silent."""
        heard = time.monotonic()
        while (outcome := self._ping()) in (ReturnCode.OK, ReturnCode.TIMEOUT):
            if outcome == ReturnCode.OK:
                heard = time.monotonic()
            if self._aborted.triggered or time.monotonic() > heard + _SILENCE:
                break
            time.sleep(_PING_INTERVAL)
        self._lost.set()

    def _ping(self) -> str:
        return self._send(PING, Shareable(), _PING_WAIT).get_return_code()

    def _pass_on(self, request: bytes) -> bytes | None:
        content = self._send(MESSAGE, Shareable({_CONTENT: request}), _NO_LIMIT).get(_CONTENT)
        return content if isinstance(content, bytes) else None

    def _send(self, topic: str, message: Shareable, seconds: float) -> Shareable:
        with self._engine.new_context() as context:
            replies = self._engine.send_aux_request([self._site], topic, message, seconds, context, optional=True)
        return (replies or {}).get(self._site) or make_reply(ReturnCode.COMMUNICATION_ERROR)
