"""What a search may not do. Every mask is [effect, cause]."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
from scipy.sparse.csgraph import connected_components

from torchlingam.dag import Mask, acyclic_layers, acyclic_order, components, compose, reachable


@dataclass(frozen=True)
class Constraints:
    """Free of contradiction, and closed: each mask holds all that the others imply for it."""

    required_edges: Mask
    forbidden_edges: Mask
    required_paths: Mask
    forbidden_paths: Mask

    @classmethod
    def none(cls, variables: int) -> "Constraints":
        nothing = np.zeros((variables, variables), bool)
        return cls(nothing, nothing, nothing, nothing)

    def __bool__(self) -> bool:
        return self._binds

    @cached_property
    def _binds(self) -> bool:
        return bool(self.forbidden_edges.any())  # a required edge forbids its reverse

    def for_search(self) -> "Constraints":
        return self

    def exogenous(self) -> Mask:
        """The variables that nothing in the table may cause."""
        barred: Mask = self.forbidden_edges.sum(1) == len(self.forbidden_edges) - 1
        return barred

    def implied_order(self) -> Mask:
        """[i, j] where j can be put before i in every graph that meets the constraints.

        That holds for a required path, and for a group that nothing in the other group may reach.
        A lone forbidden path implies no order.
        """
        return self._implied_order if self else self.required_paths

    @cached_property
    def _implied_order(self) -> Mask:
        count, group = connected_components(~self.forbidden_paths, connection="strong")
        membership = group[:, None] == np.arange(count)
        may_reach = compose(compose(membership.T, ~self.forbidden_paths), membership)
        depth = np.empty(count, int)
        for level, groups in enumerate(acyclic_layers(may_reach & ~np.eye(count, dtype=bool))):
            depth[groups] = level
        before: Mask = self.required_paths | (depth[group] < depth[group, None])
        return before

    def forbidden_one_way(self, soft: bool) -> Mask:
        """The forbidden edges that the order is still free to want, and that could be turned."""
        one_way = self.forbidden_edges & ~self.forbidden_edges.T & ~self.implied_order().T
        return one_way & ~self.forbidden_paths if soft else one_way

    def with_order(self, first: int, second: int) -> "Constraints | None":
        """For a search that must put `first` before `second`; None if it cannot."""
        before = self.implied_order().copy()
        before[second, first] = True
        if len(acyclic_order(before)) < len(before):
            return None
        return replace(self, required_paths=reachable(before))

    def renumbered(self, order: Sequence[int]) -> "Constraints":
        if not self:
            return self if len(order) == len(self.forbidden_edges) else self.none(len(order))
        masks = (getattr(self, field.name) for field in fields(self))
        return type(self)(*(mask[np.ix_(order, order)] for mask in masks))

    def possible_parents(
        self, child: int, among: Sequence[int], edges: Mask | None = None
    ) -> list[int]:
        """Leaves out any variable that `edges` puts below one that must not reach the child."""
        barred = self.forbidden_edges[child]
        if edges is not None and self.forbidden_paths[child].any():
            barred = barred | reachable(edges)[:, self.forbidden_paths[child]].any(1)
        return [j for j in among if j != child and not barred[j]]

    def without_forbidden_paths(self, edges: Mask) -> Mask:
        """Less the last edges of such paths."""
        if not self.forbidden_paths.any():
            return edges
        return edges & (~compose(self.forbidden_paths, reachable(edges).T) | self.required_edges)

    def addable(self, edges: Mask) -> Mask:
        """The edges that would each close no cycle and break no rule, if added to `edges`."""
        itself = np.eye(len(edges), dtype=bool)
        paths = reachable(edges | self.required_paths) | itself
        barred = paths.T | edges | self.forbidden_edges
        if self.forbidden_paths.any():
            barred |= compose(compose(paths.T, self.forbidden_paths), paths.T)
        return ~barred


@dataclass(frozen=True)
class GivenGraph(Constraints):
    """The required edges are the whole graph. `shared` marks its confounded pairs."""

    shared: Mask

    @classmethod
    def of(cls, parents: Mask, known: Constraints, shared: Mask | None = None) -> "GivenGraph":
        paths = reachable(parents)
        back, shared = paths.T & ~paths, np.zeros_like(paths) if shared is None else shared
        return cls(
            parents, known.forbidden_edges | back, paths, known.forbidden_paths | back, shared
        )

    def __bool__(self) -> bool:
        return True

    def order(self) -> list[int]:
        return [variable for members in components(self.required_edges) for variable in members]

    def for_search(self) -> Constraints:
        """Less the edges that close its loops."""
        place = np.argsort(self.order())
        edges = self.required_edges & (place < place[:, None])
        paths, others = reachable(edges), ~edges & ~np.eye(len(edges), dtype=bool)
        return Constraints(edges, others, paths, paths.T)


class GivenWithFactors(GivenGraph):
    """Its equations allow for hidden factors, whose loadings are still to fit."""
