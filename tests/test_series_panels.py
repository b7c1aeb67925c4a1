"""LongitudinalLiNGAM, against known panels."""

import numpy as np
import pandas as pd
import pytest
import torch

import torchlingam as tl

WAVES, TRUTH = tl.datasets.random_panel(4, 1500, 4, 2)
LONG = pd.concat([wave.assign(id=wave.index, year=2001 + t) for t, wave in enumerate(WAVES)])


@pytest.fixture(scope="module")
def model():
    return tl.LongitudinalLiNGAM(2).fit(WAVES)


def test_each_wave_has_its_graph_with_the_lags_in_order(model):
    found = model.adjacency_matrices_
    assert np.isnan(found[:2]).all()
    np.testing.assert_array_equal(found[2:] != 0, TRUTH[2:] != 0)
    np.testing.assert_allclose(found[2:], TRUTH[2:], atol=0.1)
    assert tl.metrics.edges_against_order(model.causal_orders_[3], TRUTH[3, 0]) == 0
    assert model.get_error_independence_p_values()[3][np.triu_indices(4, 1)].min() > 1e-3
    assert model.diagnose(WAVES).passed


def test_the_long_form_and_tensors_give_the_same(model):
    shuffled = LONG.sample(frac=1, random_state=0)
    long = tl.LongitudinalLiNGAM(2).fit(shuffled, time="year", subject="id")
    tensor = tl.LongitudinalLiNGAM(2).fit(torch.tensor(np.array(WAVES)))
    for other in (long, tensor):
        np.testing.assert_allclose(other.adjacency_matrices_, model.adjacency_matrices_)
    assert long.summary(shuffled).effect.str.endswith(("(wave 2003)", "(wave 2004)")).all()


def test_the_kernel_measure_gives_a_true_order():
    found = tl.LongitudinalLiNGAM(2, measure="kernel").fit([wave[:500] for wave in WAVES[:3]])
    assert tl.metrics.edges_against_order(found.causal_orders_[2], TRUTH[2, 0]) == 0


def test_effects_cross_waves(model):
    before, after = (np.linalg.inv(np.eye(4) - TRUTH[wave, 0]) for wave in (2, 3))
    true = after @ TRUTH[3, 1] @ before
    outcome, cause = map(int, np.unravel_index(np.abs(true).argmax(), true.shape))
    expected = pytest.approx(true[outcome, cause], abs=0.1)
    assert model.estimate_total_effect(WAVES, 2, cause, 3, outcome) == expected
    wide, name = model.wide(WAVES), f"x{cause} (wave 2)"
    worlds = [model.structural_model_.counterfactual(wide, do={name: value}) for value in (0, 1)]
    assert (worlds[1] - worlds[0])[f"x{outcome} (wave 3)"].mean() == expected
    resamples = model.bootstrap(WAVES, 10)
    assert np.median(resamples.total_effects_[:, 12 + outcome, 8 + cause]) == expected
    assert sum(resamples.get_paths(cause, outcome, 2, 3)["effect"]) == expected
    np.testing.assert_array_equal(resamples.get_probabilities()[2:] > 0.5, TRUTH[2:] != 0)
    assert resamples.adjacency_matrices_.shape == (10, *TRUTH.shape)
    assert len(resamples.get_causal_direction_counts()) == 4


def test_prior_knowledge_can_speak_of_one_wave():
    known = np.full(TRUTH.shape, -1)
    known[3, 1] = 0
    found = tl.LongitudinalLiNGAM(2, known).fit(WAVES).adjacency_matrices_
    assert found[2, 1].any()
    assert not found[3, 1].any()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (LONG[1:], "differ in their subjects: only one of waves 2001 and 2002 has '0'"),
        (pd.concat([LONG, LONG[:1]]), "Subject 0 is repeated in wave 2001"),
        (LONG[LONG.year == 2001], "Too few waves"),
    ],
    ids=["absent", "repeated", "one wave"],
)
def test_a_bad_long_form_gets_an_error(data, message):
    with pytest.raises(tl.DataError, match=message):
        tl.LongitudinalLiNGAM().fit(data, time="year", subject="id")


def test_arrays_must_have_the_same_rows_and_gaps_cost_their_subjects():
    with pytest.raises(tl.DataError, match="differ in their subjects"):
        tl.LongitudinalLiNGAM().fit([WAVES[0].to_numpy(), WAVES[1].to_numpy()[1:]])
    with pytest.warns(tl.AssumptionWarning, match="Left out 1 of 1,500 subjects"):
        tl.LongitudinalLiNGAM().fit([WAVES[0], WAVES[1].mask(WAVES[1] == WAVES[1].iloc[3, 0])])
