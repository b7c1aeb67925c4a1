"""From the `regressor` argument to a `KeptRegressor`."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor, nn

from torchlingam.errors import check_option
from torchlingam.regression.nonlinear.base import KeptRegressor
from torchlingam.regression.nonlinear.ensembles import Modules, Perceptrons
from torchlingam.regression.nonlinear.external import (
    FunctionRegressor,
    ModelRegressor,
    is_pygam,
    label,
    resized_gam,
    seeded_clone,
)
from torchlingam.regression.nonlinear.gam import Splines
from torchlingam.regression.nonlinear.networks import Networks


def regressor_factory(choice: Any, seed: int) -> Callable[[Tensor], KeptRegressor]:
    """Check `choice` now, and return what binds it to a table's columns."""
    if isinstance(choice, str):
        check_option("regressor", choice, ("gam", "pygam", "mlp"))
        if choice == "gam":
            return Splines
        if choice == "mlp":
            return partial(
                Networks, build=partial(Perceptrons, seed), seed=seed, draws_globally=False
            )
        import pygam

        choice = pygam.LinearGAM()
    if is_pygam(choice):
        return partial(ModelRegressor, fresh=partial(resized_gam, choice), held_out=False)
    if hasattr(choice, "fit") and hasattr(choice, "predict"):
        if isinstance(choice, type):
            raise ValueError(f"The regressor {label(choice)} is a class. Pass {label(choice)}().")
        return partial(ModelRegressor, fresh=lambda _: seeded_clone(choice, seed), held_out=True)
    if callable(choice) and not isinstance(choice, nn.Module):
        if _takes(choice, 1):
            return partial(Networks, build=partial(Modules, choice), seed=seed, draws_globally=True)
        if _takes(choice, 2):
            return partial(FunctionRegressor, function=choice)
    raise ValueError(
        f"The regressor {label(choice)} is not one of: 'gam', 'pygam', 'mlp', a model with fit and "
        "predict, a factory `lambda n_inputs: nn.Module`, or a function `(X, y) -> fitted values`."
    )


def _takes(function: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * count)
    except TypeError:
        return False
    return True
