"""Runs one of NVFlare's two processes at a site, the parent or a job's, with nothing open but what a relay needs.

python -m graphwright.transport.client MODULE ARGUMENT...

NVFlare's client trusts its server. It asks the site's policy only when a request says so, and it has no setting that
leaves a handler out. So its parts are replaced here, before it connects, and the same way whatever the kit says.
"""

import logging
import runpy
import sys
from typing import Any, NoReturn

from nvflare.apis.fl_constant import AdminCommandNames, FLContextKey, ReservedTopic
from nvflare.apis.job_launcher_spec import JobProcessArgs
from nvflare.app_common.job_launcher.client_process_launcher import ClientProcessJobLauncher
from nvflare.fuel.f3.cellnet.core_cell import CoreCell
from nvflare.fuel.f3.cellnet.defs import CellChannel, CellChannelTopic, MessageHeaderKey, ReturnCode
from nvflare.fuel.f3.cellnet.utils import make_reply
from nvflare.fuel.f3.message import Message
from nvflare.fuel.f3.streaming import stream_const as streams
from nvflare.fuel.utils.fobs import fobs, lobs
from nvflare.private.defs import TrainingTopic
from nvflare.private.fed.client.client_req_processors import ClientRequestProcessors

from graphwright.transport import check_site_version, handlers
from graphwright.transport.relays import MESSAGE, PING

_PARENT = "nvflare.private.fed.app.client.client_train"
_JOB = "nvflare.private.fed.app.client.worker_process"

# The channels and topics that each process serves.
_ROUTES = {
    _PARENT: {
        (CellChannel.CLIENT_MAIN, "admin"),  # goes on to one of `handlers.allowed`
        (CellChannel.CLIENT_MAIN, TrainingTopic.NOTIFY_JOB_STATUS),  # likewise
        (CellChannel.CELLNET, CellChannelTopic.Bye),
    },
    _JOB: {
        (CellChannel.AUX_COMMUNICATION, MESSAGE),
        (CellChannel.AUX_COMMUNICATION, PING),
        (CellChannel.AUX_COMMUNICATION, ReservedTopic.END_RUN),
        (CellChannel.CLIENT_COMMAND, AdminCommandNames.ABORT),
        (CellChannel.CELLNET, CellChannelTopic.Bye),
        (streams.STREAM_CHANNEL, streams.STREAM_ACK_TOPIC),
        (streams.STREAM_CHANNEL, streams.STREAM_ERROR_TOPIC),
    },
}
# What a message may hold beside plain values. Above all no `Datum`: one can name a file, NVFlare copies parts of a
# request into its reply, and encoding that reply would read the file.
_TYPES = {
    "tuple",
    "nvflare.apis.fl_context.FLContext",
    "nvflare.apis.job_def.JobMetaKey",
    "nvflare.apis.shareable.Shareable",
    "nvflare.fuel.utils.fobs.datum.DatumRef",  # a large value, further on in the same message
    "nvflare.private.admin_defs.Message",
}

_log = logging.getLogger("graphwright.site")


def _replace(owner: Any, name: str, replacement: Any) -> None:
    if not hasattr(owner, name):
        sys.exit(f"This nvflare has no {owner.__name__}.{name}, so a site cannot be protected. Install it again.")
    setattr(owner, name, replacement)


def _is_served(request: Message, module: str) -> bool:
    route = request.get_header(MessageHeaderKey.CHANNEL), request.get_header(MessageHeaderKey.TOPIC)
    if module == _JOB and route == (streams.STREAM_CHANNEL, streams.STREAM_DATA_TOPIC):
        # A piece of a longer message, which is a request with a route of its own or a reply to this process.
        route = request.get_header(streams.StreamHeaderKey.CHANNEL), request.get_header(streams.StreamHeaderKey.TOPIC)
        if route[0] == CellChannel.RETURN_ONLY:
            return True
    if route not in _ROUTES[module]:
        _log.warning("refused a request on channel %r with topic %r", *route)
        return False
    return True


def _limit_routes(module: str) -> None:
    """Refuse other requests before they are decoded, whichever handlers NVFlare goes on to register."""
    construct = CoreCell.__init__

    def construct_guarded(cell: CoreCell, *arguments: Any, **keywords: Any) -> None:
        def intercept(request: Message) -> Message | None:
            passing = request.get_header(MessageHeaderKey.DESTINATION) != cell.get_fqcn()  # checked where it arrives
            if passing or _is_served(request, module):
                return None
            return make_reply(ReturnCode.INVALID_REQUEST, "this site does not serve that request")

        construct(cell, *arguments, **keywords)
        cell.set_message_interceptor(intercept)

    _replace(CoreCell, "__init__", construct_guarded)
    # A header can name an address to connect to, and `allow_adhoc_conns` only keeps NVFlare from listening.
    _replace(CoreCell, "_add_adhoc_connector", lambda cell, to_cell, url: None)


def _limit_contents() -> None:
    """Limit what is decoded, in replies as well as in requests."""
    unpack = fobs.Packer.unpack

    def unpack_allowed(packer: fobs.Packer, value: Any) -> Any:
        if isinstance(value, dict) and fobs.FOBS_TYPE in value and value[fobs.FOBS_TYPE] not in _TYPES:
            raise ValueError(f"refused a message that holds a {value[fobs.FOBS_TYPE]!r}")
        return unpack(packer, value)

    def refuse_attachment(*arguments: Any) -> NoReturn:
        raise ValueError("refused a message with a file to store or to fetch")

    _replace(fobs.Packer, "unpack", unpack_allowed)
    _replace(lobs, "get_datum_dir", refuse_attachment)
    _replace(lobs, "get_dot_handler", refuse_attachment)


def _limit_jobs() -> None:
    """Start a job's process through this module too."""
    command = ClientProcessJobLauncher.get_command

    def guarded_command(launcher: ClientProcessJobLauncher, job_meta: dict[str, Any], fl_ctx: Any) -> str:
        arguments = fl_ctx.get_prop(FLContextKey.JOB_PROCESS_ARGS)
        arguments[JobProcessArgs.EXE_MODULE] = ("-m", f"graphwright.transport.client {_JOB}")
        return command(launcher, job_meta, fl_ctx)

    _replace(ClientProcessJobLauncher, "get_command", guarded_command)
    _replace(ClientRequestProcessors, "request_processors", handlers.allowed())


def main() -> None:
    check_site_version()
    module = sys.argv.pop(1)
    _limit_routes(module)
    _limit_contents()
    _limit_jobs()
    runpy.run_module(module, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
