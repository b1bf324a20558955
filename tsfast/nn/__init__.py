"""Layers that own parameters and call the ops."""

from tsfast.nn.attention import Attention, Encoder, EncoderLayer
from tsfast.nn.dense import LayerNorm, Linear, mlp
from tsfast.nn.dropout import Dropout
from tsfast.nn.embedding import DataEmbedding
from tsfast.nn.graphs import Replayed
from tsfast.nn.heads import FlattenHead
from tsfast.nn.large_kernel import DepthwiseConv1d
from tsfast.nn.losses import penalties
from tsfast.nn.orthogonal import NormLin, OrthoTrans
from tsfast.nn.patches import Patches
from tsfast.nn.revin import RevIN
from tsfast.nn.structural_loss import structural_loss
from tsfast.nn.tcn_block import ModernTCNBlock
from tsfast.nn.times_block import Inception, TimesBlock

__all__ = [
    "Attention",
    "DataEmbedding",
    "DepthwiseConv1d",
    "Dropout",
    "Encoder",
    "EncoderLayer",
    "FlattenHead",
    "Inception",
    "LayerNorm",
    "Linear",
    "ModernTCNBlock",
    "NormLin",
    "OrthoTrans",
    "Patches",
    "Replayed",
    "RevIN",
    "TimesBlock",
    "mlp",
    "penalties",
    "structural_loss",
]
