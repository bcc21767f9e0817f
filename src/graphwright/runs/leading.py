"""The coordinator's side of a run across machines. It ends with scores and history, and no model."""

import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from graphwright.base.errors import InputError
from graphwright.base.records import from_json, to_json
from graphwright.base.wording import counted
from graphwright.evaluation.result import Attendance, MissedRounds, SiteSummary
from graphwright.federation.messages import Begin, Description, Finish, Finished, Notice
from graphwright.federation.peer import Peer, Told
from graphwright.federation.private.coordinator import conduct
from graphwright.federation.protection import Protection
from graphwright.federation.remote import RemoteChannel, RemoteSites
from graphwright.federation.secure.groups import check_size
from graphwright.federation.settings import FederationSettings
from graphwright.relational.sharing import HashedAggregate
from graphwright.runs.federating import NO_TRAINING, FederatedRun, agree, agree_privately, finish_for, result_of
from graphwright.runs.protected import NO_SEARCH, by_site, privacy_of, private_result
from graphwright.runs.session import Session
from graphwright.runtime.context import RunContext
from graphwright.search.asking import Asker
from graphwright.search.options import Options
from graphwright.tables.options import TaskName


def lead(
    consortium: RemoteSites,
    split: str | None,
    settings: FederationSettings,
    asker: Asker,
    options: Options,
    session: Session,
    request: Mapping[str, Any],
    check_task: Callable[[TaskName], None],
    protection: Protection,
) -> FederatedRun:
    """``check_task`` may refuse what the sites' labels turn out to be."""
    if protection.secure:
        check_size(len(consortium.lines.sites))
        consortium = consortium.for_sums()

    def work(context: RunContext) -> FederatedRun:
        with consortium.lines.held():
            try:
                return attend(context)
            except InputError:
                context.checkpoint.write()
                consortium.notify(consortium.lines.sites, Notice("stopped"))
                raise

    def attend(context: RunContext) -> FederatedRun:
        checkpoint, channel = context.checkpoint, RemoteChannel(consortium, context.deadline.interrupt, session.tell)
        saved = checkpoint.get("consortium") or {"run": secrets.token_hex(16), "members": None}
        known = saved["members"] and from_json(dict[str, Told], saved["members"], "the checkpoint's")
        begin = Begin(saved["run"], options.seed, split, consortium.task, protection.secure, protection.privacy)
        began = time.monotonic()
        with context.phases.timed("waiting"):
            channel.gather(begin, known)
        waited = time.monotonic() - began  # the time limit is for the search, not for operators to arrive
        context = replace(context, deadline=context.deadline.postponed(waited))

        members = {peer.name: peer.description for peer in channel.peers if peer.description}
        unlabelled = [name for name, x in members.items() if isinstance(x, Description) and not x.training_nodes]
        warnings = [f"Site {name}: {NO_TRAINING}" for name in unlabelled]
        warnings += [f"Site {name} did not join." for name in consortium.lines.sites if name not in members]

        def agreed(task: TaskName, aggregates: Sequence[HashedAggregate] = ()) -> None:
            check_task(task)
            told = {name: to_json(site) for name, site in members.items()}
            checkpoint.put("consortium", saved | {"members": told, "aggregates": [*map(to_json, aggregates)]})
            channel.missed = checkpoint.remember("missed", dict)
            checkpoint.write()
            for warning in warnings:
                session.tell(f"Warning: {warning}")
            context.phases.end("agreement")

        names, refit = [*members], split is None
        if protection.privacy:
            summing, training = agree_privately(channel, names, settings, options, session, protection)
            agreed(training.model.task)
            conduct(summing, training, settings, options, refit, context)
            finishes = [Finish("", (), refit, context.deadline.interrupted)] * len(names)
            sites, attendance = _finish(consortium, channel, finishes, context)
            result, record = (
                replace(private_result(training, channel, sites, options.metric), refitted=refit),
                NO_SEARCH,
            )
        else:
            shared = from_json(tuple[HashedAggregate, ...], saved.get("aggregates", ()), "the checkpoint's")
            coordinator = agree(
                channel, names, settings, asker, options, session, protection, shared if known else None
            )
            agreed(coordinator.scorer.target.task, coordinator.aggregates)
            conclusion = by_site(coordinator.run(context, refit), channel.groups)
            finishes = [finish_for(conclusion, k, context.deadline.interrupted) for k in range(len(names))]
            sites, attendance = _finish(consortium, channel, finishes, context)
            result, record = result_of(coordinator, conclusion, sites, []), conclusion.record
        privacy = privacy_of(channel, names, protection)
        return FederatedRun(replace(result, warnings=warnings, consortium=attendance, privacy=privacy), record, {})

    return session.run(options, request, work, FederatedRun.load)


def _finish(
    consortium: RemoteSites, channel: RemoteChannel, finishes: Sequence[Finish], context: RunContext
) -> tuple[dict[str, SiteSummary], Attendance]:
    """Have the sites save their folders, and return what is known of each."""
    context.checkpoint.write()
    peers = channel.peers
    consortium.notify([x for x in consortium.lines.sites if all(peer.name != x for peer in peers)], Notice("left out"))
    pairs = list(zip(peers, finishes, strict=True))
    ends = channel.exchange([replace(finish, missed=channel.rounds_missed(peer.name)) for peer, finish in pairs])
    sites = {
        peer.name: SiteSummary(finish.architecture, **to_json(end if isinstance(end, Finished) else _blank(peer)))
        for (peer, finish), end in zip(pairs, ends, strict=True)
    }
    attendance = _attendance(consortium, channel, [peer.name for peer, end in zip(peers, ends, strict=True) if not end])
    context.notes.extend(_notes(attendance))
    return sites, attendance


def _blank(peer: Peer) -> Finished:
    """Return what stands for a site that was away, or that tells nothing of itself."""
    site, nodes = peer.description, dict[Any, int]()
    if isinstance(site, Description):
        nodes = {"all": site.nodes, "train": site.training_nodes, "validation": site.validation_nodes, "test": 0}
    return Finished(nodes, {"validation": None, "test": None}, {}, False)


def _attendance(consortium: RemoteSites, channel: RemoteChannel, without_model: list[str]) -> Attendance:
    missed = [
        MissedRounds(site, job, rounds, cause)
        for job, sites in channel.missed.items()
        for site, causes in sites.items()
        for cause, rounds in causes.items()
    ]
    absent = [name for name in consortium.lines.sites if all(peer.name != name for peer in channel.peers)]
    return Attendance(consortium.minimum, consortium.timeout, absent, missed, channel.unscored, without_model)


def _notes(attendance: Attendance) -> list[str]:
    notes = []
    for site in dict.fromkeys(entry.site for entry in attendance.missed):
        own = [entry for entry in attendance.missed if entry.site == site]
        rounds, jobs = sum(len(entry.rounds) for entry in own), len({entry.job for entry in own})
        notes.append(
            f"Site {site} missed {counted(rounds, 'round')} of {counted(jobs, 'job')}. result.json lists them."
        )
    notes += [f"The pooled scores lack site {site}, which was away." for site in attendance.not_in_pooled_scores]
    return notes + [f"Site {site} did not confirm that it has a model." for site in attendance.without_model]
