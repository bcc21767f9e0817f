"""A site's summary of its columns in two parts: an outline that is told as it is, and figures that are only summed."""

import hashlib
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

from graphwright.features.agreement import Summary, agree_columns
from graphwright.features.columns import EMPTY, IGNORED
from graphwright.features.encoding import Encoder
from graphwright.tables.names import name_key

MATRIX = "(matrix)"

Dither = Callable[[str], Fraction]  # gives a tiny number for a name, that nobody else can work out


def key_of(column: str) -> str:
    """Return a short name that is the same at sites that spell a column differently."""
    return hashlib.sha256(name_key(column).encode()).hexdigest()[:12]


def outline(summary: Summary) -> dict[str, Any]:
    """Return the names, kinds and widths."""
    if "matrix" in summary:
        return {"matrix": {name: summary["matrix"][name] for name in ("width", "sparse")}}
    columns = [
        {"name": column["name"], "kind": column["kind"], "width": len(column.get("dimensions", ()))}
        for column in summary["columns"]
    ]
    return {"columns": columns}


def unscaled_encoder(outlines: Sequence[Summary]) -> Encoder:
    """Return the encoding that suits sites of which no figure is known, or refuse columns that do not go together."""
    return Encoder.agree([with_figures(own, {}) for own in outlines])


def check_kinds(outlines: Sequence[Summary]) -> None:
    """Refuse a column of numbers that is of another kind at some site, where no figure tells how few its values are."""
    if all("columns" in own for own in outlines):
        some = {"moments": [1.0, 0.0, 1.0]}
        agree_columns(
            [{"columns": [x | some if x["kind"] == "number" else x for x in own["columns"]]} for own in outlines]
        )


def filled(own: Summary) -> dict[str, str]:
    """Return the columns of an outline that have values, by their keys."""
    return {key_of(x["name"]): x["name"] for x in own.get("columns", ()) if x["kind"] not in (EMPTY, IGNORED)}


def without(summary: Summary, keys: Collection[str]) -> dict[str, Any]:
    """Return a summary or an outline in which some columns are empty."""
    if "columns" not in summary:
        return dict(summary)
    blank = {"kind": EMPTY, "width": 0}
    return {"columns": [{"name": x["name"], **blank} if key_of(x["name"]) in keys else x for x in summary["columns"]]}


def figures(summary: Summary, dither: Dither) -> dict[str, Fraction]:
    """Return the rest of a summary as numbers that add up over sites."""
    found: dict[str, Fraction] = {}
    for column in summary.get("columns", ()):
        key = key_of(column["name"])
        found |= {f"{key} {flag}": Fraction(column.get(flag, False)) for flag in ("missing", "skewed")}
    for key, moments in _each_moments(summary):
        found |= _power_sums(key, moments, dither) if moments else {}
    return found


def _power_sums(key: str, moments: Sequence[float], dither: Dither) -> dict[str, Fraction]:
    """Return the sums of the values' powers 0, 1 and 2, as fractions, so that a large mean spoils no deviation."""
    size, centre, spread = map(Fraction, moments)
    centre, spread = centre + spread * dither(f"{key} mean"), spread * (1 + dither(f"{key} deviation"))
    return {f"{key} 0": size, f"{key} 1": size * centre, f"{key} 2": size * (spread**2 + centre**2)}


def _each_moments(summary: Summary) -> Iterator[tuple[str, list[float] | None]]:
    for k, moments in enumerate(summary.get("matrix", {}).get("moments") or ()):
        yield f"{key_of(MATRIX)} dimension {k}", moments
    for column in summary.get("columns", ()):
        key = key_of(column["name"])
        yield from ((f"{key} {scale}", column.get(scale)) for scale in ("moments", "log"))
        yield from ((f"{key} dimension {k}", moments) for k, moments in enumerate(column.get("dimensions", ())))


def with_figures(own: Summary, totals: Mapping[str, Fraction]) -> dict[str, Any]:
    """Return the summary of a site with the outline ``own`` and the `figures` of all sites together."""

    def moments(key: str) -> list[float] | None:
        count, first, second = (totals.get(f"{key} {power}", 0) for power in range(3))
        if count <= 0:
            return None
        return [float(count), float(first / count), math.sqrt(max(0, second / count - (first / count) ** 2))]

    def dimensions(key: str, width: int) -> list[list[float] | None]:
        return [moments(f"{key} dimension {k}") for k in range(width)]

    if matrix := own.get("matrix"):
        return {
            "matrix": matrix | {"moments": None if matrix["sparse"] else dimensions(key_of(MATRIX), matrix["width"])}
        }
    columns = []
    for column in own["columns"]:
        key = key_of(column["name"])
        flags = {flag: totals.get(f"{key} {flag}", 0) > 0 for flag in ("missing", "skewed")}
        scales = {scale: moments(f"{key} {scale}") for scale in ("moments", "log")}
        columns.append(column | flags | scales | {"dimensions": dimensions(key, column["width"])})
    return {"columns": columns}
