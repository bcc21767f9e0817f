"""A coordinator and one site on loopback. One is under test, and the other sends it what a test asks for."""

import json
import os
import pickle
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

from graphwright.transport import pipes
from graphwright.transport.kits import Kit
from graphwright.transport.lines import KitLines
from graphwright.transport.provisioning import create_consortium

HERE, SECRET, DATUM = Path(__file__).parent, "heron4410", "nvflare.fuel.utils.fobs.datum.Datum"

# The sender runs NVFlare with no limits, which would otherwise hide what the other lets out.
WITHOUT_LIMITS = """
import subprocess

start, limiting = subprocess.Popen.__init__, ("graphwright.transport.client", "graphwright.transport.server")
subprocess.Popen.__init__ = lambda self, words, **rest: start(self, [x for x in words if x not in limiting], **rest)
"""
PROGRAMS = {
    "coordinator": "from graphwright.transport.coordinating import coordinate; coordinate(kit, print)",
    "site": "from graphwright.transport.joining import serve; serve(kit, lambda x: x[::-1], lambda: False, print)",
}
OPEN_KIT = """
import pathlib, sys
from graphwright.transport.kits import Kit

kit = Kit.open(pathlib.Path(sys.argv[1]), sys.argv[2])
"""


def until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return found


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


class Pair:
    """The site answers each message with the same bytes reversed. The tested kit has the settings of format 1."""

    def __init__(self, root, tested, port):
        create_consortium(["a"], f"127.0.0.1:{port}", root / "kits")
        self.site, self.hub = Kit.open(root / "kits/a", "site"), Kit.open(root / "kits/coordinator", "coordinator")
        self.tested, self.sender = (self.site, self.hub) if tested == "site" else (self.hub, self.site)
        stored = HERE / "kit-format-1" / self.tested.path.name
        shutil.copytree(stored / "local", self.tested.path / "local", dirs_exist_ok=True)
        local, messenger = self.sender.path / "local", {"id": "messenger", "path": "messenger.Messenger", "args": {}}
        edit(local / "authorization.json", lambda policy: policy.update(permissions={"lead": "any"}))
        edit(local / "resources.json", lambda resources: resources["components"].append(messenger))
        self.lines, self.scratch, self.received = KitLines(self.hub), root / "scratch.txt", root / "received"
        self.scratch.write_text(SECRET)

    @property
    def parent(self):
        """NVFlare's name for the tested member's parent process."""
        return "a" if self.tested is self.site else "server"

    @property
    def job(self):
        """NVFlare's name for the tested member's job process."""
        return f"{self.parent}.{self.job_folder.name}"

    def start(self, kit):
        script, variables = OPEN_KIT + PROGRAMS[kit.card.role], {}
        if kit is self.sender:
            paths = os.pathsep.join([str(HERE), *filter(None, [os.environ.get("PYTHONPATH")])])
            script, variables = WITHOUT_LIMITS + script, {"PYTHONPATH": paths, "NVFLARE_DATUM_DIR": str(self.received)}
        return subprocess.Popen([sys.executable, "-c", script, kit.path, kit.card.role], env=os.environ | variables)

    def send(self, target, channel, topic, payload, headers=None, streamed=False, seconds=20):
        request = pickle.dumps((target, channel, topic, payload, headers or {}, streamed, seconds))
        return pickle.loads(pipes.call(self.sender.workspace.resolve() / "messenger", request, 60))

    def command(self, topic, body, **headers):
        """Return the parent process's answer to a command that does not ask it to consult its policy."""
        from nvflare.private.admin_defs import Message

        request = Message(topic, body)
        request.set_headers(headers)
        return self.send("a", "admin", "admin", request)[1]

    def name_of_scratch(self):
        """Return what NVFlare decodes as the scratch file, without sending the file."""
        from nvflare.fuel.utils.fobs.decomposer import DATA_CONTENT

        fields = {"datum_id": str(uuid.uuid4()), "datum_type": 3, "dot": 0, "value": str(self.scratch)}
        return {"__fobs_type__": DATUM, "__fobs_data__": {DATA_CONTENT: fields}}

    def has_logged(self, text, times=1):
        return until(lambda: self.tested.log.read_text().count(text) >= times, 20)


@contextmanager
def connected(tested, port):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    with tempfile.TemporaryDirectory() as root, ExitStack() as stopping:  # pytest's folders are too long for a socket
        pair = Pair(Path(root), tested, port)
        stopping.callback(lambda: sys.stderr.write(pair.tested.log.read_text()))  # shown if a test has failed
        for kit in (pair.hub, pair.site):
            stopping.callback(stopping.enter_context(pair.start(kit)).kill)
        until(lambda: pair.lines.is_open("a"))
        (pair.job_folder,) = (path.parent for path in pair.site.workspace.resolve().glob("*/app_a"))
        yield pair
