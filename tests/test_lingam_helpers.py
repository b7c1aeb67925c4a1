"""The helpers under lingam's names, against the installed lingam."""

import inspect
import shutil
from functools import partial
from operator import attrgetter
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pydot
import pytest
import torch
from matplotlib.figure import Figure
from sklearn.linear_model import LinearRegression, LogisticRegression

import torchlingam as tl
from torchlingam import datasets, utils

lingam, peer = pytest.importorskip("lingam"), pytest.importorskip("lingam.utils")
pytest.importorskip("lingam.tools")

SAMPLE = datasets.random_graph(8, 500, degree=3.5, weights=(0.3, 1.2), noise="uniform", seed=1)
X, B = SAMPLE.data.to_numpy(), SAMPLE.adjacency_matrix
SIX = datasets.sample_6().adjacency_matrix
HIDDEN = datasets.rcd_sample().adjacency_matrix
PAIRS = [(i, j) for i in range(8) for j in range(8) if i != j]
NAMES = [
    *(f"utils.{name}" for name in utils.__all__),
    *(f"MultiGroup{name}" for name in ("DirectLiNGAM", "RESIT", "RCD", "CAMUV")),
    *("GroupLiNGAM", "GroupDirectLiNGAM", "GroupDirectLiNGAM.fit", "GroupDirectLiNGAM.bootstrap"),
    *("LiNA", "LiNA.fit", "MDLiNA", "MDLiNA.fit", "ABICLiNGAM", "LongitudinalRESIT", "LEWIS"),
    *("CausalBasedSimulator.train", "CausalBasedSimulator.run"),
    *("LiM", "LiM.fit", "mLiNGAM", "hsic.hsic_test_gamma", "tools.bootstrap_with_imputation"),
]


@pytest.mark.parametrize("name", NAMES)
def test_takes_lingams_arguments_in_its_order(name):
    ours, theirs = (inspect.signature(attrgetter(name)(own)).parameters for own in (tl, lingam))
    assert list(ours)[: len(theirs)] == list(theirs)
    changed = {k for k, v in theirs.items() if v.default not in (v.empty, ours[k].default)}
    assert changed == ({"lower_limit"} if name == "utils.make_dot" else set())


def test_every_public_name_of_lingam_is_here():
    assert set(lingam.__all__) <= set(tl.__all__)
    assert tl.bootstrap.BootstrapResult is tl.BootstrapResult
    assert tl.causal_based_simulator.CausalBasedSimulator is tl.CausalBasedSimulator


@pytest.mark.parametrize("beta", [0.5, 1, 3])
def test_a_generalised_gaussian_is_drawn_and_fitted_as_by_lingam(beta):
    scatter = np.array([[2, 0.6, 0], [0.6, 1, 0], [0, 0, 0.5]])
    rows = utils.MGGD([1, 0, -1], scatter, beta).rvs(4000, random_state=0)
    ours, theirs = (own.MGGDEstimator().fit(rows) for own in (utils, peer))
    assert ours.beta == pytest.approx(beta, rel=0.1)
    np.testing.assert_allclose(ours.cov, scatter, rtol=0.25, atol=0.06)
    if beta <= 1:  # for light tails lingam's iteration does not settle
        assert ours.beta == pytest.approx(theirs.beta, rel=0.01)
        np.testing.assert_allclose(ours.cov, theirs.cov, atol=0.02)


@pytest.mark.parametrize("matrix", [B, SIX, HIDDEN])
def test_roots_and_sinks(matrix):
    for name in ("get_exo_variables", "get_sink_variables", "calculate_distance_from_root_nodes"):
        assert getattr(utils, name)(torch.tensor(matrix)) == getattr(peer, name)(matrix)


def test_a_variable_whose_weights_cancel_is_no_root():
    matrix = np.array([[0, 0, 0], [0, 0, 0], [1, -1, 0]])
    assert utils.calculate_distance_from_root_nodes(matrix) == {0: [0, 1], 1: [2]}


@pytest.mark.parametrize("least", [0, 0.6])
def test_paths_and_total_effects(least):
    for pair in PAIRS:
        (paths, effects), expected = (own.find_all_paths(B, *pair, least) for own in (utils, peer))
        assert paths == expected[0]
        assert effects == pytest.approx(expected[1])
        total = peer.calculate_total_effect(B, *pair)
        assert utils.calculate_total_effect(B, *pair) == pytest.approx(total)


def test_paths_refuse_cycles_and_discrete_steps():
    with pytest.raises(ValueError, match="cycle"):
        utils.find_all_paths(np.roll(np.eye(3), 1, 0), 0, 2)
    with pytest.raises(ValueError, match="'x1', which is discrete"):
        utils.calculate_total_effect(np.eye(3, k=-1), 0, 2, [True, False, True])
    assert utils.calculate_total_effect(np.eye(3, k=-1), 0, 2, [False, True, True]) == 1


