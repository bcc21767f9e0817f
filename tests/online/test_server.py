"""The server, on a free port of 127.0.0.1."""

import http.client
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import numpy as np
import pandas as pd
import pytest
from online.cases import case_of, scorer_of

from graphwright import InputError
from graphwright.online.access import check_serving
from graphwright.online.routes import MOST_BYTES
from graphwright.online.server import listening, server_of

TOKEN = "a-token-for-this-test"


@contextmanager
def served(name, token=None):
    """Yield a function that sends a request, and returns the status and the JSON of the answer."""

    def ask(path, body=None, **headers):
        content = json.dumps(body) if isinstance(body, dict) else body
        with closing(http.client.HTTPConnection(*listener.getsockname(), timeout=60)) as connection:
            method = "GET" if body is None else "POST"
            connection.request(method, path, content, {"Content-Type": "application/json", **headers})
            answer = connection.getresponse()
            return answer.status, json.loads(answer.read())

    server = server_of(scorer_of(name)._predictor, token)
    with listening("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield ask
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def ask():
    with served("typed-means") as ask:
        yield ask


def test_it_answers_as_the_scorer_does_to_several_clients_at_once(ask):
    scorer, new = scorer_of("typed-means"), case_of("typed-means").twin_of("n3")[0]
    with ThreadPoolExecutor(4) as clients:
        answers = list(clients.map(lambda _: ask("/predict", {"ids": ["n5"], "new_nodes": [new]}), range(8)))
    assert all(answer == answers[0] for answer in answers)
    rows = answers[0][1]["predictions"]
    assert [(x["id"], x["prediction"]) for x in rows] == [
        *zip(("n5", "9999"), scorer.predict(["n5", new]), strict=True)
    ]
    np.testing.assert_allclose([[*x["probabilities"].values()] for x in rows], scorer.predict_proba(["n5", new]))
    assert ask("/explain", {"id": "n5"}) == (200, scorer.explain("n5").to_json())
    assert ask("/predict", {"ids": ["9999"]})[0] == 404


def test_it_has_a_health_check_and_describes_itself(ask):
    assert ask("/health") == (200, {"status": "ok"})
    assert set(ask("/openapi.json")[1]["paths"]) == {"/health", "/predict", "/explain"}


def test_numbers_sets_and_times_have_their_own_fields():
    with served("numbers") as ask:
        (row,) = ask("/predict", {"ids": [1]})[1]["predictions"]
        assert [row["lower"], row["upper"]] == pytest.approx(scorer_of("numbers").predict_interval([1])[0])
    with served("sets") as ask:
        (row,) = ask("/predict", {"ids": [1]})[1]["predictions"]
        assert [x in row["prediction"] for x in row["probabilities"]] == list(scorer_of("sets").predict([1])[0])
    with served("timed trees") as ask:
        (row,) = ask("/predict", {"ids": [1], "at": "2024-05-01"})[1]["predictions"]
        expected = scorer_of("timed trees").predict_proba([1], at="2024-05-01")[0]
        assert row["time"] == "2024-05-01" and [*row["probabilities"].values()] == list(expected)


def test_a_time_long_after_the_last_row_is_answered_with_a_warning():
    def payment(paid):
        return {"columns": {"card": "c7", "amount": 70, "paid": paid}}

    last = case_of("events").tables["payments"]["paid"].max()
    soon, late = (str(pd.Timestamp(last) + pd.Timedelta(days=days)) for days in (0.25, 3000))
    with served("events") as ask:
        assert list(ask("/predict", {"ids": [1], "new_nodes": [payment(soon)]})[1]) == ["predictions"]
        answer = ask("/predict", {"ids": [1], "new_nodes": [payment(late)]})[1]
        assert len(answer["predictions"]) == 2 and "long before the time of 1 example." in answer["warnings"][0]
    with pytest.warns(UserWarning, match="long before the time of 1 example"):
        scorer_of("events").predict([payment(late)])
    with served("timed trees") as ask:
        assert "long before the time of 2 examples" in ask("/predict", {"ids": [1, 2], "at": late})[1]["warnings"][0]
        assert "long before" in ask("/explain", {"id": 1, "at": late})[1]["notes"][0]
        assert "long before" not in str(ask("/explain", {"id": 1})[1]["notes"])


def test_an_event_asked_for_before_its_own_time_is_answered_with_a_warning():
    new = {"columns": {"card": "c7", "amount": 70, "paid": "2024-05-01"}}
    with served("events") as ask:
        answer = ask("/predict", {"ids": [1, 499], "new_nodes": [new], "at": "2024-03-01"})[1]
    assert answer["warnings"] == ["The time is before the node's own for 2 examples."]


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/predict", {"ids": ["<b>\x1b"]}, 404, '"<b>\\u001b" is not in the graph'),
        ("/explain", {"id": "nobody"}, 404, '"nobody" is not in the graph'),
        ("/predict", {"ids": ["\ud800"]}, 404, "not in the graph"),
        ("/predict", {"new_nodes": [{"columns": {"hue": 1}}]}, 422, 'no column "hue"'),
        ("/predict", {"new_nodes": [{"columns": {"colour": "\ud800"}}]}, 422, '"colour" cannot hold'),
        ("/predict", {"ids": ["n1"], "at": "2024-01-01"}, 422, "without times"),
        ("/predict", {"new_nodes": [{"rows": {"visits": []}}]}, 422, 'no table "visits"'),
        ("/predict", {"id": "n1"}, 422, '"body.id"'),
        ("/predict", {}, 422, "names no node"),
        ("/predict", '{"ids": [NaN]}', 422, '"body.ids.0'),
        ("/predict", "{", 422, "JSON"),
        ("/predict", {"ids": ["n1"] * 10_001}, 422, "at most 10000"),
        ("/predict", {"ids": ["x" * MOST_BYTES]}, 413, "1,048,576 bytes"),
        ("/predict", [b" " * MOST_BYTES, b"{}"], 413, "1,048,576 bytes"),  # in chunks, with no declared length
    ],
    ids=lambda value: str(value)[:20].encode("ascii", "replace").decode(),
)
def test_a_wrong_request_gets_a_4xx_that_names_the_cause(ask, path, body, status, cause):
    found, answer = ask(path, body)
    assert found == status and cause in answer["detail"]


