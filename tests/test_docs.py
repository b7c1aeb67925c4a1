import re
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

from tests.data import outside_the_model

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    p for p in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if BLOCK.search(p.read_text())
]


@outside_the_model
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_python_block_runs_and_prints_what_its_comments_say(
    page, tmp_path, monkeypatch, capsys
):
    """A comment of the form `# prints: text` promises that text."""
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    names = {}
    for block in BLOCK.findall(page.read_text()):
        exec(compile(block, page.name, "exec"), names)
        printed = capsys.readouterr().out
        for promised in re.findall(r"# prints: (.*?)(?: \.\.\.)?$", block, re.MULTILINE):
            assert promised in printed
    pyplot.close("all")
