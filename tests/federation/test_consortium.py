"""A consortium of real processes, on NVFlare. The tests share one coordinator."""

import io
import json
import os
import re
import signal
import socket
import ssl
import subprocess
import sys
import tempfile
import time
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
from builders import QUICK_FEDERATION
from federation.secure_sites import assert_only_masked, inside

from graphwright import FederatedClassifier, Graph, InputError, NodeClassifier
from graphwright.cli import main
from graphwright.federation import messages
from graphwright.federation.remote import RemoteSites
from graphwright.readers.synthetic import payment_network
from graphwright.runtime.packing import unpack
from graphwright.transport import joining
from graphwright.transport.coordinating import admin_session
from graphwright.transport.jobs import write_job
from graphwright.transport.kits import Kit
from graphwright.transport.lines import KitLines
from graphwright.transport.provisioning import create_consortium

pytestmark = [
    pytest.mark.network,
    pytest.mark.skipif(not os.environ.get("GRAPHWRIGHT_LOOPBACK_ONLY"), reason="starts NVFlare; run make test-network"),
]

MARKER, SITES, PORT = "kestrel7731", ("a", "b", "c"), 8002
SETTINGS = QUICK_FEDERATION | {"iterations": 4, "trials": 3}


def until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return found


class Machines:
    """Everything that the coordinator's side writes is under ``hub``, its temporary files and its output too."""

    def __init__(self, root):
        self.hub, self.remote, self.running = root / "hub", root / f"{MARKER} data", {}
        create_consortium(SITES, f"127.0.0.1:{PORT}", self.hub)
        self.kit = Kit.open(self.hub / "coordinator", "coordinator")
        self.lines = KitLines(self.kit)
        for seed, site in enumerate(SITES):
            (self.remote / site / "graph").mkdir(parents=True)
            (self.hub / site).rename(self.remote / site / "kit")
            for name, rows in zip(("nodes.csv", "edges.csv"), payment_network(150 + 50 * seed, seed), strict=True):
                (self.remote / site / "graph" / name).write_text(rows.to_csv(index=False).replace("ACC", MARKER))

    def start(self, name, *arguments):
        home = self.remote if name in SITES else self.hub
        temporary = {} if name in SITES else {"TMPDIR": str(self.hub)}
        with (home / f"{name}.log").open("ab") as log:
            command = [sys.executable, "-m", "graphwright", *map(str, arguments)]
            self.running[name] = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | temporary)

    def coordinate(self):
        self.start("coordinator", "coordinate", self.kit.path)

    def join(self, site, run, *flags):
        home = self.remote / site
        self.start(site, "join", home / "kit", home / "graph", "--out", home / run, "--jobs", 1, *flags)

    def kill(self, name):
        self.running[name].kill()
        self.running[name].wait()

    def await_lines(self):
        until(lambda: all(map(self.lines.is_open, SITES)))

    def family(self, name):
        import psutil

        return psutil.Process(self.running[name].pid).children(recursive=True)

    def hub_files(self):
        files = {}
        for path in self.hub.rglob("*"):
            with suppress(FileNotFoundError):  # NVFlare archives a finished job's folder
                if path.is_file():
                    files[str(path)] = path.read_bytes()
        for path, content in [*files.items()]:
            if content.startswith(b"PK\x03\x04"):
                with zipfile.ZipFile(io.BytesIO(content)) as archive:
                    files |= {f"{path}/{name}": archive.read(name) for name in archive.namelist()}
        return files

    def assert_no_marker(self, run):
        files = self.hub_files()
        assert any(name.endswith("audit.log") for name in files) and str(self.hub / run / "search.json") in files
        assert [name for name, content in files.items() if MARKER in name or MARKER.encode() in content] == []
        assert MARKER in (self.remote / "a" / run / "predictions.csv").read_text()


@pytest.fixture(scope="module")
def machines():
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    with tempfile.TemporaryDirectory() as root:  # pytest's own folders are too long for a socket's path
        machines = Machines(Path(root))
        machines.coordinate()
        yield machines
        for name in machines.running:
            machines.kill(name)
        for log in Path(root).glob("*/*.log"):
            sys.stderr.write(f"--- {log.name}\n{log.read_text()}")  # shown if a test has failed
        until(lambda: not [*machines.hub.glob("graphwright-*")])


