import gzip
import io
import warnings

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import torchlingam as tl
from tests.data import shared_folder

pytestmark = pytest.mark.filterwarnings("ignore:(Left out|Read|Kept) ")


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


def spelt(form, swaps="", into="", **saving):
    table = DATA.map(lambda x: form(x).translate(str.maketrans(swaps, into)))
    return table.to_csv(index=False, **saving)


SAVED = {
    "tabs": DATA.to_csv(index=False, sep="\t"),
    "bars": DATA.to_csv(index=False, sep="|"),
    "spaces": DATA.to_csv(index=False, sep=" "),
    "aligned": DATA.to_string(index=False),
    "aligned with an index": DATA.to_string(),
    "NumPy's header": "# " + DATA.to_csv(index=False, sep=" "),
    "spaces and decimal commas": DATA.to_csv(index=False, sep=" ", decimal=","),
    "decimal commas": DATA.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": DATA.to_csv(index=False, decimal=","),
    "stated separator": "sep=;\n" + DATA.to_csv(index=False, sep=";"),
    "byte-order mark": "\ufeff" + TEXT,
    "gzip": gzip.compress(TEXT.encode()),
    "windows": TEXT.replace("\n", "\r\n"),
    "blank rows": "\n" + TEXT.replace("\n", "\n\n,,\n", 5) + ",,\n",
    "title": "Results\n\n" + TEXT,
    "title with a comma": "Results, 2024\n" + TEXT,
    "padded title": "Results,,\n,,\n" + TEXT,
    "details of an export": "Exported by,Ann\nVersion,2\n\n" + TEXT,
    "groups above the names": "in,in,out\n" + TEXT,
    "units": "a,b,c\nmg,,m/s2\n" + BODY,
    "units that are all there": "a,b,c\n(mg),%,1/s\n" + BODY,
    "dashes for no unit": "a,b,c\n-,-,-\n" + BODY,
    "totals": TEXT + ",".join(map(str, DATA.sum())),
    "labelled totals and a remark": TEXT + f"Total,{DATA.b.sum()},\n\nSource: own data\n",
    "means": TEXT + f"Mean,{DATA.b.mean():.1f},{DATA.c.mean():.1f}\n",
    "index": DATA.to_csv(),
    "row names": DATA.to_csv(index_label=False),
    "padding": TEXT.replace(",", " , "),
    "trailing separator": TEXT.replace("\n", ",\n"),
    "semicolons in text": DATA.assign(tags="red; blue").to_csv(index=False),
    "bars in text": DATA.assign(tags="Action|Comedy")[["tags", *DATA]].to_csv(index=False),
    "thousands commas": spelt("{:,.2f}".format),
    "thousands points": spelt("{:,.2f}".format, ",.", ".,", sep=";"),
    "thousands spaces": spelt("{:,.2f}".format, ",.", "\u202f,", sep=";"),
    "thousands apostrophes": spelt("{:,.2f}".format, ",", "'"),
    "typographic minus": spelt(str, "-", "\u2212"),
    "brackets": spelt(lambda x: f"(${-x:,.2f})" if x < 0 else f"${x:,.2f}"),
    "trailing minus": spelt(lambda x: f"{-x}-" if x < 0 else str(x)),
    **{
        form: spelt(form.format)
        for form in (
            "\u20b9{}",
            "R$ {}",
            "CHF {}",
            "Rs. {}",
            "R{}",
            "{} kr",
            "{}\u5186",
            "{}%",
            "{} kg",
        )
    },
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_table(name):
    assert_same(read(SAVED[name]))


REFUSED = {
    "empty": ("", "empty"),
    "header only": ("a,b\n", "no rows"),
    "stray word": (with_cell("refused"), "'b', line 5 holds 'refused'.*--missing"),
    "stray unit": (with_cell("12 kg"), "'b', line 5 holds '12 kg'"),
    "a limit": (with_cell("<0.5"), "'b', line 5 holds '<0.5'"),
    "limits in the first row": ("a,b,c\n<5,<5,<1\n" + BODY, "'a', line 2 holds '<5'"),
    "infinity": (with_cell("inf"), "'b', line 5 holds 'inf'"),
    "one word in most cells": (DATA.assign(b=DATA.b.where(DATA.b > 1000, "ND")), "holds 'ND'"),
    "two currencies": (with_cell("\u00a35", DATA.map("${}".format)), "line 5.*number in '\\$'"),
    "two scales": (with_cell("800", DATA.map("{}k".format)), "line 5 holds '800'"),
    "two decimal marks": (with_cell("1,5"), "line 5 holds '1,5'.*--decimal"),
    "thousands or decimals": ("a;b\n1,234;5\n2,345;6\n", "'1,234'.*--decimal"),
    "a late doubtful mark": ("a;b\n" + "1;2\n3;5\n" * 400 + "1.234;6\n", "'1.234'.*--decimal"),
    "no header": (BODY, "--no-header"),
    "no header above text": (DATA.assign(k="x", m="y", n="z").to_csv(header=False), "--no-header"),
    "long row": (TEXT + "1,2,3,4\n", "line 302 has more cells"),
    "longer row": (TEXT + "1,2,3,4,5,6\n", "line 302 has more cells"),
    "short row": (TEXT + "1,2\n3,4,5\n", "line 302 has fewer cells"),
    "short row among spaces": (SAVED["spaces"] + "1  2\n", "line 302 has fewer cells"),
    "open quote": (TEXT + '1,"2,3\n4,5,6\n', "Line 302 opens a quotation mark"),
    "same name": ("a,b,a\n" + BODY, "named 'a'"),
    "no name": ("a,,c\n" + BODY, "Column 2 has values but no name"),
    "other encoding": (TEXT.encode("utf-16"), "not UTF-8.*--encoding"),
    "cut short": (SAVED["gzip"][:-20], "cut short"),
    "one column": ("a\n1\n2\n", "one column.*--separator"),
    "nothing left": ("a,b\n" + "1,x\n" * 9, "No column is left.*constant: 'a' and 'b'"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_file_gets_a_message(name):
    content, message = REFUSED[name]
    with pytest.raises(tl.DataError, match=message):
        read(content)


def test_the_options_that_messages_name_work():
    assert_same(read(BODY, header=False), DATA.set_axis(["x0", "x1", "x2"], axis=1))
    assert list(read("2019,2020,2021\n" + BODY, header=True)) == ["2019", "2020", "2021"]
    assert_same(read(TEXT.encode("utf-16"), encoding="utf-16"))
    assert_same(read(TEXT.replace(",", ":"), separator=":"))
    assert read("a;b\n1,234;5\n2,345;6\n", decimal=",").a.tolist() == [1.234, 2.345]
    assert read("a;b\n1,234;5\n2,345;6\n", decimal=".").a.tolist() == [1234, 2345]
    assert list(read(with_cell("refused"), exclude="b")) == ["a", "c"]
    assert list(read(TEXT, columns=["b,a"])) == list(read(TEXT, columns=["b", "a"])) == ["b", "a"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": ["a", "d"]}, "lacks 'd'. It has 'a', 'b' and 'c'"),
        ({"groups": "d"}, "lacks 'd'"),
        ({"groups": "a", "exclude": "a"}, "also asked for"),
        ({"interventions": "a"}, "needs groups="),
        ({"encoding": "plain"}, "not an encoding"),
        ({"separator": "::"}, "one character"),
        ({"decimal": ";"}, "decimal=';' is not one of"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        read(TEXT, **options)


def test_rows_are_indexed_by_their_line():
    frame = read('Title\na,b,k\n1,5,"two\nlines"\n\n3,4,x\nNA,NA,NA\n2,9,x\n7,1,y\n5,2,y\n')
    assert frame.index.tolist() == [3, 6, 7, 8, 9, 10]


def test_what_is_left_out_gives_one_warning():
    with pytest.warns(UserWarning, match="constant: 'k'.*empty: 'm'") as caught:
        read(DATA.assign(k=1, m=None))
    assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings(action="error"):
        assert read(TEXT).attrs == {"notes": []}


@pytest.mark.parametrize("mark", ["", "NA", "*", "?", ".", "-", "#DIV/0!", "#N/A", " n/a "])
@pytest.mark.parametrize("data", [DATA, DATA.map("${}".format)], ids=["plain", "dressed"])
def test_a_gap_stays_a_gap(mark, data):
    assert_same(read(with_cell(mark, data)), DATA.assign(b=DATA.b.drop(3)))


def test_further_marks_for_gaps():
    gappy = DATA.assign(b=DATA.b.drop(3))
    assert_same(read(with_cell("refused"), missing="refused"), gappy)
    assert_same(read(with_cell("-99.00"), missing=[-99]), gappy)
    assert read(DATA.assign(k=drawn("x", "y", "unknown")), missing="unknown").k.nunique() == 2


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["north", " north ", "south", "?", "NA"], ["north", "south"]),
        (["TRUE", "true", "False", ""], [False, True]),
        (["+", "-"], ["+", "-"]),
        (["None", "Mild"], ["Mild", "None"]),
        (["NA", "EU", "AS"], ["AS", "EU", "NA"]),
        (["*", "**", "***"], ["*", "**", "***"]),
        (["1", "2", "3+"], ["1", "2", "3+"]),
        (["1st", "2nd", "3rd"], ["1st", "2nd", "3rd"]),
        (["10-19", "20-29"], ["10-19", "20-29"]),
        (["R1", "R2", "R3"], ["R1", "R2", "R3"]),
        (["PM2.5", "PM0.1"], ["PM0.1", "PM2.5"]),
        (["Site 1", "Site 2"], ["Site 1", "Site 2"]),
    ],
)
def test_text_is_a_category(cells, levels):
    assert read(DATA.assign(k=drawn(*cells))).k.cat.categories.tolist() == levels


def test_codes_can_be_named_as_categories():
    frame = read(DATA.assign(k=drawn(3, 10, None), m=drawn("01", "1")), categorical=["k", "m"])
    assert frame.k.cat.categories.tolist() == [3, 10]
    assert frame.m.cat.categories.tolist() == ["01", "1"]


LEFT_OUT = {
    "empty": (None, "empty"),
    "constant": ("north", "constant"),
    "one odd row": ((DATA.index == 0) * 1, "constant but for one row"),
    "dates": (DAYS, "dates"),
    "dotted dates": ("01.02.2024", "dates"),
    "dates in words": (DAYS.strftime("%d %b %Y"), "dates"),
    "clock times": (drawn("9:30", "14:05:10"), "dates or clock times"),
    "timestamps": (1.7e9 + DATA.a.cumsum(), "a clock"),
    "counter": (range(1, 301), "a clock or row counter"),
    "counter that starts again": (np.arange(300) % 100, "a clock or row counter"),
    "shuffled ids": (SHUFFLED + 5000, "ids"),
    "ids with holes": (np.random.default_rng(0).choice(900, 300, replace=False), "ids"),
    "ids with letters": ([f"{i}{'A' * (i % 9 == 0)}" for i in SHUFFLED.tolist()], "ids"),
    "ids with a prefix": ([f"P{i:03}" for i in SHUFFLED], "ids or free text"),
    "subjects": (np.arange(300) // 5, "ids"),
    "free text": ([f"seen by nurse {i}, no change" for i in SHUFFLED], "ids or free text"),
    "copy": (DATA.b, "a copy of 'b'"),
    "rounded copy": ((1.8 * DATA.c + 32).round(1), "a copy of 'c'"),
    "copy with gaps": (DATA.b.where(DATA.a > 900), "a copy of 'b'"),
    "difference": (DATA.b - DATA.a, "an exact combination of 'a' and 'b'"),
}


@pytest.mark.parametrize("name", LEFT_OUT)
def test_a_column_that_is_no_variable_is_left_out_unless_it_is_asked_for(name):
    values, reason = LEFT_OUT[name]
    frame = read(DATA.assign(k=values))
    assert_same(frame)
    assert notes(frame).startswith(f"Left out as {reason}")
    assert notes(frame).endswith(": 'k'.")
    assert list(read(DATA.assign(k=values), columns="a,b,c,k")) == [*DATA, "k"]


@pytest.mark.parametrize(
    "values",
    [
        np.sort(np.random.default_rng(0).normal(size=300)),
        np.sort(np.random.default_rng(0).choice(10**6, 300, replace=False)),
        np.sort(np.random.default_rng(0).integers(18, 80, 300)),
        np.random.default_rng(0).integers(0, 10**5, 300),
        np.random.default_rng(0).integers(1, 20, 300).cumsum(),
        np.linspace(0, 1, 300),
        np.arange(300) // 60,
    ],
    ids=["sorted", "sorted incomes", "sorted ages", "incomes", "running total", "sweep", "doses"],
)
def test_a_measurement_stays_however_the_file_is_sorted(values):
    assert "k" in read(DATA.assign(k=values))


def test_an_uneven_clock_is_known_by_its_name():
    assert "clock or row counter: 'time'" in notes(read(DATA.assign(time=DATA.a.cumsum())))


def test_of_related_columns_the_derived_one_goes():
    assert_same(read(DATA.assign(total=DATA.a + DATA.b)[["total", *DATA]]))
    assert_same(read(DATA.assign(rough=(DATA.c * 2.54).round(1))[["rough", *DATA]]))
    frame = read(DATA.assign(site=drawn("x", "y", "z"), code=drawn(7, 3, 5)))
    assert notes(frame) == "Left out as a copy of 'site': 'code'."


def test_a_relation_must_hold_beyond_the_complete_rows():
    table = DATA.assign(k=DATA.a.where(DATA.index < 20, DATA.a[::-1].values), c=DATA.c[:20])
    assert_same(read(table), table)


def test_in_a_wide_table_only_copies_go():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 30))).add_prefix("g")
    assert_same(read(table.assign(again=2 * table.g3)), table)


