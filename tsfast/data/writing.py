"""Tables to CSV."""

from pathlib import Path
from typing import TextIO

import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(frame: pd.DataFrame, target: Path | TextIO) -> None:
    """Text that a spreadsheet would run as a formula is written with a leading apostrophe."""

    def as_text(value: object) -> object:
        return (
            f"'{value}"
            if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS)
            else value
        )

    frame = frame.copy(deep=False)
    for name in [name for name, dtype in frame.dtypes.items() if dtype.kind == "O"]:
        frame[name] = frame[name].astype("category").map(as_text, na_action="ignore")
    frame.rename(columns=as_text).to_csv(target, index=False)
