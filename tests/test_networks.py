import copy
from functools import partial

import pytest
import torch
from torch import nn

from tests.data import normal
from torchlingam.regressors import Network, PerceptronFunction, Task, networks
from torchlingam.regressors.adam import ScaledAdam
from torchlingam.regressors.choice import regressor_factory
from torchlingam.regressors.folds import Folds
from torchlingam.regressors.modules import MappedModules, Modules
from torchlingam.regressors.perceptrons import Perceptrons

TASKS = [Task.of(3, [0]), Task.of(3, [0, 1, 2]), Task.of(2, [0, 1])]


def table(rows=80):
    columns = normal(4, rows)
    columns[3] = 0.3 * columns[3] + 1.3 * columns[0].mul(2).sin()
    return columns


def bound(factory=None, rows=80, **settings):
    return regressor_factory(Network(factory, **settings), 0)(table(rows))


def plain(inputs):
    return nn.Sequential(nn.Linear(inputs, 8), nn.Tanh(), nn.Linear(8, 1))


def with_batch_norm(inputs):
    return nn.Sequential(
        nn.Linear(inputs, 8, bias=False), nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, 1)
    )


def lazy_and_double(inputs):
    return nn.Sequential(nn.LazyLinear(8), nn.Tanh(), nn.Linear(8, 1)).double()


def tied_and_frozen(inputs):
    layers = [nn.Linear(inputs, 4).requires_grad_(False), nn.Linear(4, 4), nn.Linear(4, 4)]
    layers[2].weight = layers[1].weight
    return nn.Sequential(*layers, nn.Linear(4, 1))


def mixing_its_inputs(inputs):
    """Padding changes the softmax, which the last layer hides at the start."""
    module = nn.Sequential(nn.Softmax(-1), nn.Linear(inputs, 1))
    nn.init.zeros_(module[1].weight)
    return module


def as_wide_as_its_inputs(inputs):
    """A padded unit gives 0.5, so its outgoing weight would learn."""
    return nn.Sequential(nn.Linear(inputs, inputs), nn.Sigmoid(), nn.Linear(inputs, 1))


class Branching(nn.Linear):
    def __init__(self, inputs):
        super().__init__(inputs, 1)

    def forward(self, x):
        return super().forward(x.tanh() if x.sum() > -1e9 else x)


class Unregistered(nn.Linear):
    def __init__(self, inputs):
        super().__init__(8, 1)
        self.frequencies = torch.randn(inputs, 8)

    def forward(self, x):
        return super().forward((x @ self.frequencies).sin())


@pytest.mark.parametrize(
    ("factory", "kinds"),
    [
        (plain, [MappedModules]),
        (with_batch_norm, [MappedModules]),
        (lazy_and_double, [MappedModules]),
        (tied_and_frozen, [MappedModules]),
        (mixing_its_inputs, [MappedModules] * 3),
        (as_wide_as_its_inputs, [MappedModules] * 3),
        (Branching, [Modules] * 3),
        (Unregistered, [Modules] * 3),
    ],
)
def test_a_batch_trains_each_network_as_a_plain_loop_would(factory, kinds):
    optimizer = partial(torch.optim.AdamW, lr=0.05, eps=1e-4)
    schedule = partial(torch.optim.lr_scheduler.OneCycleLR, max_lr=0.05, total_steps=25)
    settings = {"steps": 25, "batch_size": 10, "patience": None, "averaging": 0}
    regressor = bound(factory, optimizer=optimizer, schedule=schedule, **settings)
    residuals = regressor.residuals(TASKS)
    assert [type(ensemble) for ensemble in regressor._recent] == kinds
    for task, found, function in zip(TASKS, residuals, regressor.functions(TASKS), strict=True):
        dtype = next(function.parameters()).dtype
        inputs = table()[list(task.predictors)].T.to(dtype)
        with torch.random.fork_rng():
            torch.manual_seed(0)
            module = factory(len(task.predictors))
            module.eval()(inputs)
        steps = schedule(optimizer(module.train().parameters()))
        folds = Folds(table(), [task])
        for _, block in zip(range(25), folds.batches(10, 0), strict=False):
            x, y = (part[0].to(dtype) for part in folds.pairs(block, folds.picks))
            steps.optimizer.zero_grad()
            (module(x.T)[:, 0] - y).square().mean().backward()
            steps.optimizer.step()
            steps.step()
        expected = module.eval()(inputs)[:, 0].detach()
        close = partial(torch.testing.assert_close, atol=1e-3, rtol=0, check_dtype=False)
        close(found[::4], (table()[task.target] - expected)[::4])
        close(function.networks[0](inputs)[:, 0], expected)


