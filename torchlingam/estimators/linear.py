"""The estimators that find an order, then regress each variable on those before it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchlingam.errors import check_option
from torchlingam.estimators.base import full_precision
from torchlingam.estimators.linear_model import LinearModel
from torchlingam.ops.contrasts import contrasts, entropy, entropy_from
from torchlingam.ordering.constraints import Constraints
from torchlingam.ordering.refinement import refine_order
from torchlingam.regression.linear import constrain_, edge_weights, parent_weights
from torchlingam.regression.rule import Rule
from torchlingam.table.assumptions import warn_of_gaussian_residuals
from torchlingam.table.canonical import column_order, row_order, seed_from
from torchlingam.table.convert import TableLike
from torchlingam.table.gate import Table
from torchlingam.table.sharded import Sharded, read_sharded


@dataclass(frozen=True)
class Structure:
    """What a search found. A variable's parents are chosen from `parents` if that is given, or
    else from the `earlier` first variables of the order, or else from all before it."""

    order: Tensor
    entropies: Tensor | None = None  # of the residuals, if the search has them
    earlier: Tensor | None = None
    parents: Tensor | None = None

    def allowed(self) -> Tensor:
        if self.parents is not None:
            return self.parents
        place = self.order.argsort()
        return place < (place if self.earlier is None else self.earlier[place])[:, None]


class LinearEstimator(LinearModel, ABC):
    _DEFAULT_CRITERION = "bic"

    random_state: int | None
    regression: str
    criterion: str | float
    pilot: str
    refit: bool

    @abstractmethod
    def _search(self, table: Table, constraints: Constraints) -> Structure: ...

    def _stated_rule(self) -> Rule:
        return Rule(self.regression, self.criterion, self.pilot, self.refit)

    def _rule(self, table: Table) -> Rule:
        return self._stated_rule()

    def _soft(self) -> bool:
        return False

    def _takes_shards(self) -> bool:
        return False

    def _needs_only_sums(self) -> bool:
        return not self._refines() and not self._stated_rule().cross_validates

    def _refines(self) -> bool:
        refine = getattr(self, "refine", False)
        check_option("refine", refine, (True, False))
        return refine

    def _check_options(self) -> None:
        self._stated_rule().check(self._DEFAULT_CRITERION)
        self._refines()
        if self.regression in ("ols", "ridge"):
            self._warn_if_set(["refit"], f"regression={self.regression!r}")

    @full_precision
    def fit(self, X: TableLike, y: None = None) -> Self:
        """Find the graph of X, a DataFrame, ndarray or Tensor of shape (rows, variables)."""
        self._check_options()
        table, constraints, found = self._discover(X)
        weights = self._weights(table, found, constraints)
        entropies = found.entropies
        if entropies is None:
            entropies = entropy(standardised_residuals(table, weights))
        warn_of_gaussian_residuals(entropies, table.rows, table.names)
        self._store(table, found, weights, constraints)
        return self

    def _discover(self, X: TableLike) -> tuple[Table, Constraints, Structure]:
        sharded = isinstance(X, Sharded) and self._takes_shards()
        table = read_sharded(X, self.device) if sharded else self._read(X)
        constraints = self._constraints(table.labels)
        found = turned(lambda known: self._search(table, known), table, constraints, self._soft())
        if self._refines():
            found = refined(table, found.order, constraints)
        return table, constraints, found

    def _weights(self, table: Table, found: Structure, constraints: Constraints) -> Tensor:
        columns, factor, rule = table.columns, table.factor, self._rule(table)
        if table.shard is not None:  # only the number of rows is read
            columns = columns[:, :1].expand(-1, table.rows)
        if rule.cross_validates:
            canonical = columns[column_order(columns)]
            columns = columns[:, row_order(canonical, seed_from(self.random_state))]
        if found.parents is None:
            order = found.order[None]
            weights = edge_weights(columns[None], factor[None], order, rule, found.earlier)[0]
        else:
            weights = parent_weights(columns, factor, found.parents, rule)
        if constraints:
            constrain_(weights, columns, factor, found.order, found.allowed(), constraints, rule)
        return weights

    def _store(
        self, table: Table, found: Structure, weights: Tensor, constraints: Constraints
    ) -> None:
        self._store_weights(table, weights, constraints)
        self.causal_order_: list[Any] = found.order.tolist()


def turned(
    search: Callable[[Constraints], Structure], table: Table, constraints: Constraints, soft: bool
) -> Structure:
    """Search again where the data want an edge that is forbidden only the way the order has it.

    True knowledge then says that the edge points the other way, unless it is a chance finding, so
    the new order is kept only if its graph is likelier.
    """
    found = search(constraints)
    one_way = constraints.forbidden_one_way(soft)
    if not one_way.any() or found.parents is not None:
        return found
    score, wanted = _score_and_wanted(table, found, constraints)
    known, tried = constraints, ~one_way
    while (untried := wanted * ~tried).any():
        effect, cause = divmod(int(untried.argmax()), len(untried))
        tried[effect, cause] = True
        if (stricter := known.with_order(effect, cause)) is not None:
            again = search(stricter)
            new_score, still_wanted = _score_and_wanted(table, again, constraints)
            if new_score < score:
                known, found, score, wanted = stricter, again, new_score, still_wanted
    return found


def _score_and_wanted(
    table: Table, found: Structure, constraints: Constraints
) -> tuple[float, NDArray[np.float64]]:
    """The extended BIC of the best graph allowed, and the size of each weight if all were."""
    rule, columns = Rule(criterion="ebic"), table.columns[:, :1].expand(-1, table.rows)
    weights = edge_weights(
        columns[None], table.factor[None], found.order[None], rule, found.earlier
    )[0]
    wanted = weights.abs().cpu().numpy()
    constrain_(weights, columns, table.factor, found.order, found.allowed(), constraints, rule)
    spread = torch.linalg.vector_norm(table.factor - weights @ table.factor, dim=-1)
    means = contrasts(table.columns.addmm(weights, table.columns, alpha=-1).div_(spread[:, None]))
    entropies = entropy_from(means if table.shard is None else table.shard.mean(means))
    cost = math.log(table.rows) / 2 + math.log(len(weights))
    score = table.rows * (spread.log() + entropies).sum() + cost * weights.count_nonzero()
    return float(score), wanted


def refined(table: Table, order: Tensor | None, constraints: Constraints) -> Structure:
    order, parents = refine_order(table.columns, table.factor, order, constraints)
    return Structure(order, parents=parents)


def standardised_residuals(table: Table, weights: Tensor) -> Tensor:
    residuals = table.columns.addmm(weights, table.columns, alpha=-1)
    return residuals.div_(residuals.square().mean(-1, keepdim=True).sqrt_())
