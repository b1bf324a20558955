"""Writing a file so that a failure leaves the old one whole."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` only once the writing has succeeded."""
    target = Path(path)
    if target.exists() and not target.is_file():  # A device or pipe must not be replaced.
        yield target
        return
    target = target.resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {target.parent} does not exist")
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".tsfast-") as folder:
        temporary = Path(folder, target.name)
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file)
        if target.exists():
            temporary.chmod(target.stat().st_mode)
        temporary.replace(target)
