"""What all models have in common."""

from collections.abc import Callable
from inspect import signature
from typing import Any, ClassVar, Self, get_args

from torch import Tensor, nn

from tsfast.models.inputs import (
    Task,
    check_mask,
    check_task,
    check_window,
    horizon_of,
    observed_cells,
)
from tsfast.ops.checks import check_parameters, check_positive
from tsfast.ops.function import like_input


class Model(nn.Module):
    output_layers: tuple[str, ...] = ()
    """The linear layers that give a forecast. CCM clusters them, and the PS loss reads the last."""
    arguments: dict[str, Any]
    """The constructor's, with its defaults."""
    settles_arguments: ClassVar[bool] = False
    """Whether it looks some up elsewhere, so that a file must hold `arguments` as they came out."""

    def __new__(cls, *positional: Any, **named: Any) -> Self:
        self = super().__new__(cls)
        given = signature(cls.__init__).bind_partial(self, *positional, **named)
        given.apply_defaults()
        vars(self)["arguments"] = dict(list(given.arguments.items())[1:])
        return self


class WindowModel(Model):
    """`forward(x, marks, mask)` is as `TimesNet`'s. It checks its arguments and calls `answer`."""

    tasks: ClassVar[tuple[Task, ...]] = get_args(Task)

    def __init__(
        self,
        task: Task,
        seq_len: int,
        pred_len: int | None,
        enc_in: int,
        num_class: int | None = None,
    ) -> None:
        super().__init__()
        check_task(task, *self.tasks)
        check_positive(seq_len=seq_len, enc_in=enc_in)
        if task == "classify":
            check_positive(num_class=num_class)
        self.task, self.seq_len, self.enc_in, self.classes = task, seq_len, enc_in, num_class or 0
        self.pred_len = horizon_of(task, pred_len)
        self.steps = self.pred_len or seq_len
        """In the answer."""

    def forward(self, x: Tensor, marks: Tensor | None = None, mask: Tensor | None = None) -> Tensor:
        check_window(x, self.seq_len, self.enc_in)
        check_parameters(x, [next(self.parameters())])
        check_mask(self.task, x, mask)
        if self.task == "impute":
            mask = observed_cells(x, mask)
            x = x.where(mask, 0)
        return like_input(self.answer(x, marks, mask), x)

    def answer(self, x: Tensor, marks: Tensor | None, mask: Tensor | None) -> Tensor:
        """In imputation, `mask` is true for the observed cells, and the others are zero."""
        raise NotImplementedError


def drop_keys(state: dict[str, Any], prefix: str, is_unused: Callable[[str], Any]) -> None:
    """Of a checkpoint, those under `prefix` that its authors' code stores and never runs."""
    for key in [k for k in state if k.startswith(prefix) and is_unused(k.removeprefix(prefix))]:
        del state[key]


def model_in(network: nn.Module) -> Model | None:
    """The outermost one, inside any wrappers."""
    return next((part for part in network.modules() if isinstance(part, Model)), None)


def own_loss(network: nn.Module) -> Callable[[Tensor, Tensor], Tensor] | None:
    """The `loss(prediction, target)` of the model in `network`, if its paper prescribes one."""
    return getattr(model_in(network), "loss", None)
