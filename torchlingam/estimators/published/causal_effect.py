"""lingam's CausalEffect: what an intervention does to a predictive model's output."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import optimize

from torchlingam.edges import Array, is_symmetric
from torchlingam.estimators.fitted import FittedEstimator
from torchlingam.graph import CausalGraph
from torchlingam.model.equations import EquationSystem
from torchlingam.table.coding import Coding
from torchlingam.table.convert import TableLike, read_source
from torchlingam.variables import Variable


class CausalEffect:
    """Intervenes on the row of means, and passes the result to a model of one variable.

    That model is fitted on X less the target's column. Variables are labels or positions.

    Parameters
    ----------
    causal_model : a fitted estimator, or an adjacency matrix
    """

    def __init__(self, causal_model: Any) -> None:
        self.causal_model = causal_model

    def estimate_effects_on_prediction(
        self, X: TableLike, target_index: Variable, pred_model: Any
    ) -> Array:
        """How far the prediction moves when each variable goes up, or down, by a standard
        deviation, as (variables, 2). For a classifier that is the difference between its two
        classes' probabilities."""
        means = _Means(self.causal_model, X, target_index, pred_model)
        predict = pred_model.predict
        if hasattr(pred_model, "predict_proba"):
            predict = lambda inputs: np.diff(pred_model.predict_proba(inputs))  # noqa: E731
        found = np.stack([means.output(predict, v, [1, -1, 0]) for v in range(len(means.mean))])
        return np.abs(found[:, :2] - found[:, 2:])

    def estimate_optimal_intervention(
        self,
        X: TableLike,
        target_index: Variable,
        pred_model: Any,
        intervention_index: Variable,
        desired_output: float,
    ) -> float:
        """The value that brings the prediction, or a classifier's log odds, to the one desired."""
        means = _Means(self.causal_model, X, target_index, pred_model)
        variable = means.coding.variables.index(intervention_index)
        predict = getattr(pred_model, "decision_function", pred_model.predict)

        def miss(shift: float) -> float:
            return float(means.output(predict, variable, [shift])[0]) - desired_output

        name = means.coding.variables.names[variable]
        if miss(-1) == miss(1):
            raise ValueError(f"Setting {name!r} does not move the prediction.")
        found = optimize.root_scalar(miss, x0=-1.0, x1=1.0, method="secant")
        if not found.converged:
            raise ValueError(f"No value of {name!r} was found that gives {desired_output}.")
        return float(means.mean[variable] + found.root * means.spread[variable])


class _Means:
    def __init__(self, model: Any, X: TableLike, target: Variable, predictor: Any) -> None:
        if (classes := len(getattr(predictor, "classes_", ()))) > 2:
            raise ValueError(f"A classifier must have two classes; this one has {classes}.")
        if isinstance(model, FittedEstimator):
            scm = model.structural_model_
            self.coding, self.equations = scm.coding, scm.equations
        else:
            source = read_source(X)
            graph = CausalGraph(model, source.labels or source.names)
            if is_symmetric(graph.edge_list.kind).any():
                raise ValueError("The matrix has a confounded or undirected pair.")
            self.coding = Coding(graph.variables, source.labels is not None)
            zeros = torch.from_numpy(np.zeros(len(graph.names)))
            self.equations = EquationSystem.of(graph.edge_list, zeros, {})
        values = self.coding.read(X).columns(torch.device("cpu")).numpy()
        self.mean, self.spread = np.nanmean(values, 1), np.nanstd(values, 1)
        self.target = self.coding.variables.index(target)
        self.names = getattr(predictor, "feature_names_in_", None)

    def output(self, predict: Callable[[Any], Any], variable: int, shifts: list[float]) -> Array:
        """With the variable moved by each of `shifts`, in standard deviations."""
        like = self.equations.intercept
        rows = like.new_tensor(self.mean)[:, None].repeat(1, len(shifts))
        moves = like.new_tensor(shifts) * self.spread[variable]
        with torch.no_grad():
            after = self.equations.counterfactual(rows, {variable: lambda mean: mean + moves})
        table = pd.DataFrame(after.T.cpu().numpy(), columns=self.coding.variables.names)
        inputs = table.drop(columns=table.columns[self.target])
        return np.ravel(predict(inputs.to_numpy() if self.names is None else inputs[self.names]))
