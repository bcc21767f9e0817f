"""FLAGNNS (Wang et al. 2023): one architecture for all sites, evolved on a weight-sharing supernet.

Each round is one federated step of the supernet, on a sample of the population. In the last round of a generation
the sites get the whole population, score it and evolve it, and the coordinator forms the next one.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import zip_longest
from random import Random
from typing import Any, NamedTuple, Self

import torch
from torch import nn

from graphwright.federation.aggregation import average
from graphwright.federation.messages import Evolve, Evolved, Weights
from graphwright.federation.rounds import Rounds
from graphwright.federation.settings import FederationSettings
from graphwright.federation.space import ACTIVATIONS, LAYERS, architecture_of, layers_of, uniform_design
from graphwright.nn.architecture import Architecture
from graphwright.nn.network import Network
from graphwright.nn.parameters import derive_seed
from graphwright.runtime.context import RunContext
from graphwright.search.controllers import Choices
from graphwright.targets.metrics import ValidationScore
from graphwright.targets.pooling import finite
from graphwright.training.optimisers import Optimiser
from graphwright.training.passes import outputs_of, score_outputs, training_loss
from graphwright.training.task import Task

POPULATION = 60
GENERATION = 5  # rounds
TRAINED = 8  # the members at the head of a request's population, on which a site takes the gradient
_MEMBERS_PER_CHILD = 5  # in a site's own evolution
# A sigmoid's constant half swamps the weights that its path shares with the others, and the supernet learns nothing.
_ACTIVATIONS = tuple(name for name in ACTIVATIONS if name != "sigmoid")
_EVERY_LAYER = layers_of(FederationSettings(heterophilic=True))

Slots = Sequence[Sequence[str]]  # the options of each of a member's choices


class _Scored(NamedTuple):
    member: Choices
    scores: dict[int, float]  # by site

    def total(self, sites: Iterable[int], sizes: Sequence[int]) -> float:
        return sum(sizes[site] * self.scores[site] for site in sites)

    def beats(self, other: Self, sizes: Sequence[int]) -> bool:
        """Compare on the sites that scored both, so that neither gains by a site's absence."""
        common = sorted(self.scores.keys() & other.scores.keys())
        return self.total(common, sizes) > other.total(common, sizes)


def sites_share(generation: int) -> float:
    """Return the share of the next population that comes from the sites' favourites."""
    return 0.5 * 0.99**generation


