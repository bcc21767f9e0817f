"""Turning labels into class codes."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from graphwright.data.cells import as_text, distinct, fold, matches
from graphwright.data.limits import check_limit
from graphwright.data.wording import counted, listed, quoted
from graphwright.errors import InputError

_LOOKS_MISSING = {"na", "n/a", "nan", "null", "none", "?", "-", "#n/a", "\\n"}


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
        spellings.setdefault(fold(name).removesuffix(".0").rstrip("."), []).append(name)
    return [names for names in spellings.values() if len(names) > 1]


def label_types(labels: object) -> dict[str, bool]:
    """Return the entries of `Graph.reading` that say how the labels, with or without gaps, were stored."""
    values = (labels if isinstance(labels, pd.Series) else pd.Series(np.asarray(labels).ravel().tolist())).dropna()
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object)
    return {"integer_labels": _are_whole(values), "boolean_labels": pd.api.types.infer_dtype(values) == "boolean"}


def typed_classes(classes: Sequence[str], reading: Mapping[str, Any]) -> np.ndarray:
    """Return the classes in the type that the labels had, unless another site of a federation added names."""
    if reading.get("boolean_labels") and (set(classes) <= {"False", "True"} or set(classes) <= {"0", "1"}):
        return np.isin(classes, ["True", "1"])
    whole = reading.get("integer_labels") and all(re.fullmatch("-?[0-9]+", name) for name in classes)
    return np.array(classes, np.int64 if whole else object)


def _are_whole(values: pd.Series) -> bool:
    if pd.api.types.infer_dtype(values) not in ("integer", "floating", "mixed-integer-float") or values.empty:
        return False
    numbers = values.to_numpy(np.float64)
    whole = (numbers == np.round(numbers)) & (np.abs(numbers) <= 2**53)
    return pd.api.types.infer_dtype(values) == "integer" or bool(whole.all())


def _scattered(n_classes: int, n_labelled: int, where: str) -> list[str]:
    """Return a note if there is nearly a class for each node."""
    if n_classes < 10 or n_classes <= 2 * n_labelled / 3:
        return []
    return [
        f"{where} has {n_classes:,} different labels on {counted(n_labelled, 'node')}, too few of each to learn "
        "from. If they are amounts, group them into ranges first."
    ]


def text_labels(column: pd.Series, where: str) -> tuple[np.ndarray, tuple[str, ...], list[str]]:
    """Return the codes and classes of labels that are names, and notes on doubtful classes."""
    text = as_text(column)
    filled = text.filter(pc.not_equal(text, ""))
    n_classes = len(filled.unique())
    check_limit("classes", n_classes, where)
    continuous = n_classes > 20 and matches(filled.unique(), r"[+-]?\d*[.,]\d*[1-9]\d*(?:[eE].*)?").mean() > 0.5
    if (n_classes > 100 or continuous) and n_classes > 0.9 * len(filled):
        raise InputError(
            f"{where} has {n_classes:,} different values on {counted(len(filled), 'node')}, so they are not "
            "classes. Name a column of classes with --label, or group the values into ranges first."
        )
    positions, spelled = distinct(text)
    composed = [unicodedata.normalize("NFC", name) for name in spelled]
    if len(set(composed)) < len(spelled):  # one name, with its accents stored in two ways
        text = pa.array(composed, text.type).take(positions)
    labels, classes = code_text(text)
    notes = [
        f"The label {quoted(name)} is a class of {counted((labels == code).sum(), 'node')}. "
        "Only a blank label means that a node is unlabelled."
        for code, name in enumerate(classes)
        if name.lower() in _LOOKS_MISSING
    ]
    notes += [
        f"The labels {listed(names)} are separate classes. If they mean the same, spell them alike."
        for names in lookalikes(classes)
    ]
    return labels, classes, notes + _scattered(len(classes), len(filled), where)


def array_labels(values: object, n_nodes: int, where: str) -> tuple[np.ndarray, tuple[str, ...], list[str]]:
    """Like ``text_labels``, but numbers are their own codes, and negative or NaN means unlabelled."""
    if values is None:
        return np.full(n_nodes, -1, np.int64), (), []
    array = np.asarray(values)
    if array.shape not in ((n_nodes,), (n_nodes, 1)):
        raise InputError(
            f"{where} has labels of shape {array.shape} for {counted(n_nodes, 'node')}. Give one class for each node."
        )
    array = array.reshape(n_nodes)
    if array.dtype.kind not in "biuf":
        return text_labels(pd.Series(array, dtype=object), where)
    numbers = np.nan_to_num(array.astype(np.float64), nan=-1)
    if (fractions := numbers[numbers != np.round(numbers)]).size:
        raise InputError(f"{where} has the label {fractions[0]:g}. Number the classes 0, 1, 2 and so on.")
    n_classes = int(min(numbers.max(initial=-1), 1e18)) + 1
    check_limit("classes", n_classes, f"{where}, counting from class 0 to its highest label,")
    known = numbers[numbers >= 0]
    notes = _scattered(len(np.unique(known)), len(known), where)
    return np.maximum(numbers, -1).astype(np.int64), tuple(map(str, range(n_classes))), notes
