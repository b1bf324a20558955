"""Real data for Hi-Patch, MOMENT, Time-LLM and RAD."""

import tarfile
from functools import cache

import pandas as pd

import tsfast
from tests.folders import shared

_DESCRIPTORS = ["Age", "Gender", "Height", "ICUType"]
PRETRAINING = [
    *("long_term/weather.csv.gz", "long_term/exchange_rate.csv", "long_term/national_illness.csv"),
    *("short_term/m4/Hourly-train.csv", "short_term/m4/Weekly-train.csv"),
    *("deepar/tourism_monthly_dataset.tsf", "deepar/traffic_weekly_dataset.tsf"),
    "imputation/beijing_air_quality/PRSA_Data_Aotizhongxin_20130301-20170228.csv.gz",
]


@cache
def stays(descriptors=False):
    """PhysioNet's 500, numbered from 0, as `unique_id, ds, variable, y, label`."""
    folder = shared("data/imputation/physionet2012")
    with tarfile.open(folder / "set-a-first500.tar.gz") as archive:
        tables = [pd.read_csv(archive.extractfile(each)) for each in archive if each.isfile()]
    deaths = pd.read_csv(folder / "Outcomes-a.txt", index_col=0)["In-hospital_death"]
    labelled = [table[1:].assign(label=deaths[int(table["Value"][0])]) for table in tables]
    rows = pd.concat(labelled, keys=range(len(tables)), names=["unique_id", None]).reset_index(
        level=0
    )
    rows = rows[(rows["Value"] >= 0) & (descriptors | ~rows["Parameter"].isin(_DESCRIPTORS))]
    rows = rows.rename(columns={"Time": "ds", "Parameter": "variable", "Value": "y"})
    return rows.assign(ds=pd.to_timedelta(rows["ds"] + ":00")).reset_index(drop=True)


@cache
def etth1():
    """Up to the end of its usual test rows, in deviations of its training rows."""
    table = pd.read_csv(shared("data/long_term/ETTh1.csv"), index_col=0, parse_dates=True)[:14400]
    return (table - table[:8640].mean()) / table[:8640].std()


def pretraining_sets():
    return [tsfast.read(shared(f"data/{name}"), duplicates="mean") for name in PRETRAINING]
