"""The commands that a site's parent process takes: those that start and end the one job there is."""

import io
import json
import re
import zipfile
from typing import Any

from nvflare.apis.job_def import JobMetaKey
from nvflare.lighter.tool_consts import NVFLARE_SIG_FILE, NVFLARE_SUBMITTER_CRT_FILE
from nvflare.private.admin_defs import Message, error_reply
from nvflare.private.defs import ERROR_MSG_PREFIX, RequestHeader
from nvflare.private.fed.client.admin import RequestProcessor
from nvflare.private.fed.client.scheduler_cmds import CancelResourceProcessor, CheckResourceProcessor, StartJobProcessor
from nvflare.private.fed.client.training_cmds import AbortAppProcessor, DeployProcessor, NotifyJobStatusProcessor

from graphwright.transport.jobs import SITE_CONFIG, SITE_CONFIG_FILE

_JOB_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")  # it goes into paths and a command line
_SIGNATURES = {
    f"{folder}{name}" for folder in ("", "config/") for name in (NVFLARE_SIG_FILE, NVFLARE_SUBMITTER_CRT_FILE)
}
_ENTRIES = {"config/", SITE_CONFIG_FILE, *_SIGNATURES}
_MOST_BYTES = 2**16  # of a job, unpacked
_REFUSAL = f"{ERROR_MSG_PREFIX}: this site runs Graphwright's relay and no other job"


def allowed() -> list[RequestProcessor]:
    return [
        CheckResourceProcessor(),
        CancelResourceProcessor(),
        DeployRelay(),
        StartRelay(),
        NotifyJobStatusProcessor(),
        AbortAppProcessor(),
    ]


class DeployRelay(DeployProcessor):
    """Takes a job only if it is the one that `write_job` writes. NVFlare's own checks follow."""

    def process(self, req: Message, app_ctx: Any) -> Message:
        if not _has_job_id(req) or not _is_relay(req.body):
            return error_reply(_REFUSAL)
        _describe_job(req, app_ctx.get_client_name())
        return super().process(req, app_ctx)


class StartRelay(StartJobProcessor):
    """Starts a job that `DeployRelay` took."""

    def process(self, req: Message, app_ctx: Any) -> Message:
        if not _has_job_id(req):
            return error_reply(_REFUSAL)
        _describe_job(req, app_ctx.get_client_name())
        return super().process(req, app_ctx)


def _has_job_id(request: Message) -> bool:
    job = request.get_header(RequestHeader.JOB_ID)
    return isinstance(job, str) and _JOB_ID.fullmatch(job) is not None


def _is_relay(archive: bytes) -> bool:
    try:
        with zipfile.ZipFile(io.BytesIO(archive)) as files:
            names, size = files.namelist(), sum(entry.file_size for entry in files.infolist())
            if not set(names) <= _ENTRIES or len(set(names)) < len(names) or size > _MOST_BYTES:
                return False
            return json.loads(files.read(SITE_CONFIG_FILE)) == SITE_CONFIG
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError):
        return False


def _describe_job(request: Message, site: str) -> None:
    """Put the site's description of the job in place of the sender's, which steers how its process is launched."""
    meta = {
        JobMetaKey.JOB_ID.value: request.get_header(RequestHeader.JOB_ID),
        JobMetaKey.JOB_CLIENTS.value: [{"name": site}],
    }
    request.set_headers({RequestHeader.JOB_META: meta, RequestHeader.APP_NAME: "site"})
