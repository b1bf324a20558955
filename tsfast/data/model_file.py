"""The one file format of saved models: safetensors, with everything else as JSON metadata.

A model's state is any nesting of dicts, lists, tuples, scalars and NumPy arrays. Reading runs no
code from the file.
"""

import json
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

FORMAT_VERSION = 1
ESTIMATORS = (
    "AnomalyDetector",
    "Classifier",
    "Forecaster",
    "Imputer",
    "IrregularClassifier",
    "IrregularForecaster",
    "TSBF",
    "TimeSeriesForest",
)

FilePath = str | os.PathLike[str]
Arrays = dict[str, np.ndarray]

_DAMAGE = ValueError, TypeError, LookupError, AttributeError, RuntimeError, ArithmeticError


def write_model(path: FilePath, state: dict[str, Any]) -> None:
    from tsfast.data.atomic import replacing  # Its imports would slow the runtime's start.

    arrays: Arrays = {}
    text = json.dumps(_encode(state, "", arrays))
    metadata = {
        "tsfast_format": str(FORMAT_VERSION),
        "state": text,
        "crc32": _checksum(text, arrays),
    }
    with replacing(path) as temporary:
        temporary.write_bytes(safetensors.numpy.save(arrays, metadata))


def read_model(path: FilePath) -> dict[str, Any]:
    open(path, "rb").close()  # For Python's own errors, which name the path.
    try:
        with safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            if "tsfast_format" not in metadata:
                raise ValueError(f"{path} is a safetensors file, but not a model that tsfast saved")
            if metadata["tsfast_format"] != str(FORMAT_VERSION):
                raise ValueError(
                    f"{path} has format version {metadata['tsfast_format']}, and this tsfast reads "
                    f"version {FORMAT_VERSION}; upgrade tsfast"
                )
            with reporting_damage(path):
                arrays = {name: file.get_tensor(name) for name in list(file.keys())}
    except SafetensorError as error:
        raise ValueError(f"{path} is truncated, or is not a saved model ({error})") from None
    with reporting_damage(path):
        if _checksum(metadata["state"], arrays) != metadata["crc32"]:
            raise ValueError("its checksum does not match")
        return _decode(json.loads(metadata["state"]), arrays)


def kind_of(state: dict[str, Any]) -> str:
    """One of `ESTIMATORS`, or "Module"."""
    if "checkpoint" in state:
        raise ValueError("it is a training checkpoint, which only `fit` reads")
    if state["estimator"] not in (*ESTIMATORS, "Module"):
        raise ValueError(f"it names an unknown estimator, {state['estimator']!r}")
    return state["estimator"]


@contextmanager
def reporting_damage(path: FilePath) -> Iterator[None]:
    """For code that builds a model from a file's state, and can only fail if that is wrong."""
    try:
        yield
    except _DAMAGE as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged: {cause}") from error


def _checksum(text: str, arrays: Arrays) -> str:
    checksum = zlib.crc32(text.encode())
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name}{array.dtype.name}{array.shape}".encode(), checksum)
        checksum = zlib.crc32(array.reshape(-1).view(np.uint8).data, checksum)
    return f"{checksum:08x}"


def _encode(value: Any, name: str, arrays: Arrays) -> Any:
    def each(items: Any) -> list[Any]:
        return [_encode(item, f"{name}.{i}", arrays) for i, item in enumerate(items)]

    if isinstance(value, np.ndarray):
        if value.dtype.kind in "biuf":
            arrays[name[1:]] = np.asarray(value, order="C")
            return {"$tensor": name[1:]}
        plain = value.astype(np.int64) if value.dtype.kind in "mM" else value
        return {"$array": each(plain.tolist()), "dtype": value.dtype.str}
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: _encode(item, f"{name}.{key}", arrays) for key, item in value.items()}
        return {"$pairs": each(map(list, value.items()))}
    if isinstance(value, list | tuple):
        return each(value) if isinstance(value, list) else {"$tuple": each(value)}
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(f"cannot save {name[1:]}, which is a {type(value).__name__}")


def _decode(value: Any, arrays: Arrays) -> Any:
    match value:
        case list():
            return [_decode(item, arrays) for item in value]
        case {"$tensor": name}:
            return arrays[name]
        case {"$array": items, "dtype": dtype}:
            items = _decode(items, arrays)
            return np.fromiter(items, np.dtype(dtype), len(items))
        case {"$pairs": pairs}:
            return dict(_decode(pairs, arrays))
        case {"$tuple": items}:
            return tuple(_decode(items, arrays))
        case dict():
            return {key: _decode(item, arrays) for key, item in value.items()}
    return value
