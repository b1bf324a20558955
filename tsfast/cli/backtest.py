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
@options.together(options.results, options.running, options.reading)
def backtest(
    level: tuple[float, ...], windows: int, step_size: int | None, refit: bool, **given: Any
) -> None:
    """Forecast the last rows of FILE from the ones before, and score that."""
    if given["horizon"] is None:
        raise click.UsageError("Missing option '--horizon'.")
    command = Command(given)
    data = command.read()

    from tsfast import Forecaster

    forecaster = Forecaster(random_state=0).set_params(**command.arguments)
    table = forecaster.cross_validation(data, windows, step_size, refit, level)

    def figure() -> Any:
        from tsfast.estimators.plots import plot_forecast

        observed = table.drop_duplicates(["unique_id", "ds"]).sort_values("ds")
        return plot_forecast(observed, table, forecaster.model, sorted(level))

    command.finish(table, figure)
