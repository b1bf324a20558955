"""MTGNN (Wu et al., KDD 2020, arXiv 2005.11650)."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tsfast.models.base import WindowModel
from tsfast.models.inputs import Task
from tsfast.nn.dense import Activation, Linear
from tsfast.nn.dropout import Dropout
from tsfast.nn.losses import absolute_error
from tsfast.nn.normalisation import standardise_rows
from tsfast.ops.checks import check_positive
from tsfast.ops.dispatch import is_reference
from tsfast.ops.layer_norm import layer_norm
from tsfast.ops.linear import linear

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WIDTHS = (2, 3, 6, 7)


class MTGNN(WindowModel):
    """Gated convolutions over time, alternating with hops along a learnt graph of the channels.

    With `in_dim` above 1, that many less one columns of `marks` are further inputs of every node.
    `predefined_A` or `static_feat` are nested lists. `curriculum_steps` is how many training steps
    pass before the loss covers one more step ahead. `use_norm` standardises each window, which the
    authors do not.
    """

    tasks = ("forecast",)
    output_layers = ("head.3",)
    steps_done: Tensor

    def __init__(
        self,
        task: Task = "forecast",
        *,
        seq_len: int = 96,
        pred_len: int | None = None,
        enc_in: int = 7,
        in_dim: int = 1,
        gcn_true: bool = True,
        gcn_depth: int = 2,
        predefined_A: Any = None,
        static_feat: Any = None,
        subgraph_size: int = 20,
        node_dim: int = 40,
        dilation_exponential: int = 1,
        conv_channels: int = 32,
        residual_channels: int = 32,
        skip_channels: int = 64,
        end_channels: int = 128,
        layers: int = 3,
        dropout: float = 0.3,
        propalpha: float = 0.05,
        tanhalpha: float = 3,
        layer_norm_affline: bool = True,
        curriculum_steps: int = 0,
        use_norm: bool = False,
    ) -> None:
        super().__init__(task, seq_len, pred_len, enc_in)
        check_positive(in_dim=in_dim, layers=layers, dilation_exponential=dilation_exponential)
        check_positive(conv_channels=conv_channels, residual_channels=residual_channels)
        check_positive(skip_channels=skip_channels, end_channels=end_channels, gcn_depth=gcn_depth)
        if conv_channels % len(_WIDTHS):
            raise ValueError(f"conv_channels must be a multiple of 4, not {conv_channels}")
        dilations = [dilation_exponential**i for i in range(layers)]
        self.length = length = max(seq_len, 1 + 6 * sum(dilations))
        self.in_dim, self.use_norm, self.curriculum = in_dim, use_norm, curriculum_steps
        self.register_buffer("steps_done", torch.tensor(0))
        self.start, self.dropout = Linear(in_dim, residual_channels), Dropout(dropout)
        self.first_skip, self.layers = Linear(length * in_dim, skip_channels), nn.ModuleList()
        for dilation in dilations:
            length -= 6 * dilation
            sizes = length, residual_channels, conv_channels, skip_channels, dilation, dropout
            self.layers.append(
                _Layer(*sizes, gcn_depth * gcn_true, propalpha, enc_in * layer_norm_affline)
            )
        self.last_skip = Linear(length * residual_channels, skip_channels)
        self.head = nn.Sequential(
            Activation("relu"),
            Linear(skip_channels, end_channels),
            Activation("relu"),
            Linear(end_channels, self.steps),
        )
        sizes_of_graph = enc_in, node_dim, subgraph_size, tanhalpha, predefined_A, static_feat
        self.edges = _Graph(*sizes_of_graph) if gcn_true else None

    def answer(self, x: Tensor, marks: Tensor | None, mask: Tensor | None) -> Tensor:
        rows, statistics = standardise_rows(x) if self.use_norm else (x.mT, None)
        inputs = rows[..., None]
        if (more := self.in_dim - 1) > 0:
            if marks is None or marks.shape[2] < more:
                raise ValueError(f"in_dim={self.in_dim} needs marks with at least {more} columns")
            shared = marks[:, None, :, :more].to(x.dtype).expand(-1, self.enc_in, -1, -1)
            inputs = torch.cat([inputs, shared], 3)
        y = self.on_nodes(inputs).mT
        return statistics.restore(y) if statistics else y

    def on_nodes(self, inputs: Tensor, nodes: Tensor | None = None) -> Tensor:
        """From [batch, nodes, time, in_dim] to [batch, nodes, steps], for all or some `nodes`."""
        inputs = F.pad(inputs, (0, 0, self.length - inputs.shape[2], 0))
        hops = []
        if self.edges is not None:
            graph = self.edges(nodes)
            graph = graph + torch.eye(len(graph), dtype=graph.dtype, device=graph.device)
            hops = [each / each.sum(1, True) for each in (graph, graph.T)]
        hidden, skip = self.start(inputs), self.first_skip(self.dropout(inputs).flatten(2))
        for layer in self.layers:
            hidden, own = layer(hidden, hops, nodes)
            skip = skip + own
        return self.head(skip + self.last_skip(hidden.flatten(2)))

    def loss(self, prediction: Tensor, target: Tensor) -> Tensor:
        if not (self.training and self.curriculum):
            return absolute_error(prediction, target)
        ahead = torch.arange(self.steps, device=target.device)[:, None]
        scored = ahead <= self.steps_done // self.curriculum
        self.steps_done += 1
        return absolute_error(prediction, target.where(scored, torch.nan)) / scored.float().mean()

    @torch.no_grad()
    def graph(self) -> Tensor:
        """[channel, channel], as in eval mode. Row v holds the weights of those that v hears."""
        if self.edges is None:
            raise ValueError("this MTGNN has no graph, since gcn_true is off")
        return self.edges.weights(None, noisy=False)

    def plot_graph(self, names: Sequence[Any] | None = None) -> "Figure":
        """Needs matplotlib."""
        from tsfast.data.heat_maps import plot_matrix

        weights = self.graph().float().cpu().numpy()
        return plot_matrix(weights, "The learnt graph", ("To", names), ("From", names), "Weight")


class _Graph(nn.Module):
    given: Tensor | None
    features: Tensor | None

    def __init__(
        self, nodes: int, width: int, neighbours: int, alpha: float, given: Any, features: Any
    ) -> None:
        super().__init__()
        check_positive(node_dim=width, subgraph_size=neighbours)
        self.neighbours, self.alpha = neighbours, alpha
        for name, values in (("given", given), ("features", features)):
            self.register_buffer(name, None if values is None else torch.tensor(values).float())
        if self.given is not None:
            if self.given.shape != (nodes, nodes) or not (self.given >= 0).all():
                raise ValueError(
                    f"predefined_A must be {nodes} by {nodes}, with no negative weight"
                )
            return
        if self.features is None:
            self.embeddings = nn.Parameter(torch.randn(2, nodes, width))
        elif self.features.dim() != 2 or len(self.features) != nodes:
            raise ValueError(f"static_feat must have a row for each of the {nodes} channels")
        inputs = width if self.features is None else self.features.shape[1]
        self.maps = nn.ModuleList(Linear(inputs, width) for _ in range(2))

    def forward(self, nodes: Tensor | None) -> Tensor:
        return self.weights(nodes, self.training)

    def weights(self, nodes: Tensor | None, noisy: bool) -> Tensor:
        some = slice(None) if nodes is None else nodes
        if self.given is not None:
            return self.given[some][:, some]
        sources = self.embeddings.unbind() if self.features is None else (self.features,) * 2
        a, b = ((self.alpha * f(x[some])).tanh() for f, x in zip(self.maps, sources, strict=True))
        products, count = a @ b.T, a.shape[0]
        weights = (self.alpha * (products - products.T)).tanh().relu()
        if self.neighbours >= count:
            return weights
        if noisy:
            ranks = weights + 0.01 * torch.rand_like(weights)
        else:  # The tanh saturates, so near ties are common. They go to the earlier channel.
            ranks = (1024 * weights).round().long() * count - torch.arange(count, device=a.device)
        return weights * torch.zeros_like(weights).scatter(
            1, ranks.topk(self.neighbours, 1).indices, 1.0
        )


class _Layer(nn.Module):
    """On [batch, nodes, time, channels]."""

    def __init__(
        self,
        length: int,
        width: int,
        hidden: int,
        skip: int,
        dilation: int,
        dropout: float,
        depth: int,
        retained: float,
        affine_nodes: int,
    ) -> None:
        super().__init__()
        self.depth, self.retained, self.dropout = depth, retained, Dropout(dropout)
        # The filter's four, and then the gate's.
        self.convs = nn.ModuleList(
            nn.Conv2d(width, hidden // 4, (1, size), dilation=(1, dilation)) for size in 2 * _WIDTHS
        )
        self.skip = Linear(length * hidden, skip)
        self.mixers = nn.ModuleList(
            Linear((depth + 1) * hidden, width) for _ in range(1 + bool(depth))
        )
        self.weight = (
            nn.Parameter(torch.ones(affine_nodes, length, width)) if affine_nodes else None
        )
        self.bias = nn.Parameter(torch.zeros(affine_nodes, length, width)) if affine_nodes else None

    def forward(self, x: Tensor, hops: list[Tensor], nodes: Tensor | None) -> tuple[Tensor, Tensor]:
        filters, gates = self._inception(x).chunk(2, 3)
        u = self.dropout(filters.tanh() * gates.sigmoid())
        total = x[:, :, -u.shape[2] :] + (self._mix_hops(u, hops) if hops else self.mixers[0](u))
        flat, some = total.flatten(1), slice(None) if nodes is None else nodes
        if self.weight is None or self.bias is None:
            normalised = F.layer_norm(flat, flat.shape[1:])
        else:
            normalised = layer_norm(
                flat, self.weight[some].flatten(), self.bias[some].flatten(), 1e-5
            )
        return normalised.view(total.shape), self.skip(u.flatten(2))

    def _mix_hops(self, u: Tensor, hops: list[Tensor]) -> Tensor:
        """Each hop is a polynomial in the graph, so it need not wait for the last or be joined."""
        mixers: Any = self.mixers
        if is_reference():
            walks = (self._walk(u.flatten(2), graph) for graph in hops)
            a, b = (
                torch.cat([each.view(u.shape).to(u.dtype) for each in walk], 3) for walk in walks
            )
            return mixers[0](a) + mixers[1](b)
        weights = [mixer.weight.chunk(self.depth + 1, 1) for mixer in mixers]
        total = linear(u, weights[0][0] + weights[1][0], mixers[0].bias + mixers[1].bias).flatten(
            0, 2
        )
        identity = torch.eye(u.shape[1], dtype=u.dtype, device=u.device)
        for graph, own in zip(hops, weights, strict=True):
            for matrix, weight in zip(self._walk(identity, graph)[1:], own[1:], strict=True):
                reached = matrix.expand(u.shape[0], -1, -1).bmm(u.flatten(2))
                total = total.addmm(reached.view(-1, u.shape[3]), weight.T)
        return total.unflatten(0, u.shape[:3])

    def _walk(self, start: Tensor, graph: Tensor) -> list[Tensor]:
        reached = [start]
        for _ in range(self.depth):
            reached.append(self.retained * start + (1 - self.retained) * (graph @ reached[-1]))
        return reached

    def _inception(self, x: Tensor) -> Tensor:
        """Kernels that all end at the newest step are one kernel of the greatest width."""
        convs: Any = self.convs
        image = x.permute(0, 3, 1, 2)
        if is_reference():
            results = [conv(image) for conv in convs]
            return torch.cat([y[..., -results[-1].shape[3] :] for y in results], 1).permute(
                0, 2, 3, 1
            )
        weight = torch.cat([F.pad(c.weight, (max(_WIDTHS) - c.weight.shape[3], 0)) for c in convs])
        bias = torch.cat([conv.bias for conv in convs])
        return F.conv2d(image, weight, bias, dilation=convs[0].dilation).permute(0, 2, 3, 1)
