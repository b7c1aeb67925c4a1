"""`forward`, the questions and the expert."""

import io
import itertools
import json

import numpy as np
import pandas as pd
import pytest

import torchlingam as tl
from benchmarks import simulations
from tests.data import edge_set, outside_the_model
from tests.simulations import chain, clinic
from torchlingam.cli.main import main
from torchlingam.edges import Kind
from torchlingam.search.flexible import PILOT_ROWS

pytestmark = outside_the_model


def gaussian_chain(seed=0):
    """No direction shows in it."""
    return chain(seed, weights=(0.9, -0.8, 0.9, 0.8), noise="normal")[list("cadeb")]


def by_alphabet(first, second):
    return float(first < second)


def pairs(model):
    edges = model.graph_.edges()
    return sorted(edges.cause + edges.effect)


def test_forward_is_high_only_where_the_direction_shows():
    assert tl.AutoLiNGAM().fit(chain(0)).graph_.edges().forward.min() > 0.99
    edges = tl.AutoLiNGAM().fit(gaussian_chain()).graph_.edges()
    assert 0.5 < edges.forward.median() < 0.85
    assert (edges.kind == "directed").equals(edges.forward >= 0.9)
    assert tl.DirectLiNGAM().fit(chain(0)).graph_.edges().forward.isna().all()


def test_forward_is_as_often_right_as_it_says():
    found = []
    for seed in range(150):
        X = chain(seed, 40 + 2 * seed, weights=(0.8,), noise="logistic")
        found.append(tl.AutoLiNGAM().fit(X).graph_.edges())
    edges = pd.concat(found)
    assert 0.6 < edges.forward.mean() < 0.9
    assert (edges.cause == "a").mean() == pytest.approx(edges.forward.mean(), abs=0.1)


def test_edge_probabilities_rank_an_edge_that_is_too_faint_for_the_graph():
    X = chain(0, 4000, weights=(0.9, 0.0, 0.0))
    X["c"] += (0.045 - np.corrcoef(X.b, X.c)[0, 1]) * X.b * X.c.std() / X.b.std()
    model = tl.AutoLiNGAM().fit(X)
    chances = model.edge_probabilities_
    assert pairs(model) == ["ab"]
    assert chances[1, 0] > 0.99 > 0.01 > chances[0, 1]
    assert (chances + chances.T)[2, 1] > 5 * (chances + chances.T)[3].max()
    assert ((chances + chances.T) <= 1).all()


def with_twin(seed, noise):
    """In a chain from a to d, b is measured twice."""
    X = chain(seed, 2000, weights=(0.8, 0.8, 0.8))
    return X.assign(twin=X.b + noise * np.random.default_rng(99).laplace(size=len(X)))


@pytest.mark.parametrize("seed", range(4))
def test_either_of_two_close_variables_may_hold_an_edge(seed):
    model = tl.AutoLiNGAM().fit(with_twin(seed, 1e-3))
    a, b, c, d, twin = range(5)
    joined = model.edge_probabilities_ + model.edge_probabilities_.T
    assert joined[[a, a, c, c], [b, twin, b, twin]] == pytest.approx([0.5] * 4, abs=0.35)
    assert joined[[b, c], [twin, d]].min() > 0.99
    assert "move the edges" in model.explanation_


@pytest.mark.parametrize("seed", range(4))
def test_either_may_also_hold_an_edge_of_the_spread(seed):
    a, b, c, apart = np.random.default_rng(seed).normal(size=(4, 2000))
    b *= np.exp(a / 2)
    X = np.column_stack([a, b, c * np.exp(np.tanh(b)), b + 1e-3 * apart])
    chances = tl.AutoLiNGAM().fit(X).edge_probabilities_
    assert (chances + chances.T)[[0, 0, 2, 2], [1, 3, 1, 3]] == pytest.approx([0.5] * 4, abs=0.35)


def test_a_noisier_twin_casts_no_doubt():
    model = tl.AutoLiNGAM().fit(with_twin(0, 0.5))
    assert model.edge_probabilities_[[1, 2, 3, 4], [0, 1, 2, 1]].min() > 0.99
    assert "move the edges" not in model.explanation_


