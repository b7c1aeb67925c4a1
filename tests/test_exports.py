import json
import shutil
import subprocess
from xml.etree import ElementTree

import matplotlib
import networkx
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex
from matplotlib.patches import FancyArrowPatch

import torchlingam as tl
from tests.data import CASES, case
from torchlingam import CausalGraph, datasets
from torchlingam.cli.main import main
from torchlingam.pictures.layout import lay_out
from torchlingam.pictures.scene import COLOURS

matplotlib.use("agg")

ODD_NAMES = [
    'say "hi" \\', "<b>&amp;</b>", "</script><script>window.hit=1</script>", "=1+1", "$x^$", "a:b",
    "\u043c\u0438\u0440", "<img src=x onerror=window.hit=1>",
]  # fmt: skip


def odd_graph():
    matrix = np.diag([1e-9, -2, 3, 4, 5, 1, np.nan], -1)
    matrix[5, 6], matrix[6, 7] = 1, np.nan
    return CausalGraph(matrix, ODD_NAMES)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def texts(figure):
    figure.canvas.draw()
    return {text.get_text() for text in figure.axes[0].texts}


def arrows(figure):
    return [patch for patch in figure.axes[0].patches if isinstance(patch, FancyArrowPatch)]


def test_a_saved_graph_comes_back_whole(tmp_path):
    odd_graph().save(tmp_path / "graph.json")
    loaded = CausalGraph.load(tmp_path / "graph.json")
    np.testing.assert_array_equal(loaded.adjacency_matrix, odd_graph().adjacency_matrix)
    assert loaded.names == ODD_NAMES
    assert loaded.edges().kind.tolist() == ["directed"] * 5 + ["undirected", "confounded"]


def test_version_2_still_opens():
    saved = json.loads((CASES / "graph-version-2.json").read_text())["edges"]
    edges = CausalGraph.load(CASES / "graph-version-2.json").edges()
    assert edges.forward.isna().all()
    for name in ("weight", "strength", "kind", "shape"):
        assert edges[name].tolist() == [edge[name] for edge in saved]


def test_version_1_still_opens():
    edges = CausalGraph.load(CASES / "graph-version-1.json").edges().iloc[:, :4].fillna(0)
    assert edges.to_numpy().tolist() == [["a", "b", 1.5, "directed"], ["b", "c", 0, "confounded"]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "newer torchlingam"),
        ({"format": "x"}, "its format"),
        ({"names": []}, "an edge leads to no variable"),
    ],
)
def test_another_file_is_refused(tmp_path, change, message):
    saved = json.loads((CASES / "graph-version-1.json").read_text()) | change
    (tmp_path / "other.json").write_text(json.dumps(saved))
    with pytest.raises(ValueError, match=message):
        CausalGraph.load(tmp_path / "other.json")


