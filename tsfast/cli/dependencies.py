from typing import Any

import click

from tsfast.cli import options
from tsfast.cli.command import Command


@click.command()
@options.source
@click.option("--horizon", type=options.COUNT, help="Steps to forecast.  [default: 24]")
@click.option(
    "--windows", type=options.COUNT, default=64, show_default=True, help="To average over."
)
@options.together(
    options.input_size, options.results, options.keeping, options.running, options.reading
)
def dependencies(windows: int, **given: Any) -> None:
    """Show which columns of FILE the forecast of each draws on."""
    command = Command(given)
    if "load" not in command.paths:
        command.arguments = {"model": "itransformer", "jointly": True} | command.arguments
    data = command.read()
    found = command.estimator("Forecaster", lambda: data).dependencies(data, windows)
    if command.is_first:
        scores = f"intra {found.intra:.3f}, inter {found.inter:.3f}, at most {found.max_inter:.3f}"
        click.echo(scores, err=True)
    table = found.matrix.round(4).reset_index(names="disturbed", allow_duplicates=True)
    command.finish(table, found.plot)
