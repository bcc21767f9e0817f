"""Kits, jobs and the commands' refusals, with no NVFlare process."""

import json
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest

from graphwright import InputError
from graphwright.cli import main
from graphwright.transport import pipes
from graphwright.transport.coordinating import Keeper
from graphwright.transport.jobs import write_job
from graphwright.transport.kits import Kit
from graphwright.transport.provisioning import create_consortium


@pytest.fixture
def stored(tmp_path):
    """Kits that every later version must open: never write them anew. They are stored without keys or certificates."""
    kits = shutil.copytree(Path(__file__).parent / "kit-format-1", tmp_path / "kits")
    for folder, side in [("a", "client"), ("coordinator", "server"), ("coordinator/admin", "client")]:
        for name in (f"{side}.crt", f"{side}.key", "rootCA.pem"):
            (kits / folder / "startup" / name).touch()
    return kits


def local(kit, name):
    return json.loads((kit / "local" / f"{name}.json").read_text())


def test_kits_of_format_1_open_and_allow_todays_job(stored, tmp_path):
    site, hub = Kit.open(stored / "a", "site"), Kit.open(stored / "coordinator", "coordinator")
    assert (site.card.name, site.address, hub.card.sites) == ("a", "hub.example.org:8002", ("a", "b"))
    write_job(tmp_path / "job", {"a": 0})
    files = {path.name: json.loads(path.read_text()) for path in (tmp_path / "job").rglob("*") if path.is_file()}
    assert files.keys() == {"meta.json", "config_fed_server.json", "config_fed_client.json"}
    named = files["config_fed_client.json"]["executors"][0]["executor"], files["config_fed_server.json"]["workflows"][0]
    for kit, component in zip((site, hub), named, strict=True):
        assert local(kit.path, "resources")["class_allow_list"] == [component["path"]]


def test_a_sites_kit_allows_one_class_and_holds_no_other_members_key(tmp_path):
    pytest.importorskip("nvflare")
    create_consortium(["a", "b"], "hub.example.org:8002", tmp_path)
    kit = Kit.open(tmp_path / "a", "site").path
    rights = local(kit, "authorization")["permissions"]
    assert rights.keys() == {"project_admin", "org_admin", "lead", "member"}
    assert all(own["byoc"] == own["shell_commands"] == "none" for own in rights.values())
    assert [(role, x) for role, own in rights.items() for x in own if own[x] != "none"] == [("lead", "submit_job")]
    resources = local(kit, "resources")
    assert resources["allow_log_streaming"] is False and resources["class_list_enforcement_mode"] == "enforce"
    ((module, name),) = (path.rsplit(".", 1) for path in resources["class_allow_list"])
    assert module.startswith("graphwright.") and hasattr(import_module(module), name)
    keys = [path for path in tmp_path.rglob("*") if path.is_file() and b"PRIVATE KEY" in path.read_bytes()]
    assert sorted(path.relative_to(tmp_path).parts[0] for path in keys) == ["a", "b", "coordinator", "coordinator"]
    assert not any(path.stat().st_mode & 0o077 for path in [*keys, *tmp_path.glob("[!.]*")])
    assert (tmp_path / ".gitignore").read_text().endswith("\n*\n")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("kit.json", None, "not a kit"),
        ("kit.json", "{", "damaged"),
        ("kit.json", '{"format": 99}', "newer Graphwright"),
        ("local/authorization.json", None, "authorization.json is missing"),
    ],
)
def test_a_damaged_or_newer_kit_gets_a_clear_error(name, content, cause, stored):
    (stored / "a" / name).unlink() if content is None else (stored / "a" / name).write_text(content)
    with pytest.raises(InputError, match=cause):
        Kit.open(stored / "a", "site")


@pytest.mark.parametrize(
    ("line", "installed", "cause"),
    [
        ("consortium a b --address hub --out new", True, "not a host and a port"),
        ("consortium a A --address hub:1 --out new", True, "is taken"),
        ("consortium a/b --address hub:1 --out new", True, "cannot name a site"),
        ("consortium a b --address hub:1 --out a", True, "not empty"),
        ("consortium a b --address hub:1 --out new", False, 'pip install ".[nvflare]"'),
        ("coordinate a", True, "is the kit of a site"),
        ("join coordinator graph --out new", True, "is the kit of a coordinator"),
        ("join a graph --out new", False, 'pip install ".[nvflare]"'),
        ("federate graph --kit coordinator --out new", True, "its own graph"),
        ("federate --kit coordinator --undirected --out new", True, "its own graph"),
        ("federate --kit coordinator --time paid --out new", True, "its own graph"),
        ("federate --kit coordinator --label-delay 30d --out new", True, "its own graph"),
        ("federate graph --min-sites 2 --out new", True, "Pass --kit"),
        ("federate --kit coordinator --min-sites 3 --out new", True, "from 1 to 2"),
        ("federate --kit coordinator --site-timeout 0 --out new", True, "number of seconds"),
        ("federate --kit coordinator --out new", True, "graphwright coordinate"),
    ],
)
def test_wrong_commands_are_refused(line, installed, cause, stored, monkeypatch, capsys):
    monkeypatch.chdir(stored)
    monkeypatch.setattr("graphwright.transport.find_spec", lambda name: installed or None)
    monkeypatch.setattr(sys, "argv", ["graphwright", *line.split()])
    with pytest.raises(SystemExit) as stop:
        main()
    assert stop.value.code == 2 and cause in capsys.readouterr().err
    assert not [*stored.glob("new/*")]


