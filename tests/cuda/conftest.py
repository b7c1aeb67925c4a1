import functools
import importlib.util
import os
import shlex
import subprocess
import sysconfig
from pathlib import Path

import pybind11
import pytest
import torch

from torchlingam.ops import cuda

HERE = Path(__file__).parent
CSRC = HERE.parents[1] / "csrc"


@pytest.fixture(scope="session")
def emulated_extension(tmp_path_factory):
    """The CUDA extension's own sources, built by the host compiler against the emulator."""
    target = tmp_path_factory.mktemp("emulator") / "_cuda.so"
    includes = [HERE / "emulator", pybind11.get_include(), sysconfig.get_path("include")]
    command = [
        *shlex.split(os.environ.get("CXX", "c++")),
        *("-std=c++17", "-O0", "-shared", "-fPIC", "-fvisibility=hidden"),
        *shlex.split(os.environ.get("CXXFLAGS", "")),
        '-DTORCHLINGAM_ARCHITECTURES="the emulator"',
        *(f"-I{folder}" for folder in includes),
        *("-x", "c++", CSRC / "cuda" / "launches.cu", CSRC / "cuda" / "module.cpp", "-o", target),
    ]
    subprocess.run(command, check=True)
    spec = importlib.util.spec_from_file_location("emulated._cuda", target)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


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