def history(model):
    return [{**entry, "seconds": 0} for entry in model._run.search["candidates"]]


def test_a_killed_coordinator_resumes_to_the_results_of_one_process(machines, monkeypatch):
    for site in SITES:
        machines.join(site, "first")
    graphs = {site: Graph.load(str(machines.remote / site / "graph")) for site in SITES}
    FederatedClassifier(seed=5, jobs=1, settings=SETTINGS).fit(graphs, out=machines.remote / "expected")
    expected = FederatedClassifier.load(machines.remote / "expected")
    out, settings = machines.hub / "first", [f"--set={name}={value}" for name, value in SETTINGS.items()]
    command = ["federate", "--kit", machines.kit.path, "--out", out, "--seed", 5, "--min-sites", 3, *settings]

    machines.start("search", *command)
    until(lambda: "search: started" in (machines.remote / "a.log").read_text())
    machines.running["search"].send_signal(signal.SIGSTOP)
    time.sleep(2.1)  # until a checkpoint is due, however fast the machine
    machines.running["search"].send_signal(signal.SIGCONT)
    until(lambda: "iteration 1/study" in unpack((out / "checkpoint.safetensors").read_bytes())["states"])
    nvflare = machines.family("coordinator")
    machines.kill("search")
    machines.kill("coordinator")
    assert not (out / "run.json").exists()
    until(lambda: not any(process.is_running() and process.status() != "zombie" for process in nvflare))

    machines.coordinate()
    machines.await_lines()
    monkeypatch.setattr(sys, "argv", ["graphwright", *map(str, command), "--resume"])
    with pytest.raises(SystemExit) as stop:
        main()
    assert stop.value.code == 0
    found = FederatedClassifier.load(out)
    assert history(found) == history(expected) and len(history(found)) == 3 + 8
    for key in ("scores", "baselines", "chosen", "sites"):
        assert found.result_[key] == expected.result_[key]
    assert found.result_["seconds"]["before_resuming"]
    for site in SITES:
        assert machines.running[site].wait(60) == 0
        folders = machines.remote / site / "first", machines.remote / "expected" / "sites" / site
        assert len({(folder / "predictions.csv").read_bytes() for folder in folders}) == 1
    assert {path.name for path in out.iterdir()} == {"report.html", "result.json", "search.json", "run.json"}
    machines.assert_no_marker("first")


@pytest.fixture(scope="module")
def joined(machines):
    until(lambda: not any(map(machines.lines.is_open, SITES)))
    for site in SITES:
        machines.join(site, "second")
    machines.await_lines()
    return machines


def test_the_coordinator_refuses_code_and_shell_commands_for_itself(joined, tmp_path):
    """A site's own refusals need a coordinator that allows these, and are in test_refusals.py."""
    write_job(tmp_path / "job", {"a": 99})
    (tmp_path / "job" / "coordinator" / "custom").mkdir()
    (tmp_path / "job" / "coordinator" / "custom" / "extra.py").write_text("VALUE = 1\n")
    session = admin_session(joined.kit.workspace.resolve())
    try:
        job = session.submit_job(str(tmp_path / "job"))
        until(lambda: "job_deploy_detail" in session.get_job_meta(job))
        meta = session.get_job_meta(job)
        with pytest.raises(Exception, match=r"(?i)authoriz"):
            session.get_working_directory("server")
    finally:
        session.api.close()
    assert meta["status"] == "FINISHED:FAILED_TO_RUN"
    assert any(x.startswith("server: ") and "BYOC not permitted" in x for x in meta["job_deploy_detail"])


def test_a_kit_from_another_consortium_is_refused(machines, tmp_path):
    create_consortium(["a"], f"127.0.0.1:{PORT}", tmp_path)
    with pytest.raises(InputError, match="another consortium"):
        joining.serve(Kit.open(tmp_path / "a", "site"), bytes, lambda: False, print)

    def is_served(kit):  # with the right authority trusted, so that only the coordinator's own check is left
        context = ssl.create_default_context(cafile=machines.kit.path / "startup" / "rootCA.pem")
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        context.load_cert_chain(kit / "startup" / "client.crt", kit / "startup" / "client.key")
        with (
            suppress(ssl.SSLError, ConnectionError),
            socket.create_connection(("127.0.0.1", PORT), 60) as plain,
            context.wrap_socket(plain, server_hostname="127.0.0.1") as secure,
        ):
            secure.sendall(b"GET / HTTP/1.0\r\n\r\n")
            return secure.recv(4) == b"HTTP"
        return False

    assert is_served(machines.remote / "a" / "kit") and not is_served(tmp_path / "a")


