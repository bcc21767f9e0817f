"""What a network, a model of boosted trees or a ridge regression is made of, as a frozen value."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field, SerializerFunctionWrapHandler, model_serializer

from graphwright.base.records import record
from graphwright.graph.hops import Direction
from graphwright.graph.positions import POSITIONS
from graphwright.nn.channels import MOST_RELATIONS
from graphwright.nn.geometry.embedding import EMBEDDING_OF, Embedding
from graphwright.nn.operators import CONSTANTS, OPERATORS


def _known_operator(name: str) -> str:
    if name not in OPERATORS:
        raise ValueError(f"the operators are {', '.join(OPERATORS)}")
    return name


OperatorName = Annotated[str, AfterValidator(_known_operator)]
Activation = Literal["linear", "relu", "leaky_relu", "elu", "tanh", "sigmoid"]
Join = Literal["last", "concat", "max", "lstm"]
Scaling = Literal["as-given", "unit-sum", "unit-length"]
Width = Annotated[int, Field(ge=8, le=4096, multiple_of=8)]
Rate = Annotated[float, Field(ge=0, le=0.95)]
HopLimit = Annotated[int, Field(ge=1)] | None
Relations = Annotated[tuple[str, ...], Field(max_length=MOST_RELATIONS)]
Aggregates = Annotated[int, Field(ge=0, le=2)]
Positions = Annotated[int, Field(ge=0, le=POSITIONS)]
Natural = Annotated[int, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Steps = Annotated[int, Field(ge=1, le=64)]


@record
class Layer:
    """One graph layer: an operator on a hop set, and what surrounds it."""

    operator: OperatorName
    hop: Annotated[int, Field(ge=1, le=8)] = 1
    activation: Activation = "elu"
    own_state: bool = True  # adds a linear map of the node's own state (Auto-HeG, Eq. 1)
    self_loops: bool = False
    skip: bool = True  # reaches the join
    residual: bool = False  # adds the layer's input to its output
    norm: Literal["none", "batch", "layer"] = "none"
    # The constants in the operator's equation. None leaves its usual value.
    alpha: Share | None = None
    beta: Share | None = None
    epsilon: Share | None = None
    steps: Steps | None = None

    def __post_init__(self) -> None:
        for name in self.constants:
            if name not in CONSTANTS.get(self.operator, ()):
                takers = [operator for operator, names in CONSTANTS.items() if name in names]
                raise ValueError(f"the operator {self.operator} has no {name}, which is for {', '.join(takers)}")

    @property
    def constants(self) -> dict[str, float]:
        values = {"alpha": self.alpha, "beta": self.beta, "epsilon": self.epsilon, "steps": self.steps}
        return {name: value for name, value in values.items() if value is not None}

    @model_serializer(mode="wrap")
    def _without_unset_constants(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A site with an earlier release refuses keys that it does not know."""
        return {name: value for name, value in serialise(self).items() if value is not None}


@record
class Architecture:
    """An input layer, the layers in turn, a join of those that skip to it, and a classifier."""

    layers: Annotated[tuple[Layer, ...], Field(max_length=64)]
    join: Join = "concat"
    width: Width = 32
    input_activation: Activation = "linear"
    output_activation: Activation | None = "elu"  # of a hidden layer after the join; None leaves that layer out
    dropout: Rate = 0.5
    input_dropout: Rate = 0.0
    attention_dropout: Rate = 0.5
    scaling: Scaling = "as-given"  # of each node's features
    direction: Direction = "undirected"
    hop_limit: HopLimit = 32
    weighted: bool = False  # reads the edges' weights
    relations: Relations = ()  # the edge types that it tells apart
    degrees: bool = False  # reads them as features
    # Known labels: a summary of those nearby joins after the layers, or those of unscored nodes enter before them.
    labels: Literal["none", "summary", "masked"] = "none"
    aggregates: Aggregates = 0  # steps of the neighbours' mean features, in place of layers
    positions: Positions = 0  # the eigenvectors of the graph that it reads as features
    edge_features: Annotated[int, Field(ge=0, le=4096)] = 0  # how many an edge has, for the layers of `gine`
    tables: Natural = 0  # the aggregates of linked tables that it reads
    label_paths: Natural = 0  # by which the summary's labels come along keys, in place of the edges
    context: Natural = (
        0  # the features of the rows of tables, in a typed graph. The aggregates then join after the layers
    )

    def __post_init__(self) -> None:
        if self.layers and not self.layers[-1].skip:
            raise ValueError("the last layer must have skip=true, or nothing would read it")
        if self.layers and self.aggregates:
            raise ValueError("aggregates stand in place of layers, so one of the two must be empty")
        if self.context and self.tables and self.output_activation is None:
            raise ValueError("in a typed graph, the tables' aggregates need a hidden layer to join at")

    @property
    def reads_graph(self) -> bool:
        return (
            bool(self.layers or self.aggregates or self.degrees or self.positions or self.tables)
            or self.labels != "none"
        )

    def __str__(self) -> str:
        if not self.layers:
            is_linear = self.input_activation == "linear" and self.output_activation is None
            return f"{'linear model' if is_linear else 'MLP'}{_extras(self)}"
        steps = [*map(_described, self.layers)]
        path = f"{len(steps)} layers of {steps[0]}" if len(steps) > 3 and len(set(steps)) == 1 else " → ".join(steps)
        joined = [str(number) for number, layer in enumerate(self.layers, 1) if layer.skip]
        if self.join != "last" and len(joined) > 1:
            which = "all" if len(joined) == len(steps) > 3 else f"layers {', '.join(joined)}"
            path += f"; {which} joined by {self.join}"
        return path + _extras(self)


