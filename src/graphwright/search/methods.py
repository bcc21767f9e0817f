"""The methods of `fit` by name."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, Self

from pydantic import Field

from graphwright.base.errors import InputError
from graphwright.base.records import from_json, record, to_json, with_settings
from graphwright.features.encoding import Encoder
from graphwright.graph.positions import POSITIONS
from graphwright.nn.architecture import Architecture, ModelConfig
from graphwright.nn.costs import Shape
from graphwright.nn.geometry.embedding import EMBEDDING_OF, check_size
from graphwright.nn.operators import HOMOPHILIC
from graphwright.nn.suiting import LinkedWidths
from graphwright.runtime.context import RunContext
from graphwright.search.asking import Asker
from graphwright.search.auto.meta_features import MetaFeatures
from graphwright.search.auto.portfolio import boosting_recipe
from graphwright.search.auto.search import auto, task_for_auto
from graphwright.search.autoheg import autoheg
from graphwright.search.controlled import controlled
from graphwright.search.controllers import connect
from graphwright.search.executors import Executor
from graphwright.search.fixed import NETWORKS
from graphwright.search.own_settings import own_architecture
from graphwright.search.own_tuning import OwnTuning
from graphwright.search.positions import may_read_positions
from graphwright.search.result import SearchResult
from graphwright.search.settings import (
    AutoHegSettings,
    AutoSettings,
    ControllerSettings,
    FagcnSettings,
    FixedSettings,
    GcniiSettings,
    LinearSettings,
    Natural,
    PageRankSettings,
    Settings,
    SgcSettings,
    TextModel,
    TreeSettings,
)
from graphwright.search.study import Study
from graphwright.search.trial import Recipe
from graphwright.search.tuning import train_and_tune
from graphwright.search.wide_tuning import MOST_KEPT, WideTuning
from graphwright.training.config import TrainConfig
from graphwright.training.task import Task
from graphwright.training.trees import MANY_TREES

DEFAULT_METHOD = "auto"
_SANE: dict[str, Any] = {"hops": 1, "gumbel": False, "shrink_rounds": 0, "selection": "argmax", "recheck": 0}
_WHOLE_SPACE = ControllerSettings(operators=AutoHegSettings().operators, hops=3, tuning="wide")
_DEFAULTS: dict[str, Any] = {
    "auto": AutoSettings(),
    "autoheg": AutoHegSettings(tuning="wide", shrink_epochs=50, final_epochs=100),
    "autoheg-paper": AutoHegSettings(),
    "sane": AutoHegSettings(operators=tuple(HOMOPHILIC), **_SANE),
    "sane-hete": AutoHegSettings(**_SANE),
    "graphnas": ControllerSettings(macro=False),
    "snag": ControllerSettings(),
    **dict.fromkeys(("llm", "random", "evolution"), _WHOLE_SPACE),
    **dict.fromkeys(NETWORKS, FixedSettings()),
    **dict.fromkeys(("appnp", "gprgnn"), PageRankSettings()),
    "sgc": SgcSettings(),
    "gcnii": GcniiSettings(),
    "fagcn": FagcnSettings(),
    "deep_gcn": FixedSettings(dropout=0.2, weight_decay=0.0, epochs=2000, patience=400),
    "linear": LinearSettings(),
    "lightgbm": TreeSettings(),
}
METHODS = tuple(_DEFAULTS)
_FEW_LABELS = 200  # for each tree of a round


@record
class GivenSettings(TrainConfig):
    """The settings of a run with ``--architecture``: the file's training, and any tuning."""

    trials: Natural = 0
    text_model: TextModel = None


@record
class _Members:
    """The recipes of a whole ensemble."""

    members: Annotated[tuple[Recipe, ...], Field(min_length=1)]


@record
class _MemberSettings:
    text_model: TextModel = None


