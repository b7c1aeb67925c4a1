"""How much of a large job to take at once."""

import torch

# About what stays in a CPU's cache. Ctrl-C also gets through between blocks.
_CPU_ELEMENTS = 1 << 19

# Enough for a GPU's work to outlast its launch, while a few temporaries stay under a gigabyte.
_DEVICE_ELEMENTS = 1 << 25


def block_size(device: torch.device, item_elements: int, on_cpu: int = _CPU_ELEMENTS) -> int:
    """How many items of `item_elements` numbers make a block: one at least.

    `on_cpu` is a block's elements on a CPU, for a job that is quickest at a size of its own.
    """
    elements = on_cpu if device.type == "cpu" else _DEVICE_ELEMENTS
    return elements // max(item_elements, 1) + 1
