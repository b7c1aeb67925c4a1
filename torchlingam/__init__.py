"""Fast causal discovery for PyTorch. `B[i, j]` is the effect of j on i."""

from importlib.metadata import version

from torchlingam import datasets, functional, metrics, nn
from torchlingam.errors import AssumptionWarning, DataError, PriorKnowledgeError
from torchlingam.estimators.auto_lingam import AutoLiNGAM
from torchlingam.estimators.cam import CAM
from torchlingam.estimators.camuv import CAMUV
from torchlingam.estimators.direct_lingam import DirectLiNGAM
from torchlingam.estimators.high_dim_direct_lingam import HighDimDirectLiNGAM
from torchlingam.estimators.layered_lingam import LayeredLiNGAM
from torchlingam.estimators.resit import RESIT
from torchlingam.graph import CausalGraph
from torchlingam.graph.knowledge import PriorKnowledge, make_prior_knowledge

__version__ = version("torchlingam")

__all__ = [
    "CAM",
    "CAMUV",
    "RESIT",
    "AssumptionWarning",
    "AutoLiNGAM",
    "CausalGraph",
    "DataError",
    "DirectLiNGAM",
    "HighDimDirectLiNGAM",
    "LayeredLiNGAM",
    "PriorKnowledge",
    "PriorKnowledgeError",
    "datasets",
    "functional",
    "make_prior_knowledge",
    "metrics",
    "nn",
]
