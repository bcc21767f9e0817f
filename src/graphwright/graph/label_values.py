"""Labels that are numbers, or sets of labels, from a column or an array."""

import json
import re
import unicodedata
from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa

from graphwright.base.errors import InputError
from graphwright.base.wording import counted, quote_list, quoted
from graphwright.graph.label_checks import NUMBERS_FOR_NO_LABEL, is_word_for_no_label
from graphwright.graph.labels import lookalikes, natural_order
from graphwright.tables.cells import distinct
from graphwright.tables.limits import check_limit
from graphwright.tables.notes import Notes
from graphwright.tables.numbers import parse_numbers

Place = Callable[[int], str]  # names a row in a message

_LARGEST = 1e50  # so that the cubes of the labels can be summed
_BRACKETS = {"[": "]", "{": "}", "(": ")"}
_MARKS = {"0": 0, "1": 1, "False": 0, "True": 1}
_MISSING_ITEMS = ("nan", "None", "NULL", "NA")  # in a list, and without quotes
_WRAPPED = re.compile(r"np\.(?:str_|int\d+)\(('[^']*'|-?\d+)\)")  # as NumPy 2 prints its scalars
_ITEM = re.compile(r""" "((?:[^"\\]|\\.)*)" | '((?:[^'\\]|\\.)*)' | ([^,;|\s][^,;|]*) """, re.VERBOSE)


def number_labels(column: pd.Series, decimal: str | None, where: str, place: Place, notes: Notes) -> np.ndarray:
    """Return a column's numbers, NaN where a cell is blank or says that it is missing."""
    values, unreadable = parse_numbers(column, decimal)
    if unreadable.any():
        row = int(unreadable.argmax())
        cell = quoted(column.iloc[row])
        raise InputError(
            f"{place(row)}: the label {cell} is not a number ({counted(unreadable.sum(), 'such row')}).\n"
            f"Correct it, leave it blank, or pass --unlabelled {cell}. Classes need --task classification."
        )
    if (infinite := np.abs(values) > _LARGEST).any():
        row = int(infinite.argmax())
        raise InputError(
            f"{place(row)}: the label {values[row]:g} is infinite or beyond {_LARGEST:g} "
            f"({counted(infinite.sum(), 'such row')}).\nCorrect it, or leave it blank."
        )
    missing = column[np.isnan(values)].dropna().astype(str).str.strip()
    if len(words := missing[missing != ""]):
        notes.add(f"{where}: {counted(len(words), 'cell')} such as {quoted(words.iloc[0])} left unlabelled.")
    negative = values[values < 0]
    if len(negative) > 1 and negative[0] in NUMBERS_FOR_NO_LABEL and not np.ptp(negative) and (values > 1).any():
        notes.warn(
            f"{where}: the only negative label is {negative[0]:g}, on {counted(len(negative), 'node')}. "
            f'If it means that a node has no label, pass --unlabelled "{negative[0]:g}".'
        )
    return values


def set_labels(text: pa.Array, where: str, place: Place, notes: Notes) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return a column of 0 and 1 for each label, with a row of -1 for a blank cell, and the labels' names."""
    positions, cells = distinct(text)
    joined = "".join(cell for cell in cells if cell[:1] not in _BRACKETS)
    by_commas = "," in joined and ";" not in joined and "|" not in joined
    if by_commas:
        notes.add(f"{where}: commas separate the labels. If they are part of the names, end each cell with a ;.")
    lists = [_labels_in(cell, by_commas) for cell in cells]
    if (marks := _as_marks(cells, lists)) is not None:
        notes.add(f"{where}: each cell has a 0 or a 1 for each label. The labels are named by their places, from 0.")
        return matrix_labels(marks[positions], [*map(str, range(marks.shape[1]))], where)
    sets = [None if found is None else set(found) for found in lists]
    if None in sets:
        broken = np.array([found is None for found in sets])[positions]
        row = int(broken.argmax())
        raise InputError(
            f"{place(row)}: {quoted(text[row].as_py())} is not a list of labels "
            f'({counted(broken.sum(), "such row")}).\nWrite a;b, a|b or ["a", "b"], and [] for a node that has none.'
        )
    names = natural_order({name for found in sets for name in found or ()})
    check_limit("labels", len(names), where)
    columns = {name: column for column, name in enumerate(names)}
    rows = np.zeros((len(cells), len(names)), np.int8)
    for row, (cell, found) in enumerate(zip(cells, sets, strict=True)):
        rows[row, [columns[name] for name in found or ()]] = 1
        if not cell:
            rows[row] = -1
        elif is_word_for_no_label(cell):
            notes.warn(
                f"{where}: {quoted(cell)} is read as a label. If such a node has none of the labels, write []. "
                f"If its labels are not known, pass --unlabelled {quoted(cell)}."
            )
    if "" in cells and set() not in (found for cell, found in zip(cells, sets, strict=True) if cell):
        notes.add(f"{where}: a blank cell means that the labels are not known. For a node that has none, write [].")
    _warn_of_joined_names(names, where, notes)
    for spellings in lookalikes(names):
        notes.add(f"{quote_list(spellings)} are separate labels. If they mean the same, spell them alike.")
    return rows[positions], names


