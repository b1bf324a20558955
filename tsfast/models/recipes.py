"""The authors' settings for their published long-term forecasts, by model and data set."""

from typing import Any, NamedTuple


class Recipe(NamedTuple):
    model: dict[str, Any]
    """Arguments of the model."""
    training: dict[str, Any]
    """Where they differ from the defaults of `tsfast.training.Settings`."""


LONG_TERM = {
    ("timesnet", "ETTh1"): Recipe({"seq_len": 96, "d_model": 16, "d_ff": 32}, {}),
    # The authors' script builds a one-cycle scheduler and never steps it, which sets the first
    # epoch's rate and Adam's momentum.
    ("moderntcn", "ETTh1"): Recipe(
        {"seq_len": 336},
        {
            "batch_size": 512,
            "max_epochs": 100,
            "patience": 20,
            "first_epoch_share": 1 / 25,
            "full_rate_epochs": 4,
            "decay": 0.9,
            "momentum": 0.95,
        },
    ),
}
