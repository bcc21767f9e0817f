"""Signs that labels are not the classes that they were read as."""

import re
from collections.abc import Sequence

import numpy as np

from graphwright.base.wording import counted, quoted
from graphwright.tables.notes import Notes

_WORDS_FOR_NO_LABEL = {
    *("na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "nil", "none", "\\n", "?", "??", "-", "--", "."),
    *("unknown", "unk", "unlabelled", "unlabeled", "unclassified", "undefined", "missing", "tbd"),
    *("notlabelled", "notlabeled", "nolabel", "notknown"),
}
NUMBERS_FOR_NO_LABEL = (-1, -9, -99, -100, -999, -9999)
_NUMBER = re.compile(r"[+-]?\d+(?:[.,]\d+)?")
_FEWEST_AMOUNTS = 10  # different values; fewer serve well as classes, whatever they stand for


def check_classes(classes: Sequence[str], sizes: np.ndarray, where: str, notes: Notes) -> None:
    """Warn of a class that may mean "no label", and of classes that are amounts or sets of labels.

    Args:
        sizes: each class's number of nodes.
    """
    numbers = {name: float(name.replace(",", ".")) for name in classes if _NUMBER.fullmatch(name)}
    real = {}
    for name, size in zip(classes, sizes.tolist(), strict=True):
        if _may_mean_no_label(name, numbers, classes):
            notes.warn(
                f"{where}: the label {quoted(name)} is a class of {counted(size, 'node')}. "
                f"If it means that a node has no label, pass --unlabelled {quoted(name)}."
            )
        else:
            real[name] = size
    if example := example_of_a_set(list(real)):
        notes.warn(
            f"{where}: cells such as {quoted(example)} seem to hold several labels, and each combination is read "
            f"as a class of its own ({len(classes):,} in all). To predict sets of labels, pass --task multilabel."
        )
    elif len(classes) >= 10 and len(classes) > 2 * sizes.sum() / 3:
        notes.warn(
            f"{where} has {len(classes):,} different labels on {counted(sizes.sum(), 'node')}, too few of each to "
            "learn from. If they are amounts, pass --task regression."
        )
    elif real.keys() <= numbers.keys() and are_amounts({numbers[name]: size for name, size in real.items()}):
        low, high = min(real, key=numbers.__getitem__), max(real, key=numbers.__getitem__)
        notes.warn(
            f"{where} holds {len(real):,} different numbers from {low} to {high}, and each is read as a class, in "
            "no order. If the label is an amount or a count, pass --task regression."
        )


def is_word_for_no_label(name: str) -> bool:
    return re.sub(r"[ _]", "", name.lower()) in _WORDS_FOR_NO_LABEL


def _may_mean_no_label(name: str, numbers: dict[str, float], classes: Sequence[str]) -> bool:
    if len(classes) > 2 and all(re.fullmatch("[A-Z]{2}", other) for other in classes):
        return False  # NA among the codes of continents or countries
    if name not in numbers:
        return is_word_for_no_label(name)
    is_only_negative = sum(number < 0 for number in numbers.values()) == 1
    return numbers[name] in NUMBERS_FOR_NO_LABEL and is_only_negative and len(classes) > 2  # -1 and 1 are two classes


def are_amounts(sizes: dict[float, int]) -> bool:
    """Tell amounts from class numbers, which count from 0 or 1 and whose sizes follow no curve."""
    values = sorted(sizes)
    if len(values) < _FEWEST_AMOUNTS:
        return False
    if values[0] not in (0, 1) or values != [values[0] + step for step in range(len(values))]:
        return True
    log_sizes = np.log([sizes[value] for value in values])
    return bool(np.ptp(log_sizes) > 1 and np.diff(log_sizes).var() < 0.5 * log_sizes.var())


def example_of_a_set(classes: list[str]) -> str | None:
    """Return a class that joins several labels, if the classes are combinations of fewer labels."""
    for separator in (";", r"\|", ",", r"\s+"):
        items = {name: _items(name, separator) for name in classes}
        joined = [name for name in classes if len(items[name]) > 1]
        singles = {item for name in classes if len(items[name]) == 1 for item in items[name]}
        every_item = set().union(*items.values())
        if all(map(_NUMBER.fullmatch, joined)):  # decimal commas
            continue
        # "Risk, high" beside "Risk, low" is no set: there, the items outnumber the classes.
        made_of_singles = [name for name in joined if items[name] <= singles]
        if made_of_singles or (len(every_item) < len(classes) and not separator.startswith(r"\s")):
            return (made_of_singles or joined)[0]
    return None


def _items(name: str, separator: str) -> set[str]:
    return {item.strip("[]{}()'\" ") for item in re.split(separator, name)} - {""}
