"""`accelerate` inside the real libraries' own training runs."""

import numpy as np
import pandas as pd
import pytest
import torch

import tsfast
from tsfast.integrations.moderntcn import FastTCNBlock
from tsfast.integrations.timesnet import FastTimesBlock

pytestmark = [pytest.mark.peers, pytest.mark.filterwarnings("error:tsfast.accelerate")]


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))


def swapped_blocks(model):
    return [m for m in model.modules() if isinstance(m, FastTimesBlock | FastTCNBlock)]


def test_neuralforecast_trains_predicts_and_saves(tmp_path):
    from neuralforecast import NeuralForecast
    from neuralforecast.models import TimesNet

    steps, noise = np.arange(300), np.random.default_rng(0).normal(0, 0.1, 300)
    frame = pd.DataFrame({"unique_id": "a", "ds": steps, "y": np.sin(steps / 2) + noise})

    def fitted(prepare):
        quiet = {"enable_progress_bar": False, "logger": False, "accelerator": "cpu"}
        sizes = {"hidden_size": 8, "conv_hidden_size": 12, "windows_batch_size": 16}
        model = TimesNet(
            h=12,
            input_size=36,
            max_steps=20,
            num_lr_decays=1,  # Its default gives a float that torch 2.16 refuses.
            learning_rate=1e-3,
            **sizes,
            **quiet,
        )
        forecaster = prepare(NeuralForecast([model], freq=1))
        forecaster.fit(frame)
        return forecaster

    plain, fast = fitted(lambda f: f), fitted(tsfast.accelerate)
    assert len(swapped_blocks(fast.models[0])) == 2
    losses = [[loss for _, loss in f.models[0].train_trajectories] for f in (fast, plain)]
    np.testing.assert_allclose(*losses, rtol=1e-3)
    forecast = fast.predict()["TimesNet"]
    np.testing.assert_allclose(forecast, plain.predict()["TimesNet"], atol=1e-3)
    fast.save(str(tmp_path / "saved"))
    loaded = NeuralForecast.load(str(tmp_path / "saved"))
    np.testing.assert_allclose(loaded.predict()["TimesNet"], forecast, atol=1e-5)


@pytest.mark.parametrize("name", ["TimesNet", "ModernTCN"])
def test_pypots_trains_and_imputes(name):
    from pypots.imputation import ModernTCN, TimesNet

    def imputer_of(**run):
        if name == "TimesNet":
            return TimesNet(48, 3, 2, 3, 8, 12, 4, **run)
        sizes = {"num_blocks": [2], "large_size": [13], "small_size": [5], "dims": [8]}
        return ModernTCN(48, 3, 4, 4, 2, 2, **sizes, backbone_dropout=0, head_dropout=0, **run)

    rng = np.random.default_rng(0)
    x = np.sin(np.arange(48)[:, None] / 2 + rng.uniform(0, 6, (64, 1, 3))).astype(np.float32)
    x[rng.random(x.shape) < 0.2] = np.nan

    def imputed(prepare):
        torch.manual_seed(0)
        np.random.seed(0)  # noqa: NPY002 - PyPOTS draws its training masks from it.
        imputer = prepare(imputer_of(epochs=3, batch_size=16, verbose=False))
        imputer.fit({"X": x})
        return imputer.impute({"X": x}), len(swapped_blocks(imputer.model))

    (plain, none), (fast, two) = imputed(lambda m: m), imputed(tsfast.accelerate)
    assert (none, two) == (0, 2)
    np.testing.assert_allclose(fast, plain, atol=1e-3)
