"""The mechanisms that networks fit."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from torchlingam.likelihoods.mechanisms import LogDensity, Mechanism
from torchlingam.regressors.mixtures import log_density, mixture, perceptron

_HALVINGS = 44


class NetworkLaw(Mechanism):
    """A network gives a mixture of Gaussians, and the noise is a value's normal score in it.

    `centre` and `scale` list the parents, then the value. `layers` are numbered from zero.
    """

    centre: Tensor
    scale: Tensor

    def __init__(
        self, parents: Sequence[int], centre: Tensor, scale: Tensor, **layers: Tensor
    ) -> None:
        super().__init__(parents)
        self.register_buffer("centre", centre)
        self.register_buffer("scale", scale)
        self.layers = nn.ParameterList(layers[f"layers.{at}"] for at in range(len(layers)))

    def _outputs(self, parents: Tensor) -> Tensor:
        inputs = (parents - self.centre[:-1, None]) / self.scale[:-1, None]
        return perceptron([layer[None] for layer in self.layers], inputs[None])[0]

    def _standard(self, value: Tensor) -> Tensor:
        return (value - self.centre[-1]) / self.scale[-1]

    def mean(self, parents: Tensor) -> Tensor:
        log_shares, means, _ = mixture(self._outputs(parents))
        return (log_shares.exp() * means).sum(0) * self.scale[-1] + self.centre[-1]

    def inverse(self, parents: Tensor, value: Tensor) -> Tensor:
        return _normal_score(self._outputs(parents), self._standard(value))

    def forward(self, parents: Tensor, noise: Tensor) -> Tensor:
        """By bisection. One Newton step at the end carries the gradient."""
        outputs = self._outputs(parents)
        (log_shares, means, widths), wanted = mixture(outputs.detach()), noise.detach()
        side = torch.ones_like(wanted).where(wanted < 0, -1)  # the smaller tail has the digits
        tail, ends = torch.special.log_ndtr(side * wanted), means + widths * wanted
        low, high = ends.amin(0), ends.amax(0)
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            own = (log_shares + torch.special.log_ndtr(side * (middle - means) / widths)).logsumexp(
                0
            )
            over = side * (own - tail) > 0
            low, high = low.where(over, middle), middle.where(over, high)
        miss = _normal_score(outputs, low) - noise
        slope = _log_slope(outputs, low, wanted).detach().exp().clamp(min=1e-6)
        return (low - (miss - miss.detach()) / slope) * self.scale[-1] + self.centre[-1]

    def log_prob(self, parents: Tensor, value: Tensor, of_noise: LogDensity) -> Tensor:
        outputs, standard = self._outputs(parents), self._standard(value)
        noise = _normal_score(outputs, standard)
        return of_noise(noise) + _log_slope(outputs, standard, noise) - self.scale[-1].log()


def _log_slope(outputs: Tensor, value: Tensor, score: Tensor) -> Tensor:
    """Of the normal score, in the value."""
    return log_density(outputs, value) + (score.square() + math.log(2 * math.pi)) / 2


def _normal_score(outputs: Tensor, value: Tensor) -> Tensor:
    log_shares, means, widths = mixture(outputs)
    scores = (value - means) / widths
    below, above = (
        (log_shares + torch.special.log_ndtr(s)).logsumexp(0) for s in (scores, -scores)
    )
    tail = below.minimum(above)
    # Newton's steps on the logarithm, since the chance itself underflows far out.
    score = -(-2 * tail.detach() - 2 * math.log(2)).clamp(min=0).sqrt()
    for _ in range(6):
        own = torch.special.log_ndtr(score)
        score = score - (own - tail) * (own + (score.square() + math.log(2 * math.pi)) / 2).exp()
    return score.where(below < above, -score)


class MaskedFunction(nn.Module):
    """A user's module, which reads `width` values and then as many flags, on the first few."""

    def __init__(self, network: nn.Module, width: int) -> None:
        super().__init__()
        self.network, self.width = network, width

    def forward(self, inputs: Tensor, target: Tensor | None) -> Tensor:
        both = nn.functional.pad(
            torch.stack([inputs, torch.ones_like(inputs)]), (0, 0, 0, self.width - len(inputs))
        )
        rows = both.flatten(0, 1).T.to(next(self.network.parameters()).dtype).contiguous()
        return torch.reshape(self.network(rows), (-1,)).to(inputs.dtype)
