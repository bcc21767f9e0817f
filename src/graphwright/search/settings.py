"""The settings of each method. ``--set``, the estimator and the saved run all derive from these."""

from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field

from graphwright.base.records import record
from graphwright.features.encoding import Encoder
from graphwright.graph.hops import Direction
from graphwright.graph.positions import POSITIONS
from graphwright.nn.architecture import Architecture, HopLimit, Layer, OperatorName, Rate, Scaling, Share, Steps, Width
from graphwright.nn.operators import HETEROPHILIC, HOMOPHILIC
from graphwright.training.config import Count, Decay, LearningRate, TrainConfig

_GROUPS = {"all": [*HOMOPHILIC, *HETEROPHILIC], "homophilic": HOMOPHILIC, "heterophilic": HETEROPHILIC}


def split_commas(value: Any) -> Any:
    """Read ``a,b`` as a list."""
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _expand_groups(value: Any) -> Any:
    names = split_commas(value)
    if not isinstance(names, list | tuple):
        return names
    return list(dict.fromkeys(operator for name in names for operator in _GROUPS.get(name, [name])))


Operators = Annotated[tuple[OperatorName, ...], BeforeValidator(_expand_groups), Field(min_length=1)]
Natural = Annotated[int, Field(ge=0)]
PromptParts = Annotated[
    tuple[Literal["task", "space", "strategy", "history"], ...],
    BeforeValidator(lambda value: split_commas(value or ())),
]
TextModel = Annotated[str, Field(min_length=1)] | None  # a sentence model's name or folder
Switch = bool | Literal["auto"]
Temperature = Annotated[float, Field(ge=0, le=2)]


@record
class NetworkSettings:
    """How the graph is read, and the size and training of the networks until tuning changes them."""

    SPARSE_SCALING: ClassVar[Scaling] = "unit-sum"

    direction: Direction | Literal["auto"] = "undirected"
    scaling: Scaling | Literal["auto"] = "auto"
    width: Width = 32
    dropout: Rate = 0.5
    input_dropout: Rate = 0.0
    learning_rate: LearningRate = 5e-3
    weight_decay: Decay = 3e-4

    def suited_to(self, encoder: Encoder) -> Self:
        """Settle ``scaling=auto``. A sparse matrix, such as word counts, is all that the encoder leaves unscaled."""
        if self.scaling != "auto":
            return self
        return replace(self, scaling=self.SPARSE_SCALING if encoder.matrix and encoder.sparse else "as-given")

    def architecture(self, layers: list[Layer], **rest: Any) -> Architecture:
        shared = {name: getattr(self, name) for name in ("scaling", "width", "dropout", "input_dropout")}
        direction = "undirected" if self.direction == "auto" else self.direction
        return Architecture(tuple(layers), direction=direction, **shared, **rest)


@record
class Settings(NetworkSettings):
    """What the methods share that train networks one after another, and then tune the best."""

    direction: Direction | Literal["auto"] = "auto"  # undirected, until wide tuning changes it
    layers: Annotated[int, Field(ge=1, le=64)] | None = None  # None: the usual depth, until wide tuning changes it
    epochs: Count = 1000
    patience: Count = 100
    trials: Natural = 100
    tuning: Literal["wide", "paper"] = "paper"
    batch: Count | None = None
    text_model: TextModel = None
    positions: Switch = "auto"  # see `search.positions`

    def architecture(self, layers: list[Layer], **rest: Any) -> Architecture:
        return NetworkSettings.architecture(self, layers, positions=POSITIONS * (self.positions is True), **rest)

    @property
    def training(self) -> TrainConfig:
        return TrainConfig(
            self.learning_rate, self.weight_decay, epochs=self.epochs, patience=self.patience, batch=self.batch
        )