def test_batched_false_runs_the_modules_one_by_one_to_the_same_end():
    """The tasks stop at different steps, so buffers are also updated for a part of the batch."""
    settings = {"optimizer": partial(torch.optim.SGD, lr=0.3), "patience": 1, "steps": 50}
    looped, mapped = (
        bound(lambda n: with_batch_norm(n).double(), batched=batched, **settings)
        for batched in (False, True)
    )
    torch.testing.assert_close(looped.residuals(TASKS), mapped.residuals(TASKS), atol=2e-3, rtol=0)
    assert {type(ensemble) for ensemble in looped._recent} == {Modules}
    counts = [f.networks[0][1].num_batches_tracked.item() for f in mapped.functions(TASKS)]
    assert len(set(counts)) > 1


def test_dropout_trains_in_a_batch_and_is_off_afterwards():
    regressor = bound(lambda n: nn.Sequential(plain(n)[:2], nn.Dropout(0.1), nn.Linear(8, 1)))
    assert regressor.variances(TASKS[:1]) < 0.4
    assert [type(ensemble) for ensemble in regressor._recent] == [MappedModules]
    (function,) = regressor.functions(TASKS[:1])
    assert torch.equal(function(table()[:1]), function(table()[:1]))


@pytest.mark.parametrize("rows", [41, 6000])
def test_a_pass_takes_each_row_of_the_other_folds_once(rows):
    folds = Folds(torch.arange(rows).expand(2, -1), [Task.of(0, [1])])
    blocks = zip(range(rows // 4), folds.batches(3, 0), strict=False)
    seen = torch.cat([folds.pairs(block, folds.picks)[1] for _, block in blocks], 1)
    for fold, numbers in enumerate(seen):
        assert sorted(numbers.tolist()) == [r for r in range(rows // 4 * 4) if r % 4 != fold]


def test_the_perceptrons_backward_pass_is_autograds():
    ensemble = Perceptrons(TASKS, 4, 0, torch.device("cpu"))
    weights = (0.3 * normal(*ensemble.state[0].shape)).requires_grad_()
    inputs, targets = normal(12, 3, 7, seed=1), normal(12, 7, seed=2)
    loss = (ensemble.predict([weights], [], inputs) - targets).square().mean(1).sum()
    (found,) = ensemble.gradients([weights.detach()], [], inputs, targets)
    torch.testing.assert_close(found, torch.autograd.grad(loss, weights)[0])


def test_scaled_adam_is_adam_at_each_entrys_rate():
    ours, theirs = torch.zeros(2, dtype=torch.float64), torch.zeros(2, dtype=torch.float64)
    rates = torch.tensor([1, 0.25], dtype=torch.float64)
    scaled = ScaledAdam([ours], [rates], 1000)
    adam = torch.optim.Adam([theirs], scaled.defaults["lr"], scaled.defaults["betas"])
    for gradient in normal(10, 2):
        ours.grad = theirs.grad = gradient
        scaled.step()
        adam.step()
    torch.testing.assert_close(ours, theirs * rates)


@pytest.mark.parametrize("factory", [None, plain])
def test_a_fitted_function_is_a_differentiable_module(factory):
    (function,) = bound(factory).functions(TASKS[:1])
    x = table()[:1]
    assert (function(x, None) - 1.3 * x[0].mul(2).sin()).std() < 0.35
    assert function(x).dtype == torch.float64
    assert not function(x).requires_grad
    assert function(x.to("meta")).is_meta
    assert all(p.is_meta for p in copy.deepcopy(function).to("meta").parameters())
    assert torch.autograd.gradcheck(function.double(), x[:, :5].clone().requires_grad_())
    function.requires_grad_()(x).square().sum().backward()
    assert all(parameter.grad.any() for parameter in function.parameters())


def test_a_perceptron_is_rebuilt_from_its_tensors(tmp_path):
    function = bound().functions(TASKS)[2]
    torch.save(function.state_dict(), tmp_path / "weights.pt")
    rebuilt = PerceptronFunction(**torch.load(tmp_path / "weights.pt", weights_only=True))
    assert torch.equal(rebuilt(table()[:2]), function(table()[:2]))
    with pytest.raises(ValueError, match="second_bias"):
        PerceptronFunction(first=torch.zeros(1))


def test_a_function_is_not_trained_again_unless_it_was_forgotten(monkeypatch):
    calls, train = [], networks.train
    monkeypatch.setattr(networks, "train", lambda *arguments: calls.append(train(*arguments)))
    values = []
    for room, trainings in ((1 << 20, 1), (0, 3)):
        monkeypatch.setattr(networks, "_REMEMBERED_WEIGHTS", room)
        regressor = bound(steps=20)
        regressor.residuals(TASKS)
        values.append(regressor.functions(TASKS[2:])[0](table()[:2]))
        assert len(calls) == trainings
    torch.testing.assert_close(*values, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"factory": nn.Linear(1, 1)}, "factory is a Linear"),
        ({"optimizer": "adam"}, "optimizer is a str"),
        ({"steps": 0}, "steps=0"),
        ({"batch_size": 0.5}, "batch_size=0.5"),
        ({"averaging": 2}, "averaging=2"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        Network(**settings)
