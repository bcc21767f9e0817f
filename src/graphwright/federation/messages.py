"""Everything that passes between a coordinator and a site, and its form as bytes."""

from typing import Annotated, Any, Literal, Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from graphwright.base.records import from_json, record, to_plain
from graphwright.evaluation.result import Gain
from graphwright.nn.architecture import Architecture
from graphwright.relational.encoding import Form
from graphwright.relational.sharing import Digest, HashedAggregate
from graphwright.runtime.packing import pack, unpack
from graphwright.tables.options import TaskName
from graphwright.targets.agreement import PooledRule, Terms
from graphwright.targets.metric_state import MetricState
from graphwright.targets.metrics import MetricName
from graphwright.targets.pooling import LabelSummary
from graphwright.targets.transform import Moments
from graphwright.training.config import TrainConfig

Weights = dict[str, Tensor]
Scores = dict[Literal["validation", "test"], dict[str, float] | None]
PartName = Literal["train", "validation", "test"]
Statistic = Literal["size", "names", "numbers", "columns", "features", "covariance", "gradient"]

PROTOCOL = 4  # raise it when a message changes its fields or its meaning
MOST_CELLS, LONGEST_NAME = 2**20, 2**14  # of a table of named numbers


@record
class PrivacyBudget:
    """The (ε, δ) of differential privacy."""

    epsilon: Annotated[float, Field(ge=0.01, le=1000)]
    delta: Annotated[float, Field(ge=1e-15, le=0.01)]


@record
class Hello:
    """The first request across machines, and its answer. Every protocol must keep its form."""

    protocol: int


@record
class Begin:
    """Has a site on another machine split its labels for a run. The answer is `Done`."""

    run: str  # stays the same when the run is resumed
    seed: int
    split: str | None
    task: TaskName | None = None  # for which the site reads its labels anew
    secure: bool = False  # whether the site sends only its part in sums
    privacy: PrivacyBudget | None = None  # if those have noise too


@record
class Describe:
    """Asks for a `Description` or, under secure aggregation, for an `Outline`."""

    seed: int
    without: tuple[str, ...] = ()  # in a `Sum`, the keys of the columns that too few sites fill


@record
class Description:
    """What a site tells of itself: its sizes, and summaries of its labels and its columns."""

    nodes: int  # or timed examples, here and below
    training_nodes: int
    validation_nodes: int
    classes: dict[str, int]  # the number of training and validation labels of each class, or of each label in the sets
    columns: dict[str, Any]  # names, kinds and numeric moments
    profile: dict[str, float | None]  # size, density, mean shortest path, homophily
    task: TaskName = "classification"
    moments: tuple[Moments, ...] = ()  # of numbers: those for training, and those for validation
    form: Form | None = None
    may_take_times: bool = False  # it has no labels and has timed tables, so it can join sites with timed examples

    @property
    def size(self) -> int:
        """Its weight among the sites, on which no later example may bear."""
        return max(1, self.training_nodes + self.validation_nodes) if self.form == "timed" else self.nodes

    @property
    def column_summaries(self) -> list[dict[str, Any]]:
        """A group of sites that answers as one has a summary for each."""
        return self.columns.get("sites", [self.columns])

    @property
    def labels(self) -> LabelSummary:
        return LabelSummary(self.task, self.training_nodes + self.validation_nodes, self.classes, self.moments)


@record
class Survey:
    """Asks for an `Offer`, if any site has edge columns, linked tables or times."""

    form: Form


@record
class Offer:
    """The aggregates of a site's tables, as hashes of their descriptions."""

    digests: tuple[Digest, ...]  # of all that it can compute
    chosen: tuple[HashedAggregate, ...]  # those that it would take alone, best first


@record
class Agree:
    """Sets the encoding and the target that all sites use. The answer is `Measurements`."""

    encoder: dict[str, Any]
    target: Terms
    metric: MetricName
    form: Form | None = None
    aggregates: tuple[HashedAggregate, ...] = ()  # that the federated networks read


@record
class Measurements:
    """What the search needs to know of a site's encoded graph."""

    edges: int
    stored: float  # values in a row of the features, on average
    length: float  # of a row of a sparse matrix, as a root mean square
    homophily: float  # adjusted, of its training labels
    directed: bool
    weighted: bool
    relations: tuple[str, ...]  # the names of its commonest edge types


