"""FTMixer (Li et al., "Frequency and Time Domain Representations Fusion")."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tsfast.models.base import WindowModel
from tsfast.models.inputs import Task
from tsfast.nn.attention import Encoder, EncoderLayer
from tsfast.nn.batch_norm import apply_norm
from tsfast.nn.dense import EachChannel, LayerNorm, Linear
from tsfast.nn.dropout import Dropout
from tsfast.nn.large_kernel import DepthwiseConv1d
from tsfast.nn.losses import errors, squared_error
from tsfast.nn.revin import RevIN
from tsfast.ops.checks import check_positive
from tsfast.ops.folding import transposed
from tsfast.ops.linear import linear


class FTMixer(WindowModel):
    """Convolutions in the cosine domain: across channels, and inside windows of each `period`.

    `period`, `patch_len` and `stride` have an item for each scale. The default stride is half a
    patch.
    """

    tasks = ("forecast",)
    output_layers = ("head.1",)

    def __init__(
        self,
        task: Task = "forecast",
        *,
        seq_len: int = 336,
        pred_len: int | None = None,
        enc_in: int = 7,
        period: Sequence[int] = (24,),
        patch_len: Sequence[int] = (1,),
        stride: Sequence[int] | None = None,
        kernel_list: Sequence[int] = (3, 7, 9),
        d_model: int = 256,
        d_ff: int = 256,
        e_layers: int = 1,
        dropout: float = 0.5,
        fc_dropout: float = 0.0,
        m_layers: int = 1,
        m_model: int = 2,
        v_dropout: float = 0.9,
        affine: bool = False,
        subtract_last: bool = False,
        individual: bool = False,
    ) -> None:
        super().__init__(task, seq_len, pred_len, enc_in)
        check_positive(d_model=d_model, m_model=m_model)
        lists = [period, patch_len, stride or patch_len]
        if not all(isinstance(each, Sequence) and len(each) == len(period) > 0 for each in lists):
            raise ValueError(
                "period, patch_len and stride must be lists with an item for each scale"
            )
        strides, own = stride or [max(1, size // 2) for size in patch_len], enc_in * individual
        scales = [
            _Windows(seq_len, *sizes, kernel_list, fc_dropout, d_model, own)
            for sizes in zip(period, patch_len, strides, strict=True)
        ]
        tokens = sum(scale.tokens for scale in scales)
        self.revin_layer = RevIN(enc_in, affine=affine, subtract_last=subtract_last)
        self.scales, self.dropout = nn.ModuleList(scales), Dropout(dropout)
        self.positions = nn.Parameter(torch.empty(tokens, d_model).uniform_(-0.02, 0.02))
        self.encoder = Encoder(
            EncoderLayer(_OverTokens(d_model, 27), d_model, d_ff, (dropout,) * 3, "selu", "batch")
            for _ in range(e_layers)
        )
        self.head = nn.Sequential(Linear(d_model * tokens, seq_len), Linear(seq_len, self.steps))
        sizes = seq_len, self.steps, enc_in, m_model, m_layers, v_dropout
        self.channels = _AcrossChannels(*sizes) if m_layers else None
        self.horizon_dct = _Cosines(self.steps)

    def answer(self, x: Tensor, marks: Tensor | None, mask: Tensor | None) -> Tensor:
        z, statistics = self.revin_layer(x)
        tokens = torch.cat([scale(z.mT) for scale in self.scales], 2).flatten(0, 1)
        features = transposed(self.encoder(self.dropout(tokens + self.positions)))
        y = self.head(features.flatten(1).unflatten(0, (-1, self.enc_in)))
        if self.channels is not None:
            y = y + self.channels(z.mT)
        return self.revin_layer.restore(y.mT, statistics)

    def loss(self, prediction: Tensor, target: Tensor) -> Tensor:
        """Validation leaves the frequency term out."""
        loss = squared_error(prediction, target)
        return loss + self.frequency_loss(prediction, target) if self.training else loss

    def frequency_loss(self, prediction: Tensor, target: Tensor) -> Tensor:
        return self.horizon_dct(errors(prediction, target).mT).abs().mean()


class _Cosines(nn.Module):
    """The unnormalised DCT-II of the last axis, or its inverse."""

    matrix: Tensor

    def __init__(self, size: int, inverse: bool = False) -> None:
        super().__init__()
        steps = torch.arange(size)
        matrix = 2 * torch.cos(
            torch.outer(steps, 2 * steps + 1) % (4 * size) * (torch.pi / 2 / size)
        )
        if inverse:
            matrix = (matrix.T / matrix.square().sum(1)).contiguous()
        self.register_buffer("matrix", matrix, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.matrix)


class _Windows(nn.Module):
    """From [batch, channels, time] to tokens, each of the same phases in all windows."""

    def __init__(
        self,
        length: int,
        period: int,
        patch: int,
        stride: int,
        kernels: Sequence[int],
        dropout: float,
        width: int,
        individual: int,
    ) -> None:
        super().__init__()
        check_positive(period=period, patch_len=patch, stride=stride)
        for size in kernels:
            check_positive(kernel_list=size)
        count, self.period, self.patch, self.stride = -(-length // period), period, patch, stride
        self.tokens = (-(-period // patch) * patch - patch) // stride + 1
        self.dct, self.inverse, self.dropout = (
            _Cosines(period),
            _Cosines(period, True),
            Dropout(dropout),
        )
        self.convs = nn.ModuleList(DepthwiseConv1d(count, size) for size in kernels)
        self.norms = nn.ModuleList(nn.BatchNorm1d(count) for _ in kernels)
        self.mix, maps = (
            Linear(count * patch, count * patch),
            [Linear(count * patch, width) for _ in range(individual or 1)],
        )
        self.embed = EachChannel(maps) if individual else maps[0]

    def forward(self, rows: Tensor) -> Tensor:
        windows = F.pad(rows.flatten(0, 1), (0, -rows.shape[2] % self.period)).unflatten(
            1, (-1, self.period)
        )
        spectra = self.dct(windows)
        for conv, norm in zip(self.convs, self.norms, strict=True):
            spectra = apply_norm(norm, F.selu(conv(spectra)))
        windows = F.pad(
            windows + self.inverse(self.dropout(spectra)), (0, -self.period % self.patch)
        )
        patches = windows.unfold(2, self.patch, self.stride).transpose(1, 2).flatten(2)
        return self.embed(self.mix(patches).unflatten(0, rows.shape[:2]))


class _OverTokens(DepthwiseConv1d):
    def forward(self, input: Tensor) -> Tensor:
        return transposed(F.selu(super().forward(transposed(input))))


class _AcrossChannels(nn.Module):
    """Its sums add a layer's output to itself, as the authors' do."""

    def __init__(
        self, length: int, steps: int, channels: int, width: int, layers: int, dropout: float
    ) -> None:
        super().__init__()
        check_positive(m_layers=layers)
        self.up = nn.Sequential(_Cosines(length), Linear(length, width))
        self.down, self.dropout = (
            nn.Sequential(Linear(width, steps), _Cosines(steps, True)),
            Dropout(dropout),
        )
        self.layers = nn.ModuleList(
            nn.ModuleList(
                [
                    Linear(width, width),
                    LayerNorm(width),
                    Linear(channels, channels),
                    nn.BatchNorm1d(channels),
                ]
            )
            for _ in range(layers)
        )

    def forward(self, rows: Tensor) -> Tensor:
        x = self.up(rows)
        for layer in self.layers:
            within, layer_norm, across, batch_norm = layer.children()
            x = within(x)
            x = across(layer_norm(x + self.dropout(x)).mT).mT
            x = apply_norm(batch_norm, x + self.dropout(x))
        return self.down(x)
