"""A run across machines whose sites are slow, dead, restarted or wrong."""

import json
import signal
import threading
from dataclasses import replace

import numpy as np
import pytest
import torch
from builders import QUICK_FEDERATION, classes_of
from federation.fake_lines import GRAPHS, FakeLines

from graphwright import FederatedClassifier, Graph, InputError, NodeClassifier
from graphwright.cli.federation_summary import federated, joined
from graphwright.federation import messages, peer, remote
from graphwright.federation.remote import RemoteSites
from graphwright.kernels.threads import cores
from graphwright.readers.synthetic import payment_network
from graphwright.runs.site_client import claim
from graphwright.runtime import checkpoint
from graphwright.targets.metric_state import ClassCounts
from graphwright.targets.metrics import ACCURACY
from graphwright.targets.pooled_classes import PooledClasses

BRIEF = 5  # seconds to wait for a dead site. A live one must answer within them, on a busy machine too

# The run in one process also compiles the kernels, for which no site has time.
pytestmark = pytest.mark.usefixtures("alone", "patient")


class Killed(BaseException):
    pass


def estimator(**settings):
    return FederatedClassifier("evolution", jobs=1, settings=QUICK_FEDERATION | settings)


def run(lines, split=0, minimum=None, timeout=300, out=None, resume=False, progress=None, **settings):
    sites = RemoteSites.of(lines, minimum, timeout)
    return estimator(**settings).fit(sites, split, out=out, resume=resume, progress=progress, log=print)


def is_round(request, job, number=0):
    return any(
        isinstance(x, messages.Train) and (x.job, x.round) == (job, number)
        for x in getattr(request, "rounds", [request])
    )


def outcome(model):
    history = [{**entry, "seconds": 0} for entry in model._run.search["candidates"]]
    return json.dumps([history, *(model.result_[key] for key in ("scores", "baselines", "chosen", "sites"))])


@pytest.fixture(scope="module")
def alone():
    with cores(1):
        return estimator().fit(GRAPHS, 0)


@pytest.mark.parametrize(
    ("split", "settings"),
    [
        (0, {"baselines": "local,fedavg,darts,fedpub,flagnns", "warm_start": True, "trials": 0, "patience": 1}),
        (None, {"optimiser_at": "coordinator"}),
        (None, {"trials": 12, "rounds": 16, "iterations": 0}),
    ],
)
def test_the_results_are_those_of_one_process(split, settings, tmp_path):
    lines, expected = FakeLines(tmp_path), estimator(**settings).fit(GRAPHS, split)
    found = run(lines, split, out=tmp_path / "run", **settings)
    assert outcome(found) == outcome(expected) == outcome(FederatedClassifier.load(tmp_path / "run"))
    for site, graph in GRAPHS.items():
        assert np.array_equal(
            NodeClassifier.load(tmp_path / site).predict_proba(graph), expected.predict_proba(graph, site)
        )
        assert "Graphwright" in joined(lines.members[site].result, tmp_path / site)
        log = [line.split(",")[2:] for line in (tmp_path / site / "sent.csv").read_text().split()[1:]]
        assert log == [[type(messages.decode(x)).__name__, str(len(x))] for name, _, x in lines.replies if name == site]
    assert {path.name for path in (tmp_path / "run").iterdir()} == {
        "result.json",
        "search.json",
        "run.json",
        "report.html",
    }
    assert found.result_["consortium"]["missed"] == []
    with pytest.raises(InputError, match="keeps its own model"):
        found.predict(GRAPHS["a"], "a")


def test_an_iteration_costs_as_many_exchanges_as_one_candidate(tmp_path):
    lines = FakeLines(tmp_path)
    run(lines, candidates=5, iterations=1, baselines="none", finalists=1)
    batches = [x.rounds for site, x, _ in lines.replies if site == "a" and isinstance(x, messages.TrainMany)]
    assert [(len(batch), batch[0].round, batch[0].validate) for batch in batches] == [
        (5, 0, False),
        (5, 1, False),
        (5, 2, True),
    ]


