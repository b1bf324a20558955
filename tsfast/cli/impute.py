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
@options.together(options.running, options.reading)
def impute(**given: Any) -> None:
    """Write FILE's table with its gaps and absent rows filled."""
    command = Command(given)
    data = command.read()
    imputer = command.estimator("Imputer", lambda: data)
    command.finish(imputer.transform(data), lambda: imputer.plot(data))
