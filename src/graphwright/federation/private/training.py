"""The coordinator's side: a fixed series of noisy sums, from which it builds a model that reads no edge.

No step is chosen by a score, so there is no search to account for.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
import scipy.special
import torch

from graphwright.base.records import from_json, to_plain
from graphwright.features import blocks, scales
from graphwright.features.encoding import Encoder
from graphwright.features.summed_columns import check_kinds, unscaled_encoder
from graphwright.federation.messages import PrivacyBudget, Release, SharedModel, Statistic
from graphwright.federation.private.accounting import multiplier_for
from graphwright.federation.private.features import check_reads_columns, wide_scales
from graphwright.federation.private.histograms import BINS, sample_of
from graphwright.federation.private.ledger import Charge
from graphwright.federation.private.noise import GRID
from graphwright.federation.private.requests import MOST_NAMES, check_blank_vectors, n_values
from graphwright.federation.private.statistics import DATE_ORIGIN, n_histograms, n_outputs
from graphwright.federation.secure.channel import task_of
from graphwright.federation.secure.summing import Summing, invalid_sum
from graphwright.graph.labels import natural_order
from graphwright.runtime.context import RunContext
from graphwright.targets.transform import Moments

ROUNDS = 30
_NAMES_SHARE_OF_DELTA = 0.1
# Of the budget. The rounds have the rest, and with it the share of any statistic that the data does not need.
_SHARES = {"size": 0.02, "names": 0.15, "numbers": 0.15, "columns": 0.05, "features": 0.03, "covariance": 0.2}

_MOST_FEATURES, _MOST_COMPONENTS = 256, 24  # of the wide ones
_COMPONENT_SCALE = 0.8  # beside a standardised number
_AMPLE_LABELS = 60  # for each unit of noise. With fewer, the components count less, as their weights are mostly noise
_WEIGHT_NOISE = 0.06  # what the noise of all rounds may add to a weight. It sets the learning rate
_HIGHEST_RATE = 1.5
_TRAINING_SHARE = 0.75  # of the training and validation labels, as is usual
_LEAST_SHARE = 0.02  # that any output starts with


def whole_charge(run: str, budget: PrivacyBudget) -> Charge:
    """Return one release that costs as much as a whole run."""
    for_names = _NAMES_SHARE_OF_DELTA * budget.delta
    return Charge(run, "all", multiplier_for(budget.epsilon, budget.delta - for_names), for_names)


class _Ended(Exception):
    """Nothing more can be learned. The message says why."""


class PrivateTraining:
    """Learns the columns' scales and the classes, then principal components of the wide features, then a linear model.

    Attributes:
        rounds: Those that were run.
    """

    def __init__(self, summing: Summing, budget: PrivacyBudget) -> None:
        self._summing, self._budget, self.rounds = summing, budget, 0
        check_kinds([site.columns for site in summing.outlines])
        self.encoder = _with_flags(unscaled_encoder([site.columns for site in summing.outlines]))
        check_reads_columns(self.encoder)
        check_blank_vectors(self.encoder, summing.outlines)
        self.model = SharedModel(task_of(summing), self.encoder.to_json())
        self._size, self._left = 0.0, 1.0

    def run(self, context: RunContext) -> None:
        """Leave the best `model` that the budget gives. It has no weights if the labels were too few to share."""
        steps: list[Callable[[], None]] = [self._count, self._read_labels, self._scale, self._choose, self._project]
        steps += [self._descend] * ROUNDS
        done = 0
        if saved := context.checkpoint.get("private"):
            done, self.rounds, self._size, self._left = saved["figures"]
            self.model = from_json(SharedModel, saved["model"], "the checkpoint's")
        for number, step in enumerate(steps[done:], done + 1):
            if context.deadline.interrupted:
                context.shortened("the training of the shared model")
                break
            try:
                step()
            except _Ended as end:
                context.notes.append(str(end))
                break
            figures = [number, self.rounds, self._size, self._left]
            context.checkpoint.put("private", {"figures": figures, "model": to_plain(self.model)})
            context.checkpoint.write(even_if_frozen=True)  # what is lost would have to be paid for again
            context.report("shared model", number / len(steps))
        if not self.rounds:
            self.model = replace(self.model, weights=None)

    def _ask(self, statistic: Statistic) -> tuple[np.ndarray, dict[str, Fraction], float]:
        """Return the sum of all sites' values and named counts, and the deviation of the values' noise."""
        share = self._left / ROUNDS if statistic == "gradient" else _SHARES[statistic]
        whole = whole_charge("", self._budget)
        multiplier, delta = whole.multiplier / math.sqrt(share), whole.delta if statistic == "names" else 0.0
        request, groups = Release(statistic, multiplier, self.model, self.rounds, delta), self._summing.groups
        count = n_values(request)
        totals = self._summing.totals([request] * len(groups), by_name=statistic == "names")
        values, named, sites = np.zeros(count), dict[str, Fraction](), 0
        for group, total in zip(groups, totals, strict=True):
            try:
                if total is None or total.words(1)[0]:
                    continue
                values += total.words(count).view(np.int32) * GRID
            except ValueError as error:
                raise invalid_sum(str(error)) from error
            named |= {name: named.get(name, 0) + x for name, x in total.named.items()}
            sites += len(group)
        if not sites:
            raise _Ended(
                f"A site has spent its privacy budget, so the shared model had {self.rounds} of its {ROUNDS} rounds."
            )
        self._left -= 0 if statistic == "gradient" else share
        return values, named, multiplier * math.sqrt(sites)

    def _count(self) -> None:
        (size,), _, noise = self._ask("size")
        self._size = max(size, noise, 1.0)

    def _read_labels(self) -> None:
        if self.model.task == "regression":
            counts, _, noise = self._ask("numbers")
            labels = sample_of(counts, noise)
            if is_known := bool(len(labels) and np.ptp(labels)):
                self.model = replace(self.model, moments=replace(Moments.of(labels), count=round(self._size)))
        else:
            _, named, _ = self._ask("names")
            names = tuple(natural_order(sorted(named, key=named.__getitem__)[-MOST_NAMES:]))
            shares = tuple(float(min(1, named[name] / self._size)) for name in names)
            self.model, is_known = replace(self.model, names=names, shares=shares), bool(names)
        if not is_known:
            raise _Ended(
                f"At ε {self._budget.epsilon:g} the sites' labels are too few to stand out from the noise, so nothing "
                "was learned together. Raise --epsilon, or label more nodes."
            )

    def _scale(self) -> None:
        encoder = Encoder.from_json(self.model.encoder)
        each = {"": encoder.matrix} if encoder.matrix else encoder.columns
        if not (count := sum(map(n_histograms, each.values()))):
            return
        counts, _, noise = self._ask("columns")
        samples = (sample_of(x, noise) for x in counts.reshape(count, BINS))
        scaled = {name: _scaled(x, [next(samples) for _ in range(n_histograms(x))]) for name, x in each.items()}
        encoder = replace(encoder, matrix=scaled[""]) if encoder.matrix else replace(encoder, columns=scaled)
        self.model = replace(self.model, encoder=encoder.to_json())

    def _choose(self) -> None:
        """Keep the wide features that are used most."""
        if len(wide := np.flatnonzero(wide_scales(self.encoder))) > _MOST_FEATURES:
            use, _, _ = self._ask("features")
            wide = np.sort(wide[np.argsort(-use)[:_MOST_FEATURES]])
        self.model = replace(self.model, features=tuple(wide.tolist()))

    def _project(self) -> None:
        """Let the model read the narrow features as they are, and the wide ones by their principal components."""
        factors, wide = wide_scales(self.encoder), list(self.model.features)
        narrow, components = np.flatnonzero(factors == 0).tolist(), np.zeros((0, 0))
        if wide:
            triangle, _, noise = self._ask("covariance")
            scale = _COMPONENT_SCALE * min(1.0, self._size / noise / _AMPLE_LABELS)
            components = scale * factors[wide, None] * _components(triangle, len(wide), noise)
        basis = torch.block_diag(torch.eye(len(narrow)), torch.tensor(components).float())
        weights = torch.zeros(basis.shape[1] + 1, n_outputs(self.model))
        weights[-1] = torch.tensor(_constant(self.model))
        self.model = replace(self.model, features=(*narrow, *wide), basis=basis, weights=weights)

    def _descend(self) -> None:
        """Take a step. The steps are as long as the noise allows, and shorten over the last third."""
        weights, training = self.model.weights, _TRAINING_SHARE * self._size
        assert weights is not None
        gradient, _, noise = self._ask("gradient")
        rate = min(_HIGHEST_RATE, _WEIGHT_NOISE * training / (noise * math.sqrt(ROUNDS)))
        rate *= min(1.0, 3 * (1 - self.rounds / ROUNDS))
        step = torch.tensor(rate * gradient / training).float().reshape(weights.shape)
        self.model, self.rounds = replace(self.model, weights=weights - step), self.rounds + 1


def _with_flags(encoder: Encoder) -> Encoder:
    """No site tells whether a column has blanks, so every one that could gets its flag."""
    columns = {
        name: replace(block, flag=True) if isinstance(block, blocks.Number | blocks.Boolean | blocks.Date) else block
        for name, block in encoder.columns.items()
    }
    return replace(encoder, columns=columns)


def _scaled(block: Any, samples: list[np.ndarray]) -> Any:
    """Return a block with the scale of some values, where there are any."""
    if isinstance(block, blocks.Vectors):
        found = [(x.mean(), x.std()) if len(x) else (0.0, 1.0) for x in samples] * (block.width // len(samples))
        return blocks.Vectors(*np.array(found).T.tolist())
    if not samples or not len(values := samples[0]):
        return block
    if isinstance(block, blocks.Date):
        return replace(block, mean=float(DATE_ORIGIN + values.mean()), deviation=float(values.std()))
    log = scales.is_skewed(values)
    _, mean, deviation = scales.moments(scales.signed_log(values) if log else values)
    return replace(block, mean=mean, deviation=deviation, log=log)


def _components(triangle: np.ndarray, width: int, noise: float) -> np.ndarray:
    """Return the directions that stand out from the noise (Dwork et al. 2014), scaled to unit second moments.

    Each is then shrunk by its expected cosine with the true one (Benaych-Georges and Nadakuditi 2011).
    """
    moments = np.zeros((width, width))
    moments[np.triu_indices(width)] = triangle
    moments = (moments + moments.T) / np.where(np.eye(width), 2, math.sqrt(2))
    found, vectors = np.linalg.eigh(moments)
    spread = noise * math.sqrt(width / 2)  # noise alone has eigenvalues of up to twice this
    kept = [k for k in np.argsort(-found)[:_MOST_COMPONENTS] if found[k] > 2 * spread]
    true = (found[kept] + np.sqrt(found[kept] ** 2 - 4 * spread**2)) / 2
    nodes = max(np.trace(moments), true.sum())
    return vectors[:, kept] * np.sqrt((1 - (spread / true) ** 2) * nodes / true)


def _constant(model: SharedModel) -> np.ndarray:
    """Return the outputs of a model that knows only how common each class or label is."""
    shares = np.array(model.shares)
    if model.task == "classification":
        return np.log(np.append(shares, 1 - shares.sum()).clip(_LEAST_SHARE))
    return scipy.special.logit(shares.clip(_LEAST_SHARE, 1 - _LEAST_SHARE)) if len(shares) else np.zeros(1)
