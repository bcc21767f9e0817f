"""LightGBM on a node's own features and its aggregates."""

import ctypes
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from graphwright.graph.examples import Examples
from graphwright.kernels.threads import lock_across_forks, openmp_threads
from graphwright.nn.aggregates import degrees, label_summary, neighbour_means, side_by_side
from graphwright.nn.architecture import BoostingConfig
from graphwright.nn.costs import TREE_COLUMNS, TREE_MEAN_COLUMNS
from graphwright.nn.inputs import Inputs
from graphwright.runtime.deadline import Deadline
from graphwright.targets.target import Target
from graphwright.training.config import TrainConfig
from graphwright.training.forest import Forest
from graphwright.training.task import Task
from graphwright.training.trainer import Trainer, Weights

MANY_TREES = 20  # in a round
_MANY_ROWS = 4096  # from which `Forest` may pay
_MOST_DENSE_COLUMNS = 512  # of a label summary beside dense features
_UNDEFINED = np.float32(-100)  # below any standardised aggregate, so that one cut sets it apart

_in_use = lock_across_forks()


@contextmanager
def lightgbm_library() -> Iterator[Any]:
    """Yield the library to one thread at a time, limited to that thread's cores.

    LightGBM keeps one number of threads for the whole process, and sizes its buffers by it. Only its C interface
    can limit the calls that take no ``num_threads``, such as reading a model.
    """
    with _in_use:
        import lightgbm

        library, earlier = lightgbm.basic._LIB, ctypes.c_int()
        library.LGBM_GetMaxThreads(ctypes.byref(earlier))
        library.LGBM_SetMaxThreads(openmp_threads())
        try:
            yield lightgbm
        finally:
            library.LGBM_SetMaxThreads(earlier)


def booster_of(text: Tensor, lightgbm: Any) -> Any:
    return lightgbm.Booster(model_str=text.numpy().tobytes().decode())


def text_of(booster: Any, rounds: int | None = None) -> Tensor:
    return torch.tensor(np.frombuffer(booster.model_to_string(rounds).encode(), np.uint8))


def _table(config: BoostingConfig, columns: np.ndarray, n_outputs: int, inputs: Inputs, rows: np.ndarray) -> Any:
    features = inputs.store.features
    averaged = np.sort(columns[:TREE_MEAN_COLUMNS])
    if len(averaged) == inputs.n_features:
        means = neighbour_means(inputs, config, features, "as-given", rows)
    else:
        means = neighbour_means(inputs, config, features[:, averaged], averaged.tobytes(), rows)
    parts = [features[rows][:, columns], *means]
    if config.degrees:
        parts.append(degrees(inputs, config)[rows])
    if config.labels == "summary":
        summary = label_summary(inputs, config, n_outputs, rows)
        parts.append(summary.toarray() if summary.shape[1] <= _MOST_DENSE_COLUMNS else summary)
    if config.positions:
        parts.append(inputs.positions(config.positions, rows))
    if config.tables:
        aggregates = inputs.aggregates(config.tables, rows)
        parts.append(np.where(aggregates == 0, _UNDEFINED, aggregates))
        if scipy.sparse.issparse(parts[0]) and parts[0].shape[1] <= _MOST_DENSE_COLUMNS:
            parts = [part.toarray() if scipy.sparse.issparse(part) else part for part in parts]
    table = side_by_side(parts)
    return scipy.sparse.csr_matrix(table) if scipy.sparse.issparse(table) else table


def telling_columns(task: Task) -> np.ndarray:
    """Return the features that say most of the training labels, the most telling first."""
    relevance = task.target.feature_relevance(task.inputs.store.features[task.train.nodes], task.train.y)
    return np.argsort(-relevance, kind="stable")[:TREE_COLUMNS]


class Trees:
    """Fitted boosted trees, with as much of a network's interface as prediction needs."""

    def __init__(self, architecture: BoostingConfig, weights: Mapping[str, Tensor], target: Target) -> None:
        self.architecture, self._weights, self._target = architecture, dict(weights), target

    @cached_property
    def _booster(self) -> Any:
        with lightgbm_library() as lightgbm:
            return booster_of(self._weights["text"], lightgbm)

    @cached_property
    def _forest(self) -> Forest:
        return Forest.of(self._weights["text"].numpy().tobytes().decode())

    def state_dict(self) -> dict[str, Tensor]:
        return self._weights

    def eval(self) -> Self:
        return self

    def to(self, device: torch.device) -> Self:
        return self

    def __call__(self, inputs: Inputs, rows: Tensor | None = None) -> Tensor:
        index = np.arange(inputs.store.n_examples) if rows is None else rows.numpy(force=True)
        table = _table(self.architecture, self._weights["columns"].numpy(), self._target.width, inputs, index)
        if len(index) >= _MANY_ROWS and self._forest.pays_on(table, inputs.n_nodes):
            scores = self._forest.scores(table, self._target.trees_per_round)
        else:
            booster = self._booster
            with lightgbm_library():
                scores = booster.predict(table, raw_score=True, num_threads=openmp_threads())
        return torch.tensor(self._target.outputs_of_trees(scores)).float()


