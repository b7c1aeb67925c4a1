"""scikit-learn's own checks, on every estimator that takes one table."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import torchlingam as tl
from tests.data import outside_the_model
from torchlingam.estimators.methods import METHODS

pytestmark = [
    outside_the_model,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]


class LiMWithoutTypes(tl.LiM):
    """The checks pass a `y` where lingam's signature has `dis_con`, so none can run on LiM."""

    def fit(self, X, y=None):
        return super().fit(X)


ESTIMATORS = [own() for own in (*METHODS.values(), tl.mLiNGAM, LiMWithoutTypes)]


@parametrize_with_checks(ESTIMATORS)
def test_keeps_scikit_learns_conventions(estimator, check):
    check(estimator)
