"""Layers that own parameters and call the ops."""

from tsfast.nn.dropout import Dropout
from tsfast.nn.embedding import DataEmbedding
from tsfast.nn.graphs import Replayed
from tsfast.nn.large_kernel import DepthwiseConv1d
from tsfast.nn.losses import penalties
from tsfast.nn.revin import RevIN
from tsfast.nn.tcn_block import ModernTCNBlock
from tsfast.nn.times_block import Inception, TimesBlock

__all__ = [
    "DataEmbedding",
    "DepthwiseConv1d",
    "Dropout",
    "Inception",
    "ModernTCNBlock",
    "Replayed",
    "RevIN",
    "TimesBlock",
    "penalties",
]
