"""Each file format to a raw frame, after a check that it will fit in memory."""

import csv
import gzip
import io
import tarfile
import zipfile
import zlib
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, time, timedelta
from importlib import import_module
from itertools import accumulate
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from tsfast.data.limits import check_memory, total_memory
from tsfast.data.log import counted, listed
from tsfast.data.reading.archives import parse_ts, parse_tsf
from tsfast.data.reading.delimited import read_delimited
from tsfast.data.reading.job import Job
from tsfast.data.reading.lines import decoded
from tsfast.data.reading.samples import long_frame

_BYTES_PER_CHARACTER = 4  # Of memory, while text is being parsed.
_REMEDY = "split the file, or keep fewer columns"
_CORRUPT = (EOFError, zlib.error, gzip.BadGzipFile, tarfile.TarError, zipfile.BadZipFile)


@contextmanager
def loaded(path: Path, job: Job) -> Iterator[pd.DataFrame]:
    """The file stays open meanwhile, since an error that names a line reads it again."""
    name = path.name.lower()
    with path.open("rb") as opened:
        file: IO[bytes] = opened if opened.seekable() else io.BytesIO(opened.read())
        if not file.read(1):
            raise ValueError("the file is empty")
        file.seek(0)
        try:
            if name.endswith((".gz", ".tgz")):
                file, name = _unzipped(file), name.replace(".tgz", ".tar").removesuffix(".gz")
            frame = _READERS.get(Path(name).suffix, _table)(file, job, name)
        except _CORRUPT as error:
            raise ValueError(
                f"the file is truncated, or not what its ending says ({error})"
            ) from None
        yield frame


def _check_text_size(size: int) -> None:
    check_memory(_BYTES_PER_CHARACTER * size, f"reading {size / 1e9:,.1f} GB of text", _REMEDY)


