"""The default with linear mechanisms, for the estimators that take lingam's arguments instead."""

from collections.abc import Sequence
from typing import Any

from torchlingam.estimators.base import CausalEstimator, Fit
from torchlingam.estimators.default.auto_lingam import AutoLiNGAM


class LinearDefault(AutoLiNGAM):
    mechanisms, categorical, screen = "linear", None, True
    expert, max_questions, hidden, loops = None, None, False, False
    regression, criterion, pilot, refit = "adaptive_lasso", "auto", "ols", True

    def _default(self, **changes: Any) -> AutoLiNGAM:
        shared = ("random_state", "prior_knowledge", "device", "progress")
        options = {name: vars(self)[name] for name in shared}
        return AutoLiNGAM(mechanisms="linear", hidden=False, loops=False, **options | changes)

    def _warn_if_set(self, options: Sequence[str], setting: str) -> None:
        super()._warn_if_set([name for name in options if name in vars(self)], setting)

    def _resampler(self, whole: Fit) -> CausalEstimator:
        return self._default()._resampler(whole)
