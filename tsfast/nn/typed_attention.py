"""Hi-Patch's graph layer: attention among observations, with maps for each type of link."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tsfast.data.limits import check_memory
from tsfast.nn.dense import LayerNorm
from tsfast.ops.dispatch import is_reference
from tsfast.ops.linear import linear

_TYPES = 3  # At the same time, of the same variable, and any other.
_PAIRS_AT_ONCE, _BYTES_PER_PAIR = 1 << 20, 60
_LEAST_FILL = 0.75


class Links(NamedTuple):
    """Among some groups of nodes, each padded to the size of the largest."""

    queries: Tensor
    """[group, query]: the numbers of nodes. `keys` is alike."""
    keys: Tensor
    types: Tensor
    """[type, group, query, key], one-hot, and times the decay."""
    chosen: Tensor
    """The same without the decay."""
    barred: Tensor
    """[group, 1, key]: 0, or so low that the key has no weight."""


class Graph(NamedTuple):
    parts: list[Links]
    places: Tensor
    """Of each node among the parts' queries, laid end to end."""


def linked(
    groups: Tensor, times: Tensor, variables: Tensor, across: bool, decay: float, like: Tensor
) -> Graph:
    """Links the nodes of each group, or `across` to those of the groups one number away.

    Nodes are sorted by group. Those of like size are padded together, which spares most padding.
    """
    numbers, of_node, counts = groups.unique_consecutive(return_inverse=True, return_counts=True)
    starts = counts.cumsum(0) - counts
    first = torch.searchsorted(groups, numbers - across * 1)
    reach = torch.searchsorted(groups, numbers + across * 1, right=True) - first
    pairs = int((counts * reach).sum() if torch.is_grad_enabled() else (counts * reach).max())
    check_memory(_BYTES_PER_PAIR * pairs, "linking the observations", "use more, shorter patches")
    parts, offsets, total = [], torch.empty_like(counts), 0
    for some in _alike(counts, reach):
        slots, others = (
            torch.arange(int(n[some].max()), device=groups.device) for n in (counts, reach)
        )
        queries = starts[some, None] + slots.minimum(counts[some, None] - 1)
        keys = first[some, None] + others.minimum(reach[some, None] - 1)
        allowed = others < reach[some, None]
        if across:
            allowed &= groups[keys] != numbers[some, None]
        apart = times[queries][:, :, None] - times[keys][:, None]
        own = variables[queries][:, :, None] == variables[keys][:, None]
        together = (apart == 0) & ~own
        chosen = (torch.stack([together, own, ~(together | own)]) & allowed[:, None]).to(like.dtype)
        types = chosen if decay == 1 else chosen * (decay ** apart.abs()).to(like.dtype)
        barred = (~allowed[:, None]).to(like.dtype) * (torch.finfo(like.dtype).min / 2)
        parts.append(Links(queries, keys, types, chosen, barred))
        offsets[some] = total + len(slots) * torch.arange(len(some), device=groups.device)
        total += queries.numel()
    return Graph(
        parts, (offsets - starts)[of_node] + torch.arange(len(groups), device=groups.device)
    )


def _alike(counts: Tensor, reach: Tensor) -> tuple[Tensor, ...]:
    if is_reference():
        return (torch.arange(len(counts), device=counts.device),)
    sizes, order = (counts * reach).sort(descending=True, stable=True)
    lengths: list[int] = []
    largest = filled = 0
    for size in sizes.tolist():
        padded = largest * (lengths[-1] + 1) if lengths else math.inf
        # A small part costs more in calls than its padding does.
        if padded > _PAIRS_AT_ONCE or (filled + size < _LEAST_FILL * padded and padded > 1 << 15):
            lengths.append(0)
            largest, filled = size, 0
        lengths[-1], filled = lengths[-1] + 1, filled + size
    return order.split(lengths)


class TypedAttention(nn.Module):
    """With weights for each of `levels`, under the names of Hi-Patch's checkpoints."""

    def __init__(self, width: int, heads: int, levels: int, residual: float) -> None:
        super().__init__()
        if width % heads:
            raise ValueError(f"hid_dim={width} must be a multiple of nhead={heads}")
        self.heads, self.residual, self.layer_norm = heads, residual, LayerNorm(width)
        shape, bound = (levels, _TYPES, width, width // heads), width**-0.5
        for role in "qkv":
            weights = (torch.empty(shape).uniform_(-bound, bound) for _ in range(heads))
            biases = (torch.zeros(*shape[:2], shape[3]) for _ in range(heads))
            self.add_module(f"w_{role}_list", nn.ParameterList(weights))
            self.add_module(f"bias_{role}_list", nn.ParameterList(biases))

    def forward(self, x: Tensor, graph: Graph, level: int) -> Tensor:
        """`x` is [node, width]."""
        normed = self.layer_norm(x)
        queries = torch.cat([part.queries.flatten() for part in graph.parts])
        keys = torch.cat([part.keys.flatten() for part in graph.parts])
        projected = []
        for role, rows in (("q", queries), ("k", keys), ("v", keys)):
            sizes = [(part.queries if role == "q" else part.keys).numel() for part in graph.parts]
            weight, bias = (self._of(f"{kind}_{role}_list", level) for kind in ("w", "bias"))
            if role == "q":
                weight, bias = (each * bias.shape[-1] ** -0.5 for each in (weight, bias))
            mapped = linear(normed, weight.mT.flatten(0, 2), bias.flatten())
            projected.append(mapped.index_select(0, rows).split(sizes))
        messages = [self._mixed(*each) for each in zip(graph.parts, *projected, strict=True)]
        return self.residual * x + F.gelu(torch.cat(messages).index_select(0, graph.places))

    def _of(self, name: str, level: int) -> Tensor:
        """[type, head, ...]"""
        return torch.stack([each[level] for each in self.get_submodule(name).parameters()], 1)

    def _mixed(self, links: Links, *projected: Tensor) -> Tensor:
        query, key, value = (
            each.unflatten(0, (len(links.keys), -1))
            .unflatten(2, (_TYPES, self.heads, -1))
            .permute(2, 3, 0, 1, 4)
            for each in projected
        )
        scores = ((query @ key.mT) * links.types[:, None]).sum(0) + links.barred
        mixed = ((scores.softmax(3) * links.chosen[:, None]) @ value).sum(0)
        return mixed.permute(1, 2, 0, 3).flatten(2).flatten(0, 1)
