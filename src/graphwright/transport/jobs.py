"""The job that opens lines to some sites. It is written by hand, because NVFlare's exporter ships modules as code."""

import json
from collections.abc import Mapping
from pathlib import Path

from graphwright.transport.policy import RELAYS

_IDLE = 30  # seconds between a site's polls for tasks, of which there are none

# A site refuses any job but this one, so a change here would part coordinators from sites of other versions.
SITE_CONFIG_FILE = "config/config_fed_client.json"
SITE_CONFIG = {
    "format_version": 2,
    "executors": [{"tasks": ["none"], "executor": {"path": RELAYS["site"], "args": {}}}],
}


def write_job(folder: Path, sites: Mapping[str, int]) -> None:
    """Write three JSON files. ``sites`` gives each site's number in the consortium."""
    arguments = {"sites": [*sites], "numbers": [*sites.values()]}
    files = {
        "meta.json": {
            "name": "graphwright",
            "deploy_map": {"coordinator": ["server"], "site": [*sites]},
            "min_clients": 1,
        },
        "coordinator/config/config_fed_server.json": {
            "format_version": 2,
            "server": {"task_request_interval": _IDLE},
            "workflows": [{"id": "relay", "path": RELAYS["coordinator"], "args": arguments}],
        },
        f"site/{SITE_CONFIG_FILE}": SITE_CONFIG,
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(content))
