"""ModernTCN as each contender runs it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from bench.timesnet_cases import etth1_test_windows
from tsfast.models import ModernTCN


@dataclass(frozen=True)
class TCNCase:
    variables: int = 7
    ratio: int = 1
    batch: int = 32
    kernel: int = 51
    length: int = 336
    width: int = 64
    backward: bool = False

    def __str__(self):
        words = [f"{self.variables} variable{'s' * (self.variables > 1)}", f"ratio {self.ratio}"]
        unusual = [
            n for n in ("kernel", "length", "width") if getattr(self, n) != getattr(TCNCase, n)
        ]
        return ", ".join(
            [*words, *(f"{n} {getattr(self, n)}" for n in unusual), f"batch {self.batch}"]
        )

    def model(self):
        torch.manual_seed(0)
        sizes = {"enc_in": self.variables, "ffn_ratio": self.ratio, "dims": [self.width]}
        return ModernTCN(seq_len=self.length, large_size=[self.kernel], **sizes).eval()

    def batches(self):
        """ETTh1 test windows; past its 7 variables, those of other windows."""
        windows, copies = etth1_test_windows(self.length), -(-self.variables // 7)
        chosen = np.linspace(0, len(windows) - 1, self.batch * copies).astype(np.int64)
        x = torch.from_numpy(windows.batch(chosen)[0]["x"]).unflatten(0, (self.batch, copies))
        return [(torch.cat(x.unbind(1), 2)[:, :, : self.variables].contiguous(),)]


class PlainLayers(nn.Module):
    """The same weights in stock layers around PyPOTS's block, as the authors' forecaster has them.

    PyPOTS's own models have another stem and head. `merged` gives the re-parameterised block that
    the authors mean for inference, though their code cannot make it.
    """

    def __init__(self, case, merged=False):
        from pypots.nn.modules.moderntcn.layers import Block

        super().__init__()
        model = case.model()
        if merged:
            model.structural_reparam()
        network = model.model
        self.stem = nn.Sequential(*network.downsample_layers[0])
        sizes = case.kernel, 5, case.width, case.width * case.ratio, case.variables
        self.block = Block(*sizes, small_kernel_merged=merged, drop=0.3)
        self.block.load_state_dict(network.stages[0].blocks[0].state_dict())
        self.head = nn.Linear(network.head.features, network.head.steps)
        self.head.load_state_dict(network.head.linear.state_dict())

    def forward(self, x):
        batch, length, variables = x.shape
        mean = x.mean(1, keepdim=True)
        deviation = (((x - mean) ** 2).mean(1, keepdim=True) + 1e-5).sqrt()
        rows = ((x - mean) / deviation).transpose(1, 2).reshape(-1, 1, length)
        tokens = self.stem(F.pad(rows, (0, 4), mode="replicate"))
        features = self.block(tokens.reshape(batch, variables, *tokens.shape[1:]))
        return self.head(features.flatten(2)).transpose(1, 2) * deviation + mean
