"""What a site on another machine demands of a run, before it reads a node for it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from graphwright.federation import messages
from graphwright.federation.private.accounting import check_available
from graphwright.federation.private.ledger import LEDGER, Ledger
from graphwright.federation.private.training import whole_charge
from graphwright.federation.protection import Protection
from graphwright.transport.kits import Kit


class Refusal(NamedTuple):
    """What the coordinator is told, and what the site's operator is."""

    reply: messages.Failed
    reason: str


@dataclass(frozen=True)
class Safeguards:
    """A site's demands, and the kit that holds its identity and its ledger."""

    demanded: Protection = field(default_factory=Protection)
    kit: Kit | None = None

    def ledger(self, begin: messages.Begin) -> Ledger:
        return Ledger(self.kit.path / LEDGER if self.kit and begin.privacy else None, self.demanded.privacy)

    def refusal(self, begin: messages.Begin) -> Refusal | None:
        """Refuse a run that has less protection than the site demands, or that its budget cannot pay for."""
        own, asked = self.demanded.privacy, begin.privacy
        if not asked and (own or (self.demanded.secure and not begin.secure)):
            flag = "--epsilon" if own else "--secure"
            return Refusal(
                messages.Failed("no privacy" if own else "not secure"),
                f"the coordinator began a run without {flag}, and this site has refused it.\n"
                f"Ask its operator to pass {flag}. This site waits for the next run.",
            )
        if not asked:
            return None
        check_available()
        ledger = self.ledger(begin)
        is_new = all(charge.run != begin.run for charge in ledger.charges)
        if own and is_new and not ledger.allows(whole_charge(begin.run, asked), asked):
            return Refusal(
                messages.Failed("budget"),
                f"the coordinator began a run at ε {asked.epsilon:g} and δ {asked.delta:g}, and this site has refused "
                f"it. It allows ε {own.epsilon:g} at δ {own.delta:g} for all runs together, and has spent "
                f"{ledger.spent(own.delta):.3g}.\n"
                "Ask for a run with a lower --epsilon and --delta, or join with higher ones.",
            )
        return None