def _parameters(config: BoostingConfig, task: Task, training: TrainConfig, seed: int) -> dict[str, Any]:
    parameters = {
        "learning_rate": training.learning_rate,
        "lambda_l2": training.weight_decay,
        "num_leaves": config.leaves,
        "min_data_in_leaf": config.smallest_leaf,
        "feature_fraction": config.column_share,
        "extra_trees": config.random_cuts,
        "bagging_fraction": 0.8,
        "bagging_freq": int(len(task.train) >= 20),
        "max_delta_step": 5.0,  # a rare class has a flat loss, on which a Newton step is huge
        "metric": "None",
        "seed": seed % 2**31,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": openmp_threads(),
        "verbosity": -1,
        **task.target.tree_objective(task.train.y),
    }
    if task.shape.trees > MANY_TREES and config.random_cuts:
        # Random cuts vary the trees enough, and a bag would thin out small classes.
        parameters |= {"bagging_freq": 0, "max_delta_step": 2.0}
    return parameters


def _binning(table: Any) -> dict[str, Any]:
    """Columns that are mostly zero need few bins. LightGBM's sparse form is the slower one unless nearly all are."""
    filled = (table.getnnz(0) if scipy.sparse.issparse(table) else np.count_nonzero(table, 0)) / table.shape[0]
    return {
        "max_bin_by_feature": np.where(filled < 0.5, 15, 63).tolist(),
        "is_enable_sparse": bool(filled.mean() < 0.03),
    }


class TreeTrainer(Trainer):
    """Boosts for one round in each epoch."""

    def __init__(self, config: BoostingConfig, task: Task, training: TrainConfig, seed: int) -> None:
        self._config, self._task = config, task
        self._parameters = _parameters(config, task, training, seed)
        self._columns = telling_columns(task)
        self._booster: Any = None
        self._kept_rounds = 0
        self._earlier: Tensor | None = None  # the trees of an earlier spell, as text
        self._scores: Any = 0.0  # on validation
        self._scored_rounds = 0

    def _table(self, examples: Examples) -> Any:
        return _table(self._config, self._columns, self._task.target.width, self._task.inputs, examples.nodes)

    @cached_property
    def _validation_table(self) -> Any:
        return self._table(self._task.validation)

    def epoch(self, number: int, deadline: Deadline) -> bool:
        table = self._table(self._task.train) if self._booster is None else None
        with lightgbm_library() as lightgbm:
            if self._booster is None:
                parameters = self._parameters | _binning(table)
                y = self._task.train.y
                dataset = lightgbm.Dataset(table, y if y.ndim == 1 else None, params=_binning(table))
                earlier = None if self._earlier is None else booster_of(self._earlier, lightgbm)
                self._booster = lightgbm.train(parameters, dataset, 1, init_model=earlier, keep_training_booster=True)
            else:
                objective = self._parameters["objective"]
                self._booster.update(fobj=objective if callable(objective) else None)
        return True

    def outputs(self) -> Tensor:
        table = self._validation_table
        with lightgbm_library():
            first, rounds = self._scored_rounds, self._booster.current_iteration()
            if rounds > first:  # a round that finds no cut adds no tree
                self._scores = self._scores + self._booster.predict(
                    table, first, rounds - first, raw_score=True, num_threads=openmp_threads()
                )
        self._scored_rounds = rounds
        return torch.tensor(self._task.target.outputs_of_trees(self._scores), device=self._task.device).float()

    def keep(self) -> None:
        with lightgbm_library():
            self._kept_rounds = self._booster.current_iteration()

    def kept(self) -> Weights:
        return {"text": self._text(self._kept_rounds), "columns": torch.tensor(self._columns)}

    def _text(self, rounds: int | None) -> Tensor:
        with lightgbm_library():
            return text_of(self._booster, rounds)

    def state(self) -> dict[str, Any]:
        return {"text": self._text(None), "kept_rounds": self._kept_rounds}

    def restore(self, state: dict[str, Any]) -> None:
        self._earlier, self._kept_rounds = state["text"], state["kept_rounds"]
