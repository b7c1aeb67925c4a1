"""Arguments, and the one place where errors become messages and exit codes."""

import argparse
import csv
import sys
import warnings
import zlib
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

import torchlingam
from torchlingam.cli.reading import read_file
from torchlingam.errors import AssumptionWarning

METHODS = {
    "direct": torchlingam.DirectLiNGAM,
    "resit": torchlingam.RESIT,
    "camuv": torchlingam.CAMUV,
    "cam": torchlingam.CAM,
}


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        with warnings.catch_warnings(action="always", category=AssumptionWarning):
            warnings.showwarning = lambda message, *_, **__: _report(f"Warning: {message}")
            _fit(options)
    except BrokenPipeError:
        return 1
    except (ValueError, MemoryError, OSError, EOFError, csv.Error, zlib.error) as error:
        _report(f"Error: {error}")
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="torchlingam", description="Find causes in a table.")
    parser.add_argument("--version", action="version", version=torchlingam.__version__)
    fit = parser.add_subparsers(required=True, metavar="COMMAND").add_parser(
        "fit", help="print the edges as CSV", description="Print the edges as CSV."
    )
    fit.add_argument("data", type=Path, help="a CSV or TSV file, perhaps gzipped")
    fit.add_argument("--method", choices=METHODS, default="direct", help="default: %(default)s")
    fit.add_argument("--drop-missing", action="store_true", help="leave out rows with gaps")
    fit.add_argument(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether the first row holds names, where that is unclear",
    )
    fit.add_argument(
        "--decimal", choices=".,", metavar="MARK", help="'.' or ',', where that is unclear"
    )
    return parser


def _fit(options: argparse.Namespace) -> None:
    table = read_file(
        options.data,
        _report,
        header=options.header,
        decimal=options.decimal,
        drop_missing=options.drop_missing,
    )
    edges = METHODS[options.method]().fit(table).graph_.edges()
    _report(f"{len(edges):,} edges among {table.shape[1]:,} variables, from {len(table):,} rows.")
    _inert(edges).to_csv(sys.stdout, index=False, lineterminator="\n", float_format="%.10g")


def _inert(edges: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before a name that a spreadsheet would run as a formula."""
    names = edges[["cause", "effect"]].replace(r"^([=+\-@\t\r])", r"'\1", regex=True)
    return edges.assign(**names)


def _report(message: str) -> None:
    print(message, file=sys.stderr)
