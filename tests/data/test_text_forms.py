"""One table, in the forms that people save it in."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import tsfast

CLEAN = "date,a,b\n2024-01-30,1234.5,10\n2024-01-31,-2.25,20\n2024-02-01,,30\n2024-02-02,4.0,40\n"
EXPECTED = pd.read_csv(io.StringIO(CLEAN), parse_dates=["date"])
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, *ROWS = CLEAN.splitlines(keepends=True)


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tsfast.read(tmp_path / name, **options)

    return write_and_read


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, check_exact=True)


FORMS = {
    "clean": CLEAN,
    "no last line break": CLEAN.strip(),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "aligned with spaces": CLEAN.replace(",,", ",NA,").replace(",", "   "),
    "all quoted": "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.split()),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1234", "1.234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "thousands spaces": GERMAN.replace("1234", "1\u202f234"),
    "thousands apostrophes": CLEAN.replace("1234", "1'234"),
    "accounts": CLEAN.replace("1234.5", "$1234.50").replace("-2.25", "($2.25)"),
    "a real minus sign": CLEAN.replace("-2.25", "\u22122.25"),
    "full-width digits": CLEAN.replace("1234", "\uff11\uff12\uff13\uff14"),
    "titles": "Sales report, final\nExported,2024-03-01\n\n" + CLEAN,
    "padded titles": "Report,,\n2024-03-01,,\n,,\n" + CLEAN,
    "Excel's separator line": "sep=;\n" + GERMAN,
    "a row of units": HEADER + ",[kWh],%\n" + "".join(ROWS),
    "comments": "# by me, today\n" + CLEAN.replace("2024-02-01", "# a, b, c, d, e\n2024-02-01"),
    "a commented header": "# " + CLEAN,
    "footers": CLEAN + "Total,1236.25,100\n\nSource: us, them, others, more\n",
    "the header again": HEADER + "".join(ROWS[:2]) + HEADER + "".join(ROWS[2:]),
    "empty rows": CLEAN.replace("\n2024-02", "\n\n,,\n2024-02") + ",,\n\n",
    "empty columns": "".join(
        f",{line[:10]}{line[10:].replace(',', ',,', 1)},\n"
        for line in ["date      ,a,b", *CLEAN.split()[1:]]
    ),
    "row numbers": "," + HEADER + "".join(f"{i},{row}" for i, row in enumerate(ROWS)),
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "newest first": HEADER + "".join(reversed(ROWS)),
    **{
        mark: CLEAN.replace(",,", f",{mark},")
        for mark in ["NA", "n/a", "#N/A", "-", "?", "Null", "-9999", " "]
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_one_table(read, form):
    assert_same(read(FORMS[form]), EXPECTED)


@pytest.mark.parametrize(
    ("names", "encoding", "options"),
    [
        (["DATE", "Größe", "°C €"], "cp1252", {}),
        (["日期", "销量", "तापमान"], "utf-8", {}),
        (["Дата", "Цена", "Объём"], "cp1251", {"encoding": "cp1251"}),
    ],
)
def test_names_in_any_script(read, names, encoding, options):
    text = ",".join(names) + "\n" + "".join(ROWS)
    assert_same(read(text.encode(encoding), **options), EXPECTED.set_axis(names, axis=1))


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("y\n1\n\n3\n\n", {}, {"y": [1, np.nan, 3]}),
        ("Total sales\n1,5\n2,25\n", {}, {"Total sales": [1.5, 2.25]}),
        ("a,b\n1,5\n2,25\n", {}, {"a": [1, 2], "b": [5, 25]}),
        ("a,b\n0,1\n0.5,2\n", {}, {"a": [0, 0.5], "b": [1, 2]}),
        ("1.5\n2.5\n", {}, {0: [1.5, 2.5]}),
        ("0,1\n0.5,1.5\n2.5,3.5\n", {}, {"0": [0.5, 2.5], "1": [1.5, 3.5]}),
        ("a;b\n1.234;1\n5.678;2\n", {"decimal": ","}, {"a": [1234, 5678], "b": [1, 2]}),
        ("a;b\n1.234;1,5\n5.678;2\n", {}, {"a": [1234, 5678], "b": [1.5, 2]}),
        ('a,b\n"1,234",5%\n987,50%\n', {}, {"a": [1234, 987], "b": [0.05, 0.5]}),
        ("a,b\n1,err\n2,3\n4,5\n", {"missing": "err"}, {"a": [1, 2, 4], "b": [np.nan, 3, 5]}),
        ("y\n-999\n-998\n", {}, {"y": [-999, -998]}),
        ("y\n-999\n1\n", {"missing": []}, {"y": [-999, 1]}),
        ("1,2\n3,4\n5,6\n", {"header": 1}, {"1": [3, 5], "2": [4, 6]}),
        ("code,y\n007,1\nNA,2\n", {}, {"code": ["007", "NA"], "y": [1, 2]}),
        (
            "time,y\n0.3,1\n0.1,2\n0.4,3\n0.2,4\n0.5,5\n0.1,6\n",
            {},
            {"time": [0.3, 0.1, 0.4, 0.2, 0.5, 0.1], "y": range(1, 7)},
        ),
    ],
)
def test_tables_without_time(read, text, options, expected):
    assert_same(read(text, **options), pd.DataFrame(expected))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("date,a\n", "no rows of numbers"),
        ("name,city\nAda,London\n", "no rows of numbers"),
        ("date,note\n2024-01-01,x\n2024-01-02,y\n", "no column holds numbers"),
        (np.random.default_rng(0).bytes(999), "binary"),
        (gzip.compress(CLEAN.encode()), "binary"),
        (CLEAN[:-8], "truncated"),
        (CLEAN[:-12], "truncated"),
        (CLEAN.replace(",20", ',"20'), "quote opened in line 3"),
        (CLEAN.replace("20\n", "20,5\n"), "line 3 has 4 fields"),
        (CLEAN.replace("1234", "1,234"), "line 2 has 4 fields"),
        ("Title\n\n" + CLEAN.replace("20\n", "2o\n"), "'b' holds '2o' in line 5.*missing='2o'"),
        (CLEAN.replace("10\n", "ten\n"), "'ten' in line 2"),
        (CLEAN.replace("2024-01-31", ""), "line 3 has values but no time"),
        (CLEAN.replace("01-31", "13-41"), "'2024-13-41' in line 3"),
        (CLEAN.replace("02-02", "02-01"), "line 4 and line 5 both have the time.*duplicates="),
        (CLEAN.replace("2024-02-02", "2204-02-02"), "followed by 2204.*in line 5"),
        ("a,b\nabout 1,2\n3,4\n5,6\n", "'about 1' in line 2"),
        (CLEAN.replace(",b", ",a"), "two columns are named 'a'"),
        ("a;b\n1.234;1\n5.678;2\n", "'1.234' in column 'a'.*pass decimal"),
        ("d,y\n01/01/2024,1\n01/02/2024,2\n01/03/2024,3\n", "line 3 may be.*dayfirst"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_errors_are_one_line_with_the_cause(read, content, message):
    with pytest.raises(ValueError, match=rf"^.*data\.csv: .*{message}.*\Z"):
        read(content)


@pytest.mark.parametrize("separator", ";\t|")
def test_a_decimal_comma_beside_columns_of_text_is_no_separator(tmp_path, separator):
    rows = ["shop;town;kind;y\n", *(f"s{i};Bonn;food;{i},25\n" for i in range(9))]
    (tmp_path / "data.csv").write_text("".join(rows).replace(";", separator))
    assert list(tsfast.read(tmp_path / "data.csv")["y"]) == [i + 0.25 for i in range(9)]


def test_it_says_what_it_inferred(read, caplog):
    frame = read("Bericht\nDatum;y\n30.01.2024;1,5\n31.01.2024;2\n02.02.2024;3\nQuelle: wir\n")
    assert caplog.messages == [frame.attrs["tsfast"]["summary"]]
    for words in [
        "semicolons",
        "1 line above",
        "decimal commas",
        "1 footer line",
        "step D",
        "1 absent row",
        "as 2024-01-30",
    ]:
        assert words in caplog.messages[0]


def test_what_only_the_end_of_a_long_file_shows(read):
    times = pd.date_range("2020-01-01", periods=200_000, freq="min")
    rows = [f"{time};{i % 999};a\n" for i, time in enumerate(times)]
    rows[150_000], rows[-1] = "# halfway\n", f"{times[-1]};1.234,5;é\n"
    frame = read("t;y;note\n" + "".join(rows) + "The end\n")
    assert frame.iloc[-1].tolist() == [times[-1], 1234.5, "é"]
    assert frame["y"].isna().to_numpy().nonzero()[0].tolist() == [150_000]
    rows[180_000] = rows[180_001]
    with pytest.raises(ValueError, match="line 180002 and line 180003"):
        read("t;y;note\n" + "".join(rows))


DATE_SPELLINGS = ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%y", "%d %b %Y", "%B %d, %Y", "%Y%m%d"]


@settings(max_examples=300, phases=[Phase.generate])
@given(st.data())
def test_a_frame_in_random_forms_reads_back(read, data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    random = np.random.default_rng(data.draw(st.integers(0, 999)))
    freq, rows, ids = (
        pick("D", "B", "W", "MS", "ME", "h", "15min"),
        pick(45, 80),
        pick([], ["x", "NA"]),
    )
    start = pd.Timestamp("2011-01-13") + pd.Timedelta(days=int(random.integers(15)))
    times = pd.date_range(start, periods=rows, freq=freq)
    names = pick(["y"], ["Umsatz €", "größe", "c"])
    values = (random.normal(size=(rows * len(ids or [0]), len(names))) * pick(1, 1e5)).round(2)
    values[random.random(values.shape) < 0.1] = np.nan
    frame = pd.DataFrame(values, columns=names)
    frame.insert(0, pick("date", "When"), np.tile(times, len(ids or [0])))
    if ids:
        frame.insert(0, "shop", np.repeat(sorted(ids), rows))
    absent = pick([], [7, 8, 20])
    frame.loc[absent, names] = np.nan

    separator, (mark, group) = (
        pick(",", ";", "\t", "|"),
        pick((".", ""), (",", ""), (".", ","), (",", "."), (",", " ")),
    )
    gap, spelling = pick("", "NA", "-", "#N/A"), pick(*DATE_SPELLINGS)
    spelling += pick(" %H:%M", " %I:%M:%S %p") * (freq in ("h", "15min"))
    cells = frame.drop(index=absent).astype(object)
    cells[names] = cells[names].map(
        lambda v: gap if np.isnan(v) else f"{v:,.2f}".translate({44: group, 46: mark})
    )
    cells.iloc[:, len(ids) // 2] = [
        time.strftime(spelling) for time in cells.iloc[:, len(ids) // 2]
    ]
    text = cells.iloc[:: pick(1, -1)].to_csv(index=False, sep=separator, quoting=pick(0, 1))
    text = pick("", "Report 2024\n\n", "# note: a, b\n") + text + pick("", "\n\nSource: us\n")
    content = text.replace("\n", pick("\n", "\r\n")).encode(
        pick("utf-8", "utf-8-sig", "utf-16", "cp1252")
    )
    zipped = pick(False, True)
    assert_same(read(gzip.compress(content), "d.csv.gz") if zipped else read(content), frame)
