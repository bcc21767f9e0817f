"""Time what a first ``graphwright fit`` in a fresh install spends on imports and on compiling, on one core.

    python -m benchmarks.cold_start [--graph cora] [--time-limit 60]

It is timed twice: with no compiled kernels, as after ``pip install .``, and after ``graphwright warm-up``.
"""

import argparse
import compileall
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import results

# Runs the command line with a clock on Python's importer and on numba's compiler, which also loads cached kernels.
# What one of them starts in the other counts as the first one's.
_TIMED = """
import atexit, importlib._bootstrap as importer, json, sys, threading, time

report, seconds, busy = sys.argv.pop(1), dict.fromkeys(["imports", "compiling", "both_cpu"], 0.0), threading.local()

def timed(function, account):
    def wrapper(*arguments):
        if getattr(busy, "now", False):
            return function(*arguments)
        busy.now, wall, cpu = True, time.perf_counter(), time.thread_time()
        try:
            return function(*arguments)
        finally:
            busy.now = False
            seconds[account] += time.perf_counter() - wall
            seconds["both_cpu"] += time.thread_time() - cpu
    return wrapper

def find_and_load(name, *arguments, plain=importer._find_and_load):
    is_new, module = name not in sys.modules, plain(name, *arguments)
    if is_new and name == "numba":
        for kind in (module.core.dispatcher.Dispatcher, importer._gcd_import("numba.core.ccallback").CFunc):
            kind.compile = timed(kind.compile, "compiling")
    return module

importer._find_and_load = timed(find_and_load, "imports")
atexit.register(lambda: open(report, "w").write(json.dumps(seconds)))
from graphwright.cli import main
main()
"""


def first_fit(graph: str, limit: int, warmed: bool) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copytree(Path(__file__).parents[1] / "src", folder / "src", ignore=shutil.ignore_patterns("__pycache__"))
        compileall.compile_dir(folder / "src", quiet=1)  # as pip does
        environment = os.environ | {"PYTHONPATH": str(folder / "src"), "NUMBA_CACHE_DIR": str(folder / "kernels")}

        def command(*arguments: object) -> dict[str, float]:
            line = [sys.executable, "-P", "-c", _TIMED, *map(str, (folder / "seconds.json", *arguments))]
            subprocess.run(line, env=environment, check=True, stdout=subprocess.DEVNULL)
            return json.loads((folder / "seconds.json").read_text())

        result = {"warm_up_compiling": command("warm-up")["compiling"]} if warmed else {}
        result |= command("fit", graph, "--out", folder / "run", "--time-limit", limit, "--jobs", 1)
    share = (result["imports"] + result["compiling"]) / limit
    return {key: round(value, 2) for key, value in (result | {"time_limit": limit, "share": share}).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graph", default="cora")
    parser.add_argument("--time-limit", type=int, default=60)
    arguments = parser.parse_args()
    for name, warmed in {"fresh": False, "warmed": True}.items():
        result = first_fit(arguments.graph, arguments.time_limit, warmed)
        print(name, result)
        results.add("cold_start", f"{arguments.graph} {name}", result)


if __name__ == "__main__":
    main()
