import sys
from pathlib import Path

import click

from tsfast.cli.outputs import OUTPUT_PATH, check_outputs, check_plot_format

_COUNT = click.IntRange(min=1)


@click.command(context_settings={"show_default": True})
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--horizon", type=_COUNT, required=True, help="Steps to forecast.")
@click.option("--output", type=OUTPUT_PATH, help="CSV file to write.  [default: standard output]")
@click.option("--plot", type=OUTPUT_PATH, help="Image file to draw the forecast in.")
@click.option("--model", default="timesnet", help="Name of the model.")
@click.option("--input-size", type=_COUNT, help="Past steps that the model sees.")
@click.option("--max-epochs", type=_COUNT, default=10, help="Most epochs, of 200 batches each.")
@click.option("--seed", type=click.IntRange(0, 2**63 - 1), default=0, help="Random seed.")
@click.option("--progress/--no-progress", default=None, help="[default: on a terminal]")
def forecast(
    file: Path,
    horizon: int,
    output: Path | None,
    plot: Path | None,
    model: str,
    input_size: int | None,
    max_epochs: int,
    seed: int,
    progress: bool | None,
) -> None:
    """Train on the series in FILE and write their future, in the file's units."""
    check_outputs(file, output=output, plot=plot)
    if plot:
        check_plot_format(plot)

    from tsfast.data.atomic import replacing
    from tsfast.data.table import as_table
    from tsfast.data.writing import write_csv

    table = as_table(file)

    from tsfast import Forecaster

    forecaster = Forecaster(
        model,
        horizon,
        input_size=input_size,
        max_epochs=max_epochs,
        random_state=seed,
        progress=progress,
    ).fit(table)
    if output:
        with replacing(output) as path:
            write_csv(forecaster.predict(), path)
    else:
        write_csv(forecaster.predict(), sys.stdout)
    if plot:
        with replacing(plot) as path:
            forecaster.plot().savefig(path, dpi=120)
    if written := [str(path) for path in (output, plot) if path]:
        click.echo(f"wrote {' and '.join(written)}", err=True)
