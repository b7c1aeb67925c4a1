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


def gram(x, bandwidth=1.0):
    """`x` is (rows,) or (rows, columns)."""
    x = np.asarray(x).reshape(len(x), -1)
    return np.exp(-((x[:, None] - x) ** 2).sum(-1) / (2 * bandwidth**2))


def centred(matrix):
    return matrix - matrix.mean(0) - matrix.mean(1, keepdims=True) + matrix.mean()


def hsic_statistic(x, y, bandwidth_x, bandwidth_y):
    return (centred(gram(x, bandwidth_x)) * centred(gram(y, bandwidth_y))).sum() / len(x)


def median_bandwidth(x):
    x = np.asarray(x).reshape(len(x), -1)
    squares = ((x[:, None] - x) ** 2).sum(-1)
    return np.sqrt(np.median(squares[squares > 0]) / 2)


def kernel_correlations(x, y):
    ridge, bandwidth = (0.02, 1.0) if len(x) <= 1000 else (0.002, 0.5)
    grams = [centred(gram(standardise(v), bandwidth)) for v in (x, y)]
    first, second = (np.linalg.solve(k + len(x) * ridge / 2 * np.eye(len(x)), k) for k in grams)
    return np.linalg.svd(first @ second, compute_uv=False)
