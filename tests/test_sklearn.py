"""scikit-learn's own checks, on every estimator."""

import pytest
from sklearn.utils import estimator_checks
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


class GroupDirectWithoutGroups(tl.GroupDirectLiNGAM):
    def fit(self, X, y=None):
        return super().fit(X)


class Twins:
    """The checks pass one table, where these classes take a list of them."""

    def fit(self, X, y=None):
        return super().fit([X, X])


class DirectOnTwins(Twins, tl.MultiGroupDirectLiNGAM): ...


class RCDOnTwins(Twins, tl.MultiGroupRCD): ...


class RESITOnTwins(Twins, tl.MultiGroupRESIT): ...


class CAMUVOnTwins(Twins, tl.MultiGroupCAMUV): ...


ONE_TABLE = [*METHODS.values(), tl.mLiNGAM, LiMWithoutTypes, tl.VARLiNGAM, tl.VARMALiNGAM]
ONE_TABLE += [tl.GroupLiNGAM, GroupDirectWithoutGroups, tl.ABICLiNGAM]
ESTIMATORS = [own() for own in (*ONE_TABLE, *Twins.__subclasses__())]

TOO_SHORT = "The check's table has too few rows for the lags, and the error says so."
TOO_SHORT_FOR = {
    tl.VARLiNGAM: ["check_fit2d_1sample", "check_fit2d_1feature"],
    tl.VARMALiNGAM: [
        *("check_fit2d_1sample", "check_fit2d_1feature", "check_n_features_in_after_fitting"),
        *("check_estimators_dtypes", "check_dtype_object", "check_estimators_pickle"),
    ],
}


def inapplicable(estimator):
    return dict.fromkeys(TOO_SHORT_FOR.get(type(estimator), []), TOO_SHORT)


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=inapplicable)
def test_keeps_scikit_learns_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_do_not_raise_errors_in_init_or_set_params,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_set_params,
    ],
)
def test_a_panels_estimator_keeps_those_that_need_no_fit(check):
    """No table of the other checks has waves."""
    check("LongitudinalLiNGAM", tl.LongitudinalLiNGAM())
