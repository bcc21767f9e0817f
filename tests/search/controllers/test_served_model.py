import json
import time
from email.utils import formatdate

import pytest
from search.controllers import toy
from search.controllers.chat_server import Answer, ChatServer, count_tokens, prompt_tokens

from graphwright.base.errors import InputError
from graphwright.runtime.context import RunContext
from graphwright.search.asking import Asker, close
from graphwright.search.controllers import FALLBACK, connect, llm, replies, served_model
from graphwright.search.settings import ControllerSettings

SPACE = toy.space(2)
VALID = replies.write(SPACE, [SPACE.candidate(1), SPACE.candidate(2)])
AT_ONCE = {"Retry-After": "0"}
TOO_LARGE = "Request too large for toy-model on tokens per min (TPM): Limit 3000."


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(llm, "FIRST_WAIT", 0)
    monkeypatch.delenv("GRAPHWRIGHT_LLM_CONTEXT", raising=False)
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


def search(server, sites=3, iterations=4):
    """Run a whole search, and return its transcript and its notes."""
    context, budget = RunContext(), ControllerSettings(iterations=iterations, candidates=10)
    controller = Asker("llm", connect(server.model, seed=0), 0).start(
        toy.space(sites), [toy.PROFILE] * sites, "classification", budget, context
    )
    origins = [proposal.origin for proposal in toy.search(controller, iterations, count=10)]
    transcript = close(controller, origins, len(origins), context)
    return transcript, " ".join(context.notes)


def like_ollama(context, kept):
    """Return the rule of a server that reads only ``kept`` tokens of a prompt that is longer than its context."""
    return lambda request: Answer(prompt_tokens=kept if prompt_tokens(request) > context else prompt_tokens(request))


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
        ([Answer(TOO_LARGE, 429)], "Request too large.*quota"),
        ([Answer("Daily limit.", 429, headers={"Retry-After": "7200"})], "120 minutes"),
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


@pytest.mark.parametrize(
    "rejected", [["response_format"], ["temperature"], ["max_tokens", "max_completion_tokens"], ["seed"]]
)
def test_a_rejected_parameter_is_left_out_from_then_on(server, controller, rejected):
    server.rejected_parameters += rejected
    server.script += [Answer(f"Certainly!\n{VALID}"), Answer(replies.write(SPACE, [SPACE.candidate(3)]))]
    assert origins(controller.ask(2) + controller.ask(1)) == ["llm"] * 3
    assert [server.requests[0].keys() ^ request.keys() for request in server.requests[-2:]] == [{rejected[0]}] * 2


def test_a_reasoning_model_gets_its_own_token_limit_and_no_system_message(server):
    server.rejected_parameters += ["max_tokens", "temperature"]
    refusal = Answer("Unsupported value: 'messages[0].role' does not support 'system' with this model.", 400)
    server.rule = lambda request: refusal if request["messages"][0]["role"] == "system" else None
    _, notes = search(server, iterations=1)
    assert notes == ""
    assert server.requests[-1].keys() == {"model", "messages", "response_format", "seed", "max_completion_tokens"}


@pytest.mark.parametrize(
    ("word", "answer", "kept"),
    [
        ("minItems", Answer("Invalid schema for response_format: 'minItems' is not permitted.", 400), '"strict": true'),
        ("maxItems", Answer("For 'array' type, property 'maxItems' is not supported", 400), '"strict": true'),
        ("minItems", Answer("Failed to compile the grammar.", 500), '"strict": true'),
        ("strict", Answer("Extra inputs are not permitted", 422), '"enum"'),
        ("json_schema", Answer("This response_format type is unavailable now", 400), "json_object"),
    ],
)
def test_a_rejected_schema_gives_way_to_the_strictest_that_is_taken(server, controller, word, answer, kept):
    server.rule = lambda request: answer if word in json.dumps(request) else None
    server.script += [Answer(VALID), Answer(replies.write(SPACE, [SPACE.candidate(3)]))]
    assert origins(controller.ask(2)) == ["llm"] * 2
    server.requests.clear()
    assert origins(controller.ask(1)) == ["llm"]
    (request,) = server.requests
    assert kept in json.dumps(request["response_format"])


def test_an_unexplained_rejection_costs_only_the_parameter_that_caused_it(server, controller):
    server.rule = lambda request: Answer("Bad request.", 400) if "temperature" in request else None
    server.script.append(Answer(VALID))
    assert origins(controller.ask(2) + controller.ask(2)) == ["llm"] * 4
    assert server.requests[0].keys() ^ server.requests[-1].keys() == {"temperature"}


