"""Methods that train a given network."""

from typing import Any

from graphwright.nn.architecture import Architecture, Layer
from graphwright.search.settings import FixedSettings, Settings
from graphwright.search.trials import Trials
from graphwright.search.tuning import tune
from graphwright.training.control import Control

FIXED = {"gcn": Layer("gcn", activation="relu", own_state=False, self_loops=True)}


def fixed_architecture(name: str, settings: FixedSettings) -> Architecture:
    return settings.architecture([FIXED[name]] * settings.layers, join="last", output_activation=None)


def train_given(
    trials: Trials, architecture: Architecture, settings: Settings, control: Control
) -> dict[str, Any]:
    with control.timed("training"):
        trials.run("training", 0, 1, architecture, settings.training, control.at_least_briefly())
    if settings.trials:
        with control.timed("tuning"):
            tune(trials, architecture, settings.training, settings.trials, control)
    return {}
