from functools import partial

import numpy as np
import pytest
from scipy import optimize
from sklearn.base import clone

import torchlingam as tl
from tests.data import case, edge_set, outside_the_model, shared
from torchlingam import datasets, metrics


def test_ica_finds_the_published_edges():
    data, _ = shared("reference/sample_6")
    assert metrics.f1(tl.ICALiNGAM().fit(data).graph_, datasets.sample_6().graph) == 1


@pytest.mark.parametrize("seed", range(5))
def test_ica_recovers_random_graphs(seed):
    sample = datasets.random_graph(12, 3000, seed=seed)
    model = tl.ICALiNGAM(random_state=seed).fit(sample.data)
    assert metrics.edges_against_order(model.causal_order_, sample.graph) == 0


@outside_the_model
@pytest.mark.parametrize(("rows", "seeds"), [(500, 10), (20_000, 3)])
@pytest.mark.parametrize(
    ("estimator", "make"),
    [
        (tl.RCD, datasets.rcd_sample),
        (tl.BottomUpParceLiNGAM, partial(datasets.parce_sample, noise="exponential")),
    ],
)
def test_a_hidden_cause_is_marked_and_the_rest_is_found(estimator, make, rows, seeds):
    samples = [make(rows, seed=seed) for seed in range(seeds)]
    graphs = [estimator().fit(sample.data).graph_ for sample in samples]
    pair = edge_set(samples[0].graph, "confounded")
    assert np.mean([pair <= edge_set(graph, "confounded") for graph in graphs]) >= 0.8
    assert np.mean([metrics.f1(graph, samples[0].graph) for graph in graphs]) > 0.8


def test_the_results_have_lingams_form():
    sample = datasets.rcd_sample(5000)
    model = tl.RCD().fit(sample.data)
    np.testing.assert_allclose(model.adjacency_matrix_, sample.adjacency_matrix, atol=0.05)
    assert model.ancestors_list_[0] == {1, 3, 5}
    sample = datasets.parce_sample(5000)
    model = tl.BottomUpParceLiNGAM().fit(sample.data)
    np.testing.assert_allclose(model.adjacency_matrix_, sample.adjacency_matrix, atol=0.05)
    assert model.causal_order_[0] == [2, 3]


@pytest.mark.parametrize("estimator", [tl.RCD, tl.BottomUpParceLiNGAM])
@pytest.mark.parametrize("independence", ["hsic", "fcorr"])
def test_an_underflowing_p_value_does_not_pass_for_independence(estimator, independence):
    hidden, *noise = np.random.default_rng(0).exponential(size=(3, 20_000)) ** 2
    model = estimator(independence=independence, ind_corr=0.1).fit((hidden + noise).T)
    assert edge_set(model.graph_, "confounded") == {("x0", "x1")}


@pytest.mark.parametrize(
    "model",
    [
        tl.RCD(MLHSICR=True),
        tl.RCD(bw_method="scott"),
        tl.RCD(bw_method="silverman"),
        tl.BottomUpParceLiNGAM(alpha=0),
        tl.BottomUpParceLiNGAM(regressor="gam"),
    ],
    ids=repr,
)
def test_lingams_options_find_a_plain_graph(model):
    sample = datasets.random_graph(4, 2000, degree=2, noise="uniform")
    assert metrics.f1(model.fit(sample.data).graph_, sample.graph) == 1


@pytest.mark.parametrize("rule", ["scott", "silverman"])
def test_a_narrow_bandwidth_lets_rcd_see_a_fine_ripple(rule):
    def marked(rule, seed):
        cause, noise = np.random.default_rng(seed).uniform(-1, 1, (2, 3000))
        data = np.c_[cause, cause + noise + 0.4 * np.cos(16 * cause)]
        return np.isnan(tl.RCD(bw_method=rule, ind_alpha=1e-3).fit(data).adjacency_matrix_).any()

    narrow, wide = (sum(marked(own, seed) for seed in range(12)) for own in (rule, "mdbs"))
    assert narrow >= wide + 5


@outside_the_model
@pytest.mark.parametrize("asked", [False, True])
def test_rcd_minimises_hsic_only_if_asked(asked, monkeypatch):
    """The graph seldom changes, so this watches the optimiser."""
    gains, minimize = [], optimize.minimize

    def watched(dependence, start, **options):
        found = minimize(dependence, start, **options)
        gains.append(dependence(start) - dependence(found.x))
        return found

    monkeypatch.setattr(optimize, "minimize", watched)
    hidden, *noise = np.random.default_rng(0).exponential(size=(4, 1000)) ** 2
    tl.RCD(MLHSICR=asked).fit((hidden + noise).T)
    assert any(gain > 0 for gain in gains) == asked


@outside_the_model
@pytest.mark.parametrize("model", [tl.RESIT(), tl.BottomUpParceLiNGAM(alpha=0)], ids=repr)
@pytest.mark.parametrize("sink", range(4))
def test_a_declared_sink_ends_a_bottom_up_order(model, sink):
    data = datasets.random_graph(4, 300, degree=2, noise="uniform").data
    model = clone(model).set_params(prior_knowledge=tl.PriorKnowledge(sinks=[f"x{sink}"]))
    assert model.fit(data).causal_order_[-1] == sink


@outside_the_model
def test_compare_shows_where_methods_agree_and_differ():
    data = case("edge-direction-export")
    assert tl.compare(data, ["direct", "ica", "pc"]).to_numpy().tolist() == [
        ["a", "b", "->", "->", "--", "compatible"],
        ["b", "c", "->", "->", "--", "compatible"],
    ]
    against = tl.DirectLiNGAM(prior_knowledge=tl.PriorKnowledge(tiers=[["b"], ["a", "c"]]))
    table = tl.compare(data, {"plain": tl.DirectLiNGAM(), "told": against})
    assert table.agreement.tolist() == ["all", "conflict"]
    with pytest.raises(ValueError, match="'ges'"):
        tl.compare(data, ["fci"])