def test_dropping_rows_warns_only_if_the_gaps_depend_on_a_column():
    frame = read(DATA.assign(b=DATA.b.where(SHUFFLED >= 90)), drop_missing=True)
    assert (len(frame), notes(frame)) == (210, "Left out 90 of 300 rows for missing values.")
    with pytest.warns(tl.AssumptionWarning, match="gaps depend on 'a'"):
        read(DATA.assign(b=DATA.b.where(DATA.a > 1200)), drop_missing=True)
    site = drawn("x", "y", "z")
    with pytest.warns(tl.AssumptionWarning, match="gaps depend on 'site'"):
        read(DATA.assign(site=site, b=DATA.b.where(site != "x")), drop_missing=True)
    with pytest.raises(tl.DataError, match="Every row has a gap"):
        read(DATA.assign(a=DATA.a[:100], b=DATA.b[100:]), drop_missing=True)


def test_groups_subject_and_time_are_kept_whatever_they_look_like():
    table = DATA.assign(site=1, who=range(300), day=DAYS)
    frame = read(table, columns="a,b", groups="site", subject="who", time="day")
    assert set(frame) == {"a", "b", "site", "who", "day"}
    assert frame.site.dtype == frame.who.dtype.name == "category"
    assert frame.day.tolist() == DAYS.tolist()
    assert read(table, time="who").who.dtype == np.float64


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M", "%d %b %Y", "%Y/%m/%d"])
def test_a_time_in_any_usual_form(form):
    assert read(DATA.assign(day=DAYS.strftime(form)), time="day").day.tolist() == DAYS.tolist()


