"""Runs one of NVFlare's two processes at a site, the parent or a job's, with nothing open but what a relay needs.

python -m graphwright.transport.client MODULE ARGUMENT...

NVFlare's client trusts its server. It asks the site's policy only when a request says so.
"""

import runpy
import sys

from nvflare.apis.fl_constant import AdminCommandNames, ReservedTopic
from nvflare.app_common.job_launcher.client_process_launcher import ClientProcessJobLauncher
from nvflare.fuel.f3.cellnet.defs import CellChannel
from nvflare.private.defs import TrainingTopic
from nvflare.private.fed.client.client_req_processors import ClientRequestProcessors

from graphwright.transport import check_site_version, handlers, limits
from graphwright.transport.relays import MESSAGE, PING

_PARENT = "nvflare.private.fed.app.client.client_train"
_JOB = "nvflare.private.fed.app.client.worker_process"

# The channels and topics that each process serves.
_ROUTES = {
    _PARENT: {
        (CellChannel.CLIENT_MAIN, "admin"),  # goes on to one of `handlers.allowed`
        (CellChannel.CLIENT_MAIN, TrainingTopic.NOTIFY_JOB_STATUS),  # likewise
        limits.BYE,
    },
    _JOB: {
        (CellChannel.AUX_COMMUNICATION, MESSAGE),
        (CellChannel.AUX_COMMUNICATION, PING),
        (CellChannel.AUX_COMMUNICATION, ReservedTopic.END_RUN),
        (CellChannel.CLIENT_COMMAND, AdminCommandNames.ABORT),
        limits.BYE,
        *limits.STREAMING,
    },
}


def main() -> None:
    check_site_version()
    module = sys.argv.pop(1)
    routes = _ROUTES[module]
    # A passing request is checked where it arrives.
    limits.limit_routes(lambda request, passing: passing or limits.is_on(request, routes))
    limits.limit_connections()
    limits.limit_contents(limits.TYPES)
    limits.limit_jobs(ClientProcessJobLauncher, "graphwright.transport.client", _JOB)
    limits.replace(ClientRequestProcessors, "request_processors", handlers.allowed())
    runpy.run_module(module, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
