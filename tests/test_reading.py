"""Files as people save them."""

import gzip
import io
import warnings

import pandas as pd
import pytest

import torchlingam as tl
from tests.data import shared_folder
from tests.saved_tables import (
    BODY,
    DATA,
    DAYS,
    SHUFFLED,
    TEXT,
    assert_same,
    drawn,
    notes,
    read,
    with_cell,
)

pytestmark = pytest.mark.filterwarnings("ignore:(Left out|Read|Kept) ")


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
        tl.read_table(io.StringIO(DATA.assign(k=1, m=None).to_csv(index=False)))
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


@pytest.mark.parametrize(
    ("name", "shape", "categories"),
    [
        ("abalone.txt", (4177, 9), 1),
        ("bridges.txt", (108, 12), 10),
        ("credit-approval.txt", (690, 15), 9),
        ("hitters.txt", (322, 20), 3),
        ("lalonde.dta", (445, 10), 0),
        ("penguins.csv", (344, 8), 3),
        ("residential-building.txt.gz", (372, 108), 0),
    ],
)
def test_public_files_need_no_option(name, shape, categories):
    frame = tl.read_table(shared_folder("real/as_saved") / name)
    assert (frame.shape, frame.select_dtypes("category").shape[1]) == (shape, categories)


def test_dashes_for_units_may_leave_a_text_column_blank():
    with pytest.warns(UserWarning, match="line 2 as units"):
        table = tl.read_table(io.StringIO("k,a,b\n,-,-\np,1.5,2\nq,0.5,7\np,4,3\nq,2,9\n"))
    assert table.a.tolist() == [1.5, 0.5, 4, 2]
