"""Clean CSV files, and the cost of reading one."""

import time
from functools import partial

import numpy as np
import pandas as pd

from bench.memory import peak_growth
from tsfast import read


def write_table(path, shape, megabytes):
    """Wide is eight series by the minute; long is many named series by the hour."""
    random, part = np.random.default_rng(0), 0
    rows = int(np.clip(megabytes * 1e4, 10, 20_000))
    with path.open("w") as file:
        while file.tell() < megabytes * 1e6:
            if shape == "wide":
                times = pd.date_range("2000", periods=rows, freq="min") + pd.Timedelta(
                    minutes=part * rows
                )
                columns = {f"y{i}": random.normal(size=rows).round(6) for i in range(8)}
                frame = pd.DataFrame({"ds": times} | columns)
            else:
                times, values = (
                    pd.date_range("2020", periods=rows, freq="h"),
                    random.normal(size=rows),
                )
                frame = pd.DataFrame(
                    {"unique_id": f"meter {part}", "ds": times, "y": values.round(6)}
                )
            frame.to_csv(file, index=False, header=part == 0)
            part += 1


def read_by_pandas(path):
    """The call, with every option given."""
    names = pd.read_csv(path, nrows=0).columns.drop("ds")
    options = {"sep": ",", "encoding": "utf-8", "parse_dates": ["ds"], "date_format": "ISO8601"}
    options["dtype"] = {name: "str" if name == "unique_id" else "float64" for name in names}
    return partial(pd.read_csv, path, **options)


def cost(contender, path):
    """Seconds, megabytes and rows."""
    call, lengths = partial(read, path) if contender == "tsfast" else read_by_pandas(path), []

    def run():
        lengths.append(len(call()))

    start = time.perf_counter()
    megabytes = peak_growth(run)
    return time.perf_counter() - start, megabytes, lengths[0]
