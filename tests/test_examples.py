import runpy
from pathlib import Path

from tests.data import edge_set


def run(name):
    return runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"))


def test_the_demo_finds_the_true_edges():
    result = run("demo")
    assert edge_set(result["model"].graph_) == edge_set(result["sample"].graph)


def test_tuning_lowers_the_validation_loss():
    result = run("tune_penalty")
    assert result["losses"][-1] < result["losses"][0] - 1
    assert 1e-4 < result["lasso"].penalty < 0.05


def test_the_encoder_makes_the_residuals_more_independent():
    losses = run("train_encoder")["losses"]
    assert losses[-1] < losses[0] / 2


def test_resit_runs_on_the_users_network():
    assert edge_set(run("own_network")["model"].graph_) == {("x0", "x1")}
