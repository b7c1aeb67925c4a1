"""Fast causal discovery for PyTorch. `B[i, j]` is the effect of j on i."""

from importlib.metadata import version

import lazy_loader

__version__ = version("torchlingam")

# The public names are listed in __init__.pyi. scikit-learn and pandas load with the first one used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
