"""The channel to sites on other machines, any of which may be slow, dead, restarted or wrong."""

import math
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from graphwright.base.errors import InputError
from graphwright.federation import messages
from graphwright.federation.channel import Channel, empty_reply
from graphwright.federation.checks import BadReply, is_finite
from graphwright.federation.peer import Peer, Told
from graphwright.tables.options import TaskName
from graphwright.targets.agreement import SCORERS, scorer_of
from graphwright.targets.metric_state import MetricState
from graphwright.transport.lines import Lines

_TIMEOUT = 120.0
_PATIENCE = 10  # time-outs for which the run waits when too few sites answer
_TICK = 0.1  # seconds between looks at the lines
_NOT_FINITE = "its weights were not finite"
_GROUP_AWAY = "a site of its group was away"


@dataclass(frozen=True)
class RemoteSites:
    """The sites of a consortium as its coordinator reaches them, and how long a round waits for how many."""

    lines: Lines
    minimum: int  # of sites in a round
    timeout: float
    task: TaskName | None = None  # for which the sites are to read their labels
    is_minimum_given: bool = False

    @classmethod
    def of(cls, lines: Lines, minimum: int | None, timeout: float | None, task: Any = None) -> Self:
        sites = len(lines.sites)
        if minimum is not None and not 1 <= minimum <= sites:
            raise InputError(f"--min-sites {minimum} cannot be met.\nGive a number from 1 to {sites}.")
        if timeout is not None and not 0 < timeout <= 86_400:
            raise InputError(f"--site-timeout {timeout:g} is not valid.\nGive a number of seconds, up to a day.")
        if task is not None and task not in SCORERS:
            raise InputError(f"there is no task {task!r}.\nThe tasks are: {', '.join(SCORERS)}.")
        return cls(lines, minimum or sites // 2 + 1, timeout or _TIMEOUT, task, minimum is not None)

    def for_sums(self) -> Self:
        """Under secure aggregation, every site is needed unless the user says otherwise."""
        return self if self.is_minimum_given else replace(self, minimum=len(self.lines.sites))

    def notify(self, sites: Sequence[str], notice: messages.Notice) -> None:
        """Tell those of these sites that can be reached."""
        for site in filter(self.lines.is_open, sites):
            with suppress(OSError):
                self.lines.call(site, messages.encode(notice), min(self.timeout, 3.0))


class RemoteChannel(Channel):
    """A site that is left out of an exchange counts as one with no labels: it sends no weights and no counts.

    Attributes:
        missed: For each job, each site that missed any of its rounds, the cause, and those rounds.
        unscored: The sites that were away for the final scores.
    """

    apart = True

    def __init__(self, consortium: RemoteSites, interrupt: threading.Event, tell: Callable[[str], None]) -> None:
        super().__init__(0)
        self.peers: list[Peer] = []
        self.missed: dict[str, dict[str, dict[str, list[int]]]] = {}
        self.unscored: list[str] = []
        self._lines, self._minimum, self._timeout = consortium.lines, consortium.minimum, consortium.timeout
        self._longest = 0.0  # the most seconds that any request has been given
        self._interrupt = interrupt
        self._tell = tell
        self._counting = threading.Lock()
        self._blank: MetricState | None = None

    def gather(self, begin: messages.Begin, members: Mapping[str, Told] | None) -> None:
        """Settle who takes part: the ``members`` of a resumed run, or else those who answer now."""
        names = self._lines.sites if members is None else [*members]
        self.peers = [
            Peer(name, partial(self._call, name), (members or {}).get(name), self._timeout / 4) for name in names
        ]
        for peer in self.peers:
            for request in (messages.Hello(messages.PROTOCOL), begin, messages.Describe(begin.seed)):
                peer.post(request)
        if away := [name for name in names if not self._lines.is_open(name)]:
            self._tell(f"Waiting for {', '.join(away)} to join.")
        self._minimum = min(self._minimum, len(names))
        replies, faults = self._collect(self._timeout, self._minimum, self.peers, starting=True)
        if members is None:
            if faults:  # nothing is lost yet, and without this site the run would be another one
                raise _cannot_start(faults)
            self.peers = [*filter(replies.__contains__, self.peers)]
            for peer in self.peers:
                peer.description = replies[peer]
        self.sites = self.members = len(self.peers)

    def exchange(self, requests: messages.Request | Sequence[messages.Request]) -> list[Any]:
        each = list(requests) if isinstance(requests, Sequence) else [requests] * self.sites
        first, seconds, minimum = each[0], self._timeout, self._minimum
        awaited = [peer for peer in self.peers if not peer.absence]
        is_scoring = isinstance(first, messages.Score) or (isinstance(first, messages.Sum) and first.kind == "Score")
        match first:
            case messages.Describe():
                return [peer.description for peer in self.peers]
            case messages.Survey() | messages.Sum(kind="Describe" | "Survey"):
                # What is agreed without a site might be more than it can compute.
                seconds, minimum = _PATIENCE * seconds, self.sites
            case messages.Agree():
                self._blank = scorer_of(first.target, first.metric).blank
            case messages.SearchAlone() | messages.Refit():
                seconds = _PATIENCE * seconds if first.seconds is None else seconds + first.seconds
            case _ if is_scoring and len(awaited) < self.sites and not self._interrupt.is_set():
                away = ", ".join(peer.name for peer in self.peers if peer.absence)
                self._tell(f"Waiting up to {seconds:g} s for {away}, which must be here at the end to get a model.")
                awaited = self.peers
            case messages.Finish():
                minimum = 0
                awaited = [x for x in self.peers if x.name not in self.unscored or self._lines.is_open(x.name)]
        self._longest = max(self._longest, seconds)
        for peer, request in zip(self.peers, each, strict=True):
            peer.post(request)
        answers, _ = self._collect(seconds, minimum, awaited)
        replies = [answers.get(peer) or empty_reply(x, self._blank) for peer, x in zip(self.peers, each, strict=True)]
        match first:
            case messages.Train():
                return self._screened(first, replies)
            case messages.TrainMany():
                jobs = [self._screened(job, [x.rounds[k] for x in replies]) for k, job in enumerate(first.rounds)]
                return [*map(messages.TrainedMany, zip(*jobs, strict=True))]
        if is_scoring:
            self.unscored = [peer.name for peer in self.peers if peer not in self._of_use(answers)]
        return replies

    def _of_use(self, peers: Collection[Peer]) -> set[Peer]:
        """Return those of some sites whose whole group is among them."""
        if self.groups is None:
            return set(peers)
        groups = ([self.peers[k] for k in group] for group in self.groups)
        return {peer for group in groups if all(x in peers for x in group) for peer in group}

    def _call(self, site: str, request: bytes) -> bytes:
        reply = self._lines.call(site, request, max(self._longest, _PATIENCE * self._timeout))
        with self._counting:
            self.traffic["to_sites"] += len(request)
            self.traffic["from_sites"] += len(reply)
        return reply

    def _collect(
        self, seconds: float, minimum: int, awaited: Sequence[Peer], starting: bool = False
    ) -> tuple[dict[Peer, Any], dict[Peer, str]]:
        """Ask every site that can be reached. Return the good replies, and what was wrong with the bad ones.

        Args:
            awaited: Sites that get the whole time even while their line is down, as when a job is submitted again.
        """
        asked: dict[Peer, Future[Any]] = {}
        replies: dict[Peer, Any] = {}
        faults: dict[Peer, str] = {}
        began, short = time.monotonic(), starting
        deadline, give_up = began + seconds, math.inf if starting else began + max(seconds, _PATIENCE * self._timeout)
        while True:
            for peer in self.peers:
                if peer in asked and asked[peer].done():
                    try:
                        replies[peer] = asked.pop(peer).result()
                    except BadReply as fault:
                        faults[peer] = str(fault)
                    except OSError:
                        time.sleep(_TICK)  # and ask again: a site answers a repeated request from memory
                unasked = not (peer.busy or peer in asked or peer in replies or peer in faults)
                if unasked and self._lines.is_open(peer.name):
                    asked[peer] = peer.ask(self._blank)
            now, stopping = time.monotonic(), self._interrupt.is_set()
            if len(self._of_use(replies)) >= minimum:
                if short:  # those who are a moment behind the last one needed should not lose the round
                    deadline, short = now + self._timeout, False
                pending = asked or (not stopping and any(x not in replies and x not in faults for x in awaited))
                if not pending or now > deadline:
                    break
            elif stopping and len(self._of_use({*replies, *asked})) < minimum:
                raise KeyboardInterrupt
            elif len(self._of_use({*self.peers} - {*faults})) < minimum or now > give_up:
                self._lines.check()
                if starting:
                    raise _cannot_start(faults)
                causes = {peer: faults.get(peer, self._silence(peer)) for peer in self.peers if peer not in replies}
                if self.groups is not None:
                    raise InputError(
                        f"a sum needs every site of its group, and these cannot go on: {_named(causes)}.\n"
                        "Bring them back or raise --site-timeout, and repeat the command with --resume."
                    )
                raise InputError(
                    f"fewer than {minimum} of the {len(self.peers)} sites can go on: {_named(causes)}.\n"
                    "Bring them back, lower --min-sites or raise --site-timeout, and repeat the command with --resume."
                )
            elif now > deadline and not short:
                short = True
                self._tell(self._waiting(replies, minimum))
            elif starting and now > deadline:
                self._lines.check()
            if asked:
                wait(asked.values(), _TICK)
            else:
                time.sleep(_TICK)
        for peer in self.peers:
            absence = None if peer in replies else faults.get(peer, self._silence(peer))
            if absence != peer.absence:
                self._tell(f"{peer.name} is left out: {absence}." if absence else f"{peer.name} is back.")
            peer.absence = absence
        return replies, faults

    def _waiting(self, replies: Collection[Peer], minimum: int) -> str:
        if self.groups is None:
            return f"Only {len(replies)} of the {minimum} sites needed have answered. Waiting."
        away = ", ".join(peer.name for peer in self.peers if peer not in replies)
        return f"Waiting for {away}, as a sum needs every site of its group."

    def _silence(self, peer: Peer) -> str:
        return "it did not answer in time" if self._lines.is_open(peer.name) else "it was not connected"

    def rounds_missed(self, site: str) -> int:
        return sum(len(rounds) for sites in self.missed.values() for rounds in sites.get(site, {}).values())

    def _screened(self, job: messages.Train, replies: list[Any]) -> list[Any]:
        """Leave out weights that are not finite, and note who missed this round."""
        causes = {k: peer.absence for k, peer in enumerate(self.peers) if peer.absence}
        wild = [k for k, reply in enumerate(replies) if not is_finite(reply.weights)]
        # If too few are left, it is the job that has diverged, and its weights end it as they do in one process.
        if self.sites - len(causes) - len(wild) >= self._minimum:
            causes |= dict.fromkeys(wild, _NOT_FINITE)
        self._note(job, causes)
        return [empty_reply(job, self._blank) if k in causes else reply for k, reply in enumerate(replies)]

    def note_missed(self, job: messages.Train, sites: Sequence[int]) -> None:
        self._note(job, {k: self.peers[k].absence or _GROUP_AWAY for k in sites})

    def _note(self, job: messages.Train, causes: Mapping[int, str]) -> None:
        if job.round == 0:
            self.missed.pop(job.job, None)  # a resumed run repeats an unfinished job
        for k, cause in causes.items():
            by_cause = self.missed.setdefault(job.job, {}).setdefault(self.peers[k].name, {})
            by_cause.setdefault(cause, []).append(job.round)


def _cannot_start(faults: Mapping[Peer, str]) -> InputError:
    return InputError(f"{_named(faults)}.\nMend that or stop the site, and repeat the command.")


def _named(causes: Mapping[Peer, str]) -> str:
    return "; ".join(f"site {peer.name}: {cause}" for peer, cause in causes.items())
