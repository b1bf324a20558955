"""Prediction from a saved model, with NumPy, safetensors and the extension alone."""

try:
    from tsfast.runtime.loading import load
    from tsfast.runtime.predictor import Predictor
    from tsfast.runtime.stream import Stream
except ModuleNotFoundError as error:
    name = str(error.name).partition(".")[0]
    if name not in ("numpy", "safetensors"):
        raise
    raise ModuleNotFoundError(
        f"tsfast.runtime needs {name}: pip install numpy safetensors", name=name
    ) from None

__all__ = ["Predictor", "Stream", "load"]
