"""One column of the table of aggregates: what it means, and how it is computed.

A saved model holds these descriptions, so what each computes must never change.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from graphwright.graph.database import Clock, Database
from graphwright.relational import history
from graphwright.relational.index import Index, first_from
from graphwright.relational.paths import Key, Path, end_of, fans_out, path_name
from graphwright.relational.quantities import Quantity, Reading, TableReader
from graphwright.relational.totals import POOLINGS, STATISTICS, RunningTotals, last_positive, pooled
from graphwright.relational.view import View
from graphwright.relational.windows import DAY, HOUR, span_name

Statistic = Literal[
    "value",  # a parent's quantity, or the node's
    "hour",
    "weekday",
    "count",
    "share",  # of the children that are in the window
    "recency",
    "age",
    "sum",
    "mean",
    "spread",
    "min",
    "max",
    "own",  # the quantity of the example's own row, among its siblings
    "previous",  # that of the sibling before it
    "excess",  # (own - others' mean) / (|own| + |others' mean|)
]
Pooling = Literal["mean", "min", "max", "latest", "sum"]

_SEARCHED = 256  # of the latest children, for the last one of a type
_NAMES = {
    "value": "{}",
    "hour": "hour of the day",
    "weekday": "day of the week",
    "count": "count",
    "share": "share of the rows",
    "recency": "time since the last {}",
    "age": "time since the first row",
    "own": "this row's {}",
    "previous": "the previous row's {}",
    "excess": "this row's {} against the others' mean",
}


class Aggregate(NamedTuple):
    """A statistic of the rows at the end of a path.

    A path that ends with a step down takes the statistic over the children of each parent that it reached. Any other
    takes it from each row that it reached. ``pooling`` makes one number of those.

    Attributes:
        span: Only children less than this old count, or only the parents of those.
        latest: Only so many of the latest children count.
    """

    path: Path
    statistic: Statistic
    quantity: Quantity | None = None
    span: float | None = None
    latest: int | None = None
    pooling: Pooling = "mean"

    @property
    def of_children(self) -> bool:
        return bool(self.path) and self.path[-1].down

    def name(self, main: str, clock: Clock | None) -> str:
        quantity = self.quantity.name if self.quantity else "row"
        name = _NAMES.get(self.statistic, self.statistic + " of {}").format(quantity)
        if self.statistic == "sum" and self.quantity and self.quantity.form == "new" and self.span is None:
            name = f"distinct {self.quantity.column}"
        if self.quantity and self.quantity.form == "date" and clock == "dates":
            name += " in days from now"
        if self.span is not None:
            name += f", last {span_name(self.span, clock)}"
        if self.latest == 1 and self.quantity and (where := self.quantity.where):
            of_last_row = f"the last row's {self.quantity._replace(where=None).name}, if {where[0]} = {where[1]}"
            name = name.replace(f"mean of {quantity}", of_last_row, 1)
        elif self.latest == 1:
            name = name.replace("mean of", "last", 1)
        elif self.latest is not None:
            name += f", last {self.latest} rows"
        if fans_out(self.path[:-1]):
            name += f" ({self.pooling})"
        return f"{path_name(self.path) or main}: {name}"


class Aggregates:
    """A database's quantities, laid out so that some aggregates are quick to compute for any example."""

    def __init__(
        self,
        database: Database,
        index: Index,
        readings: Mapping[str, Mapping[str, Reading]],
        aggregates: Sequence[Aggregate],
    ) -> None:
        self._index, self._aggregates, self._dated = index, aggregates, database.clock == "dates"
        self._of_rows: dict[tuple[str, Quantity], np.ndarray] = {}
        self._of_children: dict[tuple[Key, Quantity], RunningTotals] = {}
        for table, timeline in index.tables.items():
            here = [(each, each.quantity) for each in aggregates if each.quantity and self._table(each) == table]
            terms = sorted({quantity for _, quantity in here if quantity.form == "term"})
            reader = TableReader(table, database.tables[table], readings[table], terms)
            for quantity in {quantity for each, quantity in here if not each.of_children}:
                self._of_rows[table, quantity] = reader.values(quantity)[timeline.original]
            for key in {each.path[-1].key for each, _ in here if each.of_children}:
                wanted = {quantity for each, quantity in here if each.of_children and each.path[-1].key == key}
                for quantity, values in self._by_parent(reader, key, wanted):
                    self._of_children[key, quantity] = RunningTotals(values, index.children(key).starts)
        self._batches = _batches(aggregates)

    def _table(self, aggregate: Aggregate) -> str:
        return end_of(aggregate.path, self._index.main)

    def _by_parent(self, reader: TableReader, key: Key, wanted: set[Quantity]) -> Iterator[tuple[Quantity, np.ndarray]]:
        index = self._index
        children, timeline = index.children(key), index.tables[key.table]
        others = {other.column: other for other in index.parents if other.table == key.table}
        original, compared = timeline.original[children.rows], None
        for quantity in sorted(wanted, key=lambda quantity: quantity.column):
            form, column = quantity.form, quantity.column
            if form == "gap":
                yield quantity, history.time_since(timeline.times[children.rows], history.previous_sibling(children))
            elif form == "reply":
                yield quantity, history.replies(index, key, others[column])
            elif form in ("new", "repeats", "since"):
                if compared != column:
                    is_key = column in others
                    codes = index.earlier_parents(others[column]) if is_key else reader.codes(column)[timeline.original]
                    compared, (repeats, previous) = column, history.previous_alike(children, codes)
                if form == "since":
                    yield quantity, history.time_since(timeline.times[children.rows], previous)
                else:
                    yield quantity, repeats if form == "repeats" else 1 - np.minimum(repeats, 1)
            else:
                yield quantity, reader.values(quantity)[original]

    def compute(self, view: View) -> np.ndarray:
        """Return ``(n_aggregates, n_examples)`` in their own units, NaN where undefined."""
        found = np.empty((len(self._aggregates), len(view)))
        for batch in self._batches:
            first = self._aggregates[batch[0]]
            rows = _Children(view, first, self._of_children) if first.of_children else _Rows(view, first, self._of_rows)
            for place in batch:
                aggregate = self._aggregates[place]
                values = rows.statistic(aggregate.statistic, aggregate.quantity)
                found[place] = pooled(rows.examples, values, len(view), POOLINGS.index(aggregate.pooling))
                if self._dated and aggregate.quantity and aggregate.quantity.form == "date":
                    found[place] -= view.now / DAY
        return found


