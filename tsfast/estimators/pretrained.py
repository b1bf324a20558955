"""Pretraining a MOMENT on several data sets, and embedding series with one."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from tsfast import models
from tsfast.data.collection import masked_windows
from tsfast.data.frames import in_library, library_of
from tsfast.data.gaps import interpolated
from tsfast.data.log import counted, logger
from tsfast.data.model_file import FilePath
from tsfast.data.panel import as_panel
from tsfast.data.statistics import window_statistics
from tsfast.data.windows import cut, in_batches, windows_at_once
from tsfast.models import MOMENT
from tsfast.nn.losses import errors
from tsfast.ops.checks import check_positive
from tsfast.training import Settings, seeded, train
from tsfast.training.building import build_checked
from tsfast.training.distributed import own_device

_STEPS_PER_EPOCH, _VALIDATED = 200, 1024
_SHOWN_WEIGHT = 0.1  # Else the head would never learn the patches that detection reads.


class _Reconstruction(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, **inputs: Tensor) -> Tensor:
        return self.model.reconstruct(**inputs)


def _masked_error(prediction: Tensor, target: Tensor) -> Tensor:
    values, shown = target.unbind(3)
    weights = ~values.isnan() * (1 - (1 - _SHOWN_WEIGHT) * shown)
    return (errors(prediction, values).square() * weights).sum() / weights.sum().clamp(min=1)


def pretrain(
    datasets: Sequence[Any],
    *,
    input_size: int = 512,
    mask_ratio: float = 0.3,
    max_epochs: int = 10,
    learning_rate: float = 3e-3,
    batch_size: int = 64,
    patience: int = 10,
    model_args: Mapping[str, Any] | None = None,
    device: str = "cpu",
    mixed_precision: bool = False,
    checkpoint: FilePath | None = None,
    random_state: int | None = None,
    progress: bool | None = None,
) -> MOMENT:
    """Teaches a MOMENT to fill in hidden patches of every series in `datasets`.

    Each is a path, a frame or an array. Write the result with `tsfast.save`, and name that file as
    `pretrained` in any estimator's `model_args`.
    """
    if not isinstance(datasets, list | tuple) or not datasets:
        raise TypeError("datasets must be a list of paths, frames or arrays")
    if not 0 < mask_ratio < 1:
        raise ValueError(f"mask_ratio must lie between 0 and 1, not {mask_ratio!r}")
    check_positive(input_size=input_size)
    settings = Settings(
        *(learning_rate, batch_size, max_epochs, patience, _STEPS_PER_EPOCH),
        schedule="one-cycle",
        weight_decay=0.05,
        most_gradient_norm=5.0,
        mixed_precision=mixed_precision,
    )
    # A small model on this much data does not learn it by heart.
    arguments = {"dropout": 0.0, "head_dropout": 0.0, "freeze_encoder": False} | dict(
        model_args or {}
    )
    arguments |= {"task": "impute", "seq_len": input_size, "enc_in": 1}
    if "pretrained" not in arguments:
        arguments["full_len"] = input_size
    panels, where = [as_panel(data) for data in datasets], own_device(device)
    with seeded(random_state, where):
        about = counted(len(panels), "data set")
        model: Any = build_checked(lambda: models.get("moment").create(arguments), "moment", about)
        if model.padding or model.count < 4:
            raise ValueError(f"input_size must be four or more whole patches of {model.patch_len}")
        counts = 1 << 40, _VALIDATED
        examples = masked_windows(panels, input_size, model.patch_len, mask_ratio, counts)
        network = _Reconstruction(model).to(where)
        history = train(
            network, examples[0], examples[1], settings, _masked_error, progress, checkpoint
        )
    logger.info(f"validation MSE {min(e.validation_loss for e in history):.3f} of the variance")
    return model


@torch.no_grad()
def embed(
    data: Any,
    pretrained: FilePath,
    *,
    columns: Sequence[Hashable] | None = None,
    device: str = "cpu",
) -> Any:
    """`unique_id, e0, e1, ...`: a vector for each series of a panel, or each column of a table.

    It is the mean over a series' channels and patches, and ignores level and scale.
    """
    panel, where = as_panel(data, columns), own_device(device)
    values, starts, ends, names = panel.values, panel.starts, panel.ends, panel.names
    if names is None:
        starts = len(values) * np.arange(len(panel.channels))
        values, ends, names = values.T.reshape(-1, 1), starts + len(values), panel.channels
    model = MOMENT.from_pretrained(pretrained, "classify", num_class=1)
    size, length = model.patch_len, model.arguments["full_len"]
    if (ends - starts).min() < size:
        raise ValueError(f"series {names[(ends - starts).argmin()]} is shorter than {size} rows")
    length = min(length, (ends - starts).max()) // size * size
    model = MOMENT.from_pretrained(pretrained, "classify", num_class=1, seq_len=int(length)).to(
        where
    )
    # Windows from each series' end backwards, weighed by their whole patches.
    patches = (ends - starts) // size
    starts, counts = ends - patches * size, -(-patches * size // length)
    series = np.arange(len(starts)).repeat(counts)
    lasts = ends[series] - length * (np.arange(len(series)) - (counts.cumsum() - counts)[series])
    totals = np.zeros((len(starts), model.arguments["d_model"]))
    for batch in in_batches(len(series), windows_at_once(length, values.shape[1])):
        own, last = series[batch], lasts[batch]
        windows = cut(values, last - length, length, starts[own], last)
        level, scale = (each[:, None] for each in window_statistics(windows))
        x = interpolated((windows - level) / scale, 0).astype(np.float32)
        present = (last - starts[own])[:, None] >= np.arange(length, 0, -1)
        vectors = model.embed(torch.from_numpy(x).to(where), torch.from_numpy(present).to(where))
        np.add.at(totals, own, vectors.cpu().numpy() * (present.sum(1) // size)[:, None])
    frame = pd.DataFrame(totals / patches[:, None]).add_prefix("e")
    frame.insert(0, "unique_id", names)
    return in_library(frame, library_of(data))
