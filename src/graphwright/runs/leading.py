"""The coordinator's side of a run across machines. It ends with scores and history, and no model."""

import secrets
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from graphwright.base.errors import InputError
from graphwright.base.records import from_json, to_json
from graphwright.base.wording import counted
from graphwright.evaluation.result import Attendance, MissedRounds, SiteSummary
from graphwright.federation.messages import Begin, Description, Finished, Notice
from graphwright.federation.remote import RemoteChannel, RemoteSites
from graphwright.federation.settings import FederationSettings
from graphwright.relational.sharing import HashedAggregate
from graphwright.runs.federating import NO_TRAINING, FederatedRun, agree, finish_for, result_of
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
) -> FederatedRun:
    """``check_task`` may refuse what the sites' labels turn out to be."""

    def work(context: RunContext) -> FederatedRun:
        with consortium.lines.held():
            try:
                return search(context)
            except InputError:
                context.checkpoint.write()
                consortium.notify(consortium.lines.sites, Notice("stopped"))
                raise

    def search(context: RunContext) -> FederatedRun:
        checkpoint, channel = context.checkpoint, RemoteChannel(consortium, context.deadline.interrupt, session.tell)
        saved = checkpoint.get("consortium") or {"run": secrets.token_hex(16), "members": None}
        known = saved["members"] and from_json(dict[str, Description], saved["members"], "the checkpoint's")
        began = time.monotonic()
        with context.phases.timed("waiting"):
            channel.gather(Begin(saved["run"], options.seed, split, consortium.task), known)
        waited = time.monotonic() - began  # the time limit is for the search, not for operators to arrive
        context = replace(context, deadline=context.deadline.postponed(waited))

        names = [peer.name for peer in channel.peers]
        shared = from_json(tuple[HashedAggregate, ...], saved.get("aggregates", ()), "the checkpoint's")
        coordinator = agree(channel, names, settings, asker, options, session, shared if known else None)
        check_task(coordinator.scorer.target.task)
        members = dict(zip(names, coordinator.sites, strict=True))
        saved = saved | {"members": {name: to_json(site) for name, site in members.items()}}
        checkpoint.put("consortium", saved | {"aggregates": [*map(to_json, coordinator.aggregates)]})
        channel.missed = checkpoint.remember("missed", dict)
        checkpoint.write()
        warnings = [f"Site {name}: {NO_TRAINING}" for name, site in members.items() if not site.training_nodes]
        warnings += [f"Site {name} did not join." for name in consortium.lines.sites if name not in members]
        for warning in warnings:
            session.tell(f"Warning: {warning}")
        context.phases.end("agreement")

        conclusion = coordinator.run(context, split is None)
        checkpoint.write()
        finishes = [
            replace(finish_for(conclusion, k, context.deadline.interrupted), missed=channel.rounds_missed(name))
            for k, name in enumerate(names)
        ]
        consortium.notify([name for name in consortium.lines.sites if name not in members], Notice("left out"))
        ends: dict[str, Finished | None] = dict(zip(names, channel.exchange(finishes), strict=True))
        sites = {
            name: SiteSummary(finish.architecture, **to_json(ends[name] or _blank(members[name])))
            for name, finish in zip(names, finishes, strict=True)
        }
        attendance = _attendance(consortium, channel, [name for name in names if not ends[name]])
        context.notes.extend(_notes(attendance))
        result = replace(result_of(coordinator, conclusion, sites, warnings), consortium=attendance)
        return FederatedRun(result, conclusion.record, {})

    return session.run(options, request, work, FederatedRun.load)


def _blank(site: Description) -> Finished:
    nodes: Any = {"all": site.nodes, "train": site.training_nodes, "validation": site.validation_nodes, "test": 0}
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
