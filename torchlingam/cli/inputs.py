"""The files that a command reads."""

import argparse
import dataclasses
import io
import json
import re
import tomllib
import warnings
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from torchlingam.cli.notes import Notes
from torchlingam.errors import PriorKnowledgeError, listing
from torchlingam.graph import CausalGraph
from torchlingam.graph.knowledge import PriorKnowledge
from torchlingam.reading.options import Options
from torchlingam.table.chunked import Chunked

# Parsing a file takes several times its size in memory, so a larger one is read in parts.
MOST_WHOLE_BYTES = 200_000_000


class File:
    """`data` is a DataFrame, or `Chunked` if that is allowed and the file is large."""

    def __init__(self, options: argparse.Namespace, notes: Notes, chunked: bool = False) -> None:
        # Here, so that `info` runs on a machine that lacks the readers' packages.
        from torchlingam.reading.chunks import read_chunks
        from torchlingam.reading.table import read_whole

        names = [field.name for field in dataclasses.fields(Options) if field.name in options]
        stated, path = {name: getattr(options, name) for name in names}, options.data
        self.data: Any
        files = [part for part in (path, *path.rglob("*")) if part.is_file()]
        if chunked and sum(part.stat().st_size for part in files) > MOST_WHOLE_BYTES:
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # they are notes
                self._chunks = read_chunks(path, **stated)
            self.data, self.head = Chunked(self._counted), next(self._chunks())
        else:
            self.data = self.head = read_whole(path, Options(**stated))
        self.rows = len(self.head)  # of a large file, once it has been read through
        for note in self.head.attrs["notes"]:
            notes.add(note)

    def _counted(self) -> Iterator[pd.DataFrame]:
        rows = 0
        for chunk in self._chunks():
            rows += len(chunk)
            yield chunk
        self.rows = rows


def read_later(options: argparse.Namespace, head: pd.DataFrame) -> pd.DataFrame:
    """With the columns of `head`, however few its rows, and whatever stays constant in them."""
    own = {
        "data": options.later,
        "columns": [str(name) for name in head if name != options.weights],
        "categorical": [str(name) for name in head.select_dtypes("category")],
    }
    unused = dict.fromkeys(("exclude", "weights", "interventions"))
    try:
        return File(argparse.Namespace(**vars(options) | unused | own), Notes()).data
    except ValueError as error:
        raise ValueError(f"In {options.later}: {error}") from error


def read_prior(path: Path) -> PriorKnowledge:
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


def read_graph_file(path: Path, names: Collection[Any]) -> Any:
    """A saved graph, a JSON list of pairs, or a table of edges such as `fit` prints."""
    if path.suffix.lower() == ".json":
        with suppress(ValueError):  # `load` then names the fault
            if isinstance(pairs := json.loads(path.read_bytes()), list):
                return pairs
        return CausalGraph.load(path)
    text = path.read_text(encoding="utf-8-sig")
    cells = re.compile(r"\s*(<->|->)\s*")
    lines = [cells.split(line.strip()) for line in text.splitlines() if line.strip()]
    if lines and all(len(line) == 3 for line in lines):
        arrows, shared = ([own[::2] for own in lines if own[1] == mark] for mark in ("->", "<->"))
        return CausalGraph.from_edges(arrows, shared)
    table = pd.read_csv(
        io.StringIO(text), sep=None, engine="python", header=None, dtype=str, keep_default_na=False
    )
    # `fit` puts an apostrophe before a name that a spreadsheet would run.
    table = table.map(str.strip).replace(
        {f"'{name}": name for name in names if f"'{name}" not in names}
    )
    if table.shape[1] == 2 and all(cell in names for cell in table.iloc[0]):
        return table.to_numpy().tolist()
    return table[1:].set_axis(table.iloc[0].str.lower(), axis=1)
