"""A stand-in for a GPU that checks where tensors are, while the CPU does the arithmetic.

It refuses what CUDA refuses: mixing devices, and handing device memory to NumPy.
"""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = torch.device("cuda", 0)


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl


def is_cuda(value):
    return isinstance(value, str | torch.device) and torch.device(value).type == "cuda"


def placed(result, remote):
    kind = Remote if remote else torch.Tensor
    return tree_map_only(
        torch.Tensor, lambda t: t if type(t) is kind else t.as_subclass(kind), result
    )


class PretendDevice(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.uploads = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        name = getattr(function, "__name__", "")
        if name == "__get__":
            name = function.__self__.__name__
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if torch.is_tensor(leaf)]
        remote = any(type(tensor) is Remote for tensor in tensors)
        if remote and name in ("device", "is_cpu"):
            return DEVICE if name == "device" else False
        if remote and name in ("numpy", "__array__"):
            raise TypeError("can't convert a cuda:0 tensor to NumPy")
        if name in ("to", "cpu"):
            return self.move(function, args, kwargs)
        if kwargs.get("device") is not None:
            remote, kwargs["device"] = is_cuda(kwargs["device"]), "cpu"
            return placed(function(*args, **kwargs), remote)
        if name == "copy_":
            if type(args[0]) is Remote and type(args[1]) is not Remote:
                self.uploads.append(args[1].numel())
            return function(*args, **kwargs)
        checked = tensors
        if name in ("__getitem__", "__setitem__") and type(args[0]) is Remote:
            checked = [leaf for leaf in tree_leaves(args[2:]) if torch.is_tensor(leaf)]
        elif name in ("__getitem__", "__setitem__") and all(t.ndim == 0 for t in tensors[1:]):
            remote = False
        if remote and any(type(tensor) is not Remote and tensor.ndim > 0 for tensor in checked):
            raise RuntimeError(f"{name} got tensors on both cuda:0 and cpu")
        result = function(*args, **kwargs)
        return placed(result, True) if remote else result

    def move(self, function, args, kwargs):
        tensor, *others = args
        remote = type(tensor) is Remote and function.__name__ != "cpu"
        for other in others:
            if torch.is_tensor(other) or isinstance(other, str | torch.device):
                remote = type(other) is Remote or is_cuda(other)
        if remote and type(tensor) is not Remote:
            self.uploads.append(tensor.numel())
        others = ["cpu" if is_cuda(other) else other for other in others]
        return placed(function(tensor, *others, **kwargs), remote)
