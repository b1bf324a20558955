"""DeepAR (Salinas, Flunkert and Gasthaus, arXiv 1704.04110)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from tsfast.models.base import Model
from tsfast.models.inputs import Task, check_task, horizon_of
from tsfast.native.likelihoods import OUTPUTS, number_of
from tsfast.nn.lstm import LSTM
from tsfast.ops import likelihoods
from tsfast.ops.checks import check_positive
from tsfast.ops.function import at_least_float32
from tsfast.ops.sampling import Autoregression, sample_paths

_UNKNOWN_SHARE = 0.05  # Of categories in training, which teaches what to do with an unseen one.
# In the loss. The scale gives the context's values away in part, but its gaps must be drawn too.
_CONTEXT_WEIGHT = 0.1


class DeepAR(Model):
    """One series a sample, framed by `tsfast.data.framing`, as `Forecaster("deepar")` does.

    `x` is [batch, seq_len + pred_len], scaled, with NaN for what is missing. The network runs over
    all but its first `max(lags)` steps, and `features` [batch, those steps, num_features] covers
    them. `categories` [batch, len(cardinalities)] has -1 for an unseen one, `scale` [batch] is what
    `x` was divided by, and `seeds` [batch] decide each series' draws.
    """

    lag_places: Tensor
    step_weights: Tensor

    def __init__(
        self,
        task: Task = "forecast",
        *,
        seq_len: int = 48,
        pred_len: int | None = None,
        enc_in: int = 1,
        hidden_size: int = 40,
        num_layers: int = 2,
        dropout: float = 0.1,
        likelihood: str = "student-t",
        lags: Sequence[int] = (1,),
        num_features: int = 0,
        cardinalities: Sequence[int] = (),
        embedding_size: int = 10,
    ) -> None:
        super().__init__()
        check_task(task, "forecast")
        check_positive(
            seq_len=seq_len,
            hidden_size=hidden_size,
            num_layers=num_layers,
            embedding_size=embedding_size,
        )
        number_of(likelihood)
        if enc_in != 1:
            raise ValueError(
                f"DeepAR takes one series at a time, so enc_in must be 1, not {enc_in}"
            )
        if not lags or not all(isinstance(lag, int) and 1 <= lag <= seq_len for lag in lags):
            raise ValueError(f"lags must be integers from 1 to seq_len={seq_len}, not {lags!r}")
        self.task, self.seq_len, self.pred_len, self.enc_in = (
            task,
            seq_len,
            horizon_of(task, pred_len),
            1,
        )
        self.likelihood, self.lags = likelihood, list(lags)
        self.register_buffer("lag_places", max(lags) - torch.tensor(lags), persistent=False)
        steps = torch.arange(max(lags) - seq_len, self.pred_len)
        self.register_buffer(
            "step_weights", torch.where(steps < 0, _CONTEXT_WEIGHT, 1.0), persistent=False
        )
        self.embeddings = nn.ModuleList(nn.Embedding(1 + n, embedding_size) for n in cardinalities)
        for embedding in self.embeddings.parameters():
            nn.init.normal_(embedding, std=0.1)
        inputs = len(lags) + num_features + embedding_size * len(cardinalities)
        self.lstm = LSTM(inputs, hidden_size, num_layers, dropout)
        self.head = nn.Linear(hidden_size, OUTPUTS[likelihood])

    def forward(
        self, x: Tensor, features: Tensor, categories: Tensor, scale: Tensor, seeds: Tensor
    ) -> Tensor:
        """Each step's parameters, given the true earlier values or else the model's own draws."""
        features, reach = self._with_embeddings(x, features, categories), max(self.lags)
        steps = features.shape[1]
        if x.isnan().any():
            drawn = sample_paths(self._autoregression(), x, features, scale, seeds, steps, 1)
            x = torch.cat([x[:, :reach], drawn[:, :, 0].to(x.dtype)], 1)
        lagged = x.unfold(1, reach + 1, 1).index_select(2, self.lag_places)
        raw = self.head(self.lstm(torch.cat([lagged, features], 2)))
        return likelihoods.parameters_of(self.likelihood, at_least_float32(raw), scale[:, None])

    def sample(
        self,
        x: Tensor,
        features: Tensor,
        categories: Tensor,
        scale: Tensor,
        seeds: Tensor,
        paths: int = 200,
    ) -> Tensor:
        """[batch, pred_len, paths], scaled as `x` is, whose last `pred_len` steps are NaN."""
        features = self._with_embeddings(x, features, categories)
        return sample_paths(self._autoregression(), x, features, scale, seeds, self.pred_len, paths)

    def loss(self, prediction: Tensor, target: Tensor) -> Tensor:
        """The negative log likelihood. `target` holds scaled values or whole counts, or NaN."""
        losses = likelihoods.negative_log_density(self.likelihood, prediction, target)
        return (losses * self.step_weights).mean()

    def _autoregression(self) -> Autoregression:
        head: list[Tensor] = [self.head.weight, self.head.bias]
        return Autoregression(self.lstm.weights(), head, self.lags, self.likelihood)

    def _with_embeddings(self, x: Tensor, features: Tensor, categories: Tensor) -> Tensor:
        length = self.seq_len + self.pred_len
        shapes = [list(x.shape), list(features.shape), list(categories.shape)]
        expected = [
            [len(x), length],
            [len(x), length - max(self.lags), self.arguments["num_features"]],
            [len(x), len(self.embeddings)],
        ]
        if shapes != expected:
            raise ValueError(
                f"x, features and categories must have shapes {expected}, not {shapes}"
            )
        if not self.embeddings:
            return features
        rows = categories + 1
        if self.training:
            rows = rows * (torch.rand(rows.shape, device=rows.device) >= _UNKNOWN_SHARE)
        vectors = torch.cat([table(rows[:, i]) for i, table in enumerate(self.embeddings)], 1)
        return torch.cat([features, vectors[:, None].expand(-1, features.shape[1], -1)], 2)
