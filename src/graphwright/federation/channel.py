"""A coordinator's only way to its sites."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from graphwright.federation import messages
from graphwright.federation.messages import Reply, Request, decode, encode
from graphwright.runtime.checkpoint import Checkpoint


class Channel(ABC):
    """Carries messages as bytes, and counts them.

    Attributes:
        apart: Whether the sites are on other machines. They then work at the same time, an exchange is worth
            saving, and the coordinator's checkpoint does not hold their optimisers.
        members: How many sites there are, where several answer as one of the ``sites``.
        groups: Under secure aggregation, the sites whose replies are of use only together.
        notes: Sentences on what it keeps from the coordinator.
    """

    apart = False

    def __init__(self, sites: int) -> None:
        self.sites = self.members = sites
        self.notes: list[str] = []
        self.groups: list[list[int]] | None = None
        self.traffic = {"to_sites": 0, "from_sites": 0}

    @abstractmethod
    def exchange(self, requests: Request | Sequence[Request]) -> list[Any]:
        """Send each site its request, or all the same one, and return the replies in the sites' order."""

    def keep_traffic(self, checkpoint: Checkpoint) -> None:
        """Count on from where a resumed run stopped."""
        self.traffic.update(checkpoint.get("traffic") or {})
        checkpoint.put("traffic", self.traffic)

    def note_missed(self, job: messages.Train, sites: Sequence[int]) -> None:  # noqa: B027
        """Keep a record of the sites that had no part in a round. In one process there are none."""


def empty_reply(request: Request, blank: Any) -> Any:
    """Return the reply of a site that is away. It counts as one with no labels, whose metric state is ``blank``."""
    match request:
        case messages.Train():
            return messages.Trained({}, blank if request.validate else None)
        case messages.TrainMany():
            return messages.TrainedMany(tuple(empty_reply(job, blank) for job in request.rounds))
        case messages.Evolve():
            return messages.Evolved({}, (), ())
        case messages.Weigh() | messages.Adapt():
            return messages.Weighed()
        case messages.Decide():
            return messages.Tallies({request.name: blank}, {})
        case messages.Score():
            return messages.Tallies(dict.fromkeys(request.names, blank), dict.fromkeys(request.names, blank))
    return None


class InProcessChannel(Channel):
    """A channel to sites in this process. The messages still travel as bytes."""

    def __init__(self, handlers: Sequence[Callable[[Request], Reply]]) -> None:
        super().__init__(len(handlers))
        self._handlers = handlers

    def exchange(self, requests: Request | Sequence[Request]) -> list[Any]:
        sent = [*map(encode, requests)] if isinstance(requests, Sequence) else [encode(requests)] * self.sites
        received = self.carry(sent)
        self.traffic["to_sites"] += sum(map(len, sent))
        self.traffic["from_sites"] += sum(map(len, received))
        return [*map(decode, received)]

    def carry(self, requests: list[bytes]) -> list[bytes]:
        return [encode(handle(decode(request))) for handle, request in zip(self._handlers, requests, strict=True)]
