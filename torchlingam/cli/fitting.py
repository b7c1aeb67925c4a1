"""From the arguments to an estimator, and its fit."""

import argparse
import itertools
from pathlib import Path
from typing import Any

import pandas as pd

from torchlingam.cli.asking import Terminal
from torchlingam.cli.inputs import File, read_graph_file, read_prior
from torchlingam.cli.notes import Notes
from torchlingam.errors import DataError, check_count, check_option, listing
from torchlingam.estimators.methods import METHODS
from torchlingam.estimators.series.longitudinal_lingam import LongitudinalLiNGAM
from torchlingam.estimators.series.var_lingam import VARLiNGAM
from torchlingam.estimators.series.varma_lingam import VARMALiNGAM

IN_TIME: dict[str, Any] = {
    "var": VARLiNGAM,
    "varma": VARMALiNGAM,
    "longitudinal": LongitudinalLiNGAM,
}
# Lags that have no edge are dropped, so allowing a few costs only their rows.
USUAL_LAGS = 3
# With more waves than this, a graph for each is too much to read, and they are pooled.
_MOST_WAVES = 12


def in_time(options: argparse.Namespace) -> bool:
    given = (options.time, options.subject, options.lags)
    return options.method in IN_TIME or any(option is not None for option in given)


def check_method(options: argparse.Namespace) -> None:
    """Before the file is read."""
    name = options.method
    if options.lags is not None:
        check_count("--lags", options.lags, 1)
    if in_time(options) and name not in ("auto", *IN_TIME):
        raise ValueError(
            f"The method {name!r} takes no --time, --subject or --lags. Those are for "
            f"{listing(['auto', *IN_TIME])}."
        )
    if options.groups is not None and (name != "auto" or in_time(options)):
        what = "A fit of series" if name == "auto" else f"The method {name!r}"
        remedy = "use --subject" if in_time(options) else "use the method 'auto'"
        raise ValueError(f"{what} takes no --groups. Leave it out, or {remedy}.")
    for option in ("weights", "ask", "graph"):
        if getattr(options, option) and (name != "auto" or in_time(options)):
            raise ValueError(f"Only the method 'auto' takes --{option}, and not for series.")
    if options.ask and str(options.data) == "-":
        raise ValueError(
            "--ask reads your answers from standard input, so the table must be a file."
        )
    estimator(name, options)


def estimator(name: str, options: argparse.Namespace) -> Any:
    known = METHODS | IN_TIME if "lags" in options else METHODS
    check_option("method", name, known)
    model = known[name](device=options.device)
    if "random_state" in model.get_params():
        model.set_params(random_state=options.seed)
    if options.prior is not None:
        if "prior_knowledge" not in model.get_params():
            raise ValueError(f"The method {name!r} takes no prior knowledge.")
        model.set_params(prior_knowledge=read_prior(options.prior))
    if options.mechanisms is not None and "mechanisms" in model.get_params():
        model.set_params(mechanisms=options.mechanisms)
    elif options.mechanisms is not None and "lags" in options:
        raise ValueError(f"The method {name!r} takes no --mechanisms. Leave it out.")
    if name == "auto":
        model.set_params(screen=not options.no_screen)
    elif name == "var":
        model.set_params(lags=options.lags or USUAL_LAGS)
    elif name == "varma":
        model.set_params(order=(options.lags or 1, 1))
    elif name == "longitudinal":
        model.set_params(n_lags=options.lags or 1)
    return model


def read_file(options: argparse.Namespace, notes: Notes) -> File:
    resampled = getattr(options, "bootstrap", None) is not None
    return File(options, notes, options.method == "auto" and not (in_time(options) or resampled))


def fitted(options: argparse.Namespace, file: File, notes: Notes) -> Any:
    name, roles = options.method, {}
    if in_time(options):
        name = _for_series(options, file.head) if name == "auto" else name
        roles = {"time": options.time, "subject": options.subject}
    elif options.groups is not None:
        roles = {"groups": options.groups, "interventions": file.head.attrs.get("interventions")}
    if options.weights is not None:
        roles["sample_weight"] = options.weights
    if options.graph is not None:
        roles["graph"] = read_graph_file(options.graph, file.head.columns)
    model = estimator(name, options)
    if options.ask:
        model.set_params(expert=Terminal(_answers_path(options), model.prior_knowledge))
    model.fit(file.data, **roles)
    if options.ask and model.expert.answered:
        notes.add(f"Saved your answers. Give them again with --prior {model.expert.path}.")
    notes.explain(model.explanation_)
    return model


def _answers_path(options: argparse.Namespace) -> Path:
    """An earlier file is replaced only if it is the prior, whose knowledge the new one keeps."""
    folder = getattr(options, "out", None) or Path()
    for number in itertools.count(1):
        path = folder / ("answers.json" if number == 1 else f"answers-{number}.json")
        if not path.exists() or (options.prior is not None and path.samefile(options.prior)):
            break
    return path


def _for_series(options: argparse.Namespace, table: pd.DataFrame) -> str:
    if options.subject is None or options.time is None:
        return "var"
    return "longitudinal" if table[options.time].nunique() <= _MOST_WAVES else "var"


def check_all_take(names: list[str], table: pd.DataFrame) -> None:
    """Only the default takes categories and gaps."""
    others = [name for name in names if name != "auto"]
    labelled, holed = list(table.select_dtypes("category")), list(table.columns[table.isna().any()])
    faults, remedies = [], []
    if labelled:
        faults.append(f"the categories in {listing(labelled, 4)}")
        remedies.append("those columns with --exclude")
    if holed := [name for name in holed if name not in labelled]:
        faults.append(f"the gaps in {listing(holed, 4)}")
        remedies.append("rows that have gaps with --drop-missing")
    if others and faults:
        raise DataError(
            f"{listing(others)} cannot take {' or '.join(faults)}; only 'auto' can. Leave out "
            f"{' and '.join(remedies)}."
        )
