"""Parents and scores, in batches, where each group has weights and a noise scale of its own.

A job is a child, with a row of a mask of parents. A score is a penalised negative log likelihood.
"""

import math
from typing import NamedTuple

import numpy as np
import torch

from torchlingam.dag import Mask
from torchlingam.ops.blocks import block_size
from torchlingam.ops.contrasts import entropy_from
from torchlingam.ops.node_losses import Indices
from torchlingam.regression.curves import Array
from torchlingam.regression.factor import inverse, reordered, triangulate
from torchlingam.search.families import parameter_penalty
from torchlingam.search.published.group_rows import GroupRows

# A share of a variable's variance below which a correlation matrix has no digits left.
_LEAST_SHARE = 1e-14
_LEAST_GAIN = 1e-6


class Regressions(NamedTuple):
    weights: Array  # (groups, jobs, variables)
    likelihood_gains: (
        Array  # (jobs, variables): the log likelihood that a parent brings, or another would
    )


class GroupScores:
    def __init__(self, data: GroupRows) -> None:
        self.data, self.rows = data, data.rows
        self.correlations = (data.factor @ data.factor.mT).cpu().numpy()
        weights_penalty = sum(map(parameter_penalty, self.rows))
        self.edge_penalty = weights_penalty + math.log(data.variables)
        # Two contrasts describe a noise's shape.
        self._shapes_penalty = 2 * weights_penalty * (1 - 1 / len(self.rows))

    def screened(self, order: Indices) -> Mask:
        """The parents that are worth their penalty beside all the other earlier variables."""
        factor = self.data.factor
        places = torch.from_numpy(order).to(factor.device).expand(len(factor), -1)
        squares = inverse(reordered(factor, places)).square().cpu().numpy()
        before = np.zeros_like(squares)
        before[:, 1:] = squares.cumsum(1)[:, :-1]
        odds = np.divide(squares, before, out=np.zeros_like(squares), where=before > 0)
        back = order.argsort()
        return np.asarray((self._summed(np.log1p(odds)) > self.edge_penalty)[back][:, back])

    def selected(self, children: Indices, start: Mask, allowed: Mask, required: Mask) -> Mask:
        """Stepwise, by the Gaussian score."""
        parents, free = (start & allowed) | required, allowed & ~required
        for jobs in self._blocks(parents, self.data.variables):
            # Rounding could undo a step for ever.
            for _ in range(2 * self.data.variables):
                gains = (
                    self.regressions(children[jobs], parents[jobs]).likelihood_gains
                    - self.edge_penalty
                )
                gains = np.where(parents[jobs], -gains, gains) * free[jobs]
                moving = gains.max(1) > _LEAST_GAIN
                if not len(jobs := jobs[moving]):
                    break
                parents[jobs, gains.argmax(1)[moving]] ^= True
        return parents

    def regressions(self, children: Indices, parents: Mask) -> Regressions:
        jobs, most = np.arange(len(children)), max(parents.sum(1).max(), 1)
        causes = np.argsort(~parents, 1, kind="stable")[:, :most]
        used = parents[jobs[:, None], causes]
        cross = self.correlations[:, causes] * used[..., None]
        inner = self.correlations[:, causes[..., None], causes[:, None]]
        duals = np.linalg.inv(np.where(used[..., None] & used[:, None], inner, np.eye(most)))
        slopes = duals @ cross
        own = slopes.swapaxes(2, 3)[:, jobs, children]
        left = np.maximum(1 - np.einsum("gjkv,gjkv->gjv", cross, slopes), _LEAST_SHARE)
        noise = left[:, jobs, children, None]
        shared = self.correlations[:, children] - (own[:, :, None] @ cross)[:, :, 0]
        losses = -np.log(np.maximum(1 - shared**2 / (left * noise), _LEAST_SHARE))
        likelihood_gains, weights = self._summed(losses), np.zeros_like(left)
        kept = self._summed(np.log1p(own**2 / np.abs(duals.diagonal(0, 2, 3) * noise)))
        likelihood_gains[parents] = kept[used]
        weights[:, jobs[:, None], causes] = own
        return Regressions(weights, likelihood_gains)

    def scores(self, children: Indices, parents: Mask) -> Array:
        """The groups share the shape of a noise, unless their own are worth the penalty."""
        scores = self.edge_penalty * parents.sum(1)
        for jobs in self._blocks(parents, int(self.rows.max())):
            spreads, means = self._residuals(children[jobs], parents[jobs])
            total = self.rows.sum()
            pooled = (
                total
                * entropy_from(
                    torch.tensordot(means.new_tensor(self.rows / total), means, 1)
                ).numpy()
            )
            apart = self.rows @ entropy_from(means).numpy() + self._shapes_penalty
            scores[jobs] += self.rows @ np.log(spreads) + np.minimum(pooled, apart)
        return np.asarray(scores)

    def _residuals(self, children: Indices, parents: Mask) -> tuple[Array, torch.Tensor]:
        """Their spreads and their contrasts, by group and job."""
        mixtures = -self.regressions(children, parents).weights
        mixtures[:, np.arange(len(children)), children] = 1
        mixture = torch.from_numpy(mixtures).to(self.data.factor.device)
        spreads = torch.linalg.vector_norm(mixture @ self.data.factor, dim=-1, keepdim=True)
        mixture /= spreads
        means = mixture.new_empty(*mixture.shape[:2], 2)
        for batch in self.data.batches:
            means[batch.groups] = batch.contrasts((mixture[batch.groups] @ batch.columns).float())
        return spreads[..., 0].cpu().numpy(), means.cpu()

    def strengths(self, parents: Mask) -> Array:
        """[effect, cause]: the partial correlation that would gain as much likelihood."""
        blocks = self._blocks(parents, self.data.variables)
        likelihood_gains = np.concatenate(
            [self.regressions(jobs, parents[jobs]).likelihood_gains for jobs in blocks]
        )
        return np.asarray(np.sqrt(-np.expm1(-2 * likelihood_gains.clip(min=0) / self.rows.sum())))

    def _summed(self, log_ratios: Array) -> Array:
        """From logs of ratios of variances, by group, to log likelihood."""
        flat = self.rows / 2 @ log_ratios.reshape(len(self.rows), -1)
        return np.asarray(flat.reshape(log_ratios.shape[1:]))

    def _blocks(self, parents: Mask, cells: int) -> list[Indices]:
        width = max(cells, self.data.variables * (int(parents.sum(1).max()) + 1))
        most = block_size(torch.device("cpu"), len(self.rows) * width, on_cpu=1 << 20)
        return np.split(np.arange(len(parents)), range(most, len(parents), most))


def group_weights(factor: torch.Tensor, parents: Mask) -> Array:
    """(groups, effects, causes), by least squares on the factors, which loses no digits."""
    weights, counts = np.zeros((len(factor), *parents.shape)), parents.sum(1)
    for count in np.unique(counts[counts > 0]):
        effects = np.flatnonzero(counts == count)[:, None]
        causes = np.nonzero(parents[effects[:, 0]])[1].reshape(-1, count)
        lower = triangulate(factor[:, torch.from_numpy(np.hstack([causes, effects]))])
        slopes = torch.linalg.solve_triangular(
            lower[..., :-1, :-1], lower[..., -1:, :-1], upper=False, left=False
        )
        weights[:, effects, causes] = slopes[:, :, 0].cpu().numpy()
    return weights
