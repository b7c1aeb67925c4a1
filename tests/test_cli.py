import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from tests.data import CASES, case, shared_folder
from torchlingam import CausalGraph, datasets
from torchlingam.cli.main import main
from torchlingam.ops import native

DATA = case("edge-direction-export")
TEXT = DATA.to_csv(index=False)
TRUTH = [["a", "b", 1.4856, "directed"], ["b", "c", -0.7869, "directed"]]


def edges(output):
    return pd.read_csv(io.StringIO(output)).iloc[:, :4].round(4).to_numpy().tolist()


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


def test_what_is_left_out_is_named_once_on_standard_error(run):
    _, output, messages = run(DATA.assign(day="01.02.2024", version=3).to_csv(index=False))
    assert edges(output) == TRUTH
    assert messages.count("Left out as dates or clock times: 'day'.") == 1
    assert messages.count("Left out as constant: 'version'.") == 1


def test_a_bad_file_gets_a_message(run):
    status, output, messages = run(with_cell("12 kg"))
    assert (status, output) == (1, "")
    assert messages.startswith("Error: Column 'b', line 5 holds '12 kg'")


def test_the_options_that_messages_name_work(run):
    _, output, messages = run(with_cell("-99"), "--missing", "-99", "--drop-missing")
    assert [edge[:2] for edge in edges(output)] == [["a", "b"], ["b", "c"]]
    assert "Left out 1 of" in messages
    output = run(DATA.to_csv(index=False, header=False), "--no-header")[1]
    assert edges(output)[0] == ["x0", "x1", 1.4856, "directed"]
    content = TEXT.replace(",", ":").encode("utf-16")
    assert edges(run(content, "--encoding", "utf-16", "--separator", ":")[1]) == TRUTH


def test_reads_standard_input(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode())))
    assert main(["fit", "-"]) == 0
    assert edges(capsys.readouterr().out) == TRUTH


def test_a_missing_file_is_named(capsys):
    assert main(["fit", "absent.csv"]) == 1
    assert "absent.csv" in capsys.readouterr().err


def test_warnings_go_to_standard_error(run):
    status, output, messages = run((CASES / "gaussian-noise.csv").read_text(), "--method", "direct")
    assert (status, len(edges(output))) == (0, 1)
    assert "Warning: The residuals" in messages


def test_a_name_cannot_become_a_spreadsheet_formula(run):
    assert edges(run(TEXT.replace("a,b,c", "=1+1,b,c"))[1])[0][0] == "'=1+1"


def test_452_stocks(capsys):
    assert main(["fit", str(shared_folder("real/sp500") / "data.csv.gz")]) == 0
    assert "among 452 variables" in capsys.readouterr().err


def test_columns_can_be_chosen(run):
    assert (
        edges(run(TEXT, "--columns", "b,a")[1])
        == edges(run(TEXT, "--columns", "a", "b")[1])
        == TRUTH[:1]
    )
    assert "lacks 'd'" in run(TEXT, "--columns", "a,d")[2]
    assert edges(run(TEXT, "--exclude", "c")[1]) == TRUTH[:1]


