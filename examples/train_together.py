"""An encoder and a structural model, trained end to end as one density.

Three sensors each pick up a little of the others' signals. The encoder undoes that, and the
structural model says how the signals cause each other. Experiments that set one signal at a time
are what tells the two apart, and `log_prob(do=)` lets their rows count.
"""

import torch

import torchlingam as tl

generator = torch.Generator().manual_seed(0)
weights = torch.tensor([[0, 0, 0], [0.8, 0, 0], [0, -0.7, 0]])
crosstalk = torch.eye(3) + 0.3 * (1 - torch.eye(3))


def signals(target: int | None) -> torch.Tensor:
    noise, kept = torch.randn(2000, 3, generator=generator), torch.ones(3, 1)
    if target is not None:
        noise[:, target], kept[target] = 2 * noise[:, target], 0
    return torch.linalg.solve(torch.eye(3) - weights * kept, noise.T).T


truth = {target: signals(target) for target in (None, 0, 1, 2)}
readings = {target: rows @ crosstalk.T for target, rows in truth.items()}

encoder = torch.nn.Linear(3, 3, bias=False)
torch.nn.init.eye_(encoder.weight)
start = tl.AutoLiNGAM(mechanisms="linear").fit(readings[None], graph=[(0, 1), (1, 2)])
scm = start.structural_model_.float()
optimizer = torch.optim.Adam([*encoder.parameters(), *scm.parameters()], 0.02)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 800)

for _ in range(800):
    loss = -len(readings) * encoder.weight.slogdet().logabsdet
    for target, rows in readings.items():
        codes = encoder(rows[torch.randint(len(rows), (256,), generator=generator)])
        loss = loss - scm.log_prob(codes, do=[] if target is None else [target]).mean()
        if target is not None:  # the law that the experiment drew it from
            loss = loss + (codes[:, target] / 2).square().mean() / 2
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    schedule.step()


def leak(unmixing: torch.Tensor) -> float:
    """The largest share of another signal in any code."""
    mixed = unmixing.detach() @ crosstalk
    return float((mixed / mixed.diagonal()[:, None] - torch.eye(3)).abs().max())


print(f"crosstalk {leak(torch.eye(3)):.2f} before, {leak(encoder.weight):.2f} after")
print("weights", scm.equations.weight.detach())
