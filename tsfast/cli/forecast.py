from typing import Any

import click

from tsfast.cli import options
from tsfast.cli.command import Command

forecasting = options.together(
    click.option("--horizon", type=options.COUNT, help="Steps to forecast."),
    click.option(
        "--level",
        type=click.FloatRange(1, 100, max_open=True),
        multiple=True,
        help="Percent that an interval covers; may be repeated.",
    ),
    options.names_option("--past-covariates", "Columns that are known up to now."),
    options.names_option("--future-covariates", "Columns that are known over the horizon too."),
    options.names_option("--static-covariates", "Columns that describe a whole series."),
    click.option("--jointly", is_flag=True, default=None, help="Let the columns see each other."),
    click.option("--season-length", type=options.COUNT, help="Steps in a season."),
    options.input_size,
)


@click.command()
@options.source
@forecasting
@click.option("--future", type=options.INPUT, help="Table of the future covariates' values.")
@options.together(options.results, options.keeping, options.running, options.reading)
def forecast(level: tuple[float, ...], **given: Any) -> None:
    """Write the future of the series in FILE, in its units."""
    if given["horizon"] is None and given["load"] is None:
        raise click.UsageError("Missing option '--horizon'.")
    if given["future_covariates"] and given["future"] is None:
        raise click.UsageError("--future-covariates needs their values, in a --future file.")
    command = Command(given)
    data, future = command.read(), command.read("future")
    forecaster = command.estimator("Forecaster", lambda: data)
    history = data if "load" in command.paths else None
    table = forecaster.predict(history, future, level)
    command.finish(table, lambda: forecaster.plot(history, future, level or (80, 95)))