def flagnns(rounds: Rounds, context: RunContext) -> Architecture:
    """Evolve the population, and return the member with the best size-weighted validation score in any generation."""
    settings, random = rounds.settings, Random(derive_seed(rounds.seed, "flagnns"))
    slots = _slots(tuple(layers_of(settings)), settings.layers)
    uniform = [uniform_design(name, settings) for name in layers_of(settings)]
    weights = rounds.fresh([architecture_of(design, settings) for design in uniform], rounds.seed)
    # One step stands for a round's local ones, so it is that much longer.
    training = replace(settings.training, learning_rate=settings.learning_rate * settings.local_steps)
    optimiser = training.build(weights.values())
    best = _Scored(uniform_design("gcn", settings), {})
    template, population = architecture_of(best.member, settings), _first_population(uniform, slots, random)
    for number in range(settings.rounds):
        if context.deadline.expired:
            context.shortened("the search of the baseline FLAGNNS")
            break
        random.shuffle(population)
        ends_generation = (number + 1) % GENERATION == 0 or number + 1 == settings.rounds
        members = tuple(population if ends_generation else population[:TRAINED])
        seeds = [derive_seed(rounds.seed, "flagnns", number, site) for site in range(len(rounds.sizes))]
        replies = rounds.channel.exchange([Evolve(number, template, members, weights, seed) for seed in seeds])
        _step(optimiser, weights, [reply.gradients for reply in replies], rounds.training_sizes)
        if not all(x.isfinite().all() for x in weights.values()):
            break
        if ends_generation and (ranked := _ranked(members, replies, rounds.sizes)):
            favourites, share = [reply.favourites for reply in replies], sites_share(number // GENERATION)
            population = next_population([x.member for x in ranked], favourites, share, slots, random)
            best = best if best.beats(ranked[0], rounds.sizes) else ranked[0]
        context.report("baseline: FLAGNNS", (number + 1) / settings.rounds)
    return architecture_of(best.member, settings)


def _step(optimiser: Optimiser, weights: Weights, gradients: Sequence[Weights], sizes: Sequence[int]) -> None:
    """Step on the sites' mean gradient. A tensor off every sampled path is left alone, or decay would erase it."""
    zeros = {name: torch.zeros_like(x) for name, x in weights.items() if any(name in site for site in gradients)}
    optimiser.zero_grad()
    for name, mean in average(zeros, gradients, sizes, "users").items():
        weights[name].grad = mean
    optimiser.step()


def _ranked(population: Sequence[Choices], replies: Sequence[Evolved], sizes: Sequence[int]) -> list[_Scored]:
    """Return the members by their size-weighted score, best first, or none if no site scored them."""
    sites = [site for site, reply in enumerate(replies) if reply.scores]
    scored = [_Scored(x, {site: replies[site].scores[k] for site in sites}) for k, x in enumerate(population)]
    return sorted(scored, key=lambda x: x.total(sites, sizes), reverse=True) if sites else []


def next_population(
    ranked: Sequence[Choices], favourites: Sequence[Sequence[Choices]], share: float, slots: Slots, random: Random
) -> list[Choices]:
    """Fill a share of the places with the sites' favourites, and the rest with the leaders and their children.

    The sites take turns in a random order. A favourite that already has a place does not take a second.
    """
    places = round(share * len(ranked))
    leaders = ranked[: math.ceil((len(ranked) - places) / 2)]
    turns = zip_longest(*random.sample(favourites, len(favourites)))
    offered = dict.fromkeys(member for turn in turns for member in turn if member and member not in leaders)
    kept = [*leaders, *list(offered)[:places]]
    return kept + _children(leaders, len(ranked) - len(kept), kept, slots, random)


def _slots(operators: Sequence[str], layers: int) -> Slots:
    return [_ACTIVATIONS, *[operators] * layers, _ACTIVATIONS, _ACTIVATIONS]


def _first_population(founders: Sequence[Choices], slots: Slots, random: Random) -> list[Choices]:
    members = dict.fromkeys(founders)
    while len(members) < POPULATION:
        members[tuple(map(random.choice, slots))] = None
    return list(members)


def _children(
    parents: Sequence[Choices], count: int, known: Iterable[Choices], slots: Slots, random: Random
) -> list[Choices]:
    """Return new members, each a uniform crossover of two parents that mutates in half of all cases, or until new."""
    taken, children = set(known), []
    places = [(slot, option) for slot, options in enumerate(slots) for option in options]
    for _ in range(min(count, math.prod(map(len, slots)) - len(taken))):
        child = tuple(map(random.choice, zip(*random.choices(parents, k=2), strict=True)))
        mutate = random.random() < 0.5
        while mutate or child in taken:
            slot, option = random.choice(places)
            child, mutate = (*child[:slot], option, *child[slot + 1 :]), False
        taken.add(child)
        children.append(child)
    return children


def _slots_of(request: Evolve) -> Slots:
    """Return the space of a request. It has the heterophilic operators if the supernet holds their weights."""
    held = {part for name in request.weights for part in name.split(".")}
    operators = [name for name, layer in _EVERY_LAYER.items() if name in LAYERS or layer.operator in held]
    return _slots(operators, len(request.template.layers))


class _Supernet:
    """The weights of a request, and the members as paths through them."""

    def __init__(self, request: Evolve, task: Task) -> None:
        self._template, self._task = request.template, task
        self.weights = {name: nn.Parameter(x.to(task.device)) for name, x in request.weights.items()}

    def path(self, member: Choices) -> Network:
        choices: Any = member
        first, *operators, middle, last = choices
        layers = tuple(replace(_EVERY_LAYER[name], activation=middle) for name in operators)
        architecture = replace(self._template, layers=layers, input_activation=first, output_activation=last)
        # Its own weights are replaced at once, so it is built for one feature.
        network = Network(architecture, 1, self._task.target.width).to(self._task.device)
        for name, _ in list(network.named_parameters()):
            owner, _, field = name.rpartition(".")
            setattr(network.get_submodule(owner), field, self.weights[name])
        return network

    def gradients(self, members: Sequence[Choices], seed: int) -> Weights:
        """Return the gradient of the members' mean training loss, for the tensors on their paths."""
        for number, member in enumerate(members):
            network = self.path(member)
            network.noise.random.seed(derive_seed(seed, number))
            (training_loss(network, self._task, self._task.train) / len(members)).backward()
        return {name: x.grad.nan_to_num(0, 0, 0) for name, x in self.weights.items() if x.grad is not None}

    def score(self, member: Choices) -> ValidationScore:
        outputs = outputs_of(self.path(member), self._task, self._task.validation)
        if not outputs.isfinite().all():
            return finite(ValidationScore.diverged(self._task.metric))
        return finite(score_outputs(outputs, self._task))


def evolve(request: Evolve, task: Task) -> Evolved:
    """Answer for a site. Its own evolution is one generation, bred from the quarter that it scores best."""
    supernet, population = _Supernet(request, task), request.population
    gradients = supernet.gradients(population[:TRAINED], request.seed) if len(task.train) else {}
    if not len(task.validation) or not population:
        return Evolved(gradients, (), ())
    scores = {member: supernet.score(member) for member in population}
    parents = sorted(scores, key=scores.__getitem__, reverse=True)[: math.ceil(len(population) / 4)]
    count = len(population) // _MEMBERS_PER_CHILD
    children = _children(parents, count, population, _slots_of(request), Random(request.seed))
    scores |= {child: supernet.score(child) for child in children}
    favourites = sorted(scores, key=scores.__getitem__, reverse=True)[: math.ceil(len(population) / 2)]
    return Evolved(gradients, tuple(scores[member].score for member in population), tuple(favourites))


def is_valid(request: Evolve, reply: Evolved) -> bool:
    """Say whether a reply from another machine is one that the request could have had."""
    slots, weights, size = _slots_of(request), request.weights, len(request.population)

    def in_space(member: Choices) -> bool:
        return len(member) == len(slots) and all(x in options for x, options in zip(member, slots, strict=True))

    return (
        all(
            name in weights and (x.shape, x.dtype) == (weights[name].shape, weights[name].dtype) and x.isfinite().all()
            for name, x in reply.gradients.items()
        )
        and len(reply.scores) in (0, size)
        and all(map(math.isfinite, reply.scores))
        and len(set(reply.favourites)) == len(reply.favourites) <= math.ceil(len(reply.scores) / 2)
        and all(map(in_space, reply.favourites))
    )