@pytest.mark.parametrize(
    "line",
    [
        "consortium a b --address hub:1 --out new",
        "coordinate coordinator",
        "join a graph --out new",
        "federate --kit coordinator --out new",
    ],
)
def test_a_consortiums_commands_are_refused_on_windows(line, stored, monkeypatch, capsys):
    monkeypatch.chdir(stored)
    monkeypatch.setattr("graphwright.transport.sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(sys, "argv", ["graphwright", *line.split()])
    with pytest.raises(SystemExit) as stop:
        main()
    assert stop.value.code == 2 and "does not run on Windows" in capsys.readouterr().err
    assert not [*stored.glob("new/*")]


# Only Graphwright's own imports are denied: the libraries see that this is not Windows, and need their Unix parts.
WITHOUT_UNIX = """
import builtins, importlib, psutil, socket

UNIX, stock = {"fcntl", "grp", "pty", "pwd", "resource", "termios"}, builtins.__import__

def import_as_on_windows(name, globals=None, *rest, **keywords):
    if name in UNIX and (globals or {}).get("__name__", "").startswith("graphwright"):
        raise ModuleNotFoundError(name)
    return stock(name, globals, *rest, **keywords)

builtins.__import__ = import_as_on_windows
del socket.AF_UNIX
for module in ("cli", "federated", "runs.site_client", "transport.coordinating", "transport.joining"):
    importlib.import_module(f"graphwright.{module}")
"""


def test_the_commands_and_estimators_import_without_unix():
    ended = subprocess.run([sys.executable, "-c", WITHOUT_UNIX], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr


@pytest.mark.parametrize("line", ["join a graph --out new", "coordinate coordinator"])
def test_no_member_starts_with_another_nvflare(line, stored, monkeypatch, capsys):
    monkeypatch.chdir(stored)
    monkeypatch.setattr("graphwright.transport.find_spec", lambda name: True)
    monkeypatch.setattr("graphwright.transport.version", lambda name: "2.9.1")
    monkeypatch.setattr(sys, "argv", ["graphwright", *line.split()])
    with pytest.raises(SystemExit) as stop:
        main()
    assert stop.value.code == 2 and 'pip install "nvflare==2.9.0"' in capsys.readouterr().err


@pytest.mark.parametrize(
    ("side", "module", "change", "cause"),
    [
        ("client", "client_train", "graphwright.transport.version = lambda name: '3.0.0'", "with nvflare 3.0.0"),
        ("client", "client_train", "del side.limits.CoreCell._add_adhoc_connector", "cannot be protected"),
        ("server", "server_train", "graphwright.transport.version = lambda name: '3.0.0'", "with nvflare 3.0.0"),
        ("server", "server_train", "del side.limits.CoreCell._forward", "cannot be protected"),
        ("server", "runner_process", "del side.limits.lobs.get_datum_dir", "cannot be protected"),
    ],
)
def test_nvflare_does_not_start_without_its_limits(side, module, change, cause):
    pytest.importorskip("nvflare")
    script = f"import graphwright.transport.{side} as side, graphwright; {change}; side.main()"
    command = [sys.executable, "-c", script, f"nvflare.private.fed.app.{side}.{module}", "--help"]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 1 and cause in ended.stderr and not ended.stdout


def test_the_sites_job_is_the_one_that_sites_of_every_version_take(tmp_path):
    write_job(tmp_path, {"a": 0})
    relay = {"path": "graphwright.transport.relays.SiteRelay", "args": {}}
    expected = {"format_version": 2, "executors": [{"tasks": ["none"], "executor": relay}]}
    assert json.loads((tmp_path / "site/config/config_fed_client.json").read_text()) == expected


def test_a_kit_serves_one_command_of_a_kind_at_a_time(stored):
    kit = Kit.open(stored / "a", "site")
    with kit.held_by("join"), pytest.raises(InputError, match="already running"), kit.held_by("join"):
        pass
    assert not kit.is_held_by("join")


class FakeServer:
    def __init__(self):
        self.heard, self.jobs, self.status = {}, [], "RUNNING"

    def get_system_info(self):
        return SimpleNamespace(
            client_info=[SimpleNamespace(name=k, last_connect_time=x) for k, x in self.heard.items()]
        )

    def submit_job(self, folder):
        self.jobs.append(json.loads(Path(folder, "meta.json").read_text())["deploy_map"]["site"])
        return "job"

    def get_job_meta(self, job):
        return {"status": self.status}


def test_a_job_is_submitted_for_those_sites_that_are_alive_and_have_no_line(tmp_path, monkeypatch):
    server, connected, told = FakeServer(), set(), []
    monkeypatch.setattr(pipes, "is_open", lambda pipe: "ab"[int(pipe.name[-1])] in connected)
    keeper = Keeper(("a", "b"), tmp_path, told.append)

    def submitted(now, **heartbeats):
        server.heard |= heartbeats
        server.jobs.clear()
        keeper.look(server, now)
        return server.jobs

    assert submitted(100, a=100) == [] and submitted(101, b=101) == [["a", "b"]]
    connected |= {"a", "b"}
    assert submitted(105, a=105, b=105) == []
    connected.remove("b")
    assert submitted(106) == submitted(109, a=109) == []  # b is dead, and the server still lists it
    assert submitted(120, b=120) == [["b"]]
    server.status = "FINISHED:FAILED_TO_RUN"
    assert submitted(121, b=121) == submitted(124, b=124) == [] and "b could not be connected" in told[-1]
    assert submitted(127, b=127) == [["b"]]
