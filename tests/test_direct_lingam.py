import os
import pickle
import signal
import threading
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import torchlingam as tl
from tests.data import case, edge_weights, outside_the_model, shared, standardised
from torchlingam import datasets, metrics
from torchlingam.ops.pair_contrasts import pair_contrasts
from torchlingam.regression import linear
from torchlingam.regression.rule import Rule

SAMPLE = datasets.sample_6()
STORED_FITS = [
    *(f"real/{name}" for name in ("light_tunnel", "sachs_full", "sachs_obs", "sp500")),
    *(f"reference/large_{size}" for size in ("p10_n500", "p15_n500", "p20_n1000")),
    *(f"reference/sample_{kind}" for kind in ("6", "6_gaussian", "6_n500_seed1", "10_n10000")),
    *(f"reference/{name}" for name in ("hard", "paradox", "resit_n300")),
]
GENERATED = {
    "sample_6": datasets.sample_6,
    "sample_10": partial(datasets.sample_10, 1000),
    "hard": partial(datasets.hard_sample, 500),
    "paradox": partial(datasets.paradox, 500),
    "curved": datasets.resit_sample,
    "hubs": partial(datasets.barabasi_albert, 12, 500, links=2),
    **{
        noise: partial(datasets.random_graph, 8, 400, degree=3, noise=noise)
        for noise in datasets.NOISES
    },
}


def fit(data, **options):
    return tl.DirectLiNGAM(**options).fit(data)


@outside_the_model
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", GENERATED)
def test_gives_lingams_answer(name, seed):
    data = GENERATED[name](seed=seed).data
    model, peer = fit(data), pytest.importorskip("lingam").DirectLiNGAM().fit(data)
    assert model.causal_order_ == peer.causal_order_
    np.testing.assert_allclose(model.adjacency_matrix_, peer.adjacency_matrix_, rtol=1e-6, atol=0)


def test_pwling_fast_is_pwling():
    fast, plain = (fit(SAMPLE.data, measure=name) for name in ("pwling_fast", "pwling"))
    np.testing.assert_array_equal(fast.adjacency_matrix_, plain.adjacency_matrix_)
    matrices = (model.bootstrap(SAMPLE.data, 2).adjacency_matrices_ for model in (fast, plain))
    np.testing.assert_array_equal(*matrices)


@outside_the_model
@pytest.mark.parametrize("name", STORED_FITS)
def test_gives_lingams_stored_answer(name):
    data, expected = shared(name)
    peer = expected["python_lingam"]["direct_default"]
    model = fit(data)
    assert model.feature_names_in_[model.causal_order_].tolist() == peer["causal_order"]
    np.testing.assert_allclose(model.adjacency_matrix_, peer["adjacency"], rtol=1e-6, atol=0)


def test_finds_the_true_weights_with_effects_in_rows():
    model = fit(SAMPLE.data)
    assert model.causal_order_[0] == 3
    assert model.adjacency_matrix_[2, 3] == pytest.approx(6, abs=0.1)
    np.testing.assert_allclose(model.adjacency_matrix_, SAMPLE.adjacency_matrix, rtol=0.03)


@pytest.mark.parametrize("seed", range(5))
def test_recovers_a_chain_whose_noise_is_a_sliver_of_its_variance(seed):
    sample = datasets.layered_graph(128, seed=seed)
    model = fit(sample.data)
    assert metrics.edges_against_order(model.causal_order_, sample.graph) == 0
    assert metrics.f1(model.graph_, sample.graph) >= 0.95


def test_keeps_the_weak_looking_parents_in_a_complete_graph():
    sample = datasets.random_graph(30, 2000, degree=29, noise="uniform")
    order = torch.tensor(datasets.dataset.causal_sequence(sample.adjacency_matrix))
    weights = linear.edge_weights(
        standardised(sample.data)[1], len(sample.data), order[None], Rule()
    )
    assert metrics.f1(weights[0], sample.graph) > 0.99


@pytest.mark.parametrize("scale", [1e-200, 1e-12, 1e12, 1e200, [1e6, 1, 1e-6, -1, 1e3, 1]])
def test_weights_follow_the_units(scale):
    scale = np.broadcast_to(np.array(scale, float), 6)
    truth = fit(SAMPLE.data).adjacency_matrix_ * (scale[:, None] / scale)
    np.testing.assert_allclose(fit(SAMPLE.data * scale).adjacency_matrix_, truth, rtol=1e-9)


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data + 1e9,
        lambda data: data.astype("float32"),
        lambda data: (data + 1e3).astype("float32"),
        lambda data: data.sample(frac=1, random_state=0),
        lambda data: data.iloc[:, ::-1],
        lambda data: data.astype("Float64"),
        lambda data: data.astype(object),
    ],
)
def test_storage_and_order_do_not_matter(change):
    truth = edge_weights(fit(SAMPLE.data))
    assert edge_weights(fit(change(SAMPLE.data))) == pytest.approx(truth, rel=1e-4)


