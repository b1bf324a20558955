"""The models by name, and what each can do."""

import math
from typing import Any

from torch import nn

from tsfast.models.card import CARD
from tsfast.models.ccm import CCM
from tsfast.models.cmos import CMoS
from tsfast.models.deepar import DeepAR
from tsfast.models.dlinear import DLinear
from tsfast.models.duet import DUET
from tsfast.models.entry import Entry
from tsfast.models.ftmixer import FTMixer
from tsfast.models.hdmixer import HDMixer
from tsfast.models.hi_patch import HiPatch
from tsfast.models.inputs import Task
from tsfast.models.itransformer import ITransformer
from tsfast.models.moderntcn import ModernTCN
from tsfast.models.moment import MOMENT
from tsfast.models.mtgnn import MTGNN
from tsfast.models.olinear import OLinear
from tsfast.models.patchtst import PatchTST
from tsfast.models.rad import RAD
from tsfast.models.rules import LastValue, LinearInterpolation
from tsfast.models.time_llm import TimeLLM
from tsfast.models.timemixer import TimeMixer
from tsfast.models.timemixerpp import TimeMixerPP
from tsfast.models.timesnet import TimesNet
from tsfast.models.transimputenet import TransImputeNet
from tsfast.models.unitst import UniTST
from tsfast.models.xpatch import XPatch


