"""Dates, steps, gaps and series, from text."""

import numpy as np
import pandas as pd
import pytest

import tsfast
from tsfast.data.steps import Step


@pytest.fixture
def read(tmp_path):
    def with_values(header, cells, **options):
        lines = [f"{header};y", *(f"{cell};{i}" for i, cell in enumerate(cells))]
        (tmp_path / "data.csv").write_text("\n".join(lines) + "\n")
        return tsfast.read(tmp_path / "data.csv", **options)

    return with_values


@pytest.mark.parametrize(
    ("header", "cells", "first", "freq"),
    [
        ("年份", "2021|2022|2023", "2021", "YS"),
        ("month", "2024-01|2024-02|2024-03", "2024", "MS"),
        ("x", "11.2019|12.2019|01.2020", "2019-11", "MS"),
        ("x", "Nov-24|Dec-24|Jan-25", "2024-11", "MS"),
        ("x", "Dec-68|Jan-69|Feb-69", "1968-12", "MS"),
        ("x", "März 2024|April 2024|Mai 2024", "2024-03", "MS"),
        ("x", "2024M01|2024M02|2024M03", "2024", "MS"),
        ("date", "202411|202412|202501", "2024-11", "MS"),
        ("x", "2024Q4|2025Q1|2025Q2", "2024-10", "QS"),
        ("x", "Q4 2024|Q1 2025|Q2 2025", "2024-10", "QS"),
        ("x", "2024-W52|2025-W01|2025-W02", "2024-12-23", "W"),
        ("x", "2024年1月31日|2024年2月1日|2024年2月2日", "2024-01-31", "D"),
        ("x", "Wed, January 31st 2024|Thu, February 1st 2024", "2024-01-31", "D"),
        ("x", "31-JAN-24|01-FEB-24|02-FEB-24", "2024-01-31", "D"),
        ("x", "1/11/2023|1/12/2023|1/1/2024|1/2/2024", "2023-11", "MS"),
        ("x", "1/31/2024 11:00 PM|2/1/2024|2/1/2024 1:00 AM", "2024-01-31 23:00", "h"),
        ("x", "31.01.2024 23:00|31.01.2024 24:00|01.02.2024 01:00", "2024-01-31 23:00", "h"),
        ("x", "2024-01-01T00:00:00.250|2024-01-01T00:00:00.500", "2024-01-01 00:00:00.25", "250ms"),
        ("timestamp", "1704067200|1704067260|1704067320", "2024", "min"),
        ("ts", "1704067200000|1704067201000", "2024", "s"),
        ("Date", "45292|45293|45294", "2024", "D"),
        ("Year;Month", "2023;Dec|2024;Jan|2024;Feb", "2023-12", "MS"),
        ("year;quarter", "2023;Q4|2024;Q1", "2023-10", "QS"),
        ("Day;Month;Year", "28;2;2024|29;2;2024|1;3;2024", "2024-02-28", "D"),
        ("year;month;day;hour", "2024;1;1;23|2024;1;2;0|2024;1;2;1", "2024-01-01 23:00", "h"),
        (
            "Date;Time",
            "31/01/2024;23:30|01/02/2024;00:00|01/02/2024;00:30",
            "2024-01-31 23:30",
            "30min",
        ),
        ("date;hour", "2024-01-01;22|2024-01-01;23|2024-01-02;0", "2024-01-01 22:00", "h"),
        ("x", "2024-01-04|2024-01-05|2024-01-08|2024-01-09", "2024-01-04", "B"),
        ("x", "2024-03-31T01:00+01:00|2024-03-31T03:00+02:00", "2024-03-31 00:00Z", "h"),
        ("x", "2024-10-27 02:00 CEST|2024-10-27 02:00 CET", "2024-10-27 00:00Z", "h"),
        ("x", "2024-03-31 00:00+01:00|2024-04-01 00:00+02:00", "2024-03-31", "D"),
    ],
)
def test_spellings(read, header, cells, first, freq):
    frame = read(header, cells := cells.split("|"))
    expected = pd.date_range(first, periods=len(cells), freq="7D" if freq == "W" else freq)
    assert frame.iloc[:, 0].tolist() == list(expected)
    assert frame.iloc[:, 1:].to_dict("list") == {"y": list(range(len(cells)))}
    assert frame.attrs["tsfast"]["freq"] == freq


