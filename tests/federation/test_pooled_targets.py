"""What the sites' sums give for numbers and sets, against the same from all their examples."""

from dataclasses import astuple, replace
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.special
import torch

from graphwright import InputError
from graphwright.federation import messages, weighing
from graphwright.federation.checks import BadReply, check
from graphwright.graph.examples import Examples
from graphwright.targets.label_sets import LabelSets
from graphwright.targets.metric_state import pooled
from graphwright.targets.metrics import AVERAGE_PRECISION, METRICS, R2, RMSE
from graphwright.targets.numbers import Numbers
from graphwright.targets.pooled_numbers import PooledNumbers, pooled_moments
from graphwright.targets.pooled_sets import PooledSets
from graphwright.targets.pooling import LabelSummary
from graphwright.targets.thresholds import threshold_for_f1
from graphwright.targets.transform import Moments

SITES = np.split(np.arange(2000), [0, 1, 700])  # one is empty, and one has a single node


def numbers(metric=R2):
    """Return a scorer, labels and predictions. The labels lie off the agreed mean, and rise from site to site."""
    random = np.random.default_rng(0)
    values = np.sort(random.lognormal(4, 0.5, 2000))
    target = Numbers.of(Moments.of(0.7 * values), metric)
    predicted = (values * random.lognormal(0, 0.2, 2000) - target.moments.mean) / target.deviation
    predictions = np.column_stack([predicted, random.uniform(0.3, 1, 2000)])
    return PooledNumbers(target, metric), target.transform(values), predictions


def sets(metric=AVERAGE_PRECISION):
    random = np.random.default_rng(0)
    likely = scipy.special.expit(random.normal([0, -2, -3], 1.5, (2000, 3)))
    y = (random.random(likely.shape) < likely).astype(np.float32)
    return PooledSets(LabelSets.of("abc", y.sum(0).astype(int).tolist(), len(y)), metric), y, likely


def state_of_sites(scorer, y, predictions):
    return pooled([scorer.state(scorer.target, y[rows], predictions[rows]) for rows in SITES])


def summary(training, validation):
    moments = tuple(Moments.of(np.array(x, float)) for x in (training, validation))
    return LabelSummary("regression", len(training) + len(validation), {}, moments)


def test_pooled_moments_are_those_of_all_the_values():
    values = np.sort(np.random.default_rng(0).lognormal(size=2000)) - 0.2
    found = pooled_moments([Moments.of(values[rows]) for rows in SITES])
    assert astuple(found) == pytest.approx(astuple(Moments.of(values)))


@pytest.mark.parametrize(("make", "tolerance"), [(numbers, 1e-9), (sets, 0.01)])
def test_pooled_scores_and_losses_are_those_of_the_pooled_examples(make, tolerance):
    scorer, y, predictions = make()
    state = state_of_sites(scorer, y, predictions)
    assert scorer.scores(state) == pytest.approx(scorer.target.scores(y, predictions), abs=tolerance)
    assert scorer.validation_score(state).loss == pytest.approx(scorer.target.loss_of_predictions(predictions, y))
    assert scorer.feedback(state) == pytest.approx(scorer.target.feedback(y, predictions), abs=tolerance)
    assert scorer.scores(scorer.blank) is None


@pytest.mark.parametrize(
    ("make", "metric"),
    [(numbers, "r2"), (numbers, "rmse"), (numbers, "mae"), (sets, "average_precision"), (sets, "macro_f1")],
)
def test_the_sums_give_the_interval_that_the_examples_do(make, metric):
    scorer, y, predictions = make(METRICS[metric])
    low, high = scorer.target.interval(scorer.metric, y, predictions)
    assert scorer.interval(state_of_sites(scorer, y, predictions)) == pytest.approx([low, high], abs=(high - low) / 7)


def test_a_site_with_few_labels_takes_the_radius_of_the_pooled_errors():
    scorer, y, predictions = numbers()
    rule = scorer.pooled_rule(state_of_sites(scorer, y, predictions))
    few, enough = (scorer.decided_at_site(Examples(np.arange(n), y[:n]), predictions[:n], rule) for n in (8, 9))
    assert 1 <= few.radius / scorer.target.decided(R2, y, predictions).radius < 1.1
    assert enough == scorer.target.decided(R2, y[:9], predictions[:9])


def test_a_site_with_few_labels_takes_the_thresholds_of_the_pooled_probabilities():
    scorer, y, predictions = sets()
    rule = scorer.pooled_rule(state_of_sites(scorer, y, predictions))
    few = scorer.decided_at_site(Examples(np.arange(5), y[:5]), predictions[:5], rule)
    assert [x.threshold for x in few.rules] == pytest.approx([*map(threshold_for_f1, predictions.T)], abs=0.002)


def test_diverged_predictions_and_undefined_scores_stay_finite_and_rank_last():
    scorer, y, predictions = numbers()
    real = scorer.validation_score(state_of_sites(scorer, y, predictions))
    wild = [scorer.state(scorer.target, y, predictions * [x, 1]) for x in (np.nan, np.inf)]
    for state in (*wild, scorer.blank):
        score = scorer.validation_score(state)
        assert state.is_possible and np.isfinite(score).all() and score < real
    single = scorer.state(scorer.target, y[:1], predictions[:1])
    assert scorer.score(single) is None and scorer.validation_score(single).score == -single.loss


