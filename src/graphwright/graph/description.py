"""A database's tables, keys and times, as JSON values."""

from typing import Any

import numpy as np

from graphwright.graph.database import NEVER, Link
from graphwright.graph.example_rows import own_times
from graphwright.graph.graph import Graph
from graphwright.tables.schema import Clock, Schema, TableSchema
from graphwright.tables.times import write_duration, write_times


def describe_database(graph: Graph) -> dict[str, Any]:
    """Describe a graph's database. Without one, the description is empty."""
    if (database := graph.database) is None:
        return {}
    schema, clock, timed = Schema.of(graph.reading), database.clock, graph.timed_labels
    tables = []
    for name, table in database.tables.items():
        read = schema.tables.get(name, TableSchema())
        about = {"name": name, "rows": len(table), "key": read.key, "columns": list(table.columns), "time": read.time}
        shared = bool(schema.tables) and name not in schema.tables
        tables.append(about | {"shared_values": shared, "times": _period(table.times, clock)})
    times = own_times(graph, np.arange(graph.n_nodes))[0] if timed is None else timed.times
    return {
        "main": database.main,
        "clock": clock,
        "tables": tables,
        "keys": [_key(link) for link in database.links],
        "examples": {"count": len(times), "times": _period(times, clock), "are_timed_labels": timed is not None},
        "label_delay": None if schema.label_delay is None else write_duration(schema.label_delay, clock),
    }


def _key(link: Link) -> dict[str, Any]:
    unmatched = int(np.count_nonzero(link.rows < 0))
    dangling = 0 if link.dangling is None else len(link.dangling)
    names = {"table": link.table, "column": link.column, "parent": link.parent}
    return names | {"dangling": dangling, "blank": unmatched - dangling}


def _period(times: np.ndarray | None, clock: Clock | None) -> dict[str, Any] | None:
    if times is None or not len(known := times[np.isfinite(times)]):
        return None
    first, last = write_times(np.array([known.min(), known.max()]), clock)
    return {"first": first, "last": last, "blank": int(np.count_nonzero(times == NEVER))}
