"""Region-aware diffusion (Kim, Suh and Lee, CVPR 2025), carried over from images to series."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from tsfast.models.base import WindowModel
from tsfast.models.inputs import Task, check_window, observed_cells
from tsfast.nn.dense import mlp
from tsfast.nn.diffusion import RegionSchedule
from tsfast.nn.embedding import sinusoids
from tsfast.nn.gaps import interpolated, nearest_known, steps_of
from tsfast.nn.normalisation import standardise_observed
from tsfast.nn.tcn_block import ModernTCNBlock
from tsfast.ops.checks import check_positive, check_probability

_LEAST_VARIANCE = 0.05  # Of a window in standardised data: a flat one may still hide a jump.
_FARTHEST = 20.0  # In deviations, for a clean value.
_CELLS_AT_ONCE = 1 << 16


class _Denoiser(nn.Module):
    """ModernTCN's blocks on single cells, each cell with the embedding of its own step count."""

    codes: Tensor

    def __init__(
        self, length: int, channels: int, width: int, layers: int, size: int, steps: int
    ) -> None:
        super().__init__()
        self.embedding = nn.Parameter(torch.empty((channels, width, 3)).normal_(std=0.5))
        self.places = nn.Parameter(torch.empty((channels, width, length)).normal_(std=0.02))
        self.register_buffer("codes", sinusoids(steps + 1, 32), persistent=False)
        self.step_layers = nn.ModuleList(mlp(32, 64, width) for _ in range(layers))
        self.blocks = nn.ModuleList(ModernTCNBlock(channels, width, 2, size) for _ in range(layers))
        self.head = nn.Parameter(torch.empty((channels, 1, width)).normal_(std=0.02))

    def forward(self, features: Tensor, kinds: Tensor, counts: Tensor) -> Tensor:
        """`features` is [batch, channels, 3, time]. A sample's cells have few different step
        `counts` [batch, kinds], so they come with one-hot `kinds` [batch, channels, kinds, time].
        """
        state = self.embedding @ features + self.places
        for step_layer, block in zip(self.step_layers, self.blocks, strict=True):
            state = block(state + step_layer(self.codes)[counts].mT[:, None] @ kinds)
        return (self.head @ state)[:, :, 0].mT


