"""A supernet that trains one random path at each step (Guo et al. 2020), so a step costs what one network's does."""

import math
import random
from collections.abc import Sequence
from dataclasses import replace

from graphwright.nn.architecture import Architecture
from graphwright.nn.supernet import Supernet
from graphwright.runtime.context import RunContext
from graphwright.training.loop import TrainConfig, step
from graphwright.training.passes import validate
from graphwright.training.task import Task

STEPS_PER_OPERATOR = 30


def one_path_search(
    task: Task, template: Architecture, training: TrainConfig, operators: Sequence[str], seed: int, context: RunContext
) -> Architecture:
    """Train the supernet, then decide one layer after another by the validation loss of the path."""
    task = replace(task, batch=training.batch)
    layers = [f"layer_{k}" for k in range(1, len(template.layers) + 1)]
    options = {**dict.fromkeys(layers, operators), "join": (template.join,)}
    supernet = Supernet(template, options, task.inputs.n_features, task.target.width, seed, gumbel=False)
    supernet.to(task.device)
    optimiser = training.build(supernet.network.parameters())
    chance = random.Random(seed)
    training_time = context.share(0.8)
    for _ in range(STEPS_PER_OPERATOR * len(operators)):
        supernet.active |= {place: [chance.choice(operators)] for place in layers}
        if not math.isfinite(step(supernet, optimiser, task, task.train)) or training_time.deadline.expired:
            break
    for place in layers:
        merits = {}
        for operator in () if context.deadline.expired else operators:
            supernet.active[place] = [operator]
            merits[operator] = validate(supernet, task, calibrated=True).negative_loss
        supernet.active[place] = [max(merits, key=merits.__getitem__, default=supernet.active[place][0])]
    return supernet.derive()
