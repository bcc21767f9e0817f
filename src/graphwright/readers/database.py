"""Putting a graph's tables together as its database."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from graphwright.base.wording import counted, quote_list, quoted
from graphwright.graph.database import NEVER, Database, Link, LinkedTable
from graphwright.graph.database_rows import inherited_times
from graphwright.graph.graph import Graph
from graphwright.graph.splits import holds_a_split
from graphwright.readers import row_times, table_columns
from graphwright.readers.drafts import Draft, of_labels, require_columns
from graphwright.readers.references import follow_keys, ids_of
from graphwright.readers.table_columns import Described
from graphwright.readers.time_warnings import unnamed_time_warnings, untimed_labels_warning, untimed_warning
from graphwright.tables.names import name_key
from graphwright.tables.notes import Notes
from graphwright.tables.options import TableOptions
from graphwright.tables.schema import Key, Layout, Schema, TableSchema
from graphwright.tables.times import as_written

_UNTIMED_LABELS = "The labels have no times, so each node is predicted from all rows, whenever they are from."


@dataclass
class Assembly:
    """A graph whose nodes and labels have been read, and the tables that go with it.

    Attributes:
        main: the nodes' table. It lacks the nodes that only the edges or the labels name, which come last.
        columns: of each other table, those that describe its rows, each with its name in the database.
        found: the links that need no looking up, such as an edge table's ends.
    """

    graph: Graph
    main: Draft
    others: Sequence[Draft]
    options: TableOptions
    stored: Schema
    columns: dict[str, dict[str, str]] = field(default_factory=dict)
    found: Sequence[Link] = ()

    def __post_init__(self) -> None:
        self.notes = Notes(list(self.graph.notes), list(self.graph.warnings))
        self.reading = Schema.of(self.graph.reading)
        self.drafts = [self.main, *self.others]

    def choose_columns(self, draft: Draft, kept: tuple[str | None, ...] = ()) -> list[str]:
        """Settle which columns describe the rows of a table other than the main one."""
        if self.stored:
            columns = table_columns.stored_columns(draft, draft.free, self._earlier(draft), self.notes)
        else:
            names = table_columns.choose_columns(draft, self.reading.label, kept, self.notes)
            columns = {name: name for name in names}
        self.columns[draft.name] = columns
        return list(columns)

    def without_database(self) -> Graph:
        """Return the graph with the notes on its tables."""
        if not self.stored:
            self._check_time_flags()
            row_times.label_delay(None, None, self.options, self.stored, self.notes)
            self._warn_of_times({})
        return replace(self.graph, notes=tuple(self.notes.sentences), warnings=tuple(self.notes.warnings))

    def with_database(self, layout: Layout) -> Graph:
        """Return the graph with its database."""
        graph, main, notes = self.graph, self.main.name, self.notes
        self._check_time_flags()
        ids = self._ids()
        links, shared = follow_keys(self.drafts, ids, not self.stored, notes)
        links = [self._as_stored(link) for link in links]
        own = row_times.own_times(self.drafts, main, self.options, self.stored, self.reading, notes)
        if main in own.times:
            own.times[main] = _padded(own.times[main], graph.n_nodes, NEVER)
        inherited = inherited_times(own.times, [*self.found, *links])
        self._note_inherited(inherited)
        times = own.times | inherited
        if not self.stored:
            self._warn_of_times(times)

        tables = {main: self._main_table(times.get(main))}
        for draft in self.others:
            about = table_columns.described(draft, self.columns[draft.name], self.options, self._earlier(draft), notes)
            named = ids[draft.name].to_numpy(zero_copy_only=False) if draft.name in ids else None
            tables[draft.name] = LinkedTable(*about, named, times.get(draft.name))
        reading = self.reading.replace(
            layout=layout,
            table=main,
            tables={x.name: _schema_of(x, tables[x.name], own.notation.get(x.name)) for x in self.drafts},
            links=[Key(table=link.table, column=link.column, parent=link.parent) for link in links],
            clock=own.clock,
            label_delay=row_times.label_delay(graph.timed_labels, own.clock, self.options, self.stored, notes),
        )
        return replace(
            graph,
            database=Database(tables | shared, (*self.found, *links), main, own.clock),
            reading=reading.to_json(),
            notes=tuple(notes.sentences),
            warnings=tuple(notes.warnings),
        )

    def _earlier(self, draft: Draft) -> TableSchema:
        return self.stored.tables.get(draft.name, TableSchema())

    def _check_time_flags(self) -> None:
        """Refuse a ``--time`` that names no column, now that the labels' is known."""
        of_label_table = name_key(self.reading.label_time or "")
        for name in self.options.time:
            is_of_labels = of_label_table in map(name_key, (str(name), *of_labels([name])))
            if not is_of_labels and not (self.stored and not self.reading.label_table):
                require_columns(name, "--time", self.drafts)

    def _ids(self) -> dict[str, pa.Array]:
        parents = {parent for draft in self.drafts for parent in draft.links.values()}
        ids = {x.name: ids_of(x, self.options.duplicate_ids, self.notes) for x in self.others if x.name in parents}
        if self.main.name in parents:
            ids[self.main.name] = pa.array(self.graph.ids, pa.large_string())
        return ids

    def _as_stored(self, link: Link) -> Link:
        """Return a link with a row for every node, and with its column spelled as in a model's graph."""
        earlier = (key.column for key in self.stored.links if key.table == link.table)
        column = next((name for name in earlier if name_key(name) == name_key(link.column)), link.column)
        rows = _padded(link.rows, self.graph.n_nodes, -1) if link.table == self.main.name else link.rows
        return replace(link, column=column, rows=rows)

    def _main_table(self, times: np.ndarray | None) -> LinkedTable:
        graph, draft = self.graph, self.main
        about = Described(pd.DataFrame(index=range(graph.n_nodes)), Schema())
        if isinstance(features := graph.features, pd.DataFrame):
            if self.stored:  # of a missing one, the model's encoder tells
                columns = table_columns.stored_columns(draft, list(features), self._earlier(draft), Notes())
            else:
                columns = {name: name for name in features if not holds_a_split(features[name])}
            about = table_columns.renamed(features, self.reading, columns)
        written = _padded(as_written(draft.table, draft.time), graph.n_nodes, "") if draft.time else None
        timed = graph.timed_labels
        if timed is not None and times is not None and (early := int((timed.times < times[timed.nodes]).sum())):
            self.notes.warn(
                f"The labels have {counted(early, 'example')} from before the node's own time in {draft.table.name}. "
                "Its columns were not known then, so check both times."
            )
        return LinkedTable(*about, graph.ids, times, written)

    def _note_inherited(self, inherited: Mapping[str, np.ndarray]) -> None:
        if inherited:
            self.notes.add(
                f"A row of {quote_list(inherited)} is known from the latest time of those that it refers to."
            )
        for name, times in inherited.items():
            if count := int((times == NEVER).sum()):
                (self.notes.warn if count > len(times) / 2 else self.notes.add)(
                    f"{quoted(name)} has {counted(count, 'row')} with no time, as a key is blank or dangles, or the "
                    "row that it names has none. No timed example reads such a row."
                )

    def _warn_of_times(self, times: Mapping[str, np.ndarray]) -> None:
        has_timed_labels = self.graph.timed_labels is not None
        if not times:
            if warning := untimed_warning(self.drafts, has_timed_labels):
                self.notes.warn(warning)
        elif not has_timed_labels and self.main.name not in times:
            warning = untimed_labels_warning(self.main, has_delay=self.options.label_delay is not None)
            if warning and self.graph.labelled.any():
                self.notes.warn(warning)
            else:
                self.notes.add(_UNTIMED_LABELS)
        else:
            for warning in unnamed_time_warnings(self.drafts, self.main.name, times):
                self.notes.warn(warning)


def _padded(values: np.ndarray, length: int, blank: object) -> np.ndarray:
    return np.append(values, np.full(length - len(values), blank, values.dtype)) if len(values) < length else values


def _schema_of(draft: Draft, table: LinkedTable, time_notation: str | None) -> TableSchema:
    notation = table.schema.notation | ({draft.time: time_notation} if draft.time and time_notation else {})
    columns, kinds = list(table.columns), table.schema.kinds
    return TableSchema(key=draft.key, time=draft.time, columns=columns, kinds=kinds, notation=notation)
