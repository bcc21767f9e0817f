"""Sites on other machines, with the network replaced by calls in this process that can be made to fail."""

import contextlib
import threading

from builders import small_graph

from graphwright.federation import messages
from graphwright.kernels.threads import cores
from graphwright.runs.site_client import SiteClient, claim
from graphwright.runtime.devices import CPU, Placement

GRAPHS = {name: small_graph(80 + 40 * draw, draw=draw) for draw, name in enumerate("abc")}


class FakeLines:
    """``meddle(site, request, reply)`` may change a reply or raise. ``before(site, request)`` runs first."""

    def __init__(self, folder, graphs=GRAPHS, safeguards=None):
        self.safeguards = safeguards or {}
        self.sites, self.folder, self.graphs = tuple(graphs), folder, dict(graphs)
        self.before, self.meddle = lambda site, request: None, lambda site, request, reply: reply
        self.members, self.told, self.replies, self._turn = {}, [], [], threading.Lock()
        for site in graphs:
            self.start(site)

    def stop(self, site):
        if member := self.members.pop(site, None):
            member.close()

    def start(self, site):
        self.stop(site)
        claim(self.folder / site, False)
        out, safeguards = self.folder / site, self.safeguards.get(site)
        self.members[site] = SiteClient(
            site, self.graphs[site], out, Placement(CPU), self.told.append, safeguards=safeguards
        )

    def held(self):
        return contextlib.nullcontext()

    def check(self):
        pass

    def is_open(self, site):
        return site in self.members

    def call(self, site, content, seconds):
        request = messages.decode(content)
        self.before(site, request)
        if not (member := self.members.get(site)):
            raise ConnectionError
        with self._turn, cores(1):
            reply = member.reply_to(content)
        reply = self.meddle(site, request, messages.decode(reply))
        self.replies.append((site, request, reply if isinstance(reply, bytes) else messages.encode(reply)))
        return self.replies[-1][2]
