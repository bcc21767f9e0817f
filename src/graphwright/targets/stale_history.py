"""A warning on examples that come so long after the last row that their windows are empty."""

import numpy as np

from graphwright.base.wording import counted
from graphwright.graph.database import NEVER, Database
from graphwright.relational.aggregator import Aggregator
from graphwright.tables.times import write_time

_OUTLIERS = 0.01  # of the rows at either end, whose times may be mistyped


class StaleHistory:
    """It reads the tables once, so that a server can ask on every request.

    A silence is long if it exceeds the model's median window, and twice the longest gap between rows. Outliers
    neither count towards that gap nor put off the end of the tables.
    """

    def __init__(self, database: Database, aggregator: Aggregator) -> None:
        self._stale_after, self._ending = NEVER, ""
        spans = [aggregate.span for aggregate in aggregator.aggregates if aggregate.span]
        times = np.sort(database.dated_times()) if spans else np.zeros(0)
        if not len(times):
            return
        outliers = int(_OUTLIERS * len(times))
        usual, latest = times[outliers : len(times) - outliers], times[-1 - outliers :]
        long_silence = max(2 * np.diff(usual).max(initial=0), float(np.median(spans)))
        end = latest[(np.diff(latest, append=NEVER) > long_silence).argmax()]
        self._stale_after = end + long_silence
        self._ending = f"The tables end at {write_time(end, database.clock)}"
        if later := int((latest > end).sum()):
            self._ending += f" (but for {counted(later, 'row')} up to {write_time(times[-1], database.clock)})"

    def warnings(self, times: np.ndarray) -> list[str]:
        late = int((times[np.isfinite(times)] > self._stale_after).sum())
        sentence = (
            f"{self._ending}, long before the time of {counted(late, 'example')}. To the model that looks like a "
            "silence, so it will do worse. Add the rows since then, or correct the times."
        )
        return [sentence] if late else []