def test_a_time_that_is_ambiguous_or_spoilt_is_an_error():
    table = DATA[:12].assign(day=DAYS[:12].strftime("%d/%m/%Y"))
    with pytest.raises(tl.DataError, match="--day-first"):
        read(table, time="day")
    assert read(table, time="day", day_first=True).day.tolist() == DAYS[:12].tolist()
    with pytest.raises(tl.DataError, match="line 13 holds 'soon'"):
        read(table.replace("12/01/2024", "soon"), time="day", day_first=True)


def test_interventions_come_from_a_column():
    table = DATA.assign(arm=drawn(1, 2, 3), target=drawn("", "b", "a; c"))
    frame = read(table, groups="arm", interventions="target")
    assert list(frame) == [*DATA, "arm"]
    assert frame.attrs["interventions"] == {1: [], 2: ["b"], 3: ["a", "c"]}
    with pytest.raises(tl.DataError, match="names 'd' as a target"):
        read(table.replace("b", "d"), groups="arm", interventions="target")
    with pytest.raises(tl.DataError, match="an earlier line gives it"):
        read(table.assign(arm=1), groups="arm", interventions="target")


def test_parquet_keeps_its_types_and_a_named_index(tmp_path):
    grade = pd.Categorical(drawn("low", "high"), ["low", "high"])
    table = DATA.assign(grade=grade, flag=SHUFFLED < 99, day=DAYS, nested=[[i] for i in SHUFFLED])
    table.set_index("a").to_parquet(tmp_path / "data.parquet")
    frame = tl.read_table(tmp_path / "data.parquet")
    assert_same(frame[list(DATA)])
    assert list(frame.select_dtypes("category")) == ["grade", "flag"]
    assert frame.grade.cat.categories.tolist() == ["low", "high"]
    assert read(DATA.rename_axis("step").to_parquet(), time="step").step.tolist() == [*range(300)]
    with pytest.warns(UserWarning, match="--sheet.* has no effect"):
        read(DATA.to_parquet(), sheet="x")


