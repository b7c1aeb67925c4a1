import functools
import hashlib
import multiprocessing
import os
import shlex
import subprocess
import sysconfig
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pybind11
import pytest
import torch

from tests.cuda import stand_in
from torchlingam import AssumptionWarning
from torchlingam.ops import cuda

HERE = Path(__file__).parent
CSRC = HERE.parents[1] / "csrc"


@pytest.fixture(scope="session")
def emulated_extension(request, tmp_path_factory):
    """The CUDA extension's own sources, built by the host compiler against the emulator."""
    includes = [HERE / "emulator", pybind11.get_include(), sysconfig.get_path("include")]
    command = [
        *shlex.split(os.environ.get("CXX", "c++")),
        *("-std=c++17", "-O1", "-shared", "-fPIC", "-fvisibility=hidden"),
        *shlex.split(os.environ.get("CXXFLAGS", "")),
        '-DTORCHLINGAM_ARCHITECTURES="the emulator"',
        *(f"-I{folder}" for folder in includes),
        *("-x", "c++", CSRC / "cuda" / "launches.cu", CSRC / "cuda" / "module.cpp"),
    ]
    sources = sorted([*CSRC.glob("*.h"), *CSRC.glob("cuda/*"), *HERE.glob("emulator/*")])
    digest = hashlib.sha256(b"".join([repr(command).encode(), *map(Path.read_bytes, sources)]))
    cache, name = getattr(request.config, "cache", None), f"emulator-{digest.hexdigest()[:16]}"
    target = (cache.mkdir(name) if cache else tmp_path_factory.mktemp(name)) / "_cuda.so"
    if not target.exists():
        own = target.with_suffix(f".{os.getpid()}")  # several workers may build it at once
        subprocess.run([*command, "-o", own], check=True)
        own.replace(target)
    return stand_in.load_extension(target)


def launch_emulated(module, stream, name, device, *arguments):
    getattr(module, name)(0, stream, *arguments)


@pytest.fixture(params=["emulator", "emulator, threads reversed", "gpu"])
def kernel_device(request, monkeypatch):
    """Where the tensors must be for an op's CUDA wrapper to run its kernels."""
    if request.param == "gpu":
        if not torch.cuda.is_available():
            pytest.skip("needs a GPU")
        assert cuda.extension() is not None, cuda.describe()
        return torch.device("cuda", 0)
    module = request.getfixturevalue("emulated_extension")
    stream = int("reversed" in request.param)
    monkeypatch.setattr(cuda, "extension", lambda: module)
    monkeypatch.setattr(cuda, "launch", functools.partial(launch_emulated, module, stream))
    return torch.device("cpu")


def with_stand_in(function, *arguments):
    warnings.simplefilter("ignore", AssumptionWarning)
    with stand_in.StandIn():
        return function(stand_in.NAME, *arguments)


@pytest.fixture(scope="session")
def on_stand_in(emulated_extension):
    """Calls `function(device, *arguments)` in the process that has the stand-in device."""
    fresh = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, fresh, stand_in.install, [emulated_extension.__file__]) as process:
        yield lambda *call: process.submit(with_stand_in, *call).result()


@pytest.fixture(params=["stand-in", "gpu"])
def on_device(request):
    """Like `on_stand_in`, and then again for a real GPU."""
    if request.param == "stand-in":
        return request.getfixturevalue("on_stand_in")
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return lambda function, *arguments: function("cuda", *arguments)
