import numpy as np
import pytest
import torch

import torchlingam as tl
from tests.data import case, outside_the_model, shared
from torchlingam import datasets, metrics
from torchlingam.search import layered
from torchlingam.search.published.moments import moment_order

pytestmark = outside_the_model


def f1(estimator, sample):
    return metrics.f1(estimator.fit(sample.data).graph_, sample.graph)


def wide(seed, variables=100):
    return datasets.random_graph(variables, 80, weights=(0.5, 1.0), seed=seed)


def test_layers_are_those_of_the_true_graph():
    model = tl.LayeredLiNGAM().fit(datasets.sample_6(5000).data)
    assert model.layers_ == [[3], [0, 2], [1, 4, 5]]
    assert model.causal_order_ == [3, 0, 2, 1, 4, 5]


@pytest.mark.parametrize("refine", [False, True])
@pytest.mark.parametrize(
    "sample",
    [datasets.random_graph(150, seed=1), datasets.layered_graph(8), datasets.layered_graph(128)],
)
def test_layered_fits_are_accurate_and_their_edges_cross_layers(sample, refine):
    model = tl.LayeredLiNGAM(refine=refine).fit(sample.data)
    assert metrics.f1(model.graph_, sample.graph) > 0.97
    depth = {variable: k for k, layer in enumerate(model.layers_) for variable in layer}
    assert all(depth[j] < depth[i] for i, j in np.argwhere(model.adjacency_matrix_))


def test_a_round_that_nobody_wins_still_takes_a_sound_layer(monkeypatch):
    monkeypatch.setattr(layered, "_MOST_EXACT_VARIABLES", 0)
    monkeypatch.setattr(layered, "_unbeaten", lambda state, alive, *_: alive & False)
    model = tl.LayeredLiNGAM()
    assert f1(model, datasets.random_graph(100, seed=1)) > 0.97
    assert len(model.layers_) < 25


def test_refining_takes_back_a_greedy_orders_mistakes():
    samples = [datasets.barabasi_albert(30, 200, seed=seed) for seed in range(3)]
    greedy, refined = (
        np.mean([f1(tl.DirectLiNGAM(refine=refine), s) for s in samples])
        for refine in (False, True)
    )
    assert refined > max(0.8, greedy + 0.2)


@pytest.mark.parametrize("seed", [0, 4, 9])
def test_refining_is_not_trapped_by_a_greedy_order_of_a_deep_graph(seed):
    sample = datasets.layered_graph(64, seed=seed)
    assert f1(tl.DirectLiNGAM(), sample) < 0.9
    assert f1(tl.DirectLiNGAM(refine=True), sample) > 0.99


@pytest.mark.parametrize("variables", [100, 200])
def test_more_variables_than_rows_in_any_units_and_order(variables):
    sample = wide(0, variables)
    graph = tl.HighDimDirectLiNGAM().fit(sample.data).graph_
    assert metrics.f1(graph, sample.graph) > 0.7
    moved = (sample.data * np.logspace(-5, 5, variables)).iloc[::-1, ::-1]
    assert metrics.f1(tl.HighDimDirectLiNGAM().fit(moved).graph_, graph) == 1


@pytest.mark.parametrize(("search", "least_f1"), [("likelihood", 0.8), ("moments", 0.3)])
def test_a_chain_with_fewer_rows_than_variables_is_found(search, least_f1):
    links = np.eye(40, k=-1) * 0.9
    noise = np.random.default_rng(0).exponential(size=(40, 36))
    model = tl.HighDimDirectLiNGAM(search=search).fit(np.linalg.solve(np.eye(40) - links, noise).T)
    found = model.adjacency_matrix_ != 0
    assert metrics.f1(np.tril(found | found.T), links) > least_f1


def test_a_copy_is_refused_even_in_a_wide_table():
    data = case("more-columns-than-rows")
    with pytest.raises(tl.DataError, match="'twin' copies"):
        tl.HighDimDirectLiNGAM().fit(data.assign(twin=-3 * data.iloc[:, 7]))


@pytest.mark.parametrize(
    "name",
    ["sample_6", "sample_6_n500_seed1", "large_p10_n500", "large_p20_n1000", "large_p30_n25"],
)
def test_moments_reproduce_lingamrs_order(name):
    data, expected = shared(f"reference/{name}")
    order = moment_order(torch.tensor(data.to_numpy().T.copy()), 3, 4, 0.5)
    assert data.columns[order].tolist() == expected["lingamr"]["high_dim"]["causal_order"]


