"""What each predictor of `tsfast.runtime` does around its network, for one window, in torch."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from tsfast.data.encoding import KINDS, places_of, width_of
from tsfast.data.gaps import RULES
from tsfast.data.sweeps import FARTHEST
from tsfast.exporting.probes import random_windows
from tsfast.exporting.statistics import mean_of_known, number, window_statistics
from tsfast.nn.gaps import filled_with, interpolated, nearest_known, steps_of


class Graph(nn.Module):
    """`answer` takes the graph's inputs by name, with x in float64 where it is to be scaled."""

    takes_gaps = True

    def __init__(self, predictor: Any, network: nn.Module, dtype: str) -> None:
        super().__init__()
        self.predictor, self.network, self.dtype = predictor, network, dtype
        self.names = list(self.feed(self.probes(1)))

    def forward(self, *tensors: Tensor) -> Tensor:
        return self.answer(dict(zip(self.names, tensors, strict=True))).to(tensors[0].dtype)

    def answer(self, inputs: dict[str, Tensor]) -> Tensor:
        raise NotImplementedError

    def units(self) -> tuple[Any, Any]:
        """A level and a scale at which the model can work."""
        return 0.0, 1.0

    def probes(self, count: int) -> dict[str, Any]:
        """Arguments for the predictor."""
        predictor, (level, scale) = self.predictor, self.units()
        x = random_windows(count, predictor.length, predictor.channels, self.takes_gaps)
        probes: dict[str, Any] = {"x": (level + scale * x).astype(self.dtype)}
        if predictor.series is not None:
            probes["series"] = [
                [None, *predictor.series][i % (len(predictor.series) + 1)] for i in range(count)
            ]
        return probes

    def expected(self, probes: dict[str, Any]) -> NDArray:
        return self.predictor.predict(**probes)

    def feed(self, probes: dict[str, Any]) -> dict[str, NDArray]:
        """The same as inputs of the graph, where a text is its place in a list of `about`."""
        feed = {"x": probes["x"]}
        if "series" in probes:
            feed["series"] = places_of(probes["series"], self.predictor.series)
        return feed

    def about(self) -> dict[str, Any]:
        names = "task", "columns", "series", "classes", "threshold"
        found = {name: getattr(self.predictor, name, None) for name in names}
        return {
            k: v.tolist() if isinstance(v, np.ndarray) else v
            for k, v in found.items()
            if v is not None
        }

    def of_series(self, table: NDArray, inputs: dict[str, Tensor]) -> Tensor:
        """[batch, 1, channel] from `table` [series, channel]; NaN for series -1."""
        if "series" not in inputs:
            return torch.tensor(table[:, None])
        rows = torch.tensor(np.concatenate([np.full_like(table[:1], np.nan), table]))
        return rows[inputs["series"] + 1][:, None]


