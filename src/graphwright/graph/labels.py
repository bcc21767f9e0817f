"""Turning labels into class codes."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from graphwright.base.errors import InputError
from graphwright.base.wording import counted, quote_list, quoted
from graphwright.graph.label_checks import check_classes
from graphwright.tables.cells import distinct, fold, matches
from graphwright.tables.limits import check_limit
from graphwright.tables.notes import Notes
from graphwright.tables.schema import Schema


def natural_order(names: Iterable[str]) -> tuple[str, ...]:
    """Sort names so that "2" comes before "10"."""

    def key(name: str) -> tuple[bool, float, list[str | tuple[int, str]], str]:
        number = re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", name)
        parts = re.split("([0-9]+)", name)
        runs: list[str | tuple[int, str]] = [
            (len(part.lstrip("0")), part.lstrip("0")) if position % 2 else part.casefold()
            for position, part in enumerate(parts)
        ]
        return not number, float(name) if number else 0.0, runs, name

    return tuple(sorted(names, key=key))


def code_text(text: pa.Array) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return each cell's code, -1 if it is blank, and the names in natural order."""
    positions, values = distinct(text)
    names = natural_order(value for value in values if value)
    codes = {name: code for code, name in enumerate(names)}
    return np.array([codes.get(value, -1) for value in values], np.int64)[positions], names


def lookalikes(classes: Iterable[str]) -> list[list[str]]:
    """Return the groups of names that differ only as spellings of one name do."""
    spellings: dict[str, list[str]] = {}
    for name in classes:
        spellings.setdefault(_spelling_key(name), []).append(name)
    return [names for names in spellings.values() if len(names) > 1]


def _spelling_key(name: str) -> str:
    return fold(name).removesuffix(".0").rstrip(".")


def label_types(labels: object) -> dict[str, bool]:
    """Return the entries of `Graph.reading` that say how the labels, with or without gaps, were stored."""
    values = (labels if isinstance(labels, pd.Series) else pd.Series(np.asarray(labels).ravel().tolist())).dropna()
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object)
    return {"integer_labels": _are_whole(values), "boolean_labels": pd.api.types.infer_dtype(values) == "boolean"}


def typed_classes(classes: Sequence[str], schema: Schema) -> np.ndarray:
    """Return the classes in the type that the labels had, unless another site of a federation added names."""
    if schema.boolean_labels and (set(classes) <= {"False", "True"} or set(classes) <= {"0", "1"}):
        return np.isin(classes, ["True", "1"])
    whole = schema.integer_labels and all(re.fullmatch("-?[0-9]+", name) for name in classes)
    return np.array(classes, np.int64 if whole else object)


def remedy_for_no_labels(schema: Schema) -> str:
    """Return what to do about a graph in which no node has a label."""
    if label := schema.label:
        return f"Column {quoted(label)} is blank: see any warning above, fill it in, or name another with --label."
    return "Name the column to predict with --label, or a file of ids and labels with --labels."


def _are_whole(values: pd.Series) -> bool:
    if pd.api.types.infer_dtype(values) not in ("integer", "floating", "mixed-integer-float") or values.empty:
        return False
    numbers = values.to_numpy(np.float64)
    whole = (numbers == np.round(numbers)) & (np.abs(numbers) <= 2**53)
    return pd.api.types.infer_dtype(values) == "integer" or bool(whole.all())


def are_too_varied(different: pa.Array, n_labelled: int) -> bool:
    """Say whether nearly every node has a value of its own."""
    fractions = len(different) > 20 and matches(different, r"[+-]?\d*[.,]\d*[1-9]\d*(?:[eE].*)?").mean() > 0.5
    return bool(len(different) > 100 or fractions) and len(different) > 0.9 * n_labelled


def text_labels(text: pa.Array, where: str, notes: Notes) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return the codes and classes of labels that are names. A blank is no label."""
    filled = text.filter(pc.not_equal(text, ""))
    different = filled.unique()
    check_limit("classes", len(different), where)
    if are_too_varied(different, len(filled)):
        raise InputError(
            f"{where} has {len(different):,} different values on {counted(len(filled), 'node')}, so they are not "
            "classes. Name a column of classes with --label, or pass --task regression or --task multilabel."
        )
    positions, spelled = distinct(text)
    composed = [unicodedata.normalize("NFC", name) for name in spelled]
    if len(set(composed)) < len(spelled):  # one name, with its accents stored in two ways
        text = pa.array(composed, text.type).take(positions)
    labels, classes = code_text(text)
    check_classes(classes, np.bincount(labels[labels >= 0]), where, notes)
    for names in lookalikes(classes):
        notes.add(f"The labels {quote_list(names)} are separate classes. If they mean the same, spell them alike.")
    return labels, classes


def without_unlabelled(text: pa.Array, unlabelled: Collection[str], where: str, notes: Notes) -> pa.Array:
    """Blank the labels that mean none, however they are spelled."""
    if not unlabelled:
        return text
    keys = {_spelling_key(name.strip()) for name in unlabelled}
    names = [name for name in text.unique().to_pylist() if name and _spelling_key(name) in keys]
    numbers = pd.to_numeric(pd.Series([*unlabelled], dtype=object), errors="coerce").dropna()
    if len(numbers):  # -999 is also written -999.00, though 007 is not 7
        fractions = pd.Series(text.unique().filter(pc.match_substring(text.unique(), ".")).to_pylist(), dtype=object)
        names += fractions[pd.to_numeric(fractions, errors="coerce").isin(numbers)].tolist()
    marked = pc.is_in(text, pa.array(names, text.type))
    notes.add(f"{where}: {counted(marked.true_count, 'node')} with the label {quote_list(unlabelled)} left unlabelled.")
    return pc.if_else(marked, pa.scalar("", text.type), text)


def array_labels(array: np.ndarray, where: str, notes: Notes) -> tuple[np.ndarray, tuple[str, ...]]:
    """Like ``text_labels`` for class numbers, of which a negative one or NaN means unlabelled."""
    if (
        array.dtype.kind == "f"
        and (odd := array[(array != np.round(array)) & ~np.isnan(array) | np.isposinf(array)]).size
    ):
        raise InputError(f"{where} has the label {odd[0]:g}. Number the classes from 0, or pass --task regression.")
    known = array >= 0
    numbers, codes, sizes = np.unique(array[known], return_inverse=True, return_counts=True)
    check_limit("classes", len(numbers), where)
    labels, classes = np.full(len(array), -1, np.int64), tuple(str(int(number)) for number in numbers)
    labels[known] = codes
    if classes == ("1",) and set(array[~known].tolist()) == {-1}:
        notes.warn(f"{where} has only the labels 1 and -1, which means unlabelled. If -1 is a class, write it as 0.")
    elif classes and classes[-1] != str(len(classes) - 1):
        notes.add(f"{where} has the classes {quote_list(classes, 10)}. No node has the numbers between or below them.")
    check_classes(classes, sizes, where, notes)
    return labels, classes