@record
class BoostingConfig:
    """Boosted trees. The fields that it shares with `Architecture` mean the same."""

    layers: ClassVar[tuple[Layer, ...]] = ()

    leaves: Annotated[int, Field(ge=2, le=1024)]
    smallest_leaf: Annotated[int, Field(ge=1)] = 20  # nodes
    column_share: Annotated[float, Field(gt=0, le=1)] = 0.5  # that each tree may cut on
    random_cuts: bool = False
    direction: Direction = "undirected"
    weighted: bool = False
    relations: Relations = ()
    degrees: bool = False
    labels: Literal["none", "summary"] = "none"
    aggregates: Aggregates = 0
    positions: Positions = 0
    tables: Natural = 0
    label_paths: Natural = 0

    @property
    def reads_graph(self) -> bool:
        return bool(self.aggregates or self.degrees or self.positions or self.tables) or self.labels != "none"

    def __str__(self) -> str:
        return f"boosted trees{_extras(self)}"


@record
class RidgeConfig:
    """Kernel ridge regression. The fields that it shares with `Architecture` mean the same.

    The weights are those of a node's own components, its neighbours' mean, and a diffusion over six steps, in the
    distance between two nodes.
    """

    layers: ClassVar[tuple[Layer, ...]] = ()

    components: Annotated[int, Field(ge=1, le=1024)]  # principal components of the features
    own_weight: Annotated[float, Field(gt=0)] = 1.0
    neighbour_weight: Annotated[float, Field(ge=0)] = 0.0
    diffusion_weight: Annotated[float, Field(ge=0)] = 0.0
    gamma: Annotated[float, Field(ge=0.01)] = 1.0  # of the Gaussian kernel
    scaling: Scaling = "as-given"
    direction: Direction = "undirected"
    weighted: bool = False
    relations: Relations = ()
    degrees: bool = False
    labels: Literal["none", "summary"] = "none"
    positions: Positions = 0
    position_weight: Annotated[float, Field(gt=0)] = 1.0
    tables: Natural = 0
    label_paths: Natural = 0

    @property
    def aggregates(self) -> int:
        return int(self.neighbour_weight + self.diffusion_weight > 0)

    @property
    def reads_graph(self) -> bool:
        return bool(self.aggregates or self.degrees or self.positions or self.tables) or self.labels != "none"

    def __str__(self) -> str:
        return f"kernel ridge{_extras(self)}"


ModelConfig = Architecture | BoostingConfig | RidgeConfig


def needs_known_nodes(config: ModelConfig) -> bool:
    """Say whether a model reads labels or positions, which it has only for the graph that it was trained on."""
    return config.labels != "none" or config.positions > 0


def embeddings_of(*configs: ModelConfig) -> list[Embedding]:
    """Return the embeddings that any layers of Geom-GCN read."""
    operators = {layer.operator for config in configs for layer in config.layers}
    return [embedding for operator, embedding in EMBEDDING_OF.items() if operator in operators]


def _described(layer: Layer) -> str:
    details = [f"{layer.hop} hops"] * (layer.hop > 1)
    details += [f"{name} {value:g}" for name, value in layer.constants.items() if name != "beta"]  # it follows depth
    return layer.operator + (f" ({', '.join(details)})" if details else "")


def _extras(config: ModelConfig) -> str:
    if not config.reads_graph:
        return " without the graph"
    reads_edges = any(layer.operator == "gine" for layer in config.layers)
    extras = {
        "neighbours' means": config.aggregates,
        "table aggregates": config.tables,
        "known labels": config.labels != "none",
        "positions": config.positions,
        "degrees": config.degrees,
        "directions": config.direction == "apart",
        "edge weights": config.weighted,
        "edge types": config.relations,
        "edge columns": reads_edges and isinstance(config, Architecture) and config.edge_features,
    }
    used = [name for name, on in extras.items() if on]
    return f" with {', '.join(used)}" if used else ""
