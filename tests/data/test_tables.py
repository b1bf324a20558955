import numpy as np
import pandas as pd
import pytest

import tsfast
from tests.folders import shared
from tests.support import Golden
from tsfast.data.atomic import replacing
from tsfast.data.calendar import calendar_features
from tsfast.data.table import as_table

CLEAN = "date,a,b\n2024-01-30,1,10\n2024-01-31,2,20\n2024-02-01,3,30\n2024-02-02,4,40\n"


def table_of(tmp_path, text):
    (tmp_path / "data.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return as_table(tmp_path / "data.csv")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", ",\n") + ",,,\n\n",
        CLEAN.replace("-0", "/").replace("-", "/"),
        "date,a,b\n" + "\n".join(reversed(CLEAN.split()[1:])),
        CLEAN.replace("2024-01-", "202401").replace("2024-02-", "202402"),
    ],
    ids=["clean", "from Windows", "empty cells", "slashes", "newest first", "digits only"],
)
def test_forms_of_one_file(tmp_path, text):
    table = table_of(tmp_path, text)
    assert table.names == ["a", "b"]
    assert table.values.tolist() == [[1, 10], [2, 20], [3, 30], [4, 40]]
    assert list(table.future(2)) == [pd.Timestamp("2024-02-03"), pd.Timestamp("2024-02-04")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("date,a\n", "no rows"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace(",", ";"), "separated by commas"),
        (CLEAN.replace("20\n", "20,5\n"), "line 3"),
        (CLEAN.split("\n", 1)[1], "holds values"),
        (CLEAN.replace("2024-01-30", "01.02.2024"), "'01.02.2024' in data row 1.*year first"),
        (CLEAN.replace("01-31", "01-30"), "2024-01-30 00:00:00 occurs more than once"),
        (CLEAN.replace("02-02", "02-09"), "2024-02-01 00:00:00 is followed by 2024-02-09"),
        (CLEAN.replace(",2,", ",,"), "column 'a' has no value at 2024-01-31"),
        (CLEAN.replace(",2,", ",two,"), "column 'a' has 'two'"),
        (CLEAN.replace(",2,", ",inf,"), "column 'a' has 'inf'"),
        ("y\n1\n\n3\n", "no value at data row 2"),
    ],
)
def test_what_cannot_be_read_safely_is_refused(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        table_of(tmp_path, text)


@pytest.mark.parametrize(
    ("times", "following"),
    [
        (pd.date_range("2023-10-31", periods=4, freq="ME"), "2024-02-29"),
        (pd.to_datetime(["2024-01-15", "2024-02-15", "2024-03-15", "2024-04-15"]), "2024-05-15"),
        (pd.bdate_range("2024-01-01", periods=10), "2024-01-15"),
        (pd.period_range("2020", periods=4, freq="Y"), "2024-01-01"),
    ],
)
def test_the_future_follows_the_calendar(times, following):
    assert as_table(pd.Series(1.0, times)).future(1)[0] == pd.Timestamp(following)


def test_long_frames_and_arrays():
    days = list(pd.date_range("2024-01-01", periods=3))
    long = pd.DataFrame({"unique_id": list("aaabbb"), "ds": days * 2, "y": range(6)})
    assert as_table(long).values.tolist() == [[0, 3], [1, 4], [2, 5]]
    assert list(as_table(np.zeros(5)).future(2)) == [5, 6]


@pytest.mark.parametrize(
    ("name", "shape"),
    [("ETTh1.csv", (17420, 8)), ("exchange_rate.csv", (7588, 9)), ("ETTm1.csv.gz", (69680, 8))],
)
def test_real_files(name, shape):
    frame = tsfast.read(shared(f"data/long_term/{name}"))
    assert frame.shape == shape
    assert as_table(frame).step is not None


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (tmp_path / "f.csv").write_text("old")

    def write_half():
        with replacing(tmp_path / "f.csv") as path:
            path.write_text("ne")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        write_half()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"f.csv": "old"}


def test_calendar_features_match_the_authors():
    golden = Golden.load("protocol/time_features")
    times = pd.DatetimeIndex(
        [pd.Timestamp(*r) for r in golden.tensors["input.ymdhms"].int().tolist()]
    )
    for i, freq in enumerate(golden.json("config")["freq"]):
        np.testing.assert_allclose(
            calendar_features(times, freq), golden.tensors[f"output.{i}"], atol=1e-6
        )
