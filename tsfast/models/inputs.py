"""What every model asks of its arguments."""

from typing import Literal, get_args

from torch import Tensor

from tsfast.ops.checks import check_choice, check_input, check_positive

Task = Literal["forecast", "impute", "classify", "detect"]


def check_task(task: str, *possible: Task) -> None:
    check_choice(task=(task, *(possible or get_args(Task))))


def horizon_of(task: Task, pred_len: int | None) -> int:
    if task == "forecast":
        pred_len = 96 if pred_len is None else pred_len
        check_positive(pred_len=pred_len)
    elif pred_len:
        raise ValueError(f"pred_len is for forecasting; it must be 0 for task {task!r}")
    return pred_len or 0


def check_window(x: Tensor, length: int, channels: int) -> None:
    check_input(x, "batch", "time", "channels")
    if x.shape[1] != length or x.shape[2] != channels:
        raise ValueError(
            f"the model was built for shape [batch, {length}, {channels}] "
            f"(seq_len={length}, enc_in={channels}), but x has shape {list(x.shape)}"
        )


def check_mask(task: Task, x: Tensor, mask: Tensor | None) -> None:
    """Imputation masks cells, and classification masks padding steps."""
    if mask is None:
        return
    if task not in ("impute", "classify"):
        raise ValueError(f"task {task!r} takes no mask")
    shape = x.shape if task == "impute" else x.shape[:2]
    if mask.shape != shape:
        raise ValueError(f"mask must have shape {list(shape)}, not {list(mask.shape)}")


def observed_cells(x: Tensor, mask: Tensor | None) -> Tensor:
    """Where `x` has a value: the mask, if any, is not 0 and the cell is not NaN."""
    return ~x.isnan() if mask is None else (mask != 0) & ~x.isnan()
