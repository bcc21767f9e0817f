"""The page that explains one node."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from graphwright.report import explanation_phrases
from graphwright.report.pages import templates

_RADIUS = 120
_THICKEST = 9
_LONGEST_TITLE = 14


class Spoke(NamedTuple):
    """A neighbour in the drawing, whose middle is the node."""

    x: float
    y: float
    width: float
    title: str
    entry: Mapping[str, Any]


def _spokes(neighbours: Sequence[Mapping[str, Any]]) -> list[Spoke]:
    """Place the neighbours on a circle, clockwise from the top in the order of their effects."""
    largest = max((abs(entry["effect"]) for entry in neighbours), default=0) or 1
    spokes = []
    for place, entry in enumerate(neighbours):
        angle, width = 2 * math.pi * place / len(neighbours), 1 + (_THICKEST - 1) * abs(entry["effect"]) / largest
        x, y = _RADIUS * math.sin(angle), -_RADIUS * math.cos(angle)
        title = explanation_phrases.shortened(entry["id"], _LONGEST_TITLE)
        spokes.append(Spoke(round(x, 1), round(y, 1), round(width, 1), title, entry))
    return spokes


def explanation_page(explanation: Mapping[str, Any]) -> bytes:
    template = templates().get_template("explanation.html")
    page = template.render(
        explanation=explanation, words=explanation_phrases, spokes=_spokes(explanation["neighbours"])
    )
    return page.encode(errors="replace")
