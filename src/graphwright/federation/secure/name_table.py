"""Numbers by name, in a form that adds up although no site knows the others' names.

It is an invertible Bloom lookup table (Goodrich and Mitzenmacher 2011). Each name is added to three cells, and the
sum is read by taking out, again and again, a name that is alone in its cell. Nothing shows whose a name was.
"""

import hashlib
from collections.abc import Mapping
from fractions import Fraction

import numpy as np

_PLACES = 3
_CHECK = 8  # bytes
_HEADER = 3 + _CHECK  # a cell's words before the name: how many it holds, their length in two bytes, and the check


def n_words(cells: int, longest: int) -> int:
    return cells * (_HEADER + longest)


def _row(name: bytes, longest: int) -> np.ndarray:
    check = hashlib.sha256(name).digest()[:_CHECK]
    content = b"\1" + len(name).to_bytes(2) + check + name.ljust(longest, b"\0")
    return np.frombuffer(content, np.uint8).astype(np.uint32)


def _places(name: bytes, cells: int) -> list[int]:
    digest, part = hashlib.sha256(b"places" + name).digest(), cells // _PLACES
    return [k * part + int.from_bytes(digest[8 * k : 8 * k + 8]) % part for k in range(_PLACES)]


def to_table(named: Mapping[str, Fraction | float], cells: int, longest: int) -> tuple[np.ndarray, list[Fraction]]:
    """Return the cells' words and numbers. No name may have more than ``longest`` bytes."""
    words, numbers = np.zeros((cells, _HEADER + longest), np.uint32), [Fraction()] * cells
    for text, number in named.items():
        name = text.encode()
        places = _places(name, cells)
        words[places] += _row(name, longest)
        for place in places:
            numbers[place] += Fraction(number)
    return words.ravel(), numbers


def from_table(words: np.ndarray, numbers: list[Fraction]) -> dict[str, Fraction] | None:
    """Return each name's sum, or None if the table was too small to tell them apart."""
    cells, named = len(numbers), {}
    table, numbers = words.reshape(cells, -1).copy(), list(numbers)
    waiting = list(range(cells))
    while waiting:
        cell = waiting.pop()
        name = _name_alone_in(table[cell])
        if name is None or name in named:
            continue
        named[name], row, places = numbers[cell], table[cell].copy(), _places(name, cells)
        table[places] -= row
        for place in places:
            numbers[place] -= named[name]
        waiting += places
    return None if table.any() else {name.decode(errors="replace"): named[name] for name in sorted(named)}


def _name_alone_in(cell: np.ndarray) -> bytes | None:
    count = cell[0]
    if not count:
        return None
    content = (cell // count).astype(np.uint8).tobytes()
    name = content[_HEADER:][: int.from_bytes(content[1:3])]
    return name if np.array_equal(count * _row(name, len(cell) - _HEADER), cell) else None
