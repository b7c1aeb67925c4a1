"""Writing a file so that a failure leaves the earlier one whole."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

PathLike = str | os.PathLike[str]


def write_atomically(folder: Path, contents: Mapping[str, str | bytes]) -> None:
    """Write every file in full beside its place, and only then move them all in."""
    if taken := [name for name in contents if (folder / name).is_dir()]:
        raise IsADirectoryError(f"{folder / taken[0]} is a folder, where a file is to go.")
    with tempfile.TemporaryDirectory(dir=folder, prefix=".torchlingam-") as scratch:
        for name, content in contents.items():
            with Path(scratch, name).open("wb") as file:
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
        for name in contents:
            Path(scratch, name).replace(folder / name)


def write_file(path: PathLike, content: str | bytes) -> None:
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The folder {target.parent} does not exist.")
    write_atomically(target.parent, {target.name: content})