def test_remove_effect():
    (values, slopes), expected = (own.remove_effect(X, [5, 1], True) for own in (utils, peer))
    np.testing.assert_allclose(values, expected[0], atol=1e-12)
    assert list(slopes) == list(expected[1])
    np.testing.assert_allclose(list(slopes.values()), list(expected[1].values()))
    np.testing.assert_allclose(utils.remove_effect(SAMPLE.data, ["x5", "x1"]), values, atol=1e-12)
    whole = (10 * X).round()
    np.testing.assert_allclose(
        utils.remove_effect(whole.astype(int), [0]), peer.remove_effect(whole, [0]), atol=1e-12
    )


@pytest.mark.parametrize("gamma", [0.5, 1.0, 2.0])
@pytest.mark.parametrize("target", range(8))
def test_adaptive_lasso(target, gamma):
    others = [j for j in range(7, -1, -1) if j != target]
    found = [own.predict_adaptive_lasso(X, others, target, gamma) for own in (utils, peer)]
    np.testing.assert_allclose(*found, rtol=1e-8)


def test_model_fit_is_semopys_but_for_the_likelihood():
    """semopy lets roots covary and does not count their variances. These graphs have one."""
    data, wrong = datasets.sample_6().data, SIX * (np.abs(SIX) > 1)
    for matrix in (SIX, wrong):
        ours, theirs = (own.evaluate_model_fit(matrix, data) for own in (utils, peer))
        assert (list(ours), list(ours.index)) == (list(theirs), list(theirs.index))
        assert ours.DoF.item() == 15 - np.count_nonzero(matrix) == theirs.DoF.item() - 1
        same = ["chi2", "chi2 Baseline", "GFI", "AGFI", "NFI", "TLI"]
        np.testing.assert_allclose(ours[same], theirs[same].astype(float), rtol=1e-2)
    assert ours.BIC.item() > utils.evaluate_model_fit(SIX, data).BIC.item()
    sample = datasets.rcd_sample(1000)
    assert utils.evaluate_model_fit(HIDDEN, sample.data)["CFI"].item() > 0.99
    with pytest.raises(ValueError, match="Ordinal"):
        utils.evaluate_model_fit(SIX, data, [1, 0, 0, 0, 0, 0])


def test_ancestors():
    values = np.random.default_rng(0).exponential(size=(500, 3)).cumsum(1)
    assert utils.extract_ancestors(values) == peer.extract_ancestors(values) == [set(), {0}, {0, 1}]


def test_f_correlation():
    for first, second in PAIRS[:7]:
        found = [own.f_correlation(X[:, first], X[:, second]) for own in (utils, peer)]
        assert found[0] == pytest.approx(found[1], abs=0.01)


@pytest.mark.parametrize("rule", ["mdbs", "scott", "silverman"])
def test_hsic(rule):
    """Bandwidths come from other rows, and the null moments are exact, so they agree roughly."""
    x, noise = np.random.default_rng(0).uniform(-1, 1, size=(2, 300))
    for y in (noise, noise + 0.7 * x**2):
        ours, theirs = (own.hsic.hsic_test_gamma(x, y, rule) for own in (tl, lingam))
        assert ours[0] == pytest.approx(theirs[0], rel=0.1)
        assert np.log(ours[1]) == pytest.approx(np.log(theirs[1]), rel=0.15, abs=0.15)
    moved = tl.hsic.hsic_test_gamma(pd.Series(1e6 * x[::-1]), y[::-1, None], rule)
    assert moved == pytest.approx(ours)
    with pytest.raises(ValueError, match="'scott'"):
        tl.hsic.hsic_test_gamma(x, y, "scot")


@pytest.mark.parametrize("mode", ["across", "per"])
def test_common_edges(mode, capsys):
    draws = np.random.default_rng(0).choice([0, 1, np.nan], (3, 20, 4, 4), p=[0.2, 0.4, 0.4])
    draws[np.isnan(draws.swapaxes(2, 3))] = np.nan
    results = [SimpleNamespace(adjacency_matrices_=own * (1 - np.eye(4))) for own in draws]
    shares = utils.get_common_edge_probabilities(results, mode)
    np.testing.assert_allclose(shares, peer.get_common_edge_probabilities(results, mode))
    printed = []
    for own in (utils, peer):
        own.print_common_edge_directions(shares, 0.01, list("abcd"))
        printed.append(capsys.readouterr().out)
    assert printed[0] == printed[1] != ""


def parsed(dot):
    return pydot.graph_from_dot_data(dot.source)[0]


def arcs(dot, **style):
    """The visible ones, with that style."""
    return {
        tuple(end.strip('"').split("-")[-1] for end in (arc.get_source(), arc.get_destination()))
        for arc in parsed(dot).get_edges()
        if arc.get("style") != "invis" and all(arc.get(k) == v for k, v in style.items())
    }


