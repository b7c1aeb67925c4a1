"""The result of every estimator."""

from torchlingam.graph.causal_graph import CausalGraph

__all__ = ["CausalGraph"]
