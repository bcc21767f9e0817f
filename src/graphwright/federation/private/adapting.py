"""The shared model as a network of one site: for its own classes, with any graph layer, and calibrated on its labels.

Nothing of this leaves the site, so it costs no budget.
"""

from dataclasses import replace

import numpy as np
import scipy.optimize
import torch
from torch import Tensor

from graphwright.features.encoding import Encoder
from graphwright.federation.messages import Part, SharedModel, Weights
from graphwright.federation.private.features import scaling_of
from graphwright.models.members import network_with
from graphwright.nn.architecture import Architecture, Layer
from graphwright.nn.layerwise import outputs_for
from graphwright.targets.classes import Classes
from graphwright.targets.label_sets import LabelSets
from graphwright.targets.target import Target
from graphwright.training.config import TrainConfig
from graphwright.training.task import Task

_PROPAGATION = Layer("appnp_10", activation="linear", own_state=False, self_loops=True)
_MOST_LABELS = 20_000  # to calibrate on


def network_for(model: SharedModel, task: Task) -> Part:
    """Return the model alone or with its outputs spread over the site's edges, whichever suits the site's labels."""
    slopes, constant = _for_target(model, task.target)
    width, scaling = -(-task.target.width // 8) * 8, scaling_of(Encoder.from_json(model.encoder))
    flat = Architecture((), "last", width, "linear", None, 0.0, 0.0, 0.0, scaling)
    if not len(task.train):
        return Part(flat, _weights(task, flat, slopes, torch.zeros_like(constant), 1.0, constant), TrainConfig())
    has_edges = task.shape.edges > 0 and not task.inputs.store.is_typed and bool(slopes.any())
    options = [flat, replace(flat, layers=(_PROPAGATION,))] if has_edges else [flat]
    return min((_calibrated(x, flat, slopes, task) for x in options), key=lambda pair: pair[0])[1]


def _for_target(model: SharedModel, target: Target) -> tuple[Tensor, Tensor]:
    """Return a weight from each feature to each of the site's outputs, and the outputs' constants."""
    slopes = torch.zeros(Encoder.from_json(model.encoder).n_features, target.width)
    if model.basis is None or model.weights is None:
        return slopes, torch.zeros(target.width)
    weights = model.weights
    if isinstance(target, Classes | LabelSets):
        names = [target.names[k] for k in target.learned]
        columns = [model.names.index(name) if name in model.names else len(model.names) for name in names]
        weights = torch.nn.functional.pad(weights, (0, 1))[:, columns]  # a label of a set that is not shared gets zeros
    slopes[list(model.features)] = model.basis @ weights[:-1]
    # The outputs for a set count from each label's share.
    return slopes, torch.zeros(target.width) if isinstance(target, LabelSets) else weights[-1]


def _weights(
    task: Task, architecture: Architecture, slopes: Tensor, centre: Tensor, factor: float, constant: Tensor
) -> Weights:
    weights = {name: torch.zeros_like(x).cpu() for name, x in task.network(architecture).state_dict().items()}
    outputs = len(centre)
    weights["input.weight"][:, :outputs] = slopes
    weights["input.bias"][:, :outputs] = -centre
    weights["classifier.weight"].fill_diagonal_(factor)
    weights["classifier.bias"][:] = constant
    return weights


def _calibrated(architecture: Architecture, flat: Architecture, slopes: Tensor, task: Task) -> tuple[float, Part]:
    """Fit one factor and each output's constant. So few numbers hardly flatter the model on these labels."""
    known, zeros = task.train_and_validation, torch.zeros(task.target.width)
    known = known.take(np.arange(0, len(known), -(-len(known) // _MOST_LABELS)))

    def outputs(architecture: Architecture, centre: Tensor) -> Tensor:
        network = network_with(architecture, _weights(task, architecture, slopes, centre, 1.0, zeros))
        return outputs_for(network, task.inputs, torch.tensor(known.nodes)).cpu()

    centre = outputs(flat, zeros).mean(0)
    centred, y = outputs(architecture, centre).double(), torch.as_tensor(known.y)

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        x = torch.tensor(values, requires_grad=True)
        prior = ((x[0] - 1).square() / 8 + x[1:].square().sum() / 50) / len(y)
        loss = task.target.loss(x[0] * centred + x[1:], y) + prior
        return loss.item(), torch.autograd.grad(loss, x)[0].numpy()

    bounds = [(0, None), *[(None, None)] * len(zeros)]
    best = scipy.optimize.minimize(loss_and_gradient, np.append(1.0, zeros), jac=True, bounds=bounds)
    weights = _weights(task, architecture, slopes, centre, best.x[0], torch.tensor(best.x[1:]))
    return best.fun, Part(architecture, weights, TrainConfig())
