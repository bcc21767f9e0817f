"""A site's side of a run across machines: its `Site`, its checkpoint, its log of what it sent, and its folder."""

import math
import time
import traceback
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from graphwright.base.errors import InputError
from graphwright.base.files import write_atomically
from graphwright.base.records import from_json, to_plain
from graphwright.base.wording import counted
from graphwright.federation import messages
from graphwright.federation.private.site import PrivateSite
from graphwright.federation.protection import Protection
from graphwright.federation.secure.identities import KitIdentity
from graphwright.federation.secure.masking import Masking
from graphwright.federation.site import Site
from graphwright.graph.example_rows import examples_of
from graphwright.graph.example_splits import split_by_id, split_examples
from graphwright.graph.fingerprint import fingerprint
from graphwright.graph.graph import Graph
from graphwright.runs.federating import NO_MODEL, doubts_about, site_run
from graphwright.runs.folder import CHECKPOINT, MANIFEST, SENT, check_free, claimed, write_folder
from graphwright.runs.protected import PRIVATE_METHOD, privacy_at
from graphwright.runs.safeguards import Safeguards
from graphwright.runtime.checkpoint import Checkpoint
from graphwright.runtime.context import RunContext
from graphwright.runtime.devices import Placement
from graphwright.runtime.phases import Phases
from graphwright.search.memory import for_a_site
from graphwright.search.options import Options
from graphwright.search.resources import resources_at_a_site
from graphwright.targets.agreement import for_task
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
        self._begun: messages.Begin | None = None
        self._ending = self._checkpoint().get("ending")  # of a run with differential privacy, until the model is saved
        self._leave_at = -math.inf if self._ending else math.inf
        self._warnings: list[str] = []
        self._last: tuple[bytes, messages.Reply] | None = None
        if not (out / CHECKPOINT).exists():
            Checkpoint(out / CHECKPOINT).write()
        if not (out / SENT).exists():
            write_atomically(out / SENT, b"time,asked,sent,bytes\n")

    @property
    def _private(self) -> PrivateSite | None:
        return self._door.contributor if self._door and isinstance(self._door.contributor, PrivateSite) else None

    def is_done(self) -> bool:
        return time.monotonic() > self._leave_at

    def reply_to(self, content: bytes) -> bytes:
        """Answer a request. Everything that Graphwright sends from this site is returned, and logged, here."""
        asked = "unreadable"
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
        if len(sent := messages.encode(reply)) > MOST_BYTES:
            reply = messages.Failed("size")
            sent = messages.encode(reply)
        with (self._out / SENT).open("a") as log:
            log.write(f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ},{asked},{type(reply).__name__},{len(sent)}\n")
        return sent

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
        if isinstance(request, messages.Finish) and self._private:
            return self._leave(self._private, request)
        if isinstance(request, messages.Finish):
            finished = self._finish(self._site, request)
            return messages.Done() if self._door else finished
        if self._door is None:
            return self._answer(request)
        had_group, reply = bool(self._door.group), self._door.handle(request)
        if isinstance(request, messages.Conclude):  # from here on, a site that is started again needs no coordinator
            self._context.checkpoint.put("ending", {"begin": to_plain(self._begun), "conclude": to_plain(request)})
            self._context.checkpoint.write()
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
        if self._ending:
            raise InputError("the coordinator began a run as this site was leaving.\nJoin again when it has ended.")
        self._site, self._door, self._leave_at, self._begun = None, None, math.inf, request
        if refusal := self._safeguards.refusal(request):
            self._tell(f"error: {refusal.reason}")
            return refusal.reply
        kit, protection = self._safeguards.kit, Protection(request.secure or bool(request.privacy), request.privacy)
        if request.privacy and request.task not in (None, self._graph.task):  # one label could decide if it can be
            raise InputError(
                f"the coordinator asks for the task {request.task}, and with --epsilon a site keeps its own.\n"
                f"Join with --task {request.task}."
            )
        graph = for_task(self._graph, request.task) if request.task else self._graph
        split = (split_by_id if request.privacy else split_examples)(examples_of(graph), request.split, request.seed)
        file, purpose = self._out / CHECKPOINT, [request.run, fingerprint(self._graph)]
        checkpoint = self._checkpoint()
        before = checkpoint.get("purpose") or [None]
        again = before == purpose
        if before[0] == request.run and not again:
            self._tell("error: the data has changed since the run began.\nRestore it, and repeat the command.")
            return messages.Failed("changed")
        if not again and (self._out / MANIFEST).exists() and not self._overwrite:
            raise InputError(f"{self._out} holds the model of another run.\nJoin with another --out, or --overwrite.")
        if not again:
            checkpoint = Checkpoint(file, resume=False)
            checkpoint.put("purpose", purpose)
        if checkpoint.remember("protection", lambda: protection.request) != protection.request:
            raise InputError("the coordinator went on with a run under other protection.\nTell its operator.")
        checkpoint.write()
        earlier = checkpoint.earlier_seconds
        seconds = {"before_resuming": earlier} if earlier else {}
        self._context = RunContext(checkpoint=checkpoint, phases=Phases(time.monotonic() - earlier, seconds))
        site = Site(self._name, graph, split, self._context, self._allot, self._plan)
        if protection.secure:
            assert kit is not None
            self._door = protection.door(
                site, self._answer, KitIdentity(kit), request.run, self._safeguards.ledger(request)
            )
        self._site = site
        self._tell(f"{'The run goes on' if again else 'A run begins'}{_in_words(protection)}.")
        if not request.privacy:  # under which no more is read than must be
            self._warn(site)
        return messages.Done()

    def _leave(self, private: PrivateSite, request: messages.Finish) -> messages.Done:
        """End the connection, unless the run may still be resumed."""
        checkpoint = self._context.checkpoint
        if request.interrupted or private.last_request is None:
            checkpoint.drop("ending")
            checkpoint.write()
            self._tell("The coordinator was interrupted, and this site waits for more.")
        else:
            self._ending, self._leave_at = checkpoint.get("ending"), time.monotonic() + _LINGER
        return messages.Done()

    def conclude(self) -> None:
        """Build and save the model of a run with differential privacy. The coordinator must be out of hearing."""
        ending, self._ending = self._ending, None
        if ending is None:
            return
        if self._private is None:  # as after a restart
            if self._begin(from_json(messages.Begin, ending["begin"], "the checkpoint's")) != messages.Done():
                raise InputError(f"the run in {self._out} cannot be ended.\nThe error above says why.")
            self._handle(from_json(messages.Conclude, ending["conclude"], "the checkpoint's"))
        assert self._private and self._site
        self._tell("The run has ended, and this site has left it. It now builds its model on its own.")
        if (finish := self._private.conclude()) is None:
            self._context.checkpoint.drop("ending")
            self._context.checkpoint.write()
            raise InputError(f"this site has no model.\n{NO_MODEL}")
        self._warn(self._site)
        self._finish(self._site, finish)

    def _warn(self, site: Site) -> None:
        self._warnings = doubts_about(site, [site])
        for warning in self._warnings:
            self._tell(f"Warning: {warning}")

    def _checkpoint(self) -> Checkpoint:
        try:
            return Checkpoint(self._out / CHECKPOINT)
        except (SafetensorError, ValueError, KeyError):  # it holds only what can be asked for or trained again
            return Checkpoint(self._out / CHECKPOINT, resume=False)

    def _finish(self, site: Site, request: messages.Finish) -> messages.Finished:
        context, door = self._context, self._door
        context.phases.end("training")
        with context.phases.timed("scoring"):
            run = site_run(site, request)
        missed = [f"This site missed {counted(request.missed, 'round')} of the run."] * (request.missed > 0)
        run = run.with_result(
            seconds=context.phases.with_total(),
            interrupted=request.interrupted,
            notes=list(dict.fromkeys(context.notes)) + missed,
            warnings=[*site.graph.warnings, *self._warnings, *site.doubts],
            privacy=door and privacy_at(door),
            method=PRIVATE_METHOD if self._private else run.result.method,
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
