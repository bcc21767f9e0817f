"""NVFlare's settings in a kit. No member depends on them to refuse another: see `limits.py`."""

from typing import Any

from graphwright.transport.kits import Role
from graphwright.transport.pipes import MOST_BYTES, WORKSPACE

# Kits that were handed out name these classes, so they cannot move.
RELAYS = {
    "coordinator": "graphwright.transport.relays.CoordinatorRelay",
    "site": "graphwright.transport.relays.SiteRelay",
}
_ROLES = ("project_admin", "org_admin", "lead", "member")
_RIGHTS = (
    "submit_job",
    "clone_job",
    "manage_job",
    "download_job",
    "view",
    "operate",
    "shell_commands",
    "byoc",
    "server-predeployed-flwr",
)
_ENVELOPE = 2**20  # room for NVFlare's headers
_LOG = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(name)s %(levelname)s %(message)s"}},
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "loggers": {"root": {"level": "WARNING", "handlers": ["console"]}},
}


def local_files(role: Role) -> dict[str, Any]:
    """Return the files of a kit's ``local`` folder."""
    permissions = {name: dict.fromkeys(_RIGHTS, "none") for name in _ROLES}
    permissions["lead"]["submit_job"] = "any"
    if role == "coordinator":
        permissions["lead"]["view"] = "any"
    resources = {
        "format_version": 2,
        "class_list_enforcement_mode": "enforce",
        "class_allow_list": [RELAYS[role]],
        "allow_log_streaming": False,
    }
    return {
        "authorization.json": {"format_version": "1.0", "permissions": permissions},
        "resources.json": resources | (_server() if role == "coordinator" else _client()),
        "comm_config.json": {
            "allow_adhoc_conns": False,
            "max_message_size": MOST_BYTES + _ENVELOPE,
            "streaming_max_blob_size": MOST_BYTES + _ENVELOPE,
            # The unencrypted port for a machine's own job processes is otherwise open on every interface.
            "internal": {"scheme": "tcp", "resources": {"host": "127.0.0.1"}},
        },
        "log_config.json": _LOG,
    }


def _component(name: str, path: str, **arguments: Any) -> dict[str, Any]:
    return {"id": name, "path": f"nvflare.{path}", "args": arguments}


def _client() -> dict[str, Any]:
    manager = "app_common.resource_managers.list_resource_manager.ListResourceManager"
    return {
        # A heartbeat that is lost while the coordinator restarts holds up the next one for this long.
        "client": {"retry_timeout": 30, "maint_msg_timeout": 5.0},
        "components": [
            _component("resource_manager", manager, resources={}, expiration_period=300),
            _component("process_launcher", "app_common.job_launcher.client_process_launcher.ClientProcessJobLauncher"),
        ],
    }


def _server() -> dict[str, Any]:
    # The variable is filled in at each start. Left alone, NVFlare stores jobs and snapshots in a shared folder.
    here, storage = f"${WORKSPACE}", "app_common.storages.filesystem_storage.FilesystemStorage"
    snapshots = {"path": f"nvflare.{storage}", "args": {"root_dir": f"{here}/snapshots", "uri_root": "/"}}
    return {
        "servers": [{"admin_storage": "transfer", "max_num_clients": 100, "heart_beat_timeout": 600}],
        "snapshot_persistor": {
            "path": "nvflare.app_common.state_persistors.storage_state_persistor.StorageStatePersistor",
            "args": {"uri_root": "/", "storage": snapshots},
        },
        "components": [
            # A job whose site has died keeps its place for a quarter of an hour. One that cannot start is replaced.
            _component(
                "job_scheduler",
                "app_common.job_schedulers.job_scheduler.DefaultJobScheduler",
                max_jobs=1000,
                max_schedule_count=1,
            ),
            _component(
                "job_manager",
                "apis.impl.job_def_manager.SimpleJobDefManager",
                uri_root=f"{here}/jobs",
                job_store_id="job_store",
            ),
            _component("job_store", storage),
            _component("process_launcher", "app_common.job_launcher.server_process_launcher.ServerProcessJobLauncher"),
        ],
    }
