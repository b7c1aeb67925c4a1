"""The published formulas in plain NumPy, sharing no code with the library."""

import numpy as np


def standardise(x):
    x = x - x.mean(-1, keepdims=True)
    return x / x.std(-1, keepdims=True)


def entropy(u):
    log_cosh = np.logaddexp(u, -u) - np.log(2)
    odd = u * np.exp(-(u**2) / 2)
    gaussian = (1 + np.log(2 * np.pi)) / 2
    return gaussian - 79.047 * (log_cosh.mean(-1) - 0.37457) ** 2 - 7.4129 * odd.mean(-1) ** 2


def residual(x, on):
    return standardise(x - (x * on).mean(-1, keepdims=True) * on)


def likelihood_ratio(x, y):
    return entropy(y) + entropy(residual(x, y)) - entropy(x) - entropy(residual(y, x))


def scores(columns):
    return np.array(
        [
            (np.minimum(0, likelihood_ratio(x, np.delete(columns, i, 0))) ** 2).sum()
            for i, x in enumerate(columns)
        ]
    )


def all_pairs_order(table):
    columns = standardise(np.asarray(table, float).T)
    left, order = list(range(len(columns))), []
    while len(left) > 1:
        best = int(scores(columns).argmin())
        order.append(left.pop(best))
        columns = residual(np.delete(columns, best, 0), columns[best])
    return order + left