def _as_marks(cells: Sequence[str], lists: Sequence[list[str] | None]) -> np.ndarray | None:
    """Return a row for each cell if all are equally long lists of 0 and 1, which as sets would repeat a label."""
    filled = [found or [] for cell, found in zip(cells, lists, strict=True) if cell]
    if len({*map(len, filled)}) != 1 or len(filled[0]) < 2 or not _MARKS.keys() >= {*chain(*filled)}:
        return None
    return np.array([[_MARKS[x] for x in found] if found else [-1] * len(filled[0]) for found in lists], np.int8)


def _warn_of_joined_names(names: Sequence[str], where: str, notes: Notes) -> None:
    for name in names:
        parts = re.split(r"[,;\s]+", name)
        if ";" in name or (len(parts) > 1 and set(parts) <= set(names)):
            notes.warn(f"{where}: {quoted(name)} is read as one label. If it is several, join them as a;b.")
            return


def _labels_in(cell: str, by_commas: bool) -> list[str] | None:
    """Return None for a list that is cut off, or that holds lists or records."""
    items: Sequence[object]
    if cell in ("set()", "c()"):
        return []
    cell = _WRAPPED.sub(r"\1", cell[1:] if cell.startswith('c("') else cell)
    if cell and _BRACKETS.get(cell[0]) == cell[-1] and not re.match(r"""[^'"]*[])}][^,'"]*[;|]""", cell):
        items = _list_items(cell)
    elif re.match(r"""[\[{]\s*['"]""", cell) or (cell[:1] == "[" and "]" not in cell):
        return None
    else:
        items = [re.sub(r'^\s*"(.*)"\s*$', r"\1", item) for item in re.split("," if by_commas else "[;|]", cell)]
    if any(isinstance(item, list | dict) for item in items):
        return None
    present = (x for x in items if x is not None and x == x)
    names = (str(int(x)) if isinstance(x, float) and x.is_integer() else str(x) for x in present)
    return [unicodedata.normalize("NFC", name.strip()) for name in names if name.strip()]


def _list_items(cell: str) -> Sequence[object]:
    """Read a list as JSON, Python, NumPy, R or PostgreSQL writes it."""
    try:
        parsed = json.loads(cell)
    except (ValueError, RecursionError):
        inner = cell[1:-1]
        if re.fullmatch(r"(\s*(\d+(\.0*)?|True|False)(\s|$))+\s*", inner):
            return [item.partition(".")[0] for item in inner.split()]
        found = (groups for groups in _ITEM.findall(inner) if groups[2].strip() not in _MISSING_ITEMS)
        return ["".join(groups).replace("\\'", "'") for groups in found]
    return parsed if isinstance(parsed, list) else [parsed] * bool(parsed)


def matrix_labels(matrix: np.ndarray, names: Sequence[str], where: str) -> tuple[np.ndarray, tuple[str, ...]]:
    """Like `set_labels`, for a matrix of 0 and 1 in which a row of NaN or of -1 is unknown."""
    check_limit("labels", matrix.shape[1], where)
    unknown = (matrix != matrix) | (matrix == -1)
    wrong = ~(unknown.all(1) | ((matrix == 0) | (matrix == 1)).all(1))
    if wrong.any():
        row = int(wrong.argmax())
        raise InputError(
            f"{where}, row {row}: the labels {quoted(matrix[row].tolist())} are not all 0 or 1 "
            f"({counted(wrong.sum(), 'such row')}).\nGive a 0 or a 1 for each label, or a whole row of -1 if they are "
            "not known. For several numbers, fit one model for each."
        )
    return np.where(unknown, -1, matrix).astype(np.int8), tuple(names)
