"""Arguments, and the one place where errors become messages and exit codes."""

import argparse
import csv
import sys
import warnings
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import torchlingam
from torchlingam.cli import commands
from torchlingam.cli.fitting import IN_TIME, USUAL_LAGS
from torchlingam.cli.notes import WARNING, Notes
from torchlingam.errors import AssumptionWarning
from torchlingam.estimators.methods import COMPARED, METHODS

_USER_ERRORS = (
    ValueError,
    MemoryError,
    OSError,
    EOFError,
    csv.Error,
    zlib.error,
    zipfile.BadZipFile,
)


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    notes = Notes()
    try:
        with warnings.catch_warnings(action="always", category=AssumptionWarning):
            warnings.showwarning = lambda message, *_, **__: notes.add(f"{WARNING}{message}")
            options.run(options, notes)
    except BrokenPipeError:
        return 1
    except _USER_ERRORS as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="torchlingam", description="Find causes in a table.")
    parser.add_argument("--version", action="version", version=torchlingam.__version__)
    choices = parser.add_subparsers(required=True, metavar="COMMAND")

    fit = choices.add_parser(
        "fit", parents=[_shared(), _one_method()], help="print the edges as CSV"
    )
    fit.set_defaults(run=commands.fit)
    fit.add_argument(
        "--bootstrap", type=int, metavar="N", help="add probabilities from N resamples"
    )
    fit.add_argument(
        "--out", type=Path, metavar="DIR", help="write the edges, graph, picture and report there"
    )
    fit.add_argument(
        "--min-strength",
        type=float,
        metavar="S",
        help="leave weaker edges, from 0 to 1, out of the picture and the report",
    )

    effect = choices.add_parser(
        "effect", parents=[_shared(), _one_method()], help="print one effect as CSV"
    )
    effect.set_defaults(run=commands.effect)
    effect.add_argument("--cause", required=True, metavar="NAME")
    effect.add_argument("--outcome", required=True, metavar="NAME")
    effect.add_argument(
        "--values", nargs=2, metavar=("FROM", "TO"), help="of the cause; default: one unit more"
    )
    effect.add_argument("--where", nargs="+", metavar="NAME=VALUE", help="answer for these rows")
    effect.add_argument("--by", metavar="NAME", help="answer for each of its levels or quartiles")
    for name, meaning in (
        ("adjust", "to adjust for, in place of the graph's choice"),
        ("through", "mediators, for a direct and an indirect effect"),
        ("instrument", "they move the outcome only through the cause"),
    ):
        effect.add_argument(
            f"--{name}", nargs="*" if name == "adjust" else "+", metavar="NAME", help=meaning
        )
    effect.add_argument(
        "--out", type=Path, metavar="DIR", help="write the result and a report there"
    )
    effect.add_argument("--after", type=int, metavar="STEPS", help="for series; default: 0")

    why = choices.add_parser(
        "why", parents=[_shared(), _one_method()], help="name what changed in a later table"
    )
    why.set_defaults(run=commands.why)
    why.add_argument("later", type=Path, help="the rows of the incident, with the same columns")
    why.add_argument("--target", required=True, metavar="NAME")
    why.add_argument(
        "--out", type=Path, metavar="DIR", help="write the ranking and a picture of the path there"
    )

    compare = choices.add_parser("compare", parents=[_shared()], help="set methods side by side")
    compare.set_defaults(run=commands.compare)
    compare.add_argument(
        "--methods",
        nargs="+",
        metavar="NAME",
        help=f"default: {' '.join(COMPARED)}, with direct for ica if there is a prior",
    )

    choices.add_parser("info", help="show the build and the devices").set_defaults(
        run=commands.info
    )
    return parser


def _one_method() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument(
        "--method", choices=[*METHODS, *IN_TIME], default="auto", help="default: %(default)s"
    )
    parser.add_argument(
        "--ask",
        action="store_true",
        help="ask about the order of a few pairs, and save the answers for --prior",
    )
    parser.add_argument(
        "--graph", type=Path, metavar="FILE", help="your own graph: a list of edges, or graph.json"
    )
    parser.add_argument("--weights", metavar="COLUMN", help="each row's sampling weight")
    parser.add_argument("--time", metavar="COLUMN", help="dates or numbers; fits a series")
    parser.add_argument("--subject", metavar="COLUMN", help="the id of a panel in long form")
    parser.add_argument(
        "--lags",
        type=int,
        metavar="N",
        help=f"the longest lag allowed; default: {USUAL_LAGS}, or 1 for panels and varma",
    )
    return parser


def _shared() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument(
        "data", type=Path, help="delimited text, Parquet, xlsx or Stata; - for standard input"
    )
    parser.add_argument("--columns", nargs="+", metavar="NAME", help="use only these columns")
    parser.add_argument("--exclude", nargs="+", metavar="NAME", help="leave out these columns")
    parser.add_argument(
        "--categorical", nargs="+", metavar="NAME", help="columns whose numbers are labels"
    )
    parser.add_argument("--missing", nargs="+", metavar="MARK", help="further marks for a gap")
    parser.add_argument("--groups", metavar="COLUMN", help="each row's site or condition")
    parser.add_argument(
        "--interventions", metavar="COLUMN", help="the variables that were set in each group"
    )
    parser.add_argument(
        "--prior", type=Path, metavar="FILE", help="prior knowledge, as JSON or TOML"
    )
    parser.add_argument(
        "--mechanisms",
        choices=("auto", "linear", "flexible", "network"),
        help="for the methods auto and var",
    )
    parser.add_argument(
        "--no-screen", action="store_true", help="take codes such as -99, and outliers, as given"
    )
    parser.add_argument("--seed", type=int, help="for resamples, folds and networks")
    parser.add_argument("--device", help="such as cuda; default: cpu")
    parser.add_argument("--drop-missing", action="store_true", help="leave out rows with gaps")
    parser.add_argument("--encoding", default="utf-8", help="of a text file; default: %(default)s")
    parser.add_argument(
        "--separator", metavar="MARK", help="a character, 'tab' or 'space', where that is unclear"
    )
    parser.add_argument("--sheet", help="which sheet of a workbook, where several hold data")
    parser.add_argument(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether the first row holds names, where that is unclear",
    )
    parser.add_argument(
        "--decimal", choices=".,", metavar="MARK", help="'.' or ',', where that is unclear"
    )
    parser.add_argument(
        "--day-first",
        action=argparse.BooleanOptionalAction,
        help="whether 01/02/2024 is in February, where that is unclear",
    )
    return parser
