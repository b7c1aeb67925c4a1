"""lingam's bootstrap for a table with gaps."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchlingam.constraints import Constraints
from torchlingam.edges import Array
from torchlingam.errors import DataError, check_count
from torchlingam.estimators.default.hidden import Allowed
from torchlingam.estimators.default.search import default_structure
from torchlingam.estimators.fitted import full_precision
from torchlingam.graph.knowledge import read_knowledge
from torchlingam.regression.factor import standardise_, triangular_factor
from torchlingam.regression.linear import parent_weights
from torchlingam.rows import Rows
from torchlingam.table.as_it_comes import Reading
from torchlingam.table.assumptions import warn
from torchlingam.table.canonical import seed_from
from torchlingam.table.convert import Source, TableLike, read_source
from torchlingam.table.gate import checked_table
from torchlingam.table.imputation import GivenCopies
from torchlingam.table.table import Table

__all__ = ["BaseMultiGroupCDModel", "BaseMultipleImputation", "bootstrap_with_imputation"]


_CPU = torch.device("cpu")


class BaseMultipleImputation(ABC):
    """Your own way to fill the gaps of each resample."""

    @abstractmethod
    def fit_transform(self, X: Array) -> Sequence[Array]:
        """Completed copies of X, which is (rows, variables) with NaN in its gaps."""


class BaseMultiGroupCDModel(ABC):
    """Your own way to find one graph for the completed copies of each resample."""

    @abstractmethod
    def before_imputation(self, X: Array) -> None:
        """Is shown each resample with its gaps."""

    @abstractmethod
    def fit(self, X_list: list[Array]) -> tuple[Any, Any]:
        """A causal order, and an adjacency matrix for each copy."""


@full_precision
def bootstrap_with_imputation(
    X: TableLike,
    n_sampling: int,
    n_repeats: int = 10,
    imp: BaseMultipleImputation | None = None,
    cd_model: BaseMultiGroupCDModel | None = None,
    prior_knowledge: Any = None,
    apply_prior_knowledge_softly: bool = False,
    random_state: int | None = None,
) -> tuple[NDArray[np.int64], Array, NDArray[np.int64], Array]:
    """Resample the rows, complete each resample `n_repeats` times, and find one graph for those.

    By default the gaps are drawn, and the graph found, as by `mLiNGAM`. Each copy then gets its own
    least-squares weights. `mLiNGAM().bootstrap(X)` gives the usual `BootstrapResult` instead.

    Returns
    -------
    causal_orders : ndarray of shape (n_sampling, variables)
    adjacency_matrices : ndarray of shape (n_sampling, n_repeats, variables, variables)
    resampled_indices : ndarray of shape (n_sampling, rows)
    imputation_results : ndarray of shape (n_sampling, n_repeats, rows, variables)
        The values that were filled in, and NaN elsewhere.
    """
    check_count("n_sampling", n_sampling, 1)
    check_count("n_repeats", n_repeats, 1)
    _check_hook("imp", imp, BaseMultipleImputation)
    _check_hook("cd_model", cd_model, BaseMultiGroupCDModel)
    if apply_prior_knowledge_softly:
        warn("apply_prior_knowledge_softly=True has no effect with this search.", UserWarning)
    if cd_model is not None and prior_knowledge is not None:
        warn("prior_knowledge has no effect with a cd_model of your own.", UserWarning)
    read_source(X)  # the results are arrays of numbers, so text is refused
    coding, source = Reading()(X)
    if coding.given is not None:
        raise DataError(" ".join([*coding.notes, "Drop such columns first."]))
    for note in coding.notes:
        warn(note)
    constraints, rows = read_knowledge(prior_knowledge, coding.variables), len(source.values)
    rng, results = np.random.default_rng(seed_from(random_state)), []
    for number in range(n_sampling):
        resample = source.take(picked := rng.integers(rows, size=rows))
        columns = resample.columns(_CPU)
        if cd_model is not None:
            cd_model.before_imputation(columns.T.numpy().copy())
        try:
            copies, table = _completed(columns, resample, imp, n_repeats, int(rng.integers(2**31)))
            if cd_model is None:
                found = _default_graph(copies, table or _stacked(copies, resample), constraints)
            else:
                found = _own_graph(copies, cd_model)
        except DataError as error:
            raise DataError(f"In resample {number}: {error}") from None
        results.append((*found, picked, copies.where(columns.isnan(), torch.nan).mT.numpy()))
    orders, matrices, indices, filled = map(np.stack, zip(*results, strict=True))
    return orders, matrices, indices, filled


def _check_hook(name: str, hook: object, base: type) -> None:
    if hook is not None and not isinstance(hook, base):
        raise ValueError(f"{name} must be an instance of a subclass of {base.__name__}.")


def _completed(
    columns: Tensor, source: Source, imp: BaseMultipleImputation | None, count: int, seed: int
) -> tuple[Tensor, Table | None]:
    """(copies, variables, rows), and the table to search if that came with them."""
    if imp is None:
        table = checked_table(source, _CPU, wide=True)
        if table.gaps is None:
            return columns.expand(count, -1, -1), table
        return table.gaps.draws(count, seed), table
    copies = np.array(imp.fit_transform(columns.T.numpy().copy()), float)
    if copies.shape[1:] != columns.T.shape or not np.isfinite(copies).all():
        raise ValueError(
            f"imp.fit_transform must return tables of shape {tuple(columns.T.shape)} with no gaps."
        )
    return torch.from_numpy(copies).mT, None


def _stacked(copies: Tensor, source: Source) -> Table:
    values, missing = copies.mT.flatten(0, 1), source.columns(_CPU).isnan()
    table = checked_table(replace(source, values=values, row_labels=range(len(values))), wide=True)
    return replace(table, row_set=Rows(missing.shape[1]), gaps=GivenCopies(missing, len(copies)))


def _default_graph(
    copies: Tensor, table: Table, constraints: Constraints
) -> tuple[NDArray[np.int64], Array]:
    structure = default_structure(table, constraints, "linear", Allowed(), False, thorough=False)[1]
    assert structure.order is not None
    columns = copies.clone(memory_format=torch.contiguous_format)
    scale = standardise_(columns, columns.amin(-1), columns.amax(-1))[1].numpy()
    weights = parent_weights(structure.possible_parents().numpy(), triangular_factor(columns))
    return structure.order.numpy(), weights.numpy() * scale[..., None] / scale[:, None]


def _own_graph(copies: Tensor, cd_model: BaseMultiGroupCDModel) -> tuple[NDArray[np.int64], Array]:
    found, variables = cd_model.fit(list(copies.mT.numpy().copy())), copies.shape[1]
    if not isinstance(found, tuple) or len(found) != 2:
        raise ValueError("cd_model.fit must return a tuple: a causal order, and the matrices.")
    order, matrices = np.asarray(found[0]), np.asarray(found[1], float)
    if not np.array_equal(np.sort(order, None), range(variables)):
        raise ValueError("The order from cd_model.fit must list each column's number once.")
    if matrices.shape[-2:] != (variables, variables):
        raise ValueError(f"The matrices from cd_model.fit must be {variables} by {variables}.")
    return order, matrices
