"""The content of a run: a model, its result, and the files around them."""

import io
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import safetensors.torch

from graphwright.base.errors import InputError
from graphwright.base.records import to_json
from graphwright.graph.graph import Graph
from graphwright.graph.splits import Split
from graphwright.models.pipeline import Pipeline
from graphwright.nn.costs import Shape
from graphwright.nn.inputs import Inputs
from graphwright.report.pages import model_page
from graphwright.runs.folder import MANIFEST, as_json, manifest, read_folder
from graphwright.search.jobs import Recipe
from graphwright.search.memory import MemoryBudget

PREDICTIONS, INSIGHTS, REPORT = "predictions.csv", "insights.json", "report.html"
_HEADER = re.compile(rb'id,prediction(,(probability_[^,]*|"probability_([^"]|"")*"))+\n')


def _as_csv(columns: Mapping[str, np.ndarray]) -> bytes:
    """Return CSV with quotes only if some text needs them. pyarrow writes numbers many times faster than pandas."""
    table = pa.table(columns)
    text = "".join("".join(column) for column in columns.values() if column.dtype == object)
    options = pyarrow.csv.WriteOptions(
        include_header=False, quoting_style="needed" if re.search('[,"\r\n]', text) else "none"
    )
    body = io.BytesIO()
    pyarrow.csv.write_csv(table, body, options)
    return pd.DataFrame(columns=list(columns)).to_csv(index=False, lineterminator="\n").encode() + body.getvalue()


def predictions_csv(model: Pipeline, ids: np.ndarray, probabilities: np.ndarray) -> bytes:
    names = np.array(model.classes, dtype=object)[model.decide(probabilities)]
    columns = {f"probability_{name}": probabilities[:, k].astype(np.float32) for k, name in enumerate(model.classes)}
    return _as_csv({"id": ids, "prediction": names, **columns})


def predicted(model: Pipeline, inputs: Inputs, memory_limit: int | None) -> np.ndarray:
    """Return every node's probabilities, or refuse a graph on which the model does not fit in memory."""
    designs = [member.predictor.architecture for member in (*model.members, *model.fallback_members)]
    shape = Shape.of(inputs, len(model.classes), 0)
    inputs.allowance = MemoryBudget.checked(memory_limit, shape, *designs, training=False).for_hop_sets
    return model.probabilities(inputs)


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


def _split_csv(ids: np.ndarray, split: Split) -> bytes:
    parts = np.full(len(ids), "", dtype=object)
    parts[split.train], parts[split.validation], parts[split.test] = "train", "validation", "test"
    return _as_csv({"id": ids, "split": parts})


def is_needed(name: str) -> bool:
    return PurePosixPath(name).name in ("model.json", "weights.safetensors", "result.json", "search.json")


def recipe_of(model: Pipeline) -> dict[str, Any]:
    """Return the architecture and training of the model's first member, as JSON."""
    return to_json(Recipe(model.members[0].predictor.architecture, model.members[0].training))


@dataclass(frozen=True)
class Run:
    model: Pipeline
    result: dict[str, Any]
    search: dict[str, Any]  # the trials, and whatever else the method recorded
    extras: Mapping[str, bytes]  # files that the model does not need

    @classmethod
    def of(
        cls,
        model: Pipeline,
        graph: Graph,
        split: Split,
        probabilities: np.ndarray,
        result: dict[str, Any],
        search: dict[str, Any],
        insights: dict[str, Any] | None,
    ) -> Self:
        extras = {
            PREDICTIONS: predictions_csv(model, graph.ids, probabilities),
            "split.csv": _split_csv(graph.ids, split),
            INSIGHTS: as_json(insights),
            "architecture.json": as_json(recipe_of(model)),
        }
        return cls(model, result, search, extras)

    def complete(self, facts: Mapping[str, Any]) -> None:
        """Add to the result what is known only when the run ends."""
        self.result.update(facts)

    def report(self) -> bytes:
        insights = json.loads(self.extras.get(INSIGHTS, b"null"))
        return model_page(self.result, self.search, insights, self.model)

    def files(self) -> dict[str, bytes]:
        described, tensors = self.model.to_parts()
        files = {
            **self.extras,
            REPORT: self.report(),
            "model.json": as_json(described),
            "weights.safetensors": safetensors.torch.save(tensors),
            "result.json": as_json(self.result),
            "search.json": as_json(self.search),
        }
        return {**files, MANIFEST: manifest("model", files)}

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> Self:
        model = Pipeline.from_parts(
            json.loads(files["model.json"]), safetensors.torch.load(files["weights.safetensors"])
        )
        extras = {name: content for name, content in files.items() if not is_needed(name) and name != MANIFEST}
        return cls(model, json.loads(files["result.json"]), json.loads(files["search.json"]), extras)

    @classmethod
    def load(cls, path: Path) -> "Run":
        def parse(kind: str, files: dict[str, bytes]) -> "Run":
            if kind != "model":
                where = f"in {path / 'sites'}" if (path / "sites").exists() else "that a site's join wrote"
                raise InputError(f"{path} is a federation, with a model for each site.\nName a folder {where}.")
            return cls.from_files(files)

        return read_folder(path, is_needed, parse)
