"""Warnings of leaks through other tables, and of columns and splits that seem to know the future."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from graphwright.base.wording import quoted
from graphwright.features.columns import Column
from graphwright.graph.database import Database
from graphwright.graph.example_rows import ExampleRows
from graphwright.graph.graph import Graph
from graphwright.graph.splits import Split
from graphwright.graph.store import GraphStore
from graphwright.relational.aggregator import Aggregator
from graphwright.relational.encoding import LinkedEncoder
from graphwright.relational.index import times_of
from graphwright.tables.times import DAY
from graphwright.targets.leakage_warnings import Known, as_classes, ignore_flag, without_repeats
from graphwright.targets.leaks import FEWEST_NODES
from graphwright.targets.stale_history import StaleHistory

_MOST_WARNINGS, _MOST_QUESTIONS, _MOST_COLUMNS, _MOST_ROWS = 5, 3, 200, 5000
_MOST_LEVELS = 10
_LATER_SHARE = 0.02  # of the examples, that have a date after their own time
_WITH_ALL, _WITH_LATER = 0.8, 0.6  # rank correlations with the number of rows


def table_warnings(
    graph: Graph, examples: ExampleRows, split: Split, linked: LinkedEncoder, store: GraphStore
) -> list[str]:
    """Return warnings that read no test label."""
    rows = np.random.default_rng(0).permutation(split.train_and_validation)
    if len(rows) < FEWEST_NODES or store.aggregates is None:
        return []
    warnings = _through_aggregates(
        examples.graph, without_repeats(examples.graph, rows), linked.aggregator, store.aggregates
    )
    if linked.form == "timed" and graph.database is not None:
        warnings += [*_untimed_columns(graph.database, examples, rows[:_MOST_ROWS])][:_MOST_WARNINGS]
        warnings += _overlap(examples, split, linked.delay or 0.0)
        scored = examples.times[split.held_out[split.scored_part]]
        warnings += StaleHistory(graph.database, linked.aggregator).warnings(scored)
    return warnings


def _through_aggregates(labels: Graph, rows: np.ndarray, aggregator: Aggregator, values: np.ndarray) -> list[str]:
    found: dict[tuple[str, str], str] = {}
    for _, (classes, question) in zip(range(_MOST_QUESTIONS), as_classes(labels, rows), strict=False):
        known = Known(classes, rows, question)
        for k, (aggregate, table) in enumerate(zip(aggregator.aggregates, aggregator.tables, strict=True)):
            column = aggregate.quantity.column if aggregate.quantity else ""
            if (table, column) in found or not aggregate.path:
                continue
            if known.leak(lambda some, tests, k=k: tests.in_numbers(values[some, k])):  # type: ignore[misc]
                subject = f"Column {quoted(column)} of table" if column else "Table"
                remedy = (
                    f"pass {ignore_flag(f'{table}.{column}')}" if column else "leave the table out, or give it --time"
                )
                found[table, column] = (
                    f"{subject} {quoted(table)} alone gives the label away, as "
                    f"{quoted(aggregator.names[k].rpartition(': ')[2])}. "
                    f"If it is not known before the label is, {remedy}."
                )
    return [*found.values()][:_MOST_WARNINGS]


def _untimed_columns(database: Database, examples: ExampleRows, rows: np.ndarray) -> Iterator[str]:
    """Test the columns of the main table and, where they have no times, of its parents and its children."""
    nodes, times, labels = examples.nodes[rows], examples.times[rows], examples.graph
    of_rows = {database.main: nodes} | {x.parent: x.rows[nodes] for x in database.links if x.table == database.main}
    for link in database.links:
        if link.parent == database.main and link.table not in of_rows and database.tables[link.table].times is None:
            a_child = np.full(len(database.tables[database.main]) + 1, -1)  # the last place takes the blank keys
            a_child[link.rows] = np.arange(len(link.rows))
            of_rows[link.table] = a_child[nodes]
            if labels.task == "classification":
                has_row = Column("rows", pd.Series(a_child[nodes] >= 0), None, None)
                if found := _rules_out(has_row, "boolean", labels.labels[rows], labels.classes):
                    yield (
                        f"Table {quoted(link.table)} has no time, and seems to know the future: by which nodes have "
                        f"a row there, {found}. If it was filled in later, leave it out, or give it --time."
                    )
    counts = [*_row_counts(database, nodes, times)] if database.tables[database.main].times is None else []
    for name, own in of_rows.items():
        table, linked = database.tables[name], own >= 0
        # A row's time says when it was made. Its cells may have been filled in since.
        may_change = table.times is None or (name == database.main and (times > times_of(table)[nodes]).any())
        for title in table.columns.columns[:_MOST_COLUMNS] if may_change and linked.any() else ():
            cells = table.columns[title].take(own[linked]).reset_index(drop=True)
            column = Column(title, cells, table.schema.notation.get(title), table.schema.kinds.get(title))
            kind, sign = column.guess().kind, None
            if kind == "date" and database.clock == "dates":
                sign = _later_dates(column.days() * DAY, times[linked])
            if not sign and kind == "number" and name == database.main:
                sign = _follows_later_rows(column.numbers(), counts)
            if not sign and labels.task == "classification":
                sign = _rules_out(column, kind, labels.labels[rows[linked]], labels.classes)
            if sign:
                yield (
                    f"Column {quoted(title)} of table {quoted(name)} has no time, and seems to know the future: "
                    f"{sign}. If it was filled in later, pass {ignore_flag(f'{name}.{title}')}."
                )


def _later_dates(dates: np.ndarray, times: np.ndarray) -> str | None:
    share = np.mean(dates > times + DAY)
    return (
        f"{share:.0%} of the examples have a date there that is after their own time" if share >= _LATER_SHARE else None
    )


def _row_counts(
    database: Database, nodes: np.ndarray, times: np.ndarray
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield each timed table that refers to the nodes, with each example's rows up to its time and in all."""
    for link in database.links:
        if link.parent == database.main and database.tables[link.table].times is not None:
            wanted = np.flatnonzero(np.isin(link.rows, nodes))
            own = pd.DataFrame({"node": link.rows[wanted], "time": times_of(database.tables[link.table])[wanted]})
            by_node = {node: np.sort(found.to_numpy()) for node, found in own.groupby("node")["time"]}
            each = [by_node.get(node, np.zeros(0)) for node in nodes.tolist()]
            earlier = [np.searchsorted(x, time, side="right") for x, time in zip(each, times, strict=True)]
            yield link.table, np.array(earlier), np.array([*map(len, each)])


