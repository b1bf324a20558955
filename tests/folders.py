"""Where the checkout and the shared material are."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SHARED = Path(os.environ.get("TSFAST_SHARED", ROOT.parent / "shared"))


def shared(path):
    if not SHARED.is_dir():
        pytest.skip(f"no golden files or data at {SHARED}; set TSFAST_SHARED")
    return SHARED / path
