import json
import math
import random

import numpy as np
import pytest
from search.controllers import toy

from graphwright.runtime.context import RunContext
from graphwright.search.asking import Asker
from graphwright.search.controllers import FALLBACK, DesignSpace, Feedback, Proposal, forecast, replies
from graphwright.search.controllers.forecast import Forecast
from graphwright.search.settings import ControllerSettings

LETTERS = DesignSpace({"layer": tuple("abcdefghijklmnopqrstuvwx"), "join": ("max", "concat")})


def design(letter, join):
    return ((letter, join),)


def drawn(space, count, seed=0):
    return [proposal.candidate for proposal in toy.make("random", space, seed).ask(count)]


def taught(model):
    """Return a screened controller that was told of other proposers' candidates, among which concat does well."""
    controller = toy.make("llm", LETTERS, llm=model, proposals=2)
    for number, letter in enumerate("abcdefghij"):
        join = ("max", "concat")[number % 2]
        controller.tell(Proposal(design(letter, join), "warm start"), Feedback(number % 2 + number / 100))
    return controller


@pytest.mark.parametrize("sites", [1, 3])
def test_the_surrogate_improves_on_its_proposer(sites):
    def late(proposals, seed):
        found = toy.search(toy.make("random", toy.space(sites), seed, proposals=proposals), 5)
        return np.mean([toy.evaluate(proposal.candidate).score for proposal in found[20:]])

    assert np.mean([late(4, seed) - late(1, seed) for seed in range(3)]) > 0.03


@pytest.mark.parametrize(("proposals", "asked"), [(1, [4, 4, 4]), (3, [4, 4, 12])])
def test_more_are_asked_for_once_there_are_scores_to_learn_from(proposals, asked):
    model, budget = toy.FakeModel(), ControllerSettings(proposals=proposals)
    controller = Asker("llm", model, 0).start(toy.space(), [toy.PROFILE], "classification", budget, RunContext())
    assert len(toy.search(controller, 3, count=4)) == 12
    assert [exchange["asked"] for exchange in controller.transcript] == asked


def test_a_proposal_that_was_passed_over_competes_again_and_may_be_repeated():
    good, also_good, poor = design("k", "concat"), design("l", "concat"), design("m", "max")
    model = toy.FakeModel(*(replies.write(LETTERS, x) for x in ([good, also_good], [poor, design("n", "max")])))
    controller = taught(model)
    assert {controller.ask(1)[0].candidate for _ in range(2)} == {good, also_good}
    model.script.append(replies.write(LETTERS, [poor, design("o", "max")]))
    controller.ask(1)
    assert [exchange["error"] for exchange in controller.transcript] == [None] * 3


def test_a_waiting_proposal_that_is_told_is_not_proposed():
    pair = [design("k", "concat"), design("l", "concat")]
    model = toy.FakeModel(*(replies.write(LETTERS, x) for x in (pair, [design("m", "max"), design("n", "max")])))
    controller = taught(model)
    pair.remove(controller.ask(1)[0].candidate)
    controller.tell(Proposal(pair[0], "warm start"), Feedback(2.0))
    assert controller.ask(1)[0].candidate[0][1] == "max"


def test_stand_ins_keep_their_origin_and_the_notes_say_why():
    controller = taught(toy.FakeModel(*["No."] * 4))
    assert [proposal.origin for proposal in controller.ask(2)] == [FALLBACK] * 2
    assert "no candidate" in controller.notes()[0]


@pytest.mark.parametrize("kept", range(5))
def test_a_screened_search_resumes_from_any_exchange(kept):
    original = toy.make("llm", toy.space(2), proposals=3)
    proposals = toy.search(original, 4, count=8)
    model = toy.FakeModel()
    resumed = toy.make(
        "llm", toy.space(2), llm=model, proposals=3, replay=json.loads(json.dumps(original.transcript))[:kept]
    )
    assert toy.search(resumed, 4, count=8) == proposals
    assert len(model.requests) == 4 - kept


def test_sites_scores_teach_more_than_the_pooled_one():
    space = toy.space(6)
    tried, untried = drawn(space, 30), drawn(space, 100, seed=1)
    truth = [toy.evaluate(candidate).score for candidate in untried]

    def skill(feedback):
        return np.corrcoef(Forecast(space, {x: feedback(x) for x in tried}).predict(untried)[0], truth)[0, 1]

    assert skill(toy.evaluate) > skill(lambda x: Feedback(toy.evaluate(x).score)) + 0.1 > 0.3


def test_a_site_learns_from_the_others_about_an_option_that_it_never_tried():
    space, chance = DesignSpace({"layer": tuple("abcdefg"), "join": tuple("uvwxyz")}, 2), random.Random(0)
    results = {}
    for _ in range(30):
        candidate = tuple((chance.choice(options), chance.choice("uvwxyz")) for options in ("abcdefg", "bcdef"))
        scores = ["abcdefg".index(layer) for layer, _ in candidate]
        results[candidate] = Feedback(sum(scores), scores)
    poor, good = Forecast(space, results).predict([(("d", "u"), (layer, "u")) for layer in "ag"])[0]
    assert good > poor + 0.5


def test_a_site_counts_as_much_as_it_moves_the_pooled_score():
    local = np.random.default_rng(0).normal(size=(200, 3))
    assert forecast._site_weights(local, local @ [0.8, 0.2, 0.0]) == pytest.approx([0.8, 0.2, 0.0], abs=0.02)


def test_failures_gaps_and_a_long_history_leave_the_forecast_sound(monkeypatch):
    monkeypatch.setattr(forecast, "MOST_ROWS", 120)
    space = toy.space(3)
    results = {}
    for number, candidate in enumerate(drawn(space, 60)):
        whole = toy.evaluate(candidate)
        scores = [whole.site_scores[0], None, math.nan if number % 3 else whole.site_scores[2]]
        results[candidate] = None if candidate[0][1] == "zero" else Feedback(whole.score, scores)
    untried = drawn(space, 100, seed=1)
    promise = Forecast(space, results).expected_improvement(untried)
    assert np.isfinite(promise).all() and untried[promise.argmax()][0][1] != "zero"
