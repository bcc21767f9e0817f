"""The fitted choice of aggregates, and its use on a database."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from graphwright.base.errors import InputError
from graphwright.base.memory import check_room
from graphwright.base.records import from_json, record, to_json
from graphwright.base.wording import quoted
from graphwright.graph.database import ALWAYS, Clock, Database
from graphwright.relational.aggregates import Aggregate, Aggregates
from graphwright.relational.candidates import candidates
from graphwright.relational.index import Index
from graphwright.relational.labels import KnownLabels, LabelBlock, choose_blocks, summarise_labels
from graphwright.relational.paths import Key, end_of, keys_of
from graphwright.relational.quantities import Reading, fit_table
from graphwright.relational.scaling import Scale, as_array, standardised
from graphwright.relational.selection import least_alike, varied
from graphwright.relational.subsets import as_trained, up_to
from graphwright.relational.view import checked_examples, views

FORMAT = 1
MAX_WIDTH = 300

_FITTED_EXAMPLES = 8192
_OFFERED = 3  # times as many aggregates are tried as are kept
# The least and the most rows that a path reaches from one example, and between those its share of the last figure.
# Labels get more, since most of the nodes that are reached have none.
_SAMPLE, _LABEL_SAMPLE = (8, 64, 2**20), (32, 512, 2**22)
_CALENDAR_TIMES = 50  # with fewer distinct times, a weekday would only name the period


@record
class Aggregator:
    """Which aggregates of linked tables describe an example, and on what scales.

    An example is a row of the main table at a time. Nothing that is computed for it depends on a later row, or on which
    other examples are asked for.

    Attributes:
        readings: For each table, how the columns that are used were read.
        timed: The tables that had times.
        sample: The most partners of one example whose columns and aggregates are pooled.
        label_sample: The most whose labels are.
    """

    main: str
    clock: Clock | None
    keys: tuple[Key, ...]
    timed: tuple[str, ...]
    readings: dict[str, dict[str, Reading]]
    sample: int
    aggregates: tuple[Aggregate, ...]
    scales: tuple[Scale, ...]
    label_blocks: tuple[LabelBlock, ...]
    label_sample: int

    @classmethod
    def fit(cls, database: Database, nodes: np.ndarray, times: np.ndarray, max_width: int = MAX_WIDTH) -> "Aggregator":
        """Choose the columns and their scales, from no label and no row later than the last example.

        Args:
            nodes: The rows in the main table of the training and validation examples.
            times: Their times, infinite if they have none.
        """
        nodes, times = checked_examples(len(database.tables[database.main]), nodes, times)
        database, rows = up_to(database, times.max(initial=ALWAYS))
        label_blocks = choose_blocks(database, nodes, times)
        sample = _sample(len(nodes), *_SAMPLE)
        calendar = database.clock == "dates" and len(np.unique(times)) >= _CALENDAR_TIMES

        index = Index(database)
        fitted = {name: fit_table(database, name) for name in sorted(database.tables)}
        readings = {name: table.readings for name, table in fitted.items()}
        offered = candidates(database, index, fitted, calendar, _OFFERED * max_width)

        few = np.random.default_rng(0).permutation(np.flatnonzero(rows[nodes] >= 0))[:_FITTED_EXAMPLES]
        columns, laid_out = np.empty((len(offered), len(few))), Aggregates(database, index, readings, offered)
        for some, view in views(index, rows[nodes[few]], times[few], sample):
            columns[:, some] = laid_out.compute(view)
        useful = varied(columns)
        scales = [Scale.fit(columns[place]) for place in useful]
        kept = least_alike(standardised(columns[useful], as_array(scales)), max_width)
        aggregates = tuple(offered[useful[place]] for place in kept)
        return cls(
            database.main,
            database.clock,
            tuple(keys_of(database)),
            tuple(name for name in readings if index.tables[name].timed),
            _used(readings, aggregates, database.main),
            sample,
            aggregates,
            tuple(scales[place] for place in kept),
            label_blocks,
            _sample(len(nodes), *_LABEL_SAMPLE),
        )

    @property
    def width(self) -> int:
        return len(self.aggregates)

    @property
    def names(self) -> list[str]:
        """Each column's name, such as ``orders by customer_id: sum of amount, last 30 days``."""
        return [aggregate.name(self.main, self.clock) for aggregate in self.aggregates]

    @property
    def tables(self) -> list[str]:
        """The table that each column describes."""
        return [end_of(aggregate.path, self.main) for aggregate in self.aggregates]

    @property
    def n_label_blocks(self) -> int:
        return len(self.label_blocks)

    def over(self, database: Database) -> "PreparedAggregator":
        """Sort and encode a database once, for any number of queries."""
        if database.main != self.main:
            raise InputError(
                f"The model predicts rows of table {quoted(self.main)}, and not of {quoted(database.main)}. "
                f"Pass --table {quoted(self.main)}."
            )
        database = as_trained(database, self.readings, self.keys, self.timed)
        if self.timed and database.clock != self.clock:
            raise InputError(
                f"Times were {self.clock} in training, and here they are {database.clock}. Write them as in training."
            )
        return PreparedAggregator(self, database)

    def transform(self, database: Database, nodes: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Prepare a database for one call of `PreparedAggregator.transform`."""
        return self.over(database).transform(nodes, times)

    def to_json(self) -> dict[str, Any]:
        return {"format": FORMAT, **to_json(self)}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Aggregator":
        fields = dict(data)
        if fields.pop("format", 0) > FORMAT:
            raise InputError("The aggregates were saved by a newer Graphwright. Upgrade to read them.")
        return from_json(cls, fields, "the saved aggregates'")


class PreparedAggregator:
    """An aggregator with a database's rows sorted and encoded. It holds only arrays, and not the database."""

    def __init__(self, aggregator: Aggregator, database: Database) -> None:
        self.aggregator, self.index = aggregator, Index(database)
        self._aggregates = Aggregates(database, self.index, aggregator.readings, aggregator.aggregates)
        self._scales = as_array(aggregator.scales)

    def transform(self, nodes: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Return ``(n_examples, width)`` standard scores in single precision, NaN where undefined."""
        check_room(4 * len(nodes) * self.aggregator.width, "aggregating the linked tables", "use fewer examples")
        table = np.empty((len(nodes), self.aggregator.width), np.float32)
        for some, view in views(self.index, nodes, times, self.aggregator.sample):
            table[some] = standardised(self._aggregates.compute(view), self._scales)
        return table

    def unscaled(self, nodes: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Return the same columns in their own units, to be shown. Between dates, times are in seconds."""
        table = np.empty((len(nodes), self.aggregator.width))
        for some, view in views(self.index, nodes, times, self.aggregator.sample):
            table[some] = self._aggregates.compute(view).T
        return table

    def scaled(self, unscaled: np.ndarray) -> np.ndarray:
        """Return the standard scores of columns in their own units."""
        return standardised(np.ascontiguousarray(unscaled.T), self._scales)

    def label_summary(
        self,
        known_nodes: np.ndarray,
        known_from: np.ndarray,
        known_values: np.ndarray,
        nodes: np.ndarray,
        times: np.ndarray,
        folds: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return ``(n_examples, n_label_blocks * (k + 1))``: each block's k shrunk means and its log count.

        Args:
            known_from: The time from which each label may be read, or `ALWAYS` if it has none. It must be later than
                the time of the label's own example, or that example would read it.
            known_values: ``(n_labels, k)``.
            folds: A fold for each row of the main table. Labels without a time need them.
        """
        known = KnownLabels(np.asarray(known_nodes), np.asarray(known_from), np.asarray(known_values))
        blocks, sample = self.aggregator.label_blocks, self.aggregator.label_sample
        return summarise_labels(self.index, blocks, sample, known, nodes, times, folds)


def _sample(n_examples: int, least: int, most: int, total: int) -> int:
    return min(max(total // max(n_examples, 1), least), most)


def _used(
    readings: Mapping[str, Mapping[str, Reading]], aggregates: Sequence[Aggregate], main: str
) -> dict[str, dict[str, Reading]]:
    """Keep the readings of the columns that some aggregate reads, so that a later database may lack the rest."""
    used = set()
    for aggregate in aggregates:
        if quantity := aggregate.quantity:
            table = end_of(aggregate.path, main)
            used |= {(table, column) for column in quantity.columns}
    return {
        table: {column: reading for column, reading in columns.items() if (table, column) in used}
        for table, columns in readings.items()
    }