@pytest.mark.parametrize("sites", [1, 3, 10, 20])
def test_a_prompt_and_its_reply_fit_ollamas_default_context(server, sites):
    server.rule = like_ollama(4096, 2050)
    transcript, notes = search(server, sites, iterations=12 if sites == 1 else 4)
    assert max(prompt_tokens(exchange) + count_tokens(exchange["reply"]) for exchange in transcript) <= 4096
    assert "# History" in transcript[-1]["messages"][0]["content"] and notes == ""


def test_a_larger_context_is_used_once_it_is_given(server, monkeypatch):
    monkeypatch.setenv("GRAPHWRIGHT_LLM_CONTEXT", "16384")
    transcript, _ = search(server, iterations=6)
    assert "50 of the 50 candidates tried" in transcript[-1]["messages"][0]["content"]


@pytest.mark.parametrize("size", ["8k", "0", "-4096"])
def test_a_context_that_is_no_size_is_refused(server, monkeypatch, size):
    monkeypatch.setenv("GRAPHWRIGHT_LLM_CONTEXT", size)
    with pytest.raises(InputError, match=f"GRAPHWRIGHT_LLM_CONTEXT is '{size}'"):
        connect(server.model, seed=0)


@pytest.mark.parametrize(("context", "kept"), [(4096, 2050), (2048, 2048)])
def test_a_prompt_that_the_server_cuts_is_reported_and_later_ones_fit(server, monkeypatch, context, kept):
    monkeypatch.setenv("GRAPHWRIGHT_LLM_CONTEXT", "16384")
    server.rule = like_ollama(context, kept)
    transcript, notes = search(server, iterations=8)
    assert f"the last to {kept:,} tokens" in notes and "OLLAMA_CONTEXT_LENGTH" in notes
    assert all(prompt_tokens(exchange) > context for exchange in transcript if exchange["prompt_cut"])
    assert prompt_tokens(transcript[-1]) <= context and "# History" in transcript[-1]["messages"][0]["content"]


def test_a_context_with_no_room_for_any_score_is_reported(server, monkeypatch):
    monkeypatch.setenv("GRAPHWRIGHT_LLM_CONTEXT", "800")
    assert "10 of the LLM's prompts had no room for any earlier score" in search(server, 10, iterations=2)[1]


def test_a_request_too_large_for_the_rate_limit_is_shortened(server):
    def rule(request):
        return Answer(TOO_LARGE, 429) if prompt_tokens(request) + request["max_tokens"] > 3000 else None

    server.rule = rule
    transcript, notes = search(server)
    assert [exchange["failure"] for exchange in transcript if exchange["failure"]] == ["too long"]
    assert notes == ""


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Answer(TOO_LARGE, 429), "Limit 3000. The request can be no shorter."),
        (Answer("Pay up.", 429, code="insufficient_quota"), "Pay up."),
        (Answer(status=429, body='{"error": {"message": "Pay up.", "type": "insufficient_quota"}}'), "Pay up."),
        (Answer("Tokens per day.", 429, headers={"Retry-After": "7200"}), "a wait of 120 minutes"),
    ],
)
def test_a_request_that_cannot_succeed_is_not_repeated_and_the_run_says_why(server, monkeypatch, answer, cause):
    monkeypatch.setattr(llm, "LONGEST_WAIT", 0)
    server.script += [Answer(), *[answer] * 9]
    transcript, notes = search(server, iterations=1)
    assert len({json.dumps(request) for request in server.requests}) == len(server.requests)
    assert transcript[-1]["failure"] == "refused" and "10 of the 10 candidates" in notes and cause in notes


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after-ms": "1500", "Retry-After": "2"}, 1.5),
        ({"retry-after-ms": "nan", "Retry-After": "2"}, 2),
        ({"Retry-After": formatdate(1_000_030, usegmt=True)}, 30),
    ],
)
def test_the_wait_is_the_one_that_the_server_names(server, controller, monkeypatch, headers, seconds):
    waits = []
    monkeypatch.setattr(llm, "_wait", lambda seconds, stop: waits.append(seconds) or True)
    monkeypatch.setattr(time, "time", lambda: 1_000_000.0)
    server.script.append(Answer("Reduce the prompt length, or try again later.", 429, headers=headers))
    assert origins(controller.ask(2)) == ["llm"] * 2
    assert waits == [0, seconds]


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
