"""Which sites are summed together.

Two sums over sets that differ by one site would show that site's part, even in different rounds: counts of labels
stay the same, and gradients nearly so. So a site is only ever summed with its whole group.
"""

from collections.abc import Sequence

from graphwright.base.errors import InputError
from graphwright.base.wording import counted
from graphwright.federation.messages import SignedKey

FEWEST = 3  # sites that have a part in a sum
_WHY = "Of two, each could subtract its own part from a sum and see the other's."


def check_size(sites: int) -> None:
    if sites < FEWEST:
        raise InputError(
            f"secure aggregation needs at least three sites, and this run has {sites}. {_WHY}\n"
            "Add a site, or leave out --secure and --epsilon."
        )


def holders(keys: Sequence[SignedKey], part: str) -> int:
    """Return how many of the sites have labels in this part of the split."""
    return sum(part in key.parts for key in keys)


def check_group(keys: Sequence[SignedKey]) -> None:
    """Refuse a group in which a gradient or a validation score would be that of fewer than three sites."""
    check_size(len(keys))
    for part, name in (("train", "training"), ("validation", "validation")):
        if (count := holders(keys, part)) < FEWEST:
            raise InputError(
                f"secure aggregation needs {name} labels at three sites or more, and they are at "
                f"{counted(count, 'site')}. {_WHY}\nCheck --label and --split, or add a site."
            )


def groups_of(keys: Sequence[SignedKey], size: int | None) -> list[list[int]]:
    """Return the sites' positions in each group. Each has at least ``size`` sites with labels, or there is one."""
    check_group(keys)
    labelled = [k for k, key in enumerate(keys) if {"train", "validation"} <= set(key.parts)]
    count = max(1, len(labelled) // size) if size else 1
    in_turn = [*labelled, *(k for k in range(len(keys)) if k not in labelled)]
    return [sorted(in_turn[first::count]) for first in range(count)]
