import argparse
import os
import warnings
from pathlib import Path

from benchmarks import (
    ablation,
    analysis,
    arrows,
    default_accuracy,
    default_speed,
    direct,
    effects,
    figures,
    gpu,
    groups_and_gaps,
    hidden,
    large,
    levels,
    measure,
    networks,
    nonlinear,
    others,
    real,
    root_causes,
    series,
    tensors,
    training,
    what_if,
)

MODULES = (
    default_speed,
    default_accuracy,
    real,
    arrows,
    ablation,
    what_if,
    effects,
    direct,
    networks,
    nonlinear,
    tensors,
    training,
    large,
    analysis,
    others,
    levels,
    groups_and_gaps,
    hidden,
    root_causes,
    series,
    gpu,
)
BENCHMARKS = {name: run for module in MODULES for name, run in module.BENCHMARKS.items()}
QUICK = ["kernel", "hsic", "nonlinear_fits", "backward", "robustness", "bootstrap", "hidden_causes"]

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(BENCHMARKS)}")
parser.add_argument("--quick", action="store_true", help="the short ones, with fewer seeds")
parser.add_argument("--seeds", type=int, metavar="N", help="use at most this many seeds")
parser.add_argument("--figures", type=Path, metavar="DIR", help="where to save the plots")
parser.add_argument("--data", type=Path, metavar="DIR", help="a folder of public tables")
options = parser.parse_args()
names = options.names or (QUICK if options.quick else list(BENCHMARKS))
if unknown := [name for name in names if name not in BENCHMARKS]:
    parser.error(f"unknown benchmark: {', '.join(unknown)}")
if options.seeds or options.quick:
    measure.MOST_SEEDS = options.seeds or 2
if options.data:
    if not options.data.is_dir():
        parser.error(f"{options.data} is not a folder")
    os.environ[real.FOLDER_VARIABLE] = str(options.data)

warnings.simplefilter("ignore")
print(measure.describe_machine(), flush=True)
if options.seeds or options.quick:
    print(f"At most {measure.MOST_SEEDS} seeds, whatever a caption says.")
for name in names:
    table = BENCHMARKS[name]()
    print(f"\n{name}: {BENCHMARKS[name].__doc__}")
    print(table.to_string(index=False, na_rep="", float_format="{:.4g}".format), flush=True)
    if options.figures and name in figures.FIGURES:
        options.figures.mkdir(parents=True, exist_ok=True)
        figures.FIGURES[name](table).savefig(options.figures / f"{name}.png", dpi=100)
