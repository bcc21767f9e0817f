"""A member of a federation. Its graph never leaves this object: `handle` is its only door."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from graphwright.base.records import from_json, to_plain
from graphwright.features.agreement import rounded, summarise
from graphwright.features.encoding import Encoder
from graphwright.federation import messages
from graphwright.federation.alone import Alone
from graphwright.federation.flagnns import evolve
from graphwright.federation.learners import DartsLearner, FedPubLearner, GradientLearner, Learner
from graphwright.federation.site_data import SiteData
from graphwright.federation.site_models import SiteModels
from graphwright.graph.examples import Examples
from graphwright.graph.graph import Graph
from graphwright.graph.splits import Split
from graphwright.models.model import Encodings
from graphwright.models.pipeline import Pipeline
from graphwright.nn.parameters import derive_seed
from graphwright.runtime.checkpoint import optimiser_state, restore_optimiser
from graphwright.runtime.context import RunContext
from graphwright.search.auto.estimates import Size
from graphwright.search.auto.meta_features import MetaFeatures
from graphwright.search.controlled import profile_of
from graphwright.search.in_time import for_search
from graphwright.search.resources import Resources
from graphwright.tables.schema import Schema
from graphwright.targets.agreement import SCORERS, scorer_of
from graphwright.targets.metric_state import MetricState
from graphwright.targets.metrics import ValidationScore
from graphwright.targets.pooling import PooledScorer, finite
from graphwright.training.optimisers import Optimiser
from graphwright.training.passes import outputs_of, validate
from graphwright.training.task import Task

_LEARNERS = {"network": Learner, "gradient": GradientLearner, "darts": DartsLearner, "fedpub": FedPubLearner}
_ROUGH = (
    "It has too few validation labels, and none are pooled with --epsilon, so its intervals or thresholds are rough."
)
_WEAK_DELTA = "With so many nodes, this δ does not rule out that some are exposed. Lower --delta."


class Site:
    """One member's graph, which answers a coordinator's requests.

    Args:
        allot: Gives the federated task its device and its memory, or refuses one that cannot fit.
        plan: Does the same for the site's own search, and gives it workers.

    Attributes:
        context: Its checkpoint, and the deadline of its local stage.
        scorer: The agreed target and metric. A class or label that only this site's test nodes have is not learned.
        examples: One for each node, or for each node at a time. ``split`` divides them.
        models: What the coordinator had it keep.
    """

    task: Task
    scorer: PooledScorer[Any]
    examples: Examples
    models: SiteModels
    privacy: messages.PrivacyBudget | None = None  # under which it gets no pooled thresholds or intervals

    def __init__(
        self,
        name: str,
        graph: Graph,
        split: Split,
        context: RunContext,
        allot: Callable[[Task], Task] = lambda task: task,
        plan: Callable[[Task], Resources] = lambda task: Resources(task, 0, 1, False),
    ) -> None:
        self.name, self.graph, self.split = name, graph, split
        self.data = SiteData(graph, split)
        self.table_warnings: list[str] = []
        self.context, self._allot, self._plan = context, allot, plan
        self._learners: dict[str, Learner] = {}
        self._scored = False

    def handle(self, request: messages.Request) -> messages.Reply:
        match request:
            case messages.Describe():
                return self._describe(request.seed)
            case messages.Survey():
                self.data.take_form(request.form)
                return messages.Offer(self.data.catalogue.digests, self.data.catalogue.chosen)
            case messages.Agree():
                return self._agree(request)
            case messages.Train():
                return self._train_each([request])[0]
            case messages.TrainMany():
                return messages.TrainedMany(self._train_each(request.rounds))
            case messages.Evolve():
                return evolve(request, self.task)
            case messages.SearchAlone():
                self.models.search_alone(request, self.context)
            case messages.Weigh():
                return self.models.weigh(request)
            case messages.Keep():
                self.models.keep(request)
            case messages.Adapt():
                return self.models.adapt(request, self.context)
            case messages.Decide():
                self.models.decide(request)
                return messages.Tallies({request.name: self._state(request.name, self.split.validation)}, {})
            case messages.Score():
                self._scored = True
                return self._score(request.names)
            case messages.Refit():
                self.models.refit(request, self._on_every_label(), self.context)
        return messages.Done()

    @cached_property
    def unagreed_data(self) -> SiteData:
        """The data as it was before any agreement, which a resumed run compares."""
        return SiteData(self.graph, self.split)

    @cached_property
    def columns(self) -> dict[str, Any]:
        """The summary of its columns, which is rounded before it is told in the clear."""
        return summarise(self.unagreed_data.known_nodes, [self.split.column])

    def _describe(self, seed: int) -> messages.Description:
        data = self.unagreed_data
        graph, split = data.example_graph, self.split
        labels = SCORERS[graph.task].summarise(graph, split)
        return messages.Description(
            graph.n_nodes,
            len(split.train),
            len(split.validation),
            labels.counts,
            rounded(self.columns),
            profile_of(graph.edges, graph.n_nodes, Examples(split.train, graph.labels[split.train]), seed),
            labels.task,
            labels.moments,
            data.own_form,
            data.may_take_times,
        )

    def _agree(self, agreed: messages.Agree) -> messages.Measurements:
        scorer, data = scorer_of(agreed.target, agreed.metric), self.data
        data.take_form(agreed.form)
        data.take_task(scorer.target.task)
        encoder = Encoder.from_json(agreed.encoder).at_site(data.known_nodes)
        encodings = Encodings(data.graph, data.rows)
        linked, self.table_warnings = data.linked_encoder(agreed.aggregates), data.table_warnings(encoder)
        self.scorer = scorer.covering(data.example_graph)
        target, metric = self.scorer.target, self.scorer.metric
        self.examples = target.encode(data.example_graph)
        train, validation = (target.learnable(self.examples.take(x)) for x in (self.split.train, self.split.validation))
        self.task = self._allot(Task(encodings.by(encoder, linked), target, metric, train, validation).showing_labels())
        blank = Pipeline(encoder, Schema.of(data.graph.reading), target, linked=linked)
        self.models = SiteModels(Alone(self.name, data, encodings, self.scorer, self._plan), self.task, blank)
        if saved := self.context.checkpoint.get(f"site {self.name} fedpub"):  # only this site has it
            self._keep_fedpub(from_json(messages.Keep, saved["model"], "the checkpoint's"))
        found = MetaFeatures.of(for_search(self.task) if len(self.task.train_and_validation) else self.task, encoder)
        return messages.Measurements(
            edges=found.shape.edges,
            stored=_rounded(found.shape.stored),
            length=_rounded(found.length),
            homophily=round(found.homophily, 2),
            directed=found.directed,
            weighted=found.weighted,
            relations=found.relations,
        )

    @property
    def doubts(self) -> list[str]:
        """Sentences on this site's tables and on what its model will lack, known once the sites have agreed."""
        validation = self.task.validation
        if self.privacy is None:
            return [*self.table_warnings, *self.scorer.doubts(validation)]
        is_rough = self.scorer.target.task != "classification" and not self.scorer.can_judge(validation)
        is_weak = self.privacy.delta * self.graph.n_nodes > 1
        return [*self.table_warnings, *[_ROUGH] * is_rough, *[_WEAK_DELTA] * is_weak]

    def _on_every_label(self) -> Task:
        assert self._scored, "test labels are for training only once the score is taken"
        index = np.union1d(self.split.train_and_validation, self.split.test)
        # A split by time leaves out the examples in its gaps.
        examples = self.examples if self.data.form == "timed" else self.examples.take(index)
        return self.task.trained_on(self.task.target.learnable(examples))

    def _train_each(self, requests: Sequence[messages.Train]) -> tuple[messages.Trained, ...]:
        jobs = {request.job for request in requests}
        self._learners = {job: learner for job, learner in self._learners.items() if job in jobs}
        return tuple(map(self._train, requests))

    def _train(self, request: messages.Train) -> messages.Trained:
        if request.job not in self._learners or request.starts:
            if request.kind in ("network", "gradient") and not Size.of(self.task).holds(request.architecture):
                return messages.Trained({}, None, too_large=True)
            task = self._on_every_label() if request.every_label else self.task
            if not self._learners:
                task.inputs.make_room(task.hop_set_memory + task.memory / 2)
            self._learners[request.job] = _LEARNERS[request.kind](request, task)
            self._keep_optimiser(request, self._learners[request.job].optimiser)
        learner, state, losses = self._learners[request.job], None, None
        learner.receive(request.weights)
        if request.validate:
            target, validation = self.scorer.target, self.task.validation
            outputs = outputs_of(learner.model, self.task, validation)
            state = self.scorer.state(target, validation.y, target.link(outputs).numpy(force=True))
            losses = self.scorer.calibration_losses(outputs, validation.y)
        weights = learner.train(request) if request.steps and len(learner.task.train) else {}
        if isinstance(learner, FedPubLearner):
            self._offer_fedpub(learner, request)
        return messages.Trained(weights, state, losses)

    def _keep_optimiser(self, request: messages.Train, optimiser: Optimiser) -> None:
        """Have the checkpoint hold a job's optimiser, and take it from there if the job is being resumed."""
        name, checkpoint = f"site {self.name} optimiser", self.context.checkpoint
        job = derive_seed(request.job, request.architecture)
        if not request.starts and (saved := checkpoint.get(name)) and saved["job"] == job:
            restore_optimiser(optimiser, saved["state"])
        checkpoint.watch(name, lambda: {"job": job, "state": optimiser_state(optimiser)})

    def _offer_fedpub(self, learner: FedPubLearner, request: messages.Train) -> None:
        """Keep the masked network if it is the first, the best on validation, or the latest where none can tell."""
        key = f"site {self.name} fedpub"
        saved = self.context.checkpoint.get(key)
        score = finite(validate(learner.model, self.task)) if len(self.split.validation) else None
        if request.starts or saved is None or score is None or score > ValidationScore(*saved["standing"]):
            masked = {name: x.detach() for name, x in learner.model.effective().items()}
            keep = messages.Keep("fedpub", (messages.Part(request.architecture, masked, request.training),))
            self.context.checkpoint.put(key, {"model": to_plain(keep), "standing": score})
            self._keep_fedpub(keep)

    def _keep_fedpub(self, request: messages.Keep) -> None:
        self.models.keep(request)
        self.models.decide(messages.Decide("fedpub"))

    def _state(self, name: str, index: np.ndarray) -> MetricState:
        if name == "majority":
            return self.baseline_state(index)
        if (predicted := self.models.held_out.get(name)) is None:  # a site that was away for all of FED-PUB has none
            return self.scorer.blank
        examples = self.examples.take(index)
        return self.scorer.state(predicted.model.target, examples.y, predicted.values[examples.nodes])

    def baseline_state(self, index: np.ndarray) -> MetricState:
        """Return the counts of the best constant answer on some examples."""
        constant, predictions = self.scorer.target.baseline(self.task.train, len(index))
        return self.scorer.state(constant, self.examples.y[index], predictions)

    def _score(self, names: Sequence[str]) -> messages.Tallies:
        """Count for kept models, and for the floor named ``majority``, on the validation and the test nodes."""
        validation, test = (
            {name: self._state(name, index) for name in names} for index in self.split.held_out.values()
        )
        return messages.Tallies(validation, test)


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")
