"""Rows that a join, an append or oversampling has copied."""

import numpy as np
import pandas as pd
import pytest

import torchlingam as tl

pytestmark = pytest.mark.filterwarnings("ignore::torchlingam.AssumptionWarning")

SAMPLE = tl.datasets.random_graph(8, 500, seed=3)
CAUSE, EFFECT = SAMPLE.graph.edges().iloc[0][["cause", "effect"]]
NOTE = "rows are distinct"


def copied(X, counts):
    return X.iloc[np.random.default_rng(0).permutation(np.arange(len(X)).repeat(counts))]


def width(model, X):
    low, high = model.effect(X, CAUSE, EFFECT).if_forward
    return high - low


@pytest.mark.parametrize("copies", [2, 60], ids=["small", "tall"])
def test_copies_add_no_evidence(copies):
    X = copied(SAMPLE.data, copies)
    once, model = tl.AutoLiNGAM().fit(SAMPLE.data), tl.AutoLiNGAM().fit(X)
    assert f"Only 500 of {500 * copies:,} {NOTE}" in model.explanation_
    np.testing.assert_allclose(model.adjacency_matrix_, once.adjacency_matrix_)
    assert width(model, X) == pytest.approx(width(once, SAMPLE.data), rel=0.02)
    assert len(model.residuals(X)) == len(X)


def test_uneven_copies_are_weights_and_multiply_those_given():
    counts, weights = np.random.default_rng(1).integers(1, 4, (2, 500))
    X = SAMPLE.data.assign(weight=weights)
    model = tl.AutoLiNGAM().fit(copied(X, counts), sample_weight="weight")
    expected = tl.AutoLiNGAM().fit(SAMPLE.data, sample_weight=counts * weights)
    np.testing.assert_allclose(model.adjacency_matrix_, expected.adjacency_matrix_)


def test_a_heap_among_copies_takes_no_great_weight():
    X = SAMPLE.data * (np.arange(500) >= 100)[:, None]
    once, model = (tl.AutoLiNGAM().fit(own, graph=SAMPLE.graph) for own in (X, copied(X, 2)))
    assert width(model, copied(X, 2)) == pytest.approx(width(once, X), rel=0.02)


def test_the_bootstrap_draws_a_row_with_its_copies():
    X = copied(SAMPLE.data, 3)
    drawn = tl.AutoLiNGAM().fit(X).bootstrap(X, 2).resampled_indices_
    assert drawn.shape == (2, 500)
    assert not X.duplicated().to_numpy()[drawn].any()


@pytest.mark.parametrize("kind", ["rounded", "zeros", "sites", "not screened"])
def test_rows_that_agree_by_chance_all_count(kind):
    rng = np.random.default_rng(0)
    X = tl.datasets.random_graph(3, 3000, degree=1).data
    sites = pd.DataFrame(rng.laplace(size=(50, 2))[rng.integers(50, size=3000)], columns=["a", "b"])
    tables = {
        "rounded": (3 * X / X.std()).round(),
        "zeros": X * (rng.random((3000, 1)) < 0.3),
        "sites": sites.assign(smokes=rng.random(3000) < 0.4),
        "not screened": copied(X, 2),
    }
    assert tables[kind].duplicated().mean() > 0.3
    assert NOTE not in tl.AutoLiNGAM(screen=kind != "not screened").fit(tables[kind]).explanation_


def test_the_bootstrap_numbers_rows_past_those_with_no_weight():
    X = SAMPLE.data.assign(weight=np.arange(500) % 2)
    X.iloc[11, 0] = 1e6
    drawn = tl.AutoLiNGAM().bootstrap(X, 30, sample_weight="weight").resampled_indices_
    assert set(drawn.ravel()) == set(range(1, 500, 2)) - {11}
