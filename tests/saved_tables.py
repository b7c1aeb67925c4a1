"""A small table, and ways to save it and read it back."""

import io

import numpy as np
import pandas as pd
from pandas.testing import assert_frame_equal

import torchlingam as tl


def chain(rows):
    rng = np.random.default_rng(0)
    a = rng.uniform(500, 3000, rows)
    b = 0.5 * a + rng.uniform(-2500, 1500, rows)
    return pd.DataFrame({"a": a, "b": b, "c": 0.01 * b + rng.uniform(0, 9, rows)}).round(2)


def drawn(*levels, rows=300):
    return np.random.default_rng(1).choice(np.array(levels, object), rows)


DATA = chain(300)
TEXT = DATA.to_csv(index=False)
BODY = TEXT.partition("\n")[2]
SHUFFLED = np.random.default_rng(2).permutation(300)
DAYS = pd.date_range("2024-01-01", periods=300)


def read(content, **options):
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(index=False)
    content = content.encode() if isinstance(content, str) else content
    return tl.read_table(io.BytesIO(content), **options)


def notes(frame):
    return " ".join(frame.attrs["notes"])


def assert_same(frame, expected=DATA):
    assert_frame_equal(frame.reset_index(drop=True), expected.reset_index(drop=True), rtol=1e-12)


def with_cell(value, data=DATA, row=3):
    data = data.astype(object)
    data.loc[row, "b"] = value
    return data.to_csv(index=False)