def test_options_settle_the_order_of_day_and_month(read):
    cells = ["01/01/2024", "01/02/2024", "01/03/2024"]
    for options, freq in [
        ({"dayfirst": True}, "MS"),
        ({"dayfirst": False}, "D"),
        ({"date_format": "%d/%m/%Y"}, "MS"),
    ]:
        assert read("x", cells, **options).attrs["tsfast"]["freq"] == freq


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("day", ["2024-10-27", "2024-03-31"])
def test_clock_changes(read, day, order):
    times = pd.date_range(day, periods=30, freq="h", tz="Europe/Berlin")
    cells = times.strftime("%Y-%m-%d %H:%M")[::order]
    frame = read("x", cells, timezone="Europe/Berlin")
    assert (frame["x"].tolist(), frame["y"].tolist()) == (list(times), list(range(30))[::order])
    if day == "2024-10-27":
        with pytest.raises(ValueError, match="pass timezone"):
            read("x", cells)


@pytest.mark.parametrize(
    "freq", ["90s", "h", "D", "B", "W", "2W", "MS", "ME", "BME", "BMS", "QE", "YS"]
)
def test_absent_rows_become_gaps_on_the_calendar(read, freq):
    times = pd.date_range("2019-01-01", periods=30, freq=freq)
    frame = read("x", times.delete([3, 4, 17]))
    assert frame["x"].tolist() == list(times)
    assert np.flatnonzero(frame["y"].isna()).tolist() == [3, 4, 17]
    assert frame.attrs["tsfast"]["freq"] == freq == str(Step.parse(freq))


def test_clocks_of_numbers_and_durations(read):
    assert read("t", [10, 20, 40, 50])["t"].tolist() == [10, 20, 30, 40, 50]
    assert len(read("time (s)", np.round(np.arange(99) / 360, 4))) == 99
    assert read("Time", ["23:00", "24:00", "26:00"])["Time"].iloc[2] == pd.Timedelta("25h")
    with pytest.raises(ValueError, match="starts again in line 5"):
        read("Time", ["21:00", "22:00", "23:00", "00:00", "01:00"])


def test_jitter_keeps_its_timestamps_and_irregular_times_have_no_step(read):
    random, start = np.random.default_rng(0), pd.Timestamp("2024")
    jittery = start + pd.to_timedelta(60 * np.arange(200) + random.integers(-4, 5, 200), "s")
    frame = read("x", jittery)
    assert (frame["x"].tolist(), frame.attrs["tsfast"]["freq"]) == (list(jittery), "min")
    events = start + pd.to_timedelta(random.integers(1, 5000, 200).cumsum(), "s")
    assert read("x", events).attrs["tsfast"]["freq"] is None
    daily = read("x", events, freq="D", duplicates="sum")
    assert daily["y"].tolist() == pd.Series(range(200), events).resample("D").sum().tolist()


def test_a_stated_frequency_is_checked(read):
    days = pd.date_range("2024", periods=70)
    with pytest.raises(ValueError, match="freq is h, but the rows are D apart"):
        read("x", days, freq="H")
    assert read("x", days, freq="M", duplicates="last")["y"].tolist() == [30, 59, 69]
    assert len(read("x", days.delete(5), freq=False)) == 69


@pytest.mark.parametrize(("rule", "value"), [("mean", 1.5), ("sum", 3), ("first", 1), ("last", 2)])
def test_duplicates(read, rule, value):
    frame = read("x", ["2024-01-01", "2024-01-02", "2024-01-02", "2024-01-03"], duplicates=rule)
    assert frame["y"].tolist() == [0, value, 3]


@pytest.mark.parametrize(
    ("header", "keys", "ids"),
    [
        ("Region", ["NA", "EU"], ["Region"]),
        ("store", ["2", "1"], ["store"]),
        ("zip", ["02134", "01002"], ["zip"]),
        ("store;item", ["a;1", "a;2", "b;1"], ["store", "item"]),
    ],
)
def test_long_tables(read, header, keys, ids):
    cells = [f"2024-01-0{day};{key}" for day in (1, 2, 4, 5) for key in keys]
    frame = read(f"date;{header}", cells)
    assert frame.attrs["tsfast"]["id_column"] == ids
    named = frame[ids].astype(str).agg(";".join, axis=1)
    assert named.tolist() == [key for key in sorted(keys) for _ in range(5)]
    np.testing.assert_array_equal(frame["y"][named == keys[0]] / len(keys), [0, 1, np.nan, 2, 3])


def test_stray_spaces_make_no_new_series(read):
    cells = ["1;New York", "2;New\u00a0York ", "1;Rome", "2; Rome"]
    assert read("t;city", cells)["city"].tolist() == ["New York"] * 2 + ["Rome"] * 2


def test_a_file_pasted_twice_is_not_two_series(read):
    with pytest.raises(ValueError, match="both have the time"):
        read("date;promo", [f"2024-01-0{day};{day % 2}" for day in range(1, 9)] * 2)