@record
class Train:
    """One round of a job, answered by `Trained`. A site keeps its optimiser's state from round to round."""

    job: str
    round: int
    architecture: Architecture
    training: TrainConfig
    weights: Weights
    steps: int
    seed: int
    validate: bool  # whether to score the weights as they arrive
    kind: Literal["network", "gradient", "darts", "fedpub"] = "network"
    every_label: bool = False  # for the refit, after `Score`
    operators: tuple[str, ...] = ()  # for darts, the options of each layer
    starts: bool = False  # a spell, with a new optimiser


@record
class Trained:
    """A site's answer to `Train`."""

    weights: Weights  # or their gradients; empty if the site has no training label, or took no step
    validation: MetricState | None
    losses: Tensor | None = None  # on validation, at each of some temperatures
    too_large: bool = False  # for the site's memory


@record
class TrainMany:
    """A round of each of several jobs in one exchange, answered by `TrainedMany`."""

    rounds: tuple[Train, ...]


@record
class TrainedMany:
    """A site's answers to `TrainMany`, in order."""

    rounds: tuple[Trained, ...]


@record
class Evolve:
    """A round of FLAGNNS, answered by `Evolved`."""

    round: int
    template: Architecture  # what all members of the population have in common
    population: tuple[tuple[str, ...], ...]  # each member's choices
    weights: Weights  # of the whole supernet
    seed: int


@record
class Evolved:
    """A site's answer to `Evolve`."""

    gradients: Weights  # empty if the site has no training label
    scores: tuple[float, ...]  # signed, for each member; empty if the site has no validation label
    favourites: tuple[tuple[str, ...], ...]  # the best of the site's own evolution, best first


@record
class SearchAlone:
    """Has a site run the default search on its own data, and keep the model as ``local``. The answer is `Done`."""

    seed: int
    seconds: float | None
    trials: int | None
    may_cross_validate: bool
    labels: bool  # whether models may take known labels as input


@record
class Part:
    """One network of an ensemble."""

    architecture: Architecture
    weights: Weights
    training: TrainConfig
    name: str = ""
    inverse_temperature: float = 1.0
    weight: float = 1.0
    fallback_weight: float = 0.0  # for nodes with no known label within reach
    personal: bool = False  # whether its classifier has a bias for this site alone


@record
class Weigh:
    """Asks which weights of these networks suit a site's validation labels. The answer is `Weighed`."""

    parts: tuple[Part, ...]
    seed: int


@record
class Weighed:
    """The weights that a site would choose. They are empty where it cannot tell."""

    weights: tuple[float, ...] = ()
    fallback_weights: tuple[float, ...] = ()  # among the networks that read no labels


@record
class Keep:
    """Has a site keep an ensemble as it is. The answer is `Done`."""

    name: str
    parts: tuple[Part, ...]


@record
class Adapt:
    """Has a site adapt an ensemble to itself. The answer is `Weighed`, for that ensemble and the site's own model."""

    parts: tuple[Part, ...]
    fine_tune: int  # epochs
    seed: int


@record
class Decide:
    """Has a site choose a kept model's decision rule or intervals. The answer is `Tallies` on validation."""

    name: str  # ``result`` is the adapted ensemble together with the site's own model
    local_weight: float = 0.0  # the pooled one of the sites' own models, in the result
    decision: PooledRule | None = None  # the federation's, for a site with too few validation labels to choose one


@record
class Refit:
    """Gives a site the networks that were trained on every label, and has it refit its own. The answer is `Done`."""

    parts: tuple[Part, ...]
    seconds: float | None
    seed: int


@record
class Score:
    """Asks for `Tallies` on the test nodes. It is sent once, when every choice is final."""

    names: tuple[str, ...]


@record
class Tallies:
    """A site's counts for each of the models that were named."""

    validation: dict[str, MetricState]
    test: dict[str, MetricState]


@record
class Done:
    """The answer to a request that asks for nothing back."""


@record
class Finish:
    """Has a site on another machine save its folder. The answer is `Finished`, or `Done` under secure aggregation."""

    architecture: str  # in words
    baselines: tuple[str, ...]
    refitted: bool
    interrupted: bool
    missed: int = 0  # the rounds without this site


@record
class Finished:
    """A site's last answer: its own sizes and scores."""

    nodes: dict[Literal["all", "train", "validation", "test"], int]
    scores: Scores
    baselines: dict[str, Scores]
    fine_tuned: bool
    local_weight: float | None = None  # of its own model in the result
    gain_from_joining: Gain | None = None


@record
class Outline:
    """All that a site tells of its data in the clear under secure aggregation."""

    task: TaskName
    columns: dict[str, Any]  # names, kinds and widths
    form: Form | None = None
    may_take_times: bool = False


@record
class NewKey:
    """Has a site forget its masks and make a key for new ones. The answer is `SignedKey`."""


