"""The person at the terminal as the fit's expert."""

import dataclasses
import json
import sys
from pathlib import Path
from typing import Any

from torchlingam.graph.files import write_file
from torchlingam.graph.knowledge import PriorKnowledge

_ANSWERS = {"1": 1.0, "2": 0.0, "": None}


class Terminal:
    """Each answer is saved at once, with the knowledge that was given, as a file for `--prior`."""

    def __init__(self, path: Path, known: PriorKnowledge | None) -> None:
        self.path, self.stopped, self.answered = path, False, 0
        self.known = {} if known is None else dataclasses.asdict(known)

    def __call__(self, first: Any, second: Any) -> float | None:
        while not self.stopped:
            print(
                f"Which comes first? 1: {first}, 2: {second}, Enter: skip, q: stop. ",
                end="",
                file=sys.stderr,
                flush=True,
            )
            try:
                line = sys.stdin.readline()
            except KeyboardInterrupt:
                line = ""
            if not line or line.strip().lower() == "q":
                print(file=sys.stderr)
                self.stopped = True
            elif line.strip() in _ANSWERS:
                if (chance := _ANSWERS[line.strip()]) is not None:
                    self._save(*((first, second) if chance else (second, first)))
                return chance
        return None

    def _save(self, earlier: Any, later: Any) -> None:
        self.answered += 1
        self.known["forbidden_paths"] = [*self.known.get("forbidden_paths", ()), [later, earlier]]
        self.path.parent.mkdir(parents=True, exist_ok=True)
        stated = {name: value for name, value in self.known.items() if value}
        write_file(self.path, json.dumps(stated, indent=1, ensure_ascii=False) + "\n")
