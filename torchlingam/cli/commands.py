"""What each command does."""

import argparse
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch

import torchlingam
from torchlingam.cli import fitting
from torchlingam.cli.inputs import File, read_later
from torchlingam.cli.notes import Notes
from torchlingam.errors import check_count, check_range, listing
from torchlingam.estimators import methods
from torchlingam.estimators.series.base import SeriesEstimator
from torchlingam.estimators.series.longitudinal_lingam import LongitudinalLiNGAM
from torchlingam.graph.files import write_atomically
from torchlingam.ops import cuda, native

OUTPUTS = ("edges.csv", "graph.json", "graph.png", "report.html")
EFFECT_OUTPUTS = ("effect.csv", "effect.html")
WHY_OUTPUTS = ("causes.csv", "path.png")


def fit(options: argparse.Namespace, notes: Notes) -> None:
    fitting.check_method(options)
    if options.bootstrap is not None:
        check_count("--bootstrap", options.bootstrap, 1)
    if options.min_strength is not None:
        check_range("--min-strength", options.min_strength, 0, 1)
        if options.out is None:
            raise ValueError("--min-strength is for the picture and the report, so it needs --out.")
    _check_folder(options.out, OUTPUTS, [options.data, options.prior, options.graph])
    file = fitting.read_file(options, notes)
    model = fitting.fitted(options, file, notes)
    edges, variables = model.graph_.edges(), model.n_features_in_
    notes.add(f"{len(edges):,} edges among {variables:,} variables, from {file.rows:,} rows.")

    resamples = None
    if options.bootstrap is not None:
        resamples = model.bootstrap(file.data, options.bootstrap, random_state=options.seed)
        edges = _with_shares(edges, resamples.edges())
    text = _csv(edges, ["cause", "effect"])
    if options.out is not None:
        from torchlingam.cli.report import knowledge, picture_and_report
        from torchlingam.graph.formats import to_json

        title = "standard input" if str(options.data) == "-" else options.data.name
        pages = picture_and_report(
            title,
            knowledge(options, model),
            model,
            file.data,
            edges,
            resamples,
            notes,
            options.min_strength,
        )
        contents = (text, to_json(model.graph_.data), *pages)
        _write(options.out, dict(zip(OUTPUTS, contents, strict=True)), notes)
    sys.stdout.write(text)


def _with_shares(edges: pd.DataFrame, found: pd.DataFrame) -> pd.DataFrame:
    keys = [key for key in ("cause", "effect", "kind", "lag") if key in edges]
    shares = found.filter([*keys, "probability", "lower", "upper"])
    edges = edges.merge(shares, "left", keys)
    edges.loc[edges.probability.isna(), shares.columns[len(keys) :]] = 0
    turned = found[found.kind == "undecided"].rename(columns={"cause": "effect", "effect": "cause"})
    edges["probability"] += edges[keys].merge(turned, "left", keys).probability.fillna(0)
    return edges


def effect(options: argparse.Namespace, notes: Notes) -> None:
    fitting.check_method(options)
    _check_folder(options.out, EFFECT_OUTPUTS, [options.data, options.prior, options.graph])
    file = fitting.read_file(options, notes)
    ends, names = (options.cause, options.outcome), [str(name) for name in file.head]
    # A panel's variables are named for their waves, which only its fit knows.
    if options.subject is None and (absent := [name for name in ends if name not in names]):
        raise ValueError(f"The table lacks {listing(absent)}. It has {listing(names, 100)}.")
    asked = {name: getattr(options, name) for name in ("by", "adjust", "through", "instrument")}
    asked = {
        k: v for k, v in (asked | {"where": _conditions(options.where)}).items() if v is not None
    }
    model = fitting.fitted(options, file, notes)
    if isinstance(model, SeriesEstimator):
        if asked:
            raise ValueError(f"An effect in a series takes no --{next(iter(asked))}.")
        asked = {"lag": options.after or 0}
        notes.add(f"The effect is that after {asked['lag']} steps.")
    elif options.after is not None:
        panel = isinstance(model, LongitudinalLiNGAM)
        remedy = f"name the waves, as in {model.graph_.names[-1]!r}" if panel else "give --time"
        raise ValueError(f"--after is for series. Here, {remedy}.")
    by, history = asked.pop("by", None), list(notes.messages)
    ask = partial(model.effect, cause=options.cause, outcome=options.outcome, **asked)
    notes.add(str(found := ask(file.data, values=options.values)))
    if by is not None:
        table = ask(file.data, values=options.values, by=by).astype({by: str})
        text = _csv(table, [by])
    else:
        parts = {"total": found, "direct": found.direct, "indirect": found.indirect}
        fields = "cause", "outcome", "estimate", "lower", "upper"
        table = pd.DataFrame(
            [{k: getattr(own, k) for k in fields} for own in parts.values() if own]
        )
        table = table.assign(
            adjusted_for="; ".join(map(str, found.adjusted_for)), forward=found.forward
        )
        table = table.assign(part=list(parts)) if found.direct else table
        text = _csv(table, ["cause", "outcome", "adjusted_for"])
    if options.out is not None:
        from torchlingam.cli.effect_report import effect_report

        page = effect_report(options, model, ask, file.data, found, table, history)
        _write(options.out, dict(zip(EFFECT_OUTPUTS, (text, page), strict=True)), notes)
    sys.stdout.write(text)