def test_a_dead_site_is_left_out_and_gets_its_model_when_it_returns(tmp_path):
    lines = FakeLines(tmp_path)

    def before(site, request):
        if site == "b" and is_round(request, "candidate 0", 1):
            lines.stop("b")
        if site == "a" and is_round(request, "finalist 1", 1):
            lines.start("b")

    lines.before = before
    result = run(lines, None, timeout=BRIEF).result_
    missed = {entry["job"]: entry["rounds"] for entry in result["consortium"]["missed"]}
    assert {entry["site"] for entry in result["consortium"]["missed"]} == {"b"}
    assert (missed["candidate 0"], missed["candidate 3"], missed["finalist 1"][0]) == ([1, 2], [0, 1, 2], 0)
    assert result["consortium"]["without_model"] == [] and result["notes"][0].startswith("Site b missed")
    assert NodeClassifier.load(tmp_path / "b").result_["baselines"].keys() == {"majority", "local", "fedavg"}
    assert result["sites"]["b"]["scores"]["test"]
    notes = {name: NodeClassifier.load(tmp_path / name).result_["notes"] for name in "ab"}
    assert notes == {"a": [], "b": [f"This site missed {sum(map(len, missed.values()))} rounds of the run."]}


def test_a_candidate_that_a_site_missed_is_no_finalist_once_it_is_back(tmp_path):
    lines = FakeLines(tmp_path)

    def before(site, request):
        if site == "b" and is_round(request, "candidate 0"):
            lines.stop("b")
        if site == "a" and is_round(request, "candidate 2"):
            lines.start("b")

    lines.before = before
    search = run(lines, timeout=BRIEF, baselines="none")._run.search
    whole = [x["architectures"] for x in search["candidates"] if None not in x["site_accuracy"]]
    assert len(whole) == 2 and sorted(x["architectures"] for x in search["finalists"]) == sorted(whole)


def test_a_site_that_never_returns_is_named(tmp_path):
    lines = FakeLines(tmp_path)
    lines.before = lambda site, request: is_round(request, "fedpub", 0) and lines.stop("c")
    result = run(lines, timeout=BRIEF, baselines="fedpub").result_
    assert result["consortium"]["without_model"] == result["consortium"]["not_in_pooled_scores"] == ["c"]
    sites = [result["sites"][name] for name in "ab"]
    accuracies, sizes = zip(*((x["scores"]["test"]["accuracy"], x["nodes"]["test"]) for x in sites), strict=True)
    assert result["scores"]["test"]["accuracy"] == pytest.approx(np.average(accuracies, weights=sizes))
    assert "Site c did not confirm" in federated(result, tmp_path)


def test_a_slow_site_is_not_waited_for_again_until_it_has_answered(tmp_path):
    lines, released = FakeLines(tmp_path), threading.Event()

    def before(site, request):
        if site == "c" and is_round(request, "candidate 0"):
            released.wait(60)
        if site == "a" and isinstance(request, messages.Score):
            released.set()

    lines.before = before
    result = run(lines, timeout=BRIEF).result_
    assert sum(site == "c" and isinstance(x, messages.TrainMany) for site, x, _ in lines.replies) == 5 + 1  # FedAvg's
    assert {entry["cause"] for entry in result["consortium"]["missed"]} == {"it did not answer in time"}
    assert result["consortium"]["without_model"] == []


def test_a_lost_reply_or_a_restart_between_jobs_changes_nothing(alone, tmp_path):
    lines, once = FakeLines(tmp_path), {"lose", "restart"}

    def before(site, request):
        if site == "b" and is_round(request, "candidate 2") and "restart" in once:
            once.remove("restart")
            lines.start("b")

    def meddle(site, request, reply):
        if site == "a" and is_round(request, "candidate 0", 1) and "lose" in once:
            once.remove("lose")
            raise ConnectionError
        return reply

    lines.before, lines.meddle = before, meddle
    assert outcome(run(lines)) == outcome(alone) and not once


def with_weights(change):
    return lambda reply: replace(reply, weights=change(reply.weights))


