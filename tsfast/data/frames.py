"""Other libraries' frames to pandas and back."""

from typing import Any

import narwhals as nw
import pandas as pd


def as_array(column: pd.Series | pd.Index) -> Any:
    """With any times in UTC and without their zone, since NumPy has none."""
    zoned = isinstance(column.dtype, pd.DatetimeTZDtype)
    return (pd.DatetimeIndex(column).tz_convert(None) if zoned else column).to_numpy()


def library_of(data: Any) -> str | None:
    """The name of the library whose frame this is, unless that is pandas or it is no frame."""
    if isinstance(data, pd.DataFrame | pd.Series):
        return None
    frame = nw.from_native(data, pass_through=True, eager_only=True)
    return frame.implementation.value if isinstance(frame, nw.DataFrame) else None


def to_pandas(data: Any) -> pd.DataFrame:
    """Column by column, since the libraries' own conversions need pyarrow."""
    if isinstance(data, pd.DataFrame | pd.Series):
        return data.to_frame(data.name or "y") if isinstance(data, pd.Series) else data
    if library_of(data) is None:
        raise TypeError(f"expected a path, a frame or an array, not {type(data).__name__}")
    columns = {}
    for column in nw.from_native(data, eager_only=True).iter_columns():
        values = pd.Series(column.to_numpy())
        if zone := getattr(column.dtype, "time_zone", None):
            values = values.dt.tz_localize("UTC").dt.tz_convert(zone)
        columns[column.name] = values
    return pd.DataFrame(columns, copy=False)


def in_library(frame: pd.DataFrame, library: Any) -> Any:
    if library is None:
        return frame
    columns = {}
    for name, column in frame.items():
        zone = getattr(column.dtype, "tz", None)
        values = (
            column.astype(object).where(column.notna(), None).tolist()
            if column.dtype.kind == "O"
            else as_array(column)
        )
        series = nw.new_series(str(name), values, backend=library)
        if zone is not None:
            series = series.dt.replace_time_zone("UTC").dt.convert_time_zone(str(zone))
        columns[str(name)] = series
    return nw.from_dict(columns, backend=library).to_native()


def times_as_state(times: pd.Index) -> dict[str, Any]:
    """For a model file."""
    zone = getattr(times, "tz", None)
    try:
        times_from_state({"values": as_array(times[:0]), "zone": zone and str(zone)})
    except (KeyError, ValueError):
        raise ValueError(
            f"cannot save the time zone {zone}; use a name like 'Europe/Berlin'"
        ) from None
    return {"values": as_array(times), "zone": None if zone is None else str(zone)}


def times_from_state(state: dict[str, Any]) -> pd.Index:
    times = pd.Index(state["values"])
    return times.tz_localize("UTC").tz_convert(state["zone"]) if state["zone"] else times