def test_knowledge_settles_which_twin_holds_an_edge():
    model = tl.AutoLiNGAM(prior_knowledge=tl.PriorKnowledge(sinks=["twin"])).fit(with_twin(0, 1e-3))
    assert model.edge_probabilities_[2, 1] > 0.99


@pytest.mark.parametrize("shared", [True, False])
def test_an_edge_of_the_spread_is_doubted_only_beside_a_scale_of_whole_rows(shared):
    rng = np.random.default_rng(0)
    X = rng.laplace(size=(4000, 8))
    X[:, 1] += X[:, 0]
    X[:, 3] *= np.exp(np.tanh(X[:, 2]) - 1)
    model = tl.AutoLiNGAM(mechanisms="flexible")
    model.fit(X * np.exp(0.6 * shared * rng.normal(size=(4000, 1))))
    joined = np.tril(model.edge_probabilities_ + model.edge_probabilities_.T)
    assert np.argwhere(joined > 0.9).tolist() == ([[1, 0]] if shared else [[1, 0], [3, 2]])


def test_forward_is_saved_and_exported(tmp_path):
    graph = tl.AutoLiNGAM().fit(gaussian_chain()).graph_
    graph.save(tmp_path / "graph.json")
    edges = tl.CausalGraph.load(tmp_path / "graph.json").edges()
    pd.testing.assert_frame_equal(edges, graph.edges())
    first = edges.iloc[0]
    assert graph.to_networkx().edges[first.cause, first.effect]["forward"] == first.forward


@pytest.mark.parametrize("seed", range(3))
def test_true_answers_turn_the_graph_its_order_and_its_equations(seed):
    X = gaussian_chain(seed)
    model = tl.AutoLiNGAM(expert=by_alphabet).fit(X)
    assert pairs(model) == ["ab", "bc", "cd", "de"]
    assert list(X.columns[model.causal_order_]) == list("abcde")
    assert model.graph_.edges().forward.eq(1).all()
    moved = model.structural_model_.counterfactual(X, {"b": lambda b: b + 1}) - X
    np.testing.assert_allclose(moved.mean()[list("abc")], [0, 1, -0.8], atol=0.05)
    assert model.questions().empty


def test_an_answer_is_added_to_the_log_odds():
    X = chain(0, weights=(0.8,), noise="normal")
    asked = tl.AutoLiNGAM().fit(X).questions().iloc[0]
    edge = tl.AutoLiNGAM(expert=lambda first, second: 0.8).fit(X).graph_.edges().iloc[0]
    assert (edge.cause, edge.effect) == (asked["first"], asked["second"])
    assert edge.forward / (1 - edge.forward) == pytest.approx(
        4 * asked.forward / (1 - asked.forward)
    )


def test_a_doubtful_expert_does_not_overrule_clear_data():
    model = tl.AutoLiNGAM(expert=lambda first, second: 0.3 if first < second else 0.7)
    assert pairs(model.fit(chain(0))) == ["ab", "bc", "cd"]


def test_the_first_question_is_about_the_hub():
    noise = np.random.default_rng(0).normal(size=(7, 3000))
    X = pd.DataFrame({"hub": noise[0], "u": noise[5], "v": noise[5] + noise[6]})
    X = X.assign(**{f"leaf{k}": noise[0] + noise[k] for k in range(1, 5)})
    questions = tl.AutoLiNGAM().fit(X).questions(3)
    assert "hub" in questions.iloc[0].tolist()
    assert questions.settles.is_monotonic_decreasing


def test_the_expert_is_asked_no_more_than_allowed_and_not_by_the_bootstrap():
    asked = []

    def expert(first, second):
        asked.append((first, second))
        return by_alphabet(first, second)

    X = gaussian_chain()
    model = tl.AutoLiNGAM(expert=expert, max_questions=2).fit(X)
    resampled = model.bootstrap(X, 5).edges()
    assert list(model.answers_) == asked
    assert len(asked) == 2
    told = resampled.set_index(["cause", "effect"]).probability[tuple(sorted(asked[0]))]
    assert told == 1


@pytest.mark.parametrize("answer", ["yes", 1.5, float("nan"), [0.5], ZeroDivisionError])
def test_a_bad_expert_gets_an_error_that_names_the_pair(answer):
    def expert(first, second):
        return 1 / 0 if answer is ZeroDivisionError else answer

    with pytest.raises(ValueError, match=r"about '[ab]' and '[ab]'"):
        tl.AutoLiNGAM(expert=expert).fit(chain(0, weights=(0.8,), noise="normal"))


