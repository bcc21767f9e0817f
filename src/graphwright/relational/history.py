"""How each row compares with the earlier children of its parent: gaps in time, repeats and replies.

Every result is in the order of `Children.rows`, and no value depends on a later row.
"""

import numba
import numpy as np

from graphwright.relational.index import Children, Index
from graphwright.relational.paths import Key


def previous_alike(children: Children, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return how many earlier siblings have each child's code, and the position of the last of them, or -1.

    Args:
        codes: For each row of the table. A child whose code is -1 gets NaN.
    """
    return _previous_alike(children.starts, codes[children.rows].astype(np.int32), int(codes.max(initial=0)) + 1)


def previous_sibling(children: Children) -> np.ndarray:
    """Return the position before each child's, or -1 for a parent's first."""
    previous = np.arange(-1, len(children.rows), dtype=np.int32)
    previous[children.starts] = -1
    return previous[:-1]


def time_since(times: np.ndarray, previous: np.ndarray) -> np.ndarray:
    """Return the time from a previous position to each, or NaN if there is none or either has no time."""
    with np.errstate(invalid="ignore"):
        passed = times - times[previous]
    return np.where((previous >= 0) & np.isfinite(passed), passed, np.nan).astype(np.float32)


def replies(index: Index, key: Key, other: Key) -> np.ndarray:
    """Return 1 for each edge whose reverse exists by its time, 0 for the rest, and NaN if an end is unknown."""
    sent, received = index.children(key), index.children(other)
    ends = index.earlier_parents(other), index.earlier_parents(key)
    return _replies(*sent, *received, *ends, index.tables[key.table].times)


@numba.njit(cache=True)
def _previous_alike(starts: np.ndarray, codes: np.ndarray, n_codes: int) -> tuple[np.ndarray, np.ndarray]:
    repeats, previous = np.empty(len(codes), np.float32), np.empty(len(codes), np.int32)
    after = np.zeros(n_codes, np.int32)  # the position after the one at which each code was last seen
    for parent in range(len(starts) - 1):
        for position in range(starts[parent], starts[parent + 1]):
            code = codes[position]
            repeats[position], previous[position] = np.nan if code < 0 else 0.0, -1
            if code >= 0:
                if after[code] > starts[parent]:
                    repeats[position], previous[position] = repeats[after[code] - 1] + 1, after[code] - 1
                after[code] = position + 1
    return repeats, previous


@numba.njit(cache=True)
def _replies(
    sent_starts: np.ndarray,
    sent: np.ndarray,
    received_starts: np.ndarray,
    received: np.ndarray,
    targets: np.ndarray,
    sources: np.ndarray,
    times: np.ndarray,
) -> np.ndarray:
    found = np.empty(len(sent), np.float32)
    wrote_to = np.zeros(len(sent_starts), np.int64)  # one more than the last node that each was seen to send to
    for node in range(len(sent_starts) - 1):
        read = received_starts[node]
        for position in range(sent_starts[node], sent_starts[node + 1]):
            edge = sent[position]
            while read < received_starts[node + 1] and times[received[read]] <= times[edge]:
                wrote_to[sources[received[read]]] = node + 1  # an unknown source marks the spare last entry
                read += 1
            found[position] = np.nan if targets[edge] < 0 else 1.0 * (wrote_to[targets[edge]] == node + 1)
    return found
