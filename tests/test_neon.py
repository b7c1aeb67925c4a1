"""The kernels, compiled for Arm and run under qemu."""

import platform
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

from torchlingam.ops import contrasts

HERE = Path(__file__).parent
KERNELS = sorted((HERE.parent / "csrc" / "cpu" / "simd").glob("*.cpp"))
CROSS, QEMU = "aarch64-linux-gnu-g++", "qemu-aarch64"
FLAGS = "-std=c++17 -O3 -ffp-contract=fast -fno-math-errno -Wall -Wextra -Werror -static"
# An odd number of rows, so that each kernel ends on part of a vector.
x, y = ROWS = np.random.default_rng(0).laplace(size=(2, 403)) / 2**0.5

pytestmark = pytest.mark.skipif(
    platform.machine() != "x86_64" or not (shutil.which(CROSS) and shutil.which(QEMU)),
    reason=f"needs an x86-64 host with {CROSS} and {QEMU}",
)


def results(compiler, runner, folder):
    sources = [HERE / "neon" / "print_kernels.cpp", *KERNELS]
    program, options = folder / compiler, [*FLAGS.split(), "-DTORCHLINGAM_ISA=baseline"]
    subprocess.run([compiler, *options, *sources, "-o", program], check=True)
    text = "\n".join(f"{a!r} {b!r}" for a, b in ROWS.T.tolist())
    lines = subprocess.check_output([*runner, program], input=text, text=True).splitlines()
    return {name: np.array(values, float) for name, *values in map(str.split, lines)}


def test_neon_gives_the_references_results_and_those_of_x86(tmp_path):
    neon, here = results(CROSS, [QEMU], tmp_path), results("c++", [], tmp_path)

    def sums(*columns):
        return len(x) * contrasts.reference(torch.tensor(np.stack(columns))).ravel().numpy()

    pair, kernel = sums(1.25 * (x - 0.6 * y), 1.25 * (y - 0.6 * x)), np.exp(-((x - x[0]) ** 2) / 2)
    totals = 1 + np.exp(ROWS).sum(0)
    levels = np.append(np.exp(ROWS) / totals @ ROWS.T, np.log(totals).sum())
    formulas = {
        "contrasts": sums(x, x),
        "pair_float": pair,
        "pair_double": pair,
        "sums": [x @ y, x @ x, x @ y, ((x - 0.6 * y) ** 2).sum()],
        "factor": kernel,
        "factor_float": kernel,
        "moments": [x.mean(), x.var(), x.sum() * np.log(0.5)],
        "means": [x.mean(), x @ y / len(x)],
        "tanh": np.tanh(2 * x - 1),
        "divide": x / np.exp(y),
        "asinh": np.arcsinh(2 * x),
        "levels_float": levels,
        "levels_double": levels,
    }
    assert list(neon) == list(here)
    for name, expected in (*formulas.items(), *here.items()):
        np.testing.assert_allclose(neon[name], expected, rtol=1e-5, atol=2e-6, err_msg=name)
