import numpy as np
import pandas as pd
import pytest
import torch
from click.testing import CliRunner

import tsfast
from tests.support import Golden, golden_names
from tsfast.cli import main
from tsfast.evaluation import dependency_scores, synthetic_pair


def replay(monkeypatch, draws):
    """A generator that gives these arrays in turn."""

    class Replay:
        def random(self, shape):
            return np.asarray(draws.pop(0), float).reshape(shape)

        standard_normal = random

    monkeypatch.setattr(np.random, "default_rng", lambda _: Replay())


@pytest.mark.parametrize("name", golden_names("closer_look", "synthetic*"))
def test_the_generator(name, monkeypatch):
    golden = Golden.load(name)
    given, config = {k: v.numpy() for k, v in golden.under("input.").items()}, golden.json("config")
    draws = [
        1 - given["increasing"],
        *map(given.get, ("start_noise", "lag_uniform", "innovations")),
    ]
    replay(monkeypatch, [*draws, given.get("cross_uniform", np.ones(24))])
    found = synthetic_pair(config["gamma"], config["alpha"], 216)
    np.testing.assert_allclose(found, golden.tensors["output"], atol=1e-6)


def test_the_scores(monkeypatch):
    golden = Golden.load("closer_look/mi_scores")
    state, noise = golden.under("state.probe."), golden.tensors["input.noise"].numpy()
    replay(monkeypatch, [noise[kind, :, i, :, i] for i in range(3) for kind in range(3)])

    def forecast(x):
        return (
            (torch.tensor(x).flatten(1) @ state["weight"].T + state["bias"])
            .tanh()
            .view(4, 5, 3)
            .numpy()
        )

    found = dependency_scores(forecast, golden.tensors["input.x"].numpy())
    for index, value in enumerate((found.intra, found.inter, found.max_inter, found.matrix)):
        np.testing.assert_allclose(value, golden.tensors[f"output.{index}"], atol=1e-6)


@pytest.fixture(scope="module")
def leader():
    """The follower repeats the leader four steps later."""
    noise = np.random.default_rng(0).normal(size=2004)
    return pd.DataFrame({"leader": 1e6 + noise[4:], "follower": 50 * noise[:-4]})


def test_a_joint_forecaster_shows_who_leads(leader):
    options = {"input_size": 12, "max_epochs": 6, "learning_rate": 1e-2, "random_state": 0}
    found = tsfast.Forecaster("mtgnn", 4, **options).fit(leader).dependencies(leader).matrix
    assert found.loc["leader", "follower"] > 2 * found.loc["follower", "leader"]


@pytest.mark.parametrize("model", ["dlinear", "deepar"])
def test_separate_channels_do_not_depend_on_each_other(leader, model):
    found = (
        tsfast.Forecaster(model, 4, max_epochs=1, random_state=0)
        .fit(leader)
        .dependencies(leader, 8)
    )
    assert found.intra > 0 == found.max_inter


def test_the_command_writes_the_matrix_and_its_plot(tmp_path):
    synthetic_pair(0.5, 0.8, 400).to_csv(tmp_path / "pair.csv")
    arguments = [
        "dependencies",
        tmp_path / "pair.csv",
        "--max-epochs",
        1,
        "--plot",
        tmp_path / "map.png",
    ]
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.stdout.splitlines()[0] == "disturbed,x1,x2"
    assert "intra" in result.stderr
    assert (tmp_path / "map.png").stat().st_size
