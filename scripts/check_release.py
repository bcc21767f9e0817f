"""Install Graphwright outside the clone, on the lowest or the newest versions that pyproject.toml allows.

The built wheel and the last commit's git URL each run the demo, without extras, and the wheel's install is read-only.
Then the extras are added, and any tests that are named run against that install.

python scripts/check_release.py lowest [TEST]...
python scripts/check_release.py newest --python python3.15 [TEST]...
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = [x for name, group in PROJECT["optional-dependencies"].items() if name not in ("dev", "docs") for x in group]
TEST_TOOLS = ["hypothesis", "pytest", "scikit-learn"]
UV = [sys.executable, "-m", "uv", "--quiet", "--no-python-downloads"]


def name_of(requirement: str) -> str:
    return re.split(r"[^\w-]", requirement)[0].lower()


class Install:
    """A virtual environment in a folder of its own, where nothing of the clone can be imported."""

    def __init__(self, folder: Path, python: str, lowest: bool) -> None:
        self.folder, self.venv = folder, folder / "venv"
        self.variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        bounds = [*PROJECT["dependencies"], *EXTRAS]
        pins = [bound.split(",")[0].replace(">=", "==") for bound in bounds] if lowest else bounds
        (folder / "pins.txt").write_text("\n".join(pins))
        self.run(*UV, "venv", "--python", python, self.venv)

    def run(self, *command: object, **variables: str) -> None:
        if subprocess.call([*map(str, command)], cwd=self.folder, env=self.variables | variables):
            sys.exit(f"failed: {' '.join(map(str, command))}")

    def add(self, *arguments: object) -> None:
        self.run(*UV, "pip", "install", "--python", self.venv, "--constraint", "pins.txt", *arguments)

    def versions(self) -> dict[str, str]:
        listed = subprocess.check_output(
            [*UV, "pip", "list", "--python", self.venv, "--format", "json"], env=self.variables
        )
        return {package["name"]: package["version"] for package in json.loads(listed)}


def check_demo(install: Install, source: str, out: Path, read_only: bool) -> None:
    # Copied, not linked: making a link read-only would change uv's cache too.
    install.add("--no-deps", "--reinstall", "--link-mode", "copy", source)
    install.add(source)
    if pulled := {name_of(x) for x in [*EXTRAS, *TEST_TOOLS]} & install.versions().keys():
        sys.exit(f"the core install pulled in {sorted(pulled)}, which would hide a missing dependency")

    package = next(install.venv.glob("lib/*/site-packages/graphwright"))
    as_a_user = ["setpriv", "--bounding-set", "-dac_override"] if os.geteuid() == 0 else []  # root could still write
    if read_only:
        install.run("chmod", "-R", "a-w", package)
    # The demo's score depends on the machine's speed. That of a fixed number of trials does not.
    fit = ["fit", out / "data", "--time", "time", "--set", "trials=3", "--split", "0.6/0.2/0.2", "--out", out / "fixed"]
    for arguments in (["demo", "--out", out], fit):
        command = [*as_a_user, install.venv / "bin" / "graphwright", *arguments]
        install.run(*command, XDG_CACHE_HOME=str(install.folder / "cache"))
    install.run("chmod", "-R", "u+w", package)

    result = json.loads((out / "fixed" / "result.json").read_text())
    score, chance = (x["test"][result["metric"]] for x in (result["scores"], result["baselines"]["majority"]))
    if score < 5 * chance:
        sys.exit(f"three trials on the demo's data scored {score:.3f}, where chance is {chance:.3f}")
    trials = [trial for path in out.glob("*/search.json") for trial in json.loads(path.read_text())["trials"]]
    if failures := {trial["status"] for trial in trials if trial["status"].startswith("failed")}:
        sys.exit(f"some trials {sorted(failures)}")


def check(install: Install, tests: list[Path]) -> None:
    install.run(*UV, "build", "--out-dir", "dist", ROOT)
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=ROOT, text=True).strip()
    sources = {"wheel": str(next(install.folder.glob("dist/*.whl"))), "git": f"git+{ROOT.as_uri()}@{commit}"}
    for name, source in sources.items():
        print(f"The demo, from {source}", flush=True)
        check_demo(install, source, install.folder / name, read_only=name == "wheel")

    install.add(*EXTRAS, *TEST_TOOLS)
    versions = install.versions()
    install.run(install.venv / "bin" / "python", "--version")
    print(
        ", ".join(f"{name} {versions[name]}" for name in map(name_of, [*PROJECT["dependencies"], *EXTRAS])), flush=True
    )
    if tests:
        on_loopback = [sys.executable, ROOT / "scripts" / "loopback_only.py", "--if-possible"]  # for Dask's tests
        install.run(*on_loopback, install.venv / "bin" / "pytest", "--quiet", *(test.absolute() for test in tests))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("versions", choices=["lowest", "newest"])
    parser.add_argument("tests", nargs="*", type=Path)
    parser.add_argument("--python", help="by default the lowest that is allowed or, for newest, this one")
    asked = parser.parse_intermixed_args()
    lowest = asked.versions == "lowest"
    python = asked.python or (PROJECT["requires-python"].removeprefix(">=") if lowest else sys.executable)
    with tempfile.TemporaryDirectory() as folder:
        check(Install(Path(folder), python, lowest), asked.tests)
    print(f"The {asked.versions} versions pass.")


if __name__ == "__main__":
    main()
