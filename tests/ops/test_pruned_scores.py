import numpy as np
import pytest
import torch

from tests import formulas
from tests.data import standardised
from torchlingam import datasets
from torchlingam.ops.pruned_scores import pruned_scores, reference
from torchlingam.search.deflation import Residuals

VARIABLES = 40
both_searches = pytest.mark.parametrize("op", [pruned_scores, reference])


def arguments(seed=0, rows=2000):
    state = Residuals(*standardised(datasets.random_graph(VARIABLES, rows, seed=seed).data))
    last_penalties = torch.rand(
        1, VARIABLES, VARIABLES, generator=torch.Generator().manual_seed(seed)
    )
    tensors = state.columns, state.columns32, state.factor, state.entropies, state.remaining
    return [*tensors, state.remaining.clone(), last_penalties]


@both_searches
@pytest.mark.parametrize("margin", [0.0, 0.01, 100.0])
@pytest.mark.parametrize("seed", range(3))
def test_keeps_just_the_candidates_within_the_margin_whatever_it_remembers(op, margin, seed):
    given = arguments(seed)
    truth = np.sqrt(formulas.scores(given[0][0].numpy()))
    scores, _ = op(*given, margin)
    kept = np.where(truth <= truth.min() + margin, truth, np.inf)
    np.testing.assert_allclose(scores[0].sqrt(), kept, atol=1e-5)


@both_searches
def test_a_barred_variable_is_still_a_rival(op):
    given = arguments()
    truth = formulas.scores(given[0][0].numpy())
    best, second = truth.argsort()[:2]
    given[5][0, best] = False
    scores, _ = op(*given, 0.0)
    assert scores.argmin() == second
    assert scores.min().item() == pytest.approx(truth[second], rel=1e-3)


@both_searches
def test_memory_spares_most_pairs(op):
    given = arguments()
    all_pairs = VARIABLES * (VARIABLES - 1) // 2
    assert op(*given, 100.0)[1] == all_pairs
    assert op(*given, 0.0)[1] < all_pairs / 4


def test_opcheck():
    torch.library.opcheck(pruned_scores, (*arguments(rows=100), 0.0))
