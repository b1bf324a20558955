from typing import Any

import click

from tsfast.cli import options
from tsfast.cli.command import Command

_SETTINGS = ("max_epochs", "batch_size", "learning_rate", "patience", "mixed_precision")


@click.command()
@click.argument("protocol", type=click.Choice(["long-term", "m4", "imputation", "uea", "anomaly"]))
@options.source
@click.option("--dataset", help="Names the recipe and the split.  [default: from FILE's name]")
@click.option("--horizon", type=options.COUNT, help="long-term: steps to forecast.  [default: 96]")
@click.option(
    "--mask-rate", type=float, help="imputation: share of cells hidden.  [default: 0.125]"
)
@click.option("--test", type=options.INPUT, help="m4, uea, anomaly: the test file.")
@click.option("--train-rows", type=options.COUNT, help="anomaly: train on these, judge the rest.")
@click.option("--labels", type=options.INPUT, help="anomaly: 0 or 1 for each judged row.")
@click.option("--anomaly-ratio", type=click.FloatRange(0, 100), help="anomaly: percent to flag.")
@options.together(options.output, options.running)
def evaluate(protocol: str, **given: Any) -> None:
    """Run a paper's PROTOCOL and recipe on FILE, beside a simple baseline."""
    command = Command(given)

    from tsfast import evaluation

    rest, paths = command.arguments, command.paths
    changes = rest.pop("model_args", {}) | {
        name: rest.pop(name) for name in _SETTINGS if name in rest
    }
    rest |= {name: paths[name] for name in ("test", "labels") if name in paths}
    model, seed = rest.pop("model", "timesnet"), rest.pop("random_state", 2021)
    table = evaluation.evaluate(protocol, model, paths["file"], changes=changes, seed=seed, **rest)
    command.finish(table.round(4).reset_index(names="model"))
