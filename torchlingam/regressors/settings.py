"""What a user can say about a neural regressor."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from torchlingam.errors import check_count, check_option, check_range
from torchlingam.regressors.external import label


@dataclass(frozen=True)
class Network:
    """A neural regressor and its training. `Network()` is what `"mlp"` means.

    Each regression gets four networks, each blind to a quarter of the rows, and all that a search
    asks for at once train as one batch.

    Parameters
    ----------
    factory : callable, optional
        Maps a number of inputs to a new `nn.Module`, from (rows, inputs) to (rows,) or (rows, 1).
        The default is the built-in perceptron.
    optimizer : callable, optional
        Maps a list of parameters to an optimiser: `partial(torch.optim.AdamW, lr=0.01)`. Each
        parameter is stacked over the networks, so the update should work element by element. The
        default is Adam, with shorter steps for wider layers.
    schedule : callable, optional
        Maps the optimiser to a scheduler, which is stepped after every step. By default the
        built-in optimiser's rate falls as 1 / (1 + step / 100), and yours stays as you set it.
    steps : int
        The most steps that a network takes.
    batch_size : int, optional
        Rows in a step. The default grows with the table, from 64 to 256.
    patience : int or None
        A regression stops after this many steps without a gain on held-out rows, and each network
        keeps its best weights. None takes all the steps, and keeps the last weights.
    averaging : float
        The weights that count are a moving average with this decay. 0 turns that off.
    batched : bool
        False calls your modules one by one. That is for modules with state outside their
        parameters and buffers. Those that `torch.vmap` cannot run are noticed without it.
    """

    factory: Callable[[int], nn.Module] | None = None
    _: KW_ONLY
    optimizer: Callable[[list[Tensor]], Optimizer] | None = None
    schedule: Callable[[Optimizer], LRScheduler] | None = None
    steps: int = 2000
    batch_size: int | None = None
    patience: int | None = 40
    averaging: float = 0.9
    batched: bool = True

    def __post_init__(self) -> None:
        makers = {
            "factory": "lambda n_inputs: nn.Linear(n_inputs, 1)",
            "optimizer": "lambda parameters: torch.optim.Adam(parameters, lr=0.01)",
            "schedule": "lambda optimizer: torch.optim.lr_scheduler.StepLR(optimizer, 100)",
        }
        for name, example in makers.items():
            value = getattr(self, name)
            if isinstance(value, nn.Module) or not (value is None or callable(value)):
                raise ValueError(
                    f"{name} is a {type(value).__name__}, but each training needs a new one. "
                    f"Pass a function that makes it, such as `{example}`."
                )
        check_count("steps", self.steps, 1)
        for name in ("batch_size", "patience"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), 1)
        check_range("averaging", self.averaging, 0, 1)
        check_option("batched", self.batched, (True, False))

    @property
    def name(self) -> str:
        return "'mlp'" if self.factory is None else label(self.factory)
