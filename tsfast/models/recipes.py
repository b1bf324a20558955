"""The authors' settings for their published long-term forecasts, by model and data set."""

from typing import Any, NamedTuple


class Recipe(NamedTuple):
    model: dict[str, Any]
    """Arguments of the model."""
    training: dict[str, Any]
    """Where they differ from the defaults of `tsfast.training.Settings`."""


LONG_TERM = {
    ("timesnet", "ETTh1"): Recipe({"seq_len": 96, "d_model": 16, "d_ff": 32}, {}),
}