class Forecaster(Graph):
    def units(self) -> tuple[Any, Any]:
        trained = self.predictor.trained_scales
        return (40.0, 3.0) if trained is None else (0.0, trained.min(0))

    def probes(self, count: int) -> dict[str, Any]:
        random, covariates = np.random.default_rng(count), {}
        for name, (kind, rule) in self.predictor.covariates.items():
            shape = self.predictor.covariate_shape(kind, count)
            if "categories" in rule:
                covariates[name] = random.choice([*rule["categories"], ""], shape)
            else:
                covariates[name] = random.normal(rule["mean"], rule["scale"], shape).astype(
                    self.dtype
                )
                covariates[name].reshape(count, -1)[::3, 0] = np.nan
        return super().probes(count) | {"covariates": covariates}

    def feed(self, probes: dict[str, Any]) -> dict[str, NDArray]:
        feed = super().feed(probes)
        for name, (kind, rule) in self.predictor.covariates.items():
            values = probes["covariates"][name]
            if "categories" in rule:
                values = places_of(values.flat, rule["categories"]).reshape(values.shape)
            feed[f"{kind}.{name}"] = values
        return feed

    def about(self) -> dict[str, Any]:
        rules = self.predictor.covariates.items()
        texts = {
            f"{kind}.{name}": r["categories"] for name, (kind, r) in rules if "categories" in r
        }
        return super().about() | texts

    def answer(self, inputs: dict[str, Tensor]) -> Tensor:
        predictor, x = self.predictor, inputs["x"].double()
        levels, scales = window_statistics(x, predictor.season)
        if predictor.trained_scales is not None:
            scales = filled_with(self.of_series(predictor.trained_scales, inputs), scales)
        context = interpolated(x)
        centres = context.mean(1, keepdim=True)
        z, covariates = ((context - centres) / scales).float(), self._covariates(inputs)
        if predictor.jointly:
            y = self.network(z, **covariates)
        else:
            apart = z.transpose(1, 2).reshape(-1, predictor.length, 1)
            shared = {k: v.repeat_interleave(predictor.channels, 0) for k, v in covariates.items()}
            y = self.network(apart, **shared).reshape(-1, predictor.channels, predictor.horizon).mT
        return torch.where(levels.isnan(), levels, centres) + scales * y.double()

    def _covariates(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        parts: dict[str, list[Tensor]] = {kind: [] for kind in KINDS}
        for name, (kind, rule) in self.predictor.covariates.items():
            values = inputs[f"{kind}.{name}"][..., None]
            if "categories" in rule:
                parts[kind].append((values == torch.arange(width_of(rule))).float())
            else:
                scaled = ((values.double() - number(rule["mean"])) / number(rule["scale"])).float()
                parts[kind].append(
                    filled_with(scaled, 0) if kind == "static" else interpolated(scaled)
                )
        return {kind: torch.cat(each, -1) for kind, each in parts.items() if each}


def _scaled(x: Tensor, centres: Tensor, scales: Tensor) -> Tensor:
    scaled = ((x - centres) / scales).float()
    return torch.where(scaled.isnan(), scaled, scaled.clamp(-FARTHEST, FARTHEST))


class Imputer(Graph):
    def answer(self, inputs: dict[str, Tensor]) -> Tensor:
        x, levels = inputs["x"].double(), torch.tensor(self.predictor.levels)
        if self.predictor.model in RULES:
            return self.network.backbone.fill(x, levels)  # type: ignore[operator, union-attr]
        centres, scales = window_statistics(x)
        z, steps = _scaled(x, centres, scales), steps_of(x)
        before, after = nearest_known(z)
        distance = torch.minimum((steps - before).abs(), (after - steps).abs()).float()
        estimates = centres + scales * self.network(z, interpolated(z), distance).double()
        never_negative = filled_with(x, 0).amin(1, keepdim=True) >= 0
        estimates = torch.where(never_negative & (estimates < 0), 0, estimates)
        return filled_with(x, filled_with(estimates, levels))


class AnomalyDetector(Graph):
    def units(self) -> tuple[Any, Any]:
        fitted = self.predictor.fitted_series
        return np.nan_to_num(fitted["limits"][0, 0], neginf=0), fitted["scales"][0]

    def answer(self, inputs: dict[str, Tensor]) -> Tensor:
        x, fitted = inputs["x"].double(), self.predictor.fitted_series
        centres, own_scales = window_statistics(x)
        scales = filled_with(self.of_series(fitted["scales"], inputs), own_scales)
        offsets = scales * self.network(interpolated(_scaled(x, centres, scales))).double()
        low, high = (self.of_series(fitted["limits"][:, side], inputs) for side in (0, 1))
        centres = torch.where(centres < low, low, torch.where(centres > high, high, centres))
        errors = (x - centres - offsets) / scales
        return mean_of_known(errors * errors / torch.tensor(self.predictor.usual_errors), 2)[
            :, :, 0
        ]


class Classifier(Graph):
    def units(self) -> tuple[Any, Any]:
        return self.predictor.scaler.mean, self.predictor.scaler.scale

    def expected(self, probes: dict[str, Any]) -> NDArray:
        return self.predictor.predict_proba(**probes)

    def answer(self, inputs: dict[str, Tensor]) -> Tensor:
        x = interpolated(inputs["x"].double(), torch.tensor(self.predictor.layout.levels))
        return self.network(_scaled(x, *map(torch.tensor, self.units()))).double().softmax(1)


class Module(Graph):
    @property
    def takes_gaps(self) -> bool:  # type: ignore[override]
        return self.predictor.task == "impute"

    def units(self) -> tuple[Any, Any]:
        scaler = self.predictor.scaler
        return super().units() if scaler is None else (scaler.mean, scaler.scale)

    def probes(self, count: int) -> dict[str, Any]:
        probes, predictor = super().probes(count), self.predictor
        if predictor.uses_times:
            probes["marks"] = predictor.marks(predictor.example(count)["times"])
        if predictor.task == "classify":
            lengths = predictor.length - np.arange(count)[:, None] % 3
            probes["mask"] = (np.arange(predictor.length) < lengths).astype(np.float32)
        return probes

    def feed(self, probes: dict[str, Any]) -> dict[str, NDArray]:
        return probes

    def answer(self, inputs: dict[str, Tensor]) -> Tensor:
        if self.predictor.scaler is None:
            return self.network(**inputs | {"x": inputs["x"].float()})
        mean, scale = map(torch.tensor, self.units())
        y = self.network(**inputs | {"x": ((inputs["x"].double() - mean) / scale).float()})
        return y if self.predictor.task == "classify" else mean + scale * y.double()


def graph_of(predictor: Any, network: nn.Module, dtype: str | None) -> Graph:
    (kind,) = (g for g in Graph.__subclasses__() if g.__name__ == type(predictor).__name__)
    unscaled = kind is Module and predictor.scaler is None
    return kind(predictor, network, dtype or ("float32" if unscaled else "float64"))
