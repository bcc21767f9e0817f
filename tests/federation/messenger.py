"""A part for the tests' own coordinator, which sends a site whatever request a test hands it."""

import os
import pickle
import threading
from contextlib import suppress
from pathlib import Path

from nvflare.apis.event_type import EventType
from nvflare.apis.fl_component import FLComponent
from nvflare.fuel.f3.cellnet.defs import MessageHeaderKey
from nvflare.private.defs import new_cell_message

from graphwright.transport import pipes


def _mark_forwarded(message):
    """NVFlare looks for a direct way to the sender only if a message came through another process."""
    message.set_header(MessageHeaderKey.FROM_CELL, "a")


class Messenger(FLComponent):
    def handle_event(self, event_type, fl_ctx):
        if event_type == EventType.SYSTEM_START:
            self._engine = fl_ctx.get_engine()
            threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        with pipes.listen(Path(os.environ[pipes.WORKSPACE]) / "messenger") as listener:
            while True:
                with suppress(TimeoutError):
                    pipes.answer(listener.accept()[0], self._send)

    def _send(self, request):
        target, channel, topic, payload, headers, streamed, seconds = pickle.loads(request)
        cell = self._engine.get_cell() if streamed else self._engine.get_cell().core_cell
        if MessageHeaderKey.CONN_URL in headers:
            cell.add_outgoing_request_filter(channel, topic, _mark_forwarded)
        message = new_cell_message(headers, payload)
        reply = cell.send_request(channel=channel, topic=topic, target=target, request=message, timeout=seconds)
        return pickle.dumps((reply.get_header(MessageHeaderKey.RETURN_CODE), getattr(reply.payload, "body", None)))
