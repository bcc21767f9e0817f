"""How large the error of each predicted number is likely to be, by small boosted trees on the validation errors."""

from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from graphwright.kernels.threads import openmp_threads
from graphwright.nn.inputs import Inputs
from graphwright.training.task import Task
from graphwright.training.trees import booster_of, lightgbm_library, telling_columns, text_of

_MOST_COLUMNS, _MOST_ROWS = 48, 5000
_FOLDS, _MOST_ROUNDS, _PATIENCE = 4, 200, 12
_LEAST_ERROR = 0.02  # of the mean one, as the loss takes a logarithm
_PARAMETERS = {
    "objective": "gamma",
    "metric": "gamma",
    "learning_rate": 0.1,
    "num_leaves": 4,
    "min_data_in_leaf": 15,
    "lambda_l2": 10.0,
    "max_bin": 31,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}
FEWEST_ERRORS = 60


def _table(inputs: Inputs, columns: Tensor, nodes: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Return the prediction, the degree, how many neighbours' labels are known and how they vary, and some features."""
    store = inputs.store
    features = store.features[nodes][:, columns.numpy()]
    features = features.toarray() if scipy.sparse.issparse(features) else features
    if store.aggregates is not None:  # the first are those of the nearest rows
        features = np.hstack([features, store.aggregates[nodes, :_MOST_COLUMNS]])
    if store.is_typed:
        return np.column_stack([predicted, features]).astype(np.float32)
    near = inputs.near("undirected").members[nodes]
    labels = np.zeros(inputs.n_nodes) if inputs.has_classes else np.nan_to_num(inputs.visible_labels[:, 0])
    known, sums, squares = (near @ np.column_stack([inputs.is_visible, labels, labels**2])).T
    variance = squares / known.clip(1) - (sums / known.clip(1)) ** 2
    return np.column_stack([predicted, np.diff(near.indptr), known, variance.round(5), features]).astype(np.float32)


class Spread(NamedTuple):
    """Predicts a node's absolute error, relative to the mean one."""

    text: Tensor  # LightGBM's
    columns: Tensor  # the features that it reads

    @classmethod
    def fit(cls, task: Task, inputs: Inputs, predicted: np.ndarray, errors: np.ndarray) -> tuple[Self, np.ndarray]:
        """Return the model, and its predictions for the validation examples by trees that were not fitted to them.

        Args:
            inputs: The task's, with only the labels that a saved model will have.
            predicted: For each validation example, on the transformed scale, as are the ``errors``.
        """
        columns = torch.tensor(telling_columns(task.sampled(_MOST_ROWS))[:_MOST_COLUMNS])
        table = _table(inputs, columns, task.validation.nodes, predicted)
        rows = np.random.default_rng(0).permutation(len(errors))[:_MOST_ROWS]
        sizes = np.abs(errors[rows]) / (np.abs(errors).mean() or 1) + _LEAST_ERROR
        places = np.arange(len(rows))
        folds = [(places[places % _FOLDS != k], places[k::_FOLDS]) for k in range(_FOLDS)]
        threads: dict[str, Any] = {"num_threads": openmp_threads()}
        with lightgbm_library() as lightgbm:
            parameters, dataset = _PARAMETERS | threads, lightgbm.Dataset(table[rows], sizes)
            stopping = [lightgbm.early_stopping(_PATIENCE, verbose=False)]
            trial = lightgbm.cv(parameters, dataset, _MOST_ROUNDS, folds, callbacks=stopping, return_cvbooster=True)
            rounds = len(trial["valid gamma-mean"])
            booster = lightgbm.train(parameters, dataset, rounds)
            unseen = booster.predict(table, **threads)
            for (_, held), own in zip(folds, trial["cvbooster"].boosters, strict=True):
                unseen[rows[held]] = own.predict(table[rows[held]], num_iteration=rounds, **threads)
            return cls(text_of(booster), columns), unseen

    def __call__(self, inputs: Inputs, nodes: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        table = _table(inputs, self.columns, nodes, predicted)
        with lightgbm_library() as lightgbm:
            return booster_of(self.text, lightgbm).predict(table, num_threads=openmp_threads())
