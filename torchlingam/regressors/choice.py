"""From the `regressor` argument to a `KeptRegressor`."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor, nn

from torchlingam.errors import check_option
from torchlingam.regressors.custom import BatchRegressor, CustomRegressor
from torchlingam.regressors.external import (
    NETWORK_ADVICE,
    ForestRegressor,
    FunctionRegressor,
    ModelRegressor,
    is_bagged_forest,
    is_pygam,
    label,
    resized_gam,
    seeded_clone,
)
from torchlingam.regressors.gam import Splines
from torchlingam.regressors.interface import KeptRegressor
from torchlingam.regressors.networks import Networks
from torchlingam.regressors.settings import Network


def regressor_factory(choice: Any, seed: int) -> Callable[[Tensor], KeptRegressor]:
    """Check `choice` now, and return what binds it to a table's columns.

    The type of `choice` says what it means. A bare function is always `(X, y) -> fitted values`.
    """
    if isinstance(choice, str):
        check_option("regressor", choice, ("gam", "pygam", "mlp"))
        if choice == "gam":
            return Splines
        if choice == "mlp":
            return partial(Networks, settings=Network(), seed=seed)
        import pygam

        choice = pygam.LinearGAM()
    name = label(choice)
    if isinstance(choice, Network):
        if choice.factory is not None and (fault := _call_fault(choice.factory, 1)):
            raise ValueError(
                f"The factory {choice.name} is called with the number of inputs alone, but: "
                f"{fault}. Bind the rest, as in `lambda n_inputs: {choice.name}(n_inputs, ...)`."
            )
        return partial(Networks, settings=choice, seed=seed)
    if isinstance(choice, BatchRegressor):
        return partial(CustomRegressor, regressor=choice)
    if is_pygam(choice):
        return partial(ModelRegressor, fresh=partial(resized_gam, choice), held_out=False)
    if isinstance(choice, type):
        if issubclass(choice, nn.Module):
            raise ValueError(f"The regressor {name} is an nn.Module class. {NETWORK_ADVICE}")
        raise ValueError(f"The regressor {name} is a class. Pass {name}().")
    if is_bagged_forest(choice):
        return partial(ForestRegressor, fresh=lambda _: seeded_clone(choice, seed))
    if hasattr(choice, "fit") and hasattr(choice, "predict"):
        return partial(ModelRegressor, fresh=lambda _: seeded_clone(choice, seed), held_out=True)
    if callable(choice) and not isinstance(choice, nn.Module):
        if fault := _call_fault(choice, 2):
            raise ValueError(
                f"The regressor {name} is called as `(X, y) -> fitted values`, but: {fault}. "
                + NETWORK_ADVICE
            )
        return partial(FunctionRegressor, function=choice)
    raise ValueError(
        f"The regressor {name} is not one of: 'gam', 'pygam', 'mlp', a model with fit and predict, "
        f"a tl.regressors.BatchRegressor, or a function `(X, y) -> fitted values`. {NETWORK_ADVICE}"
    )


def _call_fault(function: Callable[..., Any], arguments: int) -> str | None:
    """Why `function` cannot take that many arguments, so that a fit can stop before it starts."""
    try:
        inspect.signature(function).bind(*[None] * arguments)
    except TypeError as error:
        return str(error)
    except ValueError:  # A compiled function may have no signature.
        pass
    return None
