"""MOMENT (Goswami et al., ICML 2024)."""

from typing import Any, Literal, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tsfast.data.model_file import FilePath
from tsfast.models.base import WindowModel, drop_keys
from tsfast.models.inputs import Task, check_window
from tsfast.models.moment_checkpoints import read_checkpoint
from tsfast.nn.dense import Linear
from tsfast.nn.dropout import Dropout
from tsfast.nn.embedding import PositionEmbedding
from tsfast.nn.gaps import interpolated
from tsfast.nn.normalisation import EPSILON, Statistics, standardise_observed
from tsfast.nn.t5 import T5Encoder
from tsfast.ops.checks import check_choice, check_positive


class _PatchEmbedding(nn.Module):
    def __init__(self, patch_len: int, width: int, positions: int, dropout: float) -> None:
        super().__init__()
        self.value_embedding = Linear(patch_len, width, bias=False)
        nn.init.normal_(self.value_embedding.weight, std=2 * patch_len**-0.5)
        self.mask_embedding = nn.Parameter(torch.zeros(width))
        self.position_embedding, self.positions = PositionEmbedding(positions, width), positions
        self.dropout = Dropout(dropout)

    def forward(self, patches: Tensor, shown: Tensor) -> Tensor:
        tokens = self.value_embedding(patches).where(shown[..., None], self.mask_embedding)
        return self.dropout(tokens + self.position_embedding(self.positions)[:, -tokens.shape[2] :])