@pytest.mark.parametrize("change", [lambda x: x, lambda x: x * 1e100, lambda x: x + 1e6])
def test_moments_ignore_a_common_scale_and_offsets(change):
    sample = datasets.sample_6()
    model = tl.HighDimDirectLiNGAM(search="moments").fit(change(sample.data))
    assert metrics.f1(model.graph_, sample.graph) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [({"K": 2}, "3 or more"), ({"J": 0}, "1 or more"), ({"search": "tau"}, "'moments'")],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        tl.HighDimDirectLiNGAM(**options).fit(datasets.sample_6().data)


@pytest.mark.parametrize("sample", [datasets.sample_6(), datasets.random_graph(210, 5000), wide(0)])
def test_auto_takes_any_shape(sample):
    model = tl.AutoLiNGAM()
    assert f1(model, sample) > 0.8
    assert model.mechanisms_ == "linear"


@pytest.mark.parametrize("seed", range(5))
def test_auto_sets_an_outlier_aside_and_names_it(seed):
    sample = datasets.random_graph(8, 1000, noise="uniform", seed=seed)
    data = sample.data.set_axis(range(5000, 6000)).copy()
    data.iloc[17, seed] += 10 * data.iloc[:, seed].std()
    with pytest.warns(tl.AssumptionWarning, match="Set aside 1 of 1,000 rows.*5017"):
        model = tl.AutoLiNGAM().fit(data)
    assert model.excluded_rows_ == [5017]
    assert metrics.edges_against_order(model.causal_order_, sample.graph) == 0


def test_auto_leaves_heavy_tails_alone():
    samples = [datasets.random_graph(8, 1000, noise="t3", seed=seed) for seed in range(10)]
    models = [tl.AutoLiNGAM().fit(sample.data) for sample in samples]
    assert sum(len(model.excluded_rows_) for model in models) <= 3
    found = np.mean([metrics.f1(m.graph_, s.graph) for m, s in zip(models, samples, strict=True)])
    assert found >= np.mean([f1(tl.DirectLiNGAM(), sample) for sample in samples])


@pytest.mark.parametrize("seed", range(3))
def test_rows_set_aside_stay_out_of_every_later_call(seed):
    clean = datasets.sample_6(seed=seed).data
    data = clean.copy()
    data.loc[[5, 400, 811], "x0"] = -999
    model = tl.AutoLiNGAM().fit(data)
    rest = clean.drop(index=[5, 400, 811])
    assert model.excluded_rows_ == [5, 400, 811]
    assert model.estimate_total_effect(data, "x3", "x1") == pytest.approx(21, abs=0.4)
    np.testing.assert_allclose(model.total_effects(data), model.total_effects(rest))
    np.testing.assert_allclose(model.summary(data).weight, model.graph_.edges().weight)
    np.testing.assert_allclose(
        model.get_error_independence_p_values(data), model.get_error_independence_p_values(rest)
    )
    assert model.diagnose(data).verdict == model.diagnose(rest).verdict
    assert len(model.residuals(data)) == 1000
    for resampled in (model, tl.AutoLiNGAM()):
        result = resampled.bootstrap(data, 10)
        assert not np.isin(result.resampled_indices_, [5, 400, 811]).any()
        assert metrics.f1(result.consensus(), model.graph_) == 1


def test_auto_finds_a_row_that_only_its_leverage_shows():
    data = datasets.sample_6().data.copy()
    middling = (data.x1 - data.x1.median()).abs().idxmin()
    data.loc[middling, "x1"] += data.x1.std()
    assert data.x1.min() < data.loc[middling, "x1"] < data.x1.max()
    assert tl.AutoLiNGAM().fit(data).excluded_rows_ == [middling]


def test_the_options_of_the_moments_select_them():
    data = datasets.random_graph(12, 200).data
    by_moments = tl.HighDimDirectLiNGAM(search="moments").fit(data).causal_order_
    assert tl.HighDimDirectLiNGAM(J=3).fit(data).causal_order_ == by_moments
    assert tl.HighDimDirectLiNGAM().fit(data).causal_order_ != by_moments
