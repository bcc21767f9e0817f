"""What Gaussian noise buys, by Opacus's accountant for Rényi differential privacy.

A noise multiplier is the noise's deviation over the most that one node can change what it is added to. Nothing is
subsampled, and the account stays valid if a release is chosen after seeing earlier ones (Feldman and Zrnic 2021).
"""

import warnings
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec

import numpy as np

from graphwright.base.errors import InputError

_ORDERS = (1 + np.geomspace(0.01, 10_000, 160)).tolist()


def check_available() -> None:
    if find_spec("opacus") is None:
        raise InputError('--epsilon needs Opacus, which keeps the account.\nInstall it: pip install ".[privacy]"')


def epsilon_of(multipliers: Sequence[float], delta: float) -> float:
    """Return the ε of some releases together."""
    from opacus.accountants import RDPAccountant

    accountant = RDPAccountant()
    for multiplier in sorted(multipliers):  # it computes once for equal ones that follow each other
        accountant.step(noise_multiplier=multiplier, sample_rate=1.0)
    with warnings.catch_warnings(action="ignore"):  # that a wider range of orders might give a lower ε
        return max(0.0, accountant.get_epsilon(delta, alphas=_ORDERS))


@cache
def multiplier_for(epsilon: float, delta: float) -> float:
    """Return the noise with which one release spends just under ε. For a share of ε, divide by the share's root."""
    from opacus.accountants.utils import get_noise_multiplier

    with warnings.catch_warnings(action="ignore"):
        return get_noise_multiplier(
            target_epsilon=0.9999 * epsilon,
            target_delta=delta,
            sample_rate=1.0,
            steps=1,
            epsilon_tolerance=epsilon / 1000,
            alphas=_ORDERS,
        )
