from typing import Any

import click

from tsfast.cli import options
from tsfast.cli.command import Command


@click.command()
@options.together(options.source, options.input_size, options.results, options.keeping)
@click.option(
    "--from-interpolation/--alone",
    default=None,
    help="Whether the model corrects straight lines, as by default.",
)
@options.together(options.level, options.running, options.reading)
def impute(level: tuple[float, ...], **given: Any) -> None:
    """Write FILE's table with its gaps and absent rows filled."""
    command = Command(given)
    if level and not given["load"]:
        from tsfast.estimators.imputer import Imputer, check_draws

        check_draws(given["model"] or Imputer().model)
    data = command.read()
    imputer = command.estimator("Imputer", lambda: data)
    command.finish(imputer.transform(data, level), lambda: imputer.plot(data, *level[:1]))
