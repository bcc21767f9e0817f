"""Every second of a run belongs to a phase. The clock here moves only when a test moves it."""

import time

import pytest
from builders import QUICK_FEDERATION, small_graph

from graphwright import FederatedClassifier, NodeClassifier, federated
from graphwright.evaluation.scoring import Evaluation
from graphwright.federation.site import Site
from graphwright.federation.site_models import SiteModels
from graphwright.runs import fitting, one_process, preparing
from graphwright.runs.run import Run
from graphwright.runtime.context import RunContext
from graphwright.runtime.phases import Phases

GRAPH = small_graph()


@pytest.fixture
def costs(monkeypatch):
    """Stop the clock, and return a function that makes each call of something take a given time."""
    now = [time.monotonic()]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])

    def charge(owner, name, seconds):
        usual = getattr(owner, name)

        def slow(*given, **named):
            now[0] += seconds
            return usual(*given, **named)

        monkeypatch.setattr(owner, name, slow)

    return charge


def spent(result):
    return {phase: seconds for phase, seconds in result["seconds"].items() if seconds}


def federation(time_limit=None):
    return FederatedClassifier(jobs=1, time_limit=time_limit, settings=QUICK_FEDERATION | {"iterations": 1})


def test_the_phases_of_a_fit_add_up(costs):
    costs(preparing, "split_examples", 1)
    costs(fitting.Resources, "executor", 2)
    costs(Evaluation, "result", 4)
    costs(Run, "of", 8)
    result = NodeClassifier("gcn", jobs=1, settings={"epochs": 2}).fit(GRAPH, 0).result_
    assert spent(result) == {"total": 15, "loading": 1, "training": 2, "scoring": 4, "saving": 8}


def test_the_phases_of_a_federation_add_up(costs):
    costs(federated, "partition", 1)
    costs(one_process, "agree", 2)
    costs(SiteModels, "search_alone", 4)
    costs(one_process, "site_run", 8)
    costs(one_process, "on_whole_graph", 16)
    expected = {"total": 87, "partition": 1, "agreement": 2, "baselines": 12, "predicting": 24, "whole_graph": 48}
    assert spent(federation().fit(GRAPH, 0).result_) == expected


def test_partition_and_agreement_count_against_the_limit(costs):
    costs(federated, "partition", 30)
    costs(one_process, "agree", 31)
    result = federation(60).fit(GRAPH, 0).result_
    assert result["candidates"] == 0 and result["scores"]["test"] and result["scores"]["whole_graph"] is None
    assert all(any(words in note for note in result["notes"]) for words in ("the uncut graph", "the local stage"))


@pytest.mark.parametrize(("seconds", "noted"), [(61, False), (70, True)])
def test_a_run_that_passes_its_limit_says_so(costs, seconds, noted):
    costs(one_process, "agree", seconds)
    notes = federation(60).fit(GRAPH, 0).result_["notes"]
    assert any("passed its time limit" in note for note in notes) == noted


def test_training_leaves_time_for_the_closing(costs, monkeypatch):
    monkeypatch.setattr(one_process, "seconds_to_finish", lambda *_: 30.0)
    costs(Site, "_train", 0.5)
    costs(one_process, "site_run", 10)
    result = federation(60).fit(GRAPH, 0).result_
    assert 50 < result["seconds"]["total"] < 64 and result["scores"]["whole_graph"]


def test_a_phase_within_another_is_counted_once(costs):
    costs(RunContext, "report", 1)
    context = RunContext(phases=Phases(time.monotonic()))
    with context.phases.timed("outer"):
        with context.phases.timed("inner"):
            context.report("step", 0)
        context.report("step", 0)
    assert context.phases.with_total() == {"total": 2, "inner": 1, "outer": 1}
