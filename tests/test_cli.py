import gzip
import io
import subprocess
import sys

import pandas as pd
import pytest

from tests.data import CASES, case, shared_folder
from torchlingam.cli.main import main

DATA = case("edge-direction-export")
TEXT = DATA.to_csv(index=False)
TRUTH = [["a", "b", 1.4856, "directed"], ["b", "c", -0.7869, "directed"]]


def edges(output):
    return pd.read_csv(io.StringIO(output)).round(4).to_numpy().tolist()


@pytest.fixture
def run(tmp_path, capsys):
    def run(content, *options, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return main(["fit", str(path), *options]), *capsys.readouterr()

    return run


def with_cell(value):
    data = DATA.astype(object)
    data.loc[3, "b"] = value
    return data.to_csv(index=False)


def test_runs_as_a_module():
    command = [sys.executable, "-m", "torchlingam", "fit", CASES / "edge-direction-export.csv"]
    assert (
        edges(subprocess.run(command, capture_output=True, text=True, check=True).stdout) == TRUTH
    )


SAVED = {
    "tabs": DATA.to_csv(index=False, sep="\t"),
    "decimal commas": DATA.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": DATA.to_csv(index=False, decimal=","),
    "byte-order mark": "\ufeff" + TEXT,
    "windows": TEXT.replace("\n", "\r\n"),
    "blank rows": "\n" + TEXT.replace("\n", "\n\n,,\n", 5) + ",,\n",
    "title": "Results\n\n" + TEXT,
    "title with a comma": "Results, 2024\n" + TEXT,
    "padded title": "Results,,\n,,\n" + TEXT,
    "index": DATA.to_csv(),
    "row names": DATA.to_csv(index_label=False),
    "spaces": TEXT.replace(",", " , "),
    "trailing separator": TEXT.replace("\n", ",\n"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(run, name):
    status, output, _ = run(SAVED[name])
    assert (status, edges(output)) == (0, TRUTH)


def test_gzip(run):
    assert edges(run(gzip.compress(TEXT.encode()), name="data.csv.gz")[1]) == TRUTH


def test_columns_that_are_not_variables_are_left_out_by_name(run):
    extra = DATA.assign(day="01.02.2024", site="north", version=3)
    _, output, messages = run(extra.to_csv(index=False))
    assert edges(output) == TRUTH
    assert "text or dates: 'day' and 'site'" in messages
    assert "constant: 'version'" in messages


REFUSED = {
    "empty": ("", "empty"),
    "header only": ("a,b\n", "no rows"),
    "gap": (with_cell(None), "'b', line 5 is missing a value. Pass --drop-missing"),
    "stray text": (with_cell("12 kg"), "'b', line 5 holds '12 kg'"),
    "currency": (DATA.assign(b=DATA.b.map("${:.2f}".format)).to_csv(), "not a plain number"),
    "no header": (DATA.to_csv(index=False, header=False), "--no-header"),
    "long row": (TEXT + "1,2,3,4\n", "do not match the header"),
    "totals": (TEXT + ",".join(map(str, DATA.sum())), "totals"),
    "thousands or decimals": ("a;b\n1,234;5\n2,345;6\n", "--decimal"),
    "same name": (TEXT.replace("a,b,c", "a,b,a"), "named 'a'"),
    "other encoding": (TEXT.encode("utf-16"), "UTF-8"),
    "one column": ("a b\n1 2\n", "one column"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_file_gets_a_message(run, name):
    content, message = REFUSED[name]
    status, output, messages = run(content)
    assert (status, output) == (1, "")
    assert message in messages


def test_the_options_that_messages_name_work(run):
    _, output, messages = run(with_cell(None), "--drop-missing")
    assert [edge[:2] for edge in edges(output)] == [["a", "b"], ["b", "c"]]
    assert "Left out 1 of" in messages
    output = run(DATA.to_csv(index=False, header=False), "--no-header")[1]
    assert edges(output)[0] == ["x0", "x1", 1.4856, "directed"]


def test_a_missing_file_is_named(capsys):
    assert main(["fit", "absent.csv"]) == 1
    assert "absent.csv" in capsys.readouterr().err


def test_warnings_go_to_standard_error(run):
    status, output, messages = run((CASES / "gaussian-noise.csv").read_text())
    assert (status, len(edges(output))) == (0, 1)
    assert "Warning: The residuals" in messages


def test_a_name_cannot_become_a_spreadsheet_formula(run):
    assert edges(run(TEXT.replace("a,b,c", "=1+1,b,c"))[1])[0][0] == "'=1+1"


def test_452_stocks(capsys):
    assert main(["fit", str(shared_folder("real/sp500") / "data.csv.gz")]) == 0
    assert "among 452 variables" in capsys.readouterr().err
