"""The graph that every other part of Graphwright works on."""

from __future__ import annotations

import datetime
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from graphwright.base.errors import InputError
from graphwright.graph.database import Database
from graphwright.graph.database_rows import with_main_rows
from graphwright.graph.strata import has_label
from graphwright.graph.timed_labels import TimedLabels
from graphwright.tables.options import TableOptions, TaskName
from graphwright.tables.schema import Schema


class Masks(NamedTuple):
    """The splits that came with a graph. Each part is ``(n_splits, n_nodes)``."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """Nodes with features and, for some, labels, and the edges between them.

    Make one with `load`, `from_tables`, `from_pyg`, `from_networkx` or `from_scipy`. Each raises ``InputError`` for
    data that it cannot read, and puts what it guessed in ``notes``.

    Attributes:
        ids: ``(n_nodes,)`` strings, as the user wrote them; row numbers for arrays.
        edges: ``(2, n_edges)`` node rows, sources then targets, with any repeats and self-loops.
        labels: ``(n_nodes,)`` positions in ``classes``; -1 means unlabelled. For regression, floats with NaN
            for unlabelled. For sets of labels, ``(n_nodes, n_labels)`` of 0 and 1, with a row of -1 for unlabelled.
        classes: the names of the classes, or of the labels in the sets.
        features: a DataFrame of raw columns, or a dense or sparse ``(n_nodes, width)`` matrix.
        directed: if false, an edge joins its ends both ways, whether it is listed once or twice.
        edge_weights: ``(n_edges,)`` numbers, if the edges have them.
        edge_types: ``(n_edges,)`` positions in ``edge_type_names``, if the edges have them; -1 means blank.
        splits: training, validation and test masks that came with the data, each ``(n_splits, n_nodes)``.
        notes: a sentence on each thing that was counted, dropped or guessed in loading.
        reading: how the data was read, as plain JSON values. Pass it on to read another graph alike.
        warnings: those of the notes that put a result in doubt. A run repeats them among its own.
        timed_labels: the labels, if each holds at a time. ``labels`` then has each node's latest.
        database: the linked tables, with their times, if there is more to them than ``edges``. The nodes are the rows
            of its main table.
    """

    ids: np.ndarray
    edges: np.ndarray
    labels: np.ndarray
    classes: tuple[str, ...]
    features: Any
    directed: bool = True
    edge_weights: np.ndarray | None = None
    edge_types: np.ndarray | None = None
    edge_type_names: tuple[str, ...] = ()
    splits: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None
    notes: tuple[str, ...] = ()
    reading: dict[str, Any] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    timed_labels: TimedLabels | None = None
    database: Database | None = None

    @property
    def n_nodes(self) -> int:
        """The number of nodes."""
        return len(self.ids)

    @property
    def n_edges(self) -> int:
        """The number of edges, as they were listed."""
        return self.edges.shape[1]

    @property
    def task(self) -> TaskName:
        """What the labels are: ``classification``, ``multilabel`` or ``regression``."""
        if self.labels.ndim == 2:
            return "multilabel"
        return "regression" if self.labels.dtype.kind == "f" else "classification"

    @property
    def labelled(self) -> np.ndarray:
        """A mask of the nodes whose labels are known."""
        return has_label(self.labels)

    def __repr__(self) -> str:
        target = f"classes={len(self.classes)}" if self.task == "classification" else f"task={self.task!r}"
        return (
            f"Graph(nodes={self.n_nodes}, edges={self.n_edges}, columns={self.features.shape[1]}, "
            f"{target}, labelled={self.labelled.sum()}, directed={self.directed})"
        )

    def subgraph(self, rows: Sequence[int] | np.ndarray) -> Graph:
        """Return the given nodes (row numbers or a mask), in that order, with the edges among them."""
        try:
            rows = np.arange(self.n_nodes)[np.asarray(rows) if len(rows) else slice(0)]
        except IndexError as error:
            raise InputError(
                f"A subgraph takes row numbers below {self.n_nodes:,}, or a mask of that length. "
                "For ids, pass numpy.isin(graph.ids, ids)."
            ) from error
        position = np.full(self.n_nodes, -1, np.int64)
        position[rows] = np.arange(len(rows))
        if (position >= 0).sum() != len(rows):
            raise InputError("A subgraph's rows hold a node twice. List each node once.")
        edges = position[self.edges]
        kept = (edges >= 0).all(axis=0)
        table = isinstance(self.features, pd.DataFrame)
        splits = self.splits and Masks(*(mask[:, rows] for mask in self.splits))
        return replace(
            self,
            ids=self.ids[rows],
            edges=np.ascontiguousarray(edges[:, kept]),
            labels=self.labels[rows],
            features=self.features.iloc[rows].reset_index(drop=True) if table else self.features[rows],
            edge_weights=None if self.edge_weights is None else self.edge_weights[kept],
            edge_types=None if self.edge_types is None else self.edge_types[kept],
            splits=splits,
            notes=(),
            warnings=(),
            timed_labels=None if self.timed_labels is None else self.timed_labels.renumbered(position),
            database=self.database and with_main_rows(self.database, rows),
        )

    @staticmethod
    def from_tables(
        nodes: pd.DataFrame | str | os.PathLike[str] | Mapping[str, pd.DataFrame | str | os.PathLike[str]] | None,
        edges: pd.DataFrame | str | os.PathLike[str] | None = None,
        *,
        labels: pd.DataFrame | str | os.PathLike[str] | None = None,
        label: str | None = None,
        task: str | None = None,
        id: str | None = None,
        source: str | None = None,
        target: str | None = None,
        weight: str | None = None,
        relation: str | None = None,
        ignore: Sequence[str] | None = None,
        kinds: Mapping[str, str] | None = None,
        directed: bool | None = None,
        table: str | None = None,
        time: str | Sequence[str] | None = None,
        links: str | Sequence[str] | Mapping[str, str | None] | None = None,
        label_delay: str | float | datetime.timedelta | None = None,
        options: TableOptions | None = None,
        reading: Mapping[str, Any] | None = None,
    ) -> Graph:
        """Read a node table and an edge table, or linked tables: DataFrames, or CSV, Parquet or xlsx files.

        Args:
            nodes: with ``None``, the nodes are those that the edges and the labels name. Linked tables come as
                a dict, by name. Those, and one table with ``links``, need no ``edges``.
            edges: a row for each edge. Its other columns describe the edge.
            labels: a table of ids and labels, in place of the node table's column. With a column ``time``, each row
                is one example: this node, as it was known at this time.
            label: the column to predict. This and the next keywords override the same fields of ``options``.
            task: ``classification``, ``multilabel`` or ``regression``. By default, classes if the labels can be.
            id: the column of node ids: ``id``, else the first.
            source: the column where an edge starts: ``source``, ``from`` or ``src``, else the first.
            target: the column where it ends: ``target``, ``to`` or ``dst``, else the second.
            weight: the column of edge weights: ``weight``.
            relation: the column of edge types: ``relation``, ``type`` or ``label``.
            ignore: columns to leave out, each as ``COLUMN`` or ``TABLE.COLUMN``.
            kinds: by column, ``number``, ``category``, ``boolean``, ``date``, ``text``, ``tokens`` or ``embedding``,
                in place of the guess.
            directed: whether an edge has a direction. By default it has.
            table: of linked tables, the one whose rows are the nodes.
            time: the columns that say when rows became known, each as ``COLUMN`` or ``TABLE.COLUMN``.
            links: keys, each as ``TABLE.COLUMN=TABLE``, or as ``TABLE.COLUMN`` to link the rows that share a value.
            label_delay: how long a label takes to become known, such as ``90d``.
            options: every choice that the reader offers.
            reading: the ``reading`` of the graph that a model was trained on. It supplies the choices
                not made here, and the columns it names, the label among them, may be absent.
        """
        from graphwright.readers.sources import from_tables

        given = {"label": label, "task": task, "id": id, "source": source, "target": target, "directed": directed}
        given |= {"weight": weight, "relation": relation, "table": table}
        linking = {"time": time, "links": links, "label_delay": label_delay}
        options = _override(options, given | linking | {"ignore": ignore, "kinds": kinds})
        return from_tables(nodes, edges, labels, options, Schema.of(reading))

    @staticmethod
    def load(
        source: str | os.PathLike[str],
        *,
        label: str | None = None,
        task: str | None = None,
        directed: bool | None = None,
        table: str | None = None,
        time: str | Sequence[str] | None = None,
        links: str | Sequence[str] | Mapping[str, str | None] | None = None,
        label_delay: str | float | datetime.timedelta | None = None,
        options: TableOptions | None = None,
        reading: Mapping[str, Any] | None = None,
    ) -> Graph:
        """Read a folder of tables, one table with ``links``, a file that holds a whole graph, or a benchmark by name.

        The keywords are those of `from_tables`. For its others, such as ``ignore``, pass ``options``.

        Args:
            source: a folder with ``nodes.*`` and ``edges.*`` or with linked tables, and perhaps ``labels.*``;
                a GML, GraphML, GEXF or ``.npz`` file; or a name such as ``cora``, which is downloaded once.
        """
        from graphwright.readers.sources import load

        linking = {"table": table, "time": time, "links": links, "label_delay": label_delay}
        options = _override(options, {"label": label, "task": task, "directed": directed} | linking)
        return load(source, options, Schema.of(reading))

    @staticmethod
    def from_pyg(
        data: Any,
        *,
        task: str | None = None,
        table: str | None = None,
        label_delay: str | float | datetime.timedelta | None = None,
    ) -> Graph:
        """Convert a PyTorch Geometric ``Data``, which is undirected if every edge has its reverse, or a ``HeteroData``.

        Args:
            data: its ``x`` are the features, its ``y`` the labels, and any masks the splits.
            task: as in `from_tables`.
            table: the node type to predict. By default, the one that has ``y``.
            label_delay: for a ``HeteroData`` whose nodes have a ``time``, how long a label takes to become known.
        """
        from graphwright.readers.hetero import from_hetero_data
        from graphwright.readers.objects import from_pyg

        options = _override(None, {"task": task, "table": table, "label_delay": label_delay})
        return (from_hetero_data if hasattr(data, "node_types") else from_pyg)(data, options)

    @staticmethod
    def from_networkx(
        graph: Any, label: str | None = None, *, task: str | None = None, options: TableOptions | None = None
    ) -> Graph:
        """Convert a networkx graph. Node attributes become columns, and ``label`` names one of them.

        A node without that attribute is unlabelled. The keywords are those of `from_tables`.
        """
        from graphwright.readers.objects import from_networkx

        return from_networkx(graph, _override(options, {"label": label, "task": task}))

    @staticmethod
    def from_scipy(adjacency: Any, features: Any = None, labels: Any = None, *, task: str | None = None) -> Graph:
        """Convert a square matrix whose entry ``(i, j)`` is the weight of the edge from ``i`` to ``j``.

        Labels are names, blank if unknown, or class numbers, negative if unknown. For regression they are numbers,
        NaN if unknown, and for sets of labels a matrix of 0 and 1, or a list for each node.
        """
        from graphwright.readers.objects import from_scipy

        return from_scipy(adjacency, features, labels, TableOptions(task=task).task)


def _override(options: TableOptions | None, given: dict[str, Any]) -> TableOptions:
    return replace(options or TableOptions(), **{name: v for name, v in given.items() if v is not None})
