"""Builds the native extension with ninja. It links no part of torch."""

import os
import platform
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

import ninja
import pybind11
from ninja.ninja_syntax import Writer
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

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


def compile_flags(compiler: list[str]) -> list[str]:
    version = subprocess.run([*compiler, "--version"], capture_output=True, text=True, check=True)
    # Unlike Clang, GCC does not interleave the kernels' long dependency chains unless asked.
    schedule = [] if "clang" in version.stdout else ["-fschedule-insns", "-fsched-pressure"]
    return [
        *("-std=c++17", "-O3", "-fPIC", "-fvisibility=hidden", "-Wall", "-Wextra"),
        *("-ffp-contract=fast", "-fno-math-errno", *schedule, *OPENMP),
        *("-isystem", pybind11.get_include(), "-isystem", sysconfig.get_path("include")),
        *shlex.split(os.environ.get("CXXFLAGS", "")),
    ]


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
    def build_extension(self, ext: Extension) -> None:
        folder = Path(self.build_temp)
        folder.mkdir(parents=True, exist_ok=True)
        compiler = shlex.split(os.environ.get("CXX", "c++"))
        compile_ = command(*compiler, *compile_flags(compiler))
        link = command(*compiler, *LINK, *OPENMP, *shlex.split(os.environ.get("LDFLAGS", "")))
        with (folder / "build.ninja").open("w") as file:
            plan = Writer(file)
            plan.rule(
                "compile", f"{compile_} $flags -MMD -MF $out.d -c $in -o $out", depfile="$out.d"
            )
            plan.rule("link", f"{link} $in -o $out")
            objects = []
            for source in map(Path, ext.sources):
                for name, flags in variants(source).items():
                    variables = {"flags": command(*flags)}
                    objects += plan.build(
                        name, "compile", str(source.resolve()), variables=variables
                    )
            plan.build(str(Path(self.get_ext_fullpath(ext.name)).resolve()), "link", objects)
        # In an isolated build the program is on PATH rather than in ninja.BIN_DIR.
        path = os.pathsep.join([ninja.BIN_DIR, os.environ["PATH"]])
        subprocess.run(["ninja", "-C", folder], check=True, env={**os.environ, "PATH": path})


setup(
    ext_modules=[Extension("torchlingam._C", sorted(map(str, Path("csrc").rglob("*.cpp"))))],
    cmdclass={"build_ext": NinjaBuild},
)
