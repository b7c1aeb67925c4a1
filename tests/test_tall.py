"""Tables that the default reads in blocks: tall ones, chunks and memory maps."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

import torchlingam as tl
from tests.data import edge_set, outside_the_model
from tests.simulations import chain, clinic
from torchlingam import datasets, metrics
from torchlingam.table.convert import read_source
from torchlingam.table.gate import checked_table, with_gaps_redrawn
from torchlingam.table.sampling import RowKeys

pytestmark = outside_the_model

SAMPLE = datasets.random_graph(8, 60_000)
MODEL = tl.AutoLiNGAM().fit(SAMPLE.data)


def parts(table, rows=7001):
    return [table[start : start + rows] for start in range(0, len(table), rows)]


def test_weights_come_from_every_row():
    assert metrics.f1(MODEL.graph_, SAMPLE.graph) == 1
    X = SAMPLE.data.to_numpy()
    for child, row in enumerate(MODEL.adjacency_matrix_):
        design = np.c_[X[:, row != 0], np.ones(len(X))]
        expected = np.linalg.lstsq(design, X[:, child])[0]
        np.testing.assert_allclose([*row[row != 0], MODEL.intercept_[child]], expected, atol=1e-8)


@pytest.mark.parametrize("form", ["list", "sorted", "function", "loader", "map", "read-only"])
def test_chunks_give_the_whole_tables_result(form, tmp_path):
    X = SAMPLE.data.to_numpy()
    np.save(tmp_path / "X.npy", X)
    shuffled = DataLoader(TensorDataset(torch.tensor(X)), 9000, True, generator=torch.Generator())
    data = {
        "list": tl.Chunked(
            [part.iloc[:, :: 1 - 2 * (i % 2)] for i, part in enumerate(parts(SAMPLE.data))]
        ),
        "sorted": tl.Chunked(parts(SAMPLE.data.sort_values("x3"))),
        "function": tl.Chunked(lambda: iter(parts(X))),
        "loader": tl.Chunked(shuffled),
        "map": np.load(tmp_path / "X.npy", mmap_mode="r"),
        "read-only": np.broadcast_to(X, X.shape)[::-1],
    }[form]
    model = tl.AutoLiNGAM().fit(data)
    pd.testing.assert_frame_equal(model.graph_.edges(), MODEL.graph_.edges(), atol=1e-9)
    cause, outcome = MODEL.graph_.edges().iloc[0, :2]
    found, expected = model.effect(data, cause, outcome), MODEL.effect(SAMPLE.data, cause, outcome)
    assert [found.lower, found.upper] == pytest.approx([expected.lower, expected.upper])
    assert model.diagnose(data).verdict == MODEL.diagnose(SAMPLE.data).verdict


@pytest.mark.parametrize("rows", [3000, 40_000])
@pytest.mark.parametrize("kind", ["curved", "mixed"])
def test_chunks_with_curves_categories_and_gaps(kind, rows):
    X = clinic(0, rows) if kind == "curved" else chain(0, rows)
    if kind == "mixed":
        X = X.assign(d=np.where(X.d > 0, "high", "low"), b=X.b.mask(X.index % 7 == 0))
    whole, chunked = (
        tl.AutoLiNGAM().fit(t) for t in (X, tl.Chunked(parts(X.sort_values(X.columns[0]))))
    )
    assert len(whole.graph_.edges()) == 3 + (kind == "curved")
    found, expected = chunked.graph_.edges(), whole.graph_.edges()
    np.testing.assert_allclose(found.pop("forward"), expected.pop("forward"), atol=0.01)
    pd.testing.assert_frame_equal(found, expected, atol=1e-6)


def test_more_rows_are_read_for_what_is_unclear():
    noise = np.random.default_rng(0).gamma(400, size=(400_000, 3))
    model = tl.AutoLiNGAM().fit(noise.cumsum(1))
    assert edge_set(model.graph_) == {("x0", "x1"), ("x1", "x2")}
    assert not edge_set(tl.AutoLiNGAM().fit(noise.cumsum(1)[:2000]).graph_)


@pytest.mark.parametrize("count", [1, 4])
def test_outliers_are_found_outside_the_sample(count):
    X = SAMPLE.data.set_axis(range(100, 60_100)).copy()
    rows = [777, 20_000, 33_333, 50_001][:count]
    X.loc[rows, "x2"] += 300 * X.x2.std() * np.arange(1, count + 1)
    for data in (X, tl.Chunked(parts(X))):
        model = tl.AutoLiNGAM().fit(data)
        assert sorted(model.excluded_rows_) == rows
        np.testing.assert_allclose(model.adjacency_matrix_, MODEL.adjacency_matrix_, atol=2e-3)
        np.testing.assert_allclose(model.summary(data).weight, model.graph_.edges().weight)


def test_a_deep_graph_keeps_its_digits():
    noise = np.random.default_rng(0).uniform(size=(30_000, 4))
    X = (noise * [1, 1, 1e-9, 1e-9]).cumsum(1)
    order = tl.PriorKnowledge(tiers=[[0], [1], [2], [3]])
    found = tl.AutoLiNGAM(prior_knowledge=order).fit(tl.Chunked(parts(X))).adjacency_matrix_
    np.testing.assert_allclose(found, np.eye(4, k=-1), atol=0.03)


def test_repeated_rows_are_sampled_in_proportion():
    squares = torch.tensor(np.random.default_rng(0).choice([1.0, 2, 3], 30_000, p=[0.6, 0.3, 0.1]))
    keys = RowKeys()
    chosen = squares[torch.cat([keys(block) for block in squares.split(999)]) < 0.1]
    np.testing.assert_allclose(chosen.unique(return_counts=True)[1], [1800, 900, 300], rtol=0.06)


def test_other_draws_for_the_gaps_leave_the_same_rows_in_a_sample():
    X = datasets.random_graph(4, 3000).data
    X.loc[::9, "x3"] = np.nan
    table = checked_table(replace(read_source(X), may_have_gaps=True))
    other = with_gaps_redrawn(table, table.gaps.nearest_seen)
    assert table.gaps.copies == 3
    assert not torch.equal(table.columns, other.columns)
    first, second = (own.sample(500).columns for own in (table, other))
    assert first.shape[1] == pytest.approx(1500, rel=0.1)
    torch.testing.assert_close(first[:3], second[:3])


def test_rounding_does_not_tell_repeated_rows_apart():
    squares = torch.tensor([2.5, 7.0, 2.5, 2.5], dtype=torch.float64)
    rounded = squares + torch.tensor([0, 0, 4.5e-16, 0], dtype=torch.float64)
    assert len(rounded.unique()) == 3
    np.testing.assert_allclose(RowKeys()(rounded), RowKeys()(squares), atol=1e-9)


def changing(change):
    passes = iter(range(99))
    return tl.Chunked(lambda: parts(change(SAMPLE.data) if next(passes) else SAMPLE.data))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: changing(lambda X: X[:-1]), "changed between passes: it had 60,000 rows"),
        (lambda: changing(lambda X: X.assign(x1=X.x1 * 1.001)), "changed between passes"),
        (
            lambda: tl.Chunked([SAMPLE.data, SAMPLE.data.rename(columns={"x1": "y"})]),
            "'x1' and 'y'",
        ),
        (lambda: tl.Chunked([np.ones((9, 3)), np.ones((9, 2))]), "chunk 2 is a ndarray with 2"),
        (lambda: tl.Chunked([]), "no rows"),
    ],
)
def test_a_bad_source_is_named(make, message):
    with pytest.raises(tl.DataError, match=message):
        tl.AutoLiNGAM().fit(make())


def test_what_cannot_take_chunks_says_so():
    with pytest.raises(TypeError, match="only once"):
        tl.Chunked(iter([]))
    with pytest.raises(tl.DataError, match="only AutoLiNGAM"):
        tl.DirectLiNGAM().fit(tl.Chunked([SAMPLE.data]))


def test_a_source_may_fill_one_buffer_again_and_again():
    data = tl.datasets.random_graph(6, 2000).data.to_numpy()

    def parts():
        buffer = np.empty((500, 6))
        for part in np.split(data, 4):
            buffer[:] = part
            yield buffer

    found = tl.AutoLiNGAM().fit(tl.Chunked(parts)).adjacency_matrix_
    np.testing.assert_allclose(found, tl.AutoLiNGAM().fit(data).adjacency_matrix_)


@pytest.mark.parametrize("rows", [500, 30_000])
def test_a_field_of_packed_records_is_read(rows):
    data = tl.datasets.random_graph(6, rows).data.to_numpy()
    records = np.zeros(rows, [("id", "u1"), ("values", "f8", 6)])
    records["values"] = data
    found = tl.AutoLiNGAM().fit(records["values"]).adjacency_matrix_
    np.testing.assert_allclose(found, tl.AutoLiNGAM().fit(data).adjacency_matrix_)
