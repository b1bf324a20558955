"""Time-LLM (Jin et al., ICLR 2024)."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tsfast.data.model_file import FilePath
from tsfast.models.base import WindowModel, drop_keys
from tsfast.models.inputs import Task
from tsfast.nn.dense import Linear
from tsfast.nn.dropout import Dropout
from tsfast.nn.embedding import ValueEmbedding
from tsfast.nn.heads import FlattenHead
from tsfast.nn.language_model import Ids, LanguageModel, configuration, language_model
from tsfast.nn.normalisation import EPSILON, standardise_rows
from tsfast.nn.patches import Patches
from tsfast.ops.attention import attention
from tsfast.ops.checks import check_positive
from tsfast.ops.dispatch import is_reference

_SERIES_AT_ONCE = 32  # Each holds keys and values for its whole prompt.
_LAGS, _SIGNATURE = 5, 16


class _Reprogramming(nn.Module):
    """Attention of every patch to the same prototypes."""

    def __init__(self, width: int, heads: int, head_width: int, llm_dim: int, p: float) -> None:
        super().__init__()
        self.heads, self.p, inner = (heads, head_width), p, heads * head_width
        self.query_projection, self.out_projection = Linear(width, inner), Linear(inner, llm_dim)
        self.key_projection, self.value_projection = Linear(llm_dim, inner), Linear(llm_dim, inner)

    def forward(self, patches: Tensor, prototypes: Tensor) -> Tensor:
        query, key, value = (
            each.flatten(0, -2).unflatten(1, self.heads)[None]
            for each in (
                self.query_projection(patches),
                self.key_projection(prototypes),
                self.value_projection(prototypes),
            )
        )
        mixed = attention(query, key, value, p=self.p * self.training)
        return self.out_projection(mixed.flatten(2)[0].unflatten(0, patches.shape[:2]))


class TimeLLM(WindowModel):
    """`llm_model` is a folder or a name on the Hugging Face hub, of which the first `llm_layers`
    blocks run. `content` describes the data in words, and `num_tokens` counts the prototypes."""

    tasks = ("forecast",)
    output_layers = ("output_projection.linear",)
    settles_arguments = True
    signature: Tensor
    """Of the word table that the model was trained around, or zeros before its first call."""

    def __init__(
        self,
        task: Task = "forecast",
        *,
        seq_len: int = 96,
        pred_len: int | None = None,
        enc_in: int = 7,
        llm_model: FilePath = "distilbert/distilgpt2",
        llm_layers: int = 6,
        content: str = "",
        d_model: int = 16,
        d_ff: int = 32,
        n_heads: int = 8,
        patch_len: int = 16,
        stride: int = 8,
        num_tokens: int = 1000,
        dropout: float = 0.1,
    ) -> None:
        super().__init__(task, seq_len, pred_len, enc_in)
        check_positive(d_model=d_model, d_ff=d_ff, n_heads=n_heads)
        check_positive(llm_layers=llm_layers, num_tokens=num_tokens)
        # A saved model must find its folder from any working directory.
        name = os.path.abspath(llm_model) if os.path.isdir(llm_model) else os.fspath(llm_model)
        config, self.arguments = configuration(name), self.arguments | {"llm_model": name}
        if d_ff > config.hidden_size:
            raise ValueError(f"d_ff={d_ff} exceeds the {config.hidden_size} features of {name}")
        self.llm, self.kept = (name, min(llm_layers, config.num_hidden_layers)), d_ff
        self.opening = (
            f"<|start_prompt|>Dataset description: {content}Task description: forecast the next "
            f"{self.pred_len} steps given the previous {seq_len} steps information; "
            "Input statistics: min value"
        )
        self.patches = Patches(seq_len, patch_len, stride, padded=True)
        self.patch_embedding = nn.Sequential()
        self.patch_embedding.add_module("value_embedding", ValueEmbedding(patch_len, d_model))
        self.patch_embedding.add_module("dropout", Dropout(dropout))
        self.mapping_layer = Linear(config.vocab_size, num_tokens)
        sizes = d_model, n_heads, d_ff, config.hidden_size
        self.reprogramming_layer = _Reprogramming(*sizes, dropout)
        self.output_projection = FlattenHead(d_ff * self.patches.count, self.steps, None, dropout)
        self.register_buffer("signature", torch.zeros(_SIGNATURE))
        self._cached: tuple[Tensor, Tensor] | None = None

    def answer(self, x: Tensor, marks: Tensor | None, mask: Tensor | None) -> Tensor:
        if not len(x):
            return x.new_empty((0, self.steps, self.enc_in))
        opening, *prompts = self._language_model().tokenised([self.opening, *self.prompts(x)])
        return self.forecast(x, prompts, opening)

    def prompts(self, x: Tensor) -> list[str]:
        """For each channel of each sample. They are worked out in float64, and rounded."""
        rows = np.nan_to_num(x.detach().mT.flatten(0, 1).cpu().double().numpy(), posinf=0, neginf=0)
        z = (rows - rows.mean(1, keepdims=True)) / np.sqrt(rows.var(1, keepdims=True) + EPSILON)
        length = self.seq_len
        correlations = np.fft.irfft(abs(np.fft.rfft(z)) ** 2, length)[:, 1 : length // 2 + 1]
        lags = 1 + np.argsort(-(correlations / length).round(4), kind="stable")[:, :_LAGS]
        ranked = np.sort(z)[:, [0, -1, (length - 1) // 2]].round(2) + 0.0
        return [
            f"{self.opening} {low}, max value {high}, median value {median}, the trend of input is "
            f"{'upward' if rises else 'downward'}, top 5 lags are : {own}<|<end_prompt>|>"
            for (low, high, median), rises, own in zip(
                ranked.tolist(), z[:, -1] > z[:, 0], lags.tolist(), strict=True
            )
        ]

    def forecast(self, x: Tensor, prompts: Sequence[Ids], opening: Ids = ()) -> Tensor:
        """After prompts of your own: token ids for each channel of each sample."""
        if len(prompts) != x.shape[0] * x.shape[2]:
            raise ValueError(f"x has {x.shape[0] * x.shape[2]} series, but {len(prompts)} prompts")
        llm, (rows, statistics) = self._language_model(), standardise_rows(x)
        patches = self.patch_embedding(self.patches(rows).flatten(0, 1))
        vectors = self.reprogramming_layer(patches, self._prototypes(llm.words))
        states = [
            llm.after(
                prompts[at : at + _SERIES_AT_ONCE], vectors[at : at + _SERIES_AT_ONCE], opening
            )
            for at in range(0, len(vectors), _SERIES_AT_ONCE)
        ]
        features = torch.cat([each[..., : self.kept] for each in states]).mT
        return statistics.restore(self.output_projection(features.unflatten(0, rows.shape[:2])))

    def _language_model(self) -> LanguageModel:
        llm = language_model(*self.llm, self.signature.device, self.signature.dtype)
        found = llm.words[:: max(1, len(llm.words) // 64)].mean(0)[:_SIGNATURE]
        own = self.signature[: len(found)]
        if not own.any():
            own.copy_(found)
        elif (own - found).norm() > 0.05 * own.norm():
            raise ValueError(f"{llm.name} is not the language model that this one was trained on")
        return llm

    def _prototypes(self, words: Tensor) -> Tensor:
        weight, bias = self.mapping_layer.weight, self.mapping_layer.bias[:, None]
        if (
            torch.is_grad_enabled()
            or is_reference()
            or torch.is_autocast_enabled(weight.device.type)
        ):
            return weight @ words + bias
        # One column of the product shows whether the weights have changed, however that was done.
        probe, cached = weight @ words[:, 0].contiguous(), self._cached
        same = cached and (cached[0].dtype, cached[0].device) == (probe.dtype, probe.device)
        if not (cached and same and torch.equal(cached[0], probe)):
            cached = self._cached = probe, weight @ words
        return cached[1] + bias

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        drop_keys(state_dict, prefix, lambda key: key.startswith(("llm_model.", "word_embeddings")))
        drop_keys(state_dict, prefix, lambda key: key.startswith("patch_embedding.position"))
        state_dict.setdefault(prefix + "signature", self.signature)
        super()._load_from_state_dict(state_dict, prefix, *rest)
