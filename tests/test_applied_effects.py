"""Effects as applied work asks for them, on a learned graph or the user's own."""

import io

import networkx
import numpy as np
import pandas as pd
import pytest
import torch

import torchlingam as tl
from benchmarks import effects
from tests.data import edge_set, outside_the_model
from tests.simulations import chain
from torchlingam.cli.main import main

pytestmark = outside_the_model

EDGES = [("age", "dose"), ("age", "pain"), ("dose", "blood"), ("blood", "pain"), ("dose", "pain")]


def trial(seed=1, rows=3000):
    """A unit of dose moves pain by 0.4 through blood, and directly by 0.2, or 1 for women."""
    rng = np.random.default_rng(seed)
    age, *noise = rng.normal(size=(4, rows))
    X = pd.DataFrame({"age": age, "sex": rng.choice(["f", "m"], rows), "dose": age + noise[0]})
    X["blood"] = 0.8 * X.dose + noise[1]
    X["pain"] = age + X.blood / 2 + X.dose * np.where(X.sex == "f", 1, 0.2) + noise[2]
    return X


@pytest.fixture(scope="module")
def given():
    return tl.AutoLiNGAM().fit(trial(), graph=[*EDGES, ("sex", "pain")])


def holds(found, truth, width=0.25):
    return found.lower - 0.02 <= truth <= found.upper + 0.02 and found.upper - found.lower < width


@pytest.mark.parametrize("form", [list, networkx.DiGraph, tl.CausalGraph.from_edges])
def test_a_given_graph_is_kept_whole_however_faint_or_wrong(form):
    X, edges = chain(0), [("b", "a"), ("b", "c"), ("a", "d")]
    model = tl.AutoLiNGAM(mechanisms="linear").fit(X, graph=form(edges))
    assert edge_set(model.graph_) == set(edges)
    assert model.adjacency_matrix_[0, 1] == pytest.approx(np.polyfit(X.b, X.a, 1)[0])
    assert model.bootstrap(X, 3).edges().probability.tolist() == [1, 1, 1]
    assert model.effect(X, "c", "d").upper == 0


def test_a_learned_graph_can_be_edited_and_fitted_again():
    X = chain(0)
    graph = tl.AutoLiNGAM().fit(X).graph_
    edited = graph.edit(add=[("a", "d")], remove=[("c", "d")], reverse=[("a", "b")])
    expected = {("b", "a"), ("b", "c"), ("a", "d")}
    assert edge_set(tl.AutoLiNGAM().fit(X, graph=edited).graph_) == expected
    assert edge_set(graph) == {("a", "b"), ("b", "c"), ("c", "d")}
    with pytest.raises(ValueError, match="no edge from 'a' to 'c' to remove"):
        graph.edit(remove=[("a", "c")])


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ([("a", "z")], "In the graph, 'z' is not"),
        (["ab"], "pair of two variables"),
        ([("b", "a")], "differ on 'b -> a'"),
        (networkx.Graph([("a", "b")]), "no directions"),
    ],
)
def test_a_bad_graph_is_named(graph, message):
    model = tl.AutoLiNGAM(prior_knowledge=tl.PriorKnowledge(exogenous=["a"]))
    with pytest.raises(ValueError, match=message):
        model.fit(chain(0), graph=graph)


def test_where_and_by_answer_for_their_own_rows(given):
    X = trial()
    assert holds(given.effect(X, "dose", "pain"), 1.0)
    for where in ({"sex": "f"}, X.sex == "f"):
        assert holds(given.effect(X, "dose", "pain", where=where), 1.4)
    assert holds(given.effect(X[X.sex == "m"], "dose", "pain"), 0.6)
    table = given.effect(X, "dose", "pain", by="sex").set_index("sex")
    np.testing.assert_allclose(table.estimate[["f", "m"]], [1.4, 0.6], atol=0.1)
    assert given.effect(X, "dose", "pain", by="age").rows.tolist() == [750] * 4


def test_through_splits_the_effect(given):
    found = given.effect(trial(), "dose", "pain", through="blood")
    assert holds(found.direct, 0.6)
    assert holds(found.indirect, 0.4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"adjust": []}, "dose <- age -> pain"),
        ({"adjust": ["age", "blood"]}, "adjusting for 'blood': dose -> blood"),
        ({"instrument": "age"}, "instrument 'age': age -> pain"),
        ({"through": "age"}, "mediator 'age': age -> dose"),
        ({"by": "blood"}, "affects it: dose -> blood"),
        ({"where": {"sex": "x"}}, "No row has 'x' for 'sex'"),
        ({"where": [True]}, "each of the 3,000 rows"),
    ],
)
def test_what_the_graph_rules_out_is_shown(given, options, message):
    with pytest.raises(ValueError, match=message):
        given.effect(trial(), "dose", "pain", **options)


@pytest.mark.parametrize("strength", [0.5, 0.02])
def test_an_instrument_is_two_stage_least_squares(strength, recwarn):
    z, hidden, *noise = np.random.default_rng(0).normal(size=(4, 2000))
    X = pd.DataFrame({"z": z, "t": strength * z + hidden + noise[0]})
    X["y"] = X.t + hidden + noise[1]
    graph = tl.CausalGraph.from_edges([("z", "t"), ("t", "y")], confounded=[("t", "y")])
    found = tl.AutoLiNGAM().fit(X, graph=graph).effect(X, "t", "y")
    assert found.instruments == ["z"]
    assert found.estimate == pytest.approx(X.cov().z.y / X.cov().z.t)
    assert ("is weak" in found.reason) == (strength < 0.1) == np.isinf(found.upper)
    blind = tl.AutoLiNGAM().fit(X, graph=graph.edit(remove=[("z", "t")])).effect(X, "t", "y")
    assert np.isnan(blind.estimate)
    assert "t <-> y" in blind.reason