@pytest.mark.parametrize(
    ("name", "text"),
    [("prior.json", '{"tiers": [["b"], ["a", "c"]]}'), ("prior.toml", 'exogenous = ["b"]')],
)
def test_prior_knowledge_comes_from_a_file(run, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert [edge[0] for edge in edges(run(TEXT, "--prior", str(tmp_path / name))[1])] == ["b", "b"]
    assert "takes no prior" in run(TEXT, "--prior", str(tmp_path / name), "--method", "ica")[2]


@pytest.mark.parametrize("method", ["direct", "pc", "camuv", "parce"])
def test_out_holds_the_table_graph_picture_and_report(run, tmp_path, method):
    code, output, _ = run(
        TEXT, "--method", method, "--bootstrap", "4", "--out", str(tmp_path / "out")
    )
    assert code == 0
    assert (tmp_path / "out" / "edges.csv").read_text() == output
    table = pd.read_csv(io.StringIO(output))
    assert (table.probability > 0).all()
    assert (
        CausalGraph.load(tmp_path / "out" / "graph.json").edges().kind.tolist()
        == table.kind.tolist()
    )
    assert (tmp_path / "out" / "graph.png").read_bytes().startswith(b"\x89PNG")
    assert "4 resamples" in (tmp_path / "out" / "report.html").read_text()


def test_an_undecided_edge_counts_the_resamples_that_turn_it(run):
    a, b = np.random.default_rng(0).normal(size=(2, 500))
    output = run(pd.DataFrame({"a": a, "b": a + b}).to_csv(index=False), "--bootstrap", "40")[1]
    table = pd.read_csv(io.StringIO(output))
    assert (table.kind.tolist(), table.probability.tolist()) == (["undecided"], [1])


def test_an_error_leaves_earlier_output_and_the_input_whole(run, tmp_path):
    (tmp_path / "edges.csv").write_text("earlier")
    assert run(with_cell("12 kg"), "--out", str(tmp_path))[0] == 1
    assert run(TEXT, "--out", str(tmp_path), "--device", "cuda:99")[0] == 1
    assert (tmp_path / "edges.csv").read_text() == "earlier"
    assert "would overwrite" in run(TEXT, "--out", str(tmp_path), name="edges.csv")[2]
    assert (tmp_path / "edges.csv").read_text() == TEXT


def test_an_untouched_instrument_log_gives_a_report(tmp_path, capsys):
    log = shared_folder("real/light_tunnel") / "original" / "uniform_reference.csv.gz"
    assert main(["fit", str(log), "--bootstrap", "3", "--out", str(tmp_path)]) == 0
    found = {tuple(edge[:2]) for edge in edges(capsys.readouterr().out)}
    assert {("red", "ir_2"), ("blue", "vis_1")} <= found
    assert {("pol_1", "angle_1"), ("angle_1", "pol_1")} & found  # two readings of one dial
    assert "residuals are dependent" in (tmp_path / "report.html").read_text()


def test_compare_and_info(capsys):
    assert (
        main(["compare", str(CASES / "edge-direction-export.csv"), "--methods", "direct,pc"]) == 0
    )
    assert "a,b,forward,undirected,compatible" in capsys.readouterr().out
    assert main(["info"]) == 0
    assert f"instruction set: {native.instruction_set()}" in capsys.readouterr().out


def test_compare_takes_a_prior_with_its_default_methods(tmp_path, capsys):
    datasets.sample_6().data.to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "prior.json").write_text('{"exogenous": ["x3"]}')
    assert (
        main(["compare", str(tmp_path / "data.csv"), "--prior", str(tmp_path / "prior.json")]) == 0
    )
    assert "x3,x2,forward,forward,forward,forward,all" in capsys.readouterr().out


def table_of(output):
    return pd.read_csv(io.StringIO(output))


def test_effect_of_a_randomised_treatment(capsys, tmp_path):
    (prior := tmp_path / "prior.json").write_text('{"sinks": ["re78"]}')
    trial = str(shared_folder("real/as_saved") / "lalonde.dta")
    assert (
        main(["effect", trial, "--cause", "treat", "--outcome", "re78", "--prior", str(prior)]) == 0
    )
    found = table_of(capsys.readouterr().out).iloc[0]
    assert 0 < found.lower < 1500 < found.estimate < 1800 < found.upper


def test_effect_follows_a_path_and_names_a_missing_column(capsys):
    command = ["effect", str(CASES / "edge-direction-export.csv"), "--cause", "a", "--outcome"]
    assert main([*command, "c", "--values", "0", "2"]) == 0
    slope = np.polyfit(DATA.a, DATA.c, 1)[0]
    assert table_of(capsys.readouterr().out).estimate[0] == pytest.approx(2 * slope)
    assert main([*command, "d"]) == 1
    assert "lacks 'd'" in capsys.readouterr().err


def test_a_series_gets_lags_a_report_and_effects(run, tmp_path, capsys):
    made = datasets.random_series(3, 800, 2)
    text = made.data.assign(day=pd.date_range("2020", periods=800)).to_csv(index=False)
    output = run(text, "--time", "day", "--lags", "4", "--bootstrap", "5", "--out", str(tmp_path))[
        1
    ]
    keys = ["cause", "effect", "lag"]
    assert table_of(output)[keys].equals(
        made.graph.edges()[keys].astype(table_of(output)[keys].dtypes)
    )
    assert 'id="responses"' in (tmp_path / "report.html").read_text()
    asked = ["--time", "day", "--cause", "x0", "--outcome", "x0", "--after", "1"]
    assert main(["effect", str(tmp_path / "data.csv"), *asked]) == 0
    now, last, _ = made.graph.adjacency_matrices
    true = (np.linalg.solve(np.eye(3) - now, last) @ np.linalg.inv(np.eye(3) - now))[0, 0]
    assert table_of(capsys.readouterr().out).estimate[0] == pytest.approx(true, abs=0.1)


