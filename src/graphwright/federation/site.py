"""A member of a federation. Its graph never leaves this object: `handle` is its only door."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from graphwright.base.records import from_json, to_plain
from graphwright.features.agreement import summarise
from graphwright.features.encoding import Encoder
from graphwright.federation import messages
from graphwright.federation.learners import DartsLearner, FedPubLearner, GradientLearner, Learner
from graphwright.federation.messages import Part
from graphwright.federation.personal import Adaptation, Adapter
from graphwright.graph.graph import Graph
from graphwright.graph.splits import Split
from graphwright.models.pipeline import EnsembleMember, Pipeline, blend, network_with
from graphwright.nn.inputs import Inputs
from graphwright.nn.network import Network
from graphwright.nn.parameters import derive_seed
from graphwright.runtime.checkpoint import optimiser_state, restore_optimiser
from graphwright.runtime.context import RunContext
from graphwright.runtime.devices import CPU
from graphwright.search.controlled import profile_of
from graphwright.targets.decision import Decision, choose_decision
from graphwright.targets.metric_state import MetricState
from graphwright.targets.metrics import positive_class
from graphwright.training.loop import TrainConfig, train
from graphwright.training.task import Labelled, Task, ValidationScore

_FEWEST_TO_JUDGE = 10
_LEARNERS = {"network": Learner, "gradient": GradientLearner, "darts": DartsLearner, "fedpub": FedPubLearner}


class Site:
    """One member's graph, which answers a coordinator's requests.

    Attributes:
        control: Its checkpoint, and the deadline of its local stage.
        models: What the coordinator had it keep, by name.
        labels: Positions in the agreed classes. A class that is not among them comes after the last.
        adaptation: What it kept of the local stage.
    """

    task: Task
    labels: np.ndarray
    _agreed: messages.Agree
    _encoder: Encoder

    def __init__(
        self,
        name: str,
        graph: Graph,
        split: Split,
        context: RunContext,
        allot: Callable[[Task], Task] = lambda task: task,
    ) -> None:
        """``allot`` gives the task its device and its memory, or refuses one that cannot fit."""
        self.name, self.graph, self.split = name, graph, split
        self.models: dict[str, Pipeline] = {}
        self.adaptation = Adaptation()
        self.context, self._allot = context, allot
        self._learners: dict[str, Learner] = {}
        self._scored = False

    def handle(self, request: messages.Request) -> messages.Reply:
        match request:
            case messages.Describe():
                return self._describe(request.seed)
            case messages.Agree():
                self._agree(request)
            case messages.Train():
                return self._train_each([request])[0]
            case messages.TrainMany():
                return messages.TrainedMany(self._train_each(request.rounds))
            case messages.TrainAlone():
                self._train_alone(request)
            case messages.Keep():
                return messages.Tallies({request.name: self._keep(request)}, {})
            case messages.Score():
                self._scored = True
                return self._score(request.names)
        return messages.Done()

    def _describe(self, seed: int) -> messages.Description:
        graph, split = self.graph, self.split
        present, counts = np.unique(graph.labels[np.union1d(split.train, split.validation)], return_counts=True)
        return messages.Description(
            graph.n_nodes,
            len(split.train),
            len(split.validation),
            {graph.classes[label]: int(count) for label, count in zip(present, counts, strict=True)},
            summarise(graph, [split.column]),
            profile_of(graph.edges, graph.n_nodes, split.train, graph.labels[split.train], seed),
        )

    def _agree(self, agreed: messages.Agree) -> None:
        self._agreed, self._encoder = agreed, Encoder.from_json(agreed.encoder).at_site(self.graph)
        position = {name: k for k, name in enumerate(agreed.classes)}
        self.labels = np.array([*(position.get(name, len(position)) for name in self.graph.classes), -1])[
            self.graph.labels
        ]
        inputs = Inputs(self._encoder.transform(self.graph), self.graph.edges, self.graph.ids)
        train, validation = (Labelled.of(rows, self.labels, CPU) for rows in (self.split.train, self.split.validation))
        self.task = self._allot(
            Task(inputs, len(position), train, validation, agreed.metric, np.array(agreed.class_counts))
        )
        for name in ("local", "fedpub"):  # the models that only this site has, if a run is resumed
            if saved := self.context.checkpoint.get(f"site {self.name} {name}"):
                self._keep(from_json(messages.Keep, saved["model"], "the checkpoint's"))

    def _on_every_label(self) -> Task:
        assert self._scored, "test labels are for training only once the score is taken"
        rows = np.sort(np.concatenate([self.split.train, self.split.validation, self.split.test]))
        return self.task.trained_on(
            Labelled.of(rows[self.labels[rows] < self.task.n_classes], self.labels, self.task.device)
        )

    def _train_each(self, requests: Sequence[messages.Train]) -> tuple[messages.Trained, ...]:
        jobs = {request.job for request in requests}
        self._learners = {job: learner for job, learner in self._learners.items() if job in jobs}
        return tuple(map(self._train, requests))

    def _train(self, request: messages.Train) -> messages.Trained:
        if request.job not in self._learners or request.round == 0:
            task = self._on_every_label() if request.every_label else self.task
            self._learners[request.job] = _LEARNERS[request.kind](request, task)
            self._keep_optimiser(request, self._learners[request.job].optimiser)
        learner, state = self._learners[request.job], None
        learner.receive(request.weights)
        if request.validate:
            likely = self.task.logits(learner.model, self.task.validation).softmax(1).numpy(force=True)
            state = MetricState.of(self.labels[self.split.validation], likely, self.task.decide(likely))
        weights = learner.train(request) if request.steps and len(learner.task.train.rows) else {}
        if isinstance(learner, FedPubLearner):
            masked = {name: x.detach() for name, x in learner.model.effective().items()}
            validation_score = self.task.validate(learner.model) if len(self.split.validation) else None
            self._offer(
                "fedpub", Part(request.architecture, masked), request.training, validation_score, request.round == 0
            )
        return messages.Trained(weights, state)

    def _keep_optimiser(self, request: messages.Train, optimiser: torch.optim.Optimizer) -> None:
        """Have the checkpoint hold a job's optimiser, and take it from there if the job is being resumed."""
        name, checkpoint = f"site {self.name} optimiser", self.context.checkpoint
        job = derive_seed(request.job, request.architecture)
        if request.round and (saved := checkpoint.get(name)) and saved["job"] == job:
            restore_optimiser(optimiser, saved["state"])
        checkpoint.watch(name, lambda: {"job": job, "state": optimiser_state(optimiser)})

    def _offer(
        self, name: str, part: Part, training: TrainConfig, validation_score: ValidationScore | None, first: bool
    ) -> None:
        """Keep a private model if it is the first, the best on validation, or the latest of a site that cannot tell."""
        key = f"site {self.name} {name}"
        saved = self.context.checkpoint.get(key)
        if first or saved is None or validation_score is None or validation_score > ValidationScore(*saved["standing"]):
            keep = messages.Keep(name, (part,), training)
            self.context.checkpoint.put(key, {"model": to_plain(keep), "standing": validation_score})
            self._keep(keep)

    def _train_alone(self, request: messages.TrainAlone) -> None:
        task, whole = self.task, self.context.lasting(request.seconds)
        # Without validation labels there is no choosing, and the first network stands.
        architectures = request.architectures if len(task.validation.rows) else request.architectures[:1]

        def attempt(number: int) -> bool:
            network = Network(architectures[number], task.inputs.n_features, task.n_classes, request.seed).to(
                task.device
            )
            weights, validation_score = dict(network.state_dict()), None
            if len(task.train.rows):
                share = whole.share(1 / (len(architectures) - number))
                outcome = train(network, task, request.training, request.seed, share)
                weights, validation_score = outcome.weights or weights, outcome.validation_score
                if outcome.status == "cut short":
                    whole.shortened("the training of each site alone")
            else:  # nothing to learn from, so it names the commonest class
                weights["classifier.weight"] = torch.zeros_like(weights["classifier.weight"])
                weights["classifier.bias"] = torch.tensor(task.class_counts).float().log()[None]
            if len(task.validation.rows):
                validation_score = validation_score or ValidationScore(-1.0, 0.0)
            self._offer("local", Part(architectures[number], weights), request.training, validation_score, number == 0)
            return True

        for number in range(len(architectures)):
            if number == 0 or not whole.expired:
                whole.checkpoint.remember(f"site {self.name} alone {number}", partial(attempt, number))
            else:
                whole.shortened("the training of each site alone")

    def forget_training_alone(self, request: messages.TrainAlone) -> None:
        """Keep the model, but train again if asked again."""
        for number in range(len(request.architectures)):
            self.context.checkpoint.drop(f"site {self.name} alone {number}")

    def _keep(self, request: messages.Keep) -> MetricState:
        """Keep a model, and return its metric state on the validation nodes."""
        networks: Sequence[Network] = [network_with(part.architecture, part.weights) for part in request.parts]
        if request.name == "refit":
            adapter = Adapter(self._on_every_label(), request.training, request.seed, self.context)
            members = _members(adapter.repeat(networks, self.adaptation), request.training)
            self.models["refit"] = model = replace(self.models["result"], members=members)
            return self._state(model, model.probabilities(self.task.inputs), self.split.validation)

        def merit(networks: Sequence[Network]) -> float:
            model, state = self._judged(networks, request)
            return state.score(self.task.metric, model.positive) or 0.0

        if request.fine_tune and len(self.split.train) and self._can_judge:
            adapter = Adapter(self.task, request.training, request.seed, self.context)
            networks, self.adaptation = adapter.choose(networks, request.fine_tune, merit)
        self.models[request.name], state = self._judged(networks, request)
        return state

    @property
    def _can_judge(self) -> bool:
        """Whether the validation labels can carry a choice. Metrics other than accuracy rest on the rarer classes."""
        counts = np.sort(np.bincount(self.labels[self.split.validation], minlength=2))
        return bool(counts[-1] > 0 if self.task.metric == "accuracy" else counts[-2] >= _FEWEST_TO_JUDGE)

    def _judged(self, networks: Sequence[Network], request: messages.Keep) -> tuple[Pipeline, MetricState]:
        """Return the mean of the networks with its decision rule, and its metric state on the validation nodes."""
        task, rows, members = self.task, self.split.validation, _members(networks, request.training)
        likely = blend(members, task.inputs)
        if task.metric == "accuracy":
            decision = Decision((1.0,) * task.n_classes, positive_class(task.class_counts))
        elif request.decision and not self._can_judge:
            decision = request.decision
        else:
            decision = choose_decision(task.metric, task.class_counts, self.labels[rows], likely[rows])
        learned = tuple(range(task.n_classes))
        model = Pipeline(self._encoder, self._agreed.classes, learned, members, decision, self.graph.reading)
        return model, self._state(model, likely, rows)

    def _state(self, model: Pipeline, probabilities: np.ndarray, rows: np.ndarray) -> MetricState:
        likely = probabilities[rows]
        return MetricState.of(self.labels[rows], likely, model.decide(likely))

    def majority_state(self, rows: np.ndarray) -> MetricState:
        """Tally always naming the site's commonest training class."""
        counts = np.bincount(self.labels[self.split.train], minlength=self.task.n_classes)
        counts = counts if counts.any() else self.task.class_counts
        likely = np.tile(counts / counts.sum(), (len(rows), 1))
        return MetricState.of(self.labels[rows], likely, likely.argmax(1))

    def _score(self, names: Sequence[str]) -> messages.Tallies:
        """Tally kept models, and the floor named ``majority``, on the validation and the test nodes."""
        parts, validation, test = (self.split.validation, self.split.test), {}, {}
        for name in names:
            if name == "majority":
                validation[name], test[name] = map(self.majority_state, parts)
            elif model := self.models.get(name):
                probabilities = model.probabilities(self.task.inputs)
                validation[name], test[name] = (self._state(model, probabilities, rows) for rows in parts)
            else:  # a site that was away for all of FED-PUB has no such model
                validation[name] = test[name] = MetricState.empty(self.task.n_classes)
        return messages.Tallies(validation, test)


def _members(networks: Sequence[Network], training: TrainConfig) -> tuple[EnsembleMember, ...]:
    return tuple(EnsembleMember(1 / len(networks), network, training) for network in networks)
