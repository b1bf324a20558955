"""What every model asks of its arguments."""

from typing import Literal, get_args

from torch import Tensor

from tsfast.ops.checks import check_input, check_parameters

Task = Literal["forecast", "impute", "classify", "detect"]


def check_task(task: str) -> None:
    if task not in get_args(Task):
        raise ValueError(f"task must be one of {', '.join(get_args(Task))}, not {task!r}")


def check_window(x: Tensor, length: int, channels: int, parameter: Tensor) -> None:
    check_input(x, "batch", "time", "channels")
    if x.shape[1] != length or x.shape[2] != channels:
        raise ValueError(
            f"the model was built for shape [batch, {length}, {channels}] "
            f"(seq_len={length}, enc_in={channels}), but x has shape {list(x.shape)}"
        )
    check_parameters(x, [parameter])


def observed_cells(x: Tensor, mask: Tensor | None) -> Tensor:
    """Where `x` has a value: the mask, if any, is not 0 and the cell is not NaN."""
    if mask is None:
        return ~x.isnan()
    check_mask(mask, x.shape)
    return (mask != 0) & ~x.isnan()


def check_mask(mask: Tensor, shape: tuple[int, ...]) -> None:
    if mask.shape != shape:
        raise ValueError(f"mask must have shape {list(shape)}, not {list(mask.shape)}")
