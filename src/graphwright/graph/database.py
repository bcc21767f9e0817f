"""Tables that refer to each other by keys, with a time for each row."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from graphwright.tables.schema import Clock, Schema

ALWAYS, NEVER = -np.inf, np.inf  # the times of a row that has always been known, and of one whose time is blank


@dataclass(frozen=True, eq=False)
class LinkedTable:
    """The rows of one table.

    Attributes:
        columns: Its raw columns, without its key, the keys that it refers to, its time, and any label or split.
        schema: The ``kinds``, ``notation``, ``unsettled`` and ``flagged`` of those columns.
        ids: Each row's key as text, if the table has one and is the main table or is referred to.
        times: From when each row is known, in double precision. None if all rows always are.
        written: Those times as the user wrote them. Only a main table with a time column of its own has them.
    """

    columns: pd.DataFrame
    schema: Schema = field(default_factory=Schema)
    ids: np.ndarray | None = None
    times: np.ndarray | None = None
    written: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.columns)


@dataclass(frozen=True, eq=False)
class Link:
    """A foreign key: a ``column`` of ``table`` that names rows of ``parent``.

    Attributes:
        rows: For each row of ``table``, a row of ``parent``, or -1 where the key is blank or dangles.
        dangling: The rows of ``table`` whose key is filled and names no row, if there are any.
    """

    table: str
    column: str
    parent: str
    rows: np.ndarray
    dangling: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Database:
    """Linked tables, of which the rows of ``main`` are the graph's nodes.

    An edge table is a table with two links to ``main``. A column whose values merely link the rows that share them
    refers to a table that has ids and no columns.

    An example at time t may read the rows whose time is at most t. One without a time has t = `NEVER`, and reads all.
    """

    tables: Mapping[str, LinkedTable]
    links: tuple[Link, ...]
    main: str
    clock: Clock | None = None

    def dated_times(self) -> np.ndarray:
        """Return the time of every row that has one, in any table."""
        times = (table.times for table in self.tables.values() if table.times is not None)
        return np.concatenate([np.zeros(0), *(own[np.isfinite(own)] for own in times)])

    def latest_time(self) -> float:
        """Return the last of those or, without any, `NEVER`."""
        dated = self.dated_times()
        return float(dated.max()) if len(dated) else NEVER
