"""The public face of the fitted equations."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from torchlingam.errors import DataError, check_count
from torchlingam.graph.files import PathLike, write_file
from torchlingam.model import archive
from torchlingam.model.attribution import attributed
from torchlingam.model.equations import EquationSystem, Interventions
from torchlingam.model.noise import EmpiricalNoise
from torchlingam.table.answers import array_like, in_library_of, table_like
from torchlingam.table.assumptions import warn
from torchlingam.table.coding import Coding
from torchlingam.table.convert import TableLike, as_frame
from torchlingam.variables import Variable

Do = Mapping[Variable, Any] | None

_FAR = 0.25  # of the range of the data, past either end


class StructuralModel(nn.Module):
    """Each variable as a function of its parents and its own noise, in the data's units.

    Get one as an estimator's `structural_model_`, or from `load`.

    `do` maps variables to what they are set to: a number, a tensor with a value for each row, or a
    function of the values that the variable would have had. Gradients reach those and the
    parameters.

    A tensor may have leading batch dimensions, and the values in `do` broadcast to them.

    In a tensor, a category is its number in `levels`. A cell that rests on a gap is NaN. After a
    fit with groups, `groups` is one label or one for each row, where X does not tell them.

    Attributes
    ----------
    feature_names_in_ : ndarray of str
        The columns, in the order that every tensor here has them.
    levels : dict
        For each categorical variable, the number of each of its labels.
    """

    def __init__(
        self, coding: Coding, equations: EquationSystem, noise: EmpiricalNoise, reach: Any = None
    ) -> None:
        """`reach` is each variable's least and greatest value in the data."""
        super().__init__()
        self.reach = reach
        self.coding, self.equations, self.noise_law = coding, equations, noise
        self.feature_names_in_ = np.array(coding.variables.names, dtype=object)
        labels = coding.variables.labels
        self.levels = {labels[v]: dict(lv.codes) for v, lv in coding.levels.items() if lv.codes}

    def forward(self, noise: Tensor, do: Do = None, *, groups: Any = None) -> Tensor:
        """The rows that this (rows, variables) noise gives. It undoes the method `noise`."""
        values = self.equations(self._columns(noise, groups), self._interventions(do, noise))
        return self._rows(values, noise)

    def sample(
        self,
        rows: int,
        do: Do = None,
        generator: torch.Generator | None = None,
        *,
        groups: Any = None,
    ) -> Tensor:
        """New rows, as (rows, variables). Their noise is drawn from the fitted residuals."""
        check_count("rows", rows, 0)
        noise, variables = self.noise_law.sample(rows, generator), len(self.coding.variables)
        if groups is not None:
            noise = self._columns(noise[:variables].T, groups)
        values: Tensor = self.equations(noise, self._interventions(do))
        return values[:variables].T

    def counterfactual(
        self,
        X: TableLike,
        do: Do = None,
        generator: torch.Generator | None = None,
        *,
        groups: Any = None,
    ) -> Any:
        """What each row of X would have been, with its own noise. The result has X's type.

        A discrete variable does not reveal its noise, so that is drawn: by default, the same way
        each time.
        """
        before, variables = self._columns(X, groups), self.coding.variables
        after = self.equations.counterfactual(before, self._interventions(do, X), generator)
        before, after = self._rows(before, X), self._rows(after, X)
        for variable, value in (do or {}).items():
            if callable(value) and not isinstance(X, Tensor):
                index = variables.index(variable)
                self._warn_if_far(index, after[:, index].nanmedian().item())
        if isinstance(X, Tensor) or (frame := as_frame(X)) is None:
            return array_like(after, X)
        same = ((after == before) | (after.isnan() & before.isnan())).cpu().numpy()
        changed = table_like(after, frame, variables.labels)
        return in_library_of(self.coding.restored(changed, same, frame), X)

    def noise(self, X: TableLike, *, groups: Any = None) -> Any:
        """The noise that gave each cell of X, in X's type."""
        noise, variables = self.equations.noise(self._columns(X, groups)), self.coding.variables
        return table_like(self._rows(noise, X), X, variables.labels)

    def log_prob(
        self, X: TableLike, do: Iterable[Variable] | None = None, *, groups: Any = None
    ) -> Any:
        """Each row's log density: a Series for a DataFrame, and otherwise of X's type.

        `do` names the variables that an experiment set in these rows, which then have no term. X
        holds what they were set to, so the values of a dict are not read.
        """
        cut = [
            self.coding.variables.index(own) for own in ([do] if isinstance(do, str) else do or ())
        ]
        terms = self.equations.log_prob(self._columns(X, groups), self.noise_law.log_density, cut)
        values = array_like(self._rows(terms, X).sum(-1), X)
        if isinstance(X, pd.DataFrame):
            return pd.Series(values, X.index, name="log_prob")
        return values

    def attribute(self, X: TableLike, target: Variable, *, groups: Any = None) -> Any:
        """Each variable's part in how far `target` lies from normal, in its units and X's type.

        Normal is what it would be with every noise at its mean, and a row's parts sum to the
        difference. They are Shapley values: exact for lines, and otherwise from six orders.
        """
        variables, noise = self.coding.variables, self.equations.noise(self._columns(X, groups))
        usual = self.noise_law.residuals.mean(-1)
        parts = attributed(self.equations, noise, usual, variables.index(target), len(variables))
        return table_like(self._rows(parts, X), X, variables.labels)

    def save(self, path: PathLike) -> None:
        """Write a versioned file that holds only numbers and text. A failure writes nothing."""
        write_file(path, archive.to_bytes(self.coding, self.equations, self.noise_law, self.reach))

    @classmethod
    def load(cls, path: PathLike) -> "StructuralModel":
        """Read what `save` wrote, in this release or an earlier one. It runs no pickle."""
        return cls(*archive.from_file(path))

    def _rows(self, columns: Tensor, X: TableLike) -> Tensor:
        rows = columns[: len(self.coding.variables)].T
        if not isinstance(X, Tensor):
            return rows
        return rows.reshape(*X.shape[:-1], rows.shape[1]).to(X.device)

    def _columns(self, X: TableLike, groups: Any) -> Tensor:
        like, variables, grouping = (
            self.equations.intercept,
            len(self.coding.variables),
            self.coding.grouping,
        )
        if groups is not None and grouping is None:
            raise ValueError("The model was fitted without groups.")
        if not isinstance(X, Tensor):
            source = self.coding.read(X, groups)
            return source.with_groups(source.columns(like.device)).to(like.dtype)
        X = self.coding.own_part(X.flatten(0, -2) if X.ndim > 2 else X)
        if X.ndim != 2 or X.shape[1] != variables:
            raise DataError(
                f"Expected a tensor of shape (rows, {variables}); got {tuple(X.shape)}."
            )
        if grouping is None:
            return X.T.to(like).contiguous()
        return torch.cat(
            [X.T.to(like), like.new_tensor(grouping.numbers(None, len(X), groups))[None]]
        )

    def _interventions(self, do: Do, X: TableLike = None) -> Interventions:
        if do is not None and not isinstance(do, Mapping):
            raise TypeError(f"do maps variables to values, as in {{'dose': 2.0}}; got {do!r}.")
        interventions: dict[int, Callable[[Tensor], Tensor]] = {}
        shape = X.shape[:-1] if isinstance(X, Tensor) else (-1,)
        for variable, value in (do or {}).items():
            index = self.coding.variables.index(variable)
            if index in interventions:
                raise ValueError(f"do sets {self.coding.variables.names[index]!r} twice.")
            interventions[index] = partial(self._set, index, value, shape)
        return interventions

    def _warn_if_far(self, variable: int, values: Any) -> None:
        if self.reach is None or torch.compiler.is_compiling() or not np.size(values):
            return
        low, high = self.reach[variable]
        if np.max(np.abs(values - np.clip(values, low, high))) > _FAR * (high - low):
            warn(
                f"do sets {self.coding.variables.names[variable]!r} far outside the data, which "
                f"run from {low:.4g} to {high:.4g}. The equations are only a guess there."
            )

    def _set(self, variable: int, value: Any, shape: Any, natural: Tensor) -> Tensor:
        name, natural = self.coding.variables.names[variable], natural.reshape(shape)
        value = value(natural) if callable(value) else value
        if not isinstance(value, Tensor):
            value = self.coding.numbers(variable, value)
            self._warn_if_far(variable, value)
        values = torch.as_tensor(value, dtype=natural.dtype, device=natural.device)
        sizes = zip(values.shape[::-1], natural.shape[::-1], strict=False)
        if values.ndim > natural.ndim or any(own not in (1, size) for own, size in sizes):
            raise ValueError(
                f"do gives {name!r} a value of shape {tuple(values.shape)}. Give one number, or "
                f"one for each of the {natural.numel()} rows."
            )
        return values.expand_as(natural).flatten()
