"""Results files: what was measured, with the versions and the hardware."""

import json
import os
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

from graphwright.files import write_atomically

FOLDER = Path(__file__).parent / "results"


def environment() -> dict[str, Any]:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    processor = next(
        (line.split(":")[1].strip() for line in lines if line.startswith("model name")), platform.machine()
    )
    packages = {name: version(name) for name in ("graphwright", "torch", "torch-geometric", "numba")}
    return {"processor": processor, "cores": os.cpu_count(), "python": platform.python_version(), **packages}


def read(name: str) -> dict[str, Any]:
    path = FOLDER / f"{name}.json"
    return json.loads(path.read_text())["results"] if path.exists() else {}


def add(name: str, key: str, result: Any) -> None:
    """Store one result. A script that skips the keys it finds can be stopped and started again."""
    results = dict(sorted((read(name) | {key: result}).items()))
    lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in results.items())
    text = f'{{\n "environment": {json.dumps(environment())},\n "results": {{\n{lines}\n }}\n}}\n'
    write_atomically(FOLDER / f"{name}.json", text.encode())
