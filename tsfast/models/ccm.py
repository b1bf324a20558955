"""CCM, the channel clustering module (Chen et al., NeurIPS 2024, arXiv 2404.01340)."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tsfast.models.base import WindowModel
from tsfast.models.inputs import Task
from tsfast.models.multiscale import MultiScale
from tsfast.nn.dense import Linear, mlp
from tsfast.nn.losses import add_penalty
from tsfast.ops.checks import check_positive
from tsfast.ops.function import at_least_float32

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOMENTUM = 0.1


class CCM(WindowModel):
    """A channel-independent `host`, with its output layers once for each cluster of channels.

    `host_args` change the sizes that the estimators give the host. Training assigns the channels
    by each batch, and its cluster loss goes to `tsfast.nn.penalties`. Eval mode uses the running
    mean of those assignments, `memberships`, so that a forecast depends on its own window alone.

    `official` is the released code, whose clusters collapse: its linear embedding sees little but a
    level, its prototypes start afresh at each step, and its loss is least for a single cluster.
    """

    tasks = ("forecast",)
    settles_arguments = True

    def __init__(
        self,
        task: Task = "forecast",
        *,
        seq_len: int = 336,
        pred_len: int | None = None,
        enc_in: int = 7,
        host: str = "dlinear",
        host_args: Mapping[str, Any] | None = None,
        n_cluster: int | None = None,
        cluster_width: int = 64,
        beta: float = 0.3,
        official: bool = False,
    ) -> None:
        from tsfast.models import registry  # Which lists this model too.

        super().__init__(task, seq_len, pred_len, enc_in)
        entry, count = (
            registry.get(host),
            math.ceil(0.3 * enc_in) if n_cluster is None else n_cluster,
        )
        check_positive(n_cluster=count, cluster_width=cluster_width)
        if not entry.channel_independent:
            hosts = [name for name in registry.names() if registry.get(name).channel_independent]
            raise ValueError(
                f"host must be channel-independent, as {', '.join(hosts)} are, not {host!r}"
            )
        given = {
            **entry.defaults.get(task, {}),
            **entry.fitted_to(seq_len, self.steps),
            **(host_args or {}),
        }
        if given.get("individual") or not given.get("channel_independence", True):
            raise ValueError("host_args must leave the channels independent, with shared layers")
        self.arguments = self.arguments | {"host_args": given}
        self.host: Any = entry.create(
            given | {"seq_len": seq_len, "pred_len": self.steps, "enc_in": enc_in}
        )
        self.beta, self.clusters = beta, _Clusters(seq_len, enc_in, count, cluster_width, official)
        names: Any = self.host.output_layers
        self.output_layers = tuple(f"host.{name}" for name in names)
        for name in self.output_layers:
            for path, layer in list(self.get_submodule(name).named_modules(prefix=name)):
                if isinstance(layer, nn.Linear):
                    self.set_submodule(
                        path,
                        _ClusterLinear(layer, self.clusters, not isinstance(self.host, MultiScale)),
                    )

    @property
    def memberships(self) -> Tensor:
        """[channel, cluster], with rows that sum to 1."""
        return self.clusters.memberships

    def answer(self, x: Tensor, marks: Tensor | None, mask: Tensor | None) -> Tensor:
        if not self.training or len(x) == 0:
            return self.host(x, marks)
        chances = self.clusters.of_batch = self.clusters(x)
        try:
            add_penalty(lambda: self.beta * cluster_loss(x, chances, self.clusters.official))
            return self.host(x, marks)
        finally:
            self.clusters.of_batch = None

    @torch.no_grad()
    def assign(self, x: Tensor) -> None:
        """Sets `memberships` from windows, which may be of channels that training never saw."""
        self.memberships.copy_(self.clusters.chances(self.clusters.embedded(x)))

    def plot_clusters(self, names: Sequence[Any] | None = None) -> "Figure":
        """Needs matplotlib."""
        from tsfast.data.heat_maps import plot_matrix

        shares = self.memberships.float().cpu().numpy()
        return plot_matrix(
            shares, "Clusters of channels", ("Channel", names), ("Cluster", None), "Share"
        )


def cluster_loss(x: Tensor, chances: Tensor, official: bool) -> Tensor:
    """Low where the channels that are alike in `x` share a cluster, and each has one cluster."""
    rows = at_least_float32(x.detach()).mT
    distances = torch.cdist(rows, rows).square()
    similarity = (-5 * distances / distances.amax((1, 2), True).clamp(min=1e-30)).exp().mean(0)
    if not official:  # So that channels which are less alike than most repel each other.
        similarity = similarity - similarity.mean()
    drawn, entropy = _drawn(chances), -(chances * (chances + 1e-15).log()).sum(1).mean()
    return similarity.sum() - 2 * (drawn * (similarity @ drawn)).sum() + len(chances) + entropy


def _drawn(chances: Tensor) -> Tensor:
    """A relaxed Bernoulli sample."""
    odds = (chances + 1e-10).log() - (1 - chances + 1e-10).log()
    return ((odds + torch.rand_like(chances).logit(1e-7)) / 0.07).sigmoid()


class _Clusters(nn.Module):
    prototypes: Tensor
    memberships: Tensor

    def __init__(self, length: int, channels: int, count: int, width: int, official: bool) -> None:
        super().__init__()
        self.embed = Linear(length, width) if official else mlp(length, width, width)
        self.official = official
        self.of_batch: Tensor | None = None
        self.register_buffer("prototypes", (2 * torch.rand(count, width) - 1) / width**0.5)
        self.register_buffer("memberships", torch.full((channels, count), 1 / count))

    def forward(self, x: Tensor) -> Tensor:
        """The batch's memberships. If finite, they move the prototypes to their channels."""
        embedded = self.embedded(x)
        chances = self.chances(embedded)
        with torch.no_grad():
            moved, sound = self.moved(embedded, chances).mean(0), chances.isfinite().all()
            self.prototypes.lerp_(
                moved.to(self.prototypes).where(sound, self.prototypes),
                1.0 if self.official else _MOMENTUM,
            )
            self.memberships.lerp_(
                chances.to(self.memberships).where(sound, self.memberships), _MOMENTUM
            )
        return chances

    def embedded(self, x: Tensor) -> Tensor:
        """[batch, channels, width] or, unless official, how each channel differs on average."""
        each = self.embed(x.mT)
        return each if self.official else each.mean(0, True) - each.mean((0, 1))

    def chances(self, embedded: Tensor) -> Tensor:
        directions = F.normalize(at_least_float32(embedded), dim=2).mean(0)
        return (
            (directions @ F.normalize(self.prototypes.to(directions)).T / 0.05)
            .softmax(1)
            .to(directions)
        )

    def moved(self, embedded: Tensor, chances: Tensor) -> Tensor:
        """Each sample's new prototypes."""
        embedded = at_least_float32(embedded)
        weights = (self.prototypes.to(embedded) @ embedded.mT / embedded.shape[2] ** 0.5).softmax(2)
        return (F.dropout(weights, 0.1, self.training) * _drawn(chances).T) @ embedded


