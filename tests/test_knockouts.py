"""Screens, in which each gene is knocked down in a few cells."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.sparse import csr_array

import torchlingam as tl
from benchmarks.networks import t_test


@pytest.fixture(scope="module")
def screen():
    return tl.datasets.random_screen(80, seed=1)


def fitted(screen, data=None, **options):
    roles = {"groups": screen.groups.to_numpy(), "interventions": screen.interventions}
    return tl.AutoLiNGAM(**options).fit(screen.data if data is None else data, **roles)


def test_raw_counts_beat_a_t_test_and_point_the_right_way(screen):
    model = fitted(screen)
    assert tl.metrics.f1(model.graph_, screen.graph) > max(
        0.75, tl.metrics.f1(t_test(screen), screen.graph)
    )
    assert (model.graph_.parents() & screen.graph.parents().T).sum() <= 1
    assert tl.metrics.aupr(model.edge_probabilities_, screen.graph) > 0.75
    assert (model.hidden_factors_ > 0).all()
    assert not model.excluded_rows_
    edge = model.graph_.edges().nlargest(1, "strength").iloc[0]
    true = screen.adjacency_matrix[screen.graph.index(edge.effect), screen.graph.index(edge.cause)]
    assert np.sign(model.effect(screen.data, edge.cause, edge.effect).estimate) == np.sign(true)


def test_every_container_gives_the_same_graph(screen, monkeypatch):
    expected, counts = fitted(screen).graph_.parents(), csr_array(screen.data.to_numpy())
    cells = SimpleNamespace(
        X=counts, obs=screen.groups.to_frame(), var_names=screen.data.columns, shape=counts.shape
    )
    table, dense = screen.data.assign(guide=screen.groups), []
    toarray = csr_array.toarray
    monkeypatch.setattr(
        csr_array, "toarray", lambda own: dense.append(own.shape[0]) or toarray(own)
    )
    monkeypatch.setattr("torchlingam.table.knockouts._HELD_ROWS", 2000)
    monkeypatch.setattr("torchlingam.table.knockouts._BLOCK_CELLS", 100_000)
    monkeypatch.setattr("torchlingam.table.row_order._STRETCH_CELLS", 100_000)
    for model in (
        fitted(screen, counts),
        *(
            tl.AutoLiNGAM().fit(X, groups="guide", interventions=screen.interventions)
            for X in (cells, table)
        ),
    ):
        assert (model.graph_.parents() != expected).sum() <= 2
    assert max(dense) == 2000


def test_a_silent_gene_is_left_out_and_knowledge_holds(screen):
    first = fitted(screen).graph_.edges().iloc[0]
    known = tl.PriorKnowledge(
        forbidden_paths=[(first.cause, first.effect)], required_edges=[("x3", "x4")]
    )
    with pytest.warns(tl.AssumptionWarning, match="silent"):
        edges = fitted(screen, screen.data.assign(silent=0), prior_knowledge=known).graph_.edges()
    pairs = set(zip(edges.cause, edges.effect, strict=True))
    assert ("x3", "x4") in pairs
    assert (first.cause, first.effect) not in pairs
