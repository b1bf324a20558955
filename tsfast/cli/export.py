from typing import Any

import click

from tsfast.cli import options
from tsfast.cli.command import Command


@click.command()
@click.argument("file", type=options.INPUT)
@click.option("--output", type=options.OUTPUT, help="File to write.  [default: FILE as .onnx]")
@click.option(
    "--dtype",
    type=click.Choice(["float32", "float64"]),
    help="Of the input and output.  [default: float64 if the graph scales the data]",
)
def export(dtype: str | None, **given: Any) -> None:
    """Write the saved model in FILE as a checked ONNX graph."""
    paths = Command(given | {"output": given["output"] or given["file"].with_suffix(".onnx")}).paths

    import tsfast

    model = tsfast.load(paths["file"])
    if hasattr(model, "export"):
        model.export(paths["output"], dtype=dtype)
    else:
        tsfast.export(model, paths["output"], dtype=dtype)
    click.echo(f"wrote {paths['output']}", err=True)