@record
class FixedSettings(Settings):
    """The settings of a well-known network, such as ``gcn``."""

    width: Width = 64
    learning_rate: LearningRate = 0.01
    weight_decay: Decay = 5e-4
    trials: Natural = 0
    tuning: Literal["own", "wide", "paper"] = "paper"  # type: ignore[assignment]  # see `Method.choose`


# In these, None stands for the usual value until tuning changes it. See `search.own_settings`.
@record
class SgcSettings(FixedSettings):
    """The settings of ``sgc``."""

    steps: Steps | None = None


@record
class PageRankSettings(FixedSettings):
    """The settings of ``appnp`` and ``gprgnn``."""

    alpha: Share | None = None
    steps: Steps | None = None


@record
class GcniiSettings(FixedSettings):
    """The settings of ``gcnii``."""

    alpha: Share | None = None
    theta: Annotated[float, Field(gt=0, le=1.7)] | None = None  # the paper's λ: layer k has β = log(λ / k + 1)


@record
class FagcnSettings(FixedSettings):
    """The settings of ``fagcn``."""

    epsilon: Share | None = None


@record
class LinearSettings(FixedSettings):
    """The settings of ``linear``: a linear model of a node's features and its aggregates."""

    SPARSE_SCALING: ClassVar[Scaling] = "unit-length"

    layers: None = None
    dropout: Rate = 0.0
    weight_decay: Decay = 5e-5
    labels: bool = True


@record
class TreeSettings:
    """The settings of ``lightgbm``."""

    labels: bool = True
    text_model: TextModel = None
    positions: Switch = "auto"


@record
class AutoSettings:
    """The settings of ``auto``, the default search."""

    trials: Count | None = None  # with this, there is no time limit unless one is given
    ensemble: bool = True  # False keeps the best single network
    labels: bool = True  # lets models take known labels as input
    trees: bool = True
    # What follows the portfolio. Random search replaces that too, and tpe is another name for the surrogate.
    search: Literal["surrogate", "tpe", "random", "none"] = "surrogate"
    supernet: bool = True  # accepted, and without effect
    prune: bool = True
    positions: Switch = "auto"
    text_model: TextModel = None


@record
class SpaceSettings(Settings):
    """The search space of Auto-HeG and of the controllers."""

    operators: Operators = tuple(_GROUPS["all"])
    layers: Annotated[int, Field(ge=1, le=8)] | None = None
    hops: Annotated[int, Field(ge=1, le=8)] = 3  # layer k reads hop set min(k, hops)
    hop_limit: HopLimit = 32

    @property
    def searched_layers(self) -> int:
        return self.layers or 3

    def template(self) -> Architecture:
        """Return an architecture of the space, for a search to fill in."""
        layers = [Layer(self.operators[0], hop=min(k, self.hops)) for k in range(1, self.searched_layers + 1)]
        return self.architecture(layers, hop_limit=self.hop_limit)


@record
class AutoHegSettings(SpaceSettings):
    """The settings of ``autoheg``, ``sane`` and ``sane-hete``."""

    gumbel: bool = True
    shrink_rounds: Natural = 3
    shrink_epochs: Count = 200
    drop: Natural = 3
    final_epochs: Count = 1000
    selection: Literal["heterophily", "argmax", "validation-loss"] = "heterophily"
    searches: Count = 1
    recheck: Natural = 3  # seeds for comparing the selected network with simpler ones; 0 is the paper's way


@record
class ControllerSettings(SpaceSettings):
    """The settings of the methods in which a controller proposes each candidate."""

    operators: Operators = tuple(HOMOPHILIC)
    hops: Annotated[int, Field(ge=1, le=8)] = 1
    macro: bool = True  # whether skips and the join are searched too
    iterations: Count = 15
    candidates: Count = 10
    proposals: Count = 1  # that a controller makes for each candidate; among several, the surrogate chooses
    candidate_epochs: Count = 200
    prompt: PromptParts = ("task", "space", "strategy", "history")
    temperature: Temperature = 0.5
