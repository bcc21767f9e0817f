"""A search space: named choices and ranges, of which a point gives each a value."""

import math
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Point = Mapping[str, Any]

_LEVELS = 6  # of the code of a number
_STEP = 0.3  # of a range: the deviation of a small change


def _ramp(positions: np.ndarray) -> np.ndarray:
    """Code positions from 0 to 1 so that the squared distance of two codes grows with their difference, up to 1."""
    return (positions[:, None] * _LEVELS - np.arange(_LEVELS)).clip(0, 1) / math.sqrt(_LEVELS)


@dataclass(frozen=True)
class Choice:
    """One of some options. If they are ``ordered``, neighbours in the list are alike."""

    options: tuple[Any, ...]
    ordered: bool = False

    def draw(self, chance: random.Random) -> Any:
        return chance.choice(self.options)

    def change(self, value: Any, chance: random.Random) -> Any:
        others = [option for option in self.options if option != value]
        if self.ordered:
            others = [x for x in others if x < value][-1:] + [x for x in others if x > value][:1]
        return chance.choice(others or [value])

    def nearest(self, value: Any) -> Any:
        return min(self.options, key=lambda option: abs(option - value) if self.ordered else option != value)

    def encode(self, values: Sequence[Any]) -> np.ndarray:
        if self.ordered:
            return _ramp(np.interp(values, self.options, np.linspace(0, 1, len(self.options))))
        return (np.array(values, object)[:, None] == np.array(self.options, object)) / math.sqrt(2)


@dataclass(frozen=True)
class Range:
    """A number between two bounds, on a linear or a logarithmic scale. It is rounded to two digits."""

    low: float
    high: float
    log: bool = False

    def draw(self, chance: random.Random) -> float:
        return self._at(chance.random())

    def change(self, value: float, chance: random.Random) -> float:
        return self._at(min(1.0, max(0.0, self._position(value) + chance.gauss(0, _STEP))))

    def nearest(self, value: float) -> float:
        return min(self.high, max(self.low, value))

    def encode(self, values: Sequence[float]) -> np.ndarray:
        return _ramp(np.array([*map(self._position, values)]))

    def _position(self, value: float) -> float:
        value = self.nearest(value)
        if self.log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)

    def _at(self, position: float) -> float:
        if self.log:
            return float(f"{self.low * (self.high / self.low) ** position:.2g}")
        return float(f"{self.low + position * (self.high - self.low):.2g}")


@dataclass(frozen=True)
class Space:
    """The values that each named parameter may take. A point leaves out those that do not apply to it."""

    parameters: Mapping[str, Choice | Range]

    def draw(self, chance: random.Random) -> Point:
        return {name: values.draw(chance) for name, values in self.parameters.items()}

    def nearest(self, point: Point) -> Point:
        """Return the point of the space that is nearest to one that may lie outside it."""
        return {name: self.parameters[name].nearest(value) for name, value in point.items()}

    def changes(self, point: Point, names: Sequence[str], chance: random.Random) -> Point:
        """Return other values for some parameters: near ones where there is an order."""
        changed = {}
        for name in names:
            values = self.parameters[name]
            changed[name] = values.change(point[name], chance) if name in point else values.draw(chance)
        return changed

    def encode(self, points: Sequence[Point]) -> np.ndarray:
        """Return a row for each point. The squared distance of two counts the parameters in which their points differ.

        Where several parameters choose among the same options, as layers do among operators, how often each option
        is taken counts too. What is learned of an option in one place then carries over to the others.
        """
        codes, alike = [], defaultdict(list)
        for name, values in self.parameters.items():
            present = values.encode([point[name] for point in points if name in point])
            codes.append(np.zeros((len(points), present.shape[1])))
            codes[-1][[name in point for point in points]] = present
            if isinstance(values, Choice) and len(values.options) > 2:
                alike[values].append(codes[-1])
        return np.hstack([*codes, *(sum(group) for group in alike.values() if len(group) > 1)])
