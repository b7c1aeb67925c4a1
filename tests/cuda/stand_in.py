"""A device that stands in for a GPU. It refuses what CUDA refuses, and keeps count of the traffic.

It works in torch's dispatcher, so it sees backward passes, networks and the bodies of ops. The CPU
does the arithmetic. An op that has CUDA kernels also goes through its CUDA wrapper, with the
emulator counting the launches instead of running them.

A device cannot be taken out of torch again, so `install` is for a process of its own.
"""

import ctypes
import importlib.util
from collections import Counter
from dataclasses import dataclass, field

import torch
from torch.utils import backend_registration
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

from torchlingam.likelihoods import losses
from torchlingam.ops import cuda, node_losses

NAME = "standin"
COUNTING_STREAM = 2  # see emulator/cuda_runtime.h

_KEYS = torch._C.DispatchKey
_ANSWERS_THE_HOST = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_READS_A_STATUS = {"_linalg_check_errors", "_linalg_eigh", "_linalg_svd"}
_TAKES_INDICES = {"index", "index_put", "index_put_", "_index_put_impl_"}
_NEVER_DETERMINISTIC = {"median.dim", "nanmedian.dim", "kthvalue.default"}


@dataclass
class Traffic:
    ops: Counter = field(default_factory=Counter)  # torch's calls and our launches, by name
    waits: Counter = field(default_factory=Counter)
    uploads: list = field(default_factory=list)  # the bytes of each
    downloads: list = field(default_factory=list)


class DeviceTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        tensor = cls._make_wrapper_subclass(
            cls, values.shape, dtype=values.dtype, device=f"{NAME}:0", **layout
        )
        tensor.held = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        raise RuntimeError(f"{op} ran outside `with StandIn()`")

    # With these, torch swaps a module's parameters whole when it moves them.
    def __tensor_flatten__(self):
        return ["held"], None

    @staticmethod
    def __tensor_unflatten__(parts, context, size, stride):
        return DeviceTensor(parts["held"])

    def __deepcopy__(self, memo):
        return self.detach().clone().requires_grad_(self.requires_grad)

    def __repr__(self):
        return f"DeviceTensor({self.held})"

    def data_ptr(self):
        return self.held.data_ptr()

    def tolist(self):
        return self.cpu().tolist()


def on_device(value):
    return isinstance(value, DeviceTensor)


def held(arguments):
    return tree_map_only(DeviceTensor, lambda tensor: tensor.held, arguments)


class StandIn(TorchDispatchMode):
    """`with StandIn() as traffic`. The innermost one does the counting."""

    emulator = launches = current = None

    def __enter__(self):
        self.traffic, self.outer, StandIn.current = Traffic(), StandIn.current, self
        super().__enter__()
        return self.traffic

    def __exit__(self, *error):
        StandIn.current = self.outer
        super().__exit__(*error)

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        leaves = tree_leaves((args, kwargs))
        asked = [leaf.type == NAME for leaf in leaves if isinstance(leaf, torch.device)]
        if not any(asked) and not any(map(on_device, leaves)):
            return op(*args, **kwargs)
        if op.namespace == "torchlingam":
            return self._run_native(op, args)
        if op.has_kernel_for_dispatch_key(_KEYS.CompositeImplicitAutograd):
            return self._watched(op.decompose, *args, **kwargs)

        name, stays = op.overloadpacket.__name__, all(asked)
        if name == "copy_":
            self._count_copy(args[1], on_device(args[0]), any(args[2:]))
        elif name == "_to_copy":
            self._count_copy(args[0], stays, kwargs.get("non_blocking"))
        else:
            _refuse_what_cuda_does(op, name, args, leaves)
            self._count(op, name, args)
        plain = tree_map_only(torch.device, lambda _: torch.device("cpu"), held((args, kwargs)))
        result = op(*plain[0], **plain[1])
        if op._schema.is_mutable and torch.Tag.inplace_view not in op.tags and name.endswith("_"):
            return None if result is None else args[0]
        if not stays:
            return result
        result = tree_map_only(torch.Tensor, DeviceTensor, result)
        return return_and_correct_aliasing(op, args, kwargs, result)

    def _watched(self, function, *args, **kwargs):
        """torch sets a mode aside while it handles an op. This brings it back for the op's body."""
        super().__enter__()
        try:
            return function(*args, **kwargs)
        finally:
            super().__exit__(None, None, None)

    def _run_native(self, op, args):
        if not op.has_kernel_for_dispatch_key(_KEYS.CUDA):
            return self._watched(op._op_dk, _KEYS.CompositeExplicitAutograd, *args)
        result = op(*held(args))
        self._watched(op._op_dk, _KEYS.CUDA, *args)
        return tree_map_only(torch.Tensor, DeviceTensor, result)

    def _count_copy(self, source, to_device, non_blocking):
        self.traffic.ops["copy"] += 1
        if torch.is_tensor(source) and on_device(source) != to_device and source.numel() > 0:
            (self.traffic.uploads if to_device else self.traffic.downloads).append(source.nbytes)
            self.traffic.waits["copy"] += not non_blocking

    def _count(self, op, name, args):
        if not (op.is_view or "empty" in name or name == "_unsafe_view"):
            self.traffic.ops[name] += 1
        if name in _TAKES_INDICES:
            indices = [index for index in args[1] if index is not None]
            self.traffic.waits[name] += sum(i.dtype == torch.bool or i.is_cpu for i in indices)
        elif name in _READS_A_STATUS or _ANSWERS_THE_HOST & set(op.tags):
            self.traffic.waits[name] += 1


