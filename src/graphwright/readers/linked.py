"""A graph from linked tables, or from one table of events."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from graphwright.base.errors import InputError
from graphwright.base.wording import quote_list, quoted
from graphwright.graph.database_rows import edges_among_nodes
from graphwright.graph.graph import Graph
from graphwright.graph.labels import label_types
from graphwright.graph.tasks import Labels
from graphwright.readers import key_names, layout
from graphwright.readers.database import Assembly
from graphwright.readers.drafts import Draft, apply_flags, columns_named, of_labels, require_columns, require_table
from graphwright.readers.keys import infer_keys
from graphwright.readers.label_table import labels_in, with_label_table
from graphwright.readers.node_columns import read_features
from graphwright.readers.references import ids_of
from graphwright.readers.table_columns import leave_out_ids
from graphwright.tables.cells import as_text
from graphwright.tables.files import TableSource, open_table
from graphwright.tables.footprints import check_tables_fit
from graphwright.tables.grid import INDEX, UNNAMED, Grid, Table
from graphwright.tables.ids import is_total
from graphwright.tables.limits import check_limit
from graphwright.tables.names import Names, name_key
from graphwright.tables.notation import flagged_ways
from graphwright.tables.notes import Notes
from graphwright.tables.options import TableOptions
from graphwright.tables.schema import VERSION, Schema


def read_linked(
    sources: Mapping[str, TableSource],
    options: TableOptions,
    stored: Schema,
    label_source: TableSource | None = None,
    spare_labels: TableSource | None = None,
) -> Graph:
    """Read tables by their names. The arguments are otherwise those of ``read_tables``."""
    options, notes = stored.filling_in(options), Notes()
    label_source = options.labels if label_source is None else label_source
    sources = _as_in_training(sources, stored, notes) if stored else sources
    check_tables_fit(None, None, label_source, sources.values())
    known = _known_names(list(sources), options, stored)
    drafts = [Draft(name, _opened(name, source, known, options, notes)) for name, source in sources.items()]
    ignored = _ignored(drafts, options, stored)
    main = _named_main(drafts, options, stored, has_label_table=label_source is not None)
    label = _label_column(main, options, stored) if main else None
    if label_source is None and label is None:
        label_source = spare_labels
    _apply_ids(drafts, main, options, stored)
    apply_flags(drafts, options, stored)
    if not stored:
        infer_keys(drafts, main, notes)
    if main is None:
        main = _likely_main(drafts, label_source, known, options, notes)
        label = _label_column(main, options, stored)
    others = _linked_to(main, drafts, notes)
    if label is None and label_source is None:
        if options.label:
            require_columns(options.label, "--label", [main])
        elif not stored:
            notes.add(
                f"{main.table.name} has no column called label. Pass --label one of: {quote_list(main.free)}. "
                "If the labels have a file of their own, pass --labels FILE."
            )
    elif label and label_source is not None:
        notes.add(f"{main.table.name}: column {quoted(label)} is left out, as the labels have their own table.")
    if unused := [f"--{x}" for x in ("source", "target", "weight", "relation") if getattr(options, x)]:
        notes.add(f"Not used, since there is no edge table: {', '.join(unused)}. Name keys with --link.")

    graph = _nodes(main, None if label_source is not None else label, options, stored, notes)
    reading = Schema.of(graph.reading).replace(ignore=ignored, label_table=label_source is not None)
    graph = replace(graph, reading=reading.to_json())
    if label_source is not None:
        graph = with_label_table(graph, label_source, options, stored, options.unknown_nodes)
    assembly = Assembly(graph, main, others, options, stored)
    for draft in others:
        assembly.choose_columns(draft)
    graph = with_direct_edges(assembly.with_database("tables"))
    pa.default_memory_pool().release_unused()
    return graph


def with_direct_edges(graph: Graph) -> Graph:
    """Return the graph with the edges that its database has from node to node."""
    found = edges_among_nodes(graph.database) if graph.database else {}
    edges = np.hstack([np.zeros((2, 0), np.int64), *found.values()])
    if len(found) < 2:
        return replace(graph, edges=edges)
    types = np.repeat(np.arange(len(found)), [ends.shape[1] for ends in found.values()])
    return replace(graph, edges=edges, edge_types=types, edge_type_names=tuple(found))


def _as_in_training(sources: Mapping[str, TableSource], stored: Schema, notes: Notes) -> dict[str, TableSource]:
    """Return the tables of a model's graph, under its names. A single table may be called anything."""
    if stored.layout != "tables":
        raise InputError("The model was trained on nodes and edges, and not on linked tables. Give it those two.")
    if len(sources) == len(stored.tables) == 1:
        return dict(zip(stored.tables, sources.values(), strict=True))
    names = Names(sources, "the graph")
    found = {name: names.find(name) for name in stored.tables}
    if missing := [name for name, own in found.items() if own is None]:
        raise InputError(
            f"The model was trained on tables that this graph lacks: {quote_list(missing)}. It has "
            f"{quote_list(sources)}. Add what is missing, with only its header if it has no rows."
        )
    if unread := [name for name in sources if name not in found.values()]:
        notes.add(f"Not read, as they are not among the model's linked tables: {quote_list(unread)}.")
    return {name: sources[own] for name, own in found.items() if own}


