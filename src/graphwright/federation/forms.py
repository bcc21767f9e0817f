"""Sites with edge columns, linked tables or times: what they agree on, and what can then be searched."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from graphwright.base.errors import InputError
from graphwright.base.records import record
from graphwright.federation.channel import Channel
from graphwright.federation.messages import Description, Offer, Outline, Survey
from graphwright.federation.settings import FederationSettings
from graphwright.nn.architecture import Architecture, Layer
from graphwright.nn.suiting import LinkedWidths
from graphwright.relational.encoding import Form
from graphwright.relational.sharing import HashedAggregate, in_common

_NEED_EDGES = ("darts", "fedpub", "flagnns", "fedsage")


def common_form(sites: Sequence[Description | Outline]) -> Form | None:
    """Return the form in which the federated networks read every site. Messages count the sites from 1."""

    def first(forms: Sequence[Form | None]) -> int | None:
        return next((k for k, site in enumerate(sites, 1) if site.form in forms), None)

    if timed := first(["timed"]):
        for number, site in enumerate(sites, 1):
            if site.form != "timed" and not site.may_take_times:
                raise InputError(
                    f"the examples of site {timed} have times, and those of site {number} have none.\n"
                    "Pass --time at every site and give all labels a time, or do neither at any."
                )
        return "timed"
    if (tables := first(["tables"])) and (other := first(["edges", None])):
        raise InputError(
            f"site {tables} has linked tables, and site {other} has nodes and edges.\nGive all sites the same tables."
        )
    return next((site.form for site in sites if site.form), None)


def shared_aggregates(channel: Channel, sites: Sequence[Description], form: Form | None) -> tuple[HashedAggregate, ...]:
    """Ask what each site can compute. The choices of those with the most labels come first."""
    if form is None:
        return ()
    offers: list[Offer] = channel.exchange(Survey(form))
    order = sorted(range(len(sites)), key=lambda k: -sites[k].training_nodes)
    return in_common([offers[k].chosen for k in order], [offer.digests for offer in offers])


@record
class SettingsWithTables(FederationSettings):
    """Settings under which the fixed networks and PFGNAS's read so many aggregates."""

    tables: int = 0

    def architecture(self, layers: list[Layer], **rest: Any) -> Architecture:
        return FederationSettings.architecture(self, layers, tables=self.tables, **rest)


def suited_to_tables(settings: FederationSettings, linked: LinkedWidths) -> FederationSettings:
    """Return the settings with the shared aggregates and, where examples have no edges, with nothing that needs any."""
    if linked.is_typed:
        baselines = tuple(name for name in settings.baselines if name not in _NEED_EDGES)
        # The portfolio is then the only search.
        settings = replace(settings, baselines=baselines, networks=("mlp",), iterations=0, warm_start=True)
    return SettingsWithTables(**asdict(settings), tables=linked.tables) if linked.tables else settings


def notes_on_tables(asked: FederationSettings, form: Form | None, n_shared: int) -> list[str]:
    """Return sentences on what the federated networks lack, and on what was asked for and cannot run."""
    notes = []
    if form and not n_shared:
        notes.append(
            "The sites' tables have no aggregate in common, so the federated networks read none. "
            "Give tables, keys and columns the same names at all sites."
        )
    left_out = ["PFGNAS"] * bool(asked.iterations) + [name for name in asked.baselines if name in _NEED_EDGES]
    if form in ("tables", "timed") and left_out:
        what = "Timed examples" if form == "timed" else "The rows of linked tables"
        notes.append(f"{what} have no edges among them, so what needs a graph did not run: {', '.join(left_out)}.")
    return notes
