"""Large files, a block at a time."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import torchlingam as tl
from tests.saved_tables import DATA, assert_same, chain, drawn, with_cell

pytestmark = pytest.mark.filterwarnings("ignore:(Left out|Read|Kept) ")


LONG = chain(25_000)
LATE = LONG.index >= 21_000


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_chunks_add_up_to_the_table_though_its_head_misleads(tmp_path, suffix):
    table = LONG.assign(
        number=LONG.index,
        fixed=1,
        twice=2 * LONG.a,
        arm=np.where(LATE, "y", "x"),
        target=np.where(LATE, "b", ""),
        rare=(LONG.index % 11_000 == 10_999) * 1,
        added=pd.Series(drawn("p", "q", rows=len(LONG))).where(LATE),
        parts=LONG.b.where(~LATE, LONG.a + LONG.c**2),
        note=drawn("two\nlines", "one", "none", rows=len(LONG)),
    )
    path, options = tmp_path / f"data{suffix}", {"groups": "arm", "interventions": "target"}
    table.to_csv(path, index=False) if suffix == ".csv" else table.to_parquet(path)
    whole, source = tl.read_table(path, **options), tl.read_chunks(path, rows=4000, **options)
    assert list(whole) == [*DATA, "arm", "rare", "added", "parts", "note"]
    for _ in range(2):
        chunks = list(source())
        assert max(map(len, chunks)) == 4000
        assert all(chunk.attrs == whole.attrs for chunk in chunks)
        assert_frame_equal(pd.concat(chunks).astype(object), whole.astype(object))


def test_chunks_lose_a_footer_and_refuse_a_late_misfit(tmp_path):
    path = tmp_path / "data.csv"
    path.write_text(LONG[:20_000].to_csv(index=False) + ",".join(map(str, LONG[:20_000].sum())))
    source = tl.read_chunks(path, rows=10_000)
    with pytest.warns(UserWarning, match="line 20002 as totals"):
        assert_same(pd.concat(source()), LONG[:20_000])
    path.write_text(with_cell("1,5", LONG, row=20_000))
    with pytest.raises(tl.DataError, match="line 20002 holds '1,5'"):
        list(tl.read_chunks(path, rows=5000)())


def test_parquet_is_read_as_a_folder_of_parts_and_under_any_name(tmp_path):
    data = DATA.assign(site=["east"] * 100 + ["west"] * 200)
    data.to_parquet(tmp_path / "folder", partition_cols=["site"])
    (tmp_path / "folder" / "_SUCCESS").touch()
    data.to_parquet(tmp_path / "part-0")
    data.to_parquet(tmp_path / "x.parquet.gzip", compression="gzip")
    for path in tmp_path.iterdir():
        for frame in (tl.read_table(path), pd.concat(tl.read_chunks(path, rows=70)())):
            assert_same(frame[[*DATA]])
            assert frame.site.tolist() == data.site.tolist()
    (tmp_path / "folder" / "a.txt").write_text("some notes about it")
    with pytest.raises(tl.DataError, match="folder must hold the Parquet parts"):
        tl.read_table(tmp_path / "folder")
