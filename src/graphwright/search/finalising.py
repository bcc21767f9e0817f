"""From the trials that a search chose to a calibrated model. Only validation labels take part."""

from dataclasses import replace

import numpy as np

from graphwright.models.known_nodes import KnownPoints, KnownPositions, known_labels_of
from graphwright.models.members import EnsembleMember
from graphwright.models.pipeline import Pipeline, Predicted
from graphwright.nn.aggregates import within_reach
from graphwright.nn.architecture import embeddings_of
from graphwright.nn.costs import prediction_seconds
from graphwright.nn.inputs import Inputs
from graphwright.search.result import Mixture, SearchResult
from graphwright.targets.numbers import Numbers
from graphwright.targets.target import Target
from graphwright.training.spread import FEWEST_ERRORS, Spread
from graphwright.training.task import Task


def members_of(mixture: Mixture, target: Target) -> tuple[EnsembleMember, ...]:
    return tuple(member for weight, output in mixture for member in output.members(weight, target))


def with_members(model: Pipeline, result: SearchResult, task: Task) -> Pipeline:
    """Return the model with a search's members, and with the task's labels, positions and points if they read those."""
    reads_labels = any(output.trial.architecture.labels != "none" for _, output in result.members)
    positions = max(output.trial.architecture.positions for _, output in result.members)
    configs = [output.trial.architecture for _, output in (*result.members, *result.fallback_members)]
    has_layers, embeddings = any(config.layers for config in configs), embeddings_of(*configs)
    return replace(
        model,
        linked=model.linked if has_layers or model.linked is None else model.linked.without_layers(),
        members=members_of(result.members, task.target),
        fallback_members=members_of(result.fallback_members, task.target),
        known_labels=known_labels_of(task.inputs) if reads_labels else None,
        known_positions=KnownPositions.of(task.inputs, positions) if positions else None,
        known_points=KnownPoints.of(task.inputs, embeddings) if embeddings else None,
    )


def _out_of_fold(model: Pipeline, task: Task) -> np.ndarray:
    """Predict each fold's examples by the members that were neither trained on them nor shown their labels."""
    if task.folds == 1:
        return model.predict_from(task.inputs, task.validation.nodes)

    def of_fold(members: tuple[EnsembleMember, ...], fold: int) -> tuple[EnsembleMember, ...]:
        return tuple(member._replace(weight=member.weight * task.folds) for member in members[fold :: task.folds])

    predictions = []
    for fold, part in enumerate(task.parts):
        alone = replace(
            model, members=of_fold(model.members, fold), fallback_members=of_fold(model.fallback_members, fold)
        )
        predictions.append(alone.predict_from(part.inputs, part.validation.nodes))
    return np.concatenate(predictions)


def finalise(model: Pipeline, task: Task, nodes: np.ndarray | None) -> Predicted:
    """Calibrate a model and choose its decision rule. Predict ``nodes``, which include those for validation, or all."""
    target, validation = model.target, task.validation
    nodes = np.arange(task.inputs.store.n_examples) if nodes is None else nodes
    predictions = predicted_at(model, task.inputs, nodes if task.folds == 1 else np.setdiff1d(nodes, validation.nodes))
    if task.folds > 1:
        predictions[validation.nodes], nodes = _out_of_fold(model, task), np.union1d(nodes, validation.nodes)
    if len(model.members) > task.folds and model.members[0].offsets is None:  # stacking has calibrated the others
        factor = target.calibrate_mean(predictions[validation.nodes], validation.y)
        model = replace(model, inverse_temperature=factor)
        predictions[nodes] = target.scale(predictions[nodes], factor)
    model, predictions = with_spread(Predicted(model, predictions), task, nodes)
    decided = target.decided(task.metric, validation.y, predictions[validation.nodes])
    return Predicted(replace(model, target=decided), predictions)


def finalise_in_time(model: Pipeline, searched: Task, whole: Task, nodes: np.ndarray) -> Predicted:
    """The same for timed examples. ``searched`` is ``whole`` without the later examples, which are predicted only now.

    ``whole`` shows them the validation labels too, of which they read those that are old enough.
    """
    model, on_validation = finalise(model, searched, searched.validation.nodes)
    inputs = whole.inputs
    if model.known_labels is not None:
        model = replace(model, known_labels=known_labels_of(inputs))
    predictions = predicted_at(model, inputs, nodes)
    rows = whole.train_and_validation.nodes[searched.validation.nodes]
    predictions[rows] = on_validation[searched.validation.nodes]
    return Predicted(model, predictions)


def predicted_at(model: Pipeline, inputs: Inputs, nodes: np.ndarray) -> np.ndarray:
    """Return a row for each node of the graph, which is right for these."""
    found = model.predict_from(inputs, nodes)
    predictions = np.zeros((inputs.store.n_examples, found.shape[1]))
    predictions[nodes] = found
    return predictions


def with_spread(predicted: Predicted[Pipeline], task: Task, nodes: np.ndarray) -> Predicted[Pipeline]:
    """Have a model of numbers learn where it errs most. ``nodes`` are those that are predicted."""
    (model, predictions), validation = predicted, task.validation
    target = model.target
    if not isinstance(target, Numbers) or not len(validation):
        return predicted
    found = target.transformed(predictions[validation.nodes])
    errors = validation.y - found
    if model.fallback_members:
        fallback = replace(model, members=model.fallback_members, fallback_members=())
        theirs = np.abs(validation.y - target.transformed(_out_of_fold(fallback, task))).mean()
        model = replace(model, fallback_spread=max(1.0, float(theirs / (np.abs(errors).mean() + 1e-6))))
    spreads = model.spreads(task.inputs, validation.nodes, found)
    if len(validation) >= FEWEST_ERRORS:
        spread, unseen = Spread.fit(task, model.own_labels(task.inputs), found, errors / spreads)
        model, spreads = replace(model, spread=spread), spreads * unseen
    predictions[nodes, 1] = model.spreads(task.inputs, nodes, target.transformed(predictions[nodes]))
    predictions[validation.nodes, 1] = spreads
    return Predicted(model, predictions)


def seconds_to_predict(result: SearchResult, task: Task) -> float:
    """Return an estimate for every node, with the writing."""
    outputs = [output for _, output in result.members]
    if result.fallback_members and not within_reach(task.inputs).all():
        outputs += [output for _, output in result.fallback_members]
    trials = [output.trial for output in outputs for _ in output.weights]
    writing = 2e-7 * task.shape.examples * (10 + task.target.width)
    return writing + 1.5 * sum(prediction_seconds(x.architecture, task.shape, x.best_epoch) for x in trials)
