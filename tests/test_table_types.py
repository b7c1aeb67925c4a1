"""One table in the types that different libraries give it."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import torchlingam as tl
from tests.data import edge_set, outside_the_model
from tests.simulations import chain

pytestmark = outside_the_model


def graded(*labels):
    X = chain(0, 800, (0.9,))
    score = X.b + np.random.default_rng(1).logistic(size=len(X))
    return X.assign(grade=np.array(labels, object)[pd.qcut(score, len(labels), labels=False)])


def edges(table, **options):
    return tl.AutoLiNGAM(mechanisms="linear", **options).fit(table).graph_.edges()


def test_booleans_are_two_levels_however_they_come():
    X = graded(False, True).astype({"grade": bool})
    expected = edges(X.astype({"grade": int}))
    assert len(expected) == 2
    pd.testing.assert_frame_equal(edges(X, categorical=["grade"]), expected)
    saved = tl.read_table(io.StringIO(X.to_csv(index=False).replace("True", "TRUE")))
    pd.testing.assert_frame_equal(edges(saved), expected)


@pytest.mark.parametrize("labels", [("low", "mid", "top"), ("0", "1", "2+")])
def test_arrow_backed_text_and_chunks_are_read_as_pandas_reads_the_whole(labels):
    X = graded(*labels).sort_values("grade", ignore_index=True)
    text = X.assign(grade=X.grade[40:]).to_csv(index=False)
    expected = edges(pd.read_csv(io.StringIO(text)))
    arrow = pd.read_csv(io.StringIO(text), dtype_backend="pyarrow")
    chunks = tl.Chunked(lambda: pd.read_csv(io.StringIO(text), chunksize=40))
    for table in (arrow, chunks):
        pd.testing.assert_frame_equal(edges(table), expected)


def test_any_kind_of_date_is_a_time():
    X = tl.datasets.random_series(3, 200).data.reset_index(drop=True).drop(index=range(50, 60))
    days = pd.Timestamp("2021-03-01") + pd.to_timedelta(X.index, "D")
    expected = tl.VARLiNGAM().fit(X.assign(day=days), time="day").adjacency_matrices_
    dated = X.assign(day=days.date).reset_index(drop=True)
    for table in (dated, pa.table(dated), pa.table(dated).to_pandas(types_mapper=pd.ArrowDtype)):
        found = tl.VARLiNGAM().fit(table, time="day").adjacency_matrices_
        np.testing.assert_allclose(found, expected)


def test_outer_spaces_make_no_level_and_letter_case_is_named():
    X = graded("no", "yes")
    padded = X.assign(grade=X.grade.mask(X.index % 3 == 0, X.grade + " "))
    pd.testing.assert_frame_equal(edges(padded), edges(X))
    cased = X.assign(grade=X.grade.mask(X.index % 3 == 0, X.grade.str.title()))
    with pytest.warns(tl.AssumptionWarning, match="'No', 'no', 'Yes' and 'yes' in 'grade'"):
        assert edge_set(tl.AutoLiNGAM().fit(cased).graph_)
