"""Where networks train: on the device that was asked for or, under ``auto``, on a GPU for as long as it serves."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import torch

from graphwright.base.errors import InputError

CPU = torch.device("cpu")
FREE_THE_GPU = "Free the GPU's memory, use a larger GPU, or pass --device cpu."
_USABLE = 0.8  # of a GPU's free memory
_OTHER_BUILD = "Install a build of torch that supports this GPU, or pass --device cpu."
_REMEDIES = {  # by the words of torch and of CUDA
    "no kernel image": _OTHER_BUILD,
    "not compiled with": _OTHER_BUILD,
    "driver": "Check the NVIDIA driver with nvidia-smi, or pass --device cpu.",
    "out of memory": FREE_THE_GPU,
    "busy": "Wait until the GPU is free, or pass --device cpu.",
}


def _compute_on(name: str) -> None:
    """torch counts a GPU as available even if it is full, or if this build has no code for it."""
    square = torch.ones(8, 8, device=name)
    (square @ square).sum().item()


def usable_bytes(device: torch.device) -> float:
    """Return what a run may take of a GPU's memory. Other devices have none of their own."""
    return _USABLE * torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else math.inf


@dataclass
class Placement:
    """A run's device.

    Attributes:
        optional: Whether the CPU may take its place.
        note: Is told when that happens, and why.
    """

    device: torch.device
    optional: bool = False
    note: Callable[[str], None] = lambda text: None

    @classmethod
    def named(cls, name: str, note: Callable[[str], None]) -> Self:
        """Try out the value of ``--device``."""
        placement = cls(CPU, name == "auto", note)
        if name == "auto":
            name = "cuda" if torch.cuda.is_available() else "cpu"
        try:
            _compute_on(name)
        except (RuntimeError, AssertionError, ImportError, torch.cuda.DeferredCudaCallError) as error:
            cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
            remedies = (remedy for words, remedy in _REMEDIES.items() if words in cause)
            placement.give_up(
                f"the device {name!r} is not available here ({cause})",
                next(remedies, "Pass --device auto or --device cpu."),
            )
        else:
            placement.device = torch.device(name)
        return placement

    def give_up(self, cause: str, remedy: str = FREE_THE_GPU) -> None:
        """Turn to the CPU or, if the user asked for this device, refuse the job."""
        if not self.optional:
            raise InputError(f"{cause}.\n{remedy}")
        self.device = CPU
        self.note(f"Training is on the CPU, as {cause}.")
