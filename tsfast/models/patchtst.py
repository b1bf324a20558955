"""PatchTST (Nie et al., ICLR 2023, arXiv 2211.14730), and its masked pretraining."""

from typing import Any, Literal

import torch
from torch import Tensor, nn

from tsfast.models.base import WindowModel
from tsfast.models.inputs import Task
from tsfast.nn.attention import Attention, Encoder, EncoderLayer
from tsfast.nn.dense import NORMS, Linear
from tsfast.nn.dropout import Dropout
from tsfast.nn.embedding import PatchEmbedding
from tsfast.nn.heads import FlattenHead
from tsfast.nn.normalisation import standardise_rows
from tsfast.nn.patches import Patches
from tsfast.nn.revin import RevIN
from tsfast.ops import moving_average
from tsfast.ops.checks import check_choice, check_positive
from tsfast.ops.folding import transposed


class PatchTST(WindowModel):
    """Attention between the patches of each channel. Three networks go by this name:

    - "tslib": Time-Series-Library's, whose checkpoints load as they are. Those from before June
      2024 need `final_norm="layer"`.
    - "authors": with BatchNorm, learnt positions and residual attention.
    - "self-supervised": the authors' for pretraining, whose patches end with the window.

    With `pretrain_epochs`, training first has the encoder fill in `mask_ratio` of the patches.
    """

    output_layers = ("head",)

    def __init__(
        self,
        task: Task = "forecast",
        *,
        seq_len: int = 96,
        pred_len: int | None = None,
        enc_in: int = 7,
        variant: Literal["tslib", "authors", "self-supervised"] = "tslib",
        patch_len: int = 16,
        stride: int = 8,
        d_model: int = 512,
        d_ff: int = 2048,
        n_heads: int = 2,
        e_layers: int = 1,
        dropout: float = 0.1,
        head_dropout: float | None = None,
        activation: str | None = None,
        final_norm: str = "batch",
        padding_patch: str | None = "end",
        revin: bool = True,
        affine: bool = False,
        subtract_last: bool = False,
        individual: bool = False,
        decomposition: bool = False,
        kernel_size: int = 25,
        pretrain_epochs: int = 0,
        mask_ratio: float = 0.4,
        num_class: int | None = None,
    ) -> None:
        super().__init__(task, seq_len, pred_len, enc_in, num_class)
        check_choice(variant=(variant, "tslib", "authors", "self-supervised"))
        check_choice(final_norm=(final_norm, *NORMS))
        check_positive(d_model=d_model, kernel_size=kernel_size)
        if decomposition and (task != "forecast" or pretrain_epochs):
            raise ValueError("decomposition is for forecasting, without pretrain_epochs")
        tslib, masked = variant == "tslib", variant == "self-supervised"
        self.revin, self.pretrain_epochs, self.mask_ratio = revin, pretrain_epochs, mask_ratio
        padded = padding_patch == "end" and not masked
        self.patches = Patches(seq_len, patch_len, stride, padded, from_start=masked)
        if pretrain_epochs:
            _kept_patches(self.patches.count, mask_ratio)
        if revin and task != "impute":
            self.revin_layer = RevIN(enc_in, affine=affine, subtract_last=subtract_last)
        count = self.patches.count
        self.patch_embedding = PatchEmbedding(patch_len, d_model, (count,), not tslib, dropout)

        def layer() -> EncoderLayer:
            attention = Attention(d_model, n_heads, dropout=dropout * tslib)
            # The authors' attention passes through dropout twice.
            dropouts = dropout if tslib else dropout * (2 - dropout), dropout, dropout
            kinds = activation or ("relu" if masked else "gelu"), "layer" if tslib else "batch"
            return EncoderLayer(attention, d_model, d_ff, dropouts, *kinds)

        norm = NORMS[final_norm](d_model) if tslib else None
        self.encoder = Encoder([layer() for _ in range(e_layers)], norm, variant == "authors")
        head_dropout = dropout * tslib if head_dropout is None else head_dropout
        drops_features = masked or task == "classify"
        self.dropout = Dropout(head_dropout * drops_features)
        if task == "classify":
            self.projection = Linear(enc_in * d_model * count, self.classes)
        else:
            sizes = d_model * count, self.steps, enc_in if individual else None
            self.head = FlattenHead(*sizes, head_dropout * (not drops_features))
        arguments: Any = self.arguments | {"decomposition": False}
        self.trend = PatchTST(**arguments) if decomposition else None
        self.trend_window = kernel_size

    def answer(self, x: Tensor, marks: Tensor | None, mask: Tensor | None) -> Tensor:
        if self.trend is None:
            return self._network(x, mask)
        trend = moving_average(x, self.trend_window)
        return self._network(x - trend, None) + self.trend(trend)

    def _network(self, x: Tensor, mask: Tensor | None) -> Tensor:
        if not self.revin:
            return self._head(x.mT)
        if self.task == "impute":
            rows, statistics = standardise_rows(x, mask)
            return statistics.restore(self._head(rows))
        z, statistics = self.revin_layer(x)
        y = self._head(z.mT)
        return y if self.task == "classify" else self.revin_layer.restore(y, statistics)

    def _head(self, rows: Tensor) -> Tensor:
        tokens = self.encoder(self.patch_embedding(self.patches(rows)).flatten(0, 1))
        features = self.dropout(transposed(tokens)).unflatten(0, rows.shape[:2])
        return (
            self.projection(features.flatten(1)) if self.task == "classify" else self.head(features)
        )

    def pretext(self) -> "MaskedPatches":
        """A model for pretraining, which shares this one's encoder."""
        return MaskedPatches(self)

    def load_encoder(self, state: dict[str, Any]) -> None:
        """From a PatchTST or its pretext, of any task, horizon and channels. Sizes must match."""
        for name in ("patch_embedding", "encoder"):
            own = {k.removeprefix(f"{name}."): v for k, v in state.items() if k.startswith(name)}
            self.get_submodule(name).load_state_dict(own)


