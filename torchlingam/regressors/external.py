"""Regressors that work on NumPy arrays: scikit-learn's, pygam's and plain functions."""

import copy
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sklearn.base import clone
from torch import Tensor

from torchlingam.edges import Array
from torchlingam.regressors.interface import FittedFunction, KeptRegressor, Task

FOLDS = 5

NETWORK_ADVICE = (
    "For a network, pass `tl.regressors.Network(factory)`, where `factory(n_inputs)` makes the "
    "nn.Module."
)


def label(regressor: Any) -> str:
    return getattr(regressor, "__name__", type(regressor).__name__)


def checked_predictions(predictions: Any, like: Tensor, name: str) -> Tensor:
    """One finite value for each of the rows of `like`, (..., rows), as a tensor beside it."""
    rows = like.shape[-1]
    if isinstance(predictions, Tensor):
        predictions = predictions.detach().cpu().double()
    values = np.asarray(predictions)
    if values.shape not in ((rows,), (rows, 1)) or values.dtype.kind not in "biuf":
        raise ValueError(
            f"The regressor {name} returned {type(predictions).__name__} of shape {values.shape}. "
            f"Expected numbers of shape ({rows},) or ({rows}, 1)."
        )
    if not np.isfinite(values).all():
        raise ValueError(f"The regressor {name} returned NaN or infinite predictions.")
    return torch.from_numpy(values.reshape(rows).astype(np.float64)).to(like.device)


def _array(values: Tensor) -> Array:
    """A copy, rows first, which the user's code is free to overwrite."""
    return values.cpu().numpy().T.copy()


@dataclass(frozen=True)
class ModelFunction:
    model: Any

    def __call__(self, inputs: Tensor, target: Tensor | None) -> Tensor:
        return checked_predictions(self.model.predict(_array(inputs)), inputs, label(self.model))


@dataclass(frozen=True)
class Refitting:
    """A function (X, y) -> fitted values keeps no model, so it fits again on each table."""

    function: Callable[[Array, Array], Any]

    def __call__(self, inputs: Tensor, target: Tensor | None) -> Tensor:
        name = label(self.function)
        if target is None:
            raise ValueError(
                f"The regressor {name} is a plain function, which cannot predict at new values. "
                "Use one that has fit and predict."
            )
        try:
            fitted = self.function(_array(inputs), _array(target))
        except TypeError as error:
            error.add_note(f"The regressor {name} was called with arrays (X, y). {NETWORK_ADVICE}")
            raise
        return checked_predictions(fitted, inputs, name)


class ModelRegressor(KeptRegressor):
    """A fresh model with `fit` and `predict` for each regression."""

    def __init__(self, columns: Tensor, fresh: Callable[[int], Any], held_out: bool) -> None:
        super().__init__(columns)
        self.fresh, self.held_out = fresh, held_out

    def _function(self, task: Task, rows: Tensor | slice = slice(None)) -> ModelFunction:
        model = self.fresh(len(task.predictors))
        inputs, target = self.columns[list(task.predictors)], self.columns[task.target]
        model.fit(_array(inputs[:, rows]), _array(target[rows]))
        return ModelFunction(model)

    def functions(self, tasks: Sequence[Task]) -> list[FittedFunction]:
        return [self._function(task) for task in tasks]

    def _fitted_values(self, tasks: Sequence[Task]) -> Tensor:
        fitted = self.columns.new_empty(len(tasks), self.columns.shape[1])
        folds = torch.arange(fitted.shape[1], device=fitted.device) % FOLDS
        for values, task in zip(fitted, tasks, strict=True):
            inputs = self.columns[list(task.predictors)]
            if not self.held_out:
                values[:] = self._function(task)(inputs, None)
                continue
            for held in (folds == fold for fold in range(FOLDS)):
                values[held] = self._function(task, ~held)(inputs[:, held], None)
        return fitted


