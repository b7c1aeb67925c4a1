import numpy as np
import pygam
import pytest
import torch
from scipy.interpolate import BSpline
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer
from sklearn.tree import DecisionTreeRegressor
from torch import nn

import torchlingam as tl
from tests.data import case, edge_set, normal, standardised
from torchlingam.regressors import BatchRegressor, Network, bsplines
from torchlingam.regressors.choice import regressor_factory
from torchlingam.regressors.interface import Task

DIAMOND = {("a", "b"), ("a", "c"), ("b", "d"), ("c", "d")}


def spline_model():
    return make_pipeline(SplineTransformer(n_knots=8), LinearRegression())


network = Network(lambda inputs: nn.Sequential(nn.Linear(inputs, 32), nn.Tanh(), nn.Linear(32, 1)))


class Polynomials(BatchRegressor):
    def __init__(self, degree=5):
        self.degree = degree

    def features(self, inputs):
        return torch.cat([inputs**power for power in range(1, self.degree + 1)] + [inputs[:1] ** 0])

    def fit(self, columns, tasks):
        def fitted(task):
            design = self.features(columns[list(task.predictors)])
            weights = columns[task.target] @ torch.linalg.pinv(design)
            return lambda inputs: weights @ self.features(inputs)

        return [fitted(task) for task in tasks]


def bound(choice, *columns):
    return regressor_factory(choice, 0)(standardised(torch.stack(columns, 1))[0][0])


def test_bsplines_match_scipy_and_go_on_straight():
    x = normal(2, 300).exp()
    knots = bsplines.place_knots(x, 9)
    coefficients = normal(2, 9, seed=1)
    splines = [BSpline(k.numpy(), c.numpy(), 3) for k, c in zip(knots, coefficients, strict=True)]
    x = torch.cat([x, x.amin(1, keepdim=True) - 2, x.amax(1, keepdim=True) + 3], 1)
    inside = x.clamp(knots[:, :1], knots[:, -1:]).numpy()
    expected = sum(
        spline(at) + spline(at, 1) * (value - at)
        for spline, at, value in zip(splines, inside, x.numpy(), strict=True)
    )
    found = bsplines.combine(*bsplines.evaluate(knots, x), coefficients.view(1, -1))
    np.testing.assert_allclose(found[0], expected, atol=1e-10)


@pytest.mark.parametrize(("shape", "error"), [(lambda x: x, 0.02), (lambda x: (4 * x).sin(), 0.05)])
def test_splines_choose_their_smoothness(shape, error):
    x, unrelated, noise = normal(3, 2000)
    y = shape(x) + 0.3 * noise
    residual = bound("gam", x, unrelated, y).residuals([Task.of(2, [0, 1])])[0] * y.std()
    assert (residual - 0.3 * noise).std() < error


def test_splines_find_a_few_terms_among_many():
    x = normal(40, 500)
    noise = 0.3 * normal(500, seed=1)
    y = x[3].square() + x[17].mul(2).sin() + noise
    regressor, task = bound("gam", *x, y), Task.of(40, range(40))
    residual = regressor.residuals([task])[0]
    assert (residual.std() * y.std()).item() == pytest.approx(noise.std().item(), rel=0.1)
    assert regressor.variances([task]).item() == pytest.approx(
        residual.square().mean().item(), 1e-5
    )


@pytest.mark.parametrize("choice", ["gam", "mlp", network])
def test_a_fit_does_not_depend_on_its_batch(choice):
    columns = torch.tensor(tl.datasets.resit_sample(100).data.to_numpy()).T
    task = Task.of(2, [1])
    alone = bound(choice, *columns).residuals([task])[0]
    together = bound(choice, *columns).residuals([Task.of(3, [0, 1, 2]), task])[1]
    torch.testing.assert_close(together, alone, atol=1e-3, rtol=0)


@pytest.mark.parametrize("choice", ["mlp", network, DecisionTreeRegressor(), Polynomials()])
def test_a_flexible_regressor_cannot_learn_noise_by_heart(choice):
    residual = bound(choice, *normal(9, 60)).residuals([Task.of(8, range(8))])
    assert residual.square().mean() > 0.8


@pytest.mark.parametrize(
    "choice",
    [
        "gam",
        pygam.LinearGAM(n_splines=12),
        pygam.LinearGAM(pygam.s(0, n_splines=12)),
        spline_model(),
        Polynomials(7),
        lambda x, y: spline_model().fit(x, y).predict(x)[:, None],
    ],
)
def test_every_kind_of_regressor_finds_the_diamond(choice):
    assert edge_set(tl.RESIT(choice).fit(case("resit-total-effect")).graph_) == DIAMOND


