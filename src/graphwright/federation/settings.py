"""The settings of a federated search."""

from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field

from graphwright.base.records import record
from graphwright.nn.architecture import Rate, Scaling, Width
from graphwright.search.fixed import FIXED
from graphwright.search.settings import Natural, NetworkSettings, PromptParts, Temperature, split_commas
from graphwright.training.config import Count, Decay, TrainConfig

Aggregation = Literal["all-sites", "users"]
Baselines = Annotated[
    tuple[Literal["local", "fedavg", "darts", "fedpub", "flagnns", "fedsage"], ...],
    BeforeValidator(lambda value: split_commas(value or ())),
]


@record
class FederationSettings(NetworkSettings):
    """What ``--set`` changes in a federation."""

    SPARSE_SCALING: ClassVar[Scaling] = "unit-length"

    width: Width = 64
    input_dropout: Rate = 0.5
    weight_decay: Decay = 2e-3
    layers: Annotated[int, Field(ge=1, le=8)] = 3
    heterophilic: bool = False  # adds Auto-HeG's heterophilic operators to the space
    shared: bool = False  # one architecture for all sites (PFGNAS-O)
    aggregation: Aggregation = "users"
    optimiser_at: Literal["auto", "sites", "coordinator"] = "auto"  # auto: the coordinator under label skew
    local_steps: Count = 4
    rounds: Count = 100  # at most, for a finalist or a baseline
    patience: Count = 25  # rounds in which neither its pooled validation score nor its loss improves
    candidate_rounds: Count = 10
    trials: Natural | None = None  # of the default search's networks; None: as many as the time allows
    local_trials: Count | None = None  # the same for each site's own search
    labels: bool = True  # lets those two take known labels as input
    iterations: Natural = 15
    candidates: Count = 10
    proposals: Count = 4  # that a controller makes for each candidate; the surrogate chooses among them
    finalists: Count = 3
    warm_start: bool = True  # first tries the default search's networks, and each operator in every layer
    ensemble: bool = True  # False keeps the best single federated network
    fine_tune: Natural = 20  # local epochs at the end, which a site keeps only if they help it
    baselines: Baselines = ("local", "fedavg")
    networks: Annotated[tuple[str, ...], BeforeValidator(split_commas), Field(min_length=1)] = tuple(FIXED)
    group_size: Annotated[int, Field(ge=3)] | None = None  # the fewest sites in a secure sum; None sums all
    beta: Annotated[float, Field(gt=0)] = 10.0  # of the Dirichlet partition: smaller gives more label skew
    prompt: PromptParts = ("task", "space", "strategy", "history")
    temperature: Temperature = 0.5

    def __post_init__(self) -> None:
        if unknown := [name for name in self.networks if name not in FIXED]:
            raise ValueError(f"networks cannot hold {unknown[0]!r}; the fixed networks are {', '.join(FIXED)}")

    @property
    def training(self) -> TrainConfig:
        epochs, patience = self.rounds * self.local_steps, self.patience * self.local_steps
        return TrainConfig(self.learning_rate, self.weight_decay, epochs=epochs, patience=patience)
