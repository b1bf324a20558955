from typing import Any

import click

from tsfast.cli import options
from tsfast.cli.command import Command
from tsfast.cli.forecast import forecasting


@click.command()
@options.source
@forecasting
@click.option(
    "--windows", type=options.COUNT, default=5, show_default=True, help="Forecasts to make."
)
@click.option("--step-size", type=options.COUNT, help="Rows between them.  [default: the horizon]")
@click.option("--refit", is_flag=True, help="Train again before each.")
@click.option(
    "--calibration", type=options.OUTPUT, help="deepar: image file for the calibration plot."
)
@options.together(options.results, options.running, options.reading)
def backtest(
    level: tuple[float, ...], windows: int, step_size: int | None, refit: bool, **given: Any
) -> None:
    """Forecast the last rows of FILE from the ones before, and score that."""
    if given["horizon"] is None:
        raise click.UsageError("Missing option '--horizon'.")
    command = Command(given)
    data = command.read()

    from tsfast import Forecaster, evaluation, models
    from tsfast.data.log import logger

    forecaster = Forecaster(random_state=0).set_params(**command.arguments)
    paths = "calibration" in command.paths or models.get(forecaster.model).draws_paths
    table = forecaster.cross_validation(data, windows, step_size, refit, level, paths)
    figures = {}
    if paths:
        drawn = evaluation.paths_and_truth(table)
        scores = evaluation.probabilistic_scores(*drawn)
        logger.info(", ".join(f"{name} {value:.4g}" for name, value in scores.items()))
        table = table.drop(columns=table.filter(like="-path-").columns)
        figures["calibration"] = lambda: evaluation.plot_calibration(*drawn)

    def figure() -> Any:
        from tsfast.estimators.plots import plot_forecast

        observed = table.drop_duplicates(["unique_id", "ds"]).sort_values("ds")
        return plot_forecast(observed, table, forecaster.model, sorted(level))

    command.finish(table, figure, **figures)
