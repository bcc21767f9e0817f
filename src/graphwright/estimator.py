"""What the estimators for one graph share: all but the form of their answers."""

import inspect
import json
import os
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self, TypeAlias, cast

import numpy as np
import pandas as pd
import torch

from graphwright.base.errors import InputError
from graphwright.base.files import check_page_path, write_atomically
from graphwright.base.memory import memory_limited
from graphwright.base.parameters import Parameters
from graphwright.base.records import from_json
from graphwright.graph.graph import Graph
from graphwright.graph.labels import typed_classes
from graphwright.kernels.threads import cores
from graphwright.models.pipeline import Predicted
from graphwright.nn.architecture import Architecture, RidgeConfig
from graphwright.nn.inputs import Inputs
from graphwright.online.explanation import Explanation
from graphwright.online.scorer import Scorer
from graphwright.readers.arrays import check_graph
from graphwright.report.pages import is_evaluation_page
from graphwright.runs.evaluating import evaluate
from graphwright.runs.fitting import fit
from graphwright.runs.flagging import flagging_rule
from graphwright.runs.folder import claimed, write_folder
from graphwright.runs.prediction_files import check_replaceable, file_content, is_csv
from graphwright.runs.prediction_tables import PREDICTIONS, as_frame, predictions_csv
from graphwright.runs.requests import Asked, Request, request_of
from graphwright.runs.run import Run, predict_within, recipe_of, recipes_of
from graphwright.runs.session import Session, SplitSpec
from graphwright.runtime.context import Progress
from graphwright.search.methods import Method
from graphwright.search.options import Options
from graphwright.search.trial import Trial
from graphwright.targets.classes import Classes
from graphwright.targets.metrics import METRICS

PathLike = str | os.PathLike[str]
Rows: TypeAlias = pd.DataFrame | PathLike | None


def loaded_from(source: object) -> Any:
    """Call a function that loads data. Being callable is not enough: so is PyG's `Data`, which needs converting."""
    return source() if inspect.isroutine(source) or isinstance(source, partial) else source


def graph_of(graph: Graph | Callable[[], Graph]) -> Graph:
    loaded = loaded_from(graph)
    check_graph(loaded)
    return cast(Graph, loaded)


def warn_of(result: Mapping[str, Any]) -> None:
    stopped = ["The search was interrupted, and this is the best model so far."] if result["interrupted"] else []
    for warning in [*result["warnings"], *stopped]:
        warnings.warn(warning, stacklevel=3)


