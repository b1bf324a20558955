"""What every command does around its own work: reading, fitting or loading, and writing."""

import logging
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from tsfast.cli.options import READING

_FIGURES = ("plot", "calibration")
_WRITTEN = ("output", *_FIGURES, "save", "checkpoint")


class Command:
    """Checks the output paths before any long work, so that none is lost to them."""

    def __init__(self, options: dict[str, Any], reader: Callable[..., Any] | None = None) -> None:
        self.reader = reader
        given = {name: value for name, value in options.items() if value not in (None, ())}
        paths = {name: value for name, value in given.items() if isinstance(value, Path)}
        start = given.get("model_args", {}).get("pretrained")
        _check_outputs(paths | ({"set pretrained": Path(start)} if isinstance(start, str) else {}))
        for name in paths.keys() & _FIGURES:
            _check_plot_format(name, paths[name])
        self.reading = {name: given.pop(name) for name in READING if name in given}
        self.paths = {name: given.pop(name) for name in paths if name != "checkpoint"}
        self.arguments = given
        """The rest, which are the estimator's."""
        self.is_first = os.environ.get("RANK", "0") == "0"
        """Under torchrun, only one process speaks and writes."""
        if not self.is_first:
            logging.getLogger("tsfast").setLevel(logging.WARNING)

    def read(self, name: str = "file", **options: Any) -> Any:
        from tsfast.data.reading import read

        reader = self.reader or read
        return reader(self.paths[name], **self.reading | options) if name in self.paths else None

    def read_unlabelled(self, **options: Any) -> Any:
        """Series to classify may well have no label column, even if those to learn from do."""
        from tsfast.data.reading.job import AbsentColumnError

        try:
            return self.read(**options)
        except AbsentColumnError as error:
            if error.option != "label_column":
                raise
            return self.read(**options, label_column=None)

    def estimator(self, kind: str, data: Callable[[], Any]) -> Any:
        """The saved one, or else a new one fitted on `data()`."""
        import tsfast

        if "load" not in self.paths:
            fitted = getattr(tsfast, kind)(**{"random_state": 0} | self.arguments).fit(data())
        elif unused := sorted(self.arguments.keys() - {"progress", "device"}):
            raise ValueError(
                f"--load uses the model as it was trained, so {unused[0]} cannot be set"
            )
        else:
            fitted = tsfast.load(self.paths["load"])
            kinds = ("Classifier", "TimeSeriesForest", "TSBF")
            if type(fitted).__name__ not in (kinds if kind in kinds else [kind]):
                raise ValueError(
                    f"{self.paths['load']} holds a {type(fitted).__name__}, not a {kind}"
                )
            if hasattr(fitted, "model_"):
                fitted.set_params(**self.arguments).model_.to(self.arguments.get("device", "cpu"))
        if "save" in self.paths and self.is_first:
            fitted.save(self.paths["save"])
        return fitted

    def write(self, **writers: Callable[[Path], Any]) -> None:
        """Each of the files that was asked for."""
        from tsfast.data.atomic import replacing

        for name in [name for name in writers if name in self.paths]:
            with replacing(self.paths[name]) as path:
                writers[name](path)

    def finish(
        self, table: Any, plot: Callable[[], Any] | None = None, **more: Callable[[], Any]
    ) -> None:
        from tsfast.data.writing import write_csv

        if not self.is_first:
            return
        if table is not None:
            self.write(output=partial(write_csv, table))
            if "output" not in self.paths:
                write_csv(table, sys.stdout)
        figures = {"plot": plot, **more}
        self.write(**{name: partial(_draw, figure) for name, figure in figures.items() if figure})
        if written := [str(self.paths[name]) for name in _WRITTEN if name in self.paths]:
            click.echo(f"wrote {' and '.join(written)}", err=True)


def _draw(figure: Callable[[], Any], path: Path) -> None:
    figure().savefig(path, dpi=120)


def _check_outputs(paths: dict[str, Path]) -> None:
    taken = {
        "the input file" if name.startswith("file") else f"--{name}": path
        for name, path in paths.items()
        if name not in _WRITTEN
    }
    for option, path in ((name, paths[name]) for name in _WRITTEN if name in paths):
        for name, other in taken.items():
            same_file = path.exists() and other.exists() and path.samefile(other)
            if same_file or path.resolve() == other.resolve():
                raise ValueError(f"--{option} {path} would overwrite {name}")
        folder = path.resolve().parent
        is_stream = path.exists() and not path.is_file()
        if not is_stream and not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise ValueError(f"--{option}: the folder {folder} does not exist or is read-only")
        taken[f"--{option}"] = path


def _check_plot_format(option: str, path: Path) -> None:
    from tsfast.data.figures import Figure

    if path.suffix[1:].lower() not in Figure().canvas.get_supported_filetypes():
        raise ValueError(
            f"--{option} {path} must end in an image format, such as .png, .svg or .pdf"
        )
