"""What a run does to hide each site's part, or what a site demands of a run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from graphwright.base.errors import InputError
from graphwright.base.records import from_json
from graphwright.base.wording import quote_list
from graphwright.federation import messages
from graphwright.federation.messages import PrivacyBudget
from graphwright.federation.private.accounting import check_available
from graphwright.federation.private.ledger import Ledger
from graphwright.federation.private.site import PrivateSite
from graphwright.federation.secure.identities import Identity
from graphwright.federation.secure.masking import Masking
from graphwright.federation.secure.site import SecureSite
from graphwright.federation.settings import FederationSettings
from graphwright.federation.site import Site

DELTA = 1e-6
_SUMMED_BASELINES = ("local", "fedavg")
_PRIVATE_SETTINGS = ("local_trials", "labels", "baselines", "group_size", "beta")


@dataclass(frozen=True)
class Protection:
    """Secure aggregation, and differential privacy on top of it."""

    secure: bool = False
    privacy: PrivacyBudget | None = None

    @classmethod
    def of(cls, secure: Any, epsilon: Any, delta: Any) -> Self:
        """Return what ``--secure``, ``--epsilon`` and ``--delta`` ask for."""
        secure = from_json(bool, secure, "the option secure")
        if epsilon is None:
            if delta is not None:
                raise InputError("--delta goes with --epsilon.\nPass both, or neither.")
            return cls(secure)
        budget = from_json(
            PrivacyBudget, {"epsilon": epsilon, "delta": DELTA if delta is None else delta}, "the option"
        )
        check_available()
        return cls(True, budget)

    @property
    def request(self) -> dict[str, Any]:
        """Its part in what a resumed run must be given again."""
        budget = {"epsilon": self.privacy.epsilon, "delta": self.privacy.delta} if self.privacy else {}
        return {"secure": True, **budget} if self.secure else {}

    def suited(self, settings: FederationSettings) -> FederationSettings:
        """Return the settings under which only sums are needed, or refuse those that need more."""
        if not self.secure:
            if settings.group_size is not None:
                raise InputError("the setting group_size belongs to secure aggregation.\nPass --secure.")
            return settings
        if others := [name for name in settings.baselines if name not in _SUMMED_BASELINES]:
            raise InputError(
                f"under secure aggregation, sites send only gradients to be summed, so these baselines cannot run: "
                f"{', '.join(others)}.\nLeave them out of --set baselines."
            )
        if settings.optimiser_at == "sites":
            raise InputError(
                "under secure aggregation, the coordinator takes every step, so that a repeated round has the same "
                "sum.\nLeave out --set optimiser_at=sites."
            )
        return replace(settings, optimiser_at="coordinator")

    def notes_on(self, changed: Sequence[str]) -> list[str]:
        """Return a sentence on those of the user's settings and flags that have no effect."""
        unused = [name for name in changed if name not in _PRIVATE_SETTINGS]
        if not self.privacy or not unused:
            return []
        return [f"With --epsilon there is no federated search, so these have no effect: {quote_list(unused, 30)}."]

    def door(
        self, site: Site, handle: Callable[[messages.Request], Any], identity: Identity, run: str, ledger: Ledger
    ) -> Masking:
        """Return what answers the coordinator in place of ``handle``: the site's own, or something around it."""
        if self.privacy:
            return Masking(site.name, identity, run, PrivateSite(site, handle, run, self.privacy, ledger))
        return Masking(site.name, identity, run, SecureSite(site, handle))
