import copy
import itertools

import pytest
import torch
from torch.nn.functional import layer_norm

import torchlingam as tl
from tests.data import normal
from torchlingam import functional as F
from torchlingam.functional.ordering import batch_order
from torchlingam.functional.running import running_order


def table(rows=200, variables=5, seed=0):
    return torch.tensor(tl.datasets.random_graph(variables, rows, seed=seed).data.to_numpy())


def order_among(x, columns):
    return [columns[place] for place in F.causal_order(x[:, columns], strict=True)]


@pytest.mark.parametrize("value", [0, 3.5, torch.nan, torch.inf])
def test_a_column_without_information_comes_first_and_spares_the_batch(value):
    x = torch.stack([table(seed=seed) for seed in range(3)])
    sound = F.causal_order(x).tolist()
    x[1, :, 3] = value
    x[1, :, 1] = 0
    expected = [sound[0], [1, 3, *order_among(x[1], [0, 2, 4])], sound[2]]
    assert F.causal_order(x).tolist() == expected


def test_a_layer_that_is_dead_or_nearly_so_still_has_an_order():
    x = torch.zeros(20, 3)
    assert F.causal_order(x).tolist() == [0, 1, 2]
    x[4, 0] = 1
    assert F.causal_order(x).tolist() == [1, 2, 0]


def test_sums_come_last_wherever_they_stand():
    sources = normal(2000, 40).erf()
    sums = sources @ normal(40, 3, seed=1)
    x = torch.cat([sums[:, :2], sources, sums[:, 2:]], 1)
    assert F.causal_order(x).tolist() == [*order_among(x, list(range(2, 42))), 0, 1, 42]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_layer_norm_and_a_dead_unit_give_an_order_that_adjacency_takes(dtype):
    x = layer_norm(table().to(dtype), [5])
    x = torch.cat([x, x[:, :1].abs().neg().relu()], 1).requires_grad_()
    first, *middle, last = order = F.causal_order(x).tolist()
    assert first == 5
    assert middle == order_among(x, sorted(set(range(5)) - {last}))
    assert (5 - F.causal_order(x.flip(1))).tolist() == order
    assert torch.autograd.grad(F.adjacency(x, order, 1e-3).sum(), x)[0].isfinite().all()


def test_a_mask_is_the_same_as_taking_the_rows():
    x = torch.stack([table(seed=seed) for seed in range(4)])
    mask = torch.arange(200).flip(0) < torch.tensor([[30], [200], [30], [3]])
    expected = [F.causal_order(x[i, mask[i]]).tolist() for i in range(3)] + [list(range(5))]
    assert F.causal_order(x).tolist() != expected
    assert F.causal_order(x.where(mask[..., None], torch.nan), mask=mask).tolist() == expected
    assert torch.equal(F.causal_order(x, mask=mask[0]), F.causal_order(x[:, -30:]))
    with pytest.raises(TypeError, match="mask must be a Tensor of bool"):
        F.causal_order(x, mask=mask.long())


def test_the_order_works_under_vmap_and_in_one_compiled_graph():
    x = torch.stack([table(seed=seed) for seed in range(3)])
    x[1, :, 2] = 0
    mask = normal(3, 200) > 0

    def order(x, mask):
        return F.causal_order(x, mask=mask)

    def loss(x):
        return F.adjacency(x, F.causal_order(x), 1e-3).square().sum()

    assert torch.equal(torch.vmap(order)(x, mask), order(x, mask))
    assert torch.equal(torch.vmap(order, (None, 0))(x[0], mask), order(x[[0, 0, 0]], mask))
    torch.testing.assert_close(torch.vmap(torch.func.grad(loss))(x), torch.func.grad(loss)(x))
    torch.compiler.reset()
    compiled = torch.compile(order, fullgraph=True, backend="aot_eager")
    for rows in (200, 100):
        assert torch.equal(
            compiled(x[:, :rows], mask[:, :rows]), order(x[:, :rows], mask[:, :rows])
        )


def stream(seed, steps, variables=8):
    sample = tl.datasets.random_graph(variables, 128 * steps, degree=2, seed=seed)
    return torch.tensor(sample.data.to_numpy()).float().split(128), sample.graph


def changes(orders):
    return sum(not torch.equal(*pair) for pair in itertools.pairwise(orders))


@pytest.mark.parametrize("seed", range(3))
def test_the_running_order_is_steady_and_right_and_follows_a_change(seed):
    module = tl.nn.RunningOrder(8, window=2048)
    for batches, graph in (stream(seed, 60), stream(seed + 10, 60)):
        assert tl.metrics.edges_against_order(module.order.tolist(), graph) > 0
        orders = [module(batch) for batch in batches][19:]
        assert changes(orders) <= 2
        assert tl.metrics.edges_against_order(orders[-1].tolist(), graph) == 0


def test_the_running_order_is_steady_on_collinear_and_dead_columns():
    module = tl.nn.RunningOrder(9, window=1024)
    batches = (torch.cat([layer_norm(b, [8]), 0 * b[:, :1]], 1) for b in stream(0, 50)[0])
    orders = [module(batch) for batch in batches][9:]
    assert changes(orders) <= 2
    assert orders[-1][0] == 8


def test_the_running_order_keeps_its_state_as_batch_norm_does():
    x = table(300).float().requires_grad_()
    module, restored = tl.nn.RunningOrder(5, window=250), tl.nn.RunningOrder(5, window=250)
    assert module(x[:3]).tolist() == list(range(5))
    first = module(x[3:200])
    assert torch.equal(first, F.causal_order(x[:200]))
    state = copy.deepcopy(module.state_dict())
    assert torch.equal(module.eval()(x.flip(1)), first)
    torch.testing.assert_close(module.state_dict(), state)

    restored.load_state_dict(state)
    assert torch.equal(restored.double()(x[200:].view(2, 50, 5)), F.causal_order(x[50:]))
    assert torch.equal(restored.recent, x[50:].double())
    assert not restored.recent.requires_grad
    restored.reset_running_stats()
    torch.testing.assert_close(restored.float().state_dict(), type(module)(5, 250).state_dict())


def test_the_running_order_skips_masked_and_broken_rows_when_compiled():
    x, module = table(), tl.nn.RunningOrder(5, dtype=torch.float64)
    x[120, 1] = torch.inf
    torch.compiler.reset()
    compiled = torch.compile(module, fullgraph=True, backend="aot_eager")
    order = compiled(x, torch.arange(200) >= 120)
    assert module.rows_seen == 79
    assert torch.equal(module.recent[-79:], x[121:])
    assert torch.equal(order, F.causal_order(x[121:]))


def test_bad_input_to_the_running_order_is_named():
    with pytest.raises(ValueError, match=r"window=8 .* 12 or more"):
        tl.nn.RunningOrder(10, window=8)
    with pytest.raises(ValueError, match=r"rows, 4\); got \(200, 5\)"):
        tl.nn.RunningOrder(4)(table())


def test_opcheck():
    x, module = table(30), tl.nn.RunningOrder(5, window=20)
    torch.library.opcheck(batch_order, (x[None], x[None, :, 0] > -1e9, "pwling", False))
    torch.library.opcheck(running_order, (module.recent, module.rows_seen, module.order, x, None))