def _read_recipe(architecture: Mapping[str, Any] | PathLike | None) -> Any:
    if architecture is None or isinstance(architecture, Mapping):
        return architecture
    if Path(architecture).is_dir():
        return recipes_of(Run.load(Path(architecture)).model)
    try:
        return json.loads(Path(architecture).read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {architecture} ({error}).\nName the architecture.json of a run.") from error


def _asked(rows: Rows, at: object, fresh_labels: bool) -> Asked:
    return Asked(rows, at, slice(None) if fresh_labels else None)


class NodeEstimator(Parameters):
    """Designs and trains the model that suits a graph, whatever its labels are.

    Args:
        method: ``auto`` (the default), ``autoheg``, one of its baselines, or a fixed model such as ``gcn``.
        time_limit: Seconds. ``auto`` uses them all, and has a default that suits the graph. Another method's schedule
            is shortened to fit, and ``result_["notes"]`` says so.
        metric: What the search aims at. By default accuracy or one that suits a rare class, average precision for sets
            of labels, and R² for numbers.
        seed: Without a time limit, the data, the settings and the seed decide the result on the CPU.
        jobs: Cores to use; by default all.
        device: ``auto``, or a torch device.
        settings: Changes to the method's settings, by name.
        architecture: A run's ``architecture.json`` or a fitted model's ``architecture_``, to train with no search.
            A run's folder, or ``ensemble_``, trains every member again.
        llm: The model that the ``llm`` method asks. Nothing is sent anywhere without it.
        memory_limit: GiB, or text such as ``"500MB"``. By default, most of what the machine has.
        cluster: A Dask ``Client`` or a scheduler's address, on whose workers ``auto`` runs its trials.

    Raises:
        InputError: Here and in the methods, whenever the data or the choices are wrong.
    """

    _TASKS: ClassVar[tuple[str, ...]] = ("classification", "multilabel", "regression")

    def __init__(
        self,
        method: str | None = None,
        *,
        time_limit: float | None = None,
        metric: str | None = None,
        seed: int = 0,
        jobs: int | None = None,
        device: str = "auto",
        settings: Mapping[str, Any] | None = None,
        architecture: Mapping[str, Any] | PathLike | None = None,
        llm: str | None = None,
        memory_limit: float | str | None = None,
        cluster: Any = None,
    ) -> None:
        self._remember(locals())
        choices = {"time_limit": time_limit, "metric": metric, "seed": seed, "jobs": jobs, "device": device}
        self._options = from_json(Options, {**choices, "memory_limit": memory_limit}, "the option")
        self._method = Method.choose(method, settings or {}, _read_recipe(architecture), llm)
        if cluster is not None and self._method.name != "auto":
            raise InputError("only the method auto runs its trials on a cluster.\nLeave out --cluster or --method.")
        self._cluster = cluster
        self._fitted: Run | None = None

    def fit(
        self,
        graph: Graph | Callable[[], Graph],
        split: SplitSpec = None,
        *,
        out: PathLike | None = None,
        resume: bool = False,
        overwrite: bool = False,
        progress: Progress | None = None,
        log: Callable[[str], None] | None = None,
        started: float | None = None,
    ) -> Self:
        """Search and train. Ctrl-C ends the search early and keeps the best model so far.

        Args:
            graph: A graph, or a function that loads one. That is called once ``out`` is known to be free.
            split: The number of a split that came with the graph, a column, or fractions such as ``"0.6/0.2/0.2"``.
                Without one, a fifth of the labels is held out for the score, and the model is then refitted on all.
            out: A run folder, for checkpoints during the search and the model after it.
            resume: Continue the run in ``out``.
            overwrite: Replace the run in ``out``.
            progress: Called with a step's name and the share of it that is done.
            log: Called with each message for the user as it arises. With it, no Python warning is raised.
            started: The ``time.monotonic()`` from which the time limit counts. By default, now.

        Returns:
            The estimator, whose ``result_`` now has the scores.
        """
        session = Session.of(out, resume, overwrite, progress, log, started)
        with memory_limited(self._options.memory_limit):
            self._fitted = fit(
                self._suited(graph_of(graph)), split, self._method, self._options, session, self._cluster
            )
        if log is None:
            warn_of(self.result_)
        return self

    def _suited(self, graph: Graph) -> Graph:
        """Return the graph with labels for one of this estimator's tasks."""
        return graph

    def save_predictions(
        self,
        path: PathLike,
        graph: Graph | Callable[[], Graph] | None = None,
        *,
        rows: Rows = None,
        at: object = None,
        fresh_labels: bool = False,
        top: int | None = None,
        precision: float | None = None,
        overwrite: bool = False,
        log: Callable[[str], None] | None = None,
    ) -> None:
        """Write `predict_frame` as a file. The keywords that are not listed are that method's.

        Args:
            path: Its ending chooses among CSV, Parquet and xlsx.
            graph: A graph, or a function that loads one. By default, the run's own predictions are written.
            overwrite: Replace any file. Without it, only earlier predictions are replaced.
            log: Called with each message for the user. With it, no Python warning is raised.
        """
        path = Path(path)
        check_replaceable(path, overwrite)
        rule = flagging_rule(self._run, top, precision, log or (lambda message: None))
        content = self._csv(graph, _asked(rows, at, fresh_labels), log)
        if rule or not is_csv(path):
            table = as_frame(content, self._run.model.target.task)
            content = file_content(rule(table) if rule else table, path)
        write_atomically(path, content)

    def predict_frame(
        self,
        graph: Graph | None = None,
        *,
        rows: Rows = None,
        at: object = None,
        fresh_labels: bool = False,
        top: int | None = None,
        precision: float | None = None,
    ) -> pd.DataFrame:
        """Return the columns of ``predictions.csv`` by id, for a graph or else for the one that was fitted.

        Args:
            graph: One with the columns of training. Load it with ``reading=model.reading_``.
            rows: A table of the ids to predict, with their times if the model's examples are timed.
            at: A time at which to predict every node.
            fresh_labels: Let the model read the graph's labels as input, though never a node's own.
            top: Give the rarer of two classes to so many of the likeliest nodes, and to no other.
            precision: Give it from the lowest probability at which the validation labels have this precision.

        Returns:
            A row for each example, with any ``time``, the ``prediction``, and either ``probability_<class>`` for each
                class or, for a number, ``lower`` and ``upper``.
        """
        model, rule = self._run.model, flagging_rule(self._run, top, precision, lambda message: None)
        table = as_frame(self._csv(graph, _asked(rows, at, fresh_labels), None), model.target.task)
        table = rule(table) if rule else table
        if isinstance(model.target, Classes):
            typed = dict(zip(model.target.names, typed_classes(model.target.names, model.schema).tolist(), strict=True))
            table["prediction"] = table["prediction"].map(typed)
        if isinstance(graph, Graph) and graph.ids.dtype != object:
            table["id"] = table["id"].astype(graph.ids.dtype)
        return table.set_index("id")

    def _csv(self, graph: Graph | Callable[[], Graph] | None, asked: Asked, log: Callable[[str], None] | None) -> bytes:
        if graph is not None:
            with cores(self._options.jobs), memory_limited(self._options.memory_limit):
                # The graph is not kept, as its raw columns and edges are as large as the inputs.
                request = self._request(graph_of(graph), asked, log, stacklevel=4)
                return predictions_csv(request.ids, self._answer(request), request.times)
        if any(part is not None for part in asked):
            raise InputError("--rows, --at and --fresh-labels need the data to predict from.\nName the GRAPH.")
        if PREDICTIONS not in self._run.extras:
            raise InputError(f"the run's {PREDICTIONS} is missing or was changed.\nName the GRAPH to predict.")
        return self._run.extras[PREDICTIONS]

    def evaluate(
        self,
        graph: Graph | Callable[[], Graph],
        *,
        rows: Rows = None,
        fresh_labels: bool = False,
        new_nodes: bool = False,
        out: PathLike | None = None,
        overwrite: bool = False,
    ) -> dict[str, Any]:
        """Score the model on those of a graph's labels that neither trained it nor guided its choices.

        Args:
            graph: A graph with labels, or a function that loads one.
            rows: A table of ids, and any times, to score in place of all.
            fresh_labels: Let the model read as input the graph's labels that are not scored.
            new_nodes: Say that the ids name other nodes than in training, whichever they are.
            out: A page to write. Only an earlier one is replaced without ``overwrite``.
            overwrite: Replace any file at ``out``.

        Returns:
            What ``evaluate --json`` prints: ``scores`` and their 95% ``intervals`` by metric, how many labels were
                ``scored`` and ``left_out``, the run's own figures under ``at_training``, and any ``warnings``.
        """
        if out is not None:
            check_page_path(Path(out), overwrite or is_evaluation_page(Path(out)))
        limit = self._options.memory_limit
        with cores(self._options.jobs), memory_limited(limit):
            evaluated = evaluate(self._run, graph_of(graph), rows, fresh_labels, new_nodes, limit)
        if out is not None:
            write_atomically(Path(out), evaluated.page())
        return evaluated.figures

    def score(self, graph: Graph, *, rows: Rows = None, fresh_labels: bool = False, new_nodes: bool = False) -> float:
        """Return the model's own metric from `evaluate`, or NaN where the labels do not define it.

        Unlike in scikit-learn, an error such as ``mae`` keeps its sign, so less is better.
        """
        figures = self.evaluate(graph, rows=rows, fresh_labels=fresh_labels, new_nodes=new_nodes)
        for warning in figures["warnings"]:
            warnings.warn(warning, stacklevel=2)
        return float(figures["scores"].get(figures["metric"], np.nan))

    def _predicted(self, graph: Graph, rows: Rows, at: object, fresh_labels: bool) -> Predicted:
        with cores(self._options.jobs), memory_limited(self._options.memory_limit):
            return self._answer(self._request(graph, _asked(rows, at, fresh_labels), None, stacklevel=4))

    def _answer(self, request: Request) -> Predicted:
        model, values = predict_within(self._options.memory_limit, self._run.model, request.inputs)
        return Predicted(model, values[request.rows])

    def scorer(self, graph: Graph, *, fresh_labels: bool = False) -> Scorer:
        """Prepare a graph once, so that single nodes are then predicted and explained quickly.

        Args:
            graph: The data to answer from. The scorer never changes, so make another for a later graph.
            fresh_labels: Let the model read the graph's labels as input, though never a node's own.
        """
        return Scorer(self._run.model, graph, self._options, self._run.result.profile, fresh_labels)

    def explain(
        self, graph: Graph, node: object, *, at: object = None, outcome: object = None, fresh_labels: bool = False
    ) -> Explanation:
        """Return the columns and the neighbours that moved one node's prediction most.

        This prepares the whole graph each time. For several nodes, make one `scorer`.

        Args:
            graph: The data that the node is in.
            node: Its id.
            at: The time at which to explain it, for a model with times.
            outcome: The class or the label whose probability to explain. By default, the predicted one.
            fresh_labels: Let the model read the graph's labels as input, though never a node's own.
        """
        return self.scorer(graph, fresh_labels=fresh_labels).explain(node, at=at, outcome=outcome)

    def inputs(self, graph: Graph) -> Inputs:
        """Return the argument on which ``network_`` gives the graph's outputs, such as logits."""
        return self._request(graph, Asked(), None, stacklevel=3).inputs[0]

    def _request(self, graph: Graph, asked: Asked, log: Callable[[str], None] | None, stacklevel: int) -> Request:
        request = request_of(self._run, graph, asked)
        for warning in request.warnings:
            if log is None:
                warnings.warn(warning, stacklevel=stacklevel)
            else:
                log(f"Warning: {warning}")
        return request

    def leaderboard(self) -> pd.DataFrame:
        """Return every trial with its validation score, its cost and its weight in the model, best first.

        Choices follow the column ``loss``, so the trial with the best ``score`` need not have a ``weight``.
        """
        trials = [from_json(Trial, trial, "the saved") for trial in self._run.search["trials"]]
        weights = {member.trial: member.weight for member in self._run.result.members or ()}
        best = max(trials, key=lambda trial: trial.merit, default=None)
        is_numbered = len({trial.number for trial in trials}) == len(trials)  # format 1 counted each stage anew
        rows = [
            {
                "architecture": str(trial.architecture),
                "score": trial.validation_score.score if trial.validation_score else np.nan,
                "loss": trial.loss if trial.validation_score else np.nan,
                "weight": weights.get(trial.number, 0.0) if weights and is_numbered else float(trial is best),
                **{name: getattr(trial, name) for name in ("seconds", "status", "stage", "origin", "best_epoch")},
                **{name: getattr(trial.architecture, name, None) for name in ("width", "dropout")},
                "learning_rate": np.nan
                if isinstance(trial.architecture, RidgeConfig)
                else trial.training.learning_rate,
                "weight_decay": trial.training.weight_decay,
                "optimiser": trial.training.optimiser if isinstance(trial.architecture, Architecture) else None,
            }
            for trial in trials
        ]
        return ranked(rows, self._run.result.metric)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a run folder, which `load` and the commands open. It holds no pickle, and can be moved.

        Args:
            path: A new or empty folder.
            overwrite: Replace the run in it. A folder of other files is always refused.
        """
        files = self._run.files()
        with claimed(Path(path), overwrite):
            write_folder(Path(path), files)

    @classmethod
    def load(cls, path: PathLike, *, jobs: int | None = None, memory_limit: float | str | None = None) -> Self:
        """Open a run folder, or a site's folder in a federated run.

        Fitting the loaded estimator trains its heaviest member's architecture anew, with no search.

        Args:
            path: The folder.
            jobs: Cores to use; by default all.
            memory_limit: GiB, or text such as ``"500MB"``.
        """
        run = Run.load(Path(path))
        if (task := run.model.target.task) not in cls._TASKS:
            other = "NodeRegressor" if task == "regression" else "NodeClassifier"
            raise InputError(f"the task of {path} is {task}.\nOpen it with {other}.load.")
        return cls._of(run, jobs, memory_limit)

    @classmethod
    def _of(cls, run: Run, jobs: int | None, memory_limit: float | str | None) -> Self:
        """Return a fitted estimator whose `fit` trains the run's architecture anew, with its metric and seed."""
        asked = run.result.request or {"metric": run.result.metric, "seed": 0}  # a site's run has none
        choices = {"metric": asked["metric"], "seed": asked["seed"], "jobs": jobs, "memory_limit": memory_limit}
        settings = {"text_model": asked["text_model"]} if asked.get("text_model") else None
        estimator = cls(architecture=recipe_of(run.model), settings=settings, **choices)
        estimator._fitted = run
        return estimator

    @property
    def reading_(self) -> dict[str, Any]:
        """How the training graph was read. Pass it to `Graph.load` as ``reading``, to read another graph alike."""
        return self._run.model.schema.to_json()

    @property
    def result_(self) -> dict[str, Any]:
        """What ``result.json`` holds: the scores, the times and the notes."""
        return self._run.result_json

    @property
    def architecture_(self) -> dict[str, Any]:
        """What ``architecture.json`` holds: the heaviest member's architecture and training settings."""
        return recipe_of(self._run.model)

    @property
    def ensemble_(self) -> dict[str, Any]:
        """Every member's ``architecture_``. The keyword ``architecture`` takes it, to train them all again."""
        return recipes_of(self._run.model)

    @property
    def network_(self) -> torch.nn.Module:
        """The fitted network or, of several, the leading one. Call it on ``inputs(graph)``."""
        model = self._run.model.pipelines[0]
        for member in (*model.members, *model.fallback_members):
            if isinstance(member.predictor, torch.nn.Module):
                return member.predictor
        raise InputError(
            "this model holds no network.\nFor one, fit with the setting trees=false, or with --method gcn."
        )

    @property
    def _run(self) -> Run:
        if self._fitted is None:
            name = type(self).__name__
            raise InputError(f"this {name} is not fitted.\nCall fit, or open a run with {name}.load.")
        return self._fitted


def ranked(rows: list[dict[str, Any]], metric: str) -> pd.DataFrame:
    """Return a leaderboard, best first, from rows whose scores are signed."""
    table = pd.DataFrame(rows)
    if not rows:
        return table
    table = table.sort_values(["score", "loss"], ascending=[False, True], ignore_index=True)
    return table.assign(score=table["score"].map(METRICS[metric].signed, na_action="ignore"))