def test_an_interrupt_keeps_the_answers_given(tmp_path, monkeypatch, capsys):
    class Interrupted(io.StringIO):
        def readline(self):
            if line := super().readline():
                return line
            raise KeyboardInterrupt

    data, out = tmp_path / "data.csv", tmp_path / "out"
    gaussian_chain().to_csv(data, index=False)
    monkeypatch.setattr("sys.stdin", Interrupted("what?\n2\n"))
    assert main(["fit", str(data), "--ask", "--out", str(out)]) == 0
    [[later, earlier]] = json.loads((out / "answers.json").read_text())["forbidden_paths"]
    assert f"1: {later}, 2: {earlier}" in capsys.readouterr().err
    assert main(["fit", str(data), "--prior", str(out / "answers.json")]) == 0
    edges = pd.read_csv(io.StringIO(capsys.readouterr().out)).set_index(["cause", "effect"])
    assert edges.forward[earlier, later] == 1


def test_diagnose_names_the_equation_that_misfits():
    X = chain(0, 3000)
    X["d"] += 0.5 * np.abs(X.c)
    equations = tl.AutoLiNGAM(mechanisms="linear").fit(X).diagnose(X).equations
    assert equations.variable[0] == "d"
    assert equations.misfit[0] > 0.2 > 0.05 > equations.misfit[1]


def mean_forward(X, **options):
    return tl.AutoLiNGAM().fit(X, **options).graph_.edges().forward.mean()


@pytest.mark.parametrize("seed", range(3))
def test_groups_do_not_hide_a_misfit(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.normal(size=2000)})
    for cause, effect in itertools.pairwise("abcde"):
        z, skewed = X[cause] / X[cause].std(), rng.exponential(size=2000) - 1
        X[effect] = 2 * np.tanh(z) + 0.6 * np.tanh(2 * z) * skewed + 0.3 * rng.normal(size=2000)
    assert mean_forward(X, groups=np.arange(2000) % 3) < 0.85


@pytest.mark.parametrize("seed", range(3))
def test_with_groups_the_false_edges_of_lines_are_not_directed(seed):
    truth = tl.datasets.random_graph(16, 2000, weights=(0.3, 0.8), seed=seed)
    rng, groups = np.random.default_rng(seed), np.arange(2000) % 5
    X = truth.data.to_numpy() + rng.normal(size=(5, 16))[groups]
    X = (X - X.mean(0)) / X.std(0)
    X[:, 0::8], X[:, 1::8] = rng.poisson(np.exp(0.7 * X[:, 0::8] + 1)), X[:, 1::8] > 0
    X[:, 3::8], X[:, 4::8] = np.exp(0.7 * X[:, 3::8]), X[:, 4::8].clip(-0.5)
    directed = tl.AutoLiNGAM().fit(X, groups=groups).graph_.mask(Kind.DIRECTED)
    assert (directed & (truth.adjacency_matrix == 0)).sum() <= 4


@pytest.mark.parametrize(
    "less", [lambda X: simulations.holed(X, 0.2, 0), lambda X: X[:150]], ids=["gaps", "few rows"]
)
def test_less_of_a_rounded_table_gives_no_surer_arrows(less):
    tables = [chain(seed, 1000, weights=(0.8,) * 4).round(2) for seed in range(8)]
    assert np.mean([mean_forward(less(X)) - mean_forward(X) for X in tables]) < 0


def test_a_table_that_is_gaussian_in_its_logarithms_has_few_sure_arrows():
    tables = [chain(seed, 800, noise="normal") for seed in range(10)]
    sure = [edge_set(tl.AutoLiNGAM().fit(np.exp(X / X.std())).graph_) for X in tables]
    assert sum(map(len, sure)) <= 3  # of 30


@pytest.mark.parametrize("seed", range(2))
def test_gaps_are_drawn_from_the_curves(seed):
    X = clinic(seed, 1500)
    X["pain"] = np.exp(X.pain)
    holed = X.mask(np.random.default_rng(seed).random(X.shape) < 0.05)
    assert pairs(tl.AutoLiNGAM().fit(holed)) == ["agedose", "agepain", "bloodpain", "doseblood"]