def with_counts(change):
    return lambda reply: replace(reply, validation=change(reply.validation))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (with_weights(lambda weights: {name: x * np.nan for name, x in weights.items()}), "not finite"),
        (with_weights(lambda weights: weights | {"extra": torch.ones(1)}), "names or shapes"),
        (with_weights(lambda weights: {name: x[..., :1] for name, x in weights.items()}), "names or shapes"),
        (with_weights(lambda weights: {name: x.double() for name, x in weights.items()}), "names or shapes"),
        (with_counts(lambda state: None), "counts"),
        (with_counts(lambda state: PooledClasses(classes_of([1] * 7), ACCURACY).blank), "counts"),
        (with_counts(lambda state: ClassCounts(9 * state.confusion, 9 * state.histogram, 1.0)), "counts"),
        (lambda reply: messages.Done(), "wrong kind"),
        (lambda reply: b"not a message", "could not be read"),
    ],
)
def test_a_bad_reply_is_left_out_of_its_round(spoil, cause, tmp_path):
    lines, sent = FakeLines(tmp_path), {}

    def meddle(site, request, reply):
        if is_round(request, "finalist 1", 1):
            sent[site] = reply.weights["input.weight"]
            return spoil(reply) if site == "b" else reply
        return reply

    lines.meddle = meddle
    (missed,) = run(lines, baselines="none", iterations=1, finalists=1).result_["consortium"]["missed"]
    assert (missed["site"], missed["job"], missed["rounds"]) == ("b", "finalist 1", [1]) and cause in missed["cause"]
    after = next(request for _, request, _ in lines.replies if is_round(request, "finalist 1", 2))
    torch.testing.assert_close(after.weights["input.weight"], (80 * sent["a"] + 160 * sent["c"]) / 240)


def test_a_candidate_that_diverges_everywhere_is_no_sites_fault(tmp_path):
    lines, spoil = FakeLines(tmp_path), with_weights(lambda weights: {name: x * np.nan for name, x in weights.items()})
    lines.meddle = lambda site, request, reply: (
        replace(reply, rounds=(spoil(reply.rounds[0]), reply.rounds[1])) if is_round(request, "candidate 0") else reply
    )
    model = run(lines, baselines="none", iterations=1)
    assert [entry["status"] for entry in model._run.search["candidates"]] == ["diverged", "done"]
    assert model.result_["consortium"]["missed"] == []


def test_below_the_minimum_the_run_stops_and_can_be_resumed(alone, tmp_path):
    lines = FakeLines(tmp_path)
    lines.meddle = lambda site, x, reply: b"" if site == "b" and is_round(x, "finalist 1", 2) else reply
    with pytest.raises(InputError, match=r"(?s)fewer than 3 of the 3 sites.*site b.*--resume"):
        run(lines, minimum=3, out=tmp_path / "run")
    lines.meddle = lambda site, request, reply: reply
    lines.replies.clear()
    assert outcome(run(lines, out=tmp_path / "run", resume=True)) == outcome(alone)
    assert not any(is_round(request, "candidate 0") for _, request, _ in lines.replies)


def test_the_wait_for_a_minimum_ends(tmp_path, monkeypatch):
    lines = FakeLines(tmp_path)

    def leave_after_agreeing(site, request, reply):
        if isinstance(request, messages.Agree):
            lines.stop(site)
            monkeypatch.setattr(remote, "_PATIENCE", 2)  # only now, so that a slow start cannot end the run
        return reply

    lines.meddle = leave_after_agreeing
    with pytest.raises(InputError, match="site a: it was not connected"):
        run(lines, minimum=3, timeout=0.1)


def test_a_coordinator_killed_inside_a_job_resumes_exactly(alone, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "_INTERVAL", 0)
    monkeypatch.setattr(checkpoint, "_SHARE_OF_TIME", np.inf)
    lines = FakeLines(tmp_path)

    def progress(step, done):
        if step == "finalists" and done > 0.5:
            raise Killed

    with pytest.raises(Killed):
        run(lines, out=tmp_path / "run", progress=progress)
    assert outcome(run(lines, out=tmp_path / "run", resume=True)) == outcome(alone)


def test_after_ctrl_c_the_sites_have_models_and_stay_for_the_rest(alone, tmp_path):
    lines, pressed = FakeLines(tmp_path), []

    def progress(step, done):
        if not pressed:
            pressed.append(signal.raise_signal(signal.SIGINT))

    run(lines, out=tmp_path / "run", progress=progress)
    assert NodeClassifier.load(tmp_path / "a").result_["interrupted"] and lines.members["a"]._leave_at == np.inf
    with pytest.raises(InputError, match="its operator can see why"):
        run(lines)  # another run must not replace those models
    assert any("model of another run" in x for x in lines.told) and "stopped the run" in lines.told[-1]
    assert outcome(run(lines, out=tmp_path / "run", resume=True)) == outcome(alone)


