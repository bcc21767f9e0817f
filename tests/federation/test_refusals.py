"""What a site refuses by itself. Its kit has the settings of format 1, and its coordinator allows everything."""

import io
import json
import os
import socket
import uuid
import zipfile

import pytest
from federation.pairs import DATUM, connected, until

from graphwright.transport.coordinating import admin_session
from graphwright.transport.jobs import write_job

pytestmark = [
    pytest.mark.network,
    pytest.mark.skipif(not os.environ.get("GRAPHWRIGHT_LOOPBACK_ONLY"), reason="starts NVFlare; run make test-network"),
]

REFUSAL = "runs Graphwright's relay and no other job"
CONFIG = "config/config_fed_client.json"


@pytest.fixture(scope="module")
def pair():
    with connected("site", 8003) as pair:
        yield pair


def test_a_large_message_passes_and_nothing_of_an_honest_coordinators_is_refused(pair):
    message = os.urandom(11 * 2**20)  # NVFlare sends a value of 10 MiB apart from the rest
    assert pair.lines.call("a", message, 120) == message[::-1]
    assert "refused" not in pair.site.log.read_text()


@pytest.mark.parametrize("program", ["cat", "grep heron"])
def test_a_shell_command_is_refused_though_it_asks_for_no_check(program, pair):
    assert pair.command("sys.shell", f"{program} {pair.scratch}") == "invalid_request"


def test_a_message_cannot_name_a_file_to_be_sent_back(pair):
    from nvflare.apis.shareable import Shareable

    ping = Shareable()
    ping.add_cookie("plain", "text")
    assert pair.send(pair.job, "aux_communication", "graphwright.ping", ping)[0] == "ok"
    ping.add_cookie("file", pair.name_of_scratch())
    pair.send(pair.job, "aux_communication", "graphwright.ping", ping, seconds=3)
    assert [path.read_text() for path in pair.received.glob("*")] == []
    assert pair.has_logged(f"refused a message that holds a '{DATUM}'")


def test_a_message_cannot_bring_a_file(pair):
    from nvflare.fuel.utils.fobs.datum import Datum

    assert pair.send("a", "admin", "admin", {"file": Datum.file_datum(str(pair.scratch))}, seconds=3)[0] == "timeout"
    assert pair.has_logged("refused a message with a file to store")


def test_a_message_cannot_make_the_site_connect_elsewhere(pair):
    from nvflare.fuel.f3.cellnet.core_cell import MessageHeaderKey
    from nvflare.private.admin_defs import Message

    with socket.create_server(("127.0.0.1", 0)) as elsewhere:
        headers = {MessageHeaderKey.CONN_URL: f"stcp://127.0.0.1:{elsewhere.getsockname()[1]}"}
        assert pair.send(pair.job, "aux_communication", "graphwright.ping", Message("", ""), headers)[0] == "ok"
        elsewhere.settimeout(3)
        with pytest.raises(TimeoutError):
            elsewhere.accept()


@pytest.mark.parametrize(
    ("process", "channel", "topic"),
    [
        ("parent", "_net_manager", "comm_config"),
        ("parent", "cellnet.channel", "bulk"),
        ("parent", "credential_manager", "key_exchange"),
        ("parent", "server_command", "get_task"),
        ("parent", "aux_communication", "graphwright.ping"),
        ("parent", "sm__STREAM", "sm__DATA"),
        ("job", "_net_manager", "process_info"),
        ("job", "client_command", "configure_job_log"),
        ("job", "client_command", "show_errors"),
        ("job", "aux_communication", "__do_task__"),
        ("job", "aux_communication", "fed.event"),
    ],
)
def test_other_channels_and_topics_are_refused(process, channel, topic, pair):
    code, _ = pair.send("a" if process == "parent" else pair.job, channel, topic, {}, seconds=2)
    assert code != "ok" and pair.has_logged(f"refused a request on channel '{channel}' with topic '{topic}'")


def test_a_refused_request_cannot_arrive_in_pieces(pair):
    from nvflare.apis.shareable import Shareable

    assert pair.send(pair.job, "aux_communication", "graphwright.ping", Shareable(), streamed=True)[0] == "ok"
    assert pair.send(pair.job, "aux_communication", "other", Shareable(), streamed=True, seconds=2)[0] != "ok"
    assert pair.has_logged("refused a request on channel 'aux_communication' with topic 'other'")


def test_a_job_that_carries_code_is_refused(pair, tmp_path):
    write_job(tmp_path / "job", {"a": 99})
    (tmp_path / "job" / "site" / "custom").mkdir()
    (tmp_path / "job" / "site" / "custom" / "extra.py").write_text("VALUE = 1\n")
    session = admin_session(pair.hub.workspace.resolve())
    try:
        job = session.submit_job(str(tmp_path / "job"))
        until(lambda: session.get_job_meta(job)["status"].startswith("FINISHED"))
        details = session.get_job_meta(job)["job_deploy_detail"]
    finally:
        session.api.close()
    assert "server: OK" in details and any(x.startswith("a: ") and REFUSAL in x for x in details)
    assert not [*pair.site.workspace.resolve().rglob("extra.py")]


@pytest.mark.parametrize(
    ("job", "name", "change", "answer"),
    [
        (None, None, {}, "unsigned job rejected"),  # the relay's own job goes on to NVFlare's checks
        (None, None, {"components": [{"id": "x", "path": "collections.Counter"}]}, REFUSAL),
        (None, ".__nvfl_sig.json", {}, REFUSAL),
        (None, "config/extra.py", {}, REFUSAL),
        (None, "config/config_fed_client.conf", {}, REFUSAL),
        ("startup", None, {}, REFUSAL),
        (f"{uuid.UUID(int=0)} --set x=1", None, {}, REFUSAL),
    ],
    ids=["relay", "class", "large", "code", "other settings", "id of a folder", "id with arguments"],
)
def test_only_the_relays_job_is_taken(job, name, change, answer, pair, tmp_path):
    write_job(tmp_path, {"a": 0})
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        files.writestr(CONFIG, json.dumps(json.loads((tmp_path / "site" / CONFIG).read_text()) | change))
        if name:
            files.writestr(name, " " * 2**17 if name.startswith(".") else "")
    headers = {"job_id": job or str(uuid.uuid4()), "job_meta": {"byoc": True}}
    assert answer in pair.command("train.deploy", archive.getvalue(), **headers)
    if job:
        assert REFUSAL in pair.command("train.start_job", {}, **headers)


def test_the_site_describes_its_job_itself(pair):
    meta = json.loads((pair.job_folder / "meta.json").read_text())
    assert meta == {"job_id": pair.job_folder.name, "job_clients": [{"name": "a"}]}


def test_every_other_command_of_nvflares_is_refused_and_the_line_stays_open(pair):
    from nvflare.private.fed.client.client_req_processors import ClientRequestProcessors

    stock = {topic for handler in ClientRequestProcessors.request_processors for topic in handler.get_topics()}
    needed = {"scheduler.check_resource", "scheduler.cancel_resource"}
    needed |= {"train.deploy", "train.start_job", "train.notify_job_status", "train.abort"}
    assert needed < stock
    for topic in sorted(stock - needed):
        assert pair.command(topic, "") == "invalid_request", topic
    assert pair.lines.call("a", b"open", 60) == b"nepo"