def why(options: argparse.Namespace, notes: Notes) -> None:
    fitting.check_method(options)
    _check_folder(
        options.out, WHY_OUTPUTS, [options.data, options.later, options.prior, options.graph]
    )
    file = fitting.read_file(options, notes)
    if options.target not in (names := [str(name) for name in file.head]):
        raise ValueError(f"The table lacks {options.target!r}. It has {listing(names, 100)}.")
    later = read_later(options, file.head)
    model = fitting.fitted(options, file, notes)
    normal = file.data if file.data is file.head else pd.concat(list(file.data))
    text = _csv(found := model.root_causes(normal, later, options.target), ["variable"])
    contents: list[Any] = [text]
    if len(found):
        from torchlingam.cli.report import path_picture

        first = found.iloc[0]
        path, picture = path_picture(model.graph_, first.variable, options.target)
        notes.add(f"Likeliest, the {first.change} of {first.variable!r} changed: {path}.")
        contents.append(picture)
    if options.out is not None:
        _write(options.out, dict(zip(WHY_OUTPUTS, contents, strict=False)), notes)
        if not len(found):  # or an earlier run's would blame something
            (options.out / WHY_OUTPUTS[1]).unlink(missing_ok=True)
    sys.stdout.write(text)


def _conditions(stated: list[str] | None) -> dict[str, list[str]] | None:
    """A name that comes twice may have either value."""
    conditions: dict[str, list[str]] = {}
    for condition in stated or ():
        name, equals, value = condition.partition("=")
        if not equals:
            raise ValueError(f"--where takes NAME=VALUE; got {condition!r}.")
        conditions.setdefault(name, []).append(value)
    return conditions or None


def _write(folder: Path, contents: dict[str, Any], notes: Notes) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder, contents)
    notes.add(f"Wrote {', '.join(contents)} in {folder}.")


def compare(options: argparse.Namespace, notes: Notes) -> None:
    usual = methods.COMPARED if options.prior is None else methods.COMPARED_WITH_KNOWLEDGE
    names = [name for word in options.methods or usual for name in word.split(",")]
    if options.groups is not None:
        raise ValueError("Only the method 'auto' takes --groups, so use them with the command fit.")
    estimators = {name: fitting.estimator(name, options) for name in names}
    table = File(options, notes).data
    fitting.check_all_take(names, table)
    pairs = methods.compare(table, estimators)
    counts = pairs.agreement.value_counts(sort=False)
    notes.add(
        f"{len(pairs):,} pairs" + "".join(f"; {kind}: {n:,}" for kind, n in counts.items()) + "."
    )
    # A spreadsheet would take a cell that starts with a minus sign for a formula.
    words = {"->": "forward", "<-": "backward", "--": "undirected", "<->": "confounded"}
    sys.stdout.write(_csv(pairs.replace(dict.fromkeys(estimators, words)), ["first", "second"]))


def info(options: argparse.Namespace, notes: Notes) -> None:
    gpus = [f"cuda:{i} ({torch.cuda.get_device_name(i)})" for i in range(torch.cuda.device_count())]
    facts = {
        "torchlingam": torchlingam.__version__,
        "torch": torch.__version__,
        "instruction set": f"{native.instruction_set()}, of {', '.join(native.instruction_sets())}",
        "threads": torch.get_num_threads(),
        "CUDA kernels": cuda.describe(),
        "devices": ", ".join(["cpu", *gpus]),
    }
    for name, value in facts.items():
        print(f"{name}: {value}")


def _check_folder(folder: Path | None, outputs: Sequence[str], inputs: list[Path | None]) -> None:
    if folder is None:
        return
    if not (existing := next(p for p in (folder, *folder.parents) if p.exists())).is_dir():
        raise NotADirectoryError(f"--out needs a folder, and {existing} is a file.")
    for path in (path for path in inputs if path is not None and path.exists()):
        if any((folder / name).exists() and (folder / name).samefile(path) for name in outputs):
            raise ValueError(f"--out {folder} would overwrite {path}. Choose another folder.")


def _csv(table: pd.DataFrame, named: list[str]) -> str:
    """An apostrophe goes before a name that a spreadsheet would run as a formula."""
    names = table[named].replace(r"^([=+\-@\t\r])", r"'\1", regex=True)
    return str(table.assign(**names).to_csv(index=False, lineterminator="\n", float_format="%.10g"))
