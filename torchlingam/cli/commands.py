"""What each command does."""

import argparse
import dataclasses
import json
import sys
import tomllib
from pathlib import Path
from typing import Any

import pandas as pd
import torch

import torchlingam
from torchlingam.errors import PriorKnowledgeError, check_count, check_option, listing
from torchlingam.estimators import methods
from torchlingam.graph.files import write_atomically
from torchlingam.graph.knowledge import PriorKnowledge
from torchlingam.ops import cuda, native
from torchlingam.reading.options import Options
from torchlingam.reading.table import read_whole

OUTPUTS = ("edges.csv", "graph.json", "graph.png", "report.html")


class Notes:
    """Messages go to standard error at once, each one once, and are kept for the report."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    def add(self, message: str) -> None:
        if message not in self.messages:
            self.messages.append(message)
            print(message, file=sys.stderr)


def fit(options: argparse.Namespace, notes: Notes) -> None:
    model = _estimator(options.method, options)
    if options.bootstrap is not None:
        check_count("--bootstrap", options.bootstrap, 1)
    if options.out is not None:
        _check_folder(options.out, [options.data, options.prior])
    table = _table(options, notes)
    edges = model.fit(table).graph_.edges()
    if model.explanation_:
        notes.add(model.explanation_)
    notes.add(f"{len(edges):,} edges among {table.shape[1]:,} variables, from {len(table):,} rows.")

    resamples = None
    if options.bootstrap is not None:
        resamples = model.bootstrap(table, options.bootstrap, random_state=options.seed)
        shares = resamples.edges().filter(
            ["cause", "effect", "kind", "probability", "lower", "upper"]
        )
        edges = edges.merge(shares, "left", ["cause", "effect", "kind"])
        numbers = [column for column in shares if column not in ("cause", "effect", "kind")]
        edges.loc[edges.probability.isna(), numbers] = 0
    text = _csv(edges, ["cause", "effect"])
    if options.out is not None:
        from torchlingam.cli.report import picture_and_report
        from torchlingam.graph.formats import to_json

        pages = picture_and_report(
            options.data.name, model, table, edges, resamples, notes.messages
        )
        options.out.mkdir(parents=True, exist_ok=True)
        contents = (text, to_json(model.graph_.data), *pages)
        write_atomically(options.out, dict(zip(OUTPUTS, contents, strict=True)))
        notes.add(f"Wrote {', '.join(OUTPUTS)} in {options.out}.")
    sys.stdout.write(text)


def effect(options: argparse.Namespace, notes: Notes) -> None:
    model, table = _estimator(options.method, options), _table(options, notes)
    names = [str(name) for name in table]
    if absent := [name for name in (options.cause, options.outcome) if name not in names]:
        raise ValueError(f"The table lacks {listing(absent)}. It has {listing(names, 100)}.")
    model.fit(table)
    if model.explanation_:
        notes.add(model.explanation_)
    found = model.effect(table, options.cause, options.outcome, options.values)
    notes.add(str(found))
    row = {
        name: getattr(found, name) for name in ("cause", "outcome", "estimate", "lower", "upper")
    }
    row["adjusted_for"] = "; ".join(map(str, found.adjusted_for))
    sys.stdout.write(_csv(pd.DataFrame([row]), ["cause", "outcome", "adjusted_for"]))


def compare(options: argparse.Namespace, notes: Notes) -> None:
    usual = methods.COMPARED if options.prior is None else methods.COMPARED_WITH_KNOWLEDGE
    names = [name for word in options.methods or usual for name in word.split(",")]
    estimators = {name: _estimator(name, options) for name in names}
    pairs = methods.compare(_table(options, notes), estimators)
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


def _table(options: argparse.Namespace, notes: Notes) -> pd.DataFrame:
    names = [field.name for field in dataclasses.fields(Options) if field.name in options]
    table = read_whole(options.data, Options(**{name: getattr(options, name) for name in names}))
    for note in table.attrs["notes"]:
        notes.add(note)
    return table


def _estimator(name: str, options: argparse.Namespace) -> Any:
    check_option("method", name, methods.METHODS)
    model = methods.METHODS[name](device=options.device)
    if "random_state" in model.get_params():
        model.set_params(random_state=options.seed)
    if options.prior is not None:
        if "prior_knowledge" not in model.get_params():
            raise ValueError(f"The method {name!r} takes no prior knowledge.")
        model.set_params(prior_knowledge=_prior(options.prior))
    return model


def _prior(path: Path) -> PriorKnowledge:
    parse = tomllib.loads if path.suffix.lower() == ".toml" else json.loads
    try:
        stated = parse(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise PriorKnowledgeError(f"{path} is not JSON, or TOML named .toml: {error}") from error
    fields = [field.name for field in dataclasses.fields(PriorKnowledge)]
    if not isinstance(stated, dict) or not all(
        key in fields and isinstance(value, list) for key, value in stated.items()
    ):
        raise PriorKnowledgeError(f"{path} must map some of {listing(fields)} to lists.")
    return PriorKnowledge(**stated)


def _check_folder(folder: Path, inputs: list[Path | None]) -> None:
    if not (existing := next(p for p in (folder, *folder.parents) if p.exists())).is_dir():
        raise NotADirectoryError(f"--out needs a folder, and {existing} is a file.")
    for path in filter(None, inputs):
        if any((folder / name).exists() and (folder / name).samefile(path) for name in OUTPUTS):
            raise ValueError(f"--out {folder} would overwrite {path}. Choose another folder.")


def _csv(table: pd.DataFrame, named: list[str]) -> str:
    """An apostrophe goes before a name that a spreadsheet would run as a formula."""
    names = table[named].replace(r"^([=+\-@\t\r])", r"'\1", regex=True)
    return str(table.assign(**names).to_csv(index=False, lineterminator="\n", float_format="%.10g"))
