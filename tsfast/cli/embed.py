from pathlib import Path
from typing import Any

import click

from tsfast.cli import options
from tsfast.cli.command import Command


@click.command()
@options.source
@click.option("--pretrained", required=True, help="A MOMENT: a file, a folder or a hub name.")
@options.together(options.output, options.device, options.reading)
def embed(pretrained: str, **given: Any) -> None:
    """Write a vector for each series in FILE."""
    command = Command(given | {"pretrained": Path(pretrained)})

    import tsfast

    command.finish(tsfast.embed(command.read(), pretrained, **command.arguments))
