"""Stand-ins for another library's encoder layer and moving average, written from the specs."""

import torch
from torch import nn
from torch.nn import functional as F


class FullAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale, self.mask_flag, self.output_attention = None, False, False
        self.dropout = nn.Dropout(0.2)

    def forward(self, query, key, value):
        chances = (query @ key.mT / query.shape[3] ** 0.5).softmax(3)
        return self.dropout(chances) @ value


class HostAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner_attention, self.n_heads = FullAttention(), 2
        for name in ("query", "key", "value", "out"):
            self.add_module(f"{name}_projection", nn.Linear(8, 8))

    def forward(self, x):
        maps = self.query_projection, self.key_projection, self.value_projection
        heads = [each(x).unflatten(2, (2, 4)).transpose(1, 2) for each in maps]
        return self.out_projection(self.inner_attention(*heads).transpose(1, 2).flatten(2))


class HostLayer(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention, self.activation, self.dropout = HostAttention(), F.gelu, nn.Dropout(0.2)
        self.conv1, self.conv2 = nn.Conv1d(8, 12, 1), nn.Conv1d(12, 8, 1)
        self.norm1, self.norm2 = nn.LayerNorm(8), nn.LayerNorm(8)

    def hidden(self, x):
        return self.dropout(self.activation(self.conv1(x.mT)))

    def forward(self, x, attn_mask=None, tau=None, delta=None):
        x = self.norm1(x + self.dropout(self.attention(x)))
        return self.norm2(x + self.dropout(self.conv2(self.hidden(x)).mT)), None


class DropsNothingInside(HostLayer):
    def hidden(self, x):
        return self.activation(self.conv1(x.mT))


class DropsBeforeTheActivation(HostLayer):
    def hidden(self, x):
        return self.activation(self.dropout(self.conv1(x.mT)))


class HostAverage(nn.Module):
    mode = "replicate"

    def __init__(self):
        super().__init__()
        self.kernel_size, self.avg = 5, nn.AvgPool1d(5, 1)

    def forward(self, x):
        return self.avg(F.pad(x.mT, (2, 2), self.mode)).mT


class PadsWithZeros(HostAverage):
    mode = "constant"


class HostEncoder(nn.Module):
    def __init__(self, layer=HostLayer, average=HostAverage):
        super().__init__()
        self.average, self.layer = average(), layer()
        self.head = nn.Sequential(nn.Linear(8, 8), nn.GELU(), nn.Dropout(0.1), nn.Linear(8, 2))

    def forward(self, x):
        return self.head(torch.cat([self.layer(x)[0], self.average(x)], 1))
