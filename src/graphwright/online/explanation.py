"""Why one node got its prediction."""

import dataclasses
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graphwright.base.files import write_atomically
from graphwright.report.explanation import explanation_page


@dataclass(frozen=True)
class Explanation:
    """The features and the neighbours that moved one node's prediction most, the largest effect first.

    An ``effect`` is ``value`` less what that would be without the feature or the neighbour.

    Attributes:
        time: When the node is predicted, if the model has times.
        prediction: Its class, its list of labels, or its number.
        outcome: The class or the label whose probability is explained, or None for a number.
        value: That probability, or the number.
        features: Each with its ``name``, what it is ``of``, its ``value`` and its ``effect``.
        neighbours: Each with its ``id``, its ``table``, its ``links`` to the node and its ``effect``.
        notes: Any warning on the time, where the effects are approximate, and any threshold by which the less likely
            class is predicted.
    """

    id: str
    time: str | None
    prediction: str | list[str] | float
    outcome: str | None
    value: float
    features: list[dict[str, Any]]
    neighbours: list[dict[str, Any]]
    notes: list[str]

    def to_json(self) -> dict[str, Any]:
        """Return the fields as plain JSON values."""
        return dataclasses.asdict(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a page with the effects and the neighbourhood drawn. It needs no other file and no network."""
        write_atomically(Path(path), explanation_page(self.to_json()))
