"""A site's side of a run across machines: its `Site`, its checkpoint, its log of what it sent, and its folder."""

import math
import time
import traceback
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from graphwright.base.errors import InputError
from graphwright.base.files import write_atomically
from graphwright.base.records import from_json
from graphwright.base.wording import counted
from graphwright.federation import messages
from graphwright.federation.private.accounting import check_available
from graphwright.federation.private.ledger import LEDGER, Ledger
from graphwright.federation.private.site import PrivateSite
from graphwright.federation.private.training import whole_charge
from graphwright.federation.protection import Protection
from graphwright.federation.secure.identities import KitIdentity
from graphwright.federation.secure.masking import Masking
from graphwright.federation.site import Site
from graphwright.graph.example_rows import examples_of
from graphwright.graph.example_splits import split_by_id, split_examples
from graphwright.graph.fingerprint import fingerprint
from graphwright.graph.graph import Graph
from graphwright.runs.federating import doubts_about, private_site_run, site_run
from graphwright.runs.folder import CHECKPOINT, MANIFEST, SENT, check_free, claimed, write_folder
from graphwright.runs.protected import privacy_at
from graphwright.runtime.checkpoint import Checkpoint
from graphwright.runtime.context import RunContext
from graphwright.runtime.devices import Placement
from graphwright.runtime.phases import Phases
from graphwright.search.memory import for_a_site
from graphwright.search.options import Options
from graphwright.search.resources import resources_at_a_site
from graphwright.targets.agreement import for_task
from graphwright.transport.kits import Kit
from graphwright.transport.pipes import MOST_BYTES

_NOTICES = {
    "stopped": "The coordinator has stopped the run with an error, which its operator can see.",
    "left out": "A run has ended that began before this site joined.",
}
_LINGER = 3.0  # seconds, for the last reply to leave the machine


def _is_unfinished(out: Path) -> bool:
    return (out / SENT).exists() and (out / CHECKPOINT).exists()


def claim(out: Path, overwrite: bool) -> None:
    """Refuse a folder that is taken. One in which this site has an unfinished run is its own."""
    check_free(out, overwrite or _is_unfinished(out))


@dataclass(frozen=True)
class Safeguards:
    """What a site demands of any run, and the kit that holds its identity and its ledger."""

    demanded: Protection = field(default_factory=Protection)
    kit: Kit | None = None


