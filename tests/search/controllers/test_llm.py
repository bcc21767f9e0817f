import json

import pytest
from search.controllers import toy

from graphwright.search.controllers import FALLBACK, llm, replies
from graphwright.search.controllers.language_model import ChatReply, ModelError

SPACE = toy.space(2)
A, B, C = (SPACE.candidate(number) for number in (1, 20, 300))


def reply(*candidates):
    return replies.write(SPACE, candidates)


def saved(transcript):
    return json.loads(json.dumps(transcript))


def test_a_partly_bad_reply_is_kept_and_the_rest_asked_for_with_the_error():
    model = toy.FakeModel(reply(A, A, B)[:-2] + ', {"site_1": 3}]}', reply(B, C))
    proposals = toy.make("llm", SPACE, llm=model).ask(3)
    assert [(p.candidate, p.origin) for p in proposals] == [(A, "llm"), (B, "llm"), (C, "llm")]
    assert [request.count for request in model.requests] == [3, 1]
    retry = model.requests[1].messages[-1]["content"]
    assert "1 repeated" in retry and "Candidate 4: it lacks site_2" in retry and " ".join(A[0]) in retry


def test_stand_ins_are_bounded_marked_and_logged(caplog):
    model = toy.FakeModel(reply(A), *["I like graphs."] * 10)
    proposals = toy.make("llm", SPACE, llm=model).ask(3)
    assert [proposal.origin for proposal in proposals] == ["llm", FALLBACK, FALLBACK]
    assert len(model.requests) == llm.MAX_BAD_REPLIES
    assert "supplied 1 of 3" in caplog.text


def test_a_cut_off_reply_is_salvaged_and_the_limit_raised():
    model = toy.FakeModel(ChatReply(reply(A, B)[:-30], cut_off=True), reply(C))
    assert [proposal.candidate for proposal in toy.make("llm", SPACE, llm=model).ask(2)] == [A, C]
    assert model.requests[1].max_tokens > model.requests[0].max_tokens


def test_waits_double_unless_the_server_names_one(monkeypatch):
    waits = []
    monkeypatch.setattr(llm, "_wait", lambda seconds, stop: waits.append(seconds) or True)
    errors = [ModelError("Busy.", "unavailable", after) for after in (None, None, 7.0, None, None, None)]
    assert toy.make("llm", SPACE, llm=toy.FakeModel(*errors)).ask(1)[0].origin == FALLBACK
    assert waits == [0, 1, 2, 7, 8]


def test_a_stop_ends_the_wait_without_stand_ins():
    model = toy.FakeModel(reply(A), ModelError("Busy.", "unavailable", 3600))
    proposals = toy.make("llm", SPACE, llm=model).ask(3, stop=lambda: len(model.requests) == 2)
    assert [proposal.candidate for proposal in proposals] == [A]


@pytest.mark.parametrize("kept", range(8))
def test_a_run_resumes_from_any_exchange(kept):
    script = ["No.", ModelError("Busy.", "unavailable", 0), reply(A), ModelError("Gone.", "refused"), "No."]
    original = toy.make("llm", SPACE, llm=toy.FakeModel(*script))
    proposals = toy.search(original, 3, count=3)
    assert len(original.transcript) == 7

    model, new = toy.FakeModel(*script[kept:]), []
    replay = saved(original.transcript[:kept])
    resumed = toy.make("llm", SPACE, llm=model, replay=replay, on_exchange=new.append)
    assert toy.search(resumed, 3, count=3) == proposals
    assert resumed.transcript == original.transcript
    assert new == original.transcript[kept:] and len(model.requests) == 7 - kept


@pytest.mark.parametrize("context", [600, 100_000])
def test_replay_goes_by_the_record_when_the_context_has_changed(context):
    too_long = ModelError("Too long.", "too long")
    first, second = toy.FakeModel(too_long, ChatReply(reply(A), 300, prompt_cut=True)), toy.FakeModel()
    original = toy.make("llm", SPACE, llm=first)
    proposals = toy.search(original, 1)
    first.script += [too_long] * 9
    proposals += toy.search(original, 2)
    assert original.transcript[-1]["failure"] == "refused"

    second.context_tokens = context
    resumed = toy.make("llm", SPACE, llm=second, replay=saved(original.transcript))
    assert toy.search(resumed, 3) == proposals
    assert resumed.notes() == original.notes() and not second.requests


def test_a_transcript_without_the_newer_fields_replays():
    original = toy.make("llm", SPACE)
    proposals = toy.search(original, 2)
    replay = [{k: v for k, v in x.items() if k not in ("asked", "prompt_cut")} for x in saved(original.transcript)]
    model = toy.FakeModel()
    model.context_tokens = 600
    assert toy.search(toy.make("llm", SPACE, llm=model, replay=replay), 2) == proposals and not model.requests


def test_replay_repeats_an_iteration_that_was_stopped_and_ignores_the_clock():
    original = toy.make("llm", SPACE, llm=toy.FakeModel(reply(A), ModelError("Stopped.", "stopped")))
    batches = [original.ask(2), original.ask(2)]
    resumed = toy.make("llm", SPACE, replay=saved(original.transcript))
    assert [resumed.ask(2, stop=lambda: True) for _ in batches] == batches
    assert [len(batch) for batch in batches] == [1, 2]


def test_a_resumed_run_finishes_the_iteration_that_was_stopped_last():
    original = toy.make("llm", SPACE, llm=toy.FakeModel(ModelError("Stopped.", "stopped")))
    assert original.ask(2) == []
    assert toy.make("llm", SPACE, replay=saved(original.transcript)).ask(2) == toy.make("llm", SPACE).ask(2)
