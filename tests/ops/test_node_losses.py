import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from tests import formulas
from tests.data import standardised
from torchlingam.likelihoods.kinds import recognised
from torchlingam.likelihoods.losses import node_losses, reference
from torchlingam.likelihoods.sample import Sample
from torchlingam.ops.flexible_loss import kernel_entropy
from torchlingam.ops.group_slopes import group_slopes
from torchlingam.ops.node_losses import Jobs, on_cpu
from torchlingam.regression.curves import marginals
from torchlingam.search.families import feature_family

ROWS = 1203


def family(bandwidth, grouped):
    """Variables 0 to 2 are continuous, 3 has three levels, and 4 has two."""
    rng = np.random.default_rng(0)
    a, b, noise = rng.laplace(size=(3, ROWS))
    c = a * b / 2 + np.sin(a) + noise * np.exp(np.tanh(b))
    c = c + grouped * b * (np.arange(ROWS) % 3)
    level = (np.c_[0 * a, a, -b] + rng.gumbel(size=(ROWS, 3))).argmax(1)
    columns = standardised(np.c_[a, b, c, level, a + rng.logistic(size=ROWS) > 0])[0][0]
    groups = torch.arange(ROWS) % 3 if grouped else None
    sample = Sample(
        columns, ROWS, {3: True, 4: False}, groups, {2: (1,), 3: (0,)} if grouped else {}
    )
    known = dict(enumerate(marginals(columns, sample.nominal)))
    warps = {v: marginal.knots for v, marginal in known.items()} if bandwidth else None
    return feature_family(sample, known, warps, bandwidth)


def jobs(data):
    first = data.layout().first
    parents = np.array(
        [[-1, -1, -1], [0, -1, -1], [0, 1, 3], [0, 1, 4], [0, 1, -1], [0, 1, -1], [0, 2, -1]]
    )
    terms = np.where(parents >= 0, first[parents], -1)
    weights = np.random.default_rng(1).normal(size=terms.shape) / 10 * (terms >= 0)
    return Jobs(
        np.array([2, 2, 2, 2, 3, 3, 4]), np.array([1, 1, 1, 1, 2, 1, 1]), terms, weights, parents
    )


def losses(given):
    return node_losses(given.data, given.likelihoods)(jobs(given.data))


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("bandwidth", [0, 0.7])
def test_the_kernel_matches_the_reference(instruction_set, bandwidth, grouped):
    given = family(bandwidth, grouped)
    expected = reference(given.data, given.likelihoods, jobs(given.data))
    torch.testing.assert_close(losses(given), expected, atol=3e-6, rtol=0)


@pytest.mark.parametrize("record", [np.round, lambda fine: fine.clip(0, 2)])
def test_the_kernel_matches_the_reference_on_intervals(instruction_set, record):
    a, b, noise = np.random.default_rng(0).laplace(size=(3, ROWS))
    columns = standardised(np.c_[a, b, record(a + noise)])[0][0]
    known, heaps = dict(enumerate(marginals(columns))), recognised(columns, (), 1)
    warps = {v: marginal.knots for v, marginal in known.items()}
    given = feature_family(Sample(columns, ROWS), known, warps, 0.7, special=heaps)
    parents = np.array([[-1, -1], [0, -1], [0, 1]])
    terms = np.where(parents >= 0, given.data.layout().first[parents], -1)
    some = Jobs(np.full(3, 2), np.ones(3, int), terms, 0.4 * (terms >= 0), parents)
    assert list(heaps) == [2]
    found = node_losses(given.data, given.likelihoods)(some)
    expected = reference(given.data, given.likelihoods, some)
    torch.testing.assert_close(found, expected, atol=3e-5, rtol=0)


@pytest.mark.parametrize("noise", [1, 0.05, 1e-3, 1e-6])
def test_a_line_keeps_its_digits_however_tight_its_fit(instruction_set, noise):
    """Loose fits are summed in float32."""
    a, b, own = np.random.default_rng(0).laplace(size=(3, ROWS))
    columns = torch.tensor(np.array([a, b, a - 0.7 * b + noise * own]))
    data = feature_family(Sample(columns, ROWS), {}).data
    terms = np.array([[0, 1]])
    job = Jobs(np.array([2]), np.array([1]), terms, np.array([[1, -0.7]]), terms)
    expected = formulas.entropy(stats.zscore(own))
    assert float(on_cpu(data, job)[0]) == pytest.approx(expected, abs=1e-6)


