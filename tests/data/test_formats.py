import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest

import tsfast
from tests.data.test_text_forms import CLEAN, EXPECTED, assert_same
from tests.folders import shared
from tsfast.data import limits
from tsfast.data.reading import formats

TS = "# About\n@problemName x\n@classLabel true a b\n@data\n1,2,?:4,5,6:b\n7,8:9,10:a\n"
TSF = "@attribute series_name string\n@attribute start date\n@frequency monthly\n@data\n"
TSF += "T10:2020-01-01 00-00-00:1,?\nT2:2019-12-01 00-00-00:3\n"


def write(path):
    writers = {
        ".csv": lambda: path.write_text(CLEAN),
        ".gz": lambda: path.write_bytes(gzip.compress(CLEAN.encode())),
        ".zip": lambda: EXPECTED.to_csv(path, index=False),
        ".parquet": lambda: EXPECTED.set_index("date").to_parquet(path),
        ".xlsx": lambda: EXPECTED.to_excel(path, index=False, startrow=2, startcol=1),
        ".npy": lambda: np.save(path, np.ones((9, 2))),
    }
    writers[path.suffix]()
    return path


@pytest.mark.parametrize("name", ["d.csv.gz", "d.csv.zip", "d.parquet", "d.xlsx"])
def test_formats_of_one_table(tmp_path, name):
    assert_same(tsfast.read(write(tmp_path / name)), EXPECTED)


@pytest.mark.parametrize("name", ["d.csv.gz", "d.csv.zip", "d.parquet", "d.xlsx", "d.npy"])
def test_truncated_files(tmp_path, name):
    path = write(tmp_path / name)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match="truncated"):
        tsfast.read(path)


@pytest.mark.parametrize("name", ["d.csv", "d.csv.gz", "d.csv.zip", "d.parquet", "d.xlsx", "d.npy"])
def test_files_too_large_for_the_machine_are_refused(tmp_path, monkeypatch, name):
    for module in (limits, formats):
        monkeypatch.setattr(module, "total_memory", lambda: 200)
    with pytest.raises(MemoryError, match="but this machine has"):
        tsfast.read(write(tmp_path / name))


def test_sheets(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "d.xlsx") as book:
        pd.DataFrame({"About": ["Some notes"]}).to_excel(book, sheet_name="Notes", index=False)
        EXPECTED.to_excel(book, sheet_name="North", index=False)
    assert_same(tsfast.read(path), EXPECTED)
    with pd.ExcelWriter(path, mode="a") as book:
        EXPECTED[:3].to_excel(book, sheet_name="South", index=False)
    with pytest.raises(ValueError, match="2 sheets hold data: 'North', 'South'; pass sheet"):
        tsfast.read(path)
    assert_same(tsfast.read(path, sheet="south"), EXPECTED[:3])


def test_arrays(tmp_path):
    np.save(path := tmp_path / "d.npy", np.arange(12.0).reshape(2, 3, 2))
    assert tsfast.read(path).iloc[4].to_dict() == {
        "unique_id": 1,
        "ds": 1,
        "channel_0": 8,
        "channel_1": 9,
    }
    np.save(path, np.array([{}]), allow_pickle=True)
    with pytest.raises(ValueError, match="not a plain NumPy array"):
        tsfast.read(path)


def test_the_archives_formats(tmp_path):
    (tmp_path / "d.ts").write_text(TS)
    expected = {
        "unique_id": [0, 0, 0, 1, 1],
        "ds": [0, 1, 2, 0, 1],
        "channel_0": [1, 2, np.nan, 7, 8],
    }
    expected |= {"channel_1": [4, 5, 6, 9, 10], "label": list("bbbaa")}
    assert_same(tsfast.read(tmp_path / "d.ts"), pd.DataFrame(expected))
    (tmp_path / "d.ts").write_text(TS[:-4])
    with pytest.raises(ValueError, match=r"line 6 .* cut short"):
        tsfast.read(tmp_path / "d.ts")
    (tmp_path / "d.tsf").write_text(TSF)
    months = pd.date_range("2019-12", periods=3, freq="MS")
    expected = {"unique_id": ["T2", "T10", "T10"], "ds": months, "y": [3, 1, np.nan]}
    assert_same(tsfast.read(tmp_path / "d.tsf"), pd.DataFrame(expected))


