"""Fast causal discovery for PyTorch. `B[i, j]` is the effect of j on i."""

from importlib.metadata import version

from torchlingam import datasets, metrics
from torchlingam.errors import AssumptionWarning, DataError
from torchlingam.estimators.direct_lingam import DirectLiNGAM
from torchlingam.graph import CausalGraph

__version__ = version("torchlingam")

__all__ = ["AssumptionWarning", "CausalGraph", "DataError", "DirectLiNGAM", "datasets", "metrics"]