def _follows_later_rows(values: np.ndarray, counts: list[tuple[str, np.ndarray, np.ndarray]]) -> str | None:
    """A total over a node's whole life tells of its later rows, beyond what its earlier ones do."""
    for table, earlier, every in counts:
        ranks = pd.DataFrame([values, every, earlier]).T.corr("spearman").to_numpy()
        rest = (1 - ranks[0, 2] ** 2) * (1 - ranks[1, 2] ** 2)
        if (
            ranks[0, 1] > _WITH_ALL
            and rest > 1e-6
            and ranks[0, 1] - ranks[0, 2] * ranks[1, 2] > _WITH_LATER * rest**0.5
        ):
            return f"it follows the number of rows in {quoted(table)}, the later ones included"
    return None


def _rules_out(column: Column, kind: str, classes: np.ndarray, names: tuple[str, ...]) -> str | None:
    """A node's final status marks every example in which the event lay ahead, and few others."""
    sizes = np.bincount(classes)
    rare = int(np.where(sizes >= FEWEST_NODES, sizes, np.inf).argmin())
    if kind in ("number", "date"):
        values = column.days() if kind == "date" else column.numbers()
        is_usual = np.isnan(values) if np.isnan(values).mean() > 0.3 else values == np.nanmin(values)
        levels = is_usual.astype(int)
    elif kind in ("category", "boolean"):
        levels = column.levels()[0]
    else:
        return None
    marked = np.isin(levels, levels[classes == rare])
    if not FEWEST_NODES <= sizes[rare] < len(classes) / 2 or levels.max() >= _MOST_LEVELS or marked.mean() > 0.5:
        return None
    return f"it marks {marked.mean():.0%} of the examples, and all of class {quoted(names[rare])}"


def _overlap(examples: ExampleRows, split: Split, delay: float) -> list[str]:
    scored = examples.times[split.held_out[split.scored_part]]
    early = np.mean(
        scored < examples.times[split.train_and_validation if len(split.test) else split.train].max() + delay
    )
    sentence = (
        f"{early:.0%} of the {split.scored_part} examples are earlier than some labels that the model learned from "
        "became known, so the score may not hold for the future. Leave out --split to split by time."
    )
    return [sentence] if early >= 0.01 else []
