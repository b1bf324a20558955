"""Layers that own parameters and call the ops."""

from tsfast.nn.dropout import Dropout
from tsfast.nn.embedding import DataEmbedding
from tsfast.nn.revin import RevIN
from tsfast.nn.tcn_block import DepthwiseConv1d, ModernTCNBlock
from tsfast.nn.times_block import Inception, TimesBlock

__all__ = [
    "DataEmbedding",
    "DepthwiseConv1d",
    "Dropout",
    "Inception",
    "ModernTCNBlock",
    "RevIN",
    "TimesBlock",
]
