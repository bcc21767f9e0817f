"""What ``result.json`` holds. docs/run-folder.md and docs/federation.md say what each key means."""

from dataclasses import KW_ONLY, field, fields
from typing import Any, ClassVar, Literal, Self

from graphwright.base import records
from graphwright.base.records import record
from graphwright.evaluation.shift import Profile
from graphwright.tables.options import TaskName
from graphwright.targets.class_details import ClassScores, TopRanked
from graphwright.targets.label_details import LabelScores
from graphwright.targets.metrics import MetricName

ScoresByPart = dict[str, dict[str, float] | None]  # each metric on the validation nodes, and on the test nodes


@record
class ScoredPart:
    """The part of the split whose score is reported, and that score's 95% interval."""

    on: str
    interval: list[float] | None


@record
class ClassDetails(ScoredPart):
    """The same, with how each class fares."""

    majority_accuracy: float | None
    per_class: list[ClassScores]
    top_ranked: list[TopRanked]


@record
class LabelDetails(ScoredPart):
    """The same, with how each label of a set fares."""

    per_label: list[LabelScores]


@record
class NumberDetails(ScoredPart):
    """The same, with the share of the labels that lie in their 90% intervals, and the intervals' mean width."""

    coverage: float
    width: float


Details = ClassDetails | LabelDetails | NumberDetails


@record
class Gain:
    """One model's score less another's on the same nodes. It is a tie if the 95% interval holds 0."""

    difference: float
    interval: list[float]
    verdict: Literal["better", "tie", "worse"]


@record
class MemberWeight:
    """A trial's part in the model."""

    trial: int
    architecture: str
    weight: float


@record
class Privacy:
    """The sites that were summed together under secure aggregation, and any budget of differential privacy."""

    groups: list[list[str]]
    epsilon: float | None = None
    delta: float | None = None
    spent: float | None = None  # a site's ε in this run
    spent_in_all_runs: float | None = None  # that its ledger holds


@record
class RunResult:
    """What every run reports. The keywords are known only when it ends."""

    _ONLY_IF_SET: ClassVar[tuple[str, ...]] = ()

    method: str
    metric: MetricName
    scores: ScoresByPart
    _: KW_ONLY
    task: TaskName = "classification"
    positive_class: str | None = None
    baselines: dict[str, ScoresByPart] = field(default_factory=dict)
    refitted: bool = False
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    time_limit: float | None = None
    interrupted: bool = False
    request: dict[str, Any] | None = None
    privacy: Privacy | None = None

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        """Read a saved result, which may have keys of the user's own."""
        names = {x.name for x in fields(cls)}
        return records.from_json(cls, {key: content[key] for key in names & content.keys()}, "the saved result's")

    def to_json(self) -> dict[str, Any]:
        """Return JSON values, without the keys that this kind of run does not have."""
        absent = [name for name in ("request", "privacy", *self._ONLY_IF_SET) if getattr(self, name) is None]
        return {key: value for key, value in records.to_json(self).items() if key not in absent}


@record
class Result(RunResult):
    """The result of one model: that of `fit`, or that of a site."""

    _ONLY_IF_SET = (
        "site",
        "fine_tuned",
        "local_weight",
        "gain_from_joining",
        "members",
        "trials",
        "folds",
        "periods",
        "profile",
    )

    nodes: dict[str, int]
    threshold: float | None
    details: Details | None
    architecture: str
    gain_from_graph: Gain | None = None
    members: list[MemberWeight] | None = None
    trials: int | None = None
    folds: int | None = None
    periods: dict[str, list[str]] | None = None  # the first and the last time of each part, if examples are timed
    profile: Profile | None = None  # with which later graphs are compared
    site: str | None = None
    fine_tuned: bool | None = None
    local_weight: float | None = None  # of a site's own model in the result
    gain_from_joining: Gain | None = None  # against that model alone
    loading_notes: list[str] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        content = RunResult.to_json(self)
        if "without_graph" not in self.baselines:
            del content["gain_from_graph"]
        return content


@record
class SiteSummary:
    """What a federation's result holds of one site."""

    architecture: str
    nodes: dict[str, int]
    scores: ScoresByPart
    baselines: dict[str, ScoresByPart]
    fine_tuned: bool
    local_weight: float | None = None
    gain_from_joining: Gain | None = None
    classes: dict[str, int] = field(default_factory=dict)


@record
class MissedRounds:
    """The rounds of one job that a site missed for one cause."""

    site: str
    job: str
    rounds: list[int]
    cause: str


@record
class Attendance:
    """Which sites of a consortium took part in what."""

    min_sites: int
    site_timeout: float
    did_not_join: list[str]
    missed: list[MissedRounds]
    not_in_pooled_scores: list[str]
    without_model: list[str]


@record
class FederatedResult(RunResult):
    """The result of a whole federation."""

    _ONLY_IF_SET = ("consortium", "accuracy_interval")

    controller: str
    optimiser_at: str
    chosen: list[dict[str, Any]]  # as in search.json's finalists
    candidates: int
    origins: dict[str, int]
    sites: dict[str, SiteSummary]
    bytes: dict[str, int]
    tokens: dict[str, int]
    details: ScoredPart | None = None
    consortium: Attendance | None = None
    accuracy_interval: list[float] | None = None  # some stored runs have this in place of the details
