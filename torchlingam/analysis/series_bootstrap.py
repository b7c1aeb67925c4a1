"""The bootstrap's summaries for series and panels, laid out as lingam has them."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from torchlingam.analysis.bootstrap_result import BootstrapResult
from torchlingam.analysis.impulse_response import responses
from torchlingam.edges import Array
from torchlingam.errors import check_count, check_range
from torchlingam.table.device import check_memory
from torchlingam.variables import Variable, Variables


class VARBootstrapResult(BootstrapResult):
    """As `BootstrapResult`, with a `lag` for each edge.

    In matrices and in the `get_` methods the lags stand side by side: variable j at lag k is
    k * variables + j. The weights on a moving average's errors follow those.
    """

    def __init__(self, plain: BootstrapResult, lags: int, moving: int = 0) -> None:
        self._adopt(plain)
        self._lags, self._blocks = lags, 1 + lags + moving

    def _stacks(self) -> Array:
        size = len(self.names)
        return self.adjacency_matrices_.reshape(-1, size, self._blocks, size).swapaxes(1, 2)

    @cached_property
    def total_effects_(self) -> Array:
        """(resamples, variables, (1 + lags) * variables), along all paths through time."""
        lags = self._lags
        totals = np.stack([np.hstack(list(responses(s[: 1 + lags], lags))) for s in self._stacks()])
        totals[:, :, : len(self.names)] -= np.eye(len(self.names))
        return totals

    def impulse_response(self, steps: int, confidence: float = 0.95) -> tuple[Array, Array]:
        """The lower and upper band of each response, as (steps + 1, effect, cause).

        They are percentiles over the resamples, with a weight for every lag, however faint.
        """
        check_count("steps", steps, 0)
        check_range("confidence", confidence, 0, 1)
        need = 24 * self.n_sampling * (steps + 1) * len(self.names) ** 2
        check_memory(need, torch.device("cpu"), "Every resample's response")
        end = 1 + self._lags
        full = [fit.unpruned for fit in self._fits if fit.unpruned is not None]
        every = [responses(stack[:end], steps, stack[end:]) for stack in full or self._stacks()]
        lower, upper = np.quantile(every, [(1 - confidence) / 2, (1 + confidence) / 2], axis=0)
        return lower, upper

    def get_paths(  # type: ignore[override]
        self,
        from_index: Variable,
        to_index: Variable,
        from_lag: int = 0,
        to_lag: int = 0,
        min_causal_effect: float | None = None,
    ) -> dict[str, list[Any]]:
        """Each path from one variable, so many steps back, to another."""
        check_count("to_lag", to_lag, 0)
        check_count("from_lag", from_lag, to_lag)
        size, index = len(self.names), self._variables.index
        start, end = from_lag * size + index(from_index), to_lag * size + index(to_index)
        return self._paths(start, end, min_causal_effect)


class VARMABootstrapResult(VARBootstrapResult):
    """That of `VARMALiNGAM`."""


class LongitudinalBootstrapResult(BootstrapResult):
    """As `BootstrapResult`, over all waves: variable j in wave t is t * variables + j.

    Its matrices, probabilities and counts go wave by wave.
    """

    def __init__(self, plain: BootstrapResult, variables: Variables, lags: int) -> None:
        self._adopt(plain)
        self._each, self._reach = variables, lags

    def wave(self, number: int) -> VARBootstrapResult:
        """The edges into one wave."""
        check_range("number", number, 0, len(self.names) // len(self._each) - 1)
        size, fits = len(self._each), {}
        for key, fit in zip(self._numbers, self._fits, strict=True):
            edges = fit.edges[fit.edges.effect // size == number]
            lag = number - edges.cause // size
            edges = replace(edges, cause=edges.cause % size, effect=edges.effect % size, lag=lag)
            fits[key] = fit._replace(edges=edges.tidied(), ranks=None)
        pairs = (pair for pair in self._plan.undecided if min(pair) // size == number)
        undecided = frozenset(frozenset(end % size for end in pair) for pair in pairs)
        plan = replace(self._plan, labels=self._each.labels, undecided=undecided)
        plain = BootstrapResult(self._each.names, plan, fits, self.failures)
        return VARBootstrapResult(plain, self._reach)

    @cached_property
    def _waves(self) -> list[VARBootstrapResult]:
        return [self.wave(number) for number in range(len(self.names) // len(self._each))]

    @cached_property
    def adjacency_matrices_(self) -> Array:
        """(resamples, waves, 1 + lags, variables, variables)"""
        return np.stack([wave._stacks() for wave in self._waves], 1)

    def get_probabilities(self, min_causal_effect: float | None = None) -> Array:
        """(waves, 1 + lags, variables, variables)"""
        shares = (wave.get_probabilities(min_causal_effect) for wave in self._waves)
        return np.array([np.hsplit(own, 1 + self._reach) for own in shares])

    def get_causal_direction_counts(self, *options: Any, **named: Any) -> Any:
        """A list, with those of each `wave`."""
        return [wave.get_causal_direction_counts(*options, **named) for wave in self._waves]

    def get_directed_acyclic_graph_counts(self, *options: Any, **named: Any) -> Any:
        """A list, with those of each `wave`."""
        return [wave.get_directed_acyclic_graph_counts(*options, **named) for wave in self._waves]

    def get_paths(  # type: ignore[override]
        self,
        from_index: Variable,
        to_index: Variable,
        from_t: int,
        to_t: int,
        min_causal_effect: float | None = None,
    ) -> dict[str, list[Any]]:
        """Each path from a variable in one wave to a variable in the same or a later one."""
        size, index = len(self._each), self._each.index
        check_range("to_t", to_t, 0, len(self.names) // size - 1)
        check_range("from_t", from_t, 0, to_t)
        start, end = from_t * size + index(from_index), to_t * size + index(to_index)
        return self._paths(start, end, min_causal_effect)


class LongitudinalRESITBootstrapResult(LongitudinalBootstrapResult):
    """With `causal_orders_`, `B_lists_` and `A_lists_`, which have every wave."""

    @property
    def causal_orders_(self) -> list[list[int]]:
        return [np.argsort(np.array(f.ranks)[: len(self._each)]).tolist() for f in self._fits]

    @property
    def B_lists_(self) -> Array:
        return self.adjacency_matrices_[:, :, 0]

    @property
    def A_lists_(self) -> Array:
        return self.adjacency_matrices_[:, :, 1:]

    def get_probabilities(self, min_causal_effect: float | None = None) -> Array:
        """(waves, variables, (1 + lags) * variables)"""
        return np.array([wave.get_probabilities(min_causal_effect) for wave in self._waves])
