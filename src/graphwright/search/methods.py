"""The methods of `fit` by name."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from graphwright.data.encoding import Encoder
from graphwright.errors import InputError
from graphwright.nn.architecture import Architecture
from graphwright.nn.operators import HOMOPHILIC
from graphwright.records import from_json, record, to_json, with_settings
from graphwright.search.asking import Asker
from graphwright.search.autoheg import autoheg
from graphwright.search.controlled import controlled
from graphwright.search.controllers import connect
from graphwright.search.fixed import FIXED, fixed_architecture
from graphwright.search.settings import AutoHegSettings, ControllerSettings, FixedSettings, Natural
from graphwright.search.trials import Trials
from graphwright.search.tuning import train_and_tune
from graphwright.training.control import Control
from graphwright.training.loop import Training

DEFAULT_METHOD = "autoheg"
_SANE: dict[str, Any] = {"hops": 1, "gumbel": False, "shrink_rounds": 0, "selection": "argmax", "recheck": 0}
_DEFAULTS: dict[str, Any] = {
    "autoheg": AutoHegSettings(),
    "sane": AutoHegSettings(operators=tuple(HOMOPHILIC), **_SANE),
    "sane-hete": AutoHegSettings(**_SANE),
    "graphnas": ControllerSettings(macro=False),
    "snag": ControllerSettings(),
    **dict.fromkeys(("llm", "random", "evolution"), ControllerSettings(operators=AutoHegSettings().operators, hops=3)),
    **dict.fromkeys(FIXED, FixedSettings()),
}
METHODS = tuple(_DEFAULTS)


@record
class Recipe:
    """What ``architecture.json`` holds: enough to train the same network on another graph."""

    architecture: Architecture
    training: Training = Training()


@record
class GivenSettings(Training):
    trials: Natural = 0


@dataclass(frozen=True)
class Method:
    name: str
    settings: Any
    architecture: Architecture | None = None
    llm: str | None = None

    @classmethod
    def choose(cls, name: str | None, changes: Mapping[str, Any], recipe: Any = None, llm: str | None = None) -> Self:
        """Check a user's choices. ``recipe`` is the JSON of a `Recipe`."""
        if recipe is not None:
            if name is not None or llm is not None:
                raise InputError("--architecture leaves nothing to search. Leave out --method and --llm.")
            given = from_json(Recipe, recipe, "the architecture file's")
            return cls("given", with_settings(GivenSettings(**to_json(given.training)), changes), given.architecture)
        name = name or ("llm" if llm else DEFAULT_METHOD)
        if name not in METHODS:
            raise InputError(f"unknown method {name!r}.\nThe methods are: {', '.join(METHODS)}.")
        if (name == "llm") != (llm is not None):
            raise InputError("--method llm and --llm MODEL go together. Pass both, or neither.")
        return cls(name, with_settings(_DEFAULTS[name], changes), None, llm)

    def run(self, trials: Trials, encoder: Encoder, control: Control) -> dict[str, Any]:
        """Fill ``trials``, and return the record of the search."""
        if self.architecture is not None:
            training = Training(**{name: getattr(self.settings, name) for name in to_json(Training())})
            train_and_tune(trials, [self.architecture], training, self.settings.trials, control)
            return {}
        settings = self.settings.suited_to(encoder)
        if isinstance(settings, AutoHegSettings):
            return autoheg(trials, settings, control)
        if isinstance(settings, ControllerSettings):
            llm = connect(self.llm, seed=trials.seed) if self.llm else None
            controller = "rl" if self.name in ("graphnas", "snag") else self.name
            return controlled(trials, settings, Asker(controller, llm, trials.seed), control)
        architecture = fixed_architecture(self.name, settings, settings.layers)
        train_and_tune(trials, [architecture], settings.training, settings.trials, control)
        return {}
