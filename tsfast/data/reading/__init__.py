"""Files as users save them, to frames with parsed timestamps and numbers."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from tsfast.data.frames import to_pandas
from tsfast.data.log import logger
from tsfast.data.reading.formats import loaded
from tsfast.data.reading.job import Job, naming
from tsfast.data.reading.tidy import tidy


def read(source: Any, **options: Any) -> pd.DataFrame:
    """A CSV, TSV, Excel, Parquet, `.npy`, `.ts` or `.tsf` file, oldest first and with its gaps.

    `source` is its path, or else a frame that is to be treated alike.
    What was inferred is logged in one line, and kept in `frame.attrs["tsfast"]`. The options that
    override it are the fields of `tsfast.data.reading.job.Job`.
    """
    job, name = Job(**options), "frame"
    if isinstance(source, str | os.PathLike):
        name = Path(source).name
        with naming(source), loaded(Path(source), job) as raw:
            result = tidy(raw, job)
    else:
        result = tidy(to_pandas(source), job)
    summary = "; ".join([f"{name}: {result.describe()}", *job.notes])
    logger.info(summary)
    frame = result.frame.reset_index(drop=True)
    frame.attrs["tsfast"] = result.roles() | {"summary": summary, "gaps": job.freq is not False}
    return frame
