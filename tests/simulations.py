"""Small systems whose equations are written out, so that their true answers are known."""

import numpy as np
import pandas as pd


def clinic(seed, rows=5000, dose=None):
    """Curved effects. With `dose`, the same patients had they been given that."""
    noise = np.random.default_rng(seed).uniform(-1, 1, (4, rows))
    X = pd.DataFrame({"age": 2 * noise[0]})
    X["dose"] = np.tanh(1.5 * X.age) + noise[1] if dose is None else dose
    X["blood"] = X.dose**2 + 0.6 * noise[2]
    X["pain"] = np.sin(X.age) - 2 * np.tanh(X.blood - 1) + 0.5 * noise[3]
    return X


def chain(seed, rows=2000, weights=(0.9, -0.8, 0.9), noise="laplace"):
    draws = getattr(np.random.default_rng(seed), noise)(size=(len(weights) + 1, rows))
    for place, weight in enumerate(weights):
        draws[place + 1] += weight * draws[place]
    return pd.DataFrame(draws.T, columns=list("abcdefgh"[: len(draws)]))
