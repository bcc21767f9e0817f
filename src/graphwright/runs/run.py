"""The content of a run: a model, its result, and the files around them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, Self

import safetensors.torch

from graphwright.base.errors import InputError
from graphwright.base.records import to_json
from graphwright.evaluation.result import Result
from graphwright.graph.example_rows import ExampleRows
from graphwright.graph.splits import Split
from graphwright.models.ensemble import Model
from graphwright.models.pipeline import Predicted
from graphwright.models.saving import from_parts, to_parts
from graphwright.nn.costs import Shape
from graphwright.nn.inputs import Inputs
from graphwright.report.pages import model_page
from graphwright.runs.folder import MANIFEST, as_json, manifest, read_folder
from graphwright.runs.prediction_tables import HELD_OUT, PREDICTIONS, SPLIT, predictions_csv, split_csv
from graphwright.search.memory import MemoryBudget
from graphwright.search.trial import Recipe

INSIGHTS, REPORT = "insights.json", "report.html"


def predict_within(memory_limit: int | None, model: Model, inputs: Sequence[Inputs]) -> Predicted[Model]:
    """Predict every node from each pipeline's inputs, or refuse a graph on which the model does not fit in memory."""
    predictions = []
    for pipeline, own in zip(model.pipelines, inputs, strict=True):
        designs = [member.predictor.architecture for member in (*pipeline.members, *pipeline.fallback_members)]
        shape = Shape.of(own, model.target, 0)
        own.cache.allowance = MemoryBudget.checked(memory_limit, shape, *designs, training=False).for_hop_sets
        predictions.append(pipeline.predict_from(own))
    return Predicted(model, model.combine(predictions))


def is_needed(name: str) -> bool:
    return PurePosixPath(name).name in ("model.json", "weights.safetensors", "result.json", "search.json")


def recipe_of(model: Model) -> dict[str, Any]:
    """Return the architecture and training of the model's first member, as JSON."""
    first = model.pipelines[0].members[0]
    return to_json(Recipe(first.predictor.architecture, first.training))


def recipes_of(model: Model) -> dict[str, Any]:
    """Return those of all its members, the fallback members among them."""
    members = (member for own in model.pipelines for member in (*own.members, *own.fallback_members))
    recipes = dict.fromkeys(Recipe(member.predictor.architecture, member.training) for member in members)
    return {"members": [to_json(recipe) for recipe in recipes]}


@dataclass(frozen=True)
class Run:
    """A model with its result, as its folder holds them."""

    model: Model
    result: Result
    search: dict[str, Any]  # the trials, and whatever else the method recorded
    extras: Mapping[str, bytes]  # files that the model does not need
    saved_result: dict[str, Any] | None = None  # as it was read from a folder

    @classmethod
    def of(
        cls,
        predicted: Predicted[Model],
        examples: ExampleRows,
        split: Split,
        held_out: bytes,
        result: Result,
        search: dict[str, Any],
        insights: dict[str, Any] | None,
    ) -> Self:
        extras = {
            PREDICTIONS: predictions_csv(examples.graph.ids, predicted, examples.written),
            SPLIT: split_csv(examples, split, result.refitted),
            HELD_OUT: held_out,
            INSIGHTS: as_json(insights),
            "architecture.json": as_json(recipe_of(predicted.model)),
        }
        return cls(predicted.model, result, search, extras)

    @cached_property
    def result_json(self) -> dict[str, Any]:
        """One dict for the run's life, so that what a user adds to it is saved."""
        return self.saved_result or self.result.to_json()

    def with_result(self, **changes: Any) -> Self:
        """Return the run with what is known only later added to its result."""
        return replace(self, result=replace(self.result, **changes))

    def report(self) -> bytes:
        insights = json.loads(self.extras.get(INSIGHTS, b"null"))
        return model_page(self.result_json, self.search, insights, self.model.heaviest)

    def files(self) -> dict[str, bytes]:
        described, tensors = to_parts(self.model)
        files = {
            **self.extras,
            REPORT: self.report(),
            "model.json": as_json(described),
            "weights.safetensors": safetensors.torch.save(tensors),
            "result.json": as_json(self.result_json),
            "search.json": as_json(self.search),
        }
        return {**files, MANIFEST: manifest("model", files)}

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> Self:
        model = from_parts(json.loads(files["model.json"]), safetensors.torch.load(files["weights.safetensors"]))
        extras = {name: content for name, content in files.items() if not is_needed(name) and name != MANIFEST}
        result = json.loads(files["result.json"])
        return cls(model, Result.from_json(result), json.loads(files["search.json"]), extras, result)

    @classmethod
    def load(cls, path: Path) -> "Run":
        def parse(kind: str, files: dict[str, bytes]) -> "Run":
            if kind != "model":
                where = f"in {path / 'sites'}" if (path / "sites").exists() else "that a site's join wrote"
                raise InputError(f"{path} is a federation, with a model for each site.\nName a folder {where}.")
            return cls.from_files(files)

        return read_folder(path, is_needed, parse)
