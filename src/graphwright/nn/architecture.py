"""What a network is made of, as a frozen value."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from graphwright.data.hops import Direction
from graphwright.nn.operators import OPERATORS
from graphwright.records import record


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


@record
class Layer:
    operator: OperatorName
    hop: Annotated[int, Field(ge=1, le=8)] = 1
    activation: Activation = "elu"
    own_state: bool = True  # adds a linear map of the node's own state (Auto-HeG, Eq. 1)
    self_loops: bool = False
    skip: bool = True  # reaches the join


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

    def __post_init__(self) -> None:
        if self.layers and not self.layers[-1].skip:
            raise ValueError("the last layer must have skip=true, or nothing would read it")

    def __str__(self) -> str:
        if not self.layers:
            return "no graph layers"
        steps = [layer.operator + (f" ({layer.hop} hops)" if layer.hop > 1 else "") for layer in self.layers]
        joined = [str(number) for number, layer in enumerate(self.layers, 1) if layer.skip]
        if self.join == "last" or len(joined) == 1:
            return " → ".join(steps)
        return f"{' → '.join(steps)}; layers {', '.join(joined)} joined by {self.join}"