def test_a_site_that_returns_with_other_data_stays_out(tmp_path):
    lines = FakeLines(tmp_path)

    def before(site, request):
        if site == "b" and is_round(request, "candidate 0") and lines.graphs["b"] is GRAPHS["b"]:
            lines.graphs["b"] = replace(GRAPHS["b"], features=GRAPHS["b"].features[::-1])  # with the same moments
            lines.start("b")

    lines.before = before
    attendance = run(lines).result_["consortium"]
    assert attendance["without_model"] == ["b"] and "data has changed" in attendance["missed"][0]["cause"]


def test_a_site_that_has_not_joined_takes_no_part(tmp_path):
    lines = FakeLines(tmp_path)
    lines.stop("a")
    result = run(lines, timeout=BRIEF, iterations=1).result_
    assert list(result["sites"]) == ["b", "c"] and result["warnings"] == ["Site a did not join."]
    assert result["consortium"]["did_not_join"] == ["a"]


def test_another_protocol_is_refused_at_the_start(tmp_path):
    lines = FakeLines(tmp_path)
    lines.meddle = lambda site, request, reply: messages.Hello(99) if site == "c" else reply
    with pytest.raises(
        InputError, match="site c: it speaks protocol 99 and the coordinator 4: upgrade the coordinator"
    ):
        run(lines, out=tmp_path / "run")
    assert not (tmp_path / "run" / "checkpoint.safetensors").exists()
    assert (
        messages.decode(lines.members["a"].reply_to(messages.encode(messages.Hello(99)))).protocol == messages.PROTOCOL
    )
    assert "speaks protocol 99" in lines.told[-1] and "Upgrade Graphwright at this site" in lines.told[-1]


def test_a_site_that_missed_its_own_search_gets_only_a_short_one(tmp_path):
    lines = FakeLines(tmp_path)

    def before(site, request):
        if site == "b" and is_round(request, "fedavg gcn"):
            lines.stop("b")
        if site == "a" and isinstance(request, messages.Weigh):
            lines.start("b")

    lines.before = before
    model = FederatedClassifier(time_limit=1000, jobs=1, settings=QUICK_FEDERATION)
    sites = RemoteSites.of(lines, None, BRIEF)
    result = model.fit(sites, 0, log=print).result_
    seconds = {site: x.seconds for site, x, _ in lines.replies if isinstance(x, messages.SearchAlone)}
    assert seconds["a"] > 300 and seconds["b"] == BRIEF / 4
    assert result["consortium"]["without_model"] == []


def test_fedsage_is_refused_across_machines_before_any_message(tmp_path):
    lines = FakeLines(tmp_path)
    with pytest.raises(InputError, match="one process only"):
        run(lines, baselines="fedsage")
    assert not lines.replies


@pytest.mark.parametrize("weights", [(0.5, 0.6), (1.0,), (1.5, -0.5)])
def test_weights_that_are_no_shares_are_left_out_of_the_ensemble(weights, tmp_path):
    lines, told = FakeLines(tmp_path), []
    lines.meddle = lambda site, request, reply: (
        messages.Weighed(weights) if site == "b" and isinstance(request, messages.Adapt) else reply
    )
    result = estimator().fit(RemoteSites.of(lines, None, 300), 0, log=told.append).result_
    assert "b is left out: its weights for an ensemble were not valid." in told
    assert result["consortium"]["not_in_pooled_scores"] == ["b"] and result["sites"]["a"]["scores"]["test"]


def test_a_sites_errors_stay_at_the_site(tmp_path):
    nodes, edges = payment_network(60)
    lines = FakeLines(tmp_path, {"a": Graph.from_tables(nodes, edges)})
    with pytest.raises(InputError, match="its operator can see why") as error:
        run(lines, "region")
    assert "ACC-" in lines.told[-2] and "ACC-" not in str(error.value) + str([reply for _, _, reply in lines.replies])
    assert messages.decode(lines.members["a"].reply_to(b"not a message")) == messages.Failed("other")


def test_messages_have_a_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(peer, "MOST_BYTES", 4000)
    with pytest.raises(InputError, match="Lower width"):
        run(FakeLines(tmp_path))
    monkeypatch.setattr("graphwright.runs.site_client.MOST_BYTES", 300)
    with pytest.raises(InputError, match="over the size limit"):
        run(FakeLines(tmp_path / "again"))


def test_a_site_does_not_take_over_another_runs_folder(tmp_path):
    checkpoint.Checkpoint(tmp_path / "checkpoint.safetensors").write()
    with pytest.raises(InputError, match="unfinished run"):
        claim(tmp_path, False)