def test_a_series_in_each_row(tmp_path):
    (tmp_path / "d.csv").write_text("Country,2019,2020,2021\nChad,1.5,2,\nPeru,4,5,6\n")
    years = list(pd.date_range("2019", periods=3, freq="YS"))
    expected = {
        "unique_id": ["Chad"] * 3 + ["Peru"] * 3,
        "ds": years * 2,
        "y": [1.5, 2, np.nan, 4, 5, 6],
    }
    assert_same(tsfast.read(tmp_path / "d.csv"), pd.DataFrame(expected))


def test_an_archive_of_tables_names_each_series_after_its_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "d.zip", "w") as archive:
        archive.writestr("x/north.csv", CLEAN)
        archive.writestr("x/south.csv", CLEAN)
    frame = tsfast.read(tmp_path / "d.zip")
    assert frame.groupby("unique_id")["b"].sum().to_dict() == {"north": 100, "south": 100}


@pytest.mark.parametrize(
    ("pattern", "rows", "columns"),
    [
        ("long_term/ETTh1.csv", [17_420], 8),
        ("long_term/ETTm1.csv.gz", [69_680], 8),
        ("long_term/weather.csv.gz", [52_696 - 1], 22),
        ("long_term/exchange_rate.csv", [7588], 9),
        ("long_term/national_illness.csv", [966], 8),
        ("imputation/beijing*/*.gz", [35_064], 18 - 3),  # Four columns make one time.
        ("imputation/physionet2012/*.gz", [219_778], 1 + 3),
        ("imputation/physionet2012/*.txt", [4000], 6),
        ("anomaly/skab/*/*.csv", range(1075, 1155), 11),
        ("anomaly/msl/*/*.npy", [2158, 2264], 55),
        ("anomaly/msl/*.csv", [82], 5),
        ("anomaly/nab/*/nyc*", [10_320], 2),
        ("anomaly/nab/*/ambient*", [7267], 2),
        ("anomaly/nab/*/ec2*", [4032 - 12], 2),  # 11 repeats, and one a minute after them.
    ],
)
def test_real_tables(pattern, rows, columns):
    paths = list(shared("data").glob(pattern))
    assert paths
    for path in paths:
        frame = tsfast.read(
            path, duplicates="mean" if path.name.startswith(("wea", "ec2")) else "error"
        )
        assert int((frame.count(axis=1) > 1).sum()) in rows
        assert frame.shape[1] == columns


@pytest.mark.parametrize(
    ("pattern", "counts", "shortest", "longest", "channels"),
    [
        ("m4/Hourly-train*", [414], 700, 960, 1),
        ("m4/Hourly-test*", [414], 48, 48, 1),
        ("m4/Weekly-train*", [359], 80, 2597, 1),
        ("m4/Weekly-test*", [359], 13, 13, 1),
        ("car_parts*", [2674], 51, 51, 1),
        ("hospital*", [767], 84, 84, 1),
        ("tourism*", [366], 91, 333, 1),
        ("electricity*", [321], 156, 156, 1),
        ("traffic*", [862], 104, 104, 1),
        ("GunPoint_*", [150, 50], 150, 150, 1),
        ("ECG200_*", [100, 100], 96, 96, 1),
        ("ItalyPowerDemand_*", [1029, 67], 24, 24, 1),
        ("SwedishLeaf_*", [625, 500], 128, 128, 1),
        ("Adiac_*", [391, 390], 176, 176, 1),
        ("Rock_*", [50, 20], 2844, 2844, 1),
        ("DodgerLoopDay_*", [80, 78], 288, 288, 1),
        ("PickupGestureWiimoteZ_*", [50, 50], 29, 361, 1),
        ("ArrowHead_*", [175, 36], 251, 251, 1),
        ("JapaneseVowels_*", [370, 270], 7, 29, 12),
        ("Handwriting_*", [850, 150], 152, 152, 3),
        ("UWaveGestureLibrary_*", [320, 120], 315, 315, 3),
    ],
)
def test_real_collections(pattern, counts, shortest, longest, channels):
    frames = [tsfast.read(path) for path in sorted(shared("data").rglob(pattern))]
    lengths = [frame.groupby("unique_id").size() for frame in frames]
    assert list(map(len, lengths)) == counts
    assert (min(map(min, lengths)), max(map(max, lengths))) == (shortest, longest)
    assert frames[0].columns.difference(["unique_id", "ds", "label"]).size == channels
