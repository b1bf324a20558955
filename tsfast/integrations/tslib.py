"""A whole model of Time-Series-Library as tsfast's own, which loads the same checkpoints."""

import copy
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from tsfast.data.calendar import feature_names
from tsfast.integrations.timesnet import FastTimesBlock, top_k_of

_TASKS = {
    "long_term_forecast": "forecast",
    "short_term_forecast": "forecast",
    "imputation": "impute",
    "classification": "classify",
    "anomaly_detection": "detect",
}


def describe(host: Any) -> tuple[str, dict[str, Any]]:
    """The name and arguments of the model that `host` appears to be."""
    blocks = list(host._modules.get("model", nn.ModuleList()).children())
    task = _TASKS.get(getattr(host, "task_name", ""))
    if task is None or not blocks or not all(map(FastTimesBlock.resembles, blocks)):
        raise TypeError(
            f"a {type(host).__module__}.{type(host).__name__} is neither a model of tsfast.models "
            "nor Time-Series-Library's TimesNet; load its checkpoint into one of the former"
        )
    weights, kernels = host.state_dict(), blocks[0].conv[0].kernels
    d_model, channels, _ = weights["enc_embedding.value_embedding.tokenConv.weight"].shape
    return "timesnet", _calendar(host) | {
        "task": task,
        "seq_len": host.seq_len,
        "pred_len": host.pred_len if task == "forecast" else None,
        "enc_in": channels,
        "d_model": d_model,
        "d_ff": kernels[0].out_channels,
        "e_layers": len(blocks),
        "top_k": top_k_of(blocks[0]),
        "num_kernels": len(kernels),
        "dropout": host.enc_embedding.dropout.p,
        "num_class": len(weights["projection.weight"]) if task == "classify" else None,
    }


def reads_calendar(host: Any) -> bool:
    return host.task_name in ("long_term_forecast", "imputation")


def forward_of(host: Any) -> Callable[[Tensor, Tensor | None], Tensor]:
    """Of a copy on the CPU, given x and marks."""
    host = copy.deepcopy(host).cpu().float().eval()

    def forward(x: Tensor, marks: Tensor | None) -> Tensor:
        padding = x.new_ones(x.shape[:2]) if host.task_name == "classification" else None
        return host(x, marks if padding is None else padding, None, None, x.new_ones(x.shape))

    return forward


def _calendar(host: Any) -> dict[str, str]:
    """Frequencies that have equally many features have the same ones."""
    tables = host.enc_embedding.temporal_embedding.state_dict()
    if "embed.weight" in tables:
        width = tables["embed.weight"].shape[1]
        return {
            "embed": "timeF",
            "freq": next(f for f in "sthdwm" if len(feature_names(f)) == width),
        }
    freq = "t" if any(key.startswith("minute") for key in tables) else "h"
    return {"embed": "fixed" if "hour_embed.emb.weight" in tables else "learned", "freq": freq}
