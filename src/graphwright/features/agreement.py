"""One encoding for several sites, agreed without any row, level or word leaving a site."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from graphwright.base.errors import InputError
from graphwright.base.wording import Guess, quoted
from graphwright.features import blocks, scales
from graphwright.features.columns import EMPTY, IGNORED, Column, feature_columns
from graphwright.graph.graph import Graph
from graphwright.tables.names import Names

LEVEL_BUCKETS = 256
TERM_BUCKETS = 4_096
MIN_COUNT, MIN_DISTINCT = 10, 5

Summary = Mapping[str, Any]


def summarise(graph: Graph, exclude: Collection[str | None] = ()) -> dict[str, Any]:
    """Return what a site knows of its features for the others: names, kinds and moments.

    Outliers take no part in the moments, which they would both spoil and show in.
    """
    features = graph.features
    if isinstance(features, pd.DataFrame):
        return {"columns": [_summarise_column(column) for column in feature_columns(graph, exclude)]}
    sparse = blocks.is_sparse(features)
    moments = None if sparse else [_shareable(scales.ordinary(values)) for values in features.T]
    return {"matrix": {"width": features.shape[1], "sparse": sparse, "moments": moments}}


def _summarise_column(column: Column) -> dict[str, Any]:
    kind = column.guess().kind
    summary: dict[str, Any] = {"name": column.name, "kind": kind}
    if kind in ("number", "boolean", "date"):
        values = column.days() if kind == "date" else column.numbers()
        values = scales.ordinary(values) if kind == "date" else values[~scales.number_outliers(values)]
        summary |= {"missing": bool(np.isnan(values).any()), "moments": _shareable(values)}
        if kind == "number" and summary["moments"]:
            summary |= {"skewed": scales.is_skewed(values), "log": _shareable(scales.signed_log(values))}
    elif kind == "embedding":
        summary["dimensions"] = [_shareable(scales.ordinary(values)) for values in column.vectors().T]
    return summary


def _shareable(values: np.ndarray) -> list[float] | None:
    """Return the count, mean and deviation, or nothing where they would spell out the values.

    The mean of a constant is that constant, and two moments solve for two values, so a column with few
    values sends none.
    """
    count, mean, deviation = scales.moments(values)
    if count < MIN_COUNT or not deviation or len(np.unique(values[np.isfinite(values)])) < MIN_DISTINCT:
        return None
    return [count, mean, deviation]


def rounded(summary: Any) -> Any:
    """Return a summary whose moments have two digits of their deviation, which is all that scaling needs."""
    if isinstance(summary, dict):
        return {name: rounded(part) for name, part in summary.items()}
    if not isinstance(summary, list) or not summary or not isinstance(summary[0], int):
        return [*map(rounded, summary)] if isinstance(summary, list) else summary
    count, mean, deviation = summary
    digits = 1 - math.floor(math.log10(deviation))
    return [count, round(mean, digits), round(deviation, digits)]


def _pool(moments: Sequence[list[float] | None]) -> tuple[float, float] | None:
    """Return the mean and deviation of all the sites that sent theirs."""
    sent = [site for site in moments if site]
    if not sent:
        return None
    counts, means, deviations = np.array(sent, np.float64).T
    mean = np.average(means, weights=counts)
    return float(mean), math.sqrt(np.average(deviations**2 + (means - mean) ** 2, weights=counts))


def _pool_vectors(sites: Sequence[Sequence[list[float] | None]]) -> blocks.Vectors:
    pooled = [_pool(dimension) or (0.0, 1.0) for dimension in zip(*sites, strict=True)]
    return blocks.Vectors([mean for mean, _ in pooled], [deviation for _, deviation in pooled])


def _same_width(widths: Mapping[int, int], what: str) -> None:
    first = next(iter(widths))
    for site, width in widths.items():
        if width != widths[first]:
            raise InputError(
                f"{what} is {widths[first]:,} wide at site {first} and {width:,} wide at site {site}. "
                "Give every site the same features."
            )


def agree_matrix(summaries: Sequence[Summary]) -> blocks.MatrixBlock:
    """Agree on the block for sites whose features are a matrix."""
    for site, summary in enumerate(summaries, 1):
        if "matrix" not in summary:
            raise InputError(f"Site {site} has a table and another has a matrix. Give all sites one form.")
    matrices = [summary["matrix"] for summary in summaries]
    _same_width({site: matrix["width"] for site, matrix in enumerate(matrices, 1)}, "The feature matrix")
    if 2 * sum(matrix["sparse"] for matrix in matrices) >= len(matrices):
        return blocks.Unscaled(matrices[0]["width"])
    return _pool_vectors([matrix["moments"] for matrix in matrices if not matrix["sparse"]])


def agree_columns(summaries: Sequence[Summary]) -> tuple[dict[str, blocks.ColumnBlock], list[Guess]]:
    """Agree on a block for each column of the sites' tables. Messages count the sites from 1."""
    tables = [{column["name"]: column for column in summary["columns"]} for summary in summaries]
    names = [Names(table, f"site {site}") for site, table in enumerate(tables, 1)]
    columns, guesses = {}, []
    for position, table in enumerate(tables):
        for name in table:
            found = [site.find(name) for site in names]
            if any(found[:position]):
                continue
            sites = {site: tables[site - 1][own] for site, own in enumerate(found, 1) if own}
            kind = _agree_kind(name, sites)
            if kind in (IGNORED, EMPTY):
                guesses.append(Guess(name, kind, "no values" if kind == EMPTY else "it holds a split"))
                continue
            if None in found:
                raise InputError(
                    f"Site {found.index(None) + 1} has no column {quoted(name)}, which site {position + 1} "
                    "has. Add it there, blank if unknown, or remove it from the other sites."
                )
            columns[name] = _agree_block(name, kind, sites)
            guesses.append(Guess(name, kind, "agreed between the sites"))
    return columns, guesses


