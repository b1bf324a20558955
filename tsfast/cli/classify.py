from functools import partial
from typing import Any

import click

from tsfast.cli import options
from tsfast.cli.command import Command

_FORESTS = {"forest": "TimeSeriesForest", "tsbf": "TSBF"}


@click.command()
@options.source
@click.option("--train", type=options.INPUT, help="File of labelled series to learn from.")
@options.together(options.results, options.keeping, options.running, options.reading)
def classify(**given: Any) -> None:
    """Write the class of each series in FILE, and the probabilities.

    The model is 'forest' unless --model names 'tsbf' or a neural one.
    """
    if (given["train"] is None) == (given["load"] is None):
        raise click.UsageError("Give either --train or --load.")
    command = Command(given)
    columns, model = (
        command.arguments.pop("columns", None),
        command.arguments.get("model", "forest"),
    )
    if model in _FORESTS and "load" not in command.paths:
        arguments = command.arguments
        if unused := sorted(arguments.keys() - {"model", "model_args", "random_state", "progress"}):
            raise ValueError(f"a forest has no {unused[0]}; choose a neural --model, or use --set")
        command.arguments = {"random_state": arguments.get("random_state", 0)} | arguments.get(
            "model_args", {}
        )

    from tsfast.data.labelled import as_labelled

    def series(name: str) -> Any:
        read = command.read_unlabelled if name == "file" else partial(command.read, name)
        frame = read()
        if not frame.attrs["tsfast"]["id_column"]:
            frame = read(series_in="rows")
        roles = frame.attrs["tsfast"]
        kept = [*roles["id_column"], roles["time_column"], roles["label_column"]]
        chosen = as_labelled(frame, columns).channels
        return frame[[name for name in frame if name in kept and name is not False] + chosen]

    training, data = series("train") if "train" in command.paths else None, series("file")
    classifier = command.estimator(_FORESTS.get(model, "Classifier"), lambda: training)
    _, truth, names, _ = as_labelled(data)
    table = classes_table(command, classifier, data, names, truth)
    predicted = table["class"].to_numpy()

    def figure() -> Any:
        from tsfast.estimators.plots import plot_confusion

        if hasattr(classifier, "importance_over_time"):
            return classifier.plot(data, truth)
        if truth is None and hasattr(classifier, "plot"):
            return classifier.plot()
        return plot_confusion(predicted if truth is None else truth, predicted, "Given series")

    command.finish(table, figure)


def classes_table(command: Command, classifier: Any, data: Any, names: Any, truth: Any) -> Any:
    import pandas as pd

    probabilities = classifier.predict_proba(data)
    predicted = classifier.classes_[probabilities.argmax(1)]
    table = pd.DataFrame({"unique_id": names, "class": predicted})
    table[[f"p({label})" for label in classifier.classes_]] = probabilities
    if truth is not None and command.is_first:
        right = (predicted.astype(str) == truth.astype(str)).mean()
        click.echo(f"accuracy {right:.3f} on {len(truth):,} labelled series", err=True)
    return table
