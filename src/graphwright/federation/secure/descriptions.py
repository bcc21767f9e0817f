"""What sites tell of themselves in the agreement, as numbers by name, and the sums as one larger site's replies.

An exact sum of rounded numbers can be taken apart by their last digits. So each is a whole number, or has a dither.
"""

import hashlib
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from fractions import Fraction

from graphwright.features import summed_columns
from graphwright.features.summed_columns import Dither
from graphwright.federation import messages
from graphwright.federation.secure.groups import FEWEST
from graphwright.nn.channels import MOST_RELATIONS
from graphwright.relational.aggregator import MAX_WIDTH
from graphwright.relational.sharing import HashedAggregate
from graphwright.tables.options import TaskName
from graphwright.targets.transform import Moments

Named = Mapping[str, Fraction | float]
Totals = Mapping[str, Fraction]

_COUNTED = ("nodes", "edges")  # of a profile. Its other figures are not sent
_STEPS = 100  # in a unit of a measurement


def dither_from(secret: str) -> Dither:
    """Return numbers of up to 1e-7 that stay the same for a site's data, so that a resumed run gets the same sums."""

    def dither(name: str) -> Fraction:
        return Fraction(int.from_bytes(hashlib.sha256(f"{secret} {name}".encode()).digest()[:12], signed=True), 2**119)

    return dither


def _under(prefix: str, totals: Totals) -> dict[str, Fraction]:
    return {name.removeprefix(prefix): x for name, x in totals.items() if name.startswith(prefix)}


def _prefixed(prefix: str, named: Named) -> dict[str, Fraction | float]:
    return {prefix + name: x for name, x in named.items()}


def of_description(site: messages.Description, dither: Dither) -> dict[str, Fraction | float]:
    named = _prefixed("size ", {"all": site.nodes, "train": site.training_nodes, "validation": site.validation_nodes})
    named |= _prefixed("profile ", {name: site.profile.get(name) or 0 for name in _COUNTED})
    for part, moments in enumerate(site.moments):
        named |= _prefixed(f"labels {part} ", _of_moments(moments, [dither(f"labels {part} {k}") for k in range(3)]))
    return (
        named | _prefixed("class ", site.classes) | _prefixed("column ", summed_columns.figures(site.columns, dither))
    )


def description_from(totals: Totals, outlines: Sequence[messages.Outline], task: TaskName) -> messages.Description:
    """``outlines`` are those of the group's sites, which all come to read their data in the form of the first."""
    nodes, training, validation = (int(totals[f"size {part}"]) for part in ("all", "train", "validation"))
    profile: dict[str, float | None] = {name: int(totals[f"profile {name}"]) for name in _COUNTED}
    figures = _under("column ", totals)
    return messages.Description(
        nodes,
        training,
        validation,
        {name: int(count) for name, count in _under("class ", totals).items()},
        {"sites": [summed_columns.with_figures(site.columns, figures) for site in outlines]},
        profile,
        task,
        tuple(_moments_from(_under(f"labels {part} ", totals)) for part in range(2)) if task == "regression" else (),
        outlines[0].form,
    )


def _of_moments(moments: Moments, dithers: Sequence[Fraction]) -> Named:
    mean = Fraction(moments.mean) + Fraction(math.sqrt(moments.variance)) * dithers[0]
    variance, third = Fraction(moments.variance) * (1 + dithers[1]), Fraction(moments.third) * (1 + dithers[2])
    means = {"1": mean, "2": variance + mean**2, "3": third + 3 * mean * variance + mean**3}
    counts = {"count": moments.count, "zeros": round(moments.zeros * moments.count), "negative": moments.has_negative}
    return {name: moments.count * x for name, x in means.items()} | counts


def _moments_from(sums: Totals) -> Moments:
    if not (count := sums.get("count")):
        return Moments(0, 0.0, 0.0, 0.0, False)
    mean, second, third, zeros = (sums[name] / count for name in ("1", "2", "3", "zeros"))
    variance = second - mean**2
    central_third = third - 3 * mean * variance - mean**3
    return Moments(int(count), float(mean), float(variance), float(central_third), sums["negative"] > 0, float(zeros))


def of_offer(offer: messages.Offer) -> dict[str, Fraction | float]:
    """A site votes for the aggregates that it would take alone, and most for its best."""
    votes = {f"{x.digest} {x.span or 0!r}": 2 * MAX_WIDTH - rank for rank, x in enumerate(offer.chosen)}
    return _prefixed("offered ", dict.fromkeys(offer.digests, 1)) | _prefixed("chosen ", votes)


def offer_from(totals: Totals, sites: int) -> messages.Offer:
    digests = {digest for digest, count in _under("offered ", totals).items() if count == sites}
    by_votes = (name.split() for name, _ in Counter(_under("chosen ", totals)).most_common())
    chosen = [HashedAggregate(digest, float(span) or None) for digest, span in by_votes if digest in digests]
    return messages.Offer(tuple(sorted(digests)), tuple(chosen[:MAX_WIDTH]))


def of_measurements(site: messages.Measurements, training_nodes: int) -> dict[str, Fraction | float]:
    linked = site.edges > 0
    return {
        "edges": site.edges,
        "stored": round(_STEPS * site.stored),
        "length": round(_STEPS * site.length),
        "homophily": round(site.homophily * training_nodes),
        "labels": training_nodes,
        "undirected": int(linked and not site.directed),
        "unweighted": int(linked and not site.weighted),
        **_prefixed("relation ", dict.fromkeys(site.relations if training_nodes else (), 1)),
    }


def measurements_from(totals: Totals, sites: int) -> messages.Measurements:
    """The weights of an edge type that one or two sites have would show those sites' gradients, so it is left out."""
    relations = Counter(_under("relation ", totals)).most_common(MOST_RELATIONS)
    return messages.Measurements(
        edges=int(totals["edges"]),
        stored=float(totals["stored"] / sites / _STEPS),
        length=float(totals["length"] / sites / _STEPS),
        homophily=float(totals["homophily"] / (totals["labels"] or 1)),
        directed=not totals["undirected"],
        weighted=not totals["unweighted"],
        relations=tuple(name for name, holders in relations if holders >= FEWEST),
    )
