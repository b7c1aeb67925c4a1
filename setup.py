"""Builds the native extensions with ninja. They link no part of torch.

The CUDA extension is built whenever a working nvcc is found. TORCHLINGAM_CUDA=0 skips it, and
TORCHLINGAM_CUDA_ARCHITECTURES="80 90" narrows it. MAX_JOBS limits the compilers that run at once.
"""

import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import ninja
import pybind11
from ninja.ninja_syntax import Writer
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

if sys.platform == "win32":
    sys.exit(
        "torchlingam's kernels need GCC or Clang on Linux or macOS. On Windows, install in WSL."
    )

# csrc/cpu/dispatch.cpp tests the processor for the same features.
INSTRUCTION_SETS: dict[str, list[str]] = {"baseline": []}
if platform.machine() == "x86_64":
    INSTRUCTION_SETS["avx2"] = ["-mavx2", "-mfma"]
    INSTRUCTION_SETS["avx512"] = [
        *INSTRUCTION_SETS["avx2"],
        *("-mavx512f", "-mavx512dq", "-mavx512vl", "-mprefer-vector-width=512"),
    ]

# Apple's compiler has no OpenMP, so the kernels run on one thread there.
OPENMP = [] if sys.platform == "darwin" else ["-fopenmp"]
LINK = ["-bundle", "-undefined", "dynamic_lookup"] if sys.platform == "darwin" else ["-shared"]

NVCC = None
if os.environ.get("TORCHLINGAM_CUDA") != "0":
    NVCC = shutil.which("nvcc") or shutil.which(
        f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/bin/nvcc"
    )

# Code for one architecture runs on the later ones of its generation.
ARCHITECTURES = ("75", "80", "90", "100", "120")


def output_of(*words: str) -> str:
    result = subprocess.run(words, capture_output=True, text=True, check=True)
    return result.stdout + result.stderr


def flags_from(variable: str, default: str = "") -> list[str]:
    return shlex.split(os.environ.get(variable, default))


def compile_flags(compiler: list[str]) -> list[str]:
    # Unlike Clang, GCC does not interleave the kernels' long dependency chains unless asked.
    clang = "clang" in output_of(*compiler, "--version")
    return [
        *("-std=c++17", "-O3", "-fPIC", "-fvisibility=hidden", "-Wall", "-Wextra"),
        *("-ffp-contract=fast", "-fno-math-errno"),
        *([] if clang else ["-fschedule-insns", "-fsched-pressure"]),
        *("-isystem", pybind11.get_include(), "-isystem", sysconfig.get_path("include")),
        *flags_from("CXXFLAGS"),
    ]


def cuda_flags(nvcc: str) -> tuple[list[str], list[str], list[str]]:
    """For nvcc, for the bindings and for the linker."""
    known = output_of(nvcc, "--list-gpu-code").split()
    chosen = flags_from("TORCHLINGAM_CUDA_ARCHITECTURES")
    chosen = chosen or [number for number in ARCHITECTURES if f"sm_{number}" in known]
    device = [
        *("-std=c++17", "-O3", "-ftz=true", "-Xcompiler=-fPIC,-fvisibility=hidden"),
        *(f"-gencode=arch=compute_{number},code=sm_{number}" for number in chosen),
        f"-gencode=arch=compute_{chosen[-1]},code=compute_{chosen[-1]}",
        *flags_from("NVCCFLAGS"),
    ]
    listed = ", ".join(f"sm_{number}" for number in chosen)
    # nvcc may be a wrapper script, so it is asked where its own libraries are.
    plan = output_of(nvcc, "--dryrun", "-o", "program", "program.o")
    folders = [f"-L{folder}" for folder in dict.fromkeys(re.findall(r'"?-L"?([^"\s]+)', plan))]
    libraries = [*folders, "-lcudart_static", "-ldl", "-lrt", "-lpthread"]
    return device, [f'-DTORCHLINGAM_ARCHITECTURES="{listed} and PTX"'], libraries


def nvcc_fault(nvcc: str) -> str | None:
    """Why it cannot build the kernels: it is older than 11.8, say, or refuses the host compiler."""
    with tempfile.TemporaryDirectory() as folder:
        trial = Path(folder, "trial.cu")
        trial.write_text("#include <functional>\nsize_t size = sizeof(cudaLaunchConfig_t);\n")
        words = [nvcc, "-std=c++17", *flags_from("NVCCFLAGS"), "-c", trial.name]
        result = subprocess.run(words, capture_output=True, text=True, cwd=folder)
    return result.stdout + result.stderr if result.returncode else None


def variants(source: Path) -> dict[str, list[str]]:
    """The object files to make of a source, each with its own flags."""
    if source.parent.name != "simd":
        return {f"{source.stem}.o": []}
    return {
        f"{source.stem}.{name}.o": [f"-DTORCHLINGAM_ISA={name}", *flags]
        for name, flags in INSTRUCTION_SETS.items()
    }


def command(*words: str) -> str:
    return shlex.join(words).replace("$", "$$")


class NinjaBuild(build_ext):
    def run(self) -> None:
        if NVCC and (fault := nvcc_fault(NVCC)) is not None:
            self.warn(f"Skipping the CUDA kernels, which need nvcc 11.8 or later. {NVCC}: {fault}")
            self.extensions[:] = [ext for ext in self.extensions if not ext.name.endswith("_cuda")]
        super().run()

    def build_extension(self, ext: Extension) -> None:
        folder = Path(self.build_temp, ext.name)
        folder.mkdir(parents=True, exist_ok=True)
        compiler = flags_from("CXX", "c++")
        device, host, libraries = [], OPENMP, OPENMP
        if NVCC and ext.name.endswith("_cuda"):
            device, host, libraries = cuda_flags(NVCC)
        compilers = {
            "cpp": command(*compiler, *compile_flags(compiler), *host),
            "cu": command(NVCC or "nvcc", *device),
        }
        link = command(*compiler, *LINK, *flags_from("LDFLAGS"))
        with (folder / "build.ninja").open("w") as file:
            plan = Writer(file)
            for suffix, start in compilers.items():
                plan.rule(
                    suffix, f"{start} $flags -MMD -MF $out.d -c $in -o $out", depfile="$out.d"
                )
            plan.rule("link", f"{link} $in {command(*libraries)} -o $out")
            objects = []
            for source in map(Path, ext.sources):
                for name, flags in variants(source).items():
                    variables = {"flags": command(*flags)}
                    path = str(source.resolve())
                    objects += plan.build(name, source.suffix[1:], path, variables=variables)
            plan.build(str(Path(self.get_ext_fullpath(ext.name)).resolve()), "link", objects)
        # In an isolated build the program is on PATH rather than in ninja.BIN_DIR.
        path = os.pathsep.join([ninja.BIN_DIR, os.environ["PATH"]])
        jobs = [f"-j{count}" for count in flags_from("MAX_JOBS")]
        subprocess.run(["ninja", "-C", folder, *jobs], check=True, env={**os.environ, "PATH": path})


def extension(name: str, folder: str) -> Extension:
    sources = [path for path in Path(folder).rglob("*") if path.suffix in (".cpp", ".cu")]
    return Extension(f"torchlingam.{name}", sorted(map(str, sources)))


setup(
    ext_modules=[extension("_C", "csrc/cpu"), *([extension("_cuda", "csrc/cuda")] if NVCC else [])],
    cmdclass={"build_ext": NinjaBuild},
)