def test_curves_go_on_from_where_the_complete_rows_left_them():
    values, truth = simulations.of_kind("curves", 10, 8000, 0)
    holed = simulations.holed(pd.DataFrame(values), 0.02, 0)
    assert len(holed.dropna()) > PILOT_ROWS
    assert tl.metrics.f1(tl.AutoLiNGAM().fit(holed).graph_, truth) > 0.95


def test_a_question_that_was_passed_over_stays_open():
    X = tl.datasets.random_graph(6, 500, noise="gaussian").data
    unasked = tl.AutoLiNGAM().fit(X).questions()
    assert len(unasked)
    pd.testing.assert_frame_equal(tl.AutoLiNGAM(expert=lambda *_: None).fit(X).questions(), unasked)


@pytest.mark.parametrize("seed", [101, 103])
def test_many_gaps_do_not_pass_curves_off_as_loops(seed):
    values, truth = simulations.of_kind("curves", 15, 3000, seed)
    model = tl.AutoLiNGAM().fit(simulations.holed(pd.DataFrame(values), 0.2, seed))
    assert model.mechanisms_ == "flexible"
    assert tl.metrics.f1(model.graph_, truth) > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_draws_for_gaps_do_not_hide_a_spike(seed):
    values, truth = simulations.of_kind("90% zero", 10, 2000, seed)
    model = tl.AutoLiNGAM().fit(simulations.holed(pd.DataFrame(values), 0.15, seed))
    assert model.mechanisms_ == "linear"
    assert tl.metrics.f1(model.graph_, truth) > 0.9


@pytest.mark.parametrize("seed", range(5, 9))
def test_draws_for_gaps_do_not_put_a_spikes_arrows_in_doubt(seed):
    values, _ = simulations.of_kind("90% zero", 8, 2000, seed)
    X = pd.DataFrame(values).mask(np.random.default_rng(seed).random(values.shape) < 0.2)
    assert (tl.AutoLiNGAM().fit(X).graph_.edges().kind == "directed").all()


def test_a_floor_is_kept_where_few_rows_are_complete():
    scores = []
    for seed in range(3):
        values, truth = simulations.of_kind("linear", 10, 2000, seed)
        values[:, ::2] = values[:, ::2].clip(min=0)
        X = pd.DataFrame(values).mask(np.random.default_rng(seed).random(values.shape) < 0.25)
        scores.append(tl.metrics.f1(tl.AutoLiNGAM().fit(X).graph_, truth))
    assert np.mean(scores) > 0.72


@pytest.mark.parametrize(
    ("shape", "mechanisms"),
    [("chain", "auto"), ("band", "auto"), ("cliques", "auto"), ("band", "flexible")],
)
def test_few_arrows_are_sure_where_gaussian_noise_shows_none(shape, mechanisms):
    """Chance shapes add up along a chain, and in a crowded graph some order hides an edge."""
    sure = edges = 0
    for seed in range(3):
        X, weights = simulations.regular_graph(shape, 100, 1000, seed, "Gaussian")
        model = tl.AutoLiNGAM(mechanisms=mechanisms, hidden=False, loops=False).fit(X)
        sure, edges = sure + (model.edge_probabilities_ > 0.9).sum(), edges + (weights != 0).sum()
    assert sure < 0.08 * edges


@pytest.mark.parametrize("shape", ["chain", "tree", "band"])
def test_the_same_graphs_are_sure_under_laplace_noise(shape):
    X, weights = simulations.regular_graph(shape, 100, 2000, 0, "Laplace")
    assert (tl.AutoLiNGAM().fit(X).edge_probabilities_[weights != 0] > 0.9).mean() > 0.97


@pytest.mark.parametrize("rows", [1000, 2000])
def test_noise_with_two_sharp_modes_is_no_sign_of_a_misfit(rows):
    rng = np.random.default_rng(0)
    weights = tl.datasets.random_graph(20, 10, degree=3, weights=(0.3, 0.8)).adjacency_matrix
    noise = rng.choice([-1, 1], (20, rows)) + 0.3 * rng.normal(size=(20, rows))
    model = tl.AutoLiNGAM().fit(np.linalg.solve(np.eye(20) - weights, noise).T)
    assert (model.edge_probabilities_[weights != 0] > 0.9).mean() > 0.9
