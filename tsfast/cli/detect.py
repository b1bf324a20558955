from typing import Any

import click

from tsfast.cli import options
from tsfast.cli.command import Command


@click.command()
@options.source
@click.option("--train", type=options.INPUT, help="File of normal data.  [default: FILE itself]")
@click.option("--train-rows", type=options.COUNT, help="Learn from each series' first rows only.")
@click.option(
    "--false-alarm-rate",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help="Share of normal rows to flag.  [default: 0.01]",
)
@options.together(
    options.input_size, options.results, options.keeping, options.running, options.reading
)
def detect(train_rows: int | None, **given: Any) -> None:
    """Write an anomaly score and a flag for each timestamp of FILE."""
    command = Command(given)
    data = command.read()

    def normal() -> Any:
        frame = command.read("train") if "train" in command.paths else data
        ids = frame.attrs["tsfast"]["id_column"]
        return (
            frame if train_rows is None else (frame.groupby(ids) if ids else frame).head(train_rows)
        )

    detector = command.estimator("AnomalyDetector", normal)
    table = detector.detect(data)
    if command.is_first:
        click.echo(
            f"{table['anomaly'].sum():,} of {len(table):,} timestamps are anomalies", err=True
        )
    command.finish(table, lambda: detector.plot(data))
