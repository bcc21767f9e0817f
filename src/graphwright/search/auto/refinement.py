"""Variations of the leading trials, among which a surrogate picks."""

import random
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from graphwright.nn.architecture import Architecture
from graphwright.search.auto.estimates import Estimates
from graphwright.search.auto.meta_features import MetaFeatures
from graphwright.search.auto.portfolio import network
from graphwright.search.auto.space import free_names, point_of
from graphwright.search.samplers import Suggestion
from graphwright.search.space import Point, Space
from graphwright.search.surrogate import Surrogate
from graphwright.search.trial import Recipe, Trial

_FALL = 0.7  # each family of trials is refined this much less often than the one ranked above it
_WITHOUT_GRAPH = 0.1  # the least share of refinements that go to the baseline, so that it is a fair one
_OFTEN = {
    "weight_decay": 5,
    "learning_rate": 2,
    "dropout": 3,
    "input_dropout": 3,
    "scaling": 2,
    "width": 2,
    "positions": 3,
}
_CANDIDATES = 24


class Refiner:
    """A family is a member of the portfolio with all that descend from it. Its best trial is what gets varied."""

    def __init__(
        self,
        meta_features: MetaFeatures,
        spaces: Mapping[type, Space],
        estimates: Estimates,
        changed: Callable[[Recipe, Point], Recipe],
    ) -> None:
        self._meta_features, self._spaces = meta_features, spaces
        self._estimates, self._changed = estimates, changed

    def vary(self, trials: Sequence[Trial], chance: random.Random) -> Suggestion | None:
        """Return the variation of one leader that promises most for its cost, or None if none fits."""
        scored = [trial for trial in trials if trial.validation_score]
        leader = _some_leader(scored, chance)
        kind, meta_features = type(leader.architecture), self._meta_features
        space, point = self._spaces[kind], point_of(leader.recipe, meta_features)
        free = free_names(space, leader.architecture)
        candidates = []
        for _ in range(_CANDIDATES):
            names = chance.choices(free, [_OFTEN.get(name, 1) for name in free], k=chance.randint(1, 4))
            candidates.append(self._changed(leader.recipe, space.changes(point, names, chance)))
        tried = {trial.recipe for trial in trials}
        candidates = [x for x in candidates if x not in tried and self._estimates.fits(x)]
        if not candidates:
            return None
        alike = [trial for trial in scored if isinstance(trial.architecture, kind)]
        points = [point_of(trial.recipe, meta_features) for trial in alike]
        surrogate = Surrogate(space, points, [trial.merit for trial in alike])
        promise = surrogate.expected_improvement([point_of(recipe, meta_features) for recipe in candidates])
        seconds = np.array([self._estimates.seconds_to_train(recipe) for recipe in candidates])
        return Suggestion("refinement", candidates[(promise / np.sqrt(seconds)).argmax()], leader.origin)

    def draw(self, chance: random.Random) -> Suggestion | None:
        """Return any network of the space, or None if it does not fit: the baseline of random search."""
        point = self._spaces[Architecture].draw(chance)
        recipe = self._changed(network(self._meta_features, "mlp"), point)
        origin = f"random {chance.getrandbits(32):08x}"
        return Suggestion("random", recipe, origin) if self._estimates.fits(recipe) else None


def _some_leader(trials: Sequence[Trial], chance: random.Random) -> Trial:
    leaders: dict[str | None, Trial] = {}
    for trial in sorted(trials, key=lambda trial: trial.loss):
        leaders.setdefault(trial.origin, trial)
    alone = [trial for trial in leaders.values() if not trial.architecture.reads_graph]
    among = alone if alone and chance.random() < _WITHOUT_GRAPH else list(leaders.values())
    return chance.choices(among, [_FALL**rank for rank in range(len(among))])[0]
