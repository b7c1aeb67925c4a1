"""Finds the dose with the least pain, by gradient descent through a fitted model."""

import numpy as np
import pandas as pd
import torch

import torchlingam as tl

noise = np.random.default_rng(0).uniform(-1, 1, (5, 3000))
X = pd.DataFrame({"age": 2 * noise[0]})
X["dose"] = 2 + 0.5 * X.age + 1.5 * noise[1]
X["relief"] = 4 * np.tanh(X.dose / 2) + 0.4 * noise[2]
X["nausea"] = 0.25 * X.dose**2 + 0.4 * noise[3]
X["pain"] = 5 + 0.5 * X.age - X.relief + X.nausea + 0.4 * noise[4]

scm = tl.RESIT().fit(X).structural_model_
patients, pain = torch.tensor(X.to_numpy()), X.columns.get_loc("pain")
dose = torch.tensor(3.5, dtype=torch.float64, requires_grad=True)
optimiser = torch.optim.SGD([dose], lr=0.3)
for _ in range(40):
    optimiser.zero_grad()
    scm.counterfactual(patients, do={"dose": dose})[:, pain].mean().backward(inputs=[dose])
    optimiser.step()

doses = np.linspace(0, 4, 401)
best = doses[(0.25 * doses**2 - 4 * np.tanh(doses / 2)).argmin()]
print(f"The model's best dose is {dose.item():.2f}. The true one is {best:.2f}.")
