"""Which aggregates are worth computing, and in what order they give way when the table is full.

Each has a rank, and the lowest are kept. It is the sum of one for the path, one for the quantity and one for the
statistic. No label plays a part.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import chain

import numpy as np

from graphwright.graph.database import Database
from graphwright.relational.aggregates import Aggregate, Pooling
from graphwright.relational.index import Index
from graphwright.relational.paths import Key, Path, end_of, fans_out, is_siblings, paths_from_main
from graphwright.relational.quantities import FittedTable, Quantity, type_levels
from graphwright.relational.windows import choose_spans

_FEW, _MANY = 5, 20  # of the latest rows
_RANK_OF_A_STEP = 0.5
_HUB_SHARE = 0.01  # of a table's rows under one parent
_MOST_CELLS = 2**27  # of quantities held in memory, at about five bytes each
_SUMMED = ("number", "yes", "level", "negative", "new", "reply")

_Ranks = Mapping[Quantity, float]
_Ranked = Iterator[tuple[float, Aggregate]]


def candidates(
    database: Database, index: Index, fitted: Mapping[str, FittedTable], calendar: bool, most: int
) -> list[Aggregate]:
    """Return the ``most`` promising aggregates, best first.

    Args:
        calendar: Whether the examples' hours and weekdays are among them.
    """
    spans_of, is_hub = cache(partial(choose_spans, index, clock=database.clock)), cache(partial(_is_hub, index))
    ranked: list[tuple[float, Aggregate]] = []
    for path, length in paths_from_main(database).items():
        table = end_of(path, database.main)
        timed, ranks = index.tables[table].timed, _ranks(fitted[table])
        in_order = any(index.tables[step.end].timed for step in path[:-1] if step.down)
        if not path:
            found = _of_the_node(ranks, timed, database.clock == "dates", calendar)
        elif not path[-1].down:
            found = _of_parents(path, ranks, timed, in_order)
            if len(path) == 2 and path[0].down:
                found = chain(found, _of_recent_parents(path, ranks, spans_of(path[0].key)))
        else:
            key = path[-1].key
            ranks |= _history_ranks(index, key, fitted[table])
            if fans_out(path[:-1]):
                found = _of_partners(path, ranks, spans_of(key), in_order)
            else:
                found = _of_children(path, ranks, timed, spans_of(key), type_levels(ranks))
        # All examples under a hub see much the same rows, and its id says most of what they would.
        hubs = sum(is_hub(step.key) for step in path[1:] if step.down)
        for rank, each in found:
            recent = each.latest or each.span or each.statistic in ("own", "previous", "excess")
            ranked.append((rank + _RANK_OF_A_STEP * length + hubs * (0.5 if recent else 1), each))
    return _within_memory([each for _, each in sorted(ranked, key=lambda pair: pair[0])], index)[:most]


def _is_hub(index: Index, key: Key) -> bool:
    """Say whether most of a table's rows are under parents that each have a large share of them."""
    sizes = np.diff(index.children(key).starts)
    return bool(sizes[sizes > _HUB_SHARE * sizes.sum()].sum() > sizes.sum() / 2)


def _within_memory(aggregates: Sequence[Aggregate], index: Index) -> list[Aggregate]:
    kept, held, cells = [], set(), 0
    for aggregate in aggregates:
        table = end_of(aggregate.path, index.main)
        name = aggregate.path[-1].key if aggregate.of_children else table, aggregate.quantity
        if aggregate.quantity and name not in held:
            if cells + len(index.tables[table]) > _MOST_CELLS:
                continue
            held.add(name)
            cells += len(index.tables[table])
        kept.append(aggregate)
    return kept


def _ranks(table: FittedTable) -> dict[Quantity, float]:
    ranks = {}
    crowding = math.log2(max(len(table.readings), 1)) / 8  # so that a wide table leaves room for the others
    for quantity, share in table.shares.items():
        if quantity.form in ("number", "yes", "date"):
            rank = 0.5 if quantity.where else 0.0
        elif quantity.form in ("log", "dimension"):
            rank = 1.0
        else:
            rarity = max(0, math.log2(0.25 / max(min(share, 1 - share), 1e-6))) / 4
            rank = rarity + {"id": -0.25, "term": 0.75, "negative": 0}.get(quantity.form, 0.25)
        ranks[quantity] = rank + crowding
    return ranks


def _history_ranks(index: Index, key: Key, table: FittedTable) -> dict[Quantity, float]:
    """Rank the quantities that compare a row with its earlier siblings, by its other keys and by its columns."""
    timed = index.tables[key.table].timed
    others = [other for other in index.parents if other.table == key.table and other != key]
    columns = [name for name, reading in table.readings.items() if reading.kind in ("number", "category")]
    compared = {other.column: 0.25 for other in others} | {name: 0.5 + math.log2(len(columns)) for name in columns}
    ranks = {Quantity("gap"): 0.5} if timed else {}
    for name, rank in compared.items():
        ranks |= {Quantity("new", name): rank, Quantity("repeats", name): rank + 0.5}
        ranks |= {Quantity("since", name): rank + 0.75} if timed else {}
    return ranks | {Quantity("reply", other.column): 0.25 for other in others if other.parent == key.parent}


