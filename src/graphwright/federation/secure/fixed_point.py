"""Numbers as integers that wrap around, so that a uniform mask hides them entirely and they still add up.

Words, of 32 bits, carry counts and gradients. Wide numbers carry moments and losses, whose size is not known.
"""

import math
import os
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

WIDE_BYTES = 160
_UNIT = 2**512
_OFFSET = 2 ** (8 * WIDE_BYTES - 8)  # makes each term positive, and a sum of up to 127 carries into no other number
_LARGEST_WORD = 2**30


def to_words(values: np.ndarray, bound: float, share: float) -> np.ndarray:
    """Return a site's part in a weighted mean of finite values, cut to ``bound``. The shares add up to at most 1."""
    scaled = values.clip(-bound, bound).ravel()
    scaled *= share * _LARGEST_WORD / bound
    return np.rint(scaled, out=scaled).astype(np.int32).view(np.uint32)


def from_words(words: np.ndarray, bound: float) -> np.ndarray:
    return words.view(np.int32).astype(np.float32) * np.float32(bound / _LARGEST_WORD)


def to_wide(numbers: Sequence[Fraction | float]) -> bytes:
    """Return numbers of a size up to 1e228, to within 1e-154. One that is larger is cut."""
    integers = (max(-_OFFSET, min(round(Fraction(x) * _UNIT), _OFFSET - 1)) for x in numbers)
    return b"".join((x + _OFFSET).to_bytes(WIDE_BYTES, "little") for x in integers)


def from_wide(total: bytes, terms: int) -> list[Fraction]:
    """Return the numbers of which ``total`` is the `wide_sum` of so many terms."""
    pieces = (total[start : start + WIDE_BYTES] for start in range(0, len(total), WIDE_BYTES))
    return [Fraction(int.from_bytes(piece, "little") - terms * _OFFSET, _UNIT) for piece in pieces]


def wide_sum(added: Sequence[bytes], subtracted: Sequence[bytes] = ()) -> bytes:
    size = len(added[0])
    total = sum(int.from_bytes(x, "little") for x in added) - sum(int.from_bytes(x, "little") for x in subtracted)
    return (total & ((1 << 8 * size) - 1)).to_bytes(size, "little")


def random_words(count: int) -> np.ndarray:
    """Return words that make any sum in which they take part meaningless."""
    return np.frombuffer(os.urandom(4 * count), np.uint32)


def random_numbers(count: int) -> list[Fraction]:
    """Return the same for wide numbers."""
    size = int(math.log2(_OFFSET)) // 8
    return [Fraction(int.from_bytes(os.urandom(size)), _UNIT) for _ in range(count)]
