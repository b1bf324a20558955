"""Region-aware diffusion's schedule (Kim, Suh and Lee, CVPR 2025): a step count per element."""

import torch
from torch import Tensor, nn

from tsfast.ops.checks import check_positive

_PUBLISHED_STEPS, _FEWEST_STEPS = 1000, 25


class RegionSchedule(nn.Module):
    """Phase 1 noises the unknown elements in `steps` steps, and phase 2 the known ones.

    With fewer than the published 1,000 steps the betas are larger, so that it still ends in noise.
    """

    log_levels: Tensor
    """Of the signal, by step count. Logarithms keep the digits of levels near 1."""

    def __init__(self, steps: int = _PUBLISHED_STEPS) -> None:
        super().__init__()
        check_positive(steps=steps)
        if steps < _FEWEST_STEPS:
            raise ValueError(f"steps must be at least {_FEWEST_STEPS}, not {steps}")
        self.steps = steps
        betas = torch.linspace(1e-4, 0.02, steps, dtype=torch.float64) * _PUBLISHED_STEPS / steps
        logs = nn.functional.pad((-betas).log1p().cumsum(0), (1, 0))
        self.register_buffer("log_levels", logs.float(), persistent=False)

    def counts(self, unknown: Tensor, t: Tensor | int) -> Tensor:
        """How many steps of noise each element has had at step `t` of both phases."""
        return (t + 1 - self.steps * ~unknown).clamp(0, self.steps)

    def shares(self, counts: Tensor) -> tuple[Tensor, Tensor]:
        """The factors of the signal and of the noise."""
        return (self.log_levels / 2).exp()[counts], (-self.log_levels.expm1()).sqrt()[counts]

    def noised(self, clean: Tensor, noise: Tensor, counts: Tensor) -> Tensor:
        signal, spread = self.shares(counts)
        return signal * clean + spread * noise

    def clean_from(self, x: Tensor, noise: Tensor, counts: Tensor) -> Tensor:
        signal, spread = self.shares(counts)
        return (x - spread * noise) / signal

    def step_back(
        self,
        x: Tensor,
        clean: Tensor,
        counts: Tensor,
        earlier: Tensor,
        noise: Tensor,
        range_: Tensor | None = None,
    ) -> Tensor:
        """A draw at the `earlier` counts, given an estimate of the `clean` sample.

        `range_` from -1 to 1 moves the variance from the posterior's up to the step's own.
        """
        now, then = self.log_levels[counts], self.log_levels[earlier]
        added, had, has = -(now - then).expm1(), -then.expm1(), -now.expm1()
        mean = ((then / 2).exp() * added * clean + ((now - then) / 2).exp() * had * x) / has
        variance = (added * had / has).clamp(min=1e-20)
        if range_ is not None:
            variance = variance.log().lerp(added.log(), (range_ + 1) / 2).exp()
        return torch.where(counts > earlier, mean + variance.sqrt() * noise, x)
