"""What any search returns. Every mask is [effect, cause]."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchlingam.dag import Mask
from torchlingam.edges import Array, Edges, Indices
from torchlingam.likelihoods.base import Features, Node
from torchlingam.likelihoods.sample import group_basis
from torchlingam.regressors.interface import FittedFunction
from torchlingam.search.arrows import Evidence
from torchlingam.search.beliefs import Beliefs
from torchlingam.search.likelihood import ScoredGraph
from torchlingam.tuning import TUNING


class Selection(NamedTuple):
    """What the likelihood search knows of each edge, and the features that it chose among."""

    found: ScoredGraph
    strength: Array
    doubtful: Mask  # by the margin alone, or for dependent rows
    features: Features | None = None  # with curves or levels
    # The rest is the default's alone.
    forward: Array | None = None
    joined: Array | None = None  # the chance that each pair is
    faint: Mask | None = None  # too faint for the graph, and kept in the equations
    evidence: Evidence | None = None
    refit: Callable[[Mask, Indices], "Selection"] | None = None  # for other parents and their order

    @property
    def undecided(self) -> Mask:
        return self.doubtful if self.forward is None else self.forward < TUNING.least_directed

    @property
    def flexible(self) -> bool:
        return self.features is not None and self.features.warped

    def nodes(self) -> Iterator[Node]:
        assert self.features is not None
        found, bases, groups = self.found, self.features.bases, self.features.sample.groups
        group = [group_basis(groups)] if groups is not None and groups.any() else []
        for child, outputs in enumerate(found.outputs.tolist()):
            edges = found.child == child
            parents = found.parent[edges].tolist()
            curves = [
                bases[parent].first(None if whole else 1)
                for parent, whole in zip(parents, found.whole[edges], strict=True)
            ]
            parents = [len(bases)] * len(group) + parents
            yield Node(self.features, child, parents, group + curves, outputs)

    def with_faint(self) -> "Selection":
        assert self.faint is not None
        found, place = self.found, self.found.order.argsort()
        child, parent = np.nonzero(self.faint & ~found.parents() & (place < place[:, None]))
        discrete = {} if self.features is None else self.features.sample.nominal
        nominal = [variable for variable, is_so in discrete.items() if is_so]
        more = {
            "child": child,
            "parent": parent,
            "whole": np.isin(parent, nominal),
            "margin": 0 * child,
        }
        found = replace(found, **{k: np.append(getattr(found, k), v) for k, v in more.items()})
        nothing = np.zeros(len(found.child))
        fuller = self._replace(found=found, strength=nothing, doubtful=nothing > 0, forward=None)
        return fuller.only(np.lexsort((found.parent, found.child)))

    def with_stand_ins(self, edges: Mask, chances: Array) -> "Selection":
        """They leave the graph. They still predict their children, so the equations keep them."""
        assert self.joined is not None
        assert self.evidence is not None
        ends, known = (self.found.child[edges], self.found.parent[edges]), self.evidence
        faint = self.found.only(edges).parents() | (self.faint is not None and self.faint)
        joined = self.joined.copy()
        joined[ends] = joined[ends[::-1]] = chances
        evidence = known._replace(margins=known.margins[~edges], signs=known.signs[~edges])
        return self.only(~edges)._replace(faint=faint, evidence=evidence, joined=joined)

    def only(self, kept: Any) -> "Selection":
        forward = None if self.forward is None else self.forward[kept]
        return self._replace(
            found=self.found.only(kept),
            strength=self.strength[kept],
            doubtful=self.doubtful[kept],
            forward=forward,
        )


class Hidden(NamedTuple):
    """Factors, hidden links and loops. Weights are standardised, and masks [effect, cause]."""

    loadings: Array  # (variables, factors)
    grams: Tensor  # (row sets, variables, variables), given those
    row_set: Indices  # each variable's
    weights: Array | None = None  # of all edges, where there are links or loops
    shared: Mask | None = None
    lines: Tensor | None = None  # (variables, rows), given the factors

    @property
    def has_causes(self) -> bool:
        return bool(self.loadings.size) or (self.shared is not None and bool(self.shared.any()))


@dataclass(frozen=True)
class Structure:
    """An order, parents, or both.

    A variable's parents are chosen from `parents` if that is given, or else from the `earlier`
    first variables of the order, or else from all before it.
    """

    order: Tensor | None = None
    earlier: Tensor | None = None  # for each place in the order
    parents: Tensor | None = None
    # Symmetric marks, for the pairs that end with no arrow.
    undirected: Mask | None = None
    confounded: Mask | None = None
    # What the search has already worked out.
    entropies: Tensor | None = None  # of the residuals
    ancestors: Mask | None = None
    functions: Mapping[int, tuple[list[int], FittedFunction]] = field(default_factory=dict)
    selection: Selection | None = None  # always in the table's own numbering
    beliefs: Beliefs | None = None
    hidden: Hidden | None = None
    described: Edges | None = None  # with their kinds, strengths and shapes
    group_weights: Array | None = None  # (groups, effects, causes), in the user's units
    # For the user: sentences, and fitted attributes that name no variable.
    notes: tuple[str, ...] = ()
    choices: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of_masks(
        cls, parents: Mask, order: Sequence[int] | None = None, **rest: Any
    ) -> "Structure":
        """From a search that works on the host."""
        places = None if order is None else torch.tensor(order, device="cpu")
        return cls(places, parents=torch.from_numpy(parents), **rest)

    def possible_parents(self) -> Tensor:
        if self.parents is not None:
            return self.parents
        assert self.order is not None
        place = self.order.argsort()
        return place < (place if self.earlier is None else self.earlier[place])[:, None]

    def renumbered(self, columns: list[int]) -> "Structure":
        """From a search in which variable i was the table's column `columns[i]`."""
        variable_of = np.argsort(columns).tolist()
        masks = {name: getattr(self, name) for name in _MASKS}
        return replace(
            self,
            order=None if self.order is None else self.order.new_tensor(columns)[self.order],
            entropies=None if self.entropies is None else self.entropies[variable_of],
            functions={
                columns[effect]: ([columns[cause] for cause in causes], function)
                for effect, (causes, function) in self.functions.items()
            },
            **{k: v[variable_of][:, variable_of] for k, v in masks.items() if v is not None},
        )


_MASKS = ("parents", "undirected", "confounded", "ancestors")
