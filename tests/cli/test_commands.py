import io

import pandas as pd
import pytest
import torch
from click.testing import CliRunner

from tests.folders import shared
from tsfast import native
from tsfast.cli import main


def run(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments])


@pytest.fixture
def sales(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    days = pd.date_range("2024-01-01", periods=40)
    frame = pd.DataFrame({"day": days, "=1+1": -days.day_of_week, "Größe $^$": days.day})
    frame.to_csv("sales.csv", index=False)
    return tmp_path / "sales.csv"


def test_the_main_job(tmp_path):
    source, output, plot = (
        shared("data/long_term/ETTh1.csv"),
        tmp_path / "f.csv",
        tmp_path / "f.png",
    )
    options = ["--output", output, "--plot", plot, "--max-epochs", 1, "--progress"]
    result = run("forecast", source, "--horizon", 96, *options)
    assert result.exit_code == 0, result.output
    assert "200/200" in result.stderr
    assert "605,479 parameters" in result.stderr
    forecast, recent = pd.read_csv(output), pd.read_csv(source, index_col=0)[-96:]
    assert list(forecast["unique_id"]) == list(recent.columns.repeat(96))
    assert list(forecast["ds"][[0, 95]]) == ["2018-06-26 20:00:00", "2018-06-30 19:00:00"]
    levels = forecast.groupby("unique_id", sort=False)["timesnet"].mean()
    assert ((levels - recent.mean()).abs() < recent.std()).all()
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_names_stay_text(sales):
    result = run(
        "forecast",
        sales,
        "--horizon",
        2,
        "--max-epochs",
        1,
        "--plot",
        "f.svg",
        "--model",
        "moderntcn",
    )
    forecast = pd.read_csv(io.StringIO(result.stdout))
    assert list(forecast["unique_id"].unique()) == ["'=1+1", "Größe $^$"]
    assert forecast["moderntcn"][0] < 0
    assert result.exit_code == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--output", "sales.csv"], "would overwrite the input file"),
        (["--output", "f.png", "--plot", "f.png"], "would overwrite --output"),
        (["--output", "absent/f.csv"], "does not exist"),
        (["--plot", "f.txt"], "must end in an image format"),
        (["--model", "arima"], "unknown model 'arima'"),
        (["--horizon", "30"], "has 40 rows"),
    ],
)
def test_errors_are_one_line_and_write_nothing(sales, options, message):
    before = sales.read_bytes()
    result = run("forecast", sales, "--horizon", 2, *options)
    assert result.exit_code == 1
    (line,) = [line for line in result.stderr.splitlines() if not line.startswith("sales.csv: ")]
    assert message in line
    assert [path.read_bytes() for path in sales.parent.iterdir()] == [before]


def test_help_of_a_command():
    result = run("forecast", "--help")
    assert (result.exit_code, result.stderr) == (0, "")
    assert "--horizon" in result.stdout


def test_info():
    torch.set_num_threads(3)
    lines = [" ".join(line.split()) for line in run("info").stdout.splitlines()]
    assert lines[2].startswith("back end cpp" if native.instruction_sets() else "back end numba")
    assert all(name in lines[3] for name in native.instruction_sets())
    assert lines[4].startswith("threads 3")