def tight_curve(noise, floor=-np.inf, bandwidth=0.7):
    a, own = np.random.default_rng(0).laplace(size=(2, 20_001))
    values = np.c_[a, (a + noise * own * np.exp(np.tanh(a))).clip(min=floor)]
    columns = standardised(values)[0][0]
    known, heaps = dict(enumerate(marginals(columns))), recognised(columns, (), 1)
    warps = {v: marginal.knots for v, marginal in known.items()}
    given = feature_family(Sample(columns, len(a)), known, warps, bandwidth, special=heaps)
    lines = given.data.features[given.data.layout().first]
    slope = np.polyfit(*lines[:, a > floor].numpy(), 1)[:1, None]
    assert bool(heaps) == (floor == 0)
    return given, Jobs(np.array([1]), np.array([1]), np.array([[0]]), slope, np.array([[0]]))


@pytest.mark.parametrize("noise", [1, 0.05, 1e-3, 1e-6])
@pytest.mark.parametrize("floor", [-np.inf, 0])
def test_a_curve_keeps_its_digits_however_tight_its_fit(instruction_set, noise, floor):
    """Above a floor, a value's interval has next to no width."""
    given, job = tight_curve(noise, floor)
    found = node_losses(given.data, given.likelihoods)(job)
    expected = reference(given.data, given.likelihoods, job)
    torch.testing.assert_close(found, expected, atol=3e-6, rtol=0)


def test_a_line_has_the_approximate_entropy():
    data = (given := family(0, False)).data
    residual = (data.features[2] - jobs(data).weights[1, 0] * data.features[0]).numpy()
    expected = formulas.entropy(stats.zscore(residual))
    assert float(losses(given)[1]) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("job", "child", "parents"), [(4, 3, [0, 1]), (6, 4, [0, 2])])
def test_levels_have_the_likelihood_of_a_logistic_regression(job, child, parents):
    data = (given := family(0, False)).data
    X, y = data.features[parents].T, data.features[data.layout().target[child]]
    expected = log_loss(y, LogisticRegression(C=1e6, tol=1e-9).fit(X, y).predict_proba(X))
    assert float(losses(given)[job]) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("distinct", [40, 3000])
def test_many_levels_have_it_too_with_few_or_many_distinct_rows(instruction_set, distinct):
    """Few are summed in float64, and many in float32. One predictor repeats another."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(distinct, 4))[np.arange(3000) % distinct]
    y = (X @ rng.normal(size=(4, 7)) + rng.gumbel(size=(3000, 7))).argmax(1)
    columns = standardised(np.c_[X, y])[0][0]
    sample = Sample(columns, 3000, {4: True})
    given = feature_family(sample, dict(enumerate(marginals(columns, [4]))))
    terms = np.array([[0, 1, 1, 2, 3]])
    job = Jobs(np.array([4]), np.array([6]), terms, 0.0 * terms, terms)
    expected = log_loss(y, LogisticRegression(C=1e6, tol=1e-9).fit(X, y).predict_proba(X))
    assert float(on_cpu(given.data, job)[0]) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    "law", [stats.norm(3, 2), stats.laplace(), stats.t(3), stats.gamma(4), stats.uniform()]
)
def test_the_kernel_entropy_is_close_to_the_true_one(law):
    values = torch.from_numpy(law.rvs((1, 20_000), random_state=0))
    assert float(kernel_entropy(values, 0.7)) == pytest.approx(law.entropy(), abs=0.025)


def test_a_spread_and_a_product_lower_the_loss():
    found = losses(family(0.7, False))
    assert found[3] < found[1] - 0.1


def test_group_slopes_are_those_of_least_squares_in_each_group():
    rng, group = np.random.default_rng(0), np.arange(ROWS) % 3
    lines = rng.normal(size=(2, ROWS))
    residuals = (group - 1) * lines[1] + rng.normal(size=ROWS)
    given = (torch.from_numpy(part) for part in (residuals[None], lines[None], group))
    found = group_slopes(*given, 3, np.log(ROWS) / 2 / ROWS)
    expected = [
        np.linalg.lstsq(lines[1:, group == g].T, residuals[group == g])[0] for g in range(3)
    ]
    assert found.varied.tolist() == [[False, True]]
    np.testing.assert_allclose(found.changes[0, :, 1:], expected, atol=0.005)


def test_the_thread_count_changes_nothing(set_threads):
    found = []
    for threads in (1, 3):
        set_threads(threads)
        found.append(losses(family(0.7, True)))
    assert torch.equal(*found)


def test_a_job_outside_the_features_is_refused():
    some = jobs(data := family(0, False).data)
    with pytest.raises(ValueError, match="outside"):
        on_cpu(data, some._replace(terms=some.terms + 1000))
