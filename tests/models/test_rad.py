import io

import numpy as np
import pandas as pd
import pytest
import torch

import tsfast
from tests.cli.test_commands import run
from tests.estimators.test_other_tasks import small
from tests.support import Golden, assert_close
from tsfast.models import RAD
from tsfast.nn.diffusion import RegionSchedule


def given(name):
    golden = Golden.load(f"rad/{name}")
    inputs = golden.under("input.")
    return golden, inputs, inputs["mask"] > 0, inputs["t"].long().view(-1, 1, 1, 1)


def test_golden_noising():
    (golden, inputs, unknown, t), schedule = given("forward"), RegionSchedule()
    counts = schedule.counts(unknown, t)
    now, then = (schedule.log_levels[schedule.counts(unknown, each)] for each in (t, t - 1))
    found = schedule.noised(inputs["x0"], inputs["noise"], counts), now.exp(), (now - then).exp()
    for i, ours in enumerate([*found, counts]):
        assert_close(ours, golden.tensors[f"output.{i}"], 1e-4)


@pytest.mark.parametrize(("name", "tolerance"), [("fixed", 1e-3), ("learned_strided", 1e-4)])
def test_golden_reverse_steps(name, tolerance):
    (golden, inputs, unknown, t), schedule = given(f"reverse_{name}"), RegionSchedule()
    config, (guess, *ranges) = golden.json("config"), inputs["model_output"].split(1, 1)
    counts, earlier = (schedule.counts(unknown, each) for each in (t, t - config["step_stride"]))
    clean = schedule.clean_from(inputs["sample"], guess, counts)
    clean = clean.clamp(-1, 1) if config["clip_sample"] else clean
    noise = inputs["noise"] * (t > 0)
    found = schedule.step_back(inputs["sample"], clean, counts, earlier, noise, *ranges)
    assert_close(found, golden.tensors["output"], tolerance)


@pytest.mark.parametrize("steps", [25, 50, 1000])
def test_both_phases_end_in_noise(steps):
    schedule = RegionSchedule(steps)
    assert schedule.counts(torch.tensor([True, False]), 2 * steps - 1).tolist() == [steps] * 2
    assert schedule.shares(torch.tensor(steps))[0] < 0.01


def test_draws_keep_known_cells_and_depend_on_their_own_window_alone():
    model, x = RAD(seq_len=24, enc_in=3, num_samples=5).eval(), torch.randn(4, 24, 3)
    x[torch.rand(x.shape) < 0.3] = x[1] = torch.nan
    draws, known = model.sample(x), ~x.isnan()
    assert torch.equal(draws[:, known], x[known].expand(5, -1))
    assert (draws.std(0)[~known] > 0).all()
    assert_close(model.sample(x[2:3]), draws[:, 2:3], 1e-4)
    with tsfast.backend("reference"):
        assert_close(model.sample(x), draws, 1e-4)
    assert model(x[:0]).shape == (0, 24, 3)


@pytest.mark.parametrize("second_phase", [0.0, 1.0])
def test_cells_that_the_data_lack_teach_nothing(second_phase):
    model, x = RAD(seq_len=24, enc_in=2, second_phase=second_phase), torch.randn(4, 24, 2)
    x[:, 5:9] = torch.nan
    errors = model.denoising_error(x, x * torch.nan, torch.randn(x.shape), torch.rand(4, 2))
    assert ((errors > 0) == bool(second_phase)).all()


def walk(rows, seed):
    """A stationary series whose gaps have a known shape of uncertainty."""
    steps, values = np.random.default_rng(seed).normal(size=rows), np.zeros(rows)
    for i in range(1, rows):
        values[i] = 0.95 * values[i - 1] + steps[i]
    return pd.DataFrame({"y": 1e9 + values})


def test_intervals_cover_and_widen_into_a_gap(tmp_path):
    imputer, truth = small(tsfast.Imputer, "rad", input_size=48).fit(walk(6000, 0)), walk(3000, 1)
    into = np.arange(3000) % 30
    gappy = truth.mask(pd.DataFrame({"y": into < 9}))
    filled = imputer.transform(gappy, level=[80, 95])
    for level, slack in ((80, 0.09), (95, 0.05)):
        inside = truth["y"].between(filled[f"y-lo-{level}"], filled[f"y-hi-{level}"])
        assert inside[into >= 9].all()
        assert inside[into < 9].mean() == pytest.approx(level / 100, abs=slack)
    widths = (filled["y-hi-80"] - filled["y-lo-80"]).groupby(into).mean()
    assert widths[4] > 1.2 * widths[0] > widths[9] == 0
    assert imputer.transform(gappy[:5], level=80).notna().all(axis=None)
    imputer.save(tmp_path / "model")
    gappy[9:300].reset_index().to_csv(tmp_path / "gappy.csv", index=False)
    options = "--load", tmp_path / "model", "--level", 80, "--plot", tmp_path / "plot.png"
    written = pd.read_csv(io.StringIO(run("impute", tmp_path / "gappy.csv", *options).stdout))
    assert (written["y-lo-80"] < written["y-hi-80"]).sum() == 81
    assert "gives no intervals" in run("impute", tmp_path / "gappy.csv", "--level", 80).output
