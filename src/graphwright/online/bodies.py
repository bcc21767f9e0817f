"""What the server takes and gives, from which its OpenAPI description is made."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, StrictFloat, StrictInt, StrictStr

MOST_IDS, MOST_NEW_NODES = 10_000, 100

Id = StrictStr | StrictInt
Time = Annotated[StrictStr | StrictFloat | None, Field(description="When to predict, for a model with times.")]
Row = dict[str, Any]


class NewNode(BaseModel, extra="forbid"):
    """A node that the graph lacks, written with the names of the graph's own files."""

    id: Id | None = None
    columns: Row | list[float | None] = Field({}, description="By name or, for a matrix of features, as a list.")
    edges: list[Row] = Field([], description="Rows of the edge table. An end that is left out is the new node.")
    rows: dict[str, list[Row]] = Field({}, description="For linked tables, its rows in each table.")


class PredictRequest(BaseModel, extra="forbid"):
    """The answer lists the ids first, and then the new nodes."""

    ids: list[Id] = Field([], max_length=MOST_IDS)
    new_nodes: list[NewNode] = Field([], max_length=MOST_NEW_NODES)
    at: Time = None


class ExplainRequest(BaseModel, extra="forbid"):
    id: Id
    at: Time = None
    outcome: Id | None = Field(None, description="The class or label to explain. By default, the predicted one.")


class Prediction(BaseModel):
    """A class or a list of labels with the probabilities, or a number with its 90% interval."""

    id: str
    time: str | None = None
    prediction: str | list[str] | float
    probabilities: dict[str, float] | None = None
    lower: float | None = None
    upper: float | None = None


class Predictions(BaseModel):
    predictions: list[Prediction]
    warnings: list[str] | None = Field(None, description="Only if a time puts a prediction in doubt.")


class Health(BaseModel):
    status: Literal["ok"]


class Refusal(BaseModel):
    detail: str = Field(description="The cause, and the remedy.")
