"""Hi-Patch (Luo et al., ICML 2025)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from tsfast.models.base import WindowModel
from tsfast.models.inputs import Task
from tsfast.nn.dense import Linear
from tsfast.nn.normalisation import standardise_rows
from tsfast.nn.typed_attention import TypedAttention, linked
from tsfast.ops.checks import check_positive

_MOST_LEVELS = 16


class _Nodes(NamedTuple):
    """Only those that were observed, sorted by sample and patch."""

    states: Tensor
    times: Tensor
    variables: Tensor
    samples: Tensor
    patches: Tensor


class HiPatch(WindowModel):
    """`on_events` takes observations at any times. A regular window is the case where all exist.

    It has `2 ** (patch_layer - 1)` patches, and `enc_in` variables.
    """

    tasks = ("forecast", "classify")

    def __init__(
        self,
        task: Task = "forecast",
        *,
        seq_len: int = 24,
        pred_len: int | None = None,
        enc_in: int = 7,
        num_class: int | None = None,
        patch_layer: int = 3,
        hid_dim: int = 64,
        nhead: int = 1,
        nlayer: int = 1,
        alpha: float = 1.0,
        res: float = 1.0,
        d_static: int = 0,
    ) -> None:
        super().__init__(task, seq_len, pred_len, enc_in, num_class)
        check_positive(patch_layer=patch_layer, nhead=nhead, nlayer=nlayer, hid_dim=hid_dim)
        if hid_dim < 2 or patch_layer > _MOST_LEVELS or not 0 < alpha <= 1:
            raise ValueError(
                f"hid_dim must be 2 or more, patch_layer up to {_MOST_LEVELS}, and alpha in (0, 1]"
            )
        self.levels, self.patch_count, self.alpha = patch_layer, 2 ** (patch_layer - 1), alpha
        self.residual = res**nlayer
        self.te_scale, self.te_periodic = nn.Linear(1, 1), nn.Linear(1, hid_dim - 1)
        self.obs_enc, self.nodevec = nn.Linear(1, hid_dim), nn.Embedding(enc_in, hid_dim)
        self.gcs = nn.ModuleList(
            TypedAttention(hid_dim, nhead, patch_layer, res) for _ in range(nlayer)
        )
        self.w_q, self.w_k, self.w_v = (
            nn.Parameter(nn.init.xavier_uniform_(torch.empty((hid_dim, hid_dim)))) for _ in "qkv"
        )
        if task == "forecast":
            self.decoder = nn.Sequential(
                *(Linear(2 * hid_dim, hid_dim), nn.ReLU(), Linear(hid_dim, hid_dim), nn.ReLU()),
                Linear(hid_dim, 1),
            )
        else:
            self.emb = Linear(d_static, enc_in) if d_static else None
            self.classifier = nn.Sequential(
                Linear(enc_in * (1 + bool(d_static)), 200), nn.ReLU(), Linear(200, self.classes)
            )

    def answer(self, x: Tensor, marks: Tensor | None, mask: Tensor | None) -> Tensor:
        (batch, length, channels), device = x.shape, x.device
        cells = torch.arange((length + self.pred_len) * channels, device=device).expand(batch, -1)
        steps, variables = cells // channels, cells % channels
        times, seen = steps.float() / (length + self.pred_len), length * channels
        past = times[:, :seen], variables[:, :seen], steps[:, :seen] * self.patch_count // length
        if self.task == "classify":
            if mask is not None:
                past = past[0], past[1].where(mask.repeat_interleave(channels, 1) != 0, -1), past[2]
            return self.on_events(x.flatten(1), *past)
        rows, statistics = standardise_rows(x)
        y = self.on_events(rows.mT.flatten(1), *past, times[:, seen:], variables[:, seen:])
        return statistics.restore(y.unflatten(1, (self.pred_len, channels)))

    def on_events(
        self,
        values: Tensor,
        times: Tensor,
        variables: Tensor,
        patches: Tensor,
        query_times: Tensor | None = None,
        query_variables: Tensor | None = None,
        static: Tensor | None = None,
    ) -> Tensor:
        """Logits, or the forecast [batch, query] of each query's variable at its time.

        The first four are [batch, event], in any order, with a variable of -1 for padding. Times
        lie around [0, 1]. An event that two patches share is given twice.
        """
        summary = self._summary(values, times, variables, patches)
        if self.task == "classify":
            features = summary.sum(2)
            if self.emb is not None:
                if static is None:
                    raise ValueError("this model was built with d_static, and so needs static")
                features = torch.cat([features, self.emb(static)], 1)
            return self.classifier(features)
        if query_times is None or query_variables is None:
            raise ValueError("a forecast needs query_times and query_variables")
        own = summary.gather(1, query_variables[..., None].expand(-1, -1, summary.shape[2]))
        return self.decoder(torch.cat([own, self._time_code(query_times)], 2))[..., 0]

    def _summary(self, values: Tensor, times: Tensor, variables: Tensor, patches: Tensor) -> Tensor:
        """[batch, variable, hid_dim]"""
        batch, (samples, slots) = len(values), (variables >= 0).nonzero(as_tuple=True)
        order = (samples * self.patch_count + patches[samples, slots]).argsort(stable=True)
        samples, slots = samples[order], slots[order]
        values, times, variables, patches = (
            each[samples, slots] for each in (values, times, variables, patches)
        )
        # What a variable that was never observed comes to.
        every = torch.arange(self.enc_in, device=values.device)
        unseen = self._states(values.new_zeros(self.enc_in), times.new_zeros(self.enc_in), every)
        for _ in range(self.levels):
            unseen = self.residual * unseen @ self.w_v
        summary = unseen.expand(batch, -1, -1)
        if not len(samples):
            return summary
        if variables.max() >= self.enc_in or patches.min() < 0 or patches.max() >= self.patch_count:
            raise ValueError(
                f"variables must be under {self.enc_in}, and patches under {self.patch_count}"
            )
        nodes = _Nodes(self._states(values, times, variables), times, variables, samples, patches)
        for level in range(self.levels):
            # With a number to spare between samples, so that no link leads from one to the next.
            groups, states = nodes.samples * (self.patch_count + 1) + nodes.patches, nodes.states
            graph = linked(groups, nodes.times, nodes.variables, level > 0, self.alpha, states)
            for layer in self.gcs:
                states = layer(states, graph, level)
            nodes = self._pooled(
                nodes._replace(states=states, patches=nodes.patches >> (level > 0))
            )
        return summary.index_put((nodes.samples, nodes.variables), nodes.states.to(summary.dtype))

    def _states(self, values: Tensor, times: Tensor, variables: Tensor) -> Tensor:
        encoded = torch.addcmul(self.obs_enc.bias, values[:, None], self.obs_enc.weight[:, 0])
        return (encoded + self.nodevec(variables) + self._time_code(times)).relu()

    def _time_code(self, times: Tensor) -> Tensor:
        line, waves = (
            torch.addcmul(layer.bias, times[..., None].to(layer.bias.dtype), layer.weight[:, 0])
            for layer in (self.te_scale, self.te_periodic)
        )
        return torch.cat([line, waves.sin()], -1)

    def _pooled(self, nodes: _Nodes) -> _Nodes:
        """One node for each variable of a patch, by attention from its members' mean time."""
        keys = (nodes.samples * self.patch_count + nodes.patches) * self.enc_in + nodes.variables
        keys, pool, counts = keys.unique(return_inverse=True, return_counts=True)

        def total(each: Tensor) -> Tensor:
            return each.new_zeros((len(keys), *each.shape[1:])).index_add(0, pool, each)

        times = total(nodes.times) / counts
        queries = self._time_code(times) @ (self.w_q @ self.w_k.T * len(self.w_q) ** -0.5)
        scores = (queries.index_select(0, pool) * self._time_code(nodes.times)).sum(1)
        highest = scores.new_zeros(len(keys)).scatter_reduce(
            0, pool, scores.detach(), "amax", include_self=False
        )
        weights = (scores - highest[pool]).exp()[:, None]
        states = total(weights * nodes.states) / total(weights) @ self.w_v
        groups = keys // self.enc_in
        return _Nodes(
            states, times, keys % self.enc_in, groups // self.patch_count, groups % self.patch_count
        )
