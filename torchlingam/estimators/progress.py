"""The progress bar of a long fit."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

from tqdm import tqdm

from torchlingam.errors import check_option

Progress = bool | Literal["auto"]

_AUTO_DELAY_SECONDS = 1.0


@contextmanager
def progress_bar(
    setting: Progress, steps: int | None, label: str
) -> Iterator[Callable[..., object]]:
    """Yield a function to call after each step. "auto" shows only slow work, to a person."""
    check_option("progress", setting, ("auto", True, False))
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if setting is True or (setting == "auto" and watched):
        delay = 0 if setting is True else _AUTO_DELAY_SECONDS
        with tqdm(total=steps, desc=label, unit="step", delay=delay, leave=False) as bar:
            yield bar.update
    else:
        yield lambda count=1: None