def _agree_kind(name: str, sites: Mapping[int, Summary]) -> str:
    first_site = {column["kind"]: site for site, column in reversed(list(sites.items()))}
    kinds = first_site.keys() - {EMPTY}
    if len(kinds) <= 1:
        return next(iter(kinds), EMPTY)
    if kinds == {"number", "boolean"}:
        return "number"
    # Numbers that sent no moments are few, as the levels 1 and 2 are where another site also has "3+".
    measured = any(column.get("moments") for column in sites.values())
    if not measured and kinds.isdisjoint({"date", "embedding", IGNORED}):
        return next(kind for kind in ("text", "tokens", "category") if kind in kinds)
    views = ", ".join(f"{kind} at site {first_site[kind]}" for kind in sorted(kinds, key=first_site.__getitem__))
    raise InputError(f"The sites disagree on column {quoted(name)}: {views}. Correct it, or pass --kind {name}=KIND.")


def _agree_block(name: str, kind: str, sites: Mapping[int, Summary]) -> blocks.ColumnBlock:
    columns = list(sites.values())
    if kind == "category":
        return blocks.Category([], LEVEL_BUCKETS)
    if kind in ("text", "tokens"):
        return blocks.Terms(kind, [], [], TERM_BUCKETS)
    if kind == "embedding":
        filled = {site: column["dimensions"] for site, column in sites.items() if column.get("dimensions")}
        if filled:
            _same_width({site: len(found) for site, found in filled.items()}, f"Column {quoted(name)}")
        return _pool_vectors(list(filled.values()))
    flag = any(column.get("missing", True) for column in columns)
    if kind == "boolean":
        return blocks.Boolean(flag)
    pooled = _pool([column.get("moments") for column in columns])
    if kind == "date":
        return blocks.Date(*(pooled or (18_262.0, 3_652.0)), flag)  # else decades from 2020
    log = pooled is None or any(column.get("skewed") for column in columns)
    pooled = _pool([column.get("log") for column in columns]) if log else pooled
    mean, deviation = pooled or (0.0, 2.0)  # with no moments at all, a log scale suits any magnitude
    return blocks.Number(mean, deviation, log, flag)