def _refuse_what_cuda_does(op, name, args, leaves):
    if name in _TAKES_INDICES:  # indices may stay on the host
        leaves = [args[0], *args[2:]]
    for leaf in leaves:
        if isinstance(leaf, torch.Generator):
            raise RuntimeError(f"{op} got a generator of the CPU")
        scalar = torch.is_tensor(leaf) and leaf.ndim == 0
        read_only = not (op._schema.is_mutable and leaf is args[0])
        on_host = torch.is_tensor(leaf) and leaf.is_cpu and not name.startswith("new_")
        if on_host and not (scalar and read_only):
            raise RuntimeError(f"{op} got tensors on two devices")
    if name in ("mm", "bmm", "mv", "dot") and not args[0].is_floating_point():
        raise RuntimeError(f"{op} takes no integers")
    sums_floats = name == "cumsum" and args[0].is_floating_point()
    refused = sums_floats or op.__name__ in _NEVER_DETERMINISTIC
    if refused and torch.are_deterministic_algorithms_enabled():
        raise RuntimeError(f"{op} has no deterministic implementation")


def _count_launches(name, device, *arguments):
    before = StandIn.launches.value
    getattr(StandIn.emulator, name)(0, COUNTING_STREAM, *arguments)
    StandIn.current.traffic.ops[f"{name} kernels"] += StandIn.launches.value - before
    if name == "lasso":  # the wrapper goes on until no path is pending
        members, targets, pending = arguments[3], arguments[6], arguments[-2]
        ctypes.memset(pending, 0, members * targets)


def _node_losses(data):
    """The search calls this one with no op between, since its jobs are on the host."""
    kernel, on_host = node_losses.on_gpu(data), node_losses.RowData(*held(tuple(data)))

    def losses_of(jobs):
        kernel(jobs)
        return DeviceTensor(node_losses.on_cpu(on_host, jobs))

    return losses_of


class _Backend(backend_registration._DummyBackendModule):
    """What autocast and `fork_rng` ask of a device."""

    def get_amp_supported_dtype(self):
        return [torch.bfloat16]

    def get_rng_state(self, device=None):
        return torch.get_rng_state()

    def set_rng_state(self, state, device=None):
        torch.set_rng_state(state)


def load_extension(path):
    spec = importlib.util.spec_from_file_location("emulated._cuda", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def install(emulator_path):
    backend_registration._setup_privateuseone_for_python_backend(NAME, _Backend())
    torch._C._set_only_lift_cpu_tensors(True)  # or `torch.tensor` would bypass the dispatcher
    torch.autograd.set_multithreading_enabled(False)
    # In inference mode, torch refuses a view of a wrapper like `DeviceTensor`.
    torch.inference_mode = lambda mode=True: torch.set_grad_enabled(not mode)
    StandIn.emulator = load_extension(emulator_path)
    StandIn.launches = ctypes.c_int64.in_dll(ctypes.CDLL(emulator_path), "emulated_launches")
    cuda.extension, cuda.launch = lambda: StandIn.emulator, _count_launches
    losses.on_gpu, losses.has_gpu_kernels = _node_losses, lambda device: True
