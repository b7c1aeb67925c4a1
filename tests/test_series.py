"""VARLiNGAM and VARMALiNGAM, against known systems and plain least squares."""

import io
import pickle
from functools import partial

import matplotlib
import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib import pyplot

import torchlingam as tl
from torchlingam.datasets import random_series

MADE = random_series(5, 1500, 2, seed=1)
DATA, TRUTH = MADE.data, MADE.graph.adjacency_matrices
STEP = np.arange(len(DATA))[:, None]
RNG = partial(np.random.default_rng, 0)


@pytest.fixture(scope="module")
def model():
    return tl.VARLiNGAM(2).fit(DATA)


@pytest.fixture(scope="module")
def resamples(model):
    return model.bootstrap(DATA, 60)


def simulated(matrices, errors, held=None):
    """Each equation in turn, until the step has settled. `held` is NaN where a value is free."""
    values = np.zeros((len(errors) + len(matrices), errors.shape[1]))
    for step, error in enumerate(errors, len(matrices)):
        for _ in error:
            values[step] = error + sum(m @ values[step - k] for k, m in enumerate(matrices))
            if held is not None:
                own = held[step - len(matrices)]
                values[step] = np.where(np.isnan(own), values[step], own)
    return values[len(matrices) :]


def test_weights_are_least_squares_on_the_true_parents(model):
    assert tl.metrics.f1(model.graph_, TRUTH) == 1
    windows = np.hstack([DATA[2:], DATA[1:-1], DATA[:-2]])
    for effect, row in enumerate(np.hstack(list(model.adjacency_matrices_))):
        design = np.column_stack([windows[:, row != 0], STEP[2:], STEP[2:] * 0 + 1])
        fitted = np.linalg.lstsq(design, windows[:, effect], rcond=None)[0]
        np.testing.assert_allclose(row[row != 0], fitted[:-2], rtol=1e-8)


def dated(index):
    """With a fifth of the days missing from the index."""
    return DATA.set_axis(index)[RNG().random(len(DATA)) > 0.2]


AS_THEY_COME = {
    "trend": DATA + STEP * [0.01, -0.02, 0.03, 0.01, -0.01],
    "cycle": DATA + 3 * np.sin(STEP / 2.7 + np.arange(5)),
    "units": DATA * np.logspace(-7, 7, 5) + 1e3,
    "gaps": DATA.mask(RNG().random(DATA.shape) < 0.04),
    "days": dated(pd.date_range("2000", periods=len(DATA), tz="Europe/Paris")),
    "working days": DATA.set_axis(pd.bdate_range("2000", periods=len(DATA))),
    "months": dated(pd.date_range("1900", periods=len(DATA), freq="ME")),
    "dropped rows": dated(DATA.index),
    "list": [DATA[:500] + 9, DATA[500:1000].iloc[:, ::-1], DATA[1000:] - 9],
}


@pytest.mark.parametrize("case", AS_THEY_COME)
def test_takes_series_as_they_come(case):
    found = tl.VARLiNGAM(3).fit(AS_THEY_COME[case])
    assert tl.metrics.structural_hamming_distance(found.graph_, TRUTH) == 0
    assert found.periods_ == pytest.approx([2 * np.pi * 2.7] * (case == "cycle"), rel=1e-3)
    assert ("cycle of 16.9" in found.explanation_) == (case == "cycle")
    assert ("a tenth of the variance" in found.explanation_) == (case == "trend")


@pytest.mark.parametrize("options", [{"noise": "gaussian"}, {"unit_roots": 3}], ids=str)
def test_gaussian_noise_and_unit_roots(options):
    made = [random_series(seed=seed, **options) for seed in range(4)]
    assert np.mean([tl.metrics.f1(tl.VARLiNGAM().fit(m.data).graph_, m.graph) for m in made]) > 0.96


def test_a_stated_period_removes_a_pattern_of_any_shape(model):
    found = tl.VARLiNGAM(2, period=7).fit(DATA + 5 * RNG().normal(size=(7, 5))[STEP[:, 0] % 7])
    np.testing.assert_allclose(found.adjacency_matrices_, model.adjacency_matrices_, atol=0.01)


