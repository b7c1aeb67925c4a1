"""Every variable's equation, evaluated a layer at a time. Tables here are (variables, rows)."""

import copy
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from torchlingam.dag import component_layers
from torchlingam.edges import Edges, Indices
from torchlingam.errors import UndeterminedError
from torchlingam.likelihoods.mechanisms import LogDensity, Mechanism, seeded_uniform

# From a variable's natural values to those that it is set to.
Interventions = Mapping[int, Callable[[Tensor], Tensor]]

GRAPH_KEY = "graph"


def _known(density: Tensor) -> LogDensity:
    """For a noise whose density came in one batch with all the others."""
    return lambda _: density


class _Layer(nn.Module):
    """Variables with no edge among them, or one loop; and the linear edges that lead to them."""

    edges: Tensor
    causes: Tensor
    effects: Tensor

    def __init__(
        self, members: list[int], curved: list[int], cause: Indices, effect: Indices
    ) -> None:
        super().__init__()
        self.members, self.curved = members, curved
        edges = np.flatnonzero(np.isin(effect, members))
        self.inner = edges[np.isin(cause[edges], members)].tolist()
        self.cells = np.searchsorted(members, [effect[self.inner], cause[self.inner]]).tolist()
        for name, values in (
            ("edges", edges),
            ("causes", cause[edges]),
            ("effects", effect[edges]),
        ):
            self.register_buffer(name, torch.from_numpy(values).long(), persistent=False)

    def forward(self, weight: Tensor, values: Tensor) -> Tensor:
        """Each edge's term. A gap in a row then spreads only along the edges."""
        return values.index_select(0, self.causes) * weight[self.edges, None]

    def unmixing(self, weight: Tensor, cut: Collection[int] = ()) -> Tensor:
        """I - B of a loop, with no edge into those that are `cut`."""
        itself = torch.eye(len(self.members), dtype=weight.dtype, device=weight.device)
        cells = torch.tensor(self.cells, device=weight.device).unbind()
        kept = itself.new_tensor([[v not in cut] for v in self.members])
        return itself - torch.zeros_like(itself).index_put(cells, weight[self.inner]) * kept

    def settled(
        self, weight: Tensor, values: Tensor, pushes: Tensor, cut: Collection[int] = ()
    ) -> Tensor:
        """`values`, with the loop moved to where it rests after each member's push."""
        moves = torch.linalg.solve(self.unmixing(weight, cut), pushes)
        return values.index_add(0, torch.tensor(self.members, device=values.device), moves)


