"""A site's record of the privacy that it has spent."""

import json
import math
from collections.abc import Sequence
from pathlib import Path

from graphwright.base.errors import InputError
from graphwright.base.files import sync_folder, write_atomically
from graphwright.base.records import from_json, record, to_json
from graphwright.federation.messages import PrivacyBudget
from graphwright.federation.private.accounting import epsilon_of

LEDGER = "ledger.json"
FORMAT = 1


@record
class Charge:
    """One release."""

    run: str
    statistic: str
    multiplier: float
    delta: float = 0.0  # that it spends besides, if it tells names


@record
class _Saved:
    format: int
    charges: tuple[Charge, ...]


def _epsilon(charges: Sequence[Charge], delta: float) -> float:
    left = delta - sum(charge.delta for charge in charges)
    return epsilon_of([charge.multiplier for charge in charges], left) if left > 0 else math.inf


class Ledger:
    """Each charge is on disk before its release is computed, so a kill can waste budget and never refund any.

    Args:
        file: None for a run without a folder, which cannot be resumed.
        own_budget: What the site allows for all runs together.
    """

    def __init__(self, file: Path | None, own_budget: PrivacyBudget | None = None) -> None:
        self._file, self.own_budget = file, own_budget
        self.charges = _read(file) if file is not None and file.exists() else ()

    def spent(self, delta: float, run: str | None = None) -> float:
        """Return the ε of one run, or of all."""
        return _epsilon([charge for charge in self.charges if run in (None, charge.run)], delta)

    def allows(self, charge: Charge, budget: PrivacyBudget) -> bool:
        """Say whether a release fits both its run's ``budget`` and the site's own."""
        charges, own = [*self.charges, charge], self.own_budget
        if own and _epsilon(charges, own.delta) > own.epsilon:
            return False
        return _epsilon([x for x in charges if x.run == charge.run], budget.delta) <= budget.epsilon

    def spend(self, charge: Charge, budget: PrivacyBudget) -> bool:
        """Record a release if it is allowed, and say whether it is."""
        if not self.allows(charge, budget):
            return False
        self.charges = (*self.charges, charge)
        if self._file is not None:
            write_atomically(self._file, json.dumps(to_json(_Saved(FORMAT, self.charges)), indent=1).encode())
            sync_folder(self._file.resolve().parent)
        return True


def _read(file: Path) -> tuple[Charge, ...]:
    try:
        saved = from_json(_Saved, json.loads(file.read_bytes()), LEDGER)
    except ValueError as error:
        raise InputError(
            f"the ledger {file} cannot be read, so the privacy that is spent is not known.\nRestore it from a copy."
        ) from error
    if saved.format > FORMAT:
        raise InputError(f"{file} was written by a newer Graphwright.\nUpgrade Graphwright to use it.")
    return saved.charges