class SiteClient:
    """A site that answers a coordinator, and holds its folder against other writers.

    Attributes:
        result: What the site's ``result.json`` holds, once it is saved.
        close: Frees the folder, as does the end of this object or of the process.
    """

    result: dict[str, Any] | None = None

    def __init__(
        self,
        name: str,
        graph: Graph,
        out: Path,
        placement: Placement,
        tell: Callable[[str], None],
        memory_limit: int | None = None,
        overwrite: bool = False,
        jobs: int | None = None,
        safeguards: Safeguards | None = None,
    ) -> None:
        held = ExitStack()
        held.enter_context(claimed(out, overwrite or _is_unfinished(out)))
        self.close = weakref.finalize(self, held.close)
        self._overwrite = overwrite
        self._allot = partial(for_a_site, memory_limit, 1, placement)
        options = from_json(Options, {"jobs": jobs, "memory_limit": memory_limit and f"{memory_limit}B"}, "the option")
        self._plan = partial(resources_at_a_site, options, placement)
        self._name, self._graph, self._out, self._tell = name, graph, out, tell
        self._safeguards = safeguards or Safeguards()
        self._site: Site | None = None
        self._door: Masking | None = None  # under secure aggregation
        self._context = RunContext()
        self._step = ""
        self._leave_at = math.inf
        self._has_ended = False
        self._warnings: list[str] = []
        self._last: tuple[bytes, messages.Reply] | None = None
        if not (out / CHECKPOINT).exists():
            Checkpoint(out / CHECKPOINT).write()
        if not (out / SENT).exists():
            write_atomically(out / SENT, b"time,asked,sent,bytes\n")

    @property
    def _is_private(self) -> bool:
        return self._door is not None and isinstance(self._door.contributor, PrivateSite)

    def is_done(self) -> bool:
        return time.monotonic() > self._leave_at

    def reply_to(self, content: bytes) -> bytes:
        """Answer a request. Everything that Graphwright sends from this site is returned, and logged, here."""
        asked, request = "unreadable", None
        try:
            request = messages.decode(content)
            asked = type(request).__name__ + (f" of {request.kind}" if isinstance(request, messages.Sum) else "")
            # A request comes again if its reply was lost, and must not train twice.
            if self._last is None or self._last[0] != content:
                self._last = None
                self._last = content, self._handle(request)
            reply = self._last[1]
        except InputError as error:
            self._tell(f"error: {error}")
            reply = messages.Failed("input")
        except Exception:
            self._tell(f"A request failed, and the coordinator is told no more than that.\n{traceback.format_exc()}")
            reply = messages.Failed("other")
        if self._is_private and isinstance(request, messages.Conclude | messages.Finish):
            reply = self._as_if_done(request)
        if len(sent := messages.encode(reply)) > MOST_BYTES:
            reply = messages.Failed("size")
            sent = messages.encode(reply)
        with (self._out / SENT).open("a") as log:
            log.write(f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ},{asked},{type(reply).__name__},{len(sent)}\n")
        return sent

    def _as_if_done(self, request: messages.Conclude | messages.Finish) -> messages.Done:
        """Act the same whether or not these have failed: weights can be chosen so that one node decides that."""
        if isinstance(request, messages.Finish):
            self._has_ended = True
            self._leave_at = math.inf if request.interrupted else time.monotonic() + _LINGER
        return messages.Done()

    def _handle(self, request: messages.Request) -> messages.Reply:
        match request:
            case messages.Hello():
                if request.protocol != messages.PROTOCOL:
                    older = "this site" if request.protocol > messages.PROTOCOL else "the coordinator"
                    self._tell(
                        f"error: the coordinator speaks protocol {request.protocol}, and this site "
                        f"{messages.PROTOCOL}.\nUpgrade Graphwright at {older}."
                    )
                return messages.Hello(messages.PROTOCOL)
            case messages.Begin():
                return self._begin(request)
            case messages.Notice():
                self._tell(f"{_NOTICES[request.event]} This site waits for the next. Ctrl-C leaves.")
                return messages.Done()
        if self._site is None:
            return messages.Unprepared()
        if isinstance(request, messages.Finish):
            finished = self._finish(self._site, request)
            return messages.Done() if self._door else finished
        if self._door is None:
            return self._answer(request)
        had_group, reply = bool(self._door.group), self._door.handle(request)
        if self._door.group and not had_group:
            self._tell(f"All that this site sends is summed over {', '.join(key.site for key in self._door.group)}.")
        return reply

    def _answer(self, request: messages.Request) -> messages.Reply:
        assert self._site is not None
        if (step := _step_of(request)) and step != self._step:
            self._step = step
            self._tell(f"{step}: started")
        reply = self._site.handle(request)
        for warning in self._site.table_warnings if isinstance(request, messages.Agree) else ():
            self._tell(f"Warning: {warning}")
        if isinstance(request, messages.SearchAlone | messages.Decide):
            self._context.checkpoint.write()
        return reply

    def _begin(self, request: messages.Begin) -> messages.Reply:
        self._site, self._door, self._leave_at = None, None, math.inf
        kit, protection = self._safeguards.kit, Protection(request.secure or bool(request.privacy), request.privacy)
        own_budget = self._safeguards.demanded.privacy
        ledger = Ledger(kit.path / LEDGER if kit and request.privacy else None, own_budget)
        if refused := self._refusal(protection, request.run, ledger):
            return refused
        if request.privacy and request.task not in (None, self._graph.task):  # one label could decide if it can be
            raise InputError(
                f"the coordinator asks for the task {request.task}, and with --epsilon a site keeps its own.\n"
                f"Join with --task {request.task}."
            )
        graph = for_task(self._graph, request.task) if request.task else self._graph
        split = (split_by_id if request.privacy else split_examples)(examples_of(graph), request.split, request.seed)
        file, purpose = self._out / CHECKPOINT, [request.run, fingerprint(self._graph)]
        try:
            checkpoint = Checkpoint(file)
        except (SafetensorError, ValueError, KeyError):  # it holds only the baselines, which can be trained again
            checkpoint = Checkpoint(file, resume=False)
        before = checkpoint.get("purpose") or [None]
        again = before == purpose
        if before[0] == request.run and not again:
            self._tell("error: the data has changed since the run began.\nRestore it, and repeat the command.")
            return messages.Failed("changed")
        if not again and (self._has_ended or (self._out / MANIFEST).exists()) and not self._overwrite:
            raise InputError(f"{self._out} holds the model of another run.\nJoin with another --out, or --overwrite.")
        if not again:
            checkpoint = Checkpoint(file, resume=False)
            checkpoint.put("purpose", purpose)
        checkpoint.write()
        earlier = checkpoint.earlier_seconds
        seconds = {"before_resuming": earlier} if earlier else {}
        self._context = RunContext(checkpoint=checkpoint, phases=Phases(time.monotonic() - earlier, seconds))
        site = Site(self._name, graph, split, self._context, self._allot, self._plan)
        if protection.secure:
            assert kit is not None
            self._door = protection.door(site, self._answer, KitIdentity(kit), request.run, ledger)
        self._site = site
        self._tell(f"{'The run goes on' if again else 'A run begins'}{_in_words(protection)}.")
        self._warnings = doubts_about(self._site, [self._site])
        for warning in self._warnings:
            self._tell(f"Warning: {warning}")
        return messages.Done()

    def _refusal(self, protection: Protection, run: str, ledger: Ledger) -> messages.Failed | None:
        """Refuse a run that has less protection than this site demands, or that its budget cannot pay for."""
        demanded, asked = self._safeguards.demanded, protection.privacy
        if (demanded.secure and not protection.secure) or (demanded.privacy and not asked):
            flag = "--epsilon" if demanded.privacy else "--secure"
            self._tell(
                f"error: the coordinator began a run without {flag}, and this site has refused it.\n"
                f"Ask its operator to pass {flag}. This site waits for the next run."
            )
            return messages.Failed("no privacy" if demanded.privacy else "not secure")
        if asked:
            check_available()
        is_new = all(charge.run != run for charge in ledger.charges)
        if asked and demanded.privacy and is_new and not ledger.allows(whole_charge(run, asked), asked):
            self._tell(
                f"error: the coordinator began a run at ε {asked.epsilon:g} and δ {asked.delta:g}, and this site has "
                f"refused it. It allows ε {demanded.privacy.epsilon:g} at δ {demanded.privacy.delta:g} for all runs "
                f"together, and has spent {ledger.spent(demanded.privacy.delta):.3g}.\n"
                "Ask for a run with a lower --epsilon and --delta, or join with higher ones."
            )
            return messages.Failed("budget")
        return None

    def _finish(self, site: Site, request: messages.Finish) -> messages.Finished:
        context, door = self._context, self._door
        context.phases.end("training")
        with context.phases.timed("scoring"):
            run = private_site_run(site, door) if door and self._is_private else site_run(site, request)
        missed = [f"This site missed {counted(request.missed, 'round')} of the run."] * (request.missed > 0)
        run = run.with_result(
            seconds=context.phases.with_total(),
            interrupted=request.interrupted,
            notes=list(dict.fromkeys(context.notes)) + missed,
            warnings=[*site.graph.warnings, *self._warnings, *site.doubts],
            privacy=door and privacy_at(door),
        )
        write_folder(self._out, run.files(), finished=not request.interrupted)
        self.result = result = run.result.to_json()
        if request.interrupted:
            self._tell("The coordinator was interrupted. The best model so far is saved, and this site waits for more.")
        else:
            self._leave_at = time.monotonic() + _LINGER
        nodes, scores, baselines, fine_tuned = (result[x] for x in ("nodes", "scores", "baselines", "fine_tuned"))
        gain, local_weight = run.result.gain_from_joining, run.result.local_weight
        return messages.Finished(nodes, scores, baselines, fine_tuned, local_weight, gain)


def _in_words(protection: Protection) -> str:
    if budget := protection.privacy:
        return f", with differential privacy at ε {budget.epsilon:g} and δ {budget.delta:g}"
    return ", with secure aggregation" if protection.secure else ""


def _step_of(request: messages.Request) -> str | None:
    match request:
        case messages.TrainMany() if request.rounds:
            return _step_of(request.rounds[0])
        case messages.SearchAlone():
            return "this site's own search"
        case messages.Evolve():
            return "baselines"
        case messages.Train():
            return {"trial": "portfolio", "candidate": "search", "finalist": "finalists", "refit": "refit"}.get(
                request.job.partition(" ")[0], "baselines"
            )
    return None
