"""Differentiable functions on tensors, each served by the fastest back end for its input."""

from tsfast.ops.attention import attention
from tsfast.ops.depthwise import depthwise_conv1d
from tsfast.ops.dropout import dropout
from tsfast.ops.folding import fold, unfold
from tsfast.ops.inception import inception_conv2d
from tsfast.ops.mixing import times_block
from tsfast.ops.periods import select_periods
from tsfast.ops.trends import exponential_average, moving_average
from tsfast.ops.windows import window_features

__all__ = [
    "attention",
    "depthwise_conv1d",
    "dropout",
    "exponential_average",
    "fold",
    "inception_conv2d",
    "moving_average",
    "select_periods",
    "times_block",
    "unfold",
    "window_features",
]
