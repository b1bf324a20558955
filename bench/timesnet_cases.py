"""TimesNet as each contender runs it, on real ETTh1 windows."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

import tsfast
from tests.folders import shared
from tests.support import Golden
from tsfast.evaluation.long_term import as_published, split
from tsfast.models import TimesNet


@dataclass(frozen=True)
class Case:
    d_model: int = 16
    d_ff: int = 32
    batch: int = 32
    length: int = 96
    trained: bool = False
    backward: bool = False
    per_sample: bool = False

    def __str__(self):
        words = [f"{'trained' if self.trained else 'untrained'} {self.d_model}/{self.d_ff}"]
        words += [f"batch {self.batch}"] + [f"length {self.length}"] * (self.length != 96)
        return ", ".join(words + ["per sample"] * (self.per_sample and not self.trained))

    def model(self, pooled=False):
        """`pooled` is for the rivals, whose rule that is, and which it spares many convolutions."""
        torch.manual_seed(0)
        periods = "sample" if self.per_sample and not pooled else "batch"
        sizes = {"seq_len": self.length, "pred_len": self.length}
        model = TimesNet(d_model=self.d_model, d_ff=self.d_ff, periods=periods, **sizes)
        if self.trained:
            model.load_state_dict(Golden.load("timesnet/etth1_trained").under("state."))
        return model.eval()

    def batches(self):
        """At least 32 test windows, spread over the split, in batches."""
        windows = etth1_test_windows(self.length)
        count = self.batch * -(-32 // self.batch)
        inputs, _ = windows.batch(np.linspace(0, len(windows) - 1, count).astype(np.int64))
        columns = (torch.from_numpy(inputs[name]).split(self.batch) for name in ("x", "marks"))
        return list(zip(*columns, strict=True))


@cache
def etth1_test_windows(length):
    return split(as_published(shared("data/long_term/ETTh1.csv")), "ETTh1", length, length)[2]


def with_blocks_of(library, case):
    """Our model around a peer's own TimesBlocks, which hold nearly all of its time."""
    if library == "PyPOTS":
        from pypots.nn.modules.timesnet.layers import TimesBlock
    else:
        from neuralforecast.models.timesnet import TimesBlock
    model = case.model(pooled=True)
    for i, ours in enumerate(model.model):
        model.model[i] = TimesBlock(case.length, case.length, 5, case.d_model, case.d_ff, 6)
        model.model[i].load_state_dict(ours.state_dict())
    return model


class FrozenPeriods(nn.Module):
    """A block with the periods of one input built in: all that the ONNX exporters can express."""

    def __init__(self, block, x):
        super().__init__()
        self.layers = nn.ModuleList(layer.kernels for layer in block.conv[::2])
        length = x.shape[1]
        spectrum = torch.fft.rfft(x, dim=1).abs().mean((0, 2))
        frequencies = spectrum[1:].topk(block.top_k).indices + 1
        self.periods = [length // f for f in frequencies.tolist()]
        angles = torch.outer(frequencies, torch.arange(length)).double() * 2 * torch.pi / length
        self.cos, self.sin, self.length = angles.cos().float(), angles.sin().float(), length

    def forward(self, x):
        weights = ((self.cos @ x) ** 2 + (self.sin @ x) ** 2).sqrt().mean(2).softmax(1)
        out = x
        for i, period in enumerate(self.periods):
            image = F.pad(x.transpose(1, 2), (0, -self.length % period))
            image = image.reshape(x.shape[0], x.shape[2], -1, period)
            for depth, kernels in enumerate(self.layers):
                image = F.gelu(image) if depth else image
                image = sum(kernel(image) for kernel in kernels) / len(kernels)
            out = out + weights[:, i, None, None] * image.flatten(2)[:, :, : self.length].transpose(
                1, 2
            )
        return out


def with_frozen_periods(case, batch):
    model, inputs = case.model(pooled=True), []
    for block in model.model:
        block.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0]))
    with torch.no_grad(), tsfast.backend("torch"):
        model(*batch)
    model.model = nn.ModuleList(map(FrozenPeriods, model.model, inputs))
    return model