def test_subjects_in_long_form_are_a_list_of_series():
    long = DATA.assign(who=STEP // 500, day=STEP % 500).sort_values("day", kind="stable")
    found = tl.VARLiNGAM(2).fit(long, time="day", subject="who")
    listed = tl.VARLiNGAM(2).fit(DATA.to_numpy().reshape(3, 500, 5))
    np.testing.assert_allclose(found.adjacency_matrices_, listed.adjacency_matrices_)


@pytest.mark.parametrize("case", ["units", "gaps"])
def test_the_largest_lag_allowed_changes_nothing(case):
    short, long = (tl.VARLiNGAM(lags).fit(AS_THEY_COME[case]) for lags in (2, 8))
    np.testing.assert_array_equal(short.adjacency_matrices_, long.adjacency_matrices_)
    assert tl.VARLiNGAM(4, criterion=None).fit(DATA).adjacency_matrices_.shape == (5, 5, 5)


def test_tensors_pickles_refits_and_column_order(model):
    other = pickle.loads(pickle.dumps(model)).fit(random_series(3, 200).data)
    found = other.fit(torch.tensor(DATA.to_numpy()[:, ::-1].copy())).adjacency_matrices_
    np.testing.assert_allclose(found.flip(1, 2), model.adjacency_matrices_)
    assert isinstance(other.impulse_response(2), torch.Tensor)


def test_unpruned_weights_are_those_of_the_plain_autoregression():
    found = tl.VARLiNGAM(2, prune=False).fit(DATA + 50)
    design = np.column_stack([DATA[1:-1], DATA[:-2], STEP[2:], STEP[2:] * 0 + 1])
    plain = np.linalg.lstsq(design, DATA[2:], rcond=None)[0]
    now, *past = found.adjacency_matrices_
    np.testing.assert_allclose(np.linalg.solve(np.eye(5) - now, np.hstack(past)), plain[:10].T)
    np.testing.assert_allclose(found.residuals_, DATA[2:] - design @ plain, atol=1e-8)


def test_a_known_autoregression_or_another_model_can_give_the_order():
    known = np.linalg.solve(np.eye(5) - TRUTH[0], TRUTH[1:])
    now, *past = tl.VARLiNGAM(prune=False, ar_coefs=known).fit(DATA).adjacency_matrices_
    np.testing.assert_allclose(np.linalg.solve(np.eye(5) - now, past), known, atol=1e-9)
    np.testing.assert_allclose(now, TRUTH[0], atol=0.1)
    for options in ({"ar_coefs": known}, {"lingam_model": tl.DirectLiNGAM()}):
        assert tl.metrics.f1(tl.VARLiNGAM(2, **options).fit(DATA).graph_, TRUTH) == 1


@pytest.mark.parametrize("prune", [True, False])
def test_prior_knowledge_holds_at_every_lag(prune):
    effect, cause = np.argwhere(TRUTH[0])[0].tolist()
    known = tl.PriorKnowledge(exogenous=[effect])
    found = tl.VARLiNGAM(2, prune=prune, prior_knowledge=known).fit(DATA).adjacency_matrices_
    assert np.flatnonzero(found[:, effect].any(0)).tolist() == [effect]
    stack = np.full((3, 5, 5), -1)
    stack[0, effect, cause], stack[2, 0, 0] = 0, 1
    found = tl.VARLiNGAM(2, prune=prune, prior_knowledge=stack).fit(DATA).adjacency_matrices_
    assert found[0, effect, cause] == 0
    assert found[2, 0, 0] != 0


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (DATA[:13], {}, "Too few rows for 2 lags"),
        (DATA.mask((STEP % 3 == 0).repeat(5, 1)), {}, "with their gaps"),
        (DATA.assign(t=STEP // 2), {"time": "t"}, "time 0 is repeated"),
        (DATA.assign(t=-STEP), {"time": "t"}, "not in order"),
        (DATA.assign(t=RNG().exponential(size=1500).cumsum()), {"time": "t"}, "unevenly spaced"),
        (DATA, {"time": "t"}, "lacks 't'"),
        (DATA.assign(t=STEP), {}, "Nothing is left of 't'"),
        (DATA.assign(k=1.0), {}, "'k' is constant"),
        (DATA.assign(y=DATA.x0.shift()), {}, "follows exactly from"),
        (DATA.assign(y=DATA.x0.cumsum()), {}, "follows exactly from"),
        (DATA.assign(y=np.where(STEP == 7, np.inf, 1)), {}, "column 'y', row 7"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_an_error_that_names_the_cause(data, options, message):
    with pytest.raises(tl.DataError, match=message):
        tl.VARLiNGAM(2).fit(data, **options)


@pytest.mark.parametrize("seed", range(4))
def test_a_running_total_is_named_with_what_it_sums(seed):
    X = tl.datasets.random_series(5, 1500, lags=2, seed=seed).data
    with pytest.raises(tl.DataError, match=r"'y' follows exactly from 'y \(t-1\)' and 'x0'"):
        tl.VARLiNGAM(2).fit(X.assign(y=X.x0.cumsum()))


def test_responses_and_effects_are_those_of_a_simulated_shock(model):
    for cause in range(5):
        errors = np.zeros((7, 5))
        errors[0, cause] = 1
        found = model.impulse_response(6)[:, :, cause]
        np.testing.assert_allclose(found, simulated(TRUTH, errors), atol=0.12)
        assert model.estimate_total_effect(DATA, cause, 0, 3) == pytest.approx(
            found[3, 0], abs=0.03
        )


def test_an_effects_interval_is_as_wide_as_the_resamples_band(model, resamples):
    lower, upper = resamples.impulse_response(2)
    outcome, cause = np.unravel_index(np.abs(model.impulse_response(2)[2]).argmax(), (5, 5))
    found = model.effect(DATA, cause, outcome, 2)
    assert found.upper - found.lower == pytest.approx((upper - lower)[2, outcome, cause], rel=0.35)
    assert lower[2, outcome, cause] < found.estimate < upper[2, outcome, cause]
    assert (model.summary(DATA).p_value < 1e-4).all()


def test_what_if_replays_the_same_errors():
    errors, held = RNG().laplace(size=(1500, 5)), np.full((1500, 5), np.nan)
    held[1400:1420, 0] = 4
    data = pd.DataFrame(simulated(TRUTH, errors), pd.date_range("2000", periods=1500))
    found = tl.VARLiNGAM(2).fit(data).counterfactual(data, {0: pd.Series(4, data.index[1400:1420])})
    assert found[:1400].equals(data[:1400])
    expected = simulated(TRUTH, errors, held)
    assert np.abs(found - expected).max(axis=None) < 0.15 * np.abs(data - expected).max(axis=None)


def test_the_bootstrap_lays_lags_side_by_side(model, resamples):
    true = np.hstack(list(TRUTH)) != 0
    shares = resamples.get_probabilities()
    assert shares[true].min() > 0.8
    assert shares[~true].max() < 0.2
    assert tl.metrics.f1(resamples.consensus(), TRUTH) == 1
    totals = np.median(resamples.total_effects_, 0)[:, 10:]
    np.testing.assert_allclose(totals, model.impulse_response(2)[2], atol=0.08)
    assert [10, 5, 0] in resamples.get_paths(0, 0, from_lag=2)["path"]
    again = model.bootstrap(DATA, 3).adjacency_matrices_
    np.testing.assert_array_equal(again, resamples.adjacency_matrices_[:3])


def test_lags_survive_every_export(model, resamples, tmp_path):
    edges = model.graph_.edges()
    model.graph_.save(tmp_path / "graph.json")
    assert tl.CausalGraph.load(tmp_path / "graph.json").edges().equals(edges)
    arcs = set(zip(edges.cause, edges.effect, edges.lag, strict=True))
    assert set(model.graph_.to_networkx().edges) == arcs
    assert "x0 (t-1)" in model.graph_.to_dot()
    matplotlib.use("agg")
    for figure in (
        model.graph_.plot(TRUTH),
        resamples.plot(),
        model.plot_impulse_response(4, resamples),
    ):
        figure.savefig(io.BytesIO(), dpi=20)
    pyplot.close("all")


def test_diagnose_finds_unit_roots_and_an_unused_past(model):
    assert model.diagnose(DATA).passed
    assert not model.diagnose(DATA).stationarity.unit_root.any()
    assert model.get_error_independence_p_values()[np.triu_indices(5, 1)].min() > 1e-3
    walks = pd.DataFrame(RNG().laplace(size=(800, 3))).assign(walk=lambda d: d.pop(2).cumsum())
    checks = tl.VARLiNGAM().fit(walks).diagnose(walks)
    assert checks.stationarity.unit_root.tolist() == [False, False, True]
    assert checks.largest_root == pytest.approx(1, abs=0.03)
    moving = random_series(3, moving_average=0.7).data
    assert "still follow their past" in tl.VARLiNGAM().fit(moving).diagnose(moving).verdict


def test_varma_finds_the_moving_average():
    made = random_series(4, 8000, moving_average=0.5)
    truth = made.graph.adjacency_matrices
    mixing = np.linalg.inv(np.eye(4) - truth[0])
    known = {"ar_coefs": [mixing @ truth[1]], "ma_coefs": [0.5 * np.eye(4)]}
    for options in ({}, known, {"order": (3, 1)}):
        model = tl.VARMALiNGAM(**options).fit(made.data)
        np.testing.assert_allclose(model.adjacency_matrices_[0], truth, atol=0.08)
        np.testing.assert_allclose(model.adjacency_matrices_[1][0], 0.5 * np.eye(4), atol=0.08)
    first = mixing @ (truth[1] @ mixing + 0.5 * np.eye(4))
    np.testing.assert_allclose(model.impulse_response(1)[1], first, atol=0.08)
    assert not model.diagnose(made.data).autocorrelation.autocorrelated.any()
    assert model.bootstrap(made.data, 2).adjacency_matrices_.shape == (2, 4, 12)
    set_once = (mixing @ truth[1] @ mixing)[0, 0]
    assert model.estimate_total_effect(made.data, None, 0, 0, 1) == pytest.approx(
        set_once, abs=0.08
    )