def test_a_hidden_cause_as_strong_as_the_sensitivity_brings_the_estimate_to_zero():
    age, hidden, *noise = np.random.default_rng(0).normal(size=(4, 20_000))
    X = pd.DataFrame({"age": age, "t": age + hidden + 2 * noise[0]})
    X["y"] = age + hidden + 2 * noise[1]  # it explains a fifth of what age leaves in each
    model = tl.AutoLiNGAM().fit(X, graph=[("age", "t"), ("age", "y"), ("t", "y")])
    sensitivity = model.effect(X, "t", "y").sensitivity()
    assert sensitivity == pytest.approx(0.2, abs=0.03)
    assert sensitivity.strongest == "age"
    assert sensitivity.shares[0] == pytest.approx(1 / 6, abs=0.02)


@pytest.mark.parametrize("case", effects.CASES)
def test_intervals_hold(case):
    runs = [case(np.random.default_rng(seed)) for seed in range(1000, 1010)]
    assert sum(found.lower <= true <= found.upper for found, true in runs) >= 8
    assert all(found.upper - found.lower < max(1.5 * true, 0.4) for found, true in runs)


def test_without_overlap_the_answer_is_for_the_treated():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"pay": rng.uniform(0, 20, 4000)})
    X["trained"] = 1 * ((X.pay < 5) & (rng.random(4000) < 0.3))
    X["later"] = X.pay**2 / 20 + X.trained * (1 + X.pay / 2.5) + rng.normal(size=4000)
    edges = [("pay", "trained"), ("pay", "later"), ("trained", "later")]
    found = tl.AutoLiNGAM().fit(X, graph=edges).effect(X, "trained", "later")
    assert holds(found, 2, 0.4)
    assert found.overlap == pytest.approx(X.trained.mean())
    assert "for the rows with 'trained' at 1" in found.reason


def test_an_undecided_direction_gives_the_forward_effect_and_reaches_zero():
    X = chain(1, weights=(0.8,), noise="normal")
    model = tl.AutoLiNGAM().fit(X)
    there, back = model.effect(X, "a", "b"), model.effect(X, "b", "a")
    assert there.forward + back.forward == pytest.approx(1)
    assert there.lower == 0 < there.if_forward[0] < 0.8 < there.if_forward[1] == there.upper
    assert back.estimate == pytest.approx(np.polyfit(X.b, X.a, 1)[0])


def test_what_if_keeps_a_faint_edge_and_an_interaction(given):
    X = trial()
    moved = given.structural_model_.counterfactual(X, {"dose": lambda dose: dose + 1}).pain - X.pain
    np.testing.assert_allclose(moved.groupby(X.sex).mean(), [1.4, 0.6], atol=0.1)
    x, noise = np.linalg.qr(np.random.default_rng(0).laplace(size=(1000, 2))).Q.T
    X = pd.DataFrame({"x": x, "y": 0.075 * x + noise})
    model = tl.AutoLiNGAM(prior_knowledge=tl.PriorKnowledge(exogenous=["x"])).fit(X)
    moved = model.structural_model_.counterfactual(X, {"x": lambda x: x + 0.01}).y - X.y
    assert model.graph_.edges().empty
    assert 100 * moved.mean() == pytest.approx(model.effect(X, "x", "y").estimate)


def test_a_far_do_warns_and_names_the_range(given, tmp_path):
    given.structural_model_.save(tmp_path / "model")
    with pytest.warns(tl.AssumptionWarning, match=r"'dose' far outside the data, which run from -"):
        tl.StructuralModel.load(tmp_path / "model").sample(5, {"dose": 50})


def test_tiers_forbid_no_lag_and_the_variance_is_split():
    rows = np.random.default_rng(0).laplace(size=(5000, 2))
    for now in range(1, len(rows)):
        rows[now, 0] += 0.5 * rows[now - 1, 1]
    model = tl.VARLiNGAM(prior_knowledge=tl.PriorKnowledge(tiers=[[0], [1]])).fit(
        torch.tensor(rows)
    )
    assert model.adjacency_matrices_[1, 0, 1] == pytest.approx(0.5, abs=0.05)
    np.testing.assert_allclose(
        model.variance_decomposition(1)[:, 0], [[1, 0], [0.8, 0.2]], atol=0.03
    )


@pytest.mark.parametrize("form", ["cause,effect\n{},{}", "{};{}", "{} -> {}"])
def test_the_command_takes_a_graph_and_writes_a_report(form, tmp_path, capsys):
    head, _, line = form.rpartition("\n")
    lines = [head, *(line.format(*edge) for edge in [*EDGES, ("sex", "pain")])]
    (tmp_path / "edges.txt").write_text("\n".join(lines).strip())
    trial().to_csv(tmp_path / "data.csv", index=False)
    files = [
        str(tmp_path / "data.csv"),
        "--graph",
        str(tmp_path / "edges.txt"),
        "--out",
        str(tmp_path),
    ]
    asked = "--cause dose --outcome pain --where sex=f --through blood"
    assert main(["effect", *files, *asked.split()]) == 0
    parts = pd.read_csv(io.StringIO(capsys.readouterr().out)).set_index("part").estimate
    np.testing.assert_allclose(parts, [1.4, 1, 0.4], atol=0.1)
    page = (tmp_path / "effect.html").read_text()
    places = [page.index(f'id="{name}"') for name in ("answer", "sensitivity", "response", "known")]
    assert places == sorted(places)
    assert "from edges.txt" in page