def _unzipped(file: IO[bytes]) -> IO[bytes]:
    with gzip.open(file) as unzipped:
        _check_text_size(unzipped.seek(total_memory() // _BYTES_PER_CHARACTER + 1))
        unzipped.seek(0)
        return io.BytesIO(unzipped.read())


def _of_bearable_size(file: IO[bytes]) -> IO[bytes]:
    _check_text_size(file.seek(0, io.SEEK_END))
    file.seek(0)
    return file


def _table(file: IO[bytes], job: Job, name: str) -> pd.DataFrame:
    frame = read_delimited(_of_bearable_size(file), job)
    if (
        Path(name).stem.endswith(("_train", "_test"))
        and frame.columns[0] == 0
        and job.series_in is None
    ):
        job.series_in, job.label_column = "rows", 0  # The UCR archive's tables.
    return frame


def _archive(file: IO[bytes], job: Job, name: str) -> pd.DataFrame:
    """Tables with the same columns, each a series that is named after its file."""
    members = {
        Path(n).stem: content for n, content in _members(file, name) if Path(n).name[0] != "."
    }
    if not members:
        raise ValueError("the archive holds no file")
    frames, places, encoding = [], [], job.encoding
    for stem, content in members.items():
        job.encoding = encoding
        try:
            frames.append(read_delimited(io.BytesIO(content), job))
        except ValueError as error:
            raise ValueError(f"in {stem}: {error}") from None
        places.append((stem, job.place))
        if not frames[-1].columns.equals(frames[0].columns):
            raise ValueError(f"{stem} has other columns than {places[0][0]}; unpack the archive")
    if len(frames) == 1:
        return frames[0]
    starts = [0, *accumulate(map(len, frames))]

    def place(row: int) -> str:
        index = bisect_right(starts, row) - 1
        return f"{places[index][1](row - starts[index])} of {places[index][0]}"

    job.place = place
    frame = pd.concat(frames, ignore_index=True)
    frame.insert(0, "unique_id", np.repeat(list(members), np.diff(starts)))
    return frame


def _members(file: IO[bytes], name: str) -> Iterator[tuple[str, bytes]]:
    if name.endswith(".zip"):
        with zipfile.ZipFile(file) as zipped:
            _check_text_size(sum(entry.file_size for entry in zipped.infolist()))
            yield from ((n, zipped.read(n)) for n in zipped.namelist() if not n.endswith("/"))
        return
    with tarfile.open(fileobj=file, mode="r:") as tar:
        _check_text_size(sum(member.size for member in tar))
        for member in filter(tarfile.TarInfo.isfile, tar):
            yield member.name, (tar.extractfile(member) or io.BytesIO()).read()


def _optional(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        package = module.partition(".")[0].replace("_", "-")
        raise ImportError(f"{extra} files need {package}: pip install {package}") from None


def _parquet(file: IO[bytes], job: Job, name: str) -> pd.DataFrame:
    parquet, arrow = _optional("pyarrow.parquet", "Parquet"), import_module("pyarrow")
    try:
        source = parquet.ParquetFile(file)
        rows, columns = source.metadata.num_rows, source.metadata.num_columns
        check_memory(24 * rows * columns, f"{rows:,} rows of {columns:,} columns", _REMEDY)
        table = source.read()
        kinds = [
            f.with_type(arrow.float64()) if arrow.types.is_decimal(f.type) else f
            for f in table.schema
        ]
        return table.cast(arrow.schema(kinds, table.schema.metadata)).to_pandas(
            date_as_object=False
        )
    except (arrow.ArrowException, OSError) as error:
        raise ValueError(f"the file is truncated, or not Parquet ({error})") from None


def _npy(file: IO[bytes], job: Job, name: str) -> pd.DataFrame:
    try:
        old = np.lib.format.read_magic(file) == (1, 0)
        header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        shape, _, dtype = header(file)
        check_memory(24 * np.prod(shape, dtype=float), f"an array of {list(shape)}", _REMEDY)
        file.seek(0)
        array = np.lib.format.read_array(file, allow_pickle=False)
    except ValueError as error:
        raise ValueError(f"the file is truncated, or not a plain NumPy array ({error})") from None
    if not 1 <= array.ndim <= 3 or (dtype.kind not in "biuf" and dtype.names is None):
        raise ValueError(f"the array is {list(shape)} of {dtype}, not numbers on one to three axes")
    if array.ndim == 3:
        job.note("axes [sample, time, channel]")
        return long_frame(list(array), job)
    if dtype.names is None and job.time_column is None:
        job.time_column = False
    return pd.DataFrame(array)


def _workbook(file: IO[bytes], job: Job, name: str) -> pd.DataFrame:
    """Through text, so that titles, footers and numbers typed as text are found the same way."""
    calamine = _optional("python_calamine", "Excel")
    if zipfile.is_zipfile(file):
        _check_text_size(sum(entry.file_size for entry in zipfile.ZipFile(file).infolist()))
    file.seek(0)
    try:
        book = calamine.CalamineWorkbook.from_filelike(file)
        names = book.sheet_names
        chosen = (
            names
            if job.sheet is None
            else [n for n in names if n.casefold() == str(job.sheet).casefold()]
        )
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            for name in chosen
        }
    except calamine.CalamineError as error:
        raise ValueError(f"the file is truncated, or not a workbook ({error})") from None
    if not sheets:
        raise ValueError(f"sheet is {job.sheet!r}, but the sheets are {listed(names, 12)}")
    with_data = [name for name, rows in sheets.items() if sum(map(_has_number, rows[:200])) > 2]
    with_data = with_data or [name for name, rows in sheets.items() if rows] or chosen[:1]
    if len(with_data) > 1:
        raise ValueError(
            f"{counted(len(with_data), 'sheet')} hold data: {listed(with_data, 12)}; pass sheet"
        )
    if len(names) > 1:
        job.note(f"sheet {with_data[0]!r}")
    text = io.StringIO()
    csv.writer(text).writerows([_typed(cell) for cell in row] for row in sheets[with_data[0]])
    job.separator, job.encoding = ",", "utf-8"
    frame = read_delimited(io.BytesIO(text.getvalue().encode()), job)
    line = job.place
    job.place = lambda row: line(row).replace("line", "row")
    return frame


def _has_number(row: list[Any]) -> bool:
    return any(isinstance(cell, int | float | date) for cell in row)


def _typed(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return str(int(cell))
    if isinstance(cell, timedelta):
        seconds = round(cell.total_seconds())
        return f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return cell.isoformat() if isinstance(cell, date | time) else " ".join(str(cell).split())


def _ts(file: IO[bytes], job: Job, name: str) -> pd.DataFrame:
    with decoded(_of_bearable_size(file), job) as text:
        samples, labels = parse_ts(text)
    return long_frame(samples, job, labels=labels)


def _tsf(file: IO[bytes], job: Job, name: str) -> pd.DataFrame:
    with decoded(_of_bearable_size(file), job) as text:
        series, attributes, step = parse_tsf(text)
    dates = [name for name in attributes if attributes[name].dtype.kind == "M"]
    starts = pd.Index(attributes.pop(dates[0])) if dates and step else None
    names = attributes.pop("series_name").tolist() if "series_name" in attributes else None
    frame = long_frame(series, job, names)
    lengths = [len(values) for values in series]
    if starts is not None and step is not None:
        frame["ds"] = step.advance(starts.repeat(lengths), frame["ds"].to_numpy())
    return frame.assign(
        **{str(k): column.repeat(lengths).array for k, column in attributes.items()}
    )


_READERS = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), _workbook),
    **dict.fromkeys((".parquet", ".pq"), _parquet),
    **dict.fromkeys((".tar", ".zip"), _archive),
    ".npy": _npy,
    ".ts": _ts,
    ".tsf": _tsf,
}
