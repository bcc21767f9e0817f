"""Aggregates that several databases have in common, found without telling their names."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from graphwright.base.errors import InputError
from graphwright.base.records import record
from graphwright.graph.database import Database
from graphwright.relational.aggregates import Aggregate
from graphwright.relational.aggregator import MAX_WIDTH, Aggregator
from graphwright.relational.candidates import candidates
from graphwright.relational.index import Index
from graphwright.relational.paths import end_of
from graphwright.relational.quantities import fit_table
from graphwright.relational.scaling import Scale
from graphwright.relational.subsets import up_to

MOST_OFFERED = 10 * MAX_WIDTH
_SCALED_EXAMPLES = 8192

Digest = Annotated[str, Field(pattern="^[0-9a-f]{16}$")]


@record
class HashedAggregate:
    """An aggregate as it travels. Its window stands apart, since a site can compute any that another site chose."""

    digest: Digest
    span: Annotated[float, Field(gt=0)] | None = None


class Catalogue:
    """The aggregates that one database could give, by the hashes of their descriptions.

    Args:
        own: What was chosen for this database alone, from the examples of ``nodes`` at ``times``.

    Attributes:
        chosen: The aggregates of ``own``.
    """

    def __init__(self, database: Database, own: Aggregator, nodes: np.ndarray, times: np.ndarray) -> None:
        self._database, self._own, self._nodes, self._times = database, own, nodes, times
        known, _ = up_to(database, times.max())
        self._tables = {name: fit_table(known, name) for name in sorted(known.tables)}
        # Those that are constant here count too, or one small site would take them from all the others.
        found = candidates(known, Index(known), self._tables, known.clock == "dates", MOST_OFFERED - MAX_WIDTH)
        self._by_digest = {self._digest(x): x for x in (*found, *own.aggregates) if _may_share(x)}
        self.chosen = tuple(HashedAggregate(self._digest(x), x.span) for x in own.aggregates if _may_share(x))

    @property
    def digests(self) -> tuple[str, ...]:
        """Sorted, so that their order tells nothing."""
        return tuple(sorted(self._by_digest))

    def aggregator(self, shared: Sequence[HashedAggregate]) -> Aggregator:
        """Return the aggregator of these columns, on this database's scales. No label travels by it."""
        if any(x.digest not in self._by_digest for x in shared):
            raise InputError(
                "the sites have agreed on an aggregate that these tables do not give.\n"
                "Use the data and the version of Graphwright with which the run began."
            )
        aggregates = tuple(self._by_digest[x.digest]._replace(span=x.span) for x in shared)
        used = {(end_of(x.path, self._own.main), name) for x in aggregates for name in _columns_of(x)}
        readings = {
            name: {column: reading for column, reading in table.readings.items() if (name, column) in used}
            for name, table in self._tables.items()
        }
        unscaled = replace(self._own, readings=readings, aggregates=aggregates, scales=(), label_blocks=())
        few = np.random.default_rng(0).permutation(len(self._nodes))[:_SCALED_EXAMPLES]
        values = unscaled.over(self._database).unscaled(self._nodes[few], self._times[few])
        return replace(unscaled, scales=tuple(map(Scale.fit, values.T)))

    def _digest(self, aggregate: Aggregate) -> str:
        def named(table: str) -> str | None:
            """A single table of events is named after its file, which differs from site to site."""
            return None if table == self._database.main else table

        path = [(named(key.table), key.column, named(key.parent), down) for key, down in aggregate.path]
        unit = aggregate.span and self._database.clock  # a window in seconds means nothing to a counter
        described = aggregate._asdict() | {"path": path, "span": unit}
        return hashlib.sha256(json.dumps(described).encode()).hexdigest()[:16]


def in_common(
    chosen: Sequence[Sequence[HashedAggregate]], offered: Sequence[Sequence[str]]
) -> tuple[HashedAggregate, ...]:
    """Return the sites' choices that every site offers. The first to choose an aggregate sets its windows."""
    left, shared = set.intersection(*map(set, offered)), list[HashedAggregate]()
    for own in chosen:
        shared += [x for x in own if x.digest in left]
        left -= {x.digest for x in own}
    return tuple(shared[:MAX_WIDTH])


def _may_share(aggregate: Aggregate) -> bool:
    """An id seldom names the same thing at two sites, and its hash would be easy to guess."""
    return aggregate.quantity is None or aggregate.quantity.form != "id"


def _columns_of(aggregate: Aggregate) -> list[str]:
    quantity = aggregate.quantity
    return [] if quantity is None else quantity.columns
