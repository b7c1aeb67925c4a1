"""Columns that describe a row's site, and so have one value for each."""

import numpy as np
import pandas as pd
import pytest

import torchlingam as tl

pytestmark = pytest.mark.filterwarnings("ignore::torchlingam.AssumptionWarning")


def joined_table(seed, sites=40, rows=2000):
    """Wages move rents and incomes. Rain moves nothing, and each site has its own luck."""
    rng = np.random.default_rng(seed)
    wage, rent, rain, luck = rng.uniform(-2, 2, (4, sites))
    wage[0], rent[1] = wage[1], rent[2] + 2 * (wage[2] - wage[1])  # as rounding would
    site = rng.integers(sites, size=rows)
    X = pd.DataFrame({"wage": wage, "rent": wage + rent / 2, "rain": rain}).iloc[site]
    return X.assign(income=X.wage + luck[site] / 2 + rng.laplace(size=rows)), site


@pytest.mark.parametrize("seed", range(4))
def test_a_curve_through_the_sites_is_no_edge(seed):
    X = joined_table(seed)[0]
    model = tl.AutoLiNGAM().fit(X.mask(np.arange(X.size).reshape(X.shape) % 101 < seed % 2))
    edges = model.graph_.edges()
    assert {*edges.cause[edges.effect != "income"], *edges.effect} == {"wage", "rent", "income"}
    assert "income" not in set(edges.cause)
    assert edges.forward.max() < 1
    assert " sites or subjects" in model.explanation_


@pytest.mark.parametrize("rows", [2000, 40_000])
def test_an_effect_is_as_unsure_as_one_among_the_sites_means(rows):
    X, site = joined_table(0, rows=rows)
    model = tl.AutoLiNGAM(mechanisms="linear").fit(X, graph=[("wage", "income")])
    means = X.groupby(site).mean()
    error = np.polyfit(means.wage, means.income, 1, cov=True)[1][0, 0] ** 0.5
    found = model.effect(X, "wage", "income")
    assert found.upper - found.lower == pytest.approx(4 * error, rel=0.3)
    assert model.summary(X).std_error[0] == pytest.approx(error, rel=0.3)


def test_sorted_rows_give_the_same_sites():
    X, site = joined_table(0, sites=20, rows=8000)
    assert " sites or subjects" in tl.AutoLiNGAM().fit(X.iloc[site.argsort()]).explanation_


def test_a_shared_heap_or_a_formula_makes_no_sites():
    X = tl.datasets.random_graph(4, 2000).data
    heaped = X * (np.random.default_rng(0).random((2000, 1)) < 0.2)
    rounded = (5 * X / X.std()).round()
    for own in (heaped, rounded.assign(square=rounded.x0**2)):
        assert "sites" not in tl.AutoLiNGAM().fit(own).explanation_


def test_knowledge_may_have_rows_choose_their_site():
    known = tl.PriorKnowledge(required_edges=[("income", "wage")])
    edges = tl.AutoLiNGAM(prior_knowledge=known).fit(joined_table(0)[0]).graph_.edges()
    assert edges.query("cause == 'income' and effect == 'wage'").forward.tolist() == [1]


def test_what_the_groups_absorb_is_not_called_unrelated():
    X, site = joined_table(0)
    model = tl.AutoLiNGAM().fit(X, groups=site)
    assert "No edge of 'wage', 'rent' and 'rain' can show" in model.explanation_
    assert np.asarray(model.edge_probabilities_)[3, 0] > 0.05
