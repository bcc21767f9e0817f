import json

import pytest
from search.controllers import toy
from search.controllers.chat_server import Answer, ChatServer

from graphwright.errors import InputError
from graphwright.search.controllers import FALLBACK, connect, llm, replies, served_model

SPACE = toy.space(2)
VALID = replies.write(SPACE, [SPACE.candidate(1), SPACE.candidate(2)])
AT_ONCE = {"Retry-After": "0"}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(llm, "FIRST_WAIT", 0)
    with ChatServer() as server:
        server.use(monkeypatch)
        yield server


@pytest.fixture
def controller(server):
    controller = toy.make("llm", SPACE, llm=connect(server.model, seed=0))
    server.requests.clear()
    return controller


def origins(proposals):
    return [proposal.origin for proposal in proposals]


def test_candidates_are_asked_for_by_schema_and_recorded(server, controller):
    assert origins(controller.ask(3)) == ["llm"] * 3
    (request,), (exchange,) = server.requests, controller.transcript
    assert request["temperature"] == 0.5 and request["response_format"]["json_schema"]["strict"]
    assert exchange["messages"] == request["messages"]
    assert (exchange["model"], exchange["prompt_tokens"], exchange["completion_tokens"]) == ("toy-model", 11, 5)


@pytest.mark.parametrize("key", ["sk-wrong-secret", "sk-wrong\nsecret", "sk-wrong-secret\u2026"])
def test_a_wrong_key_fails_at_once_and_is_not_echoed(server, monkeypatch, key):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    with pytest.raises(InputError, match="OPENAI_API_KEY") as caught:
        connect(server.model, seed=0)
    assert "secret" not in str(caught.value) and len(server.requests) <= 1


def test_a_wrong_model_fails_at_once(server):
    with pytest.raises(InputError, match=r"other does not exist\. Check the model's name"):
        connect("other", seed=0)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ([Answer(drop=True)], "server is running"),
        ([Answer(body="<html>Welcome</html>")], "no chat completion"),
        ([Answer("Pay up.", 429, code="insufficient_quota")], "quota"),
        ([Answer("Broken.", 500, headers=AT_ONCE)] * 3, "HTTP 500: Broken"),
    ],
)
def test_an_unusable_server_fails_on_connecting(server, script, message):
    server.script += script
    with pytest.raises(InputError, match=message):
        connect(server.model, seed=0)


@pytest.mark.parametrize(("status", "requests"), [(429, 1), (503, 2)])
def test_a_busy_server_is_accepted(server, status, requests):
    server.script.append(Answer("Later.", status, headers=AT_ONCE))
    assert connect(server.model, seed=0).name == server.model
    assert len(server.requests) == requests


def test_a_server_of_ones_own_needs_no_key(server, monkeypatch):
    server.key = None
    monkeypatch.delenv("OPENAI_API_KEY")
    assert connect(server.model, seed=0).name == server.model


def test_no_client_is_made_without_a_key_or_a_server(monkeypatch):
    monkeypatch.setattr(served_model.openai, "OpenAI", lambda **_: pytest.fail("A client was made."))
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(InputError, match="needs a server"):
        connect("any", seed=0)


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (Answer("Slow down.", 429, headers=AT_ONCE), "HTTP 429"),
        (Answer("Oops.", 502, headers={"Retry-After": "soon"}), "HTTP 502"),
        (Answer(drop=True), "connection"),
        (Answer(hang=True), "timed out"),
        (Answer(body='{"choices": []}'), "no chat completion"),
        (Answer(body='{"choices": [{"message": {"content": null}}]}'), "no candidate"),
        (Answer(VALID[:-40], finish_reason="length"), "cut off"),
        (Answer("GCN is a fine choice."), "no candidate"),
    ],
)
def test_a_passing_fault_is_recorded_and_retried(server, controller, monkeypatch, answer, error):
    monkeypatch.setattr(served_model, "REPLY_SECONDS", 1 if answer.hang else 60)
    server.script.append(answer)
    assert origins(controller.ask(2)) == ["llm"] * 2
    assert error in controller.transcript[0]["error"] and controller.transcript[-1]["error"] is None


@pytest.mark.parametrize("parameter", ["response_format", "temperature", "max_tokens", "seed"])
def test_a_rejected_parameter_is_left_out_from_then_on(server, controller, parameter):
    server.rejected_parameters.append(parameter)
    server.script += [Answer(f"Certainly!\n{VALID}"), Answer(replies.write(SPACE, [SPACE.candidate(3)]))]
    assert origins(controller.ask(2) + controller.ask(1)) == ["llm"] * 3
    assert [server.requests[0].keys() - request.keys() for request in server.requests[1:]] == [{parameter}] * 2


def test_an_unexplained_rejection_is_tried_without_the_schema(server, controller):
    server.script += [Answer("Bad request.", 400), Answer(VALID)]
    assert origins(controller.ask(2)) == ["llm"] * 2
    assert "response_format" not in server.requests[1]


def test_a_prompt_beyond_the_context_is_shortened(server, controller):
    toy.search(controller, 1, count=30)
    server.script += [Answer("The request exceeds the available context size.", 400)] * 2
    assert origins(controller.ask(2)) == ["llm"] * 2
    assert len(str(server.requests[-1]["messages"])) < len(str(server.requests[1]["messages"]))
    assert "response_format" in server.requests[-1]


def test_a_key_that_the_server_echoes_is_never_saved(server, controller, caplog):
    server.script += [Answer(f"Bearer {server.key}", status) for status in (500, 200, 401)]
    assert origins(controller.ask(1)) == [FALLBACK]
    assert len(controller.transcript) == 3
    assert server.key not in json.dumps(controller.transcript) + caplog.text


def test_a_stop_abandons_a_request_in_flight(server, controller):
    server.script.append(Answer(hang=True))
    assert controller.ask(2, stop=lambda: bool(server.requests)) == []
    assert controller.transcript[0]["failure"] == "stopped"
