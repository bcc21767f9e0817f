"""The models that a site keeps: the baselines, its own, the federated one, and the ensemble of those two."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from graphwright.federation import messages
from graphwright.federation.alone import Alone, LocalModel
from graphwright.federation.personal import Adaptation, Adapter, Members
from graphwright.federation.weighing import LEAST_WEIGHT, federated_and_local, likely_local_weight, own_weights, shrunk
from graphwright.models.ensemble import Ensemble, Model
from graphwright.models.known_nodes import KnownLabels
from graphwright.models.members import EnsembleMember, blend, network_with
from graphwright.models.pipeline import Pipeline, Predicted
from graphwright.runtime.context import RunContext
from graphwright.search.finalising import predicted_at, with_spread
from graphwright.training.task import Task


class SiteModels:
    """Builds a site's models as the coordinator asks. Only weights of ensembles are returned to it.

    Args:
        blank: The agreed encoders and target, without members.

    Attributes:
        held_out: Each model by name, with its predictions for the validation and the test nodes.
        refitted: The result, once it is trained again on every label.
        adaptation: What the site kept of the local stage.
        local_weight: That of its own model in the result.
    """

    def __init__(self, alone: Alone, task: Task, blank: Pipeline) -> None:
        self._alone, self._task, self._blank, self._scorer = alone, task, blank, alone.scorer
        self.encodings = alone.encodings
        self.held_out: dict[str, Predicted[Any]] = {}
        self.refitted: Model | None = None
        self.adaptation, self.local_weight = Adaptation(), 0.0
        self._local: LocalModel | None = None  # if it is one that could help
        self._own_weights: dict[str, float] = {}  # of the federated networks, by their names
        self._own_local_weights: tuple[float, ...] = ()
        self._weights: tuple[Sequence[float], Sequence[float]] = ((), ())  # in the result, and in its fallback

    def search_alone(self, request: messages.SearchAlone, context: RunContext) -> None:
        """Keep the site's own model as ``local``."""
        self._local = self._alone.search(request, context)
        own, values = (self._local or self._alone.constant(self._task, self._blank)).predicted
        target = self._scorer.target
        is_whole = own.target.width == target.width
        model = Ensemble((1.0,), (own,), own.target if is_whole else target)
        predicted = Predicted(model, model.combine([values]))
        self.held_out["local"] = predicted if model.target is own.target else self._decided(predicted, None)

    def weigh(self, request: messages.Weigh) -> messages.Weighed:
        """Return the weights that suit this site: of all the networks, and of those that read no labels."""
        task, parts = self._task, request.parts
        if not len(task.validation):
            return messages.Weighed()
        predictions = [blend([_member(x, 1.0)], task.target, task.inputs, task.validation.nodes) for x in parts]
        weights = own_weights(predictions, task.validation.y, task, request.seed)
        self._own_weights = dict(zip((part.name for part in parts), weights, strict=True))
        unlabelled = [k for k, part in enumerate(parts) if part.architecture.labels == "none"]
        fallback = np.zeros(len(parts))
        fallback[unlabelled] = own_weights([predictions[k] for k in unlabelled], task.validation.y, task, request.seed)
        return messages.Weighed(weights, tuple(fallback.tolist()) if unlabelled else ())

    def keep(self, request: messages.Keep) -> None:
        parts = request.parts
        weights = [part.weight for part in parts], [part.fallback_weight for part in parts]
        self.held_out[request.name] = self._predicted(self._pipeline(_members(parts), *weights, self._task))

    def keep_predictions(self, name: str, values: np.ndarray) -> None:
        """Keep a baseline that has no model to save."""
        self.held_out[name] = Predicted(self._pipeline((), (), (), self._task), values)

    def adapt(self, request: messages.Adapt, context: RunContext) -> messages.Weighed:
        """Keep the networks as ``federated``, with weights nearer the site's own and after the local stage.

        Return the weights that suit this site of that model and of its own, if it has one.
        """
        task, parts = self._task, request.parts
        own = np.array([self._own_weights.get(part.name, 0.0) for part in parts])
        own_shares = tuple(own / own.sum()) if own.any() else ()
        weights = shrunk(own_shares, [part.weight for part in parts], len(task.validation)).tolist()
        self._weights = weights, [part.fallback_weight for part in parts]

        def merit(members: Members) -> float:
            predictions = self._pipeline(members, *self._weights, task).predict_from(task.inputs, task.validation.nodes)
            target = self._scorer.decided_at_site(task.validation, predictions, None)
            return task.metric.signed(task.metric.or_worst(target.score(task.metric, task.validation.y, predictions)))

        members, self.adaptation = _members(parts), Adaptation()
        may_adapt = request.fine_tune and not all(part.personal for part in parts)
        if may_adapt and len(task.train) and self._scorer.can_judge(task.validation):
            adapter = Adapter(task, self._scorer.target, [part.personal for part in parts], request.seed, context)
            members, self.adaptation = adapter.choose(members, request.fine_tune, merit)
        predicted = self._predicted(self._pipeline(members, *self._weights, task))
        # The spread reads the columns that say most of the training labels.
        self.held_out["federated"] = (
            with_spread(predicted, task, self._held_out_nodes) if len(task.train) else predicted
        )
        if self._local is not None:
            self._own_local_weights = federated_and_local(*self._on_validation(self._local), task, request.seed)
        return messages.Weighed(self._own_local_weights)

    def weigh_alone(self) -> float:
        """Return the weight of the site's own model in a run that pools none. `decide` then takes it as it is."""
        self._own_local_weights = ()
        return 0.0 if self._local is None else likely_local_weight(*self._on_validation(self._local), self._task)

    def _on_validation(self, local: LocalModel) -> tuple[np.ndarray, np.ndarray]:
        """Return the predictions of the federated model, and those of the site's own."""
        nodes = self._task.validation.nodes
        own = self._task.target.adopt(local.predicted.model.target, local.for_weighing[nodes])
        return self.held_out["federated"].values[nodes], own

    def decide(self, request: messages.Decide) -> None:
        """Give a model its decision rule. The ``result`` is first put together."""
        if request.name == "result":
            self.held_out["result"] = self._result(request.local_weight)
        if request.name in self.held_out:
            self.held_out[request.name] = self._decided(self.held_out[request.name], request.decision)

    def _result(self, pooled_weight: float) -> Predicted[Any]:
        federated = self.held_out["federated"]
        weights = shrunk(self._own_local_weights, (1 - pooled_weight, pooled_weight), len(self._task.validation))
        if self._local is None or weights[1] < LEAST_WEIGHT:
            self.local_weight = 0.0
            return federated
        self.local_weight = min(float(weights[1]), 1 - LEAST_WEIGHT)  # a user may ask the model for its network
        local = self._local.predicted
        model = Ensemble(
            (1 - self.local_weight, self.local_weight), (federated.model, local.model), self._scorer.target
        )
        return Predicted(model, model.combine([federated.values, local.values]))

    def refit(self, request: messages.Refit, everything: Task, context: RunContext) -> None:
        """Repeat the local stage on networks that were trained on every label, and refit the site's own model."""
        personal = [part.personal for part in request.parts]
        adapter = Adapter(everything, self._scorer.target, personal, request.seed, context)
        federated = self._pipeline(adapter.repeat(_members(request.parts), self.adaptation), *self._weights, everything)
        before, scored = self.held_out["federated"].model, self.held_out["result"].model
        federated = replace(federated, spread=before.spread, fallback_spread=before.fallback_spread)
        if self._local is not None and isinstance(scored, Ensemble):
            local = self._alone.refit(self._local, request.seed, context.lasting(request.seconds))
            self.refitted = replace(scored, pipelines=(federated, local))
        else:
            self.refitted = replace(federated, target=scored.target)

    def leading(self) -> tuple[Pipeline, Task]:
        """Return the heavier of the result's pipelines, and the task that it learned."""
        local = self._local
        if local and local.task and self.local_weight > 0.5 and local.task.target.width == self._task.target.width:
            return local.predicted.model, local.task
        return self.held_out["federated"].model, self._task

    def _pipeline(
        self, members: Members, weights: Sequence[float], fallback_weights: Sequence[float], task: Task
    ) -> Pipeline:
        chosen = _weighted(members, weights)
        model = replace(self._blank, members=chosen)
        if all(member.predictor.architecture.labels == "none" for member in chosen):
            return model
        fallback_members = _weighted(members, fallback_weights)
        if not len(task.train):
            return replace(model, members=fallback_members or chosen)
        return replace(model, known_labels=KnownLabels.of(task.inputs), fallback_members=fallback_members)

    @property
    def _held_out_nodes(self) -> np.ndarray:
        return np.union1d(self._alone.data.split.validation, self._alone.data.split.test)

    def _predicted(self, model: Pipeline) -> Predicted[Pipeline]:
        return Predicted(model, predicted_at(model, self._task.inputs, self._held_out_nodes))

    def _decided(self, predicted: Predicted[Any], pooled: Any) -> Predicted[Any]:
        validation = self._task.validation
        target = self._scorer.decided_at_site(validation, predicted.values[validation.nodes], pooled)
        return Predicted(replace(predicted.model, target=target), predicted.values)


def _member(part: messages.Part, weight: float) -> EnsembleMember:
    network = network_with(part.architecture, part.weights)
    return EnsembleMember(weight, network, part.training, part.inverse_temperature)


def _members(parts: Sequence[messages.Part]) -> Members:
    return [_member(part, part.weight) for part in parts]


def _weighted(members: Members, weights: Sequence[float]) -> tuple[EnsembleMember, ...]:
    """Return the members that have a weight, the heaviest first."""
    weighted = (member._replace(weight=x) for member, x in zip(members, weights, strict=True) if x > 0)
    return tuple(sorted(weighted, key=lambda member: -member.weight))
