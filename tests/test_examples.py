import runpy
from pathlib import Path

import torch

from tests.data import edge_set, outside_the_model


def run(name):
    return runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"))


def test_the_demo_finds_the_true_edges():
    result = run("demo")
    assert edge_set(result["model"].graph_) == edge_set(result["sample"].graph)


def test_tuning_lowers_the_validation_loss():
    result = run("tune_penalty")
    assert result["losses"][-1] < result["losses"][0] - 1
    assert 1e-4 < result["lasso"].penalty < 0.05


def test_the_causal_penalty_brings_the_codes_closer_to_the_truth():
    with torch.random.fork_rng():
        means = run("train_encoder")["compare"](seeds=1).groupby("penalty").mean()
    without, penalised = means.iloc[0], means.iloc[1]
    assert penalised["truth unexplained"] < without["truth unexplained"] / 2
    assert penalised["graph F1"] > without["graph F1"]


def test_resit_runs_on_the_users_network():
    assert edge_set(run("own_network")["model"].graph_) == {("x0", "x1")}


@outside_the_model
def test_gradient_descent_finds_the_best_dose():
    result = run("best_dose")
    assert abs(result["dose"].item() - result["best"]) < 0.2


def test_the_screen_gives_its_network():
    result = run("fit_screen")
    assert result["tl"].metrics.f1(result["model"].graph_, result["screen"].graph) > 0.8


@outside_the_model
def test_training_together_undoes_the_crosstalk():
    result = run("train_together")
    assert result["leak"](result["encoder"].weight) < 0.1
