"""A model as ``model.json`` and ``weights.safetensors``."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import torch
from torch import Tensor

from graphwright.base.records import from_json, record, stored_as, to_json
from graphwright.features.encoding import Encoder
from graphwright.models.ensemble import Ensemble, Model
from graphwright.models.known_nodes import KnownHistory, KnownLabels, KnownPoints, KnownPositions
from graphwright.models.members import EnsembleMember, predictor_with
from graphwright.models.pipeline import Pipeline
from graphwright.nn.architecture import ModelConfig
from graphwright.nn.network import Network
from graphwright.relational.encoding import LinkedEncoder
from graphwright.tables.schema import Schema
from graphwright.targets.classes import Classes
from graphwright.targets.decision import Decision
from graphwright.targets.label_sets import LabelSets
from graphwright.targets.numbers import Numbers
from graphwright.targets.target import Target
from graphwright.training.config import TrainConfig
from graphwright.training.ridge import Ridge
from graphwright.training.spread import Spread
from graphwright.training.trees import Trees

_KINDS = {Network: "network", Trees: "trees", Ridge: "ridge"}
_CLASS_KEYS = ("classes", "learned", "decision")


@record
class _SavedMember:
    kind: Literal["network", "trees", "ridge"]
    weight: float
    architecture: ModelConfig
    training: TrainConfig
    inverse_temperature: Annotated[float, stored_as("sharpness")] = 1.0
    offsets: tuple[float, ...] | None = None


@record
class _SavedClasses:
    classes: tuple[str, ...]
    learned: tuple[int, ...]
    decision: Decision


@record
class _SavedPipeline:
    reading: dict[str, Any]
    encoder: dict[str, Any]
    members: tuple[_SavedMember, ...]
    inverse_temperature: Annotated[float, stored_as("sharpness")] = 1.0
    fallback_members: Annotated[tuple[_SavedMember, ...], stored_as("stand_ins")] = ()
    fallback_spread: float = 1.0
    linked: dict[str, Any] | None = None


@record
class _SavedEnsemble:
    weights: tuple[float, ...]
    pipelines: tuple[dict[str, Any], ...]


def to_parts(model: Model) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Return JSON values and tensors. In an ensemble, the names of pipeline k's tensors begin with ``k/``."""
    if isinstance(model, Pipeline):
        return _pipeline_to_parts(model)
    described, tensors = zip(*map(_pipeline_to_parts, model.pipelines), strict=True)
    saved = _target_to_json(model.target) | to_json(_SavedEnsemble(model.weights, described))
    return saved, {f"{k}/{name}": x for k, own in enumerate(tensors) for name, x in own.items()}


def from_parts(described: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Model:
    if "pipelines" not in described:
        return _pipeline_from_parts(described, tensors)
    target, rest = _target_from_json(described)
    saved, pipelines = from_json(_SavedEnsemble, rest, "the saved"), []
    for k, pipeline in enumerate(saved.pipelines):
        own = {name.partition("/")[2]: x for name, x in tensors.items() if name.startswith(f"{k}/")}
        pipelines.append(_pipeline_from_parts(pipeline, own))
    return Ensemble(saved.weights, tuple(pipelines), target)


def _target_to_json(target: Target) -> dict[str, Any]:
    if isinstance(target, Classes):
        return to_json(_SavedClasses(target.names, target.learned, target.decision))
    return {target.task: to_json(target)}


def _target_from_json(described: Mapping[str, Any]) -> tuple[Target, dict[str, Any]]:
    """Return the target, and the other keys."""
    rest = dict(described)
    for kind in (Numbers, LabelSets):
        if kind.task in rest:
            return from_json(kind, rest.pop(kind.task), "the saved"), rest
    saved = from_json(_SavedClasses, {key: rest.pop(key) for key in _CLASS_KEYS}, "the saved")
    return Classes(saved.classes, saved.learned, saved.decision), rest


def _pipeline_to_parts(model: Pipeline) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Member k's tensors are named ``k.<name>``."""

    def saved(member: EnsembleMember) -> _SavedMember:
        kind: Any = _KINDS[type(member.predictor)]
        architecture = member.predictor.architecture
        return _SavedMember(
            kind, member.weight, architecture, member.training, member.inverse_temperature, member.offsets
        )

    described = _SavedPipeline(
        reading=model.schema.to_json(),
        encoder=model.encoder.to_json(),
        members=tuple(map(saved, model.members)),
        inverse_temperature=model.inverse_temperature,
        fallback_members=tuple(map(saved, model.fallback_members)),
        fallback_spread=model.fallback_spread,
        linked=model.linked.to_json() if model.linked else None,
    )
    tensors = {
        f"{number}.{name}": tensor.cpu().clone()
        for number, member in enumerate((*model.members, *model.fallback_members))
        for name, tensor in member.predictor.state_dict().items()
    }
    for prefix, known in (
        ("known", model.known_labels),
        ("positions", model.known_positions),
        ("points", model.known_points),
        ("spread", model.spread),
    ):
        tensors |= {
            f"{prefix}.{name}": torch.as_tensor(x).clone() for name, x in (known._asdict() if known else {}).items()
        }
    return _target_to_json(model.target) | to_json(described), tensors


def _pipeline_from_parts(described: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Pipeline:
    target, rest = _target_from_json(described)
    saved, members = from_json(_SavedPipeline, rest, "the saved"), []
    for number, member in enumerate((*saved.members, *saved.fallback_members)):
        weights = {name.partition(".")[2]: x for name, x in tensors.items() if name.startswith(f"{number}.")}
        predictor = predictor_with(member.architecture, weights, target)
        members.append(
            EnsembleMember(member.weight, predictor, member.training, member.inverse_temperature, member.offsets)
        )

    def named(prefix: str, fields: tuple[str, ...]) -> list[Tensor]:
        return [tensors[f"{prefix}.{name}"] for name in fields if f"{prefix}.{fields[0]}" in tensors]

    known: Any = KnownHistory if "known.times" in tensors else KnownLabels
    labels, positions = named("known", known._fields), named("positions", KnownPositions._fields)
    points, spread = named("points", KnownPoints._fields), named("spread", Spread._fields)
    return Pipeline(
        encoder=Encoder.from_json(saved.encoder),
        schema=Schema.of(saved.reading),
        target=target,
        members=tuple(members[: len(saved.members)]),
        inverse_temperature=saved.inverse_temperature,
        known_labels=known(*(x.numpy() for x in labels)) if labels else None,
        fallback_members=tuple(members[len(saved.members) :]),
        known_positions=KnownPositions(*(x.numpy() for x in positions)) if positions else None,
        spread=Spread(*spread) if spread else None,
        fallback_spread=saved.fallback_spread,
        linked=None if saved.linked is None else LinkedEncoder.from_json(saved.linked),
        known_points=KnownPoints(*(x.numpy() for x in points)) if points else None,
    )