def _known_names(tables: list[str], options: TableOptions, stored: Schema) -> set[str]:
    """Return the keys of the column names that would show a row to be a table's header."""
    flagged = [str(name).partition("=")[0].rpartition(".")[2] for name in (*options.time, *options.links)]
    keys = [f"{row}id" for table in tables for row in key_names.singulars(table)]
    earlier = [name for table in stored.tables.values() for name in (table.key, table.time) if name]
    return layout.known_names("nodes", options, stored) | {name_key(x) for x in ("time", *flagged, *keys, *earlier)}


def _opened(name: str, source: TableSource, known: set[str], options: TableOptions, notes: Notes) -> Table:
    opened = open_table(source, "tables", known, options, name=name)
    if isinstance(opened, Grid) and not any(opened.first_row()):
        raise InputError(f"{opened.name} is empty. Give it a header, or take it out of the folder.")
    table = opened.table() if isinstance(opened, Grid) else opened
    if table.frame.columns.empty:
        raise InputError(f"{table.name} has no columns. Give it some, or leave it out.")
    notes.extend(table.notes)
    first = table.frame.iloc[:, 0]
    ending = as_text(first.tail(1)).to_pylist()
    if len(first) > 1 and is_total(ending[0]) and pc.equal(as_text(first), ending[0]).true_count == 1:
        notes.add(f"{table.place(-1)}: dropped {quoted(ending[0])} as a row of totals.")
        return table.without_last_row()
    return table


def _ignored(drafts: Sequence[Draft], options: TableOptions, stored: Schema) -> list[str]:
    names = [name for name in options.ignore if not of_labels([name])]
    found = [pair for name in stored.ignore for pair in columns_named(name, drafts)]
    found += [pair for name in names for pair in require_columns(name, "--ignore", drafts)]
    for draft, column in found:
        draft.ignored.add(column)
    return list(dict.fromkeys(f"{draft.name}.{column}" for draft, column in found))


def _named_main(drafts: Sequence[Draft], options: TableOptions, stored: Schema, has_label_table: bool) -> Draft | None:
    """Return the table to predict, if a flag or a column of labels shows which it is."""
    if name := stored.table or options.table:
        return require_table(name, "--table", drafts)
    if len(drafts) == 1 or has_label_table:
        return drafts[0] if len(drafts) == 1 else None
    holders = [draft for draft, _ in columns_named(options.label or "label", drafts)]
    if len(holders) > 1:
        raise InputError(
            f"Several tables have a column {quoted(options.label or 'label')}. Say whose rows to predict with --table, "
            f"one of: {quote_list(draft.name for draft in holders)}."
        )
    return holders[0] if holders else None


def _label_column(main: Draft, options: TableOptions, stored: Schema) -> str | None:
    found = columns_named(options.label or stored.label or "label", [main])
    main.taken.update(column for _, column in found)
    return found[0][1] if found else None


def _apply_ids(drafts: Sequence[Draft], main: Draft | None, options: TableOptions, stored: Schema) -> None:
    for draft in (draft for draft in drafts if draft.name in stored.tables):
        key = stored.tables[draft.name].key
        draft.key = draft.names.find(key)
        is_needed = draft is main or any(link.parent == draft.name for link in stored.links)
        if key not in (None, INDEX) and draft.key is None and is_needed and not options.id:
            raise InputError(f"{draft.table.name} has no column {quoted(key)}, which held its ids in training. Add it.")
    if options.id is not None:
        of_main = columns_named(options.id, [main]) if main else []
        for draft, column in of_main or require_columns(options.id, "--id", drafts):
            draft.key = column


