"""lingam's simulator: scikit-learn models on a given graph, run again with some of them changed."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.utils import check_array, check_random_state

from torchlingam.dag import acyclic_order
from torchlingam.edges import Array
from torchlingam.errors import DataError, check_option

_METHODS = (None, "DirectLiNGAM", "ICALiNGAM", "BottomUpParceLiNGAM", "VARLiNGAM")


class CausalBasedSimulator:
    """Each row keeps its own noise, so a run with no change gives the table back.

    Attributes
    ----------
    train_result_ : dict
        For each variable: its `model`, `parent_names`, `predicted` and `residual`.
    """

    def train(
        self,
        X: Any,
        causal_graph: Any,
        cd_algo_name: str | None = None,
        models: Mapping[str, Any] | None = None,
        is_discrete: Sequence[bool] | None = None,
    ) -> Self:
        """Fit each variable to its parents: by `models`, or by linear or logistic regression.

        Parameters
        ----------
        causal_graph : adjacency matrix
            For "VARLiNGAM", one for each lag; the variables are then named as "x[t]" and "x[t-1]".
            For "BottomUpParceLiNGAM", NaN is no edge.
        """
        check_option("cd_algo_name", cd_algo_name, _METHODS)
        data, graph = pd.DataFrame(check_array(X)), np.array(causal_graph, float, ndmin=3)
        data.columns = [str(name) for name in getattr(X, "columns", data.columns)]
        size, lags = data.shape[1], len(graph) - 1
        if graph.shape[1:] != (size, size) or bool(lags) > (cd_algo_name == "VARLiNGAM"):
            raise DataError(f"causal_graph has shape {np.shape(causal_graph)}, for {size} columns.")
        if np.isnan(graph).any() and cd_algo_name != "BottomUpParceLiNGAM":
            raise DataError("causal_graph has NaN, which needs cd_algo_name='BottomUpParceLiNGAM'.")
        if cd_algo_name == "VARLiNGAM":
            steps = [data.shift(k).add_suffix(f"[t-{k}]" if k else "[t]") for k in range(lags + 1)]
            data = pd.concat(steps, axis=1)[lags:].reset_index(drop=True)
        edges = np.pad(np.nan_to_num(np.hstack(list(graph))) != 0, ((0, lags * size), (0, 0)))
        marks = np.tile([False] * size if is_discrete is None else is_discrete, lags + 1)
        self._data, self._discrete = data, set(data.columns[marks.astype(bool)])
        parents = {name: list(data.columns[row]) for name, row in zip(data, edges, strict=True)}
        self._order(parents)
        chosen = {self._known(name): self._checked(name, m) for name, m in (models or {}).items()}
        self.train_result_ = {n: self._trained(n, own, chosen.get(n)) for n, own in parents.items()}
        return self

    def run(
        self,
        changing_exog: Mapping[str, Any] | None = None,
        changing_models: Mapping[str, Mapping[str, Any]] | None = None,
        shuffle_residual: bool = False,
        random_state: Any = None,
    ) -> pd.DataFrame:
        """The table as it would have been.

        Parameters
        ----------
        changing_exog : dict, optional
            A continuous variable's noise, or a root's values, for every row.
        changing_models : dict, optional
            A variable's new `parent_names`, with their `coef` or a fitted `model`.
        """
        if not hasattr(self, "train_result_"):
            raise NotFittedError("Call train before run.")
        trained, rows, rng = self.train_result_, len(self._data), check_random_state(random_state)
        order = rng.choice(rows, rows, replace=False) if shuffle_residual else np.arange(rows)
        noise = {name: self._noise(name) for name in trained}
        for name, values in (changing_exog or {}).items():
            if self._known(name) in self._discrete or np.size(values) != rows:
                raise DataError(f"changing_exog needs {rows:,} values of a continuous variable.")
            noise[name] = check_array(np.ravel(values), ensure_2d=False)
        changed = {name: self._changed(name, own) for name, own in (changing_models or {}).items()}
        equations, table = trained | changed, self._data.copy()
        for name in self._order({name: own["parent_names"] for name, own in equations.items()}):
            model, own = equations[name]["model"], noise[name][order]
            inputs = table[equations[name]["parent_names"]].to_numpy()
            if model is None:
                table[name] = self._data[name].to_numpy()[order] if name in self._discrete else own
            elif name in self._discrete:
                below = model.predict_proba(inputs).cumsum(1)[:, :-1] < own[:, None]
                table[name] = np.asarray(model.classes_)[below.sum(1)]
            else:
                table[name] = np.ravel(model.predict(inputs)) + own
        return table

    def _trained(self, name: str, parents: list[str], model: Any) -> dict[str, Any]:
        inputs, values = self._data[parents].to_numpy(), self._data[name].to_numpy()
        if not parents:
            return {"model": None, "parent_names": [], "predicted": None, "residual": values}
        plain = LogisticRegression() if name in self._discrete else LinearRegression()
        model = clone(plain if model is None else model).fit(inputs, values)
        predicted = np.ravel(model.predict(inputs))
        residual = None if name in self._discrete else values - predicted
        return {
            "model": model,
            "parent_names": parents,
            "predicted": predicted,
            "residual": residual,
        }

    def _noise(self, name: str) -> Array:
        """A level's is a uniform draw among those that give the level which was seen."""
        own, rows = self.train_result_[name], np.arange(len(self._data))
        if name not in self._discrete:
            return np.asarray(own["residual"])
        level = np.unique(self._data[name], return_inverse=True)[1]
        if own["model"] is None:
            chances = np.tile(np.bincount(level) / len(rows), (len(rows), 1))
        else:
            chances = own["model"].predict_proba(self._data[own["parent_names"]].to_numpy())
        draws = np.random.default_rng(list(self._data).index(name)).random(len(rows))
        return np.asarray((chances.cumsum(1) - draws[:, None] * chances)[rows, level])

    def _changed(self, name: str, stated: Mapping[str, Any]) -> dict[str, Any]:
        discrete = self._known(name) in self._discrete
        parents = [self._known(parent) for parent in stated["parent_names"]]
        if not parents or stated.get("coef") is None:
            model = self._checked(name, stated.get("model")) if parents else None
        elif len(stated["coef"]) != len(parents) or (discrete and self._data[name].nunique() > 2):
            raise ValueError(f"{name!r} needs a coef for each parent, and two levels at most.")
        else:
            model = _Line(np.asarray(stated["coef"], float), np.unique(self._data[name]))
        return {"parent_names": parents, "model": model}

    def _known(self, name: str) -> str:
        check_option("variable", name, list(self._data))
        return name

    def _checked(self, name: str, model: Any) -> Any:
        wanted = "predict_proba" if name in self._discrete else "predict"
        is_right_kind = is_classifier if name in self._discrete else is_regressor
        if not hasattr(model, wanted) or not is_right_kind(model):
            kind = "classifier with predict_proba" if name in self._discrete else "regressor"
            raise ValueError(f"The model of {name!r} must be a {kind}.")
        return model

    def _order(self, parents: Mapping[str, list[str]]) -> list[str]:
        order = acyclic_order(np.array([self._data.columns.isin(own) for own in parents.values()]))
        if len(order) < len(parents):
            raise DataError("The graph has a cycle, which the simulator cannot run.")
        return list(self._data.columns[order])


class _Line:
    """With no intercept. For two levels, it gives the log odds of the second."""

    def __init__(self, weights: Array, levels: Array) -> None:
        self.weights, self.classes_ = weights, levels

    def predict(self, inputs: Array) -> Array:
        return inputs @ self.weights

    def predict_proba(self, inputs: Array) -> Array:
        return np.asarray(expit(np.outer(self.predict(inputs), [-1, 1])))