class _ClusterLinear(nn.Module):
    """On [batch, channels, inputs] or, unless `per_channel`, [batch * channels, rows, inputs]."""

    def __init__(self, like: nn.Linear, clusters: _Clusters, per_channel: bool) -> None:
        super().__init__()
        self.per_channel = per_channel
        self.shared = (clusters,)  # In a tuple, so that its tensors are saved once.
        copies = [nn.Linear(like.in_features, like.out_features) for _ in clusters.prototypes]
        self.weight = nn.Parameter(torch.stack([each.weight.detach() for each in copies]))
        self.bias = nn.Parameter(torch.stack([each.bias.detach() for each in copies]))

    def forward(self, x: Tensor) -> Tensor:
        (clusters,), (_, outputs, inputs) = self.shared, self.weight.shape
        chances = clusters.memberships if clusters.of_batch is None else clusters.of_batch
        chances, channels = chances.to(self.weight.dtype), len(chances)
        weights = (chances @ self.weight.flatten(1)).view(channels, outputs, inputs)
        rows = x.reshape(-1, channels, 1 if self.per_channel else x.shape[1], inputs)
        y = torch.einsum("bcri,coi->bcro", rows, weights) + (chances @ self.bias)[:, None]
        return y.reshape(*x.shape[:-1], outputs)
