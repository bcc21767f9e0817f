"""Which releases a site computes. Whether one is refused, and how long it is, must not depend on the site's nodes."""

from collections.abc import Sequence
from typing import Any

from graphwright.base.errors import InputError
from graphwright.base.wording import quoted
from graphwright.features import blocks
from graphwright.features.agreement import LEVEL_BUCKETS, TERM_BUCKETS, Summary
from graphwright.features.columns import EMPTY
from graphwright.features.encoding import Encoder
from graphwright.federation.messages import Outline, Release, SharedModel
from graphwright.federation.private.features import blocks_of, wide_scales
from graphwright.federation.private.histograms import BINS
from graphwright.federation.private.statistics import n_histograms, n_outputs
from graphwright.tables.names import name_key

_HASHED = (blocks.Category([], LEVEL_BUCKETS), *(blocks.Terms(x, [], [], TERM_BUCKETS) for x in ("text", "tokens")))
_READS = {blocks.Number: ("number", "boolean"), blocks.Boolean: ("boolean",), blocks.Date: ("date",)}
# Without bounds, a coordinator could count a site's nodes by the size of request at which its memory runs out.
_MOST_WIDE_FEATURES, MOST_NAMES, _WIDEST_BLANK = 512, 1_000, 4_096


def n_values(request: Release) -> int:
    """Return how many values answer a request."""
    model = request.model
    match request.statistic:
        case "columns":
            return BINS * sum(map(n_histograms, blocks_of(Encoder.from_json(model.encoder))))
        case "features":
            return int((wide_scales(Encoder.from_json(model.encoder)) > 0).sum())
        case "covariance":
            return len(model.features) * (len(model.features) + 1) // 2
        case "gradient":
            return 0 if model.weights is None else model.weights.numel()
    return {"size": 1, "names": 0, "numbers": BINS}[request.statistic]


def check_blank_vectors(encoder: Encoder, outlines: Sequence[Outline]) -> None:
    """Refuse columns for which a site would refuse every release, before the others have paid for one."""
    widths = {name_key(name): x.width for name, x in encoder.columns.items() if isinstance(x, blocks.Vectors)}
    for site, outline in enumerate(outlines, 1):
        for column in outline.columns.get("columns", ()):
            if _is_blank_vector(column) and widths.get(name_key(column["name"]), 0) > _WIDEST_BLANK:
                raise InputError(
                    f"site {site} leaves the column {quoted(column['name'])} blank, which --epsilon allows only for "
                    f"vectors of up to {_WIDEST_BLANK:,} numbers.\nFill it there, or remove it at all sites."
                )


def is_sound(request: Release, outline: Outline) -> bool:
    """Say whether a release can be computed on any table with this outline, with one node moving it by at most 1."""
    model, encoder = request.model, Encoder.from_json(request.model.encoder)
    if model.task != outline.task or not _reads_as_they_are(encoder, outline.columns):
        return False
    if not _has_few_features(model, encoder) or len(model.names) > MOST_NAMES:
        return False
    if request.statistic in ("names", "numbers"):
        return (request.statistic == "numbers") == (model.task == "regression")
    return request.statistic != "gradient" or _has_fitting_weights(model)


def _has_few_features(model: SharedModel, encoder: Encoder) -> bool:
    features = list(model.features)
    if len(set(features)) < len(features) or not all(0 <= feature < encoder.n_features for feature in features):
        return False
    return (wide_scales(encoder)[features] > 0).sum() <= _MOST_WIDE_FEATURES


def _has_fitting_weights(model: SharedModel) -> bool:
    """Arrays of other shapes could broadcast over the nodes, and give each a value of its own."""
    if model.basis is None or model.weights is None or model.basis.ndim != 2:
        return False
    if model.task == "regression" and not (model.moments and model.moments.variance > 0):
        return False
    features, inputs = model.basis.shape
    return inputs <= features == len(model.features) and model.weights.shape == (inputs + 1, n_outputs(model))


def _reads_as_they_are(encoder: Encoder, outline: Summary) -> bool:
    """Reading words as numbers, or by a list that lacks some, would fail or not by what the cells hold."""
    if encoder.profiles or not blocks_of(encoder):
        return False
    if "matrix" in outline:
        width = outline["matrix"]["width"]
        return not encoder.columns and (encoder.matrix == blocks.Unscaled(width) or _scales(encoder.matrix, width))
    own = {name_key(column["name"]): column for column in outline["columns"]}
    if len(set(map(name_key, encoder.columns))) < len(encoder.columns):  # one column, under many spellings
        return False
    return not encoder.matrix and all(_may_read(x, own.get(name_key(name))) for name, x in encoder.columns.items())


def _may_read(block: Any, column: Summary | None) -> bool:
    if column is None:
        return False
    if isinstance(block, blocks.Vectors):
        if _is_blank_vector(column):
            return _scales(block, min(block.width, _WIDEST_BLANK))
        return column["kind"] == "embedding" and _scales(block, column["width"])
    return block in _HASHED or (type(block) in _READS and column["kind"] in (*_READS[type(block)], EMPTY))


def _is_blank_vector(column: Summary) -> bool:
    return column["kind"] in ("embedding", EMPTY) and not column["width"]


def _scales(block: Any, width: int | None) -> bool:
    return isinstance(block, blocks.Vectors) and len(block.means) == len(block.deviations) == width
