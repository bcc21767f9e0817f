"""A database as a graph for networks: the examples come first, and then rows of the tables."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse

from graphwright.features.encoding import Encoder
from graphwright.graph.database import Database, Link
from graphwright.relational.index import Index
from graphwright.relational.neighbours import as_of_neighbours
from graphwright.relational.table_encoders import encode_rows

Encoders = Mapping[str, Encoder | None]  # for every table


class TypedGraph(NamedTuple):
    """Nodes with features by their table, and edges by their key.

    Attributes:
        context: For each node, its table as a one-hot row, and then a block of features for each table.
    """

    context: scipy.sparse.csr_array
    edges: np.ndarray
    edge_types: np.ndarray
    edge_type_names: tuple[str, ...]
    edge_features: np.ndarray


class _Edges(NamedTuple):
    name: str
    sources: np.ndarray
    targets: np.ndarray


def whole_graph(database: Database, encoders: Encoders) -> TypedGraph:
    """Return every row as a node, with an edge for each key. A table of two keys and nothing else becomes edges."""
    pairs = _link_tables(database, encoders)
    others = [name for name in encoders if name != database.main and name not in pairs]
    rows = {name: np.arange(len(database.tables[name])) for name in (database.main, *others)}
    first, groups = _first_nodes(rows, 0), []
    for link in database.links:
        if link.table not in pairs:
            linked = np.flatnonzero(link.rows >= 0)
            ends = first[link.table] + linked, first[link.parent] + link.rows[linked]
            groups.append(_Edges(f"{link.table}.{link.column}", *ends))
    for name, (one, other) in pairs.items():
        linked = np.flatnonzero((one.rows >= 0) & (other.rows >= 0))
        groups.append(_Edges(name, first[one.parent] + one.rows[linked], first[other.parent] + other.rows[linked]))
    return _joined(_context(database, encoders, rows, 0), groups, [])


def sampled_graph(
    database: Database, index: Index, encoders: Encoders, nodes: np.ndarray, times: np.ndarray, k: int, usual_age: float
) -> TypedGraph:
    """Return each example with edges from its ``k`` latest rows by each key, which have edges from their parents.

    Every edge leads from an earlier row, so two layers along the edges' direction read nothing later than the example,
    and nothing that depends on the other examples.
    """
    found = as_of_neighbours(index, nodes, times, k)
    reached = {name: np.zeros(len(database.tables[name]), bool) for name in encoders}
    for neighbours in found:
        reached[neighbours.key.table][neighbours.rows[neighbours.rows >= 0]] = True
    parents = {}
    for key in index.parents:
        children = np.flatnonzero(reached[key.table])
        own = index.earlier_parents(key)[index.tables[key.table].renumbered(children)]
        parents[key] = index.tables[key.parent].original[own[own >= 0]], children[own >= 0]
    for key, (own, _) in parents.items():
        reached[key.parent][own] = True
    rows = {name: np.flatnonzero(marked) for name, marked in reached.items()}
    first = _first_nodes(rows, len(nodes))

    def numbered(table: str, chosen: np.ndarray) -> np.ndarray:
        return first[table] + np.searchsorted(rows[table], chosen)

    groups, recency = [], []
    for key, siblings, linked, ages, _ in found:
        examples, places = np.nonzero(linked >= 0)
        name = f"{'the same' if siblings else 'by'} {key.table}.{key.column}"
        groups.append(_Edges(name, numbered(key.table, linked[examples, places]), examples))
        age = np.nan_to_num(np.log1p(ages[examples, places] / usual_age) - np.log(2)).clip(max=5)
        recency.append(np.column_stack([age, 2 / (1 + places) - 0.5]))
    for key, (own, children) in parents.items():
        groups.append(_Edges(f"{key.table}.{key.column}", numbered(key.parent, own), numbered(key.table, children)))
        recency.append(np.zeros((len(own), 2)))
    return _joined(_context(database, encoders, rows, len(nodes)), groups, [np.vstack(recency)])


def usual_age_of(index: Index, nodes: np.ndarray, times: np.ndarray, k: int) -> float:
    """Return the median age of the rows that are sampled for some examples."""
    ages = np.concatenate([found.ages.ravel() for found in as_of_neighbours(index, nodes, times, k)])
    return float(np.median(ages[ages > 0])) if (ages > 0).any() else 1.0


def _link_tables(database: Database, encoders: Encoders) -> dict[str, list[Link]]:
    parents = {link.parent for link in database.links} | {database.main}
    bare = (name for name, encoder in encoders.items() if encoder is None and name not in parents)
    links = {name: [link for link in database.links if link.table == name] for name in bare}
    return {name: own for name, own in links.items() if len(own) == 2}


def _first_nodes(rows: Mapping[str, np.ndarray], start: int) -> dict[str, int]:
    return dict(zip(rows, np.cumsum([start, *map(len, rows.values())]).tolist(), strict=False))


def _context(
    database: Database, encoders: Encoders, rows: Mapping[str, np.ndarray], n_before: int
) -> scipy.sparse.csr_array:
    """``n_before`` nodes that are no rows come first, and have no features here."""
    names = list(encoders)
    starts = np.cumsum([len(names), *(encoder.n_features if encoder else 0 for encoder in encoders.values())])
    blocks = [scipy.sparse.csr_array((n_before, starts[-1]), dtype=np.float32)]
    for name, own in rows.items():
        number, encoder = names.index(name), encoders[name]
        shape, count = (len(own), starts[-1]), len(own)
        block = scipy.sparse.csr_array((np.ones(count), np.full(count, number), np.arange(count + 1)), shape)
        if encoder:
            x = scipy.sparse.csr_array(encode_rows(encoder, name, database.tables[name], own))
            block += scipy.sparse.csr_array((x.data, x.indices + starts[number], x.indptr), shape)
        blocks.append(block)
    return scipy.sparse.vstack(blocks, format="csr", dtype=np.float32)


def _joined(context: scipy.sparse.csr_array, groups: Sequence[_Edges], features: list[np.ndarray]) -> TypedGraph:
    edges = np.hstack([np.stack([group.sources, group.targets]) for group in groups]).astype(np.int32)
    types = np.repeat(np.arange(len(groups)), [len(group.sources) for group in groups])
    edge_features = np.hstack([np.eye(len(groups), dtype=np.float32)[types], *features], dtype=np.float32)
    return TypedGraph(context, edges, types, tuple(group.name for group in groups), edge_features)
