import random
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import scipy.sparse
import torch
from builders import CLASS_METRICS, classes_of, small_graph, tangled_graph, task_of

from graphwright.features.encoding import Encoder
from graphwright.graph.examples import Examples
from graphwright.nn.architecture import Architecture, BoostingConfig, RidgeConfig
from graphwright.runtime.context import RunContext
from graphwright.search.auto.ensemble import greedy_ensemble, stacked, with_a_network
from graphwright.search.auto.estimates import Estimates, Size
from graphwright.search.auto.meta_features import MetaFeatures
from graphwright.search.auto.portfolio import boosting_recipe, network, portfolio
from graphwright.search.auto.refinement import Refiner
from graphwright.search.auto.sampler import AutoSampler
from graphwright.search.auto.space import changed, spaces
from graphwright.search.jobs import Job, perform
from graphwright.search.samplers import Suggestion
from graphwright.search.settings import AutoSettings
from graphwright.search.trial import Recipe, Trial, TrialOutput
from graphwright.targets.calibration import best_inverse_temperature
from graphwright.targets.metrics import ValidationScore
from graphwright.targets.selection_loss import CrossEntropy
from graphwright.training.passes import score_outputs
from graphwright.training.task import Task


def measured(graph):
    return task_of(graph), MetaFeatures.of(task_of(graph), Encoder.fit(graph))


TASK, TRAITS = measured(tangled_graph())


def trial_of(recipe, number=0, origin="one", stage="portfolio"):
    return Trial(stage, number, recipe.architecture, recipe.training, origin=origin)


def result(number, loss, likelihoods=(0.5,), recipe=None):
    trial = trial_of(recipe or network(TRAITS, "gcn"), number)
    return TrialOutput(
        replace(trial, validation_score=ValidationScore(0.5, -loss)),
        (),
        torch.tensor([[x, 1 - x] for x in likelihoods]),
    )


def suggested(task, meta_features, settings, context, count):
    sampler, trials = AutoSampler(meta_features, settings, Estimates(Size.of(task), context), context.deadline), []
    while len(trials) < count and (found := sampler.suggest(trials, len(trials))):
        trial = trial_of(found.recipe, len(trials), found.origin, found.stage)
        trials.append(replace(trial, status="done", validation_score=ValidationScore(0.5, -1.0)))
    return trials


def test_the_order_follows_the_homophily():
    def before(first, second, homophily):
        names = [entry.name for entry in portfolio(measured(small_graph(400, homophily))[1], True)]
        return names.index(first) < names.index(second)

    assert before("appnp", "acm", 0.9) and before("acm", "appnp", 0.1)


def test_graphsage_comes_before_networks_of_many_steps_on_a_large_graph():
    large = replace(TRAITS, shape=TRAITS.shape._replace(nodes=1_000_000, edges=10_000_000, labelled=60_000))
    names = [entry.name for entry in portfolio(large, True)]
    assert names.index("sage") < min(names.index("gprgnn"), names.index("appnp"))


def test_traits_come_from_the_edges():
    assert TRAITS.directed and TRAITS.weighted and set(TRAITS.relations) == {"pays", "calls", "owns"}
    graph = small_graph()
    mutual = measured(replace(graph, edges=np.hstack([graph.edges, graph.edges[::-1]]), directed=True))[1]
    assert not (mutual.directed or mutual.weighted or mutual.relations)


@pytest.mark.parametrize("sparse", [False, True])
def test_every_member_and_any_draw_from_the_space_trains(sparse):
    graph = tangled_graph()
    words = scipy.sparse.random(60, 300, 0.05, format="csr", dtype=np.float32, random_state=0)
    task, meta_features = measured(replace(graph, features=words) if sparse else graph)
    change, chance, trials = partial(changed, meta_features=meta_features), random.Random(0), []
    refiner = Refiner(meta_features, spaces(meta_features, True), Estimates(Size.of(task), RunContext()), change)
    given = [Suggestion("", entry.recipe, entry.name) for entry in portfolio(meta_features, True)]
    given += [refiner.draw(chance) for _ in range(15)]
    for number in range(len(given) + 25):
        _, recipe, origin, _ = given[number] if number < len(given) else refiner.vary(trials, chance)
        brief = Recipe(recipe.architecture, replace(recipe.training, epochs=2))
        trials.append(perform(Job(trial_of(brief, number, origin), 0), task, RunContext()).trial)
    assert all(trial.status == "done" and np.isfinite(trial.loss) for trial in trials)
    assert {len(trial.architecture.layers) for trial in trials} >= {0, 1, 2, 8}
    assert {type(trial.architecture) for trial in trials} == {Architecture, BoostingConfig, RidgeConfig}


def test_switching_a_part_off_keeps_it_out_and_no_recipe_comes_twice():
    trials = suggested(TASK, TRAITS, AutoSettings(labels=False, trees=False), RunContext(), 60)
    assert {trial.stage for trial in trials} == {"portfolio", "refinement"}
    assert not any(isinstance(x.architecture, BoostingConfig) or x.architecture.labels != "none" for x in trials)
    refinements = [trial.recipe for trial in trials if trial.stage == "refinement"]
    assert len(set(refinements)) == len(refinements) > 10


