"""Whether one value for each node gives away the label, or one class."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

FEWEST_NODES = 20
_FOLDS = 5
_MIN_COVERED = 0.3  # the share of nodes whose value was seen in another fold
MAX_ERRORS = 0.1  # as a share of the errors made without the column
_MIN_CLASS = 5
_MIN_PART, _MAX_STRAYS = 0.5, 0.02  # a mark on this share of a class, with this share of the marks outside it
_CHANCE = 1e-8  # that noise marks a class as well: small enough for thousands of columns


class Leak(NamedTuple):
    """What a column gives away.

    Attributes:
        label: the one class that it marks, or ``None`` if it gives every node's label.
        share: of that class's nodes, or of all nodes.
    """

    label: int | None
    share: float


def _chance(nodes: int, size: int, marks: int, hits: int) -> float:
    """Return the hypergeometric probability of so many hits. Importing ``scipy.stats`` for it takes a second."""

    def log_ways(among: int, chosen: int) -> float:
        return math.lgamma(among + 1) - math.lgamma(chosen + 1) - math.lgamma(among - chosen + 1)

    return math.exp(log_ways(size, hits) + log_ways(nodes - size, marks - hits) - log_ways(nodes, marks))


class LeakTests:
    """The classes of the nodes to check, in random order, with the tests of a column against them.

    Attributes:
        large: for each class, whether it and the rest have enough nodes to show a leak of it.
    """

    def __init__(self, codes: np.ndarray) -> None:
        self.codes = codes.astype(np.int16)  # which NumPy sorts by radix
        self.sizes = np.bincount(codes)
        self._allowed = (MAX_ERRORS * np.minimum(self.sizes, len(codes) - self.sizes)).astype(np.int64)
        self.large = (self.sizes >= _MIN_CLASS) & (len(codes) - self.sizes >= _MIN_CLASS)

    def in_numbers(self, values: np.ndarray) -> Leak | None:
        """Test numbers: each value, each range of them, and being anything but the commonest."""
        order = np.argsort(values)
        ordered, codes = values[order], self.codes[order]
        steps = (ordered[1:] != ordered[:-1]) & (ordered[:-1] == ordered[:-1])  # NaN sorts last, as one value
        ranks = np.concatenate([[0], np.cumsum(steps)])
        counts = np.bincount(ranks)
        # Cross-validation is slow, and pointless if the label keeps changing between equal or lone values.
        alone = counts[ranks] == 1
        changes = np.count_nonzero((codes[1:] != codes[:-1]) & (~steps | (alone[1:] & alone[:-1])))
        if changes <= 4 * MAX_ERRORS * (len(codes) - self.sizes.max()):
            keys = np.empty_like(ranks)
            keys[order] = ranks
            if leak := self._whole(self._cross_predict(np.arange(len(keys)), keys, ordered=True)):
                return leak
        return self._in_ranges(ranks, counts, codes) or self._in_unusual(ranks, counts, codes)

    def in_levels(self, levels: np.ndarray) -> Leak | None:
        """Test a category: each level, each set of them, and being anything but the commonest."""
        rows = np.arange(len(levels))
        return self.in_terms(rows, levels) or self._in_unusual(levels, np.bincount(levels), self.codes)

    def in_terms(self, rows: np.ndarray, terms: np.ndarray) -> Leak | None:
        """Test distinct pairs of a row and a term that it holds."""
        if not len(rows):
            return None
        predicted = self._cross_predict(rows, terms, ordered=False)
        if leak := self._whole(predicted):
            return leak
        pairs, hits = np.unique(terms * len(self.sizes) + self.codes[rows], return_counts=True)
        held, labels = np.divmod(pairs, len(self.sizes))
        if leak := self._marked(labels, hits, np.bincount(terms)[held]):
            return leak
        hits = np.bincount(predicted[predicted == self.codes], minlength=len(self.sizes))
        marks = np.bincount(predicted[predicted >= 0], minlength=len(self.sizes))
        return self._marked(np.arange(len(hits)), hits, marks)

    def _whole(self, predicted: np.ndarray) -> Leak | None:
        covered = predicted >= 0
        if covered.mean() < _MIN_COVERED:
            return None
        errors = int((predicted != self.codes)[covered].sum())
        baseline = covered.sum() - np.bincount(self.codes[covered]).max()
        return Leak(None, 1 - errors / covered.sum()) if baseline >= 5 and errors <= MAX_ERRORS * baseline else None

    def _marked(
        self, labels: np.ndarray, hits: np.ndarray, marks: np.ndarray, *, partly: bool = False, tries: int = 1
    ) -> Leak | None:
        """Judge sets of nodes: each has ``marks`` nodes, of which ``hits`` are in its class in ``labels``.

        Args:
            partly: whether half of a class is enough.
            tries: how many sets each was the best of.
        """
        sizes, strays = self.sizes[labels], marks - hits
        good = sizes - hits + strays <= self._allowed[labels]
        if partly:
            minority = 2 * sizes <= len(self.codes)
            good |= minority & (hits >= np.maximum(_MIN_PART * sizes, _MIN_CLASS)) & (strays <= _MAX_STRAYS * marks)
        found = np.flatnonzero(good & self.large[labels])
        if not len(found):
            return None
        chance, best = min((_chance(len(self.codes), sizes[k], marks[k], hits[k]), k) for k in found)
        return Leak(int(labels[best]), hits[best] / sizes[best]) if tries * chance <= _CHANCE else None

    def _in_unusual(self, keys: np.ndarray, counts: np.ndarray, codes: np.ndarray) -> Leak | None:
        """Test the nodes without the commonest value, such as those with a date in a mostly blank column."""
        if 2 * counts.max() < len(keys):
            return None
        hits = np.bincount(codes[keys != counts.argmax()], minlength=len(self.sizes))
        return self._marked(np.arange(len(hits)), hits, np.full(len(hits), hits.sum()), partly=True)

    def _in_ranges(self, ranks: np.ndarray, counts: np.ndarray, codes: np.ndarray) -> Leak | None:
        for label in self._compact_classes(ranks, counts, codes):
            members = np.concatenate([[0], np.cumsum(np.bincount(ranks, codes == label))])
            nodes = np.concatenate([[0], np.cumsum(counts)])
            gains = 2 * members - nodes  # the best range has the most members over other nodes
            stop = int((gains - np.minimum.accumulate(gains)).argmax())
            start = int(gains[: stop + 1].argmin())
            hits, marks = (np.array([sums[stop] - sums[start]], np.int64) for sums in (members, nodes))
            if leak := self._marked(np.array([label]), hits, marks, tries=len(counts)):
                return leak
        return None

    def _compact_classes(self, ranks: np.ndarray, counts: np.ndarray, codes: np.ndarray) -> Iterator[int]:
        """Yield the classes whose middle members span few enough nodes for one range to hold the class."""
        labels = np.flatnonzero(self.large)
        by_class, ends = ranks[np.argsort(codes, kind="stable")], np.cumsum(self.sizes)[labels]
        sizes, allowed = self.sizes[labels], self._allowed[labels]
        low, high = by_class[ends - sizes + allowed], by_class[ends - 1 - allowed]
        up_to = np.cumsum(counts)
        yield from labels[up_to[high] - up_to[low] + counts[low] <= sizes + allowed].tolist()

    def _cross_predict(self, rows: np.ndarray, keys: np.ndarray, *, ordered: bool) -> np.ndarray:
        """Predict each row by its most telling key in the other folds, or -1 if they hold none of its keys."""
        predicted = np.full(len(self.codes), -1)
        shares = self.sizes / len(self.codes)
        n_classes = len(shares)
        for fold in range(_FOLDS):
            held = rows % _FOLDS == fold
            if held.all() or not held.any():
                continue
            pairs, counts = np.unique(keys[~held] * n_classes + self.codes[rows[~held]], return_counts=True)
            seen, votes = np.divmod(pairs, n_classes)
            # Measured from each class's own share, so that a common word does not outvote a rare class's sign.
            confidence = (counts / (np.bincount(seen, counts)[seen] + 2) - shares[votes]) / (1.001 - shares[votes])
            order = np.lexsort((-counts, seen))  # so that each key's commonest class comes first
            found = order[np.minimum(np.searchsorted(seen, keys[held]), len(seen) - 1)]
            usable = (seen[found] == keys[held]) | ordered  # an unseen number borrows from its neighbour
            found, voters = found[usable], rows[held][usable]
            surest = np.argsort(-confidence[found], kind="stable")
            voters, first = np.unique(voters[surest], return_index=True)
            predicted[voters] = votes[found[surest[first]]]
        return predicted
