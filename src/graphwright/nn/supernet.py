"""A network that runs every option at once, weighted by learned architecture parameters."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from graphwright.nn.architecture import Architecture
from graphwright.nn.inputs import Inputs
from graphwright.nn.network import Blend, Network
from graphwright.nn.views import View


class Supernet(nn.Module):
    """The mixed operations of Auto-HeG's Eq. 7, or of DARTS without ``gumbel``.

    Args:
        template: Everything that is not searched. Its operators and join are placeholders.
        options: The choices at ``layer_1``, ..., ``join`` and, if wanted, ``skip_1``, ... (``skip`` and ``zero``).

    Attributes:
        active: The options still in the running. One that is taken out is not computed, and the rest share its weight.
    """

    def __init__(
        self,
        template: Architecture,
        options: Mapping[str, Sequence[str]],
        n_features: int,
        n_outputs: int,
        seed: int,
        gumbel: bool,
    ) -> None:
        super().__init__()
        self.options, self.gumbel = options, gumbel
        self.temperature = 1.0
        self.active = {place: list(choices) for place, choices in options.items()}
        self.network = Network(template, n_features, n_outputs, seed, options)
        self.alpha = nn.ParameterDict({place: torch.zeros(len(choices)) for place, choices in options.items()})

    def forward(self, inputs: Inputs | View, rows: Tensor | None = None) -> Tensor:
        noise, blends = self.network.noise.random, {}
        for place, active in self.active.items():
            # Eq. 7 takes the log-softmax of these first, which only shifts them all alike.
            logits = self._logits(place)
            if self.training and self.gumbel:
                logits = logits + logits.new_tensor([-math.log(noise.expovariate(1) + 1e-30) for _ in active])
            blends[place] = Blend(active, (logits / self.temperature).softmax(0))
        return self.network(inputs, rows, blends)

    def _logits(self, place: str) -> Tensor:
        active, options = self.active[place], self.options[place]
        return self.alpha[place] if len(active) == len(options) else self.alpha[place][[*map(options.index, active)]]

    def strengths(self, place: str) -> dict[str, float]:
        """Return α of the active options, strongest first."""
        shares = zip(self.active[place], self._logits(place).softmax(0).tolist(), strict=True)
        return dict(sorted(shares, key=lambda pair: -pair[1]))

    def derive(self) -> Architecture:
        """Return the architecture that is left once every place has one option."""
        chosen = {place: option for place, (option,) in self.active.items()}
        return fill_in(self.network.architecture, chosen)


def fill_in(template: Architecture, chosen: Mapping[str, str]) -> Architecture:
    """Return the template with an option at each place. Layers that nothing reads are left out."""
    layers = [
        replace(layer, operator=chosen[f"layer_{k}"], skip=chosen.get(f"skip_{k}") != "zero")
        for k, layer in enumerate(template.layers, 1)
    ]
    while not layers[-1].skip:
        layers.pop()
    join = chosen["join"] if sum(layer.skip for layer in layers) > 1 else "concat"  # one layer needs no join
    return replace(template, layers=tuple(layers), join=join)  # type: ignore[arg-type]
