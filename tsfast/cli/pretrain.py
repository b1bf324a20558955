from pathlib import Path
from typing import Any

import click

from tsfast.cli import options
from tsfast.cli.command import Command


@click.command()
@click.argument("files", type=options.INPUT, nargs=-1, required=True)
@click.option("--save", type=options.OUTPUT, required=True, help="File to save the model in.")
@click.option("--mask-ratio", type=float, help="Share of the patches hidden.  [default: 0.3]")
@options.together(options.input_size, options.training, options.reading)
def pretrain(files: tuple[Path, ...], **given: Any) -> None:
    """Teach a MOMENT the series in FILES, for '--model moment --set pretrained=FILE'."""
    command = Command(given | {f"file {i}": path for i, path in enumerate(files, 1)})

    import tsfast

    frames = [command.read(name) for name in command.paths if name != "save"]
    command.arguments.setdefault("random_state", 0)
    model = tsfast.pretrain(frames, **command.arguments)
    if command.is_first:
        tsfast.save(model, command.paths["save"])
        click.echo(f"wrote {command.paths['save']}", err=True)