class ForestRegressor(ModelRegressor):
    """A row is predicted by the trees that never drew it, so one forest does the work of five."""

    def __init__(self, columns: Tensor, fresh: Callable[[int], Any]) -> None:
        super().__init__(columns, fresh, held_out=True)
        self._enough_trees = True

    def _fitted_values(self, tasks: Sequence[Task]) -> Tensor:
        fitted = self.columns.new_empty(len(tasks), self.columns.shape[1])
        for values, task in zip(fitted, tasks, strict=True):
            found = self._out_of_bag(task) if self._enough_trees else None
            self._enough_trees = found is not None
            values[:] = super()._fitted_values([task])[0] if found is None else found
        return fitted

    def _out_of_bag(self, task: Task) -> Tensor | None:
        """None if some row is in every tree."""
        forest, inputs = self._function(task).model, self.columns[list(task.predictors)]
        points = _array(inputs).astype(np.float32)  # as the trees were fitted
        sums, counts = np.zeros((2, len(points)))
        for tree, drawn in zip(forest.estimators_, forest.estimators_samples_, strict=True):
            unseen = np.bincount(drawn, minlength=len(points)) == 0
            sums[unseen] += tree.predict(points[unseen], check_input=False)
            counts += unseen
        return checked_predictions(sums / counts, inputs, label(forest)) if counts.all() else None


class FunctionRegressor(KeptRegressor):
    def __init__(self, columns: Tensor, function: Callable[[Array, Array], Any]) -> None:
        super().__init__(columns)
        self.function = Refitting(function)

    def functions(self, tasks: Sequence[Task]) -> list[FittedFunction]:
        return [self.function] * len(tasks)

    def _fitted_values(self, tasks: Sequence[Task]) -> Tensor:
        targets = self.columns[[task.target for task in tasks]]
        inputs = (self.columns[list(task.predictors)] for task in tasks)
        fitted = torch.stack(list(map(self.function, inputs, targets)))
        if ((fitted - targets).abs().amax(-1) < 1e-12).any():
            raise ValueError(
                f"The regressor {label(self.function.function)} returned y itself, which leaves no "
                "residual to test. Return smoothed or held-out predictions."
            )
        return fitted


def seeded_clone(model: Any, seed: int) -> Any:
    """An unfitted copy in which every `random_state` left at None is `seed`."""
    fresh = clone(model, safe=False)
    if hasattr(fresh, "get_params"):
        parameters = fresh.get_params().items()
        unset = [k for k, v in parameters if k.split("__")[-1] == "random_state" and v is None]
        if unset:
            fresh.set_params(**dict.fromkeys(unset, seed))
    return fresh


def is_bagged_forest(model: Any) -> bool:
    """A subclass with its own `predict` may not be the mean of its trees, and does not count."""
    ensemble = sys.modules.get("sklearn.ensemble")
    return (
        ensemble is not None
        and getattr(type(model), "predict", None) is ensemble.RandomForestRegressor.predict
        and bool(model.bootstrap)
    )


def is_pygam(model: Any) -> bool:
    return "pygam" in sys.modules and isinstance(model, sys.modules["pygam"].GAM)


def resized_gam(template: Any, inputs: int) -> Any:
    """An unfitted copy of a pygam model, with the template's kind of term for each predictor."""
    from pygam.terms import Term, TermList

    fresh = copy.deepcopy(template)
    for fitted in [name for name in vars(fresh) if name.endswith("_")]:
        delattr(fresh, fitted)
    if isinstance(fresh.terms, TermList):
        kinds = [{**term.info, "feature": 0} for term in fresh.terms if not term.isintercept]
        if not kinds or "terms" in kinds[0] or kinds.count(kinds[0]) < len(kinds):
            raise ValueError(
                f"The regressor {label(template)} has terms that differ by column, but each "
                "regression has its own columns. Give it one term, which every predictor will get."
            )
        terms = (Term.build_from_info({**kinds[0], "feature": j}) for j in range(inputs))
        fresh.terms = TermList(*terms)
    return fresh
