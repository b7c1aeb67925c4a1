"""Where lingam keeps `BootstrapResult`."""

from torchlingam.analysis.bootstrap_result import BootstrapResult

__all__ = ["BootstrapResult"]