@record
class SignedKey:
    """A site's X25519 public key, with its signature of the run's name and of the first three fields."""

    site: str
    key: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    parts: tuple[PartName, ...]  # of the split, in which it has labels
    certificate: str
    signature: Annotated[str, Field(pattern="^([0-9a-f]{2})*$")]


@record
class Group:
    """Gives a site the keys of all the sites that it is summed with. The answer is `Done`."""

    keys: tuple[SignedKey, ...]


@record
class Sum:
    """Asks for a site's part in its group's answer to a request. The answer is `Masked`, or `NoKey`."""

    kind: Annotated[str, Field(pattern="^[A-Za-z]{1,20}$")]  # of the request
    name: str  # of the model that the request is about, if any
    request: Tensor  # as bytes, which are the same for the whole group
    training_nodes: int  # of the group, once they are known
    sites: Annotated[int, Field(ge=1)]  # in the group
    number: int | None = None  # rises with each attempt. None has a restarted site catch up, and answer `Done`
    cells: Annotated[int, Field(ge=0, le=MOST_CELLS)] = 0  # of the table for named numbers
    longest: Annotated[int, Field(ge=0, le=LONGEST_NAME)] = 0  # name in that table, in bytes

    @classmethod
    def of(cls, request: "Request", training_nodes: int, sites: int) -> Self:
        name = getattr(request, "name", "")
        return cls(type(request).__name__, name, as_tensor(encode(request)), training_nodes, sites)


@record
class Masked:
    """A site's part in a sum. On its own it cannot be told from random bytes."""

    words: Tensor
    wide: Tensor


@record
class NoKey:
    """The answer of a site that has no masks, as after a restart."""


@record
class SharedModel:
    """What the coordinator has learned so far under differential privacy: a linear model of a node's own columns."""

    task: TaskName
    encoder: dict[str, Any]
    names: tuple[str, ...] = ()  # of the classes or labels that are common enough to be told
    shares: tuple[float, ...] = ()  # of the nodes that have each
    moments: Moments | None = None  # of labels that are numbers
    features: tuple[int, ...] = ()  # those of the encoder that it reads
    basis: Tensor | None = None  # from those to its inputs
    weights: Tensor | None = None  # from its inputs and a constant to its outputs


@record
class Release:
    """Asks, inside a `Sum`, for a statistic with Gaussian noise. The site charges it to its budget."""

    statistic: Statistic
    multiplier: Annotated[float, Field(ge=0.001, le=1e9)]  # the noise's deviation
    model: SharedModel
    round: int = 0
    delta: Annotated[float, Field(ge=0, lt=1)] = 0.0  # the chance with which the name of one node's label is told


@record
class Conclude:
    """Gives a site the shared model, from which it builds its own once it has left. The answer is `Done`."""

    model: SharedModel
    metric: MetricName | None  # None lets each site choose
    search: SearchAlone  # its seconds are for the refit too
    searches: bool  # whether the site runs that
    refit: bool


@record
class Notice:
    """Tells a site's operator why nothing more is asked. The answer is `Done`."""

    event: Literal["stopped", "left out"]


@record
class Unprepared:
    """The answer of a site that has been restarted, and must be told the run's standing requests again."""


@record
class Failed:
    """The answer of a site that met an error. The error's text may hold ids and paths, so it stays at the site."""

    cause: Literal["input", "changed", "size", "other", "not secure", "no privacy", "budget"]


Request = (
    Hello
    | Begin
    | Describe
    | Survey
    | Agree
    | Train
    | TrainMany
    | Evolve
    | SearchAlone
    | Weigh
    | Keep
    | Adapt
    | Decide
    | Score
    | Refit
    | Finish
    | Notice
    | NewKey
    | Group
    | Sum
    | Release
    | Conclude
)
Reply = (
    Hello
    | Description
    | Offer
    | Measurements
    | Trained
    | TrainedMany
    | Evolved
    | Weighed
    | Tallies
    | Finished
    | Done
    | Unprepared
    | Failed
    | Outline
    | SignedKey
    | Masked
    | NoKey
)
_KINDS = {kind.__name__: kind for kind in (*Request.__args__, *Reply.__args__)}


def as_tensor(content: bytes) -> Tensor:
    return torch.from_numpy(np.frombuffer(bytearray(content), np.uint8))


def encode(message: Request | Reply) -> bytes:
    return pack([type(message).__name__, to_plain(message)])


def decode(content: bytes) -> Any:
    kind, fields = unpack(content)
    return from_json(_KINDS[kind], fields, f"the message {kind}'s")