class MaskedPatches(nn.Module):
    """Hides patches of each standardised channel, and reconstructs them."""

    def __init__(self, model: PatchTST) -> None:
        super().__init__()
        self.kept = _kept_patches(model.patches.count, model.mask_ratio)
        self.patches, self.patch_embedding = model.patches, model.patch_embedding
        self.encoder, like = model.encoder, model.patch_embedding.value_embedding.weight
        self.head = nn.Sequential(Dropout(model.dropout.p), Linear(*like.shape).to(like))

    def forward(self, x: Tensor, hidden: Tensor | None = None, **_: Tensor) -> Tensor:
        """Each sample's mean squared error on the patches that are `hidden`, by default at random.

        `hidden` is [batch, channels, patches].
        """
        patches = self.patches(standardise_rows(x, ~x.isnan())[0])
        if hidden is None:
            hidden = torch.rand(patches.shape[:3], device=x.device).argsort(2) >= self.kept
        errors = (self.reconstruct(patches, hidden) - patches).square().mean(3)
        return (errors * hidden).sum((1, 2)) / hidden.sum((1, 2))

    def reconstruct(self, patches: Tensor, hidden: Tensor) -> Tensor:
        tokens = self.patch_embedding(patches.masked_fill(hidden[..., None], 0))
        return self.head(self.encoder(tokens.flatten(0, 1))).view(patches.shape)

    def loss(self, errors: Tensor, target: Tensor) -> Tensor:
        return errors.mean()


def _kept_patches(count: int, mask_ratio: float) -> int:
    kept = int(count * (1 - mask_ratio))
    if not 0 < kept < count:
        raise ValueError(f"mask_ratio={mask_ratio} must hide some of the {count} patches, not all")
    return kept
