import numpy as np
import pytest

from torchlingam import CausalGraph, metrics
from torchlingam.datasets.samples import adjacency_of

TRUTH = adjacency_of({(0, 1): 1, (1, 2): -2, (2, 3): 3}, 4)
# One edge right, one reversed, one missed and two extra.
FOUND = adjacency_of({(0, 1): 5, (2, 1): 1, (0, 2): 1, (0, 3): 1}, 4)


def test_counts_worked_by_hand():
    assert metrics.precision(FOUND, TRUTH) == 1 / 4
    assert metrics.recall(FOUND, TRUTH) == 1 / 3
    assert metrics.f1(FOUND, TRUTH) == 2 / 7
    assert metrics.structural_hamming_distance(FOUND, TRUTH) == 4


def test_edges_against_an_order():
    assert metrics.edges_against_order([0, 1, 2, 3], TRUTH) == 0
    assert metrics.edges_against_order(np.array([3, 0, 2, 1]), TRUTH) == 2
    assert metrics.edges_against_order(["x3", "x2", "x1", "x0"], TRUTH) == 3
    with pytest.raises(ValueError, match="once"):
        metrics.edges_against_order([0, 1, 1, 3], TRUTH)


def test_graphs_are_matched_by_name():
    flipped = CausalGraph(TRUTH[::-1, ::-1], [*"dcba"])
    assert metrics.f1(flipped, CausalGraph(TRUTH, [*"abcd"])) == 1
    with pytest.raises(ValueError, match="Only one"):
        metrics.f1(flipped, CausalGraph(TRUTH))


def test_empty_graphs():
    empty = np.zeros((4, 4))
    assert (metrics.f1(empty, empty), metrics.f1(empty, TRUTH)) == (1, 0)


def test_scores_are_ranked_and_never_taken_for_a_graph():
    truth = np.eye(3, k=-1)
    scores = np.array([[0, 0.1, 0.02], [0.9, 0, 0.6], [0.05, 0.4, 0]])
    assert metrics.auroc(scores, truth) == pytest.approx(7 / 8)
    assert metrics.aupr(scores, truth) == pytest.approx((1 + 2 / 3) / 2)
    for metric in (metrics.f1, metrics.structural_hamming_distance):
        with pytest.raises(ValueError, match="probabilities"):
            metric(scores, truth)


def test_sid_counts_the_effects_that_come_out_wrong():
    chain = np.eye(3, k=-1)
    assert metrics.structural_intervention_distance(np.tri(3, k=-1), chain) == 0
    assert metrics.structural_intervention_distance(0 * chain, chain) == 3  # each one upstream
    assert metrics.structural_intervention_distance(chain.T, chain) == 6
    with pytest.raises(ValueError, match="DAGs"):
        metrics.structural_intervention_distance(chain + chain.T, chain)
