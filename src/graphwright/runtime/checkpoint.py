"""The state from which a killed search goes on."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from torch import Tensor, nn

from graphwright.base.files import write_atomically
from graphwright.runtime.packing import pack, unpack

_INTERVAL = 2.0  # seconds between writes, unless they are slow
_SHARE_OF_TIME = 0.05


class Checkpoint:
    """Named states, each of JSON values and tensors, written together to one file every few seconds.

    A search puts its finished steps and its running one here. Started again, it takes the same course, skips what
    it finds, and so ends where an unbroken one would. Without a path, nothing is written.
    """

    def __init__(
        self, path: Path | None = None, frozen: Callable[[], bool] = lambda: False, resume: bool = True
    ) -> None:
        self._path, self._frozen = path, frozen
        self._states: dict[str, Any] = {}
        self._watched: dict[str, Callable[[], Any]] = {}
        self._started = time.monotonic()
        self._next_write = self._started + _INTERVAL
        self.earlier_seconds = 0.0  # the work that the file held when it was opened
        if resume and path is not None and path.exists():
            saved = unpack(path.read_bytes())
            self._states, self.earlier_seconds = saved["states"], saved["seconds"]

    @property
    def due(self) -> bool:
        """Whether a running step should put its state now."""
        return self._path is not None and time.monotonic() >= self._next_write and not self._frozen()

    @property
    def is_new(self) -> bool:
        """Whether it holds no work: only what it is for, and whether the models read positions."""
        return len(self._states.keys() - {"positions"}) <= 1

    def get(self, name: str) -> Any:
        return self._states.get(name)

    def drop(self, name: str) -> None:
        self._states.pop(name, None)

    def put(self, name: str, state: Any) -> None:
        """Keep a state, whose tensors must not change afterwards."""
        self._states[name] = state
        if self.due:
            self.write()

    def watch(self, name: str, snapshot: Callable[[], Any]) -> None:
        """Take a state anew at every write, so that it belongs to the same moment as the others."""
        self._watched[name] = snapshot

    def remember(self, name: str, compute: Callable[[], Any]) -> Any:
        """Return a step's saved result, or compute and keep it."""
        if name not in self._states:
            self.put(name, compute())
        return self._states[name]

    def drop_all(self, prefix: str = "") -> None:
        """Forget the states whose names begin so, and stop watching them."""
        for states in (self._states, self._watched):
            for name in [name for name in states if name.startswith(prefix)]:
                del states[name]

    def write(self, even_if_frozen: bool = False) -> None:
        if self._path is None or (self._frozen() and not even_if_frozen):
            return
        start = time.monotonic()
        seconds = self.earlier_seconds + start - self._started
        states = self._states | {name: snapshot() for name, snapshot in self._watched.items()}
        write_atomically(self._path, pack({"states": states, "seconds": seconds}))
        end = time.monotonic()
        self._next_write = end + max(_INTERVAL, (end - start) / _SHARE_OF_TIME)


class Section(Checkpoint):
    """A part of a checkpoint with names of its own, so that one run can hold several searches."""

    def __init__(self, whole: Checkpoint, name: str) -> None:
        super().__init__()
        self._whole, self._prefix = whole, f"{name}/"

    @property
    def due(self) -> bool:
        return self._whole.due

    def get(self, name: str) -> Any:
        return self._whole.get(self._prefix + name)

    def drop(self, name: str) -> None:
        self._whole.drop(self._prefix + name)

    def put(self, name: str, state: Any) -> None:
        self._whole.put(self._prefix + name, state)

    def watch(self, name: str, snapshot: Callable[[], Any]) -> None:
        self._whole.watch(self._prefix + name, snapshot)

    def remember(self, name: str, compute: Callable[[], Any]) -> Any:
        return self._whole.remember(self._prefix + name, compute)

    def drop_all(self, prefix: str = "") -> None:
        self._whole.drop_all(self._prefix + prefix)

    def write(self, even_if_frozen: bool = False) -> None:
        self._whole.write(even_if_frozen)


def weights_of(module: nn.Module) -> dict[str, Tensor]:
    """Return a copy of a module's weights and saved statistics."""
    return {name: tensor.clone() for name, tensor in module.state_dict().items()}


class _Optimiser(Protocol):
    def state(self) -> list[Any]: ...

    def restore(self, state: list[Any]) -> None: ...


def optimiser_state(optimiser: _Optimiser) -> list[Any]:
    return optimiser.state()


def restore_optimiser(optimiser: _Optimiser, state: list[Any]) -> None:
    optimiser.restore(state)