def test_equal_numbers_are_refused_or_change_the_metric():
    with pytest.raises(InputError, match="nothing to learn"):
        PooledNumbers.agree([summary([0.1] * 3, [1, 2]), summary([0.1] * 7, [3])], None)
    sites = [summary([1], [0.1] * 3), summary([2], [0.1] * 7)]
    assert PooledNumbers.agree(sites, None).metric == RMSE
    with pytest.raises(InputError, match="r2 needs different labels"):
        PooledNumbers.agree(sites, "r2")


def test_sites_with_different_means_are_skewed():
    def skew(shift):
        sites = [summary([-1, 1] * 9, [0, 1]), summary([shift - 1, shift + 1] * 9, [shift, shift + 1])]
        return PooledNumbers.agree(sites, None).label_skew(sites)

    assert skew(0) == 0 < skew(0.5) < 0.25 < skew(5)


@pytest.mark.parametrize(
    ("counts", "cause"),
    [([{"a": 5}, {"a": 5}], "nothing to learn"), ([{}, {}], "nothing to learn"), ([{"a": 2}, {"A": 2}], "one label")],
)
def test_sets_that_cannot_be_agreed_are_refused(counts, cause):
    with pytest.raises(InputError, match=cause):
        PooledSets.agree([LabelSummary("multilabel", 5, own) for own in counts], None)


def test_a_sites_own_model_is_not_weighed_with_a_bias_that_stacking_removes():
    random = np.random.default_rng(0)
    values = random.standard_normal(400)
    target = Numbers.of(Moments.of(values), R2)
    y = target.transform(values)
    task = SimpleNamespace(target=target, metric=R2, validation=Examples(np.arange(400), y), folds=1)
    biased = [(y - 0.7 + 0.2 * random.standard_normal(400))[:, None] for _ in range(3)]
    assert target.score(R2, y, np.mean(biased, 0)) < 0.55
    assert target.score(R2, y, weighing.out_of_fold(biased, task, 0)) > 0.95


def changed(tensor, place, value):
    copy = tensor.clone()
    copy[place] = value
    return copy


@pytest.mark.parametrize(
    ("make", "spoil"),
    [
        (numbers, lambda x: sets()[0].blank),
        (numbers, lambda x: pooled([x, x])),
        (numbers, lambda x: replace(x, covered=x.nodes + 1)),
        (numbers, lambda x: replace(x, loss=-1.0)),
        (numbers, lambda x: replace(x, products=x.products.float())),
        (numbers, lambda x: replace(x, products=x.products[:4, :4])),
        (numbers, lambda x: replace(x, products=changed(x.products, (2, 2), np.nan))),
        (numbers, lambda x: replace(x, products=changed(x.products, (2, 2), 0))),
        (numbers, lambda x: replace(x, products=changed(x.products, ([0, 2], [2, 0]), 0))),
        (numbers, lambda x: replace(x, products=changed(x.products, ([0, 3], [3, 0]), 1e9))),
        (numbers, lambda x: replace(x, histogram=0 * x.histogram, covered=0)),
        (sets, lambda x: numbers()[0].blank),
        (sets, lambda x: replace(x, decisions=2 * x.decisions, histogram=2 * x.histogram)),
        (sets, lambda x: replace(x, decisions=x.decisions[:2], histogram=x.histogram[:2])),
        (sets, lambda x: replace(x, decisions=x.decisions.flip(1))),
        (sets, lambda x: replace(x, decisions=x.decisions + torch.tensor([9999, -9999]).int())),
    ],
)
def test_sums_that_no_nodes_could_have_are_refused(make, spoil):
    scorer, y, predictions = make()
    known, state = messages.Description(3000, 0, len(y), {}, {}, {}), scorer.state(scorer.target, y, predictions)

    def send(state):
        reply = messages.decode(messages.encode(messages.Tallies({"result": state}, {})))
        check(messages.Decide("result"), reply, known, scorer.blank)

    send(state)
    with pytest.raises(BadReply, match="counts"):
        send(spoil(state))


GOOD = Moments.of(np.array([1.0, 2.0, 6.0]))


@pytest.mark.parametrize(
    "changes",
    [
        {"moments": (GOOD,)},
        {"moments": (GOOD, replace(GOOD, count=4))},
        {"moments": (GOOD, replace(GOOD, variance=-1.0))},
        {"moments": (GOOD, replace(GOOD, variance=1e300, has_negative=True))},
        {"moments": (GOOD, replace(GOOD, third=1e6))},
        {"moments": (GOOD, replace(GOOD, mean=-3.0))},
        {"classes": {"a": 6}},
        {"task": "classification", "classes": {"a": 6}},
        {"task": "multilabel", "classes": {"a": 7}, "moments": ()},
    ],
)
def test_a_description_of_impossible_labels_is_refused(changes):
    good = messages.Description(9, 3, 3, {}, {"columns": []}, {}, "regression", (GOOD, GOOD))
    for site in (good, replace(good, task="multilabel", classes={"a": 6, "b": 4}, moments=())):
        check(messages.Describe(0), site, None, None)
    with pytest.raises(BadReply, match="description of itself"):
        check(messages.Describe(0), replace(good, **changes), None, None)
