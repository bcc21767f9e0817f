"""Runs one of NVFlare's two processes at the coordinator, the parent or a job's, with only what its members need open.

python -m graphwright.transport.server MODULE ARGUMENT...

NVFlare's server serves any member on any channel, and forwards between any two. Every message from outside comes
through the parent, so that is where the sender is known.
"""

import runpy
import sys
from typing import Any, Literal

from nvflare.apis.fl_constant import AdminCommandNames, ReservedTopic, ServerCommandNames
from nvflare.app_common.job_launcher.server_process_launcher import ServerProcessJobLauncher
from nvflare.fuel.f3.cellnet.core_cell import CoreCell
from nvflare.fuel.f3.cellnet.defs import CellChannel, CellChannelTopic, MessagePropKey
from nvflare.fuel.f3.cellnet.fqcn import FQCN
from nvflare.fuel.f3.message import Message
from nvflare.private.stream_runner import TOPIC_STREAM_ABORT, TOPIC_STREAM_REQUEST

from graphwright.transport import check_coordinator_version, limits
from graphwright.transport.kits import ADMIN

_PARENT = "nvflare.private.fed.app.server.server_train"
_JOB = "nvflare.private.fed.app.server.runner_process"

_Sender = Literal["site", "admin", "job"]

_JOINING = {
    (CellChannel.SERVER_MAIN, CellChannelTopic.Challenge),
    (CellChannel.SERVER_MAIN, CellChannelTopic.Register),
    limits.BYE,
}
# The channels and topics that the parent serves to each sender.
_TO_PARENT: dict[_Sender, set[limits.Route]] = {
    "site": {
        *_JOINING,
        (CellChannel.SERVER_MAIN, CellChannelTopic.HEART_BEAT),
        (CellChannel.SERVER_MAIN, CellChannelTopic.REPORT_JOB_FAILURE),
        (CellChannel.SERVER_MAIN, CellChannelTopic.Quit),
    },
    "admin": {
        *_JOINING,
        (CellChannel.HCI, "command"),
        (CellChannel.AUX_COMMUNICATION, TOPIC_STREAM_REQUEST),  # the upload of a job
        (CellChannel.AUX_COMMUNICATION, TOPIC_STREAM_ABORT),
        *limits.STREAMING,
    },
    "job": {
        (CellChannel.SERVER_PARENT_LISTENER, ServerCommandNames.GET_CLIENTS),
        (CellChannel.SERVER_PARENT_LISTENER, ServerCommandNames.HEARTBEAT),
        (CellChannel.SERVER_PARENT_LISTENER, ServerCommandNames.UPDATE_RUN_STATUS),
        limits.BYE,
        *limits.STREAMING,
    },
}
_SITE_TO_JOB = {
    (CellChannel.AUX_COMMUNICATION, ReservedTopic.SYNC_RUNNER),
    (CellChannel.AUX_COMMUNICATION, ReservedTopic.JOB_HEART_BEAT),
    (CellChannel.SERVER_COMMAND, ServerCommandNames.GET_TASK),
    *limits.STREAMING,
}
_TO_JOB = {
    *_SITE_TO_JOB,
    (CellChannel.SERVER_COMMAND, AdminCommandNames.ABORT),
    (CellChannel.SERVER_COMMAND, ServerCommandNames.HANDLE_DEAD_JOB),
    limits.BYE,
}
_TYPES = {
    _PARENT: limits.TYPES,
    _JOB: {*limits.TYPES, "nvflare.apis.client.Client"},  # the parent's list of the job's sites
}


def _sender(message: Message) -> _Sender:
    """Go by the connection's certificate. A site can write any header, and may connect under an admin's cell name."""
    name = message.get_prop(MessagePropKey.COMMON_NAME)
    if name is None:  # only the port on 127.0.0.1 for this machine's own processes has no TLS
        return "job"
    return "admin" if name == ADMIN else "site"


def _parent_admits(request: Message, passing: bool) -> bool:
    sender = _sender(request)
    if passing:
        return sender == "job" or limits.is_on(request, _SITE_TO_JOB)
    return limits.is_on(request, _TO_PARENT[sender])


def _job_admits(request: Message, passing: bool) -> bool:
    return limits.is_on(request, set() if passing else _TO_JOB)


def _limit_forwarding() -> None:
    """Keep a site's requests and replies from other sites, and from the admin, whose process has no limits."""
    forward = limits.original(CoreCell, "_forward")

    def forward_allowed(cell: CoreCell, endpoint: Any, origin: str, to: str, kind: str, message: Message) -> None:
        if _sender(message) == "job" or FQCN.is_parent(FQCN.ROOT_SERVER, to):
            forward(cell, endpoint, origin, to, kind, message)
        else:
            limits.log.warning("refused to forward a message from %r to %r", origin, to)

    limits.replace(CoreCell, "_forward", forward_allowed)


def main() -> None:
    check_coordinator_version()
    module = sys.argv.pop(1)
    limits.limit_connections()
    limits.limit_contents(_TYPES[module])
    if module == _PARENT:
        limits.limit_routes(_parent_admits)
        limits.limit_jobs(ServerProcessJobLauncher, "graphwright.transport.server", _JOB)
        _limit_forwarding()
    else:
        limits.limit_routes(_job_admits)
    runpy.run_module(module, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