class MOMENT(WindowModel):
    """A window shorter than `full_len` gives what it would if padded on the left to that length,
    but the padding is not computed.

    With `turns` above 1, detection hides each patch in one of that many passes, and
    reconstructs it there.
    """

    settles_arguments = True

    def __init__(
        self,
        task: Task = "forecast",
        *,
        seq_len: int = 512,
        pred_len: int | None = None,
        enc_in: int = 7,
        num_class: int | None = None,
        patch_len: int = 8,
        d_model: int = 64,
        d_ff: int = 128,
        d_kv: int = 16,
        n_heads: int = 4,
        e_layers: int = 3,
        full_len: int = 512,
        dropout: float = 0.1,
        head_dropout: float = 0.1,
        freeze_encoder: bool = False,
        turns: int = 1,
    ) -> None:
        super().__init__(task, seq_len, pred_len, enc_in, num_class)
        check_positive(patch_len=patch_len, full_len=full_len, turns=turns)
        self.patch_len, self.count, self.turns = patch_len, -(-seq_len // patch_len), turns
        self.padding, self.frozen = -seq_len % patch_len, freeze_encoder
        self.encoder = T5Encoder(self.count, d_model, d_ff, n_heads, d_kv, e_layers, dropout)
        positions = max(self.count, full_len // patch_len)
        self.patch_embedding = _PatchEmbedding(patch_len, d_model, positions, dropout)
        sizes = {
            "forecast": (self.count * d_model, self.pred_len),
            "classify": (enc_in * d_model, self.classes),
        }
        self.head = nn.ModuleDict(
            {
                "linear": Linear(*sizes.get(task, (d_model, patch_len))),
                "drop": Dropout(head_dropout),
            }
        )
        self.output_layers = ("head.linear",)
        for part in (self.patch_embedding, self.encoder):
            part.requires_grad_(not freeze_encoder)
        self.train()

    @classmethod
    def from_pretrained(cls, pretrained: FilePath, task: Task = "impute", **arguments: Any) -> Self:
        """From a folder or hub name in the published layout, or a file that tsfast saved.

        The heads for forecasting and classification start at random.
        """
        sizes, weights = read_checkpoint(pretrained)
        if changed := [name for name in sizes if arguments.get(name, sizes[name]) != sizes[name]]:
            raise ValueError(f"{pretrained} has {changed[0]}={sizes[changed[0]]}, which is fixed")
        model = cls(task, **{"freeze_encoder": True} | arguments | sizes)
        if task in ("forecast", "classify"):
            weights |= model.head.state_dict(prefix="head.")
        elif "head.linear.weight" not in weights:
            raise ValueError(f"{pretrained} was tuned for another task, and cannot {task}")
        try:
            model.load_state_dict(weights)
        except RuntimeError as error:
            raise ValueError(f"the weights of {pretrained} do not fit its sizes: {error}") from None
        return model.eval()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for part in (self.patch_embedding, self.encoder):
            part.train(mode and not self.frozen)
        return self

    def answer(self, x: Tensor, marks: Tensor | None, mask: Any) -> Tensor:
        if self.task == "forecast":
            return self.forecast(x)
        if self.task == "classify":
            tokens, present = self._tokens(x, mask)
            features = _mean_of(tokens, present, 2).mT.flatten(1)
            return self.head["linear"](self.head["drop"](features))
        if self.task == "impute":
            return self._filled(x, mask)
        if self.turns == 1:
            return self.reconstruct(x)
        steps = torch.arange(self.seq_len, device=x.device)[:, None] + self.padding
        turn = steps // self.patch_len % self.turns
        statistics = self._standardised(x, None)[1]
        passes = [
            self.reconstruct(x, shown=(turn != own).expand_as(x), statistics=statistics)
            * (turn == own)
            for own in range(self.turns)
        ]
        return torch.stack(passes).sum(0)

    def forecast(self, x: Tensor, input_mask: Tensor | None = None) -> Tensor:
        """`input_mask` [batch, seq_len] is 0 for padding."""
        cells = _cells(x, input_mask)
        z, statistics = self._standardised(x, cells)
        present = self._whole_patches(cells, x)
        tokens = self._encoded(z, torch.ones_like(present), present, cells is not None)
        y = self.head["drop"](self.head["linear"](tokens.flatten(2)))
        return statistics.restore(y.mT)

    def reconstruct(
        self,
        x: Tensor,
        input_mask: Tensor | None = None,
        shown: Tensor | None = None,
        statistics: Statistics | None = None,
    ) -> Tensor:
        """From the patches whose cells are all `shown`, which is like `x` or like `input_mask`."""
        cells, shown = _cells(x, input_mask), _cells(x, shown)
        read = shown if cells is None else cells if shown is None else cells & shown
        z, statistics = self._standardised(x, read, statistics)
        masks = self._whole_patches(shown, x), self._whole_patches(cells, x)
        return statistics.restore(self.decode(self._encoded(z, *masks, cells is not None)))

    def decode(self, tokens: Tensor) -> Tensor:
        """By the pretrained head, to [batch, seq_len, channels]."""
        if self.task not in ("impute", "detect"):
            raise ValueError(f"a MOMENT built for task {self.task!r} cannot reconstruct")
        return self.head["linear"](self.head["drop"](tokens)).flatten(2)[..., self.padding :].mT

    def short_forecast(self, x: Tensor, horizon: int, input_mask: Tensor | None = None) -> Tensor:
        """With no training: the window moves on by whole patches, which are then filled in."""
        check_positive(horizon=horizon)
        ahead = horizon + -horizon % self.patch_len
        if ahead >= self.seq_len:
            raise ValueError(f"a horizon of {horizon} leaves none of the {self.seq_len} steps")
        cells = _cells(x, input_mask)
        cells = torch.ones_like(x, dtype=torch.bool) if cells is None else cells
        x_on, present, shown = (
            F.pad(each[:, ahead:], (0, 0, 0, ahead), value=value)
            for each, value in ((x, 0), (cells, 1), (cells, 0))
        )
        y = self.reconstruct(x_on, present, shown, self._standardised(x, cells)[1])
        return y[:, -ahead:][:, :horizon]

    def embed(
        self,
        x: Tensor,
        input_mask: Tensor | None = None,
        reduction: Literal["mean", "none"] = "mean",
    ) -> Tensor:
        """[batch, d_model], or with no reduction [batch, channels, patches, d_model]."""
        check_choice(reduction=(reduction, "mean", "none"))
        tokens, present = self._tokens(x, input_mask)
        return tokens if reduction == "none" else _mean_of(tokens, present, (1, 2))

    def _filled(self, x: Tensor, observed: Tensor) -> Tensor:
        """A patch that lacks only a few cells is shown, with lines across them. Any other is hidden
        whole, so its observed cells say how far off the model is there."""
        missing = self._in_patches(~observed).sum(3, keepdim=True)
        nearly = (4 * missing <= self.patch_len).expand(-1, -1, -1, self.patch_len)
        shown = observed | nearly.flatten(2)[..., self.padding :].mT
        y = self.reconstruct(interpolated(x.where(observed, torch.nan)), shown=shown)
        return y + interpolated((x - y).where(observed, torch.nan))

    def _in_patches(self, x: Tensor) -> Tensor:
        return F.pad(x.mT, (self.padding, 0)).unflatten(2, (self.count, self.patch_len))

    def _tokens(self, x: Tensor, input_mask: Tensor | None) -> tuple[Tensor, Tensor]:
        cells = _cells(x, input_mask)
        z, present = self._standardised(x, cells)[0], self._whole_patches(cells, x)
        return self._encoded(z, present, present, cells is not None), present

    def _standardised(
        self, x: Tensor, cells: Tensor | None, given: Statistics | None = None
    ) -> tuple[Tensor, Statistics]:
        check_window(x, self.seq_len, x.shape[-1])
        finite = x.isfinite()
        if given is None:
            mean, deviation = standardise_observed(
                x, finite if cells is None else finite & cells, 0
            )[1]
            given = Statistics(mean, deviation + EPSILON)
        return ((x - given.mean) / given.deviation).where(finite, 0).to(x.dtype), given

    def _whole_patches(self, cells: Tensor | None, x: Tensor) -> Tensor:
        """[batch, channels, patches]. The steps that fill the first patch up count as present."""
        if cells is None:
            return x.new_ones((x.shape[0], x.shape[2], self.count), dtype=torch.bool)
        return ~self._in_patches(~cells).any(3)

    def _encoded(self, z: Tensor, shown: Tensor, present: Tensor, padded: bool) -> Tensor:
        tokens = self.patch_embedding(self._in_patches(z), shown)
        keys = present.flatten(0, 1) if padded else None
        return self.encoder(tokens.flatten(0, 1), keys).reshape(tokens.shape)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        drop_keys(state_dict, prefix, lambda key: key.startswith("encoder.embed_tokens."))
        super()._load_from_state_dict(state_dict, prefix, *rest)


def _cells(x: Tensor, mask: Tensor | None) -> Tensor | None:
    if mask is None:
        return None
    if mask.shape not in (x.shape[:2], x.shape):
        raise ValueError(f"a mask must have shape {list(x.shape[:2])}, not {list(mask.shape)}")
    return (mask[..., None] if mask.dim() == 2 else mask).expand_as(x) != 0


def _mean_of(tokens: Tensor, present: Tensor, axes: Any) -> Tensor:
    weights = present[..., None].to(tokens.dtype)
    return (tokens * weights).sum(axes) / weights.sum(axes).clamp(min=1)