def _likely_main(
    drafts: Sequence[Draft], labels: TableSource | None, known: set[str], options: TableOptions, notes: Notes
) -> Draft:
    """Return the table that the labels name or, without labels, the one with the most keys to it."""
    if labels is None:
        if options.label:
            require_columns(options.label, "--label", drafts)
        main = max(drafts, key=lambda x: sum(x.name in other.links.values() for other in drafts))
        notes.add(f"The nodes are the rows of {quoted(main.name)}. Pass --table to predict those of another table.")
        return main
    opened = open_table(labels, "labels", known, options)
    table = opened.table() if isinstance(opened, Grid) else opened
    if table.frame.empty:
        raise InputError(f"{table.name} has no rows. It needs one for each labelled node.")
    columns = [name for name in table.frame.columns if name not in (INDEX, UNNAMED.format(0))]
    keys = {draft: draft.key for draft in drafts if draft.key and draft.key != INDEX}
    found = [
        draft
        for draft, key in keys.items()
        if any(key_names.is_key_of(x, draft.name) or _is_same_key(x, key) for x in columns) and key not in draft.links
    ]
    if not found and columns:
        named = table.text(Names(columns, table.name).find("id") or columns[0]).unique()
        found = [x for x, key in keys.items() if pc.is_in(named, x.table.text(key)).true_count > 0.9 * len(named)]
    if len(found) != 1:
        raise InputError(
            f"{table.name} does not show which table its labels are for. Pass --table one of: "
            f"{quote_list(draft.name for draft in found or drafts)}."
        )
    notes.add(f"The nodes are the rows of {quoted(found[0].name)}, which {table.name} names.")
    return found[0]


def _is_same_key(column: str, key: str) -> bool:
    return name_key(column) == name_key(key) and not key_names.is_bare_key(key)


def _linked_to(main: Draft, drafts: Sequence[Draft], notes: Notes) -> list[Draft]:
    """Return the other tables that a path of keys joins to the main one."""
    pairs = [{draft.name, parent} for draft in drafts for parent in draft.links.values()]
    reached = {main.name}
    while more := {name for pair in pairs if pair & reached for name in pair} - reached:
        reached |= more
    if not any(main.name in pair for pair in pairs):
        raise InputError(
            f"No key links {main.table.name} to {'another table' if drafts[1:] else 'an edge table or to itself'}.\n"
            "Pass --link TABLE.COLUMN=TABLE for a key, or --link COLUMN to link the rows that share a value. "
            f"Its columns are {quote_list(name for name in main.names.names if name != INDEX)}."
        )
    if apart := [draft.table.name for draft in drafts if draft.name not in reached]:
        notes.warn(
            f"Not read, as no key leads from {quoted(main.name)} to them: {quote_list(apart)}. "
            "Name one with --link TABLE.COLUMN=TABLE."
        )
    others = [draft for draft in drafts if draft.name in reached and draft is not main]
    parents = {parent for draft in drafts for parent in draft.links.values()}
    for draft in others:
        if draft.key and draft.name not in parents and not key_names.is_key_name(draft.key):
            draft.key = None  # a first column whose values merely happen to differ
    return others


def _nodes(main: Draft, label: str | None, options: TableOptions, stored: Schema, notes: Notes) -> Graph:
    """Return the main table's rows as a graph without edges."""
    if main.table.frame.empty:
        raise InputError(f"{main.table.name} has no rows. It needs one for each node.")
    check_limit("nodes", len(main.table.frame), main.table.name)
    if main.key in (None, INDEX):
        where = "the row index" if main.key else "the rows' numbers, from 0"
        notes.add(f"{main.table.name}: the ids are {where}. Pass --id to use a column.")
    elif not key_names.is_key_name(main.key) and not options.id:
        notes.add(f"{main.table.name}: the ids are in column {quoted(main.key)}. Pass --id to use another.")
    row_numbers = pd.Series(np.arange(len(main.table.frame)))
    ids = ids_of(main, options.duplicate_ids, notes) if main.key else as_text(row_numbers)
    labels = Labels(np.full(len(ids), -1, np.int64), (), label_types(None))
    if label:
        labels = labels_in(main.table, label, options, stored, notes)
    if not stored:
        leave_out_ids(main, notes)
    features = read_features(main, ids, options, stored, notes)
    directed = (stored.directed if options.directed is None else options.directed) is not False
    policies = {name: getattr(options, name) for name in ("unknown_nodes", "duplicate_ids", "unlabelled")}
    roles = {"version": VERSION, "id": main.key, "label": label, "directed": directed, "flagged": flagged_ways(options)}
    return Graph(
        ids=ids.to_numpy(zero_copy_only=False),
        edges=np.zeros((2, 0), np.int64),
        labels=labels.values,
        classes=labels.classes,
        features=features.columns,
        directed=directed,
        splits=features.masks,
        notes=tuple(notes.sentences),
        warnings=tuple(notes.warnings),
        reading=Schema.of(roles | policies | labels.reading | features.reading).to_json(),
    )
