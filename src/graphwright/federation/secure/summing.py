"""The coordinator's side of secure aggregation: it passes keys on, and adds up what the sites have masked."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from graphwright.base.errors import InputError
from graphwright.federation import messages
from graphwright.federation.channel import Channel
from graphwright.federation.secure import name_table
from graphwright.federation.secure.fixed_point import WIDE_BYTES, from_wide, wide_sum
from graphwright.federation.secure.groups import check_size, groups_of
from graphwright.federation.secure.summands import Total

_CELLS, _LONGEST = 96, 48  # of the first table for named numbers
_CELLS_FOR_A_NAME = 3
_MOST_ATTEMPTS = 20


def invalid_sum(cause: str) -> InputError:
    return InputError(
        f"the sum of the sites' answers is not valid: {cause}. The masks hide whose answer is at fault.\n"
        "See that all sites run the same Graphwright, and repeat the command with --resume."
    )


class Summing:
    """Sums over fixed groups of a channel's sites.

    Attributes:
        outlines: What each site tells in the clear.
        labelled: Whether each site says that it has training or validation labels.
        trains: Whether it says that it has training labels, and so a part in a gradient.
        groups: The sites' positions in each.
    """

    def __init__(self, channel: Channel, group_size: int | None, seed: int) -> None:
        check_size(channel.sites)
        self.channel, self._number = channel, 0
        channel.groups = [list(range(channel.sites))]  # every site is needed to begin
        self.outlines: list[messages.Outline] = channel.exchange(messages.Describe(seed))
        keys = channel.exchange(messages.NewKey())
        self.labelled = [bool({"train", "validation"} & set(key.parts)) for key in keys]
        self.trains = ["train" in key.parts for key in keys]
        self.groups = groups_of(keys, group_size)
        self._pass_on(keys)
        channel.groups = self.groups

    def group_of(self, site: int) -> int:
        return next(k for k, group in enumerate(self.groups) if site in group)

    def tell(self, requests: Sequence[messages.Request]) -> list[Any]:
        """Send each group's request to all its sites, and return every site's reply."""
        if len(requests) == 1:
            return self.channel.exchange(requests[0])
        return self.channel.exchange([requests[self.group_of(site)] for site in range(self.channel.sites)])

    def totals(
        self, requests: Sequence[messages.Request], training_nodes: Sequence[int] = (), by_name: bool = False
    ) -> list[Total | None]:
        """Return each group's sum for its request, or None for a group of which a site is away.

        Args:
            training_nodes: Each group's, of which a site works out its share.
            by_name: Whether the summands have named numbers.
        """
        asked = [
            messages.Sum.of(request, nodes, len(group))
            for request, nodes, group in zip(requests, training_nodes or [0] * len(requests), self.groups, strict=True)
        ]
        cells, longest = (_CELLS, _LONGEST) if by_name else (0, 0)
        for _ in range(_MOST_ATTEMPTS):
            self._number += 1
            replies = self.tell([replace(x, number=self._number, cells=cells, longest=longest) for x in asked])
            each = [[replies[site] for site in group] for group in self.groups]
            if any(all(group) and any(isinstance(x, messages.NoKey) for x in group) for group in each):
                self._pass_on(self.channel.exchange(messages.NewKey()))  # a site has been restarted
                continue
            sums = [_added(group) if all(group) else None for group in each]
            if not by_name:
                return [x and Total(*x, {}) for x in sums]
            counts = [(int(x[0][0]) // len(group), x[0][1]) for x, group in zip(sums, each, strict=True) if x]
            if any(too_long for _, too_long in counts):
                longest *= 4
            else:
                totals = [x and _with_names(*x, cells, longest) for x in sums]
                if sum(map(bool, totals)) == len(counts):
                    return totals
            cells = max(cells * 3 // 2, _CELLS_FOR_A_NAME * max(names for names, _ in counts))
            if longest > messages.LONGEST_NAME or cells > messages.MOST_CELLS:
                raise InputError(
                    "the sites' classes, columns or edge types are too many, or their names too long, for secure "
                    "aggregation.\nCheck --label, or leave columns out with --ignore."
                )
        raise invalid_sum(f"it could not be read in {_MOST_ATTEMPTS} attempts")

    def _pass_on(self, keys: Sequence[messages.SignedKey | None]) -> None:
        groups = [tuple(keys[site] for site in group) for group in self.groups]
        self.tell([messages.Group(group if all(group) else ()) for group in groups])  # type: ignore[arg-type]


def _added(replies: Sequence[messages.Masked]) -> tuple[np.ndarray, list[Any]]:
    first, *others = replies
    if any((x.words.shape, x.wide.shape) != (first.words.shape, first.wide.shape) for x in others):
        raise invalid_sum("they differ in size")
    words = first.words.numpy().view(np.uint32).copy()
    for reply in others:
        words += reply.words.numpy().view(np.uint32)
    if not len(words) or words[0] != len(replies) or len(first.wide) % WIDE_BYTES:
        raise invalid_sum("the masks did not cancel")
    return words[1:], from_wide(wide_sum([x.wide.numpy().tobytes() for x in replies]), len(replies))


def _with_names(words: np.ndarray, numbers: list[Any], cells: int, longest: int) -> Total | None:
    end = 2 + name_table.n_words(cells, longest)
    if len(words) < end or len(numbers) < cells:
        raise invalid_sum("it is too short")
    named = name_table.from_table(words[2:end], numbers[:cells])
    return None if named is None else Total(words[end:], numbers[cells:], named)
