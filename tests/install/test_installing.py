"""Each way of installing, into a clean environment outside the checkout. It tests HEAD."""

import subprocess
import sys
import tomllib
import zipfile

import pandas as pd
import pytest

from tests.folders import ROOT, shared

pytestmark = pytest.mark.install
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def run(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The sdist, and the wheel that is made from it."""
    folder = tmp_path_factory.mktemp("built")
    run("git", "clone", "-q", ROOT, "clone", cwd=folder)
    run(sys.executable, "-m", "build", "--outdir", ".", "clone", cwd=folder)
    return next(folder.glob("*.tar.gz")), next(folder.glob("*.whl"))


def installed(folder, *requirements):
    run(sys.executable, "-m", "venv", "--without-pip", "env", cwd=folder)
    run(
        sys.executable,
        "-m",
        "uv",
        "pip",
        "install",
        "--python",
        "env/bin/python",
        "--reinstall-package",
        "tsfast",
        *requirements,
        cwd=folder,
    )
    return folder / "env/bin"


def assert_forecasts(programs, backend):
    folder, data = programs.parents[1], shared("data/long_term/ETTh1.csv")
    assert f"back end         {backend} " in run(programs / "tsfast", "info", cwd=folder).stdout
    options = "--horizon", "24", "--max-epochs", "2", "--output", "forecast.csv"
    messages = run(programs / "tsfast", "forecast", data, *options, cwd=folder).stderr
    assert pd.read_csv(folder / "forecast.csv")["moderntcn"].count() == 7 * 24
    assert "not worth using" not in messages
    assert ("slower Numba kernels" in messages) == (backend == "numba")


def test_the_wheel(built, tmp_path):
    names = zipfile.ZipFile(built[1]).namelist()
    assert {name.split("/")[0] for name in names} == {
        "tsfast",
        f"tsfast-{PROJECT['version']}.dist-info",
    }
    assert {"tsfast/py.typed", "tsfast/kernels/inception_numba.py"} <= set(names)
    assert not [name for name in names if "omp" in name.rpartition("/")[2] and ".so" in name]
    assert_forecasts(installed(tmp_path, built[1]), "cpp")


def test_a_git_url(tmp_path):
    assert_forecasts(installed(tmp_path, f"tsfast @ git+{ROOT.as_uri()}"), "cpp")


def test_without_a_compiler(built, tmp_path, monkeypatch):
    monkeypatch.delenv("TSFAST_REQUIRE_EXTENSION", raising=False)
    for name in ("CC", "CXX"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    assert_forecasts(installed(tmp_path, built[0]), "numba")


def test_the_oldest_torch(built, tmp_path):
    (oldest,) = (r.replace(">=", "==") for r in PROJECT["dependencies"] if r.startswith("torch"))
    programs = installed(
        tmp_path, f"{built[1]}[plot]", oldest, "pytest", "pytest-xdist", "hypothesis", "polars"
    )
    assert_forecasts(programs, "cpp")
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    (tmp_path / "pyproject.toml").symlink_to(ROOT / "pyproject.toml")
    files = [
        f"tests/models/test_{name}.py"
        for name in ("timesnet", "moderntcn", "forecasters", "moment", "hi_patch")
    ]
    chosen = "-m", "not triton", "-k", "not numba and not hub", "-n", "auto"
    run(programs / "pytest", "-q", *chosen, "tests/ops", "tests/training", *files, cwd=tmp_path)