def _batches(aggregates: Sequence[Aggregate]) -> list[list[int]]:
    """Group the places of the aggregates that read the same rows. Those of one quantity are next to each other."""
    groups: dict[object, dict[Quantity | None, list[int]]] = {}
    for place, each in enumerate(aggregates):
        groups.setdefault((each.path, each.span, each.latest), {}).setdefault(each.quantity, []).append(place)
    return [[place for places in group.values() for place in places] for group in groups.values()]


class _Rows:
    """The rows that a path reached by a step up, or the nodes themselves."""

    def __init__(self, view: View, like: Aggregate, values: Mapping[tuple[str, Quantity], np.ndarray]) -> None:
        self._view, self._table, self._values = view, end_of(like.path, view.index.main), values
        self.examples, self._rows = (
            view.visible(like.path) if like.span is None else view.recently(like.path, like.span)
        )

    def statistic(self, statistic: Statistic, quantity: Quantity | None) -> np.ndarray:
        view = self._view
        if quantity:
            return self._values[self._table, quantity][self._rows].astype(np.float64)
        if statistic == "age":
            return view.ages(self.examples, view.index.tables[self._table].times[self._rows])
        moments = view.now[self.examples]
        return moments % DAY / HOUR if statistic == "hour" else (moments // DAY + 3) % 7  # 1970 began on a Thursday


class _Children:
    """The children, within a window, of each parent that a path reached."""

    def __init__(self, view: View, like: Aggregate, totals: Mapping[tuple[Key, Quantity], RunningTotals]) -> None:
        self._view, self._path, self._key, self._totals = view, like.path, like.path[-1].key, totals
        self._rows = view.index.children(self._key).rows
        self.examples, self._all = view.parents(like.path).examples, view.slices(like.path)
        whole = like.span is None and like.latest is None
        self._slices = self._all if whole else view.window(like.path, like.span, like.latest)
        self._last: tuple[Quantity, np.ndarray] | None = None

    def statistic(self, statistic: Statistic, quantity: Quantity | None) -> np.ndarray:
        if statistic in ("recency", "age"):
            return self._age(statistic, quantity)
        if quantity is None:
            counts = (self._slices.stops - self._slices.starts).astype(np.float64)
            return counts if statistic == "count" else _ratio(counts, self._all.stops - self._all.starts)
        if statistic in ("own", "previous"):
            return self._own(quantity, earlier=statistic == "previous")
        if statistic == "excess":
            own = self._own(quantity)
            others = _ratio(self._of(quantity, "sum") - own, self._of(quantity, "filled") - 1)
            return np.where(own == others, 0.0, _ratio(own - others, np.abs(own) + np.abs(others)))
        return self._of(quantity, statistic)

    def _of(self, quantity: Quantity, statistic: str) -> np.ndarray:
        if self._last is None or self._last[0] != quantity:
            self._last = quantity, self._totals[self._key, quantity].statistics(self._all.starts, *self._slices)
        return self._last[1][STATISTICS.index(statistic)]

    def _own(self, quantity: Quantity, earlier: int = 0) -> np.ndarray:
        """Return the quantity of each example's own row, or of a sibling so many rows ``earlier``, if in the window."""
        starts, stops = self._slices
        nodes = self._view.nodes[self.examples].astype(np.int64)
        positions = first_from(self._rows, starts, stops, nodes)
        inside = (positions < stops) & (positions - earlier >= starts)
        inside[inside] = self._rows[positions[inside]] == nodes[inside]
        own = np.full(len(nodes), np.nan)
        own[inside] = self._totals[self._key, quantity].values[positions[inside] - earlier]
        return own

    def _age(self, statistic: Statistic, quantity: Quantity | None) -> np.ndarray:
        starts, stops = self._view.window(self._path, None, _SEARCHED if quantity else None)
        if quantity:
            positions = last_positive(self._totals[self._key, quantity].values, starts, stops)
        else:
            positions = np.where(starts < stops, starts if statistic == "age" else stops - 1, -1)
        times, found = np.full(len(starts), np.nan), positions >= 0
        times[found] = self._view.index.tables[self._key.table].times[self._rows[positions[found]]]
        return self._view.ages(self.examples, times)


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return above / np.where(below > 0, below, np.nan)