class EquationSystem(nn.Module):
    """`weight` has one entry for each linear edge, from `cause` to `effect`."""

    def __init__(
        self,
        cause: Indices,
        effect: Indices,
        weight: Tensor,
        intercept: Tensor,
        mechanisms: Mapping[int, Mechanism],
    ) -> None:
        super().__init__()
        self.cause, self.effect = cause, effect
        self.weight, self.intercept = nn.Parameter(weight), nn.Parameter(intercept)
        self.mechanisms = nn.ModuleDict({str(key): value for key, value in mechanisms.items()})
        self.parents: list[list[int]] = [[] for _ in intercept]
        for parent, child in zip(cause.tolist(), effect.tolist(), strict=True):
            self.parents[child].append(parent)
        edges = np.zeros((len(intercept),) * 2, bool)
        edges[effect, cause] = True
        for child, mechanism in mechanisms.items():
            self.parents[child] = mechanism.parents
            edges[child, mechanism.parents] = True
        self._members: list[list[int]] = []
        for layer in component_layers(edges):
            loops, single = (
                [own for own in layer if len(own) > 1],
                [own[0] for own in layer if len(own) == 1],
            )
            if edges.diagonal().any() or any(v in mechanisms for own in loops for v in own):
                raise UndeterminedError("The equations run in a cycle that is not linear.")
            self._members += filter(None, [single, *loops])
        self._index_layers()

    def _index_layers(self) -> None:
        self.layers = nn.ModuleList(
            _Layer(layer, [v for v in layer if str(v) in self.mechanisms], self.cause, self.effect)
            for layer in self._members
        )
        everything = list(range(len(self.parents)))
        self.whole = _Layer(everything, list(map(int, self.mechanisms)), self.cause, self.effect)

    def _graph(self) -> Tensor:
        """Each edge's ends, in the order that the parameters have them."""
        curved = [(p, v) for v in map(int, self.mechanisms) for p in self.parents[v]]
        ends = [*zip(self.cause.tolist(), self.effect.tolist(), strict=True), *curved]
        return torch.tensor(ends, dtype=torch.int64, device="cpu").view(-1, 2)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        destination[prefix + GRAPH_KEY] = self._graph()

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        saved = state_dict.pop(prefix + GRAPH_KEY, None)  # version 0.2 saved none
        if saved is not None and saved.tolist() != self._graph().tolist():
            raise RuntimeError(
                "This state_dict is from a model with another graph, so its weights belong to "
                "other edges. To carry a whole model over, use save and StructuralModel.load."
            )
        super()._load_from_state_dict(state_dict, prefix, *rest)
        self._index_layers()  # `to_empty` leaves their buffers uninitialised
        self.layers.to(self.weight.device)
        self.whole.to(self.weight.device)

    @classmethod
    def of(
        cls, arrows: Edges, mean: Tensor, mechanisms: Mapping[int, Mechanism]
    ) -> "EquationSystem":
        """A variable with no mechanism is linear in its parents, by the arrows' weights."""
        linear = arrows[~np.isin(arrows.effect, list(mechanisms))]
        with torch.inference_mode(False):
            weight, intercept = (
                torch.from_numpy(part) for part in (linear.weight, linear.intercepts(mean.numpy()))
            )
            return cls(linear.cause, linear.effect, weight, intercept, copy.deepcopy(mechanisms))

    def mechanism(self, variable: int) -> Mechanism:
        return self.mechanisms[str(variable)]  # type: ignore[return-value]

    def matrix(self) -> Tensor:
        """The linear weights, as [effect, cause]."""
        cells = torch.as_tensor(np.stack([self.effect, self.cause]), device=self.weight.device)
        return self.weight.new_zeros(len(self.intercept), len(self.intercept)).index_put(
            tuple(cells), self.weight
        )

    def mean(self, variable: int, values: Tensor) -> Tensor:
        """What its equation gives with no noise."""
        parents = values[self.parents[variable]]
        if str(variable) in self.mechanisms:
            return self.mechanism(variable).mean(parents)
        edges = np.flatnonzero(self.effect == variable).tolist()
        return self.weight[edges] @ parents + self.intercept[variable]

    def value(self, variable: int, values: Tensor, noise: Tensor) -> Tensor:
        if str(variable) not in self.mechanisms:
            return self.mean(variable, values) + noise
        found: Tensor = self.mechanism(variable)(values[self.parents[variable]], noise)
        return found

    def draws(self, variable: int, values: Tensor, noise: Tensor) -> Tensor:
        """As `value`, for (draws, rows) of noise."""
        if str(variable) not in self.mechanisms:
            return self.value(variable, values, noise)
        return self.mechanism(variable).draws(values[self.parents[variable]], noise)

    def log_prob_of(
        self, variable: int, values: Tensor, log_density: Callable[[Tensor, list[int]], Tensor]
    ) -> Tensor:
        """One term of `log_prob`."""

        def of_noise(noise: Tensor) -> Tensor:
            return log_density(noise[None], [variable])[0]

        if str(variable) not in self.mechanisms:
            return of_noise(values[variable] - self.mean(variable, values))
        parents = values[self.parents[variable]]
        return self.mechanism(variable).log_prob(parents, values[variable], of_noise)

    def children_of(self, variable: int) -> list[int]:
        return [child for child, parents in enumerate(self.parents) if variable in parents]

    def drawn_noise(self, values: Tensor, quantiles: Tensor | None = None) -> Tensor:
        """As `noise`, but where a value leaves it open, at a random point of what it may be.

        With `quantiles`, one for each row, the points do not depend on the variables' order.
        """
        noise, generator = self.noise(values), torch.Generator().manual_seed(0)
        for variable in map(int, self.mechanisms):
            parents, own = self.parents[variable], values[variable]
            within = seeded_uniform(own, parents, generator) if quantiles is None else quantiles
            if type(mechanism := self.mechanism(variable)).drawn_noise is not Mechanism.drawn_noise:
                noise[variable] = mechanism.drawn_noise(values[parents], own, within)
        return noise

    def forward(self, noise: Tensor, interventions: Interventions) -> Tensor:
        values = noise + self.intercept[:, None]
        for layer in self._layers():
            values = self._passed_on(layer, values)
            for variable in layer.curved:
                parents = values[self.parents[variable]]
                values[variable] = self.mechanism(variable)(parents, noise[variable])
            values = self._intervened(layer, values, interventions)
        return values

    def _passed_on(self, layer: _Layer, values: Tensor) -> Tensor:
        """With the linear terms of the layer's equations added, in place unless it is a loop."""
        terms = layer(self.weight, values)
        if not layer.inner:
            return values.index_add_(0, layer.effects, terms)
        pushes = torch.zeros_like(values).index_add(0, layer.effects, terms)[layer.members]
        return layer.settled(self.weight, values, pushes)

    def _intervened(self, layer: _Layer, values: Tensor, interventions: Interventions) -> Tensor:
        """Out of place, so that `vmap` may batch what they are set to."""
        if not (targets := [v for v in interventions if v in layer.members]):
            return values
        wanted = torch.stack([interventions[v](values[v].clone()) for v in targets])
        places = torch.tensor(targets, device=values.device)
        if layer.inner:
            pushes = values.index_copy(0, places, wanted)[layer.members] - values[layer.members]
            values = layer.settled(self.weight, values, pushes, targets)
        return values.index_copy(0, places, wanted)

    def noise(self, values: Tensor) -> Tensor:
        noise = values - self.intercept[:, None]
        noise.index_add_(0, self.whole.effects, self.whole(self.weight, values), alpha=-1)
        for variable in self.whole.curved:
            parents = values[self.parents[variable]]
            noise[variable] = self.mechanism(variable).inverse(parents, values[variable])
        return noise

    def counterfactual(
        self, values: Tensor, interventions: Interventions, generator: torch.Generator | None = None
    ) -> Tensor:
        """Only changes are passed on, so whatever the interventions do not reach stays exact."""
        after, change = values.clone(), torch.zeros_like(values)
        reached: set[int] = set()
        for layer in self._layers():
            moved = [v for v in layer.members if any(p in reached for p in self.parents[v])]
            targets = [v for v in layer.members if v in interventions]
            if not (moved or targets):
                continue
            own = layer.members if layer.inner else sorted({*moved, *targets})
            reached.update(own)
            change = self._passed_on(layer, change)
            after[own] = values[own] + change[own]
            curved = [variable for variable in layer.curved if variable in moved]
            for variable in curved:
                parents = self.parents[variable]
                after[variable] = self.mechanism(variable).counterfactual(
                    values[parents], values[variable], after[parents], generator
                )
            after = self._intervened(layer, after, interventions)
            # A gap in a linear variable does not stop a change from passing through it.
            if known := own if layer.inner and targets else sorted({*curved, *targets}):
                places = torch.tensor(known, device=values.device)
                change = change.index_copy(0, places, after[known] - values[known])
        return after

    def log_prob(
        self, values: Tensor, log_density: Callable[[Tensor], Tensor], cut: Collection[int] = ()
    ) -> Tensor:
        """Each variable's term, given the `log_density` of the noise. None for those `cut`."""
        terms = log_density(self.noise(values))
        terms[list(cut)] = 0
        for layer in self._layers():
            for variable in (own for own in layer.curved if own not in cut):
                terms[variable] = self.mechanism(variable).log_prob(
                    values[self.parents[variable]],
                    values[variable],
                    _known(terms[variable].clone()),
                )
            if layer.inner:
                terms[layer.members[0]] += layer.unmixing(self.weight, cut).slogdet().logabsdet
        return terms

    def _layers(self) -> list[_Layer]:
        return list(self.layers)  # type: ignore[arg-type]
