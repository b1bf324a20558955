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


@pytest.mark.pitfall(18)
def test_the_main_job(tmp_path):
    source, output, plot = (
        shared("data/long_term/ETTh1.csv"),
        tmp_path / "f.csv",
        tmp_path / "f.png",
    )
    options = ["--output", output, "--plot", plot, "--max-epochs", 2, "--progress"]
    result = run("forecast", source, "--horizon", 96, *options)
    assert result.exit_code == 0, result.output
    assert "400/400" in result.stderr
    assert "parameters on 7 series" in result.stderr
    forecast, recent = pd.read_csv(output), pd.read_csv(source, index_col=0)[-96:]
    assert list(forecast["unique_id"]) == list(recent.columns.repeat(96))
    assert list(forecast["ds"][[0, 95]]) == ["2018-06-26 20:00:00", "2018-06-30 19:00:00"]
    levels = forecast.groupby("unique_id", sort=False)["moderntcn"].mean()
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


def table_of(result):
    assert result.exit_code == 0, result.output
    return pd.read_csv(io.StringIO(result.stdout))


def test_a_saved_forecaster_serves_new_rows_with_intervals(sales):
    options = "--columns", "größe $^$", "--max-epochs", 1, "--level", 80
    trained = table_of(run("forecast", sales, "--horizon", 2, "--save", "m", *options))
    assert list(trained.columns[2:]) == ["moderntcn", "moderntcn-lo-80", "moderntcn-hi-80"]
    assert table_of(run("forecast", sales, "--load", "m", "--level", 80)).equals(trained)
    for arguments, message in [
        (["impute", sales, "--load", "m"], "holds a Forecaster"),
        (["forecast", sales, "--load", sales], "not a saved model"),
        (["forecast", sales, "--load", "m", "--output", "m"], "would overwrite --load"),
        (["forecast", sales, "--load", "m", "--output", "/dev/full"], "No space left"),
    ]:
        result = run(*arguments)
        assert (result.exit_code, message in result.stderr.splitlines()[-1]) == (1, True)


def test_backtest(sales):
    result = run(
        "backtest",
        sales,
        "--horizon",
        2,
        "--windows",
        3,
        "--level",
        80,
        "--max-epochs",
        1,
        "--plot",
        "b.png",
    )
    assert len(table_of(result)) == 2 * 2 * 3
    assert "for seasonal naive;" in result.stderr


def test_impute_fills_absent_rows_of_a_messy_file(tmp_path):
    days = pd.date_range("2024-01-01", periods=60).delete(20)
    (tmp_path / "d.csv").write_text(
        "Tag;Wert\n" + "".join(f"{day:%d.%m.%Y};{day.day},1\n" for day in days)
    )
    table = table_of(
        run("impute", tmp_path / "d.csv", "--max-epochs", 1, "--plot", tmp_path / "i.png")
    )
    assert table["Wert"].drop(20).tolist() == [float(f"{day.day}.1") for day in days]
    assert 18 < table["Wert"][20] < 24


@pytest.mark.parametrize("model", [[], ["--model", "moderntcn", "--max-epochs", 5]])
def test_classify_on_some_channels(model, tmp_path):
    train, test = (
        shared(f"data/classification/uea/JapaneseVowels/JapaneseVowels_{p}.ts")
        for p in ("TRAIN", "TEST")
    )
    result = run(
        "classify",
        test,
        "--train",
        train,
        "--columns",
        "0,1,2,3",
        "--plot",
        tmp_path / "c.png",
        *model,
    )
    assert table_of(result).shape == (370, 2 + 9)
    assert float(result.stderr.split("accuracy ")[-1].split()[0]) > 0.7


def test_classify_rows_of_a_table_without_labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = pd.DataFrame(
        [[i * (-1) ** row for i in range(6)] for row in range(20)], columns=list("abcdef")
    )
    rows.assign(kind=["up", "down"] * 10).to_csv("train.csv", index=False)
    rows[:2].to_csv("new.csv", index=False)
    table = table_of(run("classify", "new.csv", "--train", "train.csv", "--label-column", "kind"))
    assert table["class"].tolist() == ["up", "down"]


def test_detect(tmp_path):
    source = shared("data/anomaly/skab/valve1/0.csv")
    options = "--columns", "Current,Pressure", "--train-rows", 400, "--max-epochs", 1
    table = table_of(run("detect", source, *options, "--plot", tmp_path / "d.png"))
    assert list(table.columns) == ["datetime", "score", "threshold", "anomaly"]
    assert table["score"].count() == len(pd.read_csv(source, sep=";"))


def test_periods(tmp_path):
    table = table_of(
        run(
            "periods",
            shared("data/anomaly/nab/realKnownCause/nyc_taxi.csv"),
            "--plot",
            tmp_path / "p.png",
        )
    )
    assert table["period"][0] == 48
    assert {24, 336} <= set(table["period"])


@pytest.mark.pitfall(20)
def test_evaluate_gives_plain_f1_first():
    options = "--train-rows", 400, "--model", "moderntcn", "--set", "dims=[4]"
    table = table_of(run("evaluate", "anomaly", shared("data/anomaly/skab/valve1/0.csv"), *options))
    assert (table.columns[1], table.columns[-1]) == ("F1", "point-adjusted F1")