def test_a_trial_that_the_time_or_the_memory_cannot_hold_is_not_begun():
    large = replace(TRAITS, shape=TRAITS.shape._replace(nodes=200_000, edges=9_000_000, labelled=2000))

    def depths(seconds, memory):
        task = replace(TASK, memory=memory)
        vars(task)["shape"] = large.shape
        trials = suggested(task, large, AutoSettings(search="none"), RunContext().lasting(seconds), 100)
        return {len(trial.architecture.layers) for trial in trials}

    assert depths(5, 1e12) == depths(1e6, 1e8) == {0} and max(depths(1e6, 1e12)) == 8


def test_an_ensemble_of_trees_is_given_the_best_network():
    trees, poor, good = result(0, 0.1, recipe=boosting_recipe(TRAITS)), result(1, 0.9), result(2, 0.5)
    mixture = with_a_network([(1.0, trees)], [trees, poor, good])
    assert [(weight, output.trial.number) for weight, output in mixture] == [(0.99, 0), (0.01, 2)]
    assert len(with_a_network([(0.5, trees), (0.5, poor)], [trees, poor, good])) == 2


def test_the_ensemble_joins_trials_whose_errors_differ():
    left, right = [0.9] * 500 + [0.2] * 500, [0.2] * 500 + [0.9] * 500
    pool = [result(k, 1.0, likelihoods=x) for k, x in enumerate([left, [0.3] * 1000, right, left])]
    loss = CrossEntropy(np.zeros(1000, int), np.array([1000, 0]))
    weights = {found.trial.number: weight for weight, found in greedy_ensemble(pool, 10, 0, loss)}
    assert weights.keys() == {0, 2} and weights[2] == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy"])
def test_stacking_adds_up_independent_evidence_and_restores_the_class_sizes(metric):
    """Two models each see a Gaussian cue and assume even classes. A third knows nothing."""
    random, sizes = np.random.default_rng(0), np.array([16000, 4000])
    y = random.permutation(np.repeat([0, 1], sizes))
    cues = [np.eye(2)[y] + random.standard_normal((20000, 2)) for _ in range(2)] + [random.normal(size=(20000, 2))]
    outputs = [result(k, 1.0)._replace(predictions=torch.tensor(x).float().softmax(1)) for k, x in enumerate(cues)]
    mixture = stacked([(1 / 3, x) for x in outputs], classes_of(sizes).selection_loss(CLASS_METRICS[metric], y))
    factors = {x.trial.number: weight * x.trial.inverse_temperature for weight, x in mixture}
    assert [factors.get(k, 0) for k in range(3)] == pytest.approx([1, 1, 0], abs=0.06)
    assert -np.diff(mixture[0][1].offsets) == pytest.approx(np.log(4), abs=0.08)


@pytest.mark.parametrize("factor", [0.25, 1.0, 4.0])
def test_calibration_undoes_a_factor_on_the_logits(factor):
    generator = torch.Generator().manual_seed(0)
    logits = 1.5 * torch.randn(1000, 3, generator=generator)
    labels = torch.multinomial(logits.softmax(1), 1, generator=generator)[:, 0]
    assert factor * best_inverse_temperature(factor * logits, labels) == pytest.approx(1, rel=0.2)


@pytest.mark.parametrize("metric", CLASS_METRICS)
def test_the_metric_decides_between_a_model_of_the_common_classes_and_one_of_the_rare(metric):
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(4), [950, 950, 50, 50]))
    part, counts = Examples(np.arange(2000), labels), 2 * np.bincount(labels)
    task, pool, predictions = (
        Task(TASK.inputs, classes_of(counts, CLASS_METRICS[metric]), CLASS_METRICS[metric], part, part),
        [],
        [],
    )
    for number, strengths in enumerate([[2.0, 2.0, 0.0, 0.0], [0.5, 0.5, 3.0, 3.0]]):
        # Each class's own cue is Gaussian, so these are the exact log-odds.
        cues = np.eye(4)[labels] * strengths + np.random.default_rng(number).standard_normal((2000, 4))
        logits = torch.tensor(cues * strengths - np.square(strengths) / 2 + np.log(counts)).float()
        trial = replace(result(number, 0).trial, validation_score=score_outputs(logits, task, calibrated=True))
        predictions.append(logits.softmax(1))
        pool.append(TrialOutput(trial, {}, task.selection_loss.needed(predictions[-1])))
    scores = [x.trial.validation_score.score for x in pool]
    ((_, single),) = greedy_ensemble(pool, 1, 0, task.selection_loss)
    assert single.trial.number == np.argmax(scores) == (0 if metric in ("accuracy", "roc_auc") else 1)

    def merit(mixture):
        return score_outputs(sum(weight * predictions[x.trial.number] for weight, x in mixture).log(), task).score

    if metric != "accuracy":
        plain = CrossEntropy(labels, counts)
        plain_pool = [x._replace(predictions=plain.needed(predictions[x.trial.number])) for x in pool]
        by_plain_loss = merit(greedy_ensemble(plain_pool, 10, 0, plain))
        assert merit(greedy_ensemble(pool, 10, 0, task.selection_loss)) > max(*scores, by_plain_loss)