def nodes(dot, **style):
    found = parsed(dot).get_nodes()
    return {node.get_name() for node in found if all(node.get(k) == v for k, v in style.items())}


@pytest.mark.parametrize("path", [(3, 1), (3, 4), (0, 5), (5, 3)])
def test_make_dot_highlights_lingams_paths(path):
    ours, theirs = (own.make_dot(SIX, path=path, path_color="red") for own in (utils, peer))
    for style in ({}, {"color": "red", "penwidth": "2"}):
        assert arcs(ours, **style) == arcs(theirs, **style)
    for style in ({"color": "red"}, {"peripheries": "2"}):
        assert nodes(ours, **style) == nodes(theirs, **style)


@pytest.mark.parametrize(
    ("matrix", "options"),
    [
        (
            SIX + np.eye(6)[:, [3]] * np.eye(6)[5] + np.eye(6)[:, [2]] * np.eye(6)[1],
            {"detect_cycle": True},
        ),
        (SIX, {"prediction_feature_indices": [0, 1, 2], "prediction_coefs": [1, 0, -2]}),
        (SIX, {"prediction_feature_indices": [4], "prediction_feature_importance": [7]}),
        (SIX[:3], {"ignore_shape": True, "labels": list("abcdef"), "lower_limit": 2.5}),
    ],
)
def test_make_dots_other_options(matrix, options):
    ours, theirs = (own.make_dot(matrix, **options) for own in (utils, peer))
    assert arcs(ours) == arcs(theirs)
    assert arcs(ours, style="dashed") == arcs(theirs, style="dashed")


@pytest.mark.parametrize(
    "options", [{}, {"max_dsc": 0, "cmap": "viridis"}, {"max_anc": 0, "draw_others": False}]
)
def test_make_dot_highlight_boxes_lingams_generations(options):
    def boxes(dot):
        return {
            box.get("label") or box.get_graph_defaults()[0]["label"]: {
                (node.get("label") or node.get_name()) for node in box.get_nodes()
            }
            & {f"x{i}" for i in range(8)}
            for box in parsed(dot).get_subgraphs()
        }

    target = int((B != 0).sum(0).dot(np.diag((B != 0).sum(1))).argmax())
    ours, theirs = (own.make_dot_highlight(B, target, **options) for own in (utils, peer))
    assert boxes(ours) == boxes(theirs)
    assert arcs(ours) == {(f"x{cause}", f"x{effect}") for cause, effect in arcs(theirs)}


def test_confounded_shares_are_drawn_once_for_a_pair():
    shares = np.isnan(HIDDEN) * 0.4 + 0.005 * (1 - np.eye(6))
    found = [own.make_dot_for_nan_probability_matrix(shares) for own in (utils, peer)]
    ours, theirs = (list(map(sorted, arcs(dot, dir="both"))) for dot in found)
    assert ours == theirs == [["x2", "x4"]]


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_labels_stay_text():
    labels = ["<b>a</b>", 'b" [shape=box]', "c:n \\N &amp;"]
    chain, text = np.eye(3, k=-1), "<i>y</i>"
    plain = utils.make_dot(chain, labels, 0, [0], text, path=(labels[0], labels[2]))
    for dot, names in (
        (plain, [*labels, text]),
        (utils.make_dot_highlight(chain, 1, labels), labels),
    ):
        drawn = ElementTree.fromstring(dot.pipe("svg")).findall(".//{*}g[@class='node']/{*}text")
        assert sorted(own.text for own in drawn) == sorted(names)


def lines(figure):
    return [line.get_ydata() for ax in figure.axes for line in ax.lines]


@pytest.mark.parametrize("estimator", [LinearRegression(), LogisticRegression()], ids=str)
def test_effect_curves(estimator):
    sample = datasets.resit_sample()
    frame = sample.data.copy()
    if isinstance(estimator, LogisticRegression):
        frame["x3"] = pd.qcut(frame.x3, 3, labels=False).astype("category")
    arguments = frame, sample.adjacency_matrix, estimator, "x1", "x3"
    found = [
        own.visualize_nonlinear_causal_effect(*arguments, fig=Figure()) for own in (utils, peer)
    ]
    np.testing.assert_allclose(*map(lines, found), rtol=1e-6)


def test_effect_curves_of_a_bootstrap_adjust_for_weighted_parents():
    data = datasets.sample_6().data
    result = tl.DirectLiNGAM().bootstrap(data, 5)
    draw = partial(utils.visualize_nonlinear_causal_effect, data, result, LinearRegression())
    high, middle, low = lines(draw("x0", "x1", [0, 1], fig=Figure()))
    assert middle[1] - middle[0] == pytest.approx(3, abs=0.5)
    assert (low < high).all()
    assert np.ptp(lines(draw("x1", "x0", fig=Figure())), 1).max() == 0
    assert draw("x0", "x1", fig=Figure(), boxplot=True).axes[0].get_xlabel() == "x0"