class RAD(WindowModel):
    """Draws the cells of a standardised window that are NaN or masked, and returns their median.

    Each phase has `steps` steps, of which a draw takes `sampling_steps`. `second_phase` is the
    share of training on the phase that imputation never runs.
    """

    tasks = ("impute",)

    def __init__(
        self,
        task: Task = "impute",
        *,
        seq_len: int = 96,
        enc_in: int = 7,
        d_model: int = 16,
        e_layers: int = 3,
        kernel_size: int = 31,
        steps: int = 50,
        sampling_steps: int = 8,
        num_samples: int = 16,
        second_phase: float = 0.0,
        seed: int = 0,
    ) -> None:
        super().__init__(task, seq_len, None, enc_in)
        check_positive(e_layers=e_layers, sampling_steps=sampling_steps, num_samples=num_samples)
        check_probability(second_phase)
        self.schedule, self.second_phase = RegionSchedule(steps), second_phase
        self.denoiser = _Denoiser(seq_len, enc_in, d_model, e_layers, kernel_size, steps)
        self.num_samples, self.seed = num_samples, seed
        # Closer together near the end, since most of a gap is known to within little noise.
        spaced = {round(steps * (i / sampling_steps) ** 2) for i in range(sampling_steps + 1)}
        self.visited = sorted(spaced, reverse=True)

    def answer(self, x: Tensor, marks: Tensor | None, mask: Any) -> Tensor:
        return self.sample(x, mask).median(0).values

    @torch.no_grad()
    def sample(self, x: Tensor, mask: Tensor | None = None, count: int | None = None) -> Tensor:
        """[draw, batch, seq_len, enc_in], with the observed cells bit for bit.

        Every window meets the same noise, so its draws depend on `seed` and on nothing else.
        """
        check_window(x, self.seq_len, self.enc_in)
        count = self.num_samples if count is None else count
        check_positive(count=count)
        generator, shape = torch.Generator().manual_seed(self.seed), (count, 1, *x.shape[1:])
        noise = torch.randn(len(self.visited), *shape, generator=generator, device="cpu").to(x)
        size = max(1, _CELLS_AT_ONCE // noise[0].numel())
        parts = zip(x.split(size), observed_cells(x, mask).split(size), strict=True)
        return torch.cat([self._reversed(part, known, noise) for part, known in parts], 1)

    def denoising_error(self, x: Tensor, hidden: Tensor, noise: Tensor, draws: Tensor) -> Tensor:
        """The training loss of each window `x`, whose `hidden` cells are NaN in `x` and have their
        values here. Two uniform `draws` [batch, 2] choose its step."""
        known, steps = ~x.isnan(), self.schedule.steps
        z, statistics = standardise_observed(x, known, _LEAST_VARIANCE)
        clean = z.where(known, (hidden - statistics.mean) / statistics.deviation)
        exists, clean = ~clean.isnan(), clean.nan_to_num().clamp(-_FARTHEST, _FARTHEST)
        t = (draws[:, :1] ** 2 * steps).long() + steps * (draws[:, 1:] < self.second_phase)
        # A cell that the data lack stays pure noise, and is not scored.
        of_kind = self.schedule.counts(torch.arange(2, device=x.device) > 0, t)
        of_kind = nn.functional.pad(of_kind, (0, 1), value=steps)
        kinds = (~known).long() + ~exists
        counts = of_kind.gather(1, kinds.flatten(1)).view(x.shape)
        noised = self.schedule.noised(clean, noise, counts)
        guides = _guides(noised.where(counts == 0, torch.nan))
        estimate = self._clean(noised, guides, _one_hot(kinds, x), of_kind, counts)
        scored, spread = exists & (counts > 0), self.schedule.shares(counts)[1]
        errors = ((estimate - clean) / spread.where(scored, 1)).square() * scored
        return errors.mean((1, 2))

    def loss(self, errors: Tensor, target: Tensor) -> Tensor:
        return errors.mean()

    def _reversed(self, x: Tensor, known: Tensor, noise: Tensor) -> Tensor:
        z, statistics = standardise_observed(x, known, _LEAST_VARIANCE)
        z, shape = z.to(x.dtype), (noise.shape[1], *x.shape)

        def repeated(each: Tensor) -> Tensor:
            return each.expand(shape[0], *each.shape).flatten(0, 1)

        line, distance = map(repeated, _guides(z.where(known, torch.nan)))
        kinds, state = repeated(_one_hot((~known).long(), x)), z.where(known, noise[0])
        for fresh, (count, earlier) in zip(noise[1:], pairwise(self.visited), strict=True):
            now, then = (x.new_full((), each, dtype=torch.long) for each in (count, earlier))
            of_kind = (now * torch.arange(3, device=x.device).eq(1)).expand(len(kinds), 3)
            counts = repeated(now * ~known)
            clean = self._clean(state.flatten(0, 1), (line, distance), kinds, of_kind, counts)
            clean = clean.clamp(-_FARTHEST, _FARTHEST).view(shape)
            state = z.where(known, self.schedule.step_back(state, clean, now, then, fresh))
        return x.where(known, statistics.restore(state).to(x.dtype))

    def _clean(
        self,
        x: Tensor,
        guides: tuple[Tensor, Tensor],
        kinds: Tensor,
        of_kind: Tensor,
        counts: Tensor,
    ) -> Tensor:
        """The network gives the velocity of the departure from the line across each gap."""
        (line, distance), (signal, spread) = guides, self.schedule.shares(counts)
        departure = x - signal * line
        features = torch.stack([departure.mT, line.mT, distance.mT], 2)
        return line + signal * departure - spread * self.denoiser(features, kinds, of_kind)


def _guides(x: Tensor) -> tuple[Tensor, Tensor]:
    """Straight lines across the gaps, and the logarithm of the distance to the nearest value."""
    before, after = nearest_known(x)
    distance = torch.minimum((steps_of(x) - before).abs(), (after - steps_of(x)).abs())
    return interpolated(x), distance.to(x.dtype).log1p()


def _one_hot(kinds: Tensor, like: Tensor) -> Tensor:
    return (kinds.mT[:, :, None] == torch.arange(3, device=like.device)[:, None]).to(like.dtype)
