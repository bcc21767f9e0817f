"""A warning on examples that come so long after the last row that their windows are empty."""

from functools import cached_property

import numpy as np

from graphwright.base.wording import counted
from graphwright.graph.database import Database
from graphwright.relational.aggregator import Aggregator
from graphwright.tables.times import write_time


class StaleHistory:
    """It keeps what it reads from the tables, so that a server can ask on every request."""

    def __init__(self, database: Database, aggregator: Aggregator) -> None:
        self._database, self._last = database, database.latest_time()
        self._spans = [aggregate.span for aggregate in aggregator.aggregates if aggregate.span]

    @cached_property
    def _longest_gap(self) -> float:
        return float(np.diff(np.unique(self._database.dated_times())).max(initial=0))

    def warnings(self, times: np.ndarray) -> list[str]:
        if not self._spans or not np.isfinite(self._last):
            return []
        silences = times[np.isfinite(times)] - self._last
        silences = silences[silences > np.median(self._spans)]
        if not len(silences):  # the usual case, which needs no sorting of the rows
            return []
        late = int((silences > 2 * self._longest_gap).sum())
        if not late:
            return []
        end = write_time(self._last, self._database.clock)
        return [
            f"The tables end at {end}, long before the time of {counted(late, 'example')}. "
            "To the model that looks like a silence, so it will do worse. Add the rows since then."
        ]
