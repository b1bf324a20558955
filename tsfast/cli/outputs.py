"""Checks on output paths, made before any long work so that none is lost to them."""

import os
from pathlib import Path

import click

OUTPUT_PATH = click.Path(dir_okay=False, writable=True, path_type=Path)


def check_outputs(source: Path, **outputs: Path | None) -> None:
    taken = {"the input file": source}
    for option, path in outputs.items():
        if path is None:
            continue
        for name, other in taken.items():
            same_file = path.exists() and other.exists() and path.samefile(other)
            if same_file or path.resolve() == other.resolve():
                raise ValueError(f"--{option} {path} would overwrite {name}")
        folder = path.resolve().parent
        is_stream = path.exists() and not path.is_file()
        if not is_stream and not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise ValueError(f"--{option}: the folder {folder} does not exist or is read-only")
        taken[f"--{option}"] = path


def check_plot_format(path: Path) -> None:
    from tsfast.estimators.plots import Figure

    formats = Figure().canvas.get_supported_filetypes()
    if path.suffix[1:].lower() not in formats:
        raise ValueError(f"--plot {path} must end in an image format, such as .png, .svg or .pdf")
