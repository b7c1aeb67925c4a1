"""Tensor functions with leading batch dimensions. Results keep the input's device and dtype."""

from torchlingam.functional.entropies import entropy, pairwise_likelihood_ratio
from torchlingam.functional.independence import HSICTest, f_correlation, hsic, hsic_test
from torchlingam.functional.ordering import causal_order
from torchlingam.functional.regression import adaptive_lasso, adjacency

__all__ = [
    "HSICTest",
    "adaptive_lasso",
    "adjacency",
    "causal_order",
    "entropy",
    "f_correlation",
    "hsic",
    "hsic_test",
    "pairwise_likelihood_ratio",
]
