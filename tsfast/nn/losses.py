"""Losses that leave out the cells whose target is NaN.

They divide by the number of all cells, so that the mean over parts of a batch is the batch's loss.
"""

from torch import Tensor


def errors(prediction: Tensor, target: Tensor) -> Tensor:
    return (prediction - target.nan_to_num()) * ~target.isnan()


def absolute_error(prediction: Tensor, target: Tensor) -> Tensor:
    return errors(prediction, target).abs().mean()


def squared_error(prediction: Tensor, target: Tensor) -> Tensor:
    return errors(prediction, target).square().mean()


def smape(prediction: Tensor, target: Tensor) -> Tensor:
    """As in M4's reference code, the denominator is a constant for gradients."""
    size = prediction.detach().abs() + target.nan_to_num().abs()
    return 200 * (errors(prediction, target).abs() / size.masked_fill(size == 0, 1)).mean()
