"""LiM."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import torch

from torchlingam.errors import DataError
from torchlingam.estimators.fitted import full_precision
from torchlingam.estimators.progress import Progress
from torchlingam.estimators.published.linear_default import LinearDefault
from torchlingam.table.as_it_comes import Reading
from torchlingam.table.assumptions import warn
from torchlingam.table.convert import TableLike, as_frame
from torchlingam.table.device import Device

_OPTIMISER_OPTIONS = ("lambda1", "loss_type", "max_iter", "h_tol", "rho_max", "w_threshold")
_SEARCH = "the order search, which replaces lingam's optimiser"


@dataclass(eq=False, repr=False)
class LiM(LinearDefault):
    """A linear model of continuous and discrete variables (Zeng et al., 2022).

    This is `AutoLiNGAM(mechanisms="linear", hidden=False, loops=False)` under lingam's name.

    Parameters
    ----------
    lambda1, loss_type, max_iter, h_tol, rho_max, w_threshold
        These steer lingam's optimiser. They have no effect here, and warn if set.
    random_state, prior_knowledge, device, progress
        As for `DirectLiNGAM`.

    Attributes
    ----------
    adjacency_matrix_ : ndarray or Tensor of shape (variables, variables)
        Entry [i, j] is the effect of j on i, as log odds if i is binary. lingam's is transposed.
    """

    lambda1: float = 0.1
    loss_type: str = "mixed"
    max_iter: int = 150
    h_tol: float = 1e-8
    rho_max: float = 1e16
    w_threshold: float = 0.1
    _: KW_ONLY
    random_state: int | None = None
    prior_knowledge: Any = None
    device: Device = None
    progress: Progress = "auto"

    def _check_options(self) -> None:
        self._warn_if_set(_OPTIMISER_OPTIONS, _SEARCH)

    @full_precision
    def fit(  # type: ignore[override]
        self, X: TableLike, dis_con: Any = None, only_global: bool = False, is_poisson: bool = False
    ) -> Self:
        """Find the graph of X.

        Parameters
        ----------
        dis_con : array of shape (1, variables), optional
            0 makes a column's values unordered levels. With 1, or by default, its type is read from
            its dtype and its values.
        only_global : bool
            Has no effect, and warns if set.
        is_poisson : bool
            Whether the discrete columns are counts, which then keep their order and their slopes.
        """
        self._check_options()
        if only_global:
            warn(f"only_global=True has no effect with {_SEARCH}.", UserWarning)
        discrete = [] if dis_con is None else _discrete_columns(X, dis_con)
        reading = Reading(discrete if discrete and not is_poisson else None)
        return self._fit_and_keep(self._read_as_it_comes(X, reading), X)


def _discrete_columns(X: TableLike, dis_con: Any) -> list[Any]:
    frame = as_frame(X)
    shape = np.shape(X if frame is None else frame)
    marks = np.ravel(dis_con.cpu() if torch.is_tensor(dis_con) else dis_con)
    if len(shape) != 2 or len(marks) != shape[1] or not np.isin(marks, (0, 1)).all():
        raise DataError(
            "dis_con needs a 1 (continuous) or a 0 (discrete) for each column; "
            f"got {len(marks)} values, for a table of shape {tuple(shape)}."
        )
    places = np.flatnonzero(marks == 0).tolist()
    return places if frame is None else [str(frame.columns[place]) for place in places]
