"""A stand-in for another library's TimesNet blocks, written from the paper, and edited copies."""

import torch
from torch import nn
from torch.nn import functional as F

from tsfast.nn import DataEmbedding


class HostInception(nn.Module):
    def __init__(self, inputs, outputs, stride=1):
        super().__init__()
        self.kernels = nn.ModuleList(
            nn.Conv2d(inputs, outputs, 2 * r + 1, stride, r) for r in range(3)
        )

    def forward(self, x):
        return sum(kernel(x) for kernel in self.kernels) / len(self.kernels)


class HostBlock(nn.Module):
    inception = HostInception

    def __init__(self):
        super().__init__()
        self.seq_len, self.pred_len, self.k = 24, 13, 3
        self.conv = nn.Sequential(self.inception(4, 6), nn.GELU(), self.inception(6, 4))

    def frequencies(self, spectrum):
        return spectrum.mean(0)[1:].topk(self.k).indices + 1

    def period(self, length, frequency):
        return length // frequency

    def mixing_weights(self, amplitudes):
        return amplitudes.softmax(1)

    def convolve(self, image):
        return self.conv(image)

    def forward(self, x):
        length = x.shape[1]
        spectrum = torch.fft.rfft(x, dim=1).abs().mean(2)
        frequencies = self.frequencies(spectrum)
        weights = self.mixing_weights(spectrum[:, frequencies])
        out = x
        for weight, frequency in zip(weights.T, frequencies.tolist(), strict=True):
            period = self.period(length, frequency)
            image = F.pad(x.mT, (0, -length % period)).unflatten(2, (-1, period))
            out = out + weight[:, None, None] * self.convolve(image).flatten(2).mT[:, :length]
        return out


def host_model(block=HostBlock):
    return nn.Sequential(nn.Linear(2, 4), block(), nn.BatchNorm1d(37), block(), nn.Linear(4, 2))


class RoundsThePeriodUp(HostBlock):
    def period(self, length, frequency):
        return -(-length // frequency)


class IgnoresTheLowestFrequency(HostBlock):
    def frequencies(self, spectrum):
        return spectrum.mean(0)[2:].topk(self.k).indices + 2


class AsksTheFirstSample(HostBlock):
    def frequencies(self, spectrum):
        return super().frequencies(spectrum[:1])


class MixesEvenly(HostBlock):
    def mixing_weights(self, amplitudes):
        return torch.full_like(amplitudes, 1 / self.k)


class DetachesTheWeights(HostBlock):
    def mixing_weights(self, amplitudes):
        return amplitudes.softmax(1).detach()


class ApproximatesGelu(HostBlock):
    def convolve(self, image):
        return self.conv[2](F.gelu(self.conv[0](image), approximate="tanh"))


class DropsOutInTraining(HostBlock):
    def convolve(self, image):
        return F.dropout(self.conv(image), 0.1, self.training)


class HasNoResidual(HostBlock):
    def forward(self, x):
        return super().forward(x) - x


class RecordsItsWeights(HostBlock):
    def mixing_weights(self, amplitudes):
        self.last_weights = amplitudes.softmax(1).detach()
        return amplitudes.softmax(1)


class HasAGate(HostBlock):
    def __init__(self):
        super().__init__()
        self.gate = nn.Parameter(torch.ones(()))

    def convolve(self, image):
        return self.gate * self.conv(image)


class UsesRelu(HostBlock):
    def __init__(self):
        super().__init__()
        self.conv[1] = nn.ReLU()


class SummingInception(HostInception):
    def forward(self, x):
        return sum(kernel(x) for kernel in self.kernels)


class SumsItsKernels(HostBlock):
    inception = SummingInception


class HostTimesNet(nn.Module):
    """A forecaster with Time-Series-Library's attributes, keys and signature."""

    def __init__(self):
        super().__init__()
        self.task_name, self.seq_len, self.pred_len = "long_term_forecast", 24, 13
        self.model = nn.ModuleList([HostBlock(), HostBlock()])
        self.enc_embedding, self.layer_norm = DataEmbedding(2, 4, 24), nn.LayerNorm(4)
        self.predict_linear, self.projection = nn.Linear(24, 37), nn.Linear(4, 2)

    def forward(self, x, marks, decoder_x, decoder_marks, mask=None):
        variance, mean = torch.var_mean(x, 1, correction=0, keepdim=True)
        deviation = (variance + 1e-5).sqrt()
        hidden = self.predict_linear(self.enc_embedding((x - mean) / deviation, marks).mT).mT
        for block in self.model:
            hidden = self.layer_norm(block(hidden))
        return self.projection(hidden[:, -self.pred_len :]) * deviation + mean
