"""Tensor functions with leading batch dimensions. Results keep the input's device and dtype."""

from torchlingam.functional.independence import HSICTest, f_correlation, hsic, hsic_test

__all__ = ["HSICTest", "f_correlation", "hsic", "hsic_test"]
