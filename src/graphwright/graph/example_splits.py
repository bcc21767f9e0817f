"""The split of a graph's examples: by time if they have times, and else at random or as given."""

from dataclasses import replace

import numpy as np

from graphwright.base.errors import InputError
from graphwright.base.wording import quoted
from graphwright.graph.example_rows import ExampleRows
from graphwright.graph.hops import id_keys
from graphwright.graph.splits import DEFAULT_FRACTIONS, Split, holds_a_split, make_split, shares_of, with_validation
from graphwright.graph.time_splits import split_by_time
from graphwright.tables.schema import Schema


def split_examples(examples: ExampleRows, spec: str | None, seed: int) -> Split:
    """As `make_split`. Fractions of timed examples follow time."""
    graph = examples.graph
    split = make_split(graph, spec, seed)
    if examples.written is None or not graph.labelled.any():
        return split
    if not split.is_drawn:
        return _with_gap(split, examples.times, Schema.of(graph.reading).label_delay)
    return split_by_time(examples.times, graph.labelled, _fractions(spec), Schema.of(graph.reading).label_delay)


def split_by_id(examples: ExampleRows, spec: str | None, seed: int) -> Split:
    """As `make_split`, but a node's part depends on its id and the seed alone."""
    graph = examples.graph
    split = make_split(graph, spec, seed)
    if split.column and not holds_a_split(graph.features[split.column]):  # or one cell would decide on an error
        raise InputError(f"--split {quoted(split.column)} is blank.\nName a column of train, validation and test.")
    if not split.is_drawn:
        return split
    draws = id_keys(np.array([f"{seed} {name}" for name in graph.ids], object)) / 2.0**64
    parts = np.searchsorted(shares_of(_fractions(spec) or DEFAULT_FRACTIONS).cumsum(), draws)
    train, validation, test = (np.flatnonzero(graph.labelled & (parts == part)) for part in range(3))
    return replace(split, train=train, validation=validation, test=test)


def _fractions(spec: str | None) -> list[float] | None:
    return None if spec is None else [float(part.replace(",", ".")) for part in spec.split("/")]


def _with_gap(split: Split, times: np.ndarray, delay: float | None) -> Split:
    """If a given split follows time, leave out the training labels that are not yet known when the next part starts."""
    later = times[np.union1d(split.validation, split.test)]
    if not delay or not len(later) or not len(split.train) or times[split.train].max() > later.min():
        return split
    kept = split.train[times[split.train] + delay <= later.min()]
    return replace(split, train=kept, in_gap=len(split.train) - len(kept)) if len(kept) else split


def with_some_validation(examples: ExampleRows, split: Split, seed: int) -> Split:
    """As `with_validation`. Of timed examples, the latest quarter serves."""
    if examples.written is None or len(split.validation) or split.is_drawn or not len(split.train):
        return with_validation(examples.graph, split, seed)
    is_training = np.isin(np.arange(len(examples.nodes)), split.train)
    drawn = split_by_time(examples.times, is_training, (0.75, 0.25, 0), Schema.of(examples.graph.reading).label_delay)
    return Split(drawn.train, drawn.validation, split.test, split.column)
