from typing import Any

import click

from tsfast.cli import options
from tsfast.cli.command import Command


@click.command()
@options.source
@click.option("--top", type=options.COUNT, default=5, show_default=True, help="Periods to list.")
@click.option(
    "--window", type=click.IntRange(4), help="Steps in each window of the plot's density."
)
@options.together(options.results, options.reading)
def periods(top: int, window: int | None, **given: Any) -> None:
    """List the dominant periods of the series in FILE."""
    command = Command(given)

    from tsfast.data.panel import as_panel
    from tsfast.data.spectrum import Spectrum

    panel = as_panel(command.read(), command.arguments.get("columns"))
    spectrum = Spectrum.of(panel)
    table = spectrum.dominant(top)

    def figure() -> Any:
        from tsfast.estimators.period_plots import plot_periods

        return plot_periods(spectrum, table["period"].tolist(), top, window)

    command.finish(table, figure)