@outside_the_model
@pytest.mark.parametrize("dtype", ["int64", "int16", "Int64", "float64"])
def test_whole_numbers_are_not_truncated(dtype):
    truth = {("a", "b"): 0.9774, ("b", "c"): 0.9992, ("c", "d"): 1.0038, ("a", "d"): -0.9143}
    assert edge_weights(fit(case("integer-dtype").astype(dtype))) == pytest.approx(truth, abs=1e-4)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_an_outlier_does_not_overflow(dtype):
    with pytest.warns(tl.AssumptionWarning, match="standard deviations"):
        model = fit(case("float32-outlier").astype(dtype))
    assert edge_weights(model) == pytest.approx({("a", "b"): 1.0}, abs=1e-3)


def test_independent_columns_get_no_edges_and_pruning_is_an_option():
    data = case("spurious-edges")
    assert fit(data).graph_.edges().empty
    assert fit(data, criterion="ebic").graph_.edges().empty
    assert len(fit(data, criterion="aic").graph_.edges()) > 5


def test_one_column():
    model = fit(SAMPLE.data[["x3"]])
    assert (model.causal_order_, model.adjacency_matrix_.tolist()) == ([0], [[0]])


def test_arrays_in_any_layout_are_read_and_left_alone():
    array = SAMPLE.data.to_numpy().copy()
    truth = fit(SAMPLE.data).adjacency_matrix_
    for given in (
        array,
        np.asfortranarray(array),
        array[::-1],
        array.astype(">f8"),
        array.tolist(),
    ):
        np.testing.assert_allclose(fit(given).adjacency_matrix_, truth, rtol=1e-9)
        np.testing.assert_array_equal(np.sort(given, 0), np.sort(SAMPLE.data, 0))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_tensor_gives_tensors(dtype):
    data = torch.tensor(SAMPLE.data.to_numpy(), dtype=dtype).requires_grad_()
    before = data.clone()
    model = fit(data)
    truth = torch.tensor(fit(SAMPLE.data).adjacency_matrix_, dtype=dtype)
    torch.testing.assert_close(model.adjacency_matrix_, truth)
    by_hand = data - data @ model.adjacency_matrix_.T - model.intercept_
    torch.testing.assert_close(model.residuals(data), by_hand, atol=1e-4, rtol=0)
    assert torch.equal(data, before)


def test_intercepts_are_the_noise_means():
    model = fit(datasets.sample_6(50_000).data)
    np.testing.assert_allclose(model.intercept_, 0.5, atol=0.02)


def test_later_tables_are_matched_by_name():
    model = fit(SAMPLE.data)
    later = datasets.sample_6(20, seed=1).data.set_axis(range(100, 120))
    truth = later - later.to_numpy() @ model.adjacency_matrix_.T - model.intercept_
    pd.testing.assert_frame_equal(model.residuals(later.iloc[:, ::-1].assign(note="a")), truth)
    with pytest.raises(tl.DataError, match="lacks 'x2'"):
        model.residuals(later.drop(columns="x2"))
    with pytest.raises(tl.DataError, match="5 columns"):
        model.residuals(later.to_numpy()[:, :5])


def test_is_a_scikit_learn_estimator():
    model = fit(SAMPLE.data, criterion="ebic")
    restored = pickle.loads(pickle.dumps(model))
    pd.testing.assert_frame_equal(restored.residuals(SAMPLE.data), model.residuals(SAMPLE.data))
    assert clone(model).get_params()["criterion"] == "ebic"
    with pytest.raises(NotFittedError):
        clone(model).residuals(SAMPLE.data)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"measure": "kernal"}, "'pwling'"),
        ({"criterion": "BIC"}, "'bic'"),
        ({"progress": "yes"}, "'auto'"),
        ({"device": "cuda:99"}, "'cuda:99' is not available"),
    ],
)
def test_a_bad_option_is_named(option, message):
    with pytest.raises(ValueError, match=message):
        fit(SAMPLE.data, **option)


def test_the_bar_is_shown_when_asked_for_and_not_in_a_log(capsys):
    fit(SAMPLE.data)
    assert capsys.readouterr().err == ""
    fit(SAMPLE.data, progress=True)
    assert "Ordering" in capsys.readouterr().err


def test_ctrl_c_stops_a_native_call():
    """The call would run for hours; the timer can only fire if it has let go of the GIL."""
    columns, factor = standardised(datasets.random_graph(2, 2_000_000).data)
    pairs = torch.tensor([[0, 1]]).repeat(5_000_000, 1)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            pair_contrasts(columns, None, factor, pairs)
    finally:
        signal.signal(signal.SIGINT, previous)
