"""Clean CSV files, and the cost of reading one."""

import time

import numpy as np
import pandas as pd

from bench.memory import peak_growth
from tsfast import read

_ROWS = 20_000


def write_table(path, shape, megabytes):
    """Wide is eight series by the minute; long is many named series by the hour."""
    random, part = np.random.default_rng(0), 0
    with path.open("w") as file:
        while file.tell() < megabytes * 1e6:
            if shape == "wide":
                times = pd.date_range("2000", periods=_ROWS, freq="min") + pd.Timedelta(
                    minutes=part * _ROWS
                )
                columns = {f"y{i}": random.normal(size=_ROWS).round(6) for i in range(8)}
                frame = pd.DataFrame({"ds": times} | columns)
            else:
                times, values = (
                    pd.date_range("2020", periods=_ROWS, freq="h"),
                    random.normal(size=_ROWS),
                )
                frame = pd.DataFrame(
                    {"unique_id": f"meter {part}", "ds": times, "y": values.round(6)}
                )
            frame.to_csv(file, index=False, header=part == 0)
            part += 1


def cost(contender, path):
    """Seconds, megabytes and rows."""
    names, lengths = pd.read_csv(path, nrows=0).columns.drop("ds"), []
    options = {"sep": ",", "encoding": "utf-8", "parse_dates": ["ds"], "date_format": "ISO8601"}
    options["dtype"] = {name: "str" if name == "unique_id" else "float64" for name in names}

    def run():
        lengths.append(len(read(path) if contender == "tsfast" else pd.read_csv(path, **options)))

    start = time.perf_counter()
    megabytes = peak_growth(run)
    return time.perf_counter() - start, megabytes, lengths[0]
