"""What each column of a file is taken for, and which are left out."""

import numpy as np
import pandas as pd
import pytest

import torchlingam as tl
from tests.saved_tables import DATA, DAYS, SHUFFLED, assert_same, drawn, notes, read

pytestmark = pytest.mark.filterwarnings("ignore:(Left out|Read|Kept) ")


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


@pytest.mark.parametrize("dose", [np.arange(300) // 12, 2.0 * np.arange(300), 5 * SHUFFLED + 20])
def test_the_dose_of_a_design_stays(dose):
    assert read(DATA.assign(dose=dose)).dose.tolist() == dose.tolist()


def test_na_is_a_region_beside_others_and_named_where_it_could_be_a_level():
    assert read(DATA.assign(k=drawn("NA", "EMEA", "APAC"))).k.notna().all()
    frame = read(DATA.assign(k=drawn("NA", "YES", "MAYBE")))
    assert "Read 'NA' in 'k' as a gap" in notes(frame)
    assert "'North' and 'north' in 'k'" in notes(read(DATA.assign(k=drawn("north", "North", "x"))))


@pytest.mark.parametrize("label", ["{} Total", "Subtotal", "{} Average"])
def test_subtotals_and_statistics_are_no_rows(label):
    data = DATA.assign(k=drawn("east", "west", "north"))[["k", *DATA]].sort_values("k")
    text = "k,a,b,c\n"
    for name, rows in data.groupby("k"):
        numbers = rows[[*DATA]].agg("mean" if "Average" in label else "sum")
        text += rows.to_csv(index=False, header=False)
        text += ",".join(map(str, [label.format(name), *numbers])) + "\n"
    text += DATA.agg(["mean", "std", "min", "max"]).to_csv(header=False)
    assert_same(read(text)[[*DATA]], data[[*DATA]])
    named = data.assign(k=[*data.k[:-2], "Total Recall", "Max"])
    assert len(read(named)) == len(DATA)