def test_a_sum_in_single_precision_is_found():
    single = DATA.astype("float32")
    assert list(read(single.assign(k=single.a + single.b).to_parquet())) == list(DATA)


def test_stata(tmp_path):
    table = DATA.assign(arm=pd.Categorical(drawn("drug", "placebo")))
    table.to_stata(tmp_path / "data.dta", write_index=False)
    assert_same(tl.read_table(tmp_path / "data.dta"), table)


def test_a_workbook_is_read_from_the_sheet_with_the_table(tmp_path):
    path, table = tmp_path / "book.xlsx", DATA[:40].rename(columns={"a": "NA"})
    with pd.ExcelWriter(path) as book:
        pd.Series(["About", "this", "study", "and", "its data"]).to_excel(book, index=False)
        table.assign(day=DAYS[:40]).to_excel(book, sheet_name="Runs", startrow=2)
        book.sheets["Runs"]["A1"] = "Results"
        book.sheets["Runs"]["C5"] = "#DIV/0!"
    frame = tl.read_table(path)
    assert_same(frame, table.assign(b=table.b.drop(1)))
    assert (frame.index[0], "Read the sheet 'Runs'" in notes(frame)) == (4, True)

    with pd.ExcelWriter(path, mode="a") as book:
        DATA[:9].to_excel(book, sheet_name="Pilot")
    with pytest.raises(tl.DataError, match=r"'Runs' and 'Pilot'.*--sheet"):
        tl.read_table(path)
    assert_same(tl.read_table(path, sheet="Pilot"), DATA[:9])


@pytest.mark.parametrize("name", ["data.parquet", "data.xlsx", "data.dta", "data.xls"])
def test_a_misnamed_file_is_an_error(tmp_path, name):
    (tmp_path / name).write_text(TEXT)
    with pytest.raises(tl.DataError, match="file"):
        tl.read_table(tmp_path / name)


def test_standard_input_and_open_files(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode())))
    assert_same(tl.read_table("-"))
    assert_same(tl.read_table(io.StringIO(TEXT)))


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


@pytest.mark.parametrize(
    ("name", "shape", "categories"),
    [
        ("abalone.txt", (4177, 9), 1),
        ("bridges.txt", (108, 12), 10),
        ("credit-approval.txt", (690, 15), 9),
        ("hitters.txt", (322, 20), 3),
        ("lalonde.dta", (445, 10), 0),
        ("penguins.csv", (344, 8), 3),
        ("residential-building.txt.gz", (372, 77), 0),
    ],
)
def test_public_files_need_no_option(name, shape, categories):
    frame = tl.read_table(shared_folder("real/as_saved") / name)
    assert (frame.shape, frame.select_dtypes("category").shape[1]) == (shape, categories)
