"""Pretrained MOMENTs: the published layout in a folder or on the hub, and tsfast's own files."""

import json
import os
import re
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from tsfast.data.model_file import FilePath, read_model, reporting_damage

_FILES = "config.json", "model.safetensors"
_T5_SIZES = {
    **{"d_model": "d_model", "d_ff": "d_ff", "d_kv": "d_kv"},
    **{"n_heads": "num_heads", "e_layers": "num_layers"},
}
_FIXED = {
    "transformer_type": "encoder_only",
    "revin_affine": False,
    "value_embedding_bias": False,
    "add_positional_embedding": True,
    "feed_forward_proj": "gated-gelu",
    "relative_attention_max_distance": 128,
    "layer_norm_epsilon": 1e-6,
}
_REMEDY = (
    "pass a folder with config.json and model.safetensors, the name of such a model on the Hugging "
    "Face hub, or a file that `tsfast pretrain` saved"
)


def read_checkpoint(source: FilePath) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The arguments that the weights fix, and the weights. A head is kept if it reconstructs."""
    if Path(source).is_file():
        return _saved_by_tsfast(source)
    config, weights = (_published_file(source, name) for name in _FILES)
    with reporting_damage(config):
        settings = json.loads(config.read_bytes())
        sizes, every = sizes_in(settings), settings | settings["t5_config"]
    for name, value in (_FIXED | {"patch_stride_len": sizes["patch_len"]}).items():
        if every.get(name, value) != value:
            raise ValueError(f"{config} has {name}={every[name]!r}; only {value!r} is supported")
    try:
        tensors = safetensors.torch.load_file(weights)
    except SafetensorError as error:
        raise ValueError(f"{weights} is truncated, or not a safetensors file ({error})") from None
    return sizes, _trunk(tensors, settings.get("task_name", "reconstruction") == "reconstruction")


def sizes_in(config: dict[str, Any]) -> dict[str, Any]:
    sizes = {ours: config["t5_config"][theirs] for ours, theirs in _T5_SIZES.items()}
    return sizes | {"patch_len": config["patch_len"], "full_len": config["seq_len"]}


def _published_file(source: FilePath, name: str) -> Path:
    if Path(source, name).is_file():
        return Path(source, name)
    on_hub = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(?<!\.safetensors)", os.fspath(source))
    if Path(source).is_dir() or not (on_hub and isinstance(source, str)):
        raise FileNotFoundError(f"there is no {name} in {source}; {_REMEDY}")
    try:
        from huggingface_hub import hf_hub_download
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            f"there is no folder {source}, and the hub needs a client: pip install huggingface_hub"
        ) from None
    try:
        return Path(hf_hub_download(source, name))
    except OSError as error:
        raise FileNotFoundError(
            f"{source} is no folder, and its {name} could not be downloaded; {_REMEDY}"
        ) from error


def _saved_by_tsfast(path: FilePath) -> tuple[dict[str, Any], dict[str, Tensor]]:
    fitted = read_model(path).get("fitted", {})
    if fitted.get("model_name_") != "moment":
        raise ValueError(f"{path} holds no MOMENT; {_REMEDY}")
    with reporting_damage(path):
        arguments, weights = fitted["model_args_"], fitted["weights"]
        inner = "backbone." * any(key.startswith("backbone.") for key in weights)
        tensors = {
            key.removeprefix(inner): torch.tensor(array)
            for key, array in weights.items()
            if key.startswith(inner)
        }
        sizes = {name: arguments[name] for name in (*_T5_SIZES, "patch_len", "full_len")}
        return sizes, _trunk(tensors, arguments["task"] in ("impute", "detect"))


def _trunk(tensors: dict[str, Tensor], with_head: bool) -> dict[str, Tensor]:
    """Without the table of positions, which is a constant and may have another length."""
    return {
        key: tensor
        for key, tensor in tensors.items()
        if not key.endswith(".pe") and (with_head or not key.startswith("head."))
    }
