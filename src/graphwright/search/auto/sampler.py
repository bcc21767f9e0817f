"""What the default search tries next: the portfolio in order, then variations of the leaders."""

import random
from collections.abc import Callable, Sequence

from graphwright.nn.architecture import Architecture, BoostingConfig
from graphwright.runtime.deadline import Deadline
from graphwright.search.auto.estimates import Estimates
from graphwright.search.auto.meta_features import MetaFeatures
from graphwright.search.auto.portfolio import Entry, portfolio
from graphwright.search.auto.refinement import Refiner
from graphwright.search.auto.space import changed, spaces
from graphwright.search.samplers import Suggestion
from graphwright.search.settings import AutoSettings
from graphwright.search.space import Point
from graphwright.search.trial import Recipe, Trial

_PORTFOLIO_SHARE = 0.7  # of the time, after which the rest of it gives way to refinement
_ATTEMPTS = 6  # at a variation that the time allows


class AutoSampler:
    """Chooses among the recipes that fit the time and the memory.

    Args:
        suited: Turns a network's recipe into one that can be trained here. With it, only networks are tried.
        given: Recipes in place of the portfolio.
    """

    stages = ("portfolio", "refinement", "random")

    def __init__(
        self,
        meta_features: MetaFeatures,
        settings: AutoSettings,
        estimates: Estimates,
        deadline: Deadline,
        suited: Callable[[Recipe], Recipe] | None = None,
        given: Sequence[Recipe] = (),
    ) -> None:
        self._search, self._estimates, self._deadline = settings.search, estimates, deadline

        def change(recipe: Recipe, changes: Point) -> Recipe:
            recipe = changed(recipe, changes, meta_features)
            return suited(recipe) if suited else recipe

        self._refiner = Refiner(meta_features, spaces(meta_features, settings.labels), estimates, change)
        entries = [
            Entry(f"member {k}", Recipe(meta_features.linked.suited(recipe.architecture), recipe.training), (1, 1))
            for k, recipe in enumerate(given, 1)
        ] or portfolio(meta_features, settings.labels)
        entries = [x for x in entries if settings.trees or not isinstance(x.recipe.architecture, BoostingConfig)]
        if suited:
            entries = [x for x in entries if isinstance(x.recipe.architecture, Architecture)]
            entries = [x._replace(recipe=suited(x.recipe)) for x in entries]
        self._portfolio = entries[:1] if settings.search == "random" else entries

    def notes(self) -> list[str]:
        """Return a sentence on the members of the portfolio that the memory cannot hold, if there are any."""
        others = self._portfolio[1:]  # the first is always tried
        left_out = sum(not self._estimates.fits_in_memory(entry.recipe.architecture) for entry in others)
        sentence = (
            f"{left_out} of the portfolio's {len(self._portfolio)} models did not fit in the memory, and were left "
            "out. More memory, or a higher --memory-limit, may give a better model."
        )
        return [sentence] if left_out else []

    def suggest(self, trials: Sequence[Trial], seed: int) -> Suggestion | None:
        self._estimates.measure(trials)
        scored = [trial for trial in trials if trial.validation_score]
        if not trials or (self._deadline.expired and not scored):  # a model soon, whatever the time
            return Suggestion("portfolio", self._portfolio[0].recipe, self._portfolio[0].name)
        if self._deadline.used < _PORTFOLIO_SHARE or not scored or self._search == "none":
            begun = {trial.origin for trial in trials}
            for entry in self._portfolio:
                if entry.name not in begun and self._estimates.fits(entry.recipe):
                    return Suggestion("portfolio", entry.recipe, entry.name)
        if self._search == "none" or not scored:
            return None
        chance = random.Random(seed)
        for _ in range(_ATTEMPTS):
            found = self._refiner.draw(chance) if self._search == "random" else self._refiner.vary(trials, chance)
            if found is not None:
                return found
        return None
