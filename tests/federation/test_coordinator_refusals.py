"""What a coordinator refuses by itself. Its kit has the settings of format 1, and its site sends anything."""

import os
import socket

import pytest
from federation.pairs import DATUM, connected

pytestmark = [
    pytest.mark.network,
    pytest.mark.skipif(not os.environ.get("GRAPHWRIGHT_LOOPBACK_ONLY"), reason="starts NVFlare; run make test-network"),
]

SYNC, HEARTBEAT = ("aux_communication", "__sync_runner__"), ("task", "heart_beat")


@pytest.fixture(scope="module")
def pair():
    with connected("coordinator", 8004) as pair:
        yield pair


@pytest.fixture
def shareable():
    from nvflare.apis.shareable import Shareable

    return Shareable()


def test_a_large_message_passes_and_nothing_of_an_honest_sites_is_refused(pair):
    message = os.urandom(11 * 2**20)  # NVFlare sends a value of 10 MiB apart from the rest
    assert pair.lines.call("a", message, 120) == message[::-1]
    assert "refused" not in pair.hub.log.read_text()


@pytest.mark.parametrize(("process", "route"), [("job", SYNC), ("parent", HEARTBEAT)], ids=["job", "parent"])
def test_a_message_cannot_name_a_file_to_be_sent_back(process, route, pair, shareable):
    target, refusal = getattr(pair, process), f"refused a message that holds a '{DATUM}'"
    shareable.add_cookie("plain", "text")
    assert pair.send(target, *route, shareable)[0] == "ok"
    earlier = pair.hub.log.read_text().count(refusal)
    shareable.add_cookie("file", pair.name_of_scratch())
    code, _ = pair.send(target, *route, shareable, seconds=2)
    assert [path.read_text() for path in pair.received.glob("*")] == []
    assert code == "timeout" and pair.has_logged(refusal, earlier + 1)


@pytest.mark.parametrize(("process", "route"), [("job", SYNC), ("parent", HEARTBEAT)], ids=["job", "parent"])
def test_a_message_cannot_bring_a_file(process, route, pair, shareable):
    from nvflare.fuel.utils.fobs.datum import Datum

    refusal = "refused a message with a file to store"
    earlier = pair.hub.log.read_text().count(refusal)
    shareable["file"] = Datum.file_datum(str(pair.scratch))
    assert pair.send(getattr(pair, process), *route, shareable, seconds=1)[0] == "timeout"
    assert pair.has_logged(refusal, earlier + 1)


def test_a_message_cannot_make_the_coordinator_connect_elsewhere(pair, shareable):
    from nvflare.fuel.f3.cellnet.core_cell import MessageHeaderKey

    with socket.create_server(("127.0.0.1", 0)) as elsewhere:
        headers = {MessageHeaderKey.CONN_URL: f"stcp://127.0.0.1:{elsewhere.getsockname()[1]}"}
        # In pieces and on a topic of its own, as the messenger's filter for that topic displaces the site's token.
        assert pair.send(pair.job, "aux_communication", "__job_heartbeat__", shareable, headers, True)[0] == "ok"
        elsewhere.settimeout(3)
        with pytest.raises(TimeoutError):
            elsewhere.accept()


@pytest.mark.parametrize(
    ("process", "channel", "topic"),
    [
        ("parent", "_net_manager", "comm_config"),
        ("parent", "cellnet.channel", "bulk"),
        ("parent", "hci_channel", "command"),  # the admin's
        ("parent", "aux_communication", "ObjectStreamer.Request"),  # likewise
        ("parent", "server_parent_listener", "get_clients"),  # a job's
        ("parent", "sm__STREAM", "sm__DATA"),
        ("job", "_net_manager", "process_info"),
        ("job", "server_command", "submit_update"),
        ("job", "server_command", "handle_dead_job"),  # the parent's
        ("job", "aux_communication", "fed.event"),
    ],
)
def test_other_channels_and_topics_are_refused(process, channel, topic, pair):
    code, _ = pair.send(getattr(pair, process), channel, topic, {}, seconds=2)
    assert code == "invalid_request"
    assert pair.has_logged(f"refused a request on channel '{channel}' with topic '{topic}'")


def test_a_refused_request_cannot_arrive_in_pieces(pair, shareable):
    assert pair.send(pair.job, *SYNC, shareable, streamed=True)[0] == "ok"
    assert pair.send(pair.job, "aux_communication", "other", shareable, streamed=True, seconds=1)[0] != "ok"
    assert pair.has_logged("refused a request on channel 'aux_communication' with topic 'other'")


def test_a_site_cannot_reach_the_admin(pair, shareable):
    from graphwright.transport.coordinating import admin_session

    session = admin_session(pair.hub.workspace.resolve())
    try:
        admin = session.api.cell.get_fqcn()
        assert pair.send(admin, *SYNC, shareable, seconds=1)[0] == "timeout"
    finally:
        session.api.close()
    assert pair.has_logged(f"refused to forward a message from 'a' to '{admin}'")


def test_the_line_stays_open(pair):
    assert pair.lines.call("a", b"open", 60) == b"nepo"
