"""A coordinator's only way to its sites."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from graphwright.federation.messages import Reply, Request, decode, encode


class Channel(ABC):
    """Carries messages as bytes, and counts them.

    Attributes:
        apart: Whether the sites are on other machines. They then work at the same time, an exchange is worth
            saving, and the coordinator's checkpoint does not hold their optimisers.
    """

    apart = False

    def __init__(self, sites: int) -> None:
        self.sites = sites
        self.traffic = {"to_sites": 0, "from_sites": 0}

    @abstractmethod
    def exchange(self, requests: Request | Sequence[Request]) -> list[Any]:
        """Send each site its request, or all the same one, and return the replies in the sites' order."""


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
