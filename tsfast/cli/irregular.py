from typing import Any

import click

from tsfast.cli import options
from tsfast.cli.classify import classes_table
from tsfast.cli.command import Command

_roles = options.together(
    click.argument("file", type=options.INPUT),
    click.option("--variable-column", help="Column that says what was observed."),
    click.option("--value-column", help="Column of the observed values."),
)
_shared = options.together(options.keeping, options.running, options.reading)


def _span(_: Any, __: Any, text: str | None) -> Any:
    try:
        return text and float(text)
    except ValueError:
        return text


def _command(given: dict[str, Any]) -> Command:
    from tsfast.data.events import read_events

    roles = {name: given.pop(name) for name in ("variable_column", "value_column")}
    command = Command(given, read_events)
    command.reading |= roles
    return command


@click.group()
def irregular() -> None:
    """Series observed at any times: a row for each id, time, variable and value."""


@irregular.command()
@_roles
@click.option("--horizon", callback=_span, help="How far ahead: such as 24h, or a number.")
@click.option("--history-size", callback=_span, help="How far back.  [default: the horizon]")
@click.option(
    "--steps", type=options.COUNT, default=12, show_default=True, help="Times to forecast."
)
@click.option("--at", type=options.INPUT, help="Table of ids, times and variables to forecast.")
@options.together(options.results, _shared)
def forecast(steps: int, **given: Any) -> None:
    """Write each variable's future, after its series' last observation in FILE."""
    if given["horizon"] is None and given["load"] is None:
        raise click.UsageError("Missing option '--horizon'.")
    command = _command(given)
    data, at = command.read(), command.read("at", values=False)
    forecaster = command.estimator("IrregularForecaster", lambda: data)
    command.finish(forecaster.predict(data, at, steps), lambda: forecaster.plot(data, at, steps))


@irregular.command()
@_roles
@click.option("--train", type=options.INPUT, help="File of labelled series to learn from.")
@options.together(options.results, _shared)
def classify(**given: Any) -> None:
    """Write the class of each series in FILE, and the probabilities."""
    if (given["train"] is None) == (given["load"] is None):
        raise click.UsageError("Give either --train or --load.")
    command = _command(given)

    from tsfast.data.events import labels_in

    training, data = command.read("train"), command.read_unlabelled()
    classifier = command.estimator("IrregularClassifier", lambda: training)
    truth = labels_in(data)
    table = classes_table(command, classifier, data, data["unique_id"].unique(), truth)

    def figure() -> Any:
        from tsfast.estimators.plots import plot_confusion

        predicted = table["class"].to_numpy()
        return plot_confusion(predicted if truth is None else truth, predicted, "Given series")

    command.finish(table, figure)
