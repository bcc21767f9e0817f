"""The content of a run: a model, its result, and the files around them."""

import io
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import safetensors.torch

from graphwright.base.errors import InputError
from graphwright.base.records import to_json
from graphwright.evaluation.result import Result
from graphwright.graph.graph import Graph
from graphwright.graph.splits import Split
from graphwright.models.ensemble import Model
from graphwright.models.pipeline import Predicted
from graphwright.models.saving import from_parts, to_parts
from graphwright.nn.costs import Shape
from graphwright.nn.inputs import Inputs
from graphwright.report.pages import model_page
from graphwright.runs.folder import MANIFEST, as_json, manifest, read_folder
from graphwright.search.memory import MemoryBudget
from graphwright.search.trial import Recipe

PREDICTIONS, INSIGHTS, REPORT = "predictions.csv", "insights.json", "report.html"
_ROWS_AT_ONCE = 2**16
_HEADER = re.compile(rb'id(,time)?,prediction(,lower,upper|(,(probability_[^,]*|"probability_([^"]|"")*"))+)\n')


def _as_csv(ids: np.ndarray, columns_of: Callable[[slice], Mapping[str, np.ndarray]], texts: Iterable[str]) -> bytes:
    """Return CSV with quotes only if some text needs them. pyarrow writes numbers many times faster than pandas.

    Args:
        columns_of: Gives some rows of the columns after the ids.
        texts: All the text that those may hold.
    """
    chunks = [slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(ids), _ROWS_AT_ONCE)]
    every_text = chain(texts, ("".join(ids[rows]) for rows in chunks if ids.dtype == object))
    quoting = "needed" if any(mark in text for text in every_text for mark in ',"\r\n') else "none"
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
    content = io.BytesIO()
    content.write(pd.DataFrame(columns=["id", *columns_of(slice(0))]).to_csv(index=False, lineterminator="\n").encode())
    for rows in chunks:
        text = pa.BufferOutputStream()
        pyarrow.csv.write_csv(pa.table({"id": ids[rows], **columns_of(rows)}), text, options)
        content.write(text.getvalue())
    return content.getvalue()


def _with_times(
    ids: np.ndarray,
    times: np.ndarray | None,
    columns_of: Callable[[slice], Mapping[str, np.ndarray]],
    texts: Iterable[str],
) -> bytes:
    if times is None:
        return _as_csv(ids, columns_of, texts)
    return _as_csv(ids, lambda rows: {"time": times[rows], **columns_of(rows)}, chain(texts, pd.unique(times)))


def predictions_csv(ids: np.ndarray, predicted: Predicted[Model], times: np.ndarray | None = None) -> bytes:
    target = predicted.model.target
    return _with_times(ids, times, lambda rows: target.output_columns(predicted.values[rows]), target.texts)


def predict_within(memory_limit: int | None, model: Model, inputs: Sequence[Inputs]) -> Predicted[Model]:
    """Predict every node from each pipeline's inputs, or refuse a graph on which the model does not fit in memory."""
    predictions = []
    for pipeline, own in zip(model.pipelines, inputs, strict=True):
        designs = [member.predictor.architecture for member in (*pipeline.members, *pipeline.fallback_members)]
        shape = Shape.of(own, model.target, 0)
        own.cache.allowance = MemoryBudget.checked(memory_limit, shape, *designs, training=False).for_hop_sets
        predictions.append(pipeline.predict_from(own))
    return Predicted(model, model.combine(predictions))


def check_replaceable(path: Path, overwrite: bool) -> None:
    """Let new predictions replace earlier ones, and nothing else unless the user asks."""
    if path.is_dir():
        raise InputError(f"{path} is a folder.\nName the CSV file to write, such as {path / PREDICTIONS}.")
    if path.suffix.lower() in (".gz", ".json", ".parquet", ".tsv", ".xlsx"):
        raise InputError(f"predictions are written as plain CSV, not as {path.suffix}.\nName a .csv file.")
    if path.is_file() and not overwrite:
        with path.open("rb") as file:
            header = file.readline(2**20)
        in_a_run = path.name == PREDICTIONS and (path.parent / MANIFEST).exists()
        if in_a_run or (header and not _HEADER.fullmatch(header)):
            raise InputError(f"{path} exists.\nChoose another --out, or pass --overwrite to replace it.")


def _split_csv(ids: np.ndarray, split: Split, times: np.ndarray | None) -> bytes:
    parts = np.full(len(ids), "", dtype=object)
    parts[split.train], parts[split.validation], parts[split.test] = "train", "validation", "test"
    return _with_times(ids, times, lambda rows: {"split": parts[rows]}, ())


def is_needed(name: str) -> bool:
    return PurePosixPath(name).name in ("model.json", "weights.safetensors", "result.json", "search.json")


def recipe_of(model: Model) -> dict[str, Any]:
    """Return the architecture and training of the model's first member, as JSON."""
    first = model.pipelines[0].members[0]
    return to_json(Recipe(first.predictor.architecture, first.training))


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
        graph: Graph,
        split: Split,
        result: Result,
        search: dict[str, Any],
        insights: dict[str, Any] | None,
        times: np.ndarray | None = None,
    ) -> Self:
        """``graph`` has a row for each example, and ``times`` are theirs as the user wrote them."""
        extras = {
            PREDICTIONS: predictions_csv(graph.ids, predicted, times),
            "split.csv": _split_csv(graph.ids, split, times),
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