@pytest.mark.parametrize(
    "choice", [pygam.LinearGAM(pygam.s(0, n_splines=8)), spline_model(), network]
)
def test_an_estimator_with_any_regressor_can_be_cloned_and_resampled(choice):
    model = clone(tl.RESIT(choice))
    assert model.bootstrap(tl.datasets.resit_sample().data[["x0", "x1"]], 1).n_sampling == 1


def test_a_batch_regressor_can_ask_for_residuals_in_sample():
    choice, task = Polynomials(1), Task.of(0, [1])
    choice.held_out = False
    regressor = bound(choice, *normal(2, 30))
    y, x = regressor.columns
    torch.testing.assert_close(regressor.residuals([task])[0], y - (x * y).mean() * x)
    torch.testing.assert_close(regressor.functions([task])[0](x[None], None), (x * y).mean() * x)


def test_the_users_model_is_left_unfitted():
    model = LinearRegression()
    bound(model, *normal(2, 30)).residuals([Task.of(0, [1])])
    assert not hasattr(model, "coef_")


def test_networks_are_seeded_and_leave_the_global_generator_alone():
    before = torch.get_rng_state()
    with torch.inference_mode():
        first = bound(network, *normal(2, 40)).residuals([Task.of(0, [1])])
    assert torch.equal(torch.get_rng_state(), before)
    assert torch.equal(bound(network, *normal(2, 40)).residuals([Task.of(0, [1])]), first)


def two_columns(x, y):
    return np.zeros((len(y), 2))


def gaps(x, y):
    return np.full(len(y), np.nan)


def echo(x, y):
    return y


def two_outputs(inputs):
    return nn.Linear(inputs, 2)


def diverging(inputs):
    return nn.Sequential(nn.Linear(inputs, 1), nn.Threshold(1e9, float("nan")))


class TwoArguments(nn.Linear):
    pass


class Forgetful(BatchRegressor):
    def fit(self, columns, tasks):
        return []


def test_a_factory_passed_as_a_function_is_told_where_to_go():
    with pytest.raises(TypeError) as caught:
        tl.RESIT(lambda inputs, hidden=8: nn.Linear(inputs, hidden)).fit(normal(30, 2))
    assert "Network(factory)" in caught.value.__notes__[0]


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        (two_columns, r"two_columns returned ndarray of shape \(300, 2\)"),
        (gaps, "gaps returned NaN"),
        (echo, "echo returned y itself"),
        (Network(two_outputs), "two_outputs returned shape"),
        (Network(diverging), "diverging returned NaN"),
        (Network(lambda inputs: inputs), "returned int"),
        (Network(lambda inputs: nn.AdaptiveAvgPool1d(1)), "no parameter to train"),
        (Network(TwoArguments), "number of inputs alone.*out_features"),
        (Network(optimizer=lambda parameters: None), "optimizer returned None"),
        (Network(schedule=torch.optim.lr_scheduler.ReduceLROnPlateau), "counts steps"),
        (TwoArguments, r"nn.Module class.*Network\(factory\)"),
        (two_outputs, r"called as `\(X, y\).*Network\(factory\)"),
        (Forgetful(), "one function for each task"),
        (LinearRegression, r"Pass LinearRegression\(\)"),
        (nn.Linear(1, 1), "Linear is not one of"),
        (pygam.LinearGAM(pygam.s(0) + pygam.l(1)), "terms that differ"),
        ("forest", "'gam', 'pygam', 'mlp'"),
    ],
)
def test_a_bad_regressor_is_named(choice, message):
    with pytest.raises(ValueError, match=message):
        tl.RESIT(choice).fit(tl.datasets.resit_sample().data)


def test_a_forests_residuals_are_its_out_of_bag_ones():
    x, z, noise = normal(3, 200)
    regressor = bound(RandomForestRegressor(40, random_state=0), x, z, x.square() + noise)
    *inputs, target = regressor.columns.numpy()
    peer = RandomForestRegressor(40, random_state=0, oob_score=True).fit(
        np.stack(inputs, 1), target
    )
    residual = regressor.residuals([Task.of(2, [0, 1])])[0]
    np.testing.assert_allclose(residual, target - peer.oob_prediction_, atol=1e-12)


@pytest.mark.parametrize("forest", [RandomForestRegressor(3), ExtraTreesRegressor(30)])
def test_a_forest_that_leaves_some_row_in_every_tree_is_held_out_by_folds(forest):
    regressor = bound(forest, *normal(3, 200))
    *inputs, target = regressor.columns.numpy()
    folds = PredefinedSplit(np.arange(200) % 5)
    seeded = clone(forest).set_params(random_state=0)
    expected = target - cross_val_predict(seeded, np.stack(inputs, 1), target, cv=folds)
    np.testing.assert_allclose(regressor.residuals([Task.of(2, [0, 1])])[0], expected, atol=1e-12)