def test_the_search_outlives_a_killed_site_and_a_killed_job(joined):
    machines, done = joined, []

    def progress(step, share):
        if step == "search" and not done:
            done.append("site killed")
            machines.kill("b")
        elif step == "finalists" and len(done) == 1:
            done.append("site restarted, and job killed")
            machines.join("b", "second")
            next(x for x in machines.family("a") if any("worker_process" in word for word in x.cmdline())).kill()
            until(lambda: not machines.lines.is_open("a"))
            machines.await_lines()

    model = FederatedClassifier(seed=5, jobs=1, settings=SETTINGS)
    result = model.fit(
        RemoteSites.of(machines.lines, 2, 10), out=machines.hub / "second", progress=progress, log=print
    ).result_
    missed = {entry["job"]: entry["rounds"] for entry in result["consortium"]["missed"] if entry["site"] == "b"}
    assert len(done) == 2 and missed["candidate 7"] == [0, 1, 2]
    assert result["consortium"]["without_model"] == [] and result["sites"]["b"]["scores"]["test"]
    assert [machines.running[site].wait(60) for site in SITES] == [0, 0, 0]
    graph = Graph.load(str(machines.remote / "b" / "graph"))
    assert len(NodeClassifier.load(machines.remote / "b" / "second").predict(graph)) == 200
    assert json.loads((machines.remote / "b" / "second" / "result.json").read_text())["refitted"]
    machines.assert_no_marker("second")
    assert re.findall("refused (?:a|to) .*", machines.kit.log.read_text()) == []  # recovery needs nothing unlisted


class Recorded(KitLines):
    """The coordinator's lines, with all that they bring."""

    def __init__(self, kit, before=lambda site, request: None):
        super().__init__(kit)
        self.received, self._before = [], before

    def call(self, site, request, seconds):
        self._before(site, messages.decode(request))
        reply = super().call(site, request, seconds)
        self.received.append((site, reply))
        return reply


def test_secure_and_private_runs_bring_the_coordinator_only_masked_sums(machines):
    def join_all(run, *flags):
        for site in SITES:
            machines.join(site, run, *flags)

    def kill_once(site, request):
        if site == "b" and getattr(inside(request), "round", 0) == 7 and not killed:
            killed.append(len(json.loads((machines.remote / "b" / "kit" / "ledger.json").read_text())["charges"]))
            machines.kill("b")
            machines.join("b", "private", "--epsilon", 8)

    join_all("secure", "--secure")
    graphs = {site: Graph.load(str(machines.remote / site / "graph")) for site in SITES}
    model, lines = FederatedClassifier(seed=5, jobs=1, settings=SETTINGS, secure=True), Recorded(machines.kit)
    expected = model.fit(graphs, log=print).result_
    result = model.fit(RemoteSites.of(lines, None, 60), out=machines.hub / "secure", log=print).result_
    assert result["scores"] == expected["scores"] and result["privacy"]["groups"] == [list(SITES)]
    assert_only_masked(lines.received)
    assert [machines.running[site].wait(60) for site in SITES] == [0, 0, 0]
    machines.assert_no_marker("secure")

    join_all("private", "--epsilon", 8)
    killed, lines = [], Recorded(machines.kit, kill_once)
    model = FederatedClassifier(jobs=1, settings={"local_trials": 2}, epsilon=8)
    model.fit(RemoteSites.of(lines, None, 60), out=machines.hub / "private", log=print)
    assert_only_masked(lines.received)
    assert [machines.running[site].wait(60) for site in SITES] == [0, 0, 0]
    privacy = NodeClassifier.load(machines.remote / "b" / "private").result_["privacy"]
    assert killed[0] > 7 and 7.9 < privacy["spent"] == privacy["spent_in_all_runs"] <= 8
