"""From series to their dated future."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted
from torch import nn

from tsfast import models
from tsfast.data.covariates import Encoder
from tsfast.data.encoding import KINDS
from tsfast.data.frames import in_library, library_of
from tsfast.data.framing import Framing, checked_shares, checked_span
from tsfast.data.intervals import Calibration, Levels, checked_levels
from tsfast.data.limits import check_memory
from tsfast.data.log import counted, listed, logger
from tsfast.data.model_file import FilePath
from tsfast.data.panel import Panel, as_panel
from tsfast.data.seasons import season_of
from tsfast.data.statistics import levels_and_scales
from tsfast.data.steps import Step
from tsfast.data.windows import Rows
from tsfast.estimators.forecasting import point, sampled
from tsfast.estimators.forecasting.backtest import backtest
from tsfast.estimators.forecasting.examples import History
from tsfast.estimators.forecasting.recent import Recent
from tsfast.estimators.neural import NeuralEstimator
from tsfast.nn.covariates import WithCovariates
from tsfast.ops.checks import check_positive
from tsfast.training import Settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from tsfast.evaluation.dependencies import Dependencies

Names = Sequence[Hashable] | None

_VALIDATION_SHARE = 0.1


class Forecaster(NeuralEstimator):
    """Forecasts every series of a table or panel `horizon` steps ahead, with one shared model.

    Each of `columns`, by default all that hold numbers, is a series of its own, unless `jointly`
    lets the model see them together, which is the default for models made for that. Covariates are
    columns too: past ones are known up to now, future ones over the horizon, and static ones
    describe a whole series. `input_size` and `season_length` follow from the data unless given.
    `loss` is "mae", "mse" or "ps", in place of the model's own or else the MAE. `model_args` go to
    the model's constructor.
    """

    _task = "forecast"
    _settings = Settings(batch_size=128, steps_per_epoch=200, decay=0.7, full_rate_epochs=3)
    input_size_: int
    calibration_: Calibration
    framing_: Framing
    _plain_attributes = ("channels_", "input_size_", "season_length_", "jointly_", "column_")

    def __init__(
        self,
        model: str = "moderntcn",
        horizon: int = 24,
        *,
        columns: Names = None,
        past_covariates: Names = None,
        future_covariates: Names = None,
        static_covariates: Names = None,
        jointly: bool | None = None,
        input_size: int | None = None,
        season_length: int | None = None,
        loss: str | None = None,
        max_epochs: int = 10,
        learning_rate: float = 2e-3,
        batch_size: int | None = None,
        patience: int = 3,
        model_args: Mapping[str, Any] | None = None,
        device: str = "cpu",
        mixed_precision: bool = False,
        checkpoint: FilePath | None = None,
        random_state: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self._store(locals())

    def fit(self, data: Any, y: None = None) -> Self:
        """`data` is a path, a wide or long frame, or an array [time] or [time, series]."""
        self._entry()
        with self._refitting():
            self._fit(self._panel(data))
            self.library_ = library_of(data)
        return self

    def predict(self, history: Any = None, future: Any = None, level: Levels = None) -> Any:
        """The steps after the training data, or after `history`, as `unique_id, ds, <model>`.

        Each `level` adds `<model>-lo-<level>` and `<model>-hi-<level>`. `future` holds the future
        covariates, in the rows of `future_frame`.
        """
        levels = checked_levels(level)
        return self._answer(self._forecast(*self._given(history, future), levels), history)

    def predict_quantiles(
        self,
        quantiles: Any,
        history: Any = None,
        future: Any = None,
        span: tuple[int, int] | None = None,
    ) -> Any:
        """`unique_id, ds, <model>-q<quantile>`, for a model that draws paths.

        With `span`, the first and last step ahead counted from 1, they are the quantiles of each
        series' total over those steps, and `ds` is the last of them.
        """
        given = self._given(history, future)
        sampled.check_draws_paths(self.column_)
        shares, keys = checked_shares(quantiles), given[0].forecast_keys(self.horizon_)
        steps = None if span is None else checked_span(span, self.horizon_)
        if steps:
            keys = {name: key[steps.stop - 1 :: self.horizon_] for name, key in keys.items()}
        found = zip(shares, sampled.quantiles(self, *given, shares, steps), strict=True)
        columns = {f"{self.column_}-q{share:g}": values.ravel() for share, values in found}
        return self._answer(pd.DataFrame(keys | columns, copy=False), history)

    def sample_paths(self, history: Any = None, future: Any = None) -> Any:
        """`unique_id, ds, <model>-path-0, ...`: the draws that all the quantiles come from."""
        given = self._given(history, future)
        sampled.check_draws_paths(self.column_)
        keys = pd.DataFrame(given[0].forecast_keys(self.horizon_))
        return self._answer(keys.join(self._paths(*given)), history)

    def future_frame(self, history: Any = None) -> Any:
        """The rows whose future covariates `predict` needs, with those columns still to fill in."""
        frame = self._recent(history).future_keys(self.horizon_)
        frame[list(self.encoders_["future"].columns)] = np.nan
        return self._answer(frame, history)

    def cross_validation(
        self,
        data: Any,
        n_windows: int = 5,
        step_size: int | None = None,
        refit: bool = False,
        level: Levels = None,
        paths: bool = False,
    ) -> Any:
        """Forecasts of the last `n_windows` horizons, with their `cutoff` and the true `y`.

        Cutoffs are `step_size` rows apart, by default a horizon. A copy of this forecaster is
        fitted on the rows up to the first, or with `refit` up to each. `paths` adds the draws.
        """
        self._entry()
        if paths:
            sampled.check_draws_paths(self.model)
        step, levels = self.horizon if step_size is None else step_size, checked_levels(level)
        check_positive(horizon=self.horizon, n_windows=n_windows, step_size=step)
        panel, held_back = self._panel(data), self.horizon + step * (n_windows - 1)
        if panel.lengths.max() < (needed := held_back + self._fewest_rows()):
            raise ValueError(
                f"{counted(n_windows, 'window')} and a fit need {needed} rows, "
                f"but the longest series has {panel.lengths.max()}"
            )
        cutoffs = [panel.ends - held_back + step * window for window in range(n_windows)]
        return in_library(backtest(self, panel, cutoffs, refit, levels, paths), library_of(data))

    def plot(self, history: Any = None, future: Any = None, level: Levels = (80, 95)) -> "Figure":
        """The recent past, the forecast and its intervals. Needs matplotlib."""
        from tsfast.estimators.plots import MOST_PANELS, plot_forecast

        levels, (recent, ahead) = checked_levels(level), self._given(history, future)
        frame = self._forecast(recent, ahead, levels)
        return plot_forecast(recent.observed(MOST_PANELS), frame, self.column_, levels)

    def dependencies(self, data: Any, windows: int = 64) -> "Dependencies":
        """How far each column's forecast moves when each column's past is disturbed, in `data`."""
        from tsfast.estimators.forecasting import sensitivity  # Its imports take half a second.

        check_is_fitted(self)
        check_positive(windows=windows)
        return sensitivity.measure(self, as_panel(data, self.channels_), windows)

    def _covariates(self) -> dict[str, list[Hashable]]:
        given = {kind: getattr(self, f"{kind}_covariates") for kind in KINDS}
        return {
            k: [names] if isinstance(names, str) else list(names or ())
            for k, names in given.items()
        }

    def _panel(self, data: Any) -> Panel:
        return as_panel(
            data, self.columns, [name for names in self._covariates().values() for name in names]
        )

    def _fewest_rows(self) -> int:
        return (self.input_size or point.SHORTEST_CONTEXT) + 2 * self.horizon

    def _fit(self, panel: Panel) -> None:
        check_positive(
            horizon=self.horizon,
            season_length=1 if self.season_length is None else self.season_length,
        )
        if panel.lengths.max() < self._fewest_rows():
            raise ValueError(
                f"the longest series has {counted(panel.lengths.max(), 'row')}, but a horizon of "
                f"{self.horizon} needs at least {self._fewest_rows()}: some context, and one "
                "horizon each for training and validation"
            )
        self.horizon_, self.channels_, self.step_ = self.horizon, panel.channels, panel.step
        entry = self._entry()
        if self.loss is not None and entry.draws_paths:
            raise ValueError(f"{self.model} trains on its likelihood, so loss must be None")
        self.jointly_ = entry.across_channels if self.jointly is None else bool(self.jointly)
        self.column_, self.library_ = self.model, None
        self.season_length_ = self.season_length or season_of(panel)
        held_out = np.maximum(self.horizon, (panel.lengths * _VALIDATION_SHARE).astype(np.int64))
        splits = panel.ends - np.where(
            panel.lengths >= point.SHORTEST_CONTEXT + held_out, held_out, 0
        )
        scales = self._method().fit(self, panel, splits)
        self.recent_ = self._recent_of(panel, np.arange(len(splits)), panel.ends, scales)

    def _method(self) -> Any:
        return sampled if models.get(self.column_).draws_paths else point

    def _history(self, panel: Panel, splits: Rows, coded: bool = False) -> History:
        """With `coded`, static categories are numbers and not one-hot."""
        frame, names = panel.source.frame, self._covariates()
        rows = {"past": frame, "future": frame, "static": frame.iloc[panel.starts]}
        self.encoders_ = {
            kind: Encoder.fit(rows[kind], names[kind], coded and kind == "static") for kind in KINDS
        }
        taken = {name for encoder in self.encoders_.values() for name in encoder.columns}
        if twice := taken.intersection(panel.channels):
            raise ValueError(f"{listed(twice)} cannot be both a covariate and a column to forecast")
        for name in self.encoders_["static"].columns:
            if (frame[name].groupby(np.repeat(panel.starts, panel.lengths)).nunique() > 1).any():
                raise ValueError(f"static covariate {name!r} changes within a series")
        width = self.encoders_["past"].width + self.encoders_["future"].width
        check_memory(8 * width * len(frame), "the covariates", "use fewer, or fewer categories")
        levels, scales = levels_and_scales(panel.values, panel.starts, splits, self.season_length_)
        covariates = [self.encoders_[kind].transform(rows[kind]) for kind in KINDS]
        return History(
            panel.values, covariates[0], covariates[1], covariates[2], panel.starts, levels, scales
        )

    def _targets(self) -> int:
        return len(self.channels_) if self.jointly_ else 1

    def _wrap(self, backbone: nn.Module) -> nn.Module:
        past, future, static = (self.encoders_[kind].width for kind in KINDS)
        if not (past or future or static) or self._method() is sampled:
            return backbone
        return WithCovariates(backbone, self._targets(), self.horizon_, future, static)

    def _report(self, ours: NDArray[np.float64], naive: NDArray[np.float64]) -> None:
        """From scaled errors on the held-out rows."""
        if np.isnan(ours).all():
            raise ValueError("the last rows, which are held out for validation, hold no value")
        # Capped, since a series that had been constant has almost no scale.
        model, baseline = (float(np.nanmean(errors.clip(max=100))) for errors in (ours, naive))
        self.validation_ = {"MASE": model, "seasonal naive": baseline}
        logger.info(
            f"validation MASE {model:.3f}, against {baseline:.3f} for seasonal naive "
            f"with a season of {self.season_length_}"
            + ": the model is not worth using"
            * (model >= baseline)
        )

    def _recent(self, history: Any) -> Recent:
        check_is_fitted(self)
        if history is None:
            return self.recent_
        panel = as_panel(history, self.channels_)
        if panel.source.step is not None or panel.source.time is None or panel.lengths.max() > 1:
            found, own = panel.step, self.step_
            if (found.unit, found.size) != (own.unit, own.size):
                raise ValueError(f"the history's step is {found}, but the model's is {own}")
        return self._recent_of(panel, np.arange(len(panel.starts)), panel.ends)

    def _recent_of(
        self, panel: Panel, series: Rows, ends: Rows, trained: NDArray | None = None
    ) -> Recent:
        levels, scales = levels_and_scales(
            panel.values, panel.starts[series], ends, self.season_length_
        )
        if self.encoders_["future"].width + self.encoders_["static"].width:
            # A series keeps the scale in which the covariates' effects were learnt.
            if trained is None:
                known = self.recent_.places_of(None if panel.names is None else panel.names[series])
                trained = np.where((known >= 0)[:, None], self.recent_.scales[known], scales)
            scales = trained
        return Recent.of(panel, series, ends, self, levels, scales)

    def _forecast(
        self, recent: Recent, ahead: NDArray[np.float32], levels: list[float]
    ) -> pd.DataFrame:
        bounds = [f"lo-{level:g}" for level in levels[::-1]] + [f"hi-{level:g}" for level in levels]
        names = [self.column_, *(f"{self.column_}-{bound}" for bound in bounds)]
        columns = zip(names, self._method().columns(self, recent, ahead, levels), strict=True)
        flat = {name: values.ravel() for name, values in columns}
        return pd.DataFrame(recent.forecast_keys(self.horizon_) | flat, copy=False)

    def _paths(self, recent: Recent, ahead: NDArray[np.float32]) -> pd.DataFrame:
        """A column for each, in the rows of a forecast."""
        shape = recent.levels.size, self.horizon_, self.framing_.paths
        check_memory(24 * math.prod(shape), "the paths", "ask for fewer series, or for quantiles")
        paths = np.empty(shape)
        for batch, drawn in sampled.each_batch(self, recent, ahead):
            paths[batch] = drawn
        frame = pd.DataFrame(paths.reshape(-1, shape[2]), copy=False)
        return frame.add_prefix(f"{self.column_}-path-")

    def _given(self, history: Any, future: Any) -> tuple[Recent, NDArray[np.float32]]:
        recent = self._recent(history)
        return recent, recent.ahead(future, self.encoders_["future"], self.horizon_)

    def _answer(self, frame: pd.DataFrame, history: Any) -> Any:
        return in_library(frame, self.library_ if history is None else library_of(history))

    def _fitted_state(self) -> dict[str, Any]:
        method = "framing" if self._method() is sampled else "calibration"
        return super()._fitted_state() | {
            "step": vars(self.step_),
            "library_": self.library_,
            "encoders": {kind: encoder.columns for kind, encoder in self.encoders_.items()},
            method: vars(getattr(self, f"{method}_")),
            "recent": self.recent_.state(),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self.step_, self.horizon_ = Step(**state["step"]), state["model_args_"]["pred_len"]
        self.encoders_ = {kind: Encoder(state["encoders"][kind]) for kind in KINDS}
        self.library_ = state["library_"]
        if "framing" in state:
            self.framing_ = Framing(**state["framing"])
        else:
            self.calibration_ = Calibration(**state["calibration"])
        self.recent_ = Recent.from_state(state["recent"], self.step_)
        super()._restore(state)
