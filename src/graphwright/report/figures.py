"""The geometry of the report's drawings. The templates turn it into SVG, so all text is escaped in one place."""

import math
from collections.abc import Sequence
from itertools import accumulate, groupby
from typing import Any, NamedTuple

from graphwright.nn.architecture import BoostingConfig, Layer, ModelConfig, RidgeConfig

WIDTH, HEIGHT = 420, 230
_LEFT, _RIGHT, _TOP, _BOTTOM = 58, 14, 10, 42


class Box(NamedTuple):
    """One step in the diagram of a network."""

    title: str
    detail: str
    is_layer: bool = False
    skips: bool = False  # has an arrow to the join


def _layer_box(layer: Layer, count: int, skips: bool) -> Box:
    parts = {
        f"hop set {layer.hop}": layer.hop > 1,
        "own state": layer.own_state,
        f"{layer.norm} norm": layer.norm != "none",
        layer.activation: layer.activation != "linear",
        "residual": layer.residual,
    }
    title = layer.operator if count == 1 else f"{count} layers of {layer.operator}"
    return Box(title, ", ".join(name for name, on in parts.items() if on), True, skips)


def boxes(design: ModelConfig) -> list[Box]:
    """Return a model's steps from top to bottom."""
    inputs = {"neighbours' means": design.aggregates, "degrees": design.degrees, "labels": design.labels == "masked"}
    inputs |= {"positions": design.positions, "table aggregates": design.tables}
    given = Box("features", " + ".join(["", *(name for name, on in inputs.items() if on)]).strip())
    nearby = "+ known labels nearby" * (design.labels == "summary")
    if isinstance(design, BoostingConfig):
        return [given, Box("boosted trees", f"{design.leaves} leaves each {nearby}", True), Box("prediction", "")]
    if isinstance(design, RidgeConfig):
        components = Box("principal components", f"up to {design.components}")
        return [given, components, Box("kernel ridge", nearby, True), Box("prediction", "")]
    joined = design.join != "last" and sum(layer.skip for layer in design.layers) > 1
    if joined:
        layers = [_layer_box(x, 1, x.skip and k < len(design.layers)) for k, x in enumerate(design.layers, 1)]
    else:
        layers = [_layer_box(layer, len(list(run)), False) for layer, run in groupby(design.layers)]
    return [
        given,
        Box("input layer", f"width {design.width}, {design.input_activation}"),
        *layers,
        *[Box("join", design.join)] * joined,
        *[Box("hidden layer", design.output_activation or "")] * (design.output_activation is not None),
        Box("output layer", nearby),
    ]


def headings(classes: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return a matrix's row and column headings. Names that would not fit side by side are numbered."""
    if max(map(len, classes)) <= 3 or sum(map(len, classes)) <= 32:
        return list(classes), list(classes)
    return [f"{k}. {name}" for k, name in enumerate(classes, 1)], [str(k) for k in range(1, len(classes) + 1)]


def _ticks(low: float, high: float) -> list[float]:
    """Return a few round numbers that enclose a range."""
    rough = max(high - low, 4e-3 * min(1.0, abs(high) + abs(low) or 1.0)) / 4
    step = min(size for k in (1, 2, 5, 10) if (size := k * 10 ** math.floor(math.log10(rough))) >= rough)
    first = math.floor(low / step)
    return [k * step for k in range(first, max(first + 1, math.ceil(high / step)) + 1)]


def progress(points: Sequence[tuple[float, float]]) -> dict[str, Any] | None:
    """Return a chart of trials as dots, given as seconds and scores, and of the best so far as a line."""
    if len(points) < 2:
        return None
    times, scores = zip(*sorted(points), strict=True)
    # The worst tenth would squeeze the rest into a line, so it sits on the lower edge.
    xs, ys = _ticks(0, times[-1]), _ticks(sorted(scores)[len(scores) // 10], max(scores))

    def x(seconds: float) -> float:
        return round(_LEFT + (WIDTH - _LEFT - _RIGHT) * seconds / xs[-1], 1)

    def y(score: float) -> float:
        return round(_TOP + (HEIGHT - _TOP - _BOTTOM) * min(1, (ys[-1] - score) / (ys[-1] - ys[0])), 1)

    best = list(accumulate(scores, max))
    return {
        "dots": [(x(seconds), y(score)) for seconds, score in points],
        "line": f"M{x(times[0])} {y(best[0])}" + "".join(f"H{x(t)}V{y(s)}" for t, s in zip(times, best, strict=True)),
        "x": [(x(tick), f"{tick:g}") for tick in xs],
        "y": [(y(tick), tick) for tick in ys],
        "left": _LEFT,
        "right": WIDTH - _RIGHT,
    }


def scatter(points: Sequence[tuple[float, float, bool]]) -> dict[str, Any]:
    """Return a chart of labels against predictions. Those past the outermost hundredths sit on the edges."""
    values = sorted(value for true, predicted, _ in points for value in (true, predicted))
    ticks = _ticks(values[len(values) // 100], values[-1 - len(values) // 100])

    def share(value: float) -> float:
        return min(1.0, max(0.0, (value - ticks[0]) / (ticks[-1] - ticks[0])))

    def x(value: float) -> float:
        return round(_LEFT + (WIDTH - _LEFT - 2 * _RIGHT) * share(value), 1)

    def y(value: float) -> float:
        return round(_TOP + (HEIGHT - _TOP - _BOTTOM) * (1 - share(value)), 1)

    return {
        "dots": [(x(predicted), y(true), covered) for true, predicted, covered in points],
        "line": f"M{x(ticks[0])} {y(ticks[0])}L{x(ticks[-1])} {y(ticks[-1])}",
        "ticks": [(x(tick), y(tick), tick) for tick in ticks],
    }


def histogram(counts: Sequence[int], reach: float) -> dict[str, Any]:
    """Return the bars of counts that run from ``-reach`` to ``reach``, each as x, y, width and height."""
    left, room = _LEFT / 2, HEIGHT - _TOP - _BOTTOM
    width, heights = (WIDTH - 2 * left) / len(counts), [room * count / max(counts) for count in counts]
    bars = [(left + k * width, _TOP + room - height, width - 1, height) for k, height in enumerate(heights)]
    return {
        "bars": [[round(value, 1) for value in bar] for bar in bars],
        "ticks": [(left, -reach), (WIDTH / 2, 0.0), (WIDTH - left, reach)],
    }


class OperatorRow(NamedTuple):
    """One operator of a supernet's layer."""

    name: str
    is_selected: bool
    cells: list[tuple[float, float] | None]  # its weight and shade after each stage that it lasted


def operator_weights(search: dict[str, Any]) -> dict[str, list[OperatorRow]]:
    """Return each layer's operators."""
    stages, tables = search["stages"], {}
    kept = {f"layer_{k}": layer["operator"] for k, layer in enumerate(search["architecture"]["layers"], 1)}
    for place in (name for name in stages[0]["alpha"] if name.startswith("layer")):
        columns = [stage["alpha"].get(place, {}) for stage in stages]

        def cell(name: str, column: dict[str, float]) -> tuple[float, float] | None:
            low, high = min(column.values(), default=0), max(column.values(), default=0)
            return (column[name], (column[name] - low) / (high - low or 1)) if name in column else None

        names = dict.fromkeys(name for column in reversed(columns) for name in column)
        tables[place.replace("_", " ")] = [
            OperatorRow(name, name == kept.get(place), [cell(name, column) for column in columns]) for name in names
        ]
    return tables
