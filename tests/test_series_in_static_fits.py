"""Static estimators on rows that are not independent, and on some that only look so."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import torchlingam as tl
from tests.data import outside_the_model

RNG = np.random.default_rng(0)
NOISE, LEVELS, STEP = RNG.laplace(size=(600, 5)), 2 * RNG.laplace(size=(60, 5)), np.arange(600)
UNRELATED = {
    "drift": lfilter([1], [1, -0.9], NOISE, axis=0),
    "walks": NOISE.cumsum(0),
    "trends": NOISE + np.outer(STEP, [3, -2, 1, 2, -3]) / 200,
    "cycles": NOISE + 3 * np.sin(STEP[:, None] * np.pi / 2 + np.arange(5)),
    "subjects in runs": NOISE + LEVELS.repeat(10, 0),
    "subjects in waves": NOISE + np.tile(LEVELS, (10, 1)),
    "with their id": np.column_stack([NOISE + LEVELS.repeat(10, 0), STEP // 10]),
}


def warned(model, data):
    with pytest.warns(tl.AssumptionWarning, match="not independent.*VARLiNGAM.*LongitudinalLiNGAM"):
        return model.fit(data).graph_.edges()


@outside_the_model
@pytest.mark.parametrize("estimator", [tl.AutoLiNGAM, tl.DirectLiNGAM, tl.PC, tl.GES])
@pytest.mark.parametrize("case", UNRELATED)
def test_no_false_edge_is_directed(case, estimator):
    assert "directed" not in set(warned(estimator(), UNRELATED[case]).kind)


def test_a_true_edge_between_drifting_series_stays():
    data = UNRELATED["walks"].copy()
    data[:, 1] += 0.8 * data[:, 0]
    edges = warned(tl.AutoLiNGAM(mechanisms="linear"), data)
    assert [{*ends} for ends in zip(edges.cause, edges.effect, strict=True)] == [{"x0", "x1"}]


def test_an_effect_that_takes_a_step_gets_no_arrow():
    noise = RNG.exponential(size=(2, 3000))
    first = lfilter([1], [1, -0.6], noise[0])
    data = pd.DataFrame({"a": first, "b": np.roll(first, 1) + noise[1]})
    assert warned(tl.AutoLiNGAM(mechanisms="linear"), data).kind.tolist() == ["undecided"]


@pytest.mark.parametrize("chunked", [False, True])
def test_a_tall_table_is_checked_on_its_own_rows(chunked):
    data = lfilter([1], [1, -0.5], RNG.laplace(size=(150_000, 3)), axis=0)
    warned(tl.AutoLiNGAM(), tl.Chunked(np.split(data, 10)) if chunked else data)


@outside_the_model
def test_the_bootstrap_warns_once_and_keeps_the_doubt():
    with pytest.warns(tl.AssumptionWarning, match="not independent") as caught:
        resamples = tl.AutoLiNGAM(mechanisms="linear").bootstrap(UNRELATED["trends"], 5)
    assert sum("not independent" in str(warning.message) for warning in caught) == 1
    assert set(resamples.edges().query("probability == 1").kind) == {"undecided"}


@outside_the_model
@pytest.mark.parametrize("by", [["x0"], ["x3"], ["site"], ["site", "x1"]], ids=str)
@pytest.mark.parametrize("rows", [100, 3000])
def test_sorting_independent_rows_sets_nothing_off(rows, by):
    data = tl.datasets.random_additive(5, rows).data
    site = np.random.default_rng(1).integers(6, size=rows)
    data = (data + LEVELS[site]).assign(site=np.array(list("qbzamc"))[site])
    model = tl.AutoLiNGAM(mechanisms="linear").fit(data.sort_values(by, ascending=False))
    assert "not independent" not in model.explanation_


@outside_the_model
@pytest.mark.parametrize("layout", ["replicates", "runs", "lost plots", "unreplicated"])
def test_a_design_in_standard_order_is_no_series(layout):
    rng, levels = np.random.default_rng(2), 5 if layout == "unreplicated" else 3
    design = np.indices([levels] * 4).reshape(4, -1).T
    design = design.repeat(5, 0) if layout == "runs" else np.tile(design, (1 + 4 * (levels < 5), 1))
    X = pd.DataFrame(design, columns=list("ABCD"))
    X["y"] = 0.7 * design.sum(1) + 0.3 * X.A * X.B + rng.uniform(-2, 2, len(X))
    X["z"] = 0.7 * X.y + rng.uniform(-2, 2, len(X))
    X = X[rng.random(len(X)) > 0.03 * (layout == "lost plots")]
    model = tl.AutoLiNGAM().fit(X)
    assert "not independent" not in model.explanation_
    assert len(model.graph_.edges()) == 5


@outside_the_model
def test_sorting_by_a_column_with_gaps_ties_and_steps_sets_nothing_off():
    rng = np.random.default_rng(3)
    visits = rng.poisson(rng.lognormal(0, 1, 2000))
    X = pd.DataFrame({"visits": visits, "any": visits > 0, "fee": np.sin(visits) + NOISE[0, 0]})
    X[["fee", "tax"]] = X[["fee", "fee"]].to_numpy() + rng.normal(0, 0.2, (2000, 2))
    X["visits"] = X.visits.mask(rng.random(2000) < 0.1)
    model = tl.AutoLiNGAM(mechanisms="linear").fit(X.sort_values(["visits", "fee"]))
    assert "not independent" not in model.explanation_


@outside_the_model
def test_a_calendar_hides_no_drift():
    warned(tl.AutoLiNGAM(), np.c_[UNRELATED["drift"], STEP % 24, STEP // 24 % 7, STEP // 24])


@pytest.mark.filterwarnings("ignore::torchlingam.AssumptionWarning")
def test_the_summary_allows_for_rows_that_follow_their_neighbours():
    """For two series of one persistence, Bartlett's formula gives a slope's error."""
    rows, persistence, errors = 4000, 0.8, []
    for seed in range(5):
        shocks = np.random.default_rng(seed).laplace(size=(2, rows))
        cause, noise = lfilter([1], [1, -persistence], shocks)
        X = pd.DataFrame({"a": cause, "b": cause + noise})
        errors.append(tl.AutoLiNGAM().fit(X, graph=[("a", "b")]).summary(X).std_error[0])
    expected = ((1 + persistence**2) / (1 - persistence**2) / rows) ** 0.5
    assert np.mean(errors) == pytest.approx(expected, rel=0.2)
