import numpy as np
import pytest
import torch

from tests import formulas
from tests.data import standardised
from torchlingam import datasets
from torchlingam.ops import deflate, pruned_scores
from torchlingam.search import deflation as residuals
from torchlingam.search import direct


@pytest.fixture(params=["native", "torch"])
def order_of(request, monkeypatch):
    if request.param == "torch":
        monkeypatch.setattr(residuals, "pruned_scores", pruned_scores.reference)
        monkeypatch.setattr(pruned_scores, "_SINGLE_WAVE_ELEMENTS", 0)
        monkeypatch.setattr(residuals, "deflate", deflate.reference)
    return lambda *tables: direct.direct_order(*standardised(*tables)).order.tolist()


@pytest.mark.parametrize("seed", range(36))
def test_the_pruned_order_is_the_all_pairs_order(order_of, seed):
    rng = np.random.default_rng(seed)
    table = datasets.random_graph(
        int(rng.integers(2, 26)),
        int(rng.integers(30, 900)),
        degree=rng.uniform(0, 8),
        noise=datasets.NOISES[seed % len(datasets.NOISES)],
        seed=seed,
    ).data
    assert order_of(table) == [formulas.all_pairs_order(table)]


def test_every_instruction_set_gives_that_order(instruction_set):
    table = datasets.barabasi_albert(20, 701).data
    order = direct.direct_order(*standardised(table)).order
    assert order.tolist() == [formulas.all_pairs_order(table)]


@pytest.mark.parametrize("members", [3, 40])
def test_a_batch_orders_each_member_alone(order_of, members):
    tables = [datasets.random_graph(7, 200, seed=seed).data for seed in range(members)]
    assert order_of(*tables) == [formulas.all_pairs_order(table) for table in tables]


@pytest.mark.parametrize("seed", range(10))
def test_a_tie_that_float32_cannot_see_is_settled_in_float64(order_of, seed):
    rng = np.random.default_rng(seed)
    a, b = rng.laplace(size=(2, 200))
    symmetric = np.stack([np.r_[a, a + b], np.r_[a + b, a]], 1)
    table = symmetric + 1e-8 * rng.normal(size=symmetric.shape)
    assert order_of(table) == [formulas.all_pairs_order(table)]


def test_the_input_is_left_alone():
    columns, factor = standardised(datasets.sample_6().data)
    before = columns.clone(), factor.clone()
    direct.direct_order(columns, factor)
    assert torch.equal(columns, before[0])
    assert torch.equal(factor, before[1])
