"""The options that commands share. Those left out keep the library's defaults."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

COUNT = click.IntRange(min=1)
INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)

READING = (
    *("time_column", "id_column", "label_column", "freq", "duplicates", "dayfirst", "date_format"),
    *("timezone", "separator", "decimal", "missing", "encoding", "header", "sheet", "series_in"),
)


def together(*decorators: Decorator) -> Decorator:
    def apply(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def _names(_: Any, __: Any, values: tuple[str, ...]) -> Any:
    return [name.strip() for value in values for name in value.split(",")] or None


def _names_or_none(context: Any, option: Any, values: tuple[str, ...]) -> Any:
    return False if values == ("none",) else _names(context, option, values)


def _settings(_: Any, __: Any, pairs: tuple[str, ...]) -> dict[str, Any] | None:
    def parsed(text: str) -> Any:
        try:
            return json.loads(text)
        except ValueError:
            return text

    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("write it as NAME=VALUE")
    return {name: parsed(text) for name, _, text in (pair.partition("=") for pair in pairs)} or None


def names_option(flag: str, text: str, callback: Callable[..., Any] = _names) -> Decorator:
    return click.option(flag, multiple=True, callback=callback, metavar="A,B", help=text)


columns = names_option("--columns", "Columns or channels to use.  [default: all that hold numbers]")
source = together(click.argument("file", type=INPUT), columns)
reading = together(
    names_option("--time-column", "Column of times, its parts, or 'none'.", _names_or_none),
    names_option("--id-column", "Columns that name the series, or 'none'.", _names_or_none),
    click.option("--label-column", help="Column of labels, which is not modelled."),
    click.option(
        "--freq",
        callback=lambda _, __, text: text != "none" and text,
        help="Step, such as 15min, h, D, B or MS; or 'none', to insert no gaps.",
    ),
    click.option(
        "--duplicates",
        type=click.Choice(["mean", "sum", "first", "last"]),
        help="How to merge repeated times.",
    ),
    click.option(
        "--dayfirst/--monthfirst", default=None, help="Order in dates such as 01/02/2024."
    ),
    click.option("--date-format", help="As for strptime."),
    click.option("--timezone", help="Such as Europe/Berlin."),
    click.option("--separator", help="One character, 'tab' or 'space'."),
    click.option("--decimal", type=click.Choice([".", ","]), help="Decimal mark."),
    click.option("--missing", multiple=True, help="Another mark for a missing value."),
    click.option("--encoding", help="Such as cp1251."),
    click.option("--header", type=click.IntRange(0), help="Line of the names, or 0 for none."),
    click.option("--sheet", help="Sheet of a workbook."),
    click.option(
        "--series-in", type=click.Choice(["columns", "rows"]), help="Which way series run."
    ),
)
output = click.option(
    "--output", type=OUTPUT, help="CSV file to write.  [default: standard output]"
)
plot = click.option("--plot", type=OUTPUT, help="Image file to draw the result in.")
results = together(output, plot)
device = click.option("--device", help="Such as cuda.  [default: cpu]")


def settings(name: str, text: str) -> Decorator:
    return click.option(
        "--set", name, multiple=True, callback=_settings, metavar="NAME=VALUE", help=text
    )


training = together(
    settings("model_args", "An argument of the model, as in 'dims=[32]'."),
    click.option("--max-epochs", type=click.IntRange(0), help="Most epochs; 0 is zero-shot."),
    click.option("--batch-size", type=COUNT, help="Windows in a training step."),
    click.option("--learning-rate", type=click.FloatRange(0, min_open=True), help="For Adam."),
    click.option("--patience", type=COUNT, help="Epochs without progress before stopping."),
    click.option("--mixed-precision", is_flag=True, default=None, help="Train in bfloat16."),
    device,
    click.option("--checkpoint", type=OUTPUT, help="File from which a killed run resumes."),
    click.option("--seed", "random_state", type=click.IntRange(0, 2**32 - 1), help="Random seed."),
    click.option("--progress/--no-progress", default=None, help="[default: on a terminal]"),
)
running = together(click.option("--model", help="Name of the model."), training)
level = click.option(
    "--level",
    type=click.FloatRange(1, 100, max_open=True),
    multiple=True,
    help="Percent that an interval covers; may be repeated.",
)
input_size = click.option("--input-size", type=COUNT, help="Steps that the model sees at a time.")
keeping = together(
    click.option("--save", type=OUTPUT, help="File to save the trained model in."),
    click.option("--load", type=INPUT, help="A saved model, to use in place of training."),
)