def test_without_a_token_it_answers_only_to_this_machines_names(ask):
    assert ask("/predict", {"ids": ["n1"]}, Host="site.example")[0] == 403
    assert ask("/predict", {"ids": ["n1"]}, Host="localhost:8000")[0] == 200


def test_with_a_token_every_question_needs_it():
    with served("typed-means", TOKEN) as ask:
        for path, body in (("/predict", {"ids": ["n1"]}), ("/explain", {"id": "n1"})):
            assert ask(path, body)[0] == ask(path, body, Authorization="Bearer wröng")[0] == 401
            assert ask(path, body, Authorization=f"Bearer {TOKEN}")[0] == 200
        assert ask("/health")[0] == 200


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example"])
def test_another_address_needs_a_token(host, monkeypatch):
    monkeypatch.setattr("graphwright.online.server.listening", lambda *address: pytest.fail("it would have listened"))
    with pytest.raises(InputError, match="needs a token"):
        scorer_of("typed-means").serve(host=host)
    with pytest.raises(InputError, match="16 or more"):
        scorer_of("typed-means").serve(host=host, token="short")
    check_serving(host, TOKEN)


def test_a_port_in_use_and_a_missing_extra_are_named(monkeypatch):
    with listening("127.0.0.1", 0) as taken, pytest.raises(InputError, match="another --port"):
        scorer_of("typed-means").serve(port=taken.getsockname()[1])
    monkeypatch.setattr("graphwright.online.access.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"\[serve\]"):
        check_serving("127.0.0.1", None)
