import argparse
import warnings

from benchmarks import direct, nonlinear
from benchmarks.measure import describe_machine

BENCHMARKS = direct.BENCHMARKS | nonlinear.BENCHMARKS

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(BENCHMARKS)}")
names = parser.parse_args().names or list(BENCHMARKS)
if unknown := [name for name in names if name not in BENCHMARKS]:
    parser.error(f"unknown benchmark: {', '.join(unknown)}")

warnings.simplefilter("ignore")
print(describe_machine(), flush=True)
for name in names:
    table = BENCHMARKS[name]()
    print(f"\n{name}: {BENCHMARKS[name].__doc__}")
    print(table.to_string(index=False, na_rep="", float_format="{:.4g}".format), flush=True)
