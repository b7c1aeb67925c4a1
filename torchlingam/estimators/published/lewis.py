"""LEWIS."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor

from torchlingam.errors import DataError, listing


@dataclass
class LEWIS:
    """How necessary and how sufficient a value is for a yes/no outcome (Galhotra et al., 2021).

    Parameters
    ----------
    epsilon : float
        A score is 0 if the event that it is conditional on is less likely than this.
    random_state : int
        Seeds the forests that estimate each probability.
    """

    epsilon: float = 1e-10
    random_state: int = 0

    def get_scores(
        self,
        df: pd.DataFrame,
        x_names: Sequence[Hashable],
        x_values: Sequence[Any],
        x_prime_values: Sequence[Any],
        o_name: Hashable,
        k_names: Sequence[Hashable] = (),
        k_values: Sequence[Any] = (),
        c_names: Sequence[Hashable] = (),
    ) -> tuple[float, float, float]:
        """Necessity, sufficiency, and both at once. They assume that x never hurts.

        Parameters
        ----------
        x_names, x_values, x_prime_values
            The causes, the values in question, and those to compare them with.
        o_name
            The outcome, which holds 0 and 1.
        k_names, k_values
            The context to answer for.
        c_names
            The confounders to adjust for.
        """
        if not isinstance(df, pd.DataFrame) or str in map(type, (x_names, k_names, c_names)):
            raise ValueError("df must be a DataFrame, and the names must be lists.")
        if not len(x_names) == len(x_values) == len(x_prime_values) > 0:
            raise ValueError("x_names, x_values and x_prime_values must have one length.")
        if len(k_names) != len(k_values):
            raise ValueError("k_names and k_values must have one length.")
        given = [*k_names, *x_names]
        names = [*given, *(name for name in c_names if name not in given)]
        if absent := [str(name) for name in (*names, o_name) if name not in df]:
            raise DataError(f"The table has no column {listing(absent)}.")
        if df[names].isna().any(axis=None) or not df[o_name].isin((0, 1)).all():
            raise DataError(f"{o_name!r} must hold only 0 and 1, and no column may have gaps.")
        rows, outcome = df[names].to_numpy(float), df[o_name].to_numpy(float)
        asked = np.array([[*k_values, *own] for own in (x_values, x_prime_values)], float)

        def forest(width: int, targets: np.ndarray) -> Any:
            model = RandomForestRegressor(random_state=self.random_state)
            return model.fit(rows[:, :width], targets)

        # Each row's chance under x and under x', averaged over the confounders of either group.
        rest, model = rows[:, len(given) :], forest(len(names), outcome)
        done = np.stack([model.predict(np.c_[np.tile(own, (len(rows), 1)), rest]) for own in asked])
        (seen, _, undone), (seen_prime, redone, _) = forest(
            len(given), np.c_[outcome, done.T]
        ).predict(asked)
        both = (change := done[0] - done[1]).mean()
        if len(k_names):
            both = forest(len(k_names), change).predict(asked[:1, : len(k_names)])[0]
        necessity = (seen - undone) / seen if seen > self.epsilon else 0
        sufficiency = (
            (redone - seen_prime) / (1 - seen_prime) if 1 - seen_prime > self.epsilon else 0
        )
        first, second, third = np.clip([necessity, sufficiency, both], 0, 1).tolist()
        return first, second, third
