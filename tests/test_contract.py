"""What every estimator promises, tested once for all of them."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.base import clone

import torchlingam as tl
from tests.data import case, outside_the_model
from torchlingam.estimators.methods import METHODS

pytestmark = outside_the_model
every = pytest.mark.parametrize("estimator", METHODS.values(), ids=METHODS)

DATA = tl.datasets.random_graph(5, 300, degree=2, noise="uniform").data.set_axis(
    list("vwxyz"), axis=1
)


@every
def test_takes_frames_arrays_and_tensors_and_leaves_them_alone(estimator):
    array = DATA.to_numpy().copy()
    named, plain = estimator().fit(DATA), estimator().fit(array)
    with torch.autocast("cpu"), torch.inference_mode():
        tensor = estimator().fit(torch.from_numpy(array))
    assert list(named.feature_names_in_) == named.graph_.names == list("vwxyz")
    assert plain.graph_.names == ["x0", "x1", "x2", "x3", "x4"]
    assert named.graph_.kinds().any()
    assert isinstance(tensor.adjacency_matrix_, torch.Tensor)
    np.testing.assert_allclose(plain.adjacency_matrix_, named.adjacency_matrix_)
    np.testing.assert_allclose(tensor.adjacency_matrix_, named.adjacency_matrix_)
    np.testing.assert_array_equal(array, DATA)


@every
def test_clones_pickles_and_resamples(estimator):
    model = estimator(progress=False).fit(DATA)
    assert clone(model).get_params() == model.get_params()
    assert not hasattr(clone(model), "graph_")
    restored = pickle.loads(pickle.dumps(model))
    assert restored.graph_.edges().equals(model.graph_.edges())
    assert restored.bootstrap(DATA, 2).n_sampling == 2


@every
def test_ignores_units_offsets_and_order_and_torchs_state(estimator):
    moved = (
        (DATA * np.logspace(-6, 6, 5) + 100).sample(frac=1, random_state=0).iloc[:, [3, 0, 4, 2, 1]]
    )
    state, numpy_state = torch.get_rng_state(), np.random.get_state()[1]  # noqa: NPY002
    graphs = [estimator().fit(table).graph_ for table in (DATA, moved)]
    assert tl.metrics.structural_hamming_distance(*graphs) == 0
    assert torch.equal(torch.get_rng_state(), state)
    assert (np.random.get_state()[1] == numpy_state).all()  # noqa: NPY002


@every
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (case("constant-column"), "'k' is constant"),
        (case("duplicate-column"), "'b2' copies 'b'"),
        (DATA.mask(DATA.iloc[7, 1] == DATA, np.inf), "column 'w', row 7"),
        (DATA.assign(y="text"), "Column 'y'"),
        (DATA[:5], "Too few rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_the_same_error(estimator, data, message):
    if estimator is tl.AutoLiNGAM and "row" not in message:
        assert "Left out as" in estimator().fit(data).explanation_
        return
    with pytest.raises(tl.DataError, match=message):
        estimator().fit(data)


@every
def test_one_column_has_no_edges(estimator):
    assert estimator().fit(DATA[["v"]]).adjacency_matrix_.tolist() == [[0]]


@every
def test_two_threads_can_fit_at_once(estimator):
    expected = estimator().fit(DATA).adjacency_matrix_
    with ThreadPoolExecutor(2) as pool:
        for model in pool.map(lambda _: estimator().fit(DATA), range(2)):
            np.testing.assert_allclose(model.adjacency_matrix_, expected)


CELLS = st.one_of(st.integers(-2, 2), st.floats(-10, 10), st.floats(-1e300, 1e300))
TABLES = arrays(
    float, st.tuples(st.integers(6, 24), st.integers(2, 6)), elements=CELLS, fill=st.nothing()
)
TIED = arrays(
    float,
    st.tuples(st.integers(6, 24), st.integers(2, 8)),
    elements=st.integers(0, 2),
    fill=st.nothing(),
)


@every
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(table=st.one_of(TABLES, TIED))
def test_any_finite_table_gives_an_acyclic_graph_or_a_named_error(estimator, table):
    try:
        graph = estimator().fit(table).graph_
    except tl.DataError:
        return
    directed = graph.parents()
    assert np.isfinite(graph.adjacency_matrix[directed]).all()
    assert not np.linalg.matrix_power(directed, len(directed)).any()
    if estimator not in (tl.RCD, tl.BottomUpParceLiNGAM, tl.CAMUV):
        assert not np.isnan(graph.adjacency_matrix).any()


def test_importing_loads_no_plotting_or_graph_library():
    code = "import sys; from torchlingam import *; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"matplotlib", "networkx", "plotly", "pygam", "torch._dynamo"} & set(
        loaded.stdout.split()
    )


@pytest.mark.parametrize(
    ("model", "option"),
    [
        (tl.HighDimDirectLiNGAM(J=2, search="likelihood"), "J=2"),
        (tl.CAMUV(ind_corr=0.2), "ind_corr=0.2"),
        (tl.RCD(independence="fcorr", bw_method="scott"), "bw_method='scott'"),
        (tl.BottomUpParceLiNGAM(independence="fcorr", alpha=0.3), "alpha=0.3"),
        (tl.DirectLiNGAM(regression="ridge", refit=False), "refit=False"),
    ],
    ids=str,
)
def test_an_option_with_no_effect_is_named(model, option):
    with pytest.warns(UserWarning, match=f"{option} has no effect with"):
        model.fit(DATA)