@dataclass(frozen=True)
class Method:
    """A method of `fit` with its checked settings."""

    name: str
    settings: Any
    architecture: ModelConfig | None = None
    llm: str | None = None
    members: tuple[Recipe, ...] = ()  # of an ensemble that is trained again

    @classmethod
    def choose(cls, name: str | None, changes: Mapping[str, Any], recipe: Any = None, llm: str | None = None) -> Self:
        """Check a user's choices. ``recipe`` is the JSON of a `Recipe`, or has several as its ``members``."""
        if recipe is not None:
            if name is not None or llm is not None:
                raise InputError("--architecture leaves nothing to search. Leave out --method and --llm.")
            if isinstance(recipe, Mapping) and "members" in recipe:
                return cls._of_members(from_json(_Members, recipe, "the architecture file's").members, changes)
            given = from_json(Recipe, recipe, "the architecture file's")
            return cls("given", with_settings(GivenSettings(**to_json(given.training)), changes), given.architecture)
        name = name or ("llm" if llm else DEFAULT_METHOD)
        if name not in METHODS:
            raise InputError(f"unknown method {name!r}.\nThe methods are: {', '.join(METHODS)}.")
        if (name == "llm") != (llm is not None):
            raise InputError("--method llm and --llm MODEL go together. Pass both, or neither.")
        settings = with_settings(_DEFAULTS[name], changes)
        # Without trials it stays as in the requests of earlier releases, so that their runs still resume.
        if name in NETWORKS and name != "linear" and settings.trials and "tuning" not in changes:
            settings = replace(settings, tuning="own")
        return cls(name, settings, None, llm)

    @classmethod
    def _of_members(cls, members: tuple[Recipe, ...], changes: Mapping[str, Any]) -> Self:
        """They take the place of the default search's portfolio, and nothing follows them."""
        settings = AutoSettings(
            trials=len(members),
            search="none",
            prune=False,
            positions=any(member.architecture.positions for member in members),
            text_model=with_settings(_MemberSettings(), changes).text_model,
        )
        return cls("given", settings, members=members)

    @property
    def has_networks(self) -> bool:
        return not isinstance(self.settings, TreeSettings) and isinstance(self.architecture, Architecture | None)

    @property
    def reads_tables(self) -> bool:
        """Whether it can use edge columns, linked tables and times."""
        return self.architecture is not None or isinstance(self.settings, AutoSettings | LinearSettings | TreeSettings)

    @property
    def has_layers(self) -> bool:
        """Whether a method that reads tables may train graph layers."""
        return isinstance(self.settings, AutoSettings) or bool(self.architecture and self.architecture.layers)

    def smallest_config(self) -> ModelConfig:
        """Return the model that a run cannot do without, for an estimate of its memory."""
        settings = self.settings
        if self.architecture is not None:
            return self.architecture
        if isinstance(settings, AutoSettings | LinearSettings | TreeSettings):
            return Architecture((), direction="apart", aggregates=1)
        if isinstance(settings, FixedSettings):
            return own_architecture(self.name, replace(settings, scaling="as-given"))
        return replace(settings, scaling="as-given").template()

    def task_from(self, task: Task, may_cross_validate: bool, seed: int) -> Task:
        """Return the task as this method takes it."""
        configs = self.smallest_config(), *(member.architecture for member in self.members)
        operators = {layer.operator for config in configs for layer in config.layers}
        if EMBEDDING_OF.keys() & {*operators, *getattr(self.settings, "operators", ())}:
            check_size(task.inputs.near("undirected").members)
        if isinstance(self.settings, AutoSettings):
            return task_for_auto(task, may_cross_validate, seed)
        return replace(task, batch=getattr(self.settings, "batch", None))

    def with_positions(self, task: Task, encoder: Encoder, context: RunContext) -> tuple[Self, Task]:
        """Return the method with its setting ``positions`` settled, and the task with those if it may read them."""
        if self.architecture is not None:
            return (
                self,
                task.with_positions() if self.architecture.positions and not task.inputs.store.is_typed else task,
            )
        settle = partial(may_read_positions, self.settings, task, encoder, context.deadline.remaining)
        reads = context.checkpoint.remember("positions", settle)
        return replace(self, settings=replace(self.settings, positions=reads)), task.with_positions() if reads else task

    def run(self, task: Task, encoder: Encoder, executor: Executor, seed: int, context: RunContext) -> SearchResult:
        if isinstance(self.settings, AutoSettings):
            return auto(task, encoder, self.settings, executor, seed, context, self.members)
        wide = None
        if isinstance(self.settings, Settings) and self.settings.tuning == "wide" and self.settings.trials:
            wide = WideTuning(task, MetaFeatures.of(task, encoder), self.settings)
        study = Study(executor, seed, context, MOST_KEPT if wide else 1)
        record = self._fill(study, task, encoder, wide, context)
        context.notes.extend(study.notes())
        return SearchResult(study.trials, [(1.0, study.best)] if study.best else [], record)

    def _fill(
        self, study: Study, task: Task, encoder: Encoder, wide: WideTuning | None, context: RunContext
    ) -> dict[str, Any]:
        """Run the trials of a method that ends with one model, and return the record of its search."""
        settings = self.settings
        if isinstance(settings, AutoHegSettings):
            return autoheg(study, task, settings.suited_to(encoder), wide, context)
        if isinstance(settings, ControllerSettings):
            llm = connect(self.llm, seed=study.seed) if self.llm else None
            controller = "rl" if self.name in ("graphnas", "snag") else self.name
            asker = Asker(controller, llm, study.seed)
            return controlled(study, task, settings.suited_to(encoder), asker, wide, context)
        recipe = self._recipe(task, encoder)
        recipe = replace(recipe, architecture=LinkedWidths.of(task.inputs.store).suited(recipe.architecture))
        if task.inputs.store.is_timed and recipe.architecture.layers and settings.trials:
            raise InputError("tuning could make this network read later rows.\nLeave out --set trials.")
        if not isinstance(recipe.architecture, Architecture):
            train_and_tune(study, [recipe], 0, context)
        elif wide:
            wide.run(study, [recipe.architecture], context)
        elif isinstance(settings, FixedSettings) and settings.tuning == "own" and settings.trials:
            OwnTuning.of(self.name, settings, recipe, MetaFeatures.of(task, encoder)).run(study, context)
        else:
            train_and_tune(study, [recipe], settings.trials, context)
        return {}

    def _recipe(self, task: Task, encoder: Encoder) -> Recipe:
        settings = self.settings
        if self.architecture is not None:
            training = TrainConfig(**{name: getattr(settings, name) for name in to_json(TrainConfig())})
            return Recipe(self.architecture, training)
        aggregates: dict[str, Any] = {}
        if isinstance(settings, LinearSettings | TreeSettings):
            meta_features = MetaFeatures.of(task, encoder)
            labels = "summary" if settings.labels else "none"
            aggregates = {**meta_features.all_of_the_edges, "aggregates": 1, "labels": labels}
            aggregates["positions"] = POSITIONS * meta_features.has_positions
            if isinstance(settings, TreeSettings):
                return _for_many_trees(boosting_recipe(meta_features, **aggregates), task.shape)
        architecture = own_architecture(self.name, settings.suited_to(encoder))
        return Recipe(replace(architecture, **aggregates), settings.training)


def _for_many_trees(trees: Recipe, shape: Shape) -> Recipe:
    """Where a round grows many trees on few labels each, make them small, and the steps fewer and longer."""
    if shape.trees <= MANY_TREES or shape.labelled >= _FEW_LABELS * shape.trees:
        return trees
    config: Any = trees.architecture
    return Recipe(replace(config, leaves=4, random_cuts=True), replace(trees.training, learning_rate=0.25, patience=10))
