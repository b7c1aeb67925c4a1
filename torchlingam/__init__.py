"""Fast causal discovery for PyTorch. `B[i, j]` is the effect of j on i."""

from importlib.metadata import version

from torchlingam import datasets, functional, metrics, nn, utils
from torchlingam.analysis.bootstrap_result import BootstrapResult
from torchlingam.analysis.diagnostics import Diagnostics
from torchlingam.errors import AssumptionWarning, DataError, PriorKnowledgeError
from torchlingam.estimators.auto_lingam import AutoLiNGAM
from torchlingam.estimators.bottom_up_parce_lingam import BottomUpParceLiNGAM
from torchlingam.estimators.cam import CAM
from torchlingam.estimators.camuv import CAMUV
from torchlingam.estimators.direct_lingam import DirectLiNGAM
from torchlingam.estimators.equivalence import GES, PC
from torchlingam.estimators.high_dim_direct_lingam import HighDimDirectLiNGAM
from torchlingam.estimators.ica_lingam import ICALiNGAM
from torchlingam.estimators.layered_lingam import LayeredLiNGAM
from torchlingam.estimators.methods import compare
from torchlingam.estimators.rcd import RCD
from torchlingam.estimators.resit import RESIT
from torchlingam.graph import CausalGraph
from torchlingam.graph.knowledge import PriorKnowledge, make_prior_knowledge
from torchlingam.table.sharded import Sharded

__version__ = version("torchlingam")

__all__ = [
    "CAM",
    "CAMUV",
    "GES",
    "PC",
    "RCD",
    "RESIT",
    "AssumptionWarning",
    "AutoLiNGAM",
    "BootstrapResult",
    "BottomUpParceLiNGAM",
    "CausalGraph",
    "DataError",
    "Diagnostics",
    "DirectLiNGAM",
    "HighDimDirectLiNGAM",
    "ICALiNGAM",
    "LayeredLiNGAM",
    "PriorKnowledge",
    "PriorKnowledgeError",
    "Sharded",
    "compare",
    "datasets",
    "functional",
    "make_prior_knowledge",
    "metrics",
    "nn",
    "utils",
]