def test_a_panel_in_long_form(run):
    waves, truth = datasets.random_panel(3, 600, 3)
    long = pd.concat([wave.assign(id=wave.index, year=2001 + t) for t, wave in enumerate(waves)])
    found = table_of(run(long.to_csv(index=False), "--time", "year", "--subject", "id")[1])
    assert len(found) == np.count_nonzero(truth[1:])
    assert found.effect.str.endswith(("(wave 2002)", "(wave 2003)")).all()


def test_groups_get_their_own_means(run):
    rng = np.random.default_rng(0)
    site = rng.integers(3, size=600)
    data = pd.DataFrame(rng.laplace(size=(600, 2)) + 4 * site[:, None], columns=["a", "b"])
    assert edges(run(data.assign(site=site).to_csv(index=False), "--groups", "site")[1]) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--groups a --method direct", "'direct' takes no --groups"),
        ("--mechanisms linear --method pc", "'pc' takes no --mechanisms"),
        ("--lags 2 --method direct", "takes no --time, --subject or --lags"),
        ("--lags 0", "--lags=0"),
        ("--min-strength 0.5", "needs --out"),
    ],
)
def test_an_option_that_does_not_apply_is_named(run, options, message):
    assert message in run(TEXT, *options.split())[2]


def test_a_large_file_is_read_in_parts(run, tmp_path, monkeypatch):
    monkeypatch.setattr("torchlingam.cli.inputs.MOST_WHOLE_BYTES", 100)
    monkeypatch.setattr("torchlingam.reading.table.read_whole", None)
    _, output, messages = run(DATA.assign(k=1).to_csv(index=False), "--out", str(tmp_path / "out"))
    assert edges(output) == TRUTH
    assert messages.count("Left out as constant") == messages.count("from 500 rows") == 1


def test_standard_input_can_replace_earlier_output(monkeypatch, tmp_path):
    (tmp_path / "edges.csv").write_text("earlier")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode())))
    assert main(["fit", "-", "--method", "pc", "--out", str(tmp_path)]) == 0


def test_the_report_draws_curves_and_leaves_out_weak_edges(run, tmp_path):
    text = datasets.random_additive(4, 400).data.to_csv(index=False)
    least = table_of(run(text, "--mechanisms", "flexible")[1]).strength.max() - 0.001
    options = "--mechanisms", "flexible", "--min-strength", str(least), "--out", str(tmp_path)
    assert len(edges(run(text, *options)[1])) > 1
    report = (tmp_path / "report.html").read_text()
    assert 'id="curves"' in report
    assert report.split('id="edges"')[1].split("</table>")[0].count("<tr><td") == 1


def test_compare_names_the_methods_that_cannot_take_a_table(tmp_path, capsys):
    DATA.assign(kind=["u", "v"] * 250, b=DATA.b.mask(DATA.a > 0.5)).to_csv(tmp_path / "t.csv")
    assert main(["compare", str(tmp_path / "t.csv")]) == 1
    told = "'ica', 'pc' and 'ges' cannot take the categories in 'kind' or the gaps in 'b'"
    assert told in capsys.readouterr().err


def test_info_needs_none_of_the_readers_packages():
    program = (
        "import sys; sys.modules.update(dict.fromkeys(['babel', 'clevercsv', 'price_parser']));"
        "from torchlingam.cli.main import main; sys.exit(main(['info']))"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "instruction set" in done.stdout, done.stderr


def test_no_screen_keeps_a_code(tmp_path, capsys):
    data = datasets.sample_6().data
    data.assign(x0=data.x0.mask(data.index < 50, -99)).to_csv(tmp_path / "t.csv", index=False)
    for options, told in (([], True), (["--no-screen"], False)):
        assert main(["fit", str(tmp_path / "t.csv"), *options]) == 0
        assert ("took -99" in capsys.readouterr().err) == told
