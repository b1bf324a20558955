from typing import Any

import click

from tsfast.cli import options
from tsfast.cli.command import Command

forecasting = options.together(
    click.option("--horizon", type=options.COUNT, help="Steps to forecast."),
    options.level,
    options.names_option("--past-covariates", "Columns that are known up to now."),
    options.names_option("--future-covariates", "Columns that are known over the horizon too."),
    options.names_option("--static-covariates", "Columns that describe a whole series."),
    click.option(
        "--jointly/--separately", default=None, help="Whether the columns see each other."
    ),
    click.option("--loss", type=click.Choice(["mae", "mse", "ps"]), help="What training lowers."),
    click.option("--season-length", type=options.COUNT, help="Steps in a season."),
    options.input_size,
)


@click.command()
@options.source
@forecasting
@click.option("--future", type=options.INPUT, help="Table of the future covariates' values.")
@click.option(
    "--quantile",
    type=click.FloatRange(0, 1, True, True),
    multiple=True,
    help="deepar: write this quantile; may be repeated.",
)
@click.option(
    "--span",
    type=(options.COUNT, options.COUNT),
    metavar="FIRST LAST",
    help="deepar: the quantiles are of the total over these steps.",
)
@click.option("--paths", is_flag=True, help="deepar: write the sample paths.")
@options.together(options.results, options.keeping, options.running, options.reading)
def forecast(
    level: tuple[float, ...],
    quantile: tuple[float, ...],
    span: tuple[int, int] | None,
    paths: bool,
    **given: Any,
) -> None:
    """Write the future of the series in FILE, in its units."""
    if given["horizon"] is None and given["load"] is None:
        raise click.UsageError("Missing option '--horizon'.")
    if given["future_covariates"] and given["future"] is None:
        raise click.UsageError("--future-covariates needs their values, in a --future file.")
    if span and not quantile:
        raise click.UsageError("--span needs a --quantile.")
    if bool(level) + bool(quantile) + paths > 1:
        raise click.UsageError("Give only one of --level, --quantile and --paths.")
    command = Command(given)
    if (quantile or paths) and not given["load"]:
        from tsfast import Forecaster
        from tsfast.estimators.forecasting.sampled import check_draws_paths

        check_draws_paths(given["model"] or Forecaster().model)
    data, future = command.read(), command.read("future")
    forecaster = command.estimator("Forecaster", lambda: data)
    history = data if "load" in command.paths else None
    if quantile:
        table = forecaster.predict_quantiles(quantile, history, future, span)
    else:
        table = (
            forecaster.sample_paths(history, future)
            if paths
            else forecaster.predict(history, future, level)
        )
    command.finish(table, lambda: forecaster.plot(history, future, level or (80, 95)))
