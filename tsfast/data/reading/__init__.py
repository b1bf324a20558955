"""Files as users save them, to frames with parsed timestamps and numbers."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from tsfast.data.log import logger
from tsfast.data.reading.formats import loaded
from tsfast.data.reading.job import Job
from tsfast.data.reading.tidy import tidy


def read(path: str | os.PathLike[str], **options: Any) -> pd.DataFrame:
    """A CSV, TSV, Excel, Parquet, `.npy`, `.ts` or `.tsf` file, oldest first and with its gaps.

    What was inferred is logged in one line, and kept in `frame.attrs["tsfast"]`. The options that
    override it are the fields of `tsfast.data.reading.job.Job`.
    """
    path, job = Path(path), Job(**options)
    try:
        with loaded(path, job) as raw:
            result = tidy(raw, job)
    except ValueError as error:
        raise ValueError(f"{path}: {' '.join(str(error).split())}") from None
    summary = f"{path.name}: {result.describe()}" + "".join(f"; {note}" for note in job.notes)
    logger.info(summary)
    frame = result.frame.reset_index(drop=True)
    frame.attrs["tsfast"] = result.roles() | {"summary": summary}
    return frame