def _patches(length: int, horizon: int) -> dict[str, int]:
    """The last whole patch ends with the newest step."""
    stride = min(8, max(1, length // 6))
    return {"patch_len": 2 * stride + length % stride, "stride": stride}


def _chunks(length: int, horizon: int) -> dict[str, int]:
    common = math.gcd(length, horizon)
    size = max(n for n in range(1, 25) if common % n == 0 and (n == 1 or 4 * n <= length))
    return {"seg_size": size, "kernel_size": min(8, length)}


def _scales(length: int, horizon: int) -> dict[str, int]:
    return {"down_sampling_layers": min(3, max(1, length.bit_length() - 3))}


def _even_scales(length: int, horizon: int) -> dict[str, int]:
    halvings = max(n for n in range(3) if length % 2**n == 0 and (n == 0 or length >= 2 ** (n + 1)))
    return {"down_sampling_layers": max(halvings, 1), "down_sampling_window": 2 if halvings else 1}


def _for_all_tasks(**arguments: Any) -> dict[str, dict[str, Any]]:
    return dict.fromkeys(_ALL_TASKS, arguments)


_ALL_TASKS: tuple[Task, ...] = ("forecast", "impute", "classify", "detect")
_NARROW = {"d_model": 128, "d_ff": 128}
_MODELS = {
    "card": Entry(
        CARD,
        _ALL_TASKS,
        context=96,
        context_step=8,
        defaults=_for_all_tasks(dropout=0.1),
        fitted_to=_patches,
        across_channels=True,
    ),
    "ccm": Entry(
        CCM,
        CCM.tasks,
        context=336,
        context_step=24,
        defaults={"forecast": {"host_args": None}},
        across_channels=True,
    ),
    "cmos": Entry(
        CMoS, CMoS.tasks, context=336, context_step=12, fitted_to=_chunks, channel_independent=True
    ),
    "deepar": Entry(
        DeepAR,
        ("forecast",),
        context=48,
        defaults={
            "forecast": {
                "likelihood": "auto",
                "lags": None,
                "scaling": True,
                "weight_cap": 20,
                "num_paths": 200,
            }
        },
        draws_paths=True,
        onnx_obstacle="its forecasts are seeded random draws; tsfast.runtime runs it without torch",
    ),
    "dlinear": Entry(DLinear, _ALL_TASKS, context=336, channel_independent=True),
    "duet": Entry(
        DUET,
        DUET.tasks,
        context=336,
        defaults={"forecast": _NARROW | {"hidden_size": 32, "e_layers": 1}},
        across_channels=True,
    ),
    "ftmixer": Entry(
        FTMixer,
        FTMixer.tasks,
        context=336,
        defaults={"forecast": {"d_model": 32, "d_ff": 32, "dropout": 0.1}},
        fitted_to=lambda length, _: {"period": [min(24, length)]},
        across_channels=True,
    ),
    "hdmixer": Entry(
        HDMixer,
        HDMixer.tasks,
        context=336,
        context_step=8,
        defaults={"forecast": {"dropout": 0.2}},
        fitted_to=_patches,
        across_channels=True,
    ),
    "hi_patch": Entry(
        HiPatch,
        HiPatch.tasks,
        context=48,
        defaults={"classify": {"hid_dim": 32, "nlayer": 2}},
        fitted_to=lambda length, _: {"patch_layer": max(2, ((length - 1) // 6).bit_length() + 1)},
        across_channels=True,
        irregular=True,
        onnx_obstacle="the size of its graph depends on the observations",
    ),
    "itransformer": Entry(
        ITransformer,
        _ALL_TASKS,
        context=96,
        defaults=_for_all_tasks(**_NARROW),
        across_channels=True,
        reads_marks=True,
    ),
    "last_value": Entry(LastValue, ("impute",), context=96),
    "linear_interpolation": Entry(LinearInterpolation, ("impute",), context=96),
    "moderntcn": Entry(
        ModernTCN,
        _ALL_TASKS,
        context=336,
        context_step="patch_stride",
        defaults={
            "forecast": {"dims": [16], "dropout": 0.2},
            "impute": {
                "dims": [16],
                "dropout": 0.0,
                "patch_size": 1,
                "patch_stride": 1,
                "large_size": [31],
            },
            "detect": {"dims": [16], "dropout": 0.0, "patch_size": 4, "large_size": [31]},
            "classify": {"dims": [32], "patch_size": 4, "patch_stride": 2, "large_size": [31]},
        },
    ),
    "moment": Entry(
        MOMENT, _ALL_TASKS, context=512, context_step=8, defaults={"detect": {"turns": 3}}
    ),
    "mtgnn": Entry(
        MTGNN,
        MTGNN.tasks,
        context=96,
        defaults={
            "forecast": {
                "conv_channels": 8,
                "residual_channels": 8,
                "dropout": 0.1,
                "use_norm": True,
            }
        },
        across_channels=True,
    ),
    "olinear": Entry(
        OLinear,
        OLinear.tasks,
        context=96,
        defaults={"forecast": _NARROW | {"embed_size": 4, "dropout": 0.1}},
        across_channels=True,
    ),
    "patchtst": Entry(
        PatchTST,
        _ALL_TASKS,
        context=336,
        context_step=8,
        defaults=_for_all_tasks(
            variant="authors", d_model=16, d_ff=128, n_heads=4, e_layers=3, dropout=0.2
        ),
        fitted_to=_patches,
        channel_independent=True,
    ),
    "rad": Entry(
        RAD,
        RAD.tasks,
        context=96,
        draws_paths=True,
        onnx_obstacle="its values are seeded random draws",
    ),
    "time_llm": Entry(
        TimeLLM,
        TimeLLM.tasks,
        context=96,
        context_step=8,
        defaults={"forecast": {"num_tokens": 100}},
        fitted_to=_patches,
        effort=1 / 8,
        onnx_obstacle="it writes a prompt for a language model",
    ),
    "timemixer": Entry(
        TimeMixer,
        _ALL_TASKS,
        context=96,
        context_step=8,
        fitted_to=_scales,
        channel_independent=True,
        reads_marks=True,
    ),
    "timemixerpp": Entry(
        TimeMixerPP,
        _ALL_TASKS,
        context=96,
        context_step=4,
        fitted_to=_even_scales,
        onnx_obstacle="the shapes of its images depend on the periods that it finds",
    ),
    "timesnet": Entry(
        TimesNet, _ALL_TASKS, context=96, defaults=_for_all_tasks(top_k=3), reads_marks=True
    ),
    "transimputenet": Entry(TransImputeNet, ("impute",), context=24),
    "unitst": Entry(
        UniTST,
        UniTST.tasks,
        context=96,
        context_step=8,
        defaults={"forecast": {"d_model": 64, "d_ff": 128}},
        fitted_to=_patches,
        across_channels=True,
    ),
    "xpatch": Entry(
        XPatch,
        XPatch.tasks,
        context=336,
        context_step=8,
        fitted_to=_patches,
        channel_independent=True,
    ),
}


def register(name: str, entry: Entry) -> None:
    """Makes a model of your own known to the estimators, and to saving and export."""
    if name in _MODELS:
        raise ValueError(f"a model named {name!r} is registered already")
    _MODELS[name] = entry


def names(task: Task | None = None) -> list[str]:
    """Of all models, or of those that can do a task."""
    return sorted(name for name, entry in _MODELS.items() if task in (None, *entry.tasks))


def name_of(model: nn.Module) -> str:
    for name, entry in _MODELS.items():
        if isinstance(model, entry.build):
            return name
    raise TypeError(f"{type(model).__name__} is not a registered model")


def get(name: str) -> Entry:
    if name not in _MODELS:
        raise ValueError(f"unknown model {name!r}; choose from {', '.join(names())}")
    return _MODELS[name]