def _of_the_node(ranks: _Ranks, timed: bool, dated: bool, calendar: bool) -> _Ranked:
    """The node's own columns are encoded elsewhere. Only what depends on the example's time is added."""
    yield from ((0, Aggregate((), "value", quantity)) for quantity in ranks if dated and quantity.form == "date")
    if timed:
        yield 0, Aggregate((), "age")
    if calendar:
        yield 0, Aggregate((), "hour")
        yield 0, Aggregate((), "weekday")


def _of_parents(path: Path, ranks: _Ranks, timed: bool, in_order: bool) -> _Ranked:
    many = fans_out(path)
    if timed:
        yield many, Aggregate(path, "age")
    for quantity, rank in ranks.items():
        if quantity.where or quantity.form in ("log", "negative", "equal"):
            continue
        value = partial(Aggregate, path, "value", quantity)
        yield rank + 0.5 * many, value()
        if many and quantity.form in ("number", "date"):
            yield rank + 1.5, value(pooling="min")
            yield rank + 1.5, value(pooling="max")
            if in_order:
                yield rank + 1.5, value(pooling="latest")


def _of_recent_parents(path: Path, ranks: _Ranks, spans: Sequence[float]) -> _Ranked:
    """Rank what a join and a window give, such as the toys among the products ordered in the last 30 days."""
    for quantity, rank in ranks.items():
        if quantity.form in ("number", "yes", "level") and not quantity.where:
            pooling: Pooling = "mean" if quantity.form == "number" else "sum"
            yield from ((rank + 1, Aggregate(path, "value", quantity, span, pooling=pooling)) for span in spans)


def _of_children(path: Path, ranks: _Ranks, timed: bool, spans: Sequence[float], types: Sequence[Quantity]) -> _Ranked:
    of = partial(Aggregate, path)
    yield -1, of("count")
    if timed:
        yield -1, of("recency")
        yield -1, of("age")
        yield from ((1, of("recency", level)) for level in types)
    for span in spans:
        yield -1, of("count", span=span)
        yield 1, of("share", span=span)
    for quantity, rank in ranks.items():
        found = [*_over_all_time(path, quantity), *(_recent(path, quantity, spans) if spans else ())]
        if is_siblings(path):
            found += _against_siblings(path, quantity, bool(spans))
        yield from ((rank + more, each) for more, each in found)


def _over_all_time(path: Path, quantity: Quantity) -> _Ranked:
    of, form = partial(Aggregate, path, quantity=quantity), quantity.form
    yield 0, of("mean")
    if form in _SUMMED:
        yield 0 if form == "new" else 0.5, of("sum")
    if form in ("number", "date", "gap", "since"):
        yield 0.75, of("min")
    if form in ("number", "date", "gap", "repeats"):
        yield 0.75, of("max")
    if form in ("number", "gap", "log"):
        yield 0.75, of("spread")


def _recent(path: Path, quantity: Quantity, spans: Sequence[float]) -> _Ranked:
    of, form = partial(Aggregate, path, quantity=quantity), quantity.form
    if form in ("dimension", "term", "since", "repeats", "log"):
        return
    yield 0.25, of("mean", latest=_FEW)
    yield 0.5, of("mean", latest=_MANY)
    if form != "new":
        yield 0.5 if form == "number" else 1.25, of("mean", latest=1)
    for span in spans:
        if form in _SUMMED:
            yield 1.25, of("sum", span=span)
        if form == "number":
            yield 1.25, of("mean", span=span)


def _against_siblings(path: Path, quantity: Quantity, timed: bool) -> _Ranked:
    if quantity.form in ("gap", "repeats", "since"):
        yield -0.75, Aggregate(path, "own", quantity)
    if quantity.form == "number" and not quantity.where:
        yield 0, Aggregate(path, "excess", quantity)
        if timed:
            yield 0.5, Aggregate(path, "excess", quantity, latest=_FEW)
            yield 0.25, Aggregate(path, "previous", quantity)


def _of_partners(path: Path, ranks: _Ranks, spans: Sequence[float], in_order: bool) -> _Ranked:
    """Rank the aggregates of the rows that an example's children refer to, such as its neighbours' degrees."""
    of = partial(Aggregate, path)
    yield 0.25, of("count")
    yield 1, of("count", pooling="min")
    yield 1, of("count", pooling="max")
    if spans:
        yield 1, of("recency")
        yield 1, of("age")
        yield 1, of("count", span=spans[len(spans) // 2])
    for quantity, rank in ranks.items():
        if quantity.where or quantity.form in ("since", "repeats", "log"):
            continue
        yield rank + 0.5, of("mean", quantity)
        if quantity.form in ("number", "new", "negative"):
            yield rank + 1, of("mean", quantity, pooling="min")
            yield rank + 1, of("mean", quantity, pooling="max")
        if quantity.form == "number" and in_order and spans:
            yield rank - 0.25, of("mean", quantity, latest=_FEW, pooling="latest")
