"""An explanation in words, which the terminal and the page share."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from graphwright.report.phrases import amount

Entry = Mapping[str, Any]

_FELT = 1e-3  # of the largest effect
_LONGEST_VALUE = 24


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def headline(explanation: Entry) -> str:
    prediction = explanation["prediction"]
    if isinstance(prediction, list):
        prediction = "; ".join(prediction) or "no label"
    when = f" at {explanation['time']}" if explanation["time"] else ""
    return f"{explanation['id']}{when}: {prediction if isinstance(prediction, str) else amount(prediction)}"


def meaning(explanation: Entry) -> str:
    if explanation["outcome"] is None:
        return "An effect is how much each adds to that number."
    value = explanation["value"]
    return f'The probability of "{explanation["outcome"]}" is {value:.3f}. An effect is how much each adds to it.'


def felt(entries: Sequence[Entry]) -> list[Entry]:
    """Return the features or the neighbours whose effects are worth showing."""
    return [entry for entry in entries if abs(entry["effect"]) > _FELT * abs(entries[0]["effect"])]


def effect(entry: Entry) -> str:
    size = abs(entry["effect"])
    return ("-" if entry["effect"] < 0 else "+") + (amount(size) if size >= 1 else f"{size:.2g}")


def feature(entry: Entry) -> tuple[str, str]:
    """Return a feature's title and its value."""
    value = entry["value"]
    if entry["of"] in ("neighbours", "labels"):
        return entry["name"] + " of the neighbours" * (entry["of"] == "neighbours"), ""
    if isinstance(value, str) and re.fullmatch(r"-?\d+\.\d{7,}", value):
        value = float(value)
    shown = "blank" if value is None else shortened(value, _LONGEST_VALUE) if isinstance(value, str) else amount(value)
    return entry["name"], shown


def neighbour(entry: Entry) -> tuple[str, str]:
    """Return a neighbour's title and its number of links."""
    return entry["id"] if entry["table"] == "nodes" else f"{entry['table']}: {entry['id']}", f"{entry['links']:,}"
