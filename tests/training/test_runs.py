"""Runs that are killed, diverge, or span processes."""

import subprocess
import sys

import numpy as np
import pytest
import torch

from tests.estimators.test_forecaster import forecaster, signal
from tests.folders import ROOT
from tests.support import assert_close, run_python
from tsfast.estimators.forecasting import point as module


@pytest.mark.parametrize("model", ["deepar", "moderntcn", "olinear", "timesnet"])
def test_a_killed_run_resumes_to_the_same_result(model, tmp_path):
    path = tmp_path / "run"
    killed = run_python(f"""
import os, signal
from tests.estimators.test_forecaster import forecaster, signal as data
from tsfast.training.settings import Settings
rate = Settings.rate
def rate_or_death(self, epoch, done):
    return os.kill(os.getpid(), signal.SIGKILL) if epoch == 3 else rate(self, epoch, done)
Settings.rate = rate_or_death
forecaster({model!r}, max_epochs=4, checkpoint={str(path)!r}).fit(data(200))
""")
    assert killed.returncode == -9, killed.stderr
    with pytest.raises(ValueError, match="no checkpoint of this data"):
        forecaster(model, max_epochs=4, checkpoint=path).fit(signal(201))
    # Another seed, so that only resuming can give the same weights.
    resumed = forecaster(model, max_epochs=4, checkpoint=path, random_state=5).fit(signal(200))
    whole = forecaster(model, max_epochs=4).fit(signal(200))
    np.testing.assert_equal(resumed._fitted_state()["weights"], whole._fitted_state()["weights"])
    assert resumed.history_ == whole.history_
    assert not path.exists()


def test_a_run_that_diverges_keeps_its_last_good_weights(monkeypatch):
    expected, loss, calls = forecaster(max_epochs=1).fit(signal(200)), module.absolute_error, []

    def failing_after_validation(prediction, target):
        calls.append(prediction.requires_grad)
        return loss(prediction, target) * (np.nan if calls[-1] and not all(calls) else 1)

    monkeypatch.setattr(module, "absolute_error", failing_after_validation)
    with pytest.warns(RuntimeWarning, match="training loss became nan in epoch 2"):
        found = forecaster().fit(signal(200))
    assert found.predict().equals(expected.predict())


def test_mixed_precision_learns_too():
    plain, mixed = (
        forecaster("timesnet", mixed_precision=each).fit(signal(300)) for each in (False, True)
    )
    assert plain.history_ != mixed.history_
    assert mixed.history_[-1].training_loss < mixed.history_[0].training_loss / 2


SCRIPT = """
import os, sys, torch
from tests.estimators.test_forecaster import SMALL, forecaster, signal
for name, more in {"timesnet": {"periods": "sample", "dropout": 0.0}, "moderntcn": {}}.items():
    own = forecaster(name, max_epochs=1, learning_rate=1e-3, model_args=SMALL[name] | more)
    data = signal(200)[["date", "load"]]
    data["load"] += torch.randn(200, generator=torch.Generator().manual_seed(0)).numpy() * 9
    path = f"{sys.argv[1]}/{name}-{os.environ.get('RANK', 'alone')}"
    torch.save(own.fit(data).model_.state_dict(), path)
"""


def test_two_processes_agree_with_each_other_and_with_one(tmp_path):
    (script := tmp_path / "fit.py").write_text(
        f"import sys; sys.path.insert(0, {str(ROOT)!r})" + SCRIPT
    )
    torchrun = [
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    for launcher in (torchrun, []):
        command = ["env", "GLOO_SOCKET_IFNAME=lo", sys.executable, *launcher, script, tmp_path]
        result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
        assert result.returncode == 0, result.stderr
    for name in ("moderntcn", "timesnet"):
        first, second, alone = (torch.load(tmp_path / f"{name}-{rank}") for rank in (0, 1, "alone"))
        assert all(torch.equal(first[key], second[key]) for key in first)
    for key in alone:
        assert_close(first[key], alone[key], 1e-4, key)
