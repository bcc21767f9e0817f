"""Install Graphwright outside the clone, as a user would, and check that it works.

python scripts/check_install.py wheel   # from a built wheel: the demo, in a read-only install
python scripts/check_install.py git     # the same, from the clone's last commit by its git URL
python scripts/check_install.py lowest  # the tests, on the lowest versions that pyproject.toml allows
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def run(*command: object, folder: Path) -> None:
    subprocess.run([*map(str, command)], cwd=folder, check=True, env=os.environ | {"XDG_CACHE_HOME": str(folder)})


def demo_read_only(folder: Path, programs: Path) -> None:
    listed = subprocess.check_output([programs / "pip", "list", "--format", "json"])
    extras = {re.split(r"\W", x)[0] for group in PROJECT["optional-dependencies"].values() for x in group}
    if pulled := extras.intersection(package["name"].lower() for package in json.loads(listed)) - {"graphwright"}:
        sys.exit(f"the core install pulled extras: {sorted(pulled)}")
    run("chmod", "-R", "a-w", programs.parent, folder=folder)
    as_a_user = ["setpriv", "--bounding-set", "-dac_override"] if os.geteuid() == 0 else []  # root could still write
    for arguments in (["--version"], ["demo", "--out", "demo"]):
        run(*as_a_user, programs / "graphwright", *arguments, folder=folder)
    if not (folder / "demo" / "run" / "report.html").exists() or any(programs.parent.rglob("*.nbi")):
        sys.exit("the demo wrote no report, or wrote its kernels into the install")


def check(way: str, folder: Path) -> None:
    venv.create(folder / "venv", with_pip=True)
    programs = folder / "venv" / "bin"
    install = [programs / "pip", "install", "--quiet"]
    if way == "lowest":
        pins = [requirement.split(",")[0].replace(">=", "==") for requirement in PROJECT["dependencies"]]
        run(*install, *pins, f"{ROOT}[dev]", folder=folder)
        run(programs / "pytest", "--quiet", ROOT / "tests", *sys.argv[2:], folder=folder)
        return
    run(*install, "--constraint", ROOT / "constraints.txt", "torch", folder=folder)
    if way == "wheel":
        run(programs / "pip", "wheel", "--quiet", "--no-deps", ROOT, folder=folder)
    run(*install, *(folder.glob("*.whl") if way == "wheel" else [f"git+{ROOT.as_uri()}"]), folder=folder)
    demo_read_only(folder, programs)


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in ("wheel", "git", "lowest"):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as temporary:
        check(sys.argv[1], Path(temporary))
