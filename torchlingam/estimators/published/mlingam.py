"""mLiNGAM."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from torchlingam.estimators.progress import Progress
from torchlingam.estimators.published.linear_default import LinearDefault
from torchlingam.table.assumptions import warn
from torchlingam.table.device import Device

_DRAWS = "the order search on drawn gaps"


@dataclass(eq=False, repr=False)
class mLiNGAM(LinearDefault):
    """A linear model of a table with gaps, which may depend on the values that were seen.

    This is `AutoLiNGAM(mechanisms="linear")` under lingam's name, and has its attributes.

    Parameters
    ----------
    random_state, prior_knowledge, device, progress
        As for `DirectLiNGAM`.
    apply_prior_knowledge_softly, missingness_knowledge
        These have no effect here, and warn if set.
    """

    random_state: int | None = None
    prior_knowledge: Any = None
    apply_prior_knowledge_softly: bool = False
    missingness_knowledge: Any = None
    _: KW_ONLY
    device: Device = None
    progress: Progress = "auto"

    def _check_options(self) -> None:
        self._warn_if_set(["apply_prior_knowledge_softly"], _DRAWS)
        if self.missingness_knowledge is not None:
            warn(f"missingness_knowledge has no effect with {_DRAWS}.", UserWarning)
