"""Normalisation of a layer's output."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphwright.kernels.tape import Matrix, in_torch


class Norm(nn.Module):
    """Standardises each column (``batch``) or each node (``layer``), then scales and shifts the columns.

    Outside training a batch norm uses the statistics that it saved, so a node does not depend on unrelated ones.
    """

    mean: Tensor
    variance: Tensor

    def __init__(self, kind: str, width: int) -> None:
        super().__init__()
        self.kind = kind
        self.scale, self.shift = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))
        if kind == "batch":
            self.register_buffer("mean", torch.zeros(width))
            self.register_buffer("variance", torch.ones(width))

    def forward(self, x: Matrix) -> Matrix:
        return in_torch(self._normalised, [x, self.scale, self.shift])

    def _normalised(self, x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        if self.kind == "layer":
            return F.layer_norm(x, x.shape[1:], scale, shift)
        return F.batch_norm(x, self.mean, self.variance, scale, shift, self.training and len(x) > 1, momentum=0.3)