def test_a_failed_save_leaves_the_earlier_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError("No space left on device")

    (tmp_path / "graph.json").write_text("earlier")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space"):
        odd_graph().save(tmp_path / "graph.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_graphml_keeps_names_and_kinds(tmp_path):
    odd_graph().to_graphml(tmp_path / "graph.graphml")
    graph = networkx.read_graphml(tmp_path / "graph.graphml")
    assert list(graph)[:8] == ODD_NAMES
    assert graph[ODD_NAMES[1]][ODD_NAMES[2]]["weight"] == -2
    assert graph[ODD_NAMES[6]][ODD_NAMES[5]]["kind"] == "undirected"
    (hidden,) = (node for node, observed in graph.nodes(data="observed") if observed == "no")
    assert list(graph[hidden]) == ODD_NAMES[6:]


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_shows_the_names_as_they_are():
    source = odd_graph().to_dot().encode()
    drawing = subprocess.run(["dot", "-Tsvg"], input=source, capture_output=True, check=True).stdout
    shown = {node.text for node in ElementTree.fromstring(drawing).findall(".//{*}text")}
    assert shown == {*ODD_NAMES, "1e-09", "-2", "3", "4", "5"}


def test_the_picture_shows_the_names_as_they_are():
    assert texts(odd_graph().plot()) >= set(ODD_NAMES)
    labels = odd_graph().plot(view="matrix").axes[0].get_yticklabels()
    assert {label.get_text() for label in labels} == set(ODD_NAMES)
    assert odd_graph()._repr_png_().startswith(b"\x89PNG")


def test_a_small_weight_is_drawn_and_readable():
    graph = tl.DirectLiNGAM().fit(case("plot-hides-small-units")).graph_
    assert (
        len(arrows(graph.plot()))
        == tl.utils.make_dot(graph.adjacency_matrix).source.count("->")
        == 2
    )
    assert f"{graph.adjacency_matrix[2, 1]:.6f}" in texts(graph.plot())


def test_colours_compare_with_the_truth():
    truth = datasets.sample_6().graph
    matrix = truth.adjacency_matrix.copy()
    matrix[5, 0], matrix[0, 5] = 0, 0.25
    drawn = arrows(CausalGraph(matrix).plot(truth.subgraph(range(5, -1, -1))))
    colours = [to_hex(arrow.get_edgecolor()) for arrow in drawn]
    assert [colours.count(COLOURS[role]) for role in ("correct", "false", "missed")] == [6, 1, 1]
    assert [arrow.get_linestyle() != "solid" for arrow in drawn] == [False] * 7 + [True]


def test_likelier_edges_are_wider():
    result = tl.DirectLiNGAM().bootstrap(datasets.sample_6(100).data, 50)
    graph = result.consensus(0.05)
    found = result.edges().set_index(["cause", "effect"]).probability
    shares = [
        found[cause, effect] + (kind == "undecided") * found.get((effect, cause), 0)
        for cause, effect, kind in graph.edges()[["cause", "effect", "kind"]].to_numpy()
    ]
    widths = [arrow.get_linewidth() for arrow in arrows(result.plot(0.05))]
    assert np.corrcoef(shares, widths)[0, 1] == pytest.approx(1)


def test_large_graphs_get_a_matrix_or_a_neighbourhood():
    graph = datasets.random_graph(100, 10).graph
    assert sum(len(marks.get_offsets()) for marks in graph.plot().axes[0].collections) == 200
    near = networkx.ego_graph(graph.to_networkx(), "x7", undirected=True)
    assert {text for text in texts(graph.plot(around="x7")) if text[0] == "x"} == set(near)
    assert texts(CausalGraph(np.zeros((2, 2))).plot()) == {"x0", "x1"}


def test_a_tree_is_laid_out_with_no_crossing_or_overlap():
    numbers = np.random.default_rng(0).permutation(15)
    pairs = [
        (numbers[(k - 1) // 2], numbers[k]) for k in np.random.default_rng(1).permutation(14) + 1
    ]
    nodes, routes, _ = lay_out([0.5] * 15, pairs, [0.3] * 14)
    for first in routes:
        assert first[0, 1] > first[-1, 1]
        for second in (route for route in routes if route[0, 1] == first[0, 1]):
            gaps = first[:, 0] - second[:, 0]
            assert gaps.min() * gaps.max() >= 0
    assert np.diff(np.sort(nodes[nodes[:, 1] == nodes[:, 1].min(), 0])).min() >= 0.5


def test_residuals_and_edge_shapes_are_drawn():
    data = datasets.resit_sample().data
    model = tl.RESIT().fit(data)
    assert [ax.get_title() for ax in model.diagnose(data).plot().axes] == list(data)
    x, y = model.plot_edge("x0", "x1").axes[0].lines[0].get_data()
    np.testing.assert_allclose(y, 3 * x**2, atol=0.25)


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if (program := shutil.which("chromium")) is None:
        pytest.skip("needs Chromium")
    with api.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Opens a file, and fails on any script error, injected script or request for the network."""
    page, faults = browser.new_page(offline=True), []
    page.on("pageerror", faults.append)
    page.on("request", lambda sent: sent.url.startswith("http") and faults.append(sent.url))

    def visit(path):
        page.goto(path.as_uri())
        page.wait_for_selector(".scatterlayer .point, svg#graph", state="attached")
        return page

    yield visit
    assert page.evaluate("window.hit") is None
    assert not faults


def hover_text(page, element):
    box = element.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    return page.wait_for_selector(".hovertext").text_content()


def test_the_page_is_interactive_and_keeps_names_as_text(visit, tmp_path):
    odd_graph().to_html(tmp_path / "graph.html")
    page = visit(tmp_path / "graph.html")
    assert set(page.locator(".textpoint text").all_text_contents()) >= set(ODD_NAMES)
    node = page.locator(".textpoint text", has_text="=1+1")
    assert f"{ODD_NAMES[2]} \u2192 =1+1, 3" in hover_text(page, node)


def test_a_large_page_is_a_matrix(visit, tmp_path):
    datasets.random_graph(200, 10).graph.to_html(tmp_path / "graph.html")
    assert visit(tmp_path / "graph.html").locator(".scatterlayer .point").count() == 400


def test_the_report_keeps_names_as_text(visit, tmp_path):
    datasets.sample_6().data.set_axis(ODD_NAMES[1:7], axis=1).to_csv(
        tmp_path / "<i>.csv", index=False
    )
    assert main(["fit", str(tmp_path / "<i>.csv"), "--bootstrap", "5", "--out", str(tmp_path)]) == 0
    page = visit(tmp_path / "report.html")
    assert page.text_content("h1").endswith("<i>.csv")
    assert set(page.locator("#edges td").all_text_contents()) >= set(ODD_NAMES[1:7])
    assert page.text_content("#verdict").startswith("No check found fault")
    assert set(page.locator("#graph .node").all_text_contents()) == set(ODD_NAMES[1:7])


def test_a_report_of_thirty_variables_is_light_and_clips_nothing(visit, tmp_path):
    data = datasets.random_graph(30, 1000, noise="gaussian").data.add_prefix("a long name of ")
    data.to_csv(tmp_path / "data.csv", index=False)
    assert (
        main(["fit", str(tmp_path / "data.csv"), "--bootstrap", "3", "--out", str(tmp_path)]) == 0
    )
    assert (tmp_path / "report.html").stat().st_size < 1_000_000
    page = visit(tmp_path / "report.html")
    assert "forward" in page.locator("#edges th").all_text_contents()
    assert page.locator("#questions td").count()
    for width in (1200, 400):
        page.set_viewport_size({"width": width, "height": 800})
        clipped = "all => all.filter(own => own.scrollWidth > own.clientWidth).length"
        assert page.eval_on_selector_all("html, .scroll", clipped) == 0
