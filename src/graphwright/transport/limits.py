"""The limits that NVFlare's processes get at a site and at the coordinator. `client.py` and `server.py` have the lists.

NVFlare trusts every member, and has no setting that leaves a handler or a type out. So its parts are replaced, before
it connects, and the same way whatever the kit says.
"""

import logging
import sys
from collections.abc import Callable, Set
from typing import Any, NoReturn

from nvflare.apis.fl_constant import FLContextKey
from nvflare.apis.job_launcher_spec import JobProcessArgs
from nvflare.fuel.f3.cellnet.core_cell import CoreCell
from nvflare.fuel.f3.cellnet.defs import CellChannel, CellChannelTopic, MessageHeaderKey, ReturnCode
from nvflare.fuel.f3.cellnet.utils import make_reply
from nvflare.fuel.f3.message import Message
from nvflare.fuel.f3.streaming import stream_const as streams
from nvflare.fuel.utils.fobs import fobs, lobs

Route = tuple[str, str]  # a channel and a topic

BYE = (CellChannel.CELLNET, CellChannelTopic.Bye)
_PIECE = (streams.STREAM_CHANNEL, streams.STREAM_DATA_TOPIC)
_LONG_REPLY = (CellChannel.RETURN_ONLY, "*")
# What a process needs for messages that travel in pieces, beside the routes of the requests among them.
STREAMING = {
    _PIECE,
    _LONG_REPLY,
    (streams.STREAM_CHANNEL, streams.STREAM_ACK_TOPIC),
    (streams.STREAM_CHANNEL, streams.STREAM_ERROR_TOPIC),
}
# What a message may hold beside plain values. Above all no `Datum`: one can name a file, NVFlare copies parts of a
# request into its reply, and encoding that reply would read the file.
TYPES = {
    "tuple",
    "nvflare.apis.fl_context.FLContext",
    "nvflare.apis.job_def.JobMetaKey",
    "nvflare.apis.shareable.Shareable",
    "nvflare.fuel.utils.fobs.datum.DatumRef",  # a large value, further on in the same message
    "nvflare.private.admin_defs.Message",
}

log = logging.getLogger("graphwright.limits")


def original(owner: Any, name: str) -> Any:
    """Return a part of NVFlare's, or end the process, which must not run with a limit missing."""
    if not hasattr(owner, name):
        sys.exit(f"This nvflare has no {owner.__name__}.{name}, so this machine cannot be protected. Install it again.")
    return getattr(owner, name)


def replace(owner: Any, name: str, replacement: Any) -> None:
    original(owner, name)
    setattr(owner, name, replacement)


def is_on(request: Message, routes: Set[Route]) -> bool:
    """Say whether the request is on one of the routes, and log it if not."""
    route = request.get_header(MessageHeaderKey.CHANNEL), request.get_header(MessageHeaderKey.TOPIC)
    if route == _PIECE and _PIECE in routes:
        # The longer message is a request with a route of its own, or a reply.
        route = request.get_header(streams.StreamHeaderKey.CHANNEL), request.get_header(streams.StreamHeaderKey.TOPIC)
        if route[0] == CellChannel.RETURN_ONLY:
            route = _LONG_REPLY
    if route not in routes:
        log.warning("refused a request on channel %r with topic %r", *route)
        return False
    return True


def limit_routes(admits: Callable[[Message, bool], bool]) -> None:
    """Refuse requests before they are decoded, whichever handlers NVFlare goes on to register.

    Args:
        admits: Takes a request, and whether it is only passing through this process.
    """
    construct = CoreCell.__init__

    def construct_guarded(cell: CoreCell, *arguments: Any, **keywords: Any) -> None:
        def intercept(request: Message) -> Message | None:
            if admits(request, request.get_header(MessageHeaderKey.DESTINATION) != cell.get_fqcn()):
                return None
            return make_reply(ReturnCode.INVALID_REQUEST, "that request is not served here")

        construct(cell, *arguments, **keywords)
        cell.set_message_interceptor(intercept)

    replace(CoreCell, "__init__", construct_guarded)


def limit_connections() -> None:
    """A header can name an address to connect to, and `allow_adhoc_conns` only keeps NVFlare from listening."""
    replace(CoreCell, "_add_adhoc_connector", lambda cell, to_cell, url: None)


def limit_contents(types: Set[str]) -> None:
    """Limit what is decoded, in replies as well as in requests."""
    unpack = original(fobs.Packer, "unpack")

    def unpack_allowed(packer: fobs.Packer, value: Any) -> Any:
        if isinstance(value, dict) and fobs.FOBS_TYPE in value and value[fobs.FOBS_TYPE] not in types:
            raise ValueError(f"refused a message that holds a {value[fobs.FOBS_TYPE]!r}")
        return unpack(packer, value)

    def refuse_attachment(*arguments: Any) -> NoReturn:
        raise ValueError("refused a message with a file to store or to fetch")

    replace(fobs.Packer, "unpack", unpack_allowed)
    replace(lobs, "get_datum_dir", refuse_attachment)
    replace(lobs, "get_dot_handler", refuse_attachment)


def limit_jobs(launcher: type, through: str, module: str) -> None:
    """Have NVFlare's launcher start a job's process, which runs ``module``, through a module that limits it."""
    command = original(launcher, "get_command")

    def guarded_command(self: Any, job_meta: dict[str, Any], fl_ctx: Any) -> str:
        fl_ctx.get_prop(FLContextKey.JOB_PROCESS_ARGS)[JobProcessArgs.EXE_MODULE] = ("-m", f"{through} {module}")
        return command(self, job_meta, fl_ctx)

    replace(launcher, "get_command", guarded_command)
