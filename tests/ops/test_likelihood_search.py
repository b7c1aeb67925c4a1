import pytest
import torch

from tests.data import standardised
from torchlingam import datasets, metrics
from torchlingam.ops.likelihood_search import likelihood_search, score

SIZE, COST = 8, 5.0
EVERY = torch.ones(SIZE, SIZE, dtype=torch.bool)


def problem(seed):
    sample = datasets.random_graph(SIZE, 500, degree=3, noise="uniform", seed=seed)
    columns, factor = standardised(sample.data)
    backwards = torch.tensor(datasets.dataset.causal_sequence(sample.adjacency_matrix)[::-1])
    return sample, columns[0], factor[0], backwards


@pytest.mark.parametrize("seed", range(5))
def test_scores_as_well_as_the_truth_from_the_worst_start(instruction_set, seed):
    sample, columns, factor, start = problem(seed)
    order, parents = likelihood_search(columns, factor, EVERY, ~EVERY, start, COST, 80)
    truth = torch.tensor(sample.adjacency_matrix != 0)
    assert score(columns, parents, COST) <= score(columns, truth, COST) + 1e-6
    assert metrics.edges_against_order(order, parents) == 0


def test_keeps_to_its_candidates_and_required_order():
    sample, columns, factor, start = problem(0)
    truth = torch.tensor(sample.adjacency_matrix != 0)
    order, parents = likelihood_search(columns, factor, ~truth, ~EVERY, start, COST, 20)
    assert parents.any()
    assert not (parents & truth).any()
    order, parents = likelihood_search(columns, factor, EVERY, truth.T, start, COST, 20)
    assert metrics.edges_against_order(order, truth.T) == 0


def test_refuses_an_order_with_a_repeat():
    _, columns, factor, start = problem(0)
    with pytest.raises(ValueError, match="each variable once"):
        likelihood_search(columns, factor, EVERY, ~EVERY, start * 0, COST, 0)


def test_opcheck():
    _, columns, factor, start = problem(0)
    torch.library.opcheck(likelihood_search, (columns, factor, EVERY, ~EVERY, start, COST, 3))
