"""A total is left out whether or not its table was rounded when it was saved."""

import numpy as np
import pandas as pd
import pytest

import torchlingam as tl
from tests.data import outside_the_model
from tests.simulations import chain

pytestmark = outside_the_model

DERIVED = {
    "a sum": lambda X: X.assign(total=X.a + X.c),
    "a sum that comes first": lambda X: pd.concat([(X.a + X.c).rename("total"), X], axis=1),
    "a difference": lambda X: X.assign(change=X.d - X.b),
    "a mean": lambda X: X.assign(mean=X[["a", "b", "d"]].mean(axis=1)),
    "a mean that comes first": lambda X: pd.concat([X.mean(axis=1).rename("mean"), X], axis=1),
    "the last share": lambda X: X.assign(rest=100 - X.a - X.b - X.c),
    "a subtotal too": lambda X: X.assign(subtotal=X.a + X.b, total=X.a + X.b + X.d),
}
SAVED = {
    "decimals": lambda X: X.round(2),
    "digits": lambda X: X.map(lambda value: float(f"{value:.4g}")),
    "single precision": lambda X: X.round(3).astype("float32"),
    "gaps": lambda X: X.round(2).mask(np.random.default_rng(1).random(X.shape) < 0.01),
}


def parts(rows=1000):
    return chain(0, rows, weights=(0.8, -0.7, 0.9))


def kept(X):
    return sorted(tl.AutoLiNGAM().fit(X).graph_.variables.names)


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("derived", DERIVED)
def test_it_gives_the_graph_of_the_parts(derived, saved):
    model = tl.AutoLiNGAM().fit(X := SAVED[saved](DERIVED[derived](parts())))
    assert sorted(model.graph_.variables.names) == list("abcd")
    assert model.graph_.edges().equals(tl.AutoLiNGAM().fit(X[list("abcd")]).graph_.edges())
    assert "combination" in model.explanation_


@pytest.mark.filterwarnings("ignore:Left out ")
def test_a_file_and_its_chunks_lose_it_too(tmp_path):
    DERIVED["a sum"](parts()).to_csv(path := tmp_path / "t.csv", index=False, float_format="%.2f")
    assert list(tl.read_table(path)) == list("abcd")
    assert kept(tl.Chunked(tl.read_chunks(path, rows=300))) == list("abcd")


def test_a_tall_table_loses_it_too():
    X = DERIVED["a sum"](parts(20_000)).round(2)
    assert kept(tl.Chunked(lambda: (X[at : at + 5000] for at in range(0, 20_000, 5000)))) == [
        *"abcd"
    ]


@pytest.mark.parametrize(
    ("weight", "noise", "decimals"), [(1, 0.3, 2), (1, 2, 0), (2, 0.4, 0), (20, 3, 0)]
)
def test_an_outcome_of_whole_settings_stays(weight, noise, decimals):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 200, (500, 3)), columns=list("abc"))
    X["y"] = (weight * (X.a + X.b + X.c) + noise * rng.normal(size=500)).round(decimals)
    assert kept(X) == kept(X.iloc[:, ::-1]) == list("abcy")


def test_one_row_that_breaks_it_keeps_it():
    X = DERIVED["a sum"](parts()).round(2)
    X.loc[900, "total"] += 0.03
    assert "total" in kept(X)


def test_a_named_method_still_takes_it():
    assert len(tl.DirectLiNGAM().fit(DERIVED["a sum"](parts()).round(2)).causal_order_) == 5
