"""Layers that own parameters and call the ops."""

from tsfast.nn.embedding import DataEmbedding
from tsfast.nn.times_block import Inception, TimesBlock

__all__ = ["DataEmbedding", "Inception", "TimesBlock"]
