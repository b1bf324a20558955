"""Bare modules in the runtime, against the authors' outputs."""

import numpy as np
import pandas as pd
import pytest
import torch

import tsfast
from tests.integrations.hosts import HostTimesNet
from tests.models import test_moderntcn, test_timesnet
from tests.runtime.cases import in_runtime
from tests.support import Golden, assert_close, golden_names, sines
from tsfast.data.calendar import calendar_features

pytestmark = pytest.mark.sanitize

TIMES = pd.date_range("2024-12-29 20:00", periods=24, freq="15min")


def predicted(runtime, x, **more):
    arrays = {name: value.numpy() for name, value in more.items() if value is not None}
    return torch.from_numpy(runtime.predict(x.numpy(), **arrays))


@pytest.mark.parametrize("name", [n for n in golden_names("moderntcn") if "train" not in n])
def test_golden_moderntcn(cpp, tmp_path, name):
    golden = Golden.load(name)
    given, expected = golden.under("input."), golden.tensors["output"]
    for threads in (1, len(expected)):  # With a thread for each, a forecast is one call.
        runtime = in_runtime(test_moderntcn.from_golden(golden), tmp_path, threads)
        assert_close(predicted(runtime, given["x"], mask=given.get("mask")), expected)


@pytest.mark.parametrize("name", [n for n in golden_names("timesnet") if "/block_" not in n])
@torch.no_grad()
def test_golden_timesnet(cpp, tmp_path, name):
    """The authors pool periods, so most files are met through the reference layers per sample."""
    golden = Golden.load(name)
    model, given = test_timesnet.from_golden(golden), golden.under("input.")
    x, marks, mask = given["x_enc"], given.get("x_mark_enc"), given.get("mask")
    if model.task == "classify":
        marks, mask = None, marks
    with tsfast.backend("reference"):
        expected = golden.tensors.get("output_per_sample", model(x, marks, mask))
    runtime = in_runtime(model, tmp_path, calendar=marks is not None)
    assert_close(predicted(runtime, x, marks=marks, mask=mask), expected)


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("forecast", {"affine": True, "subtract_last": True}),
        ("forecast", {"pred_len": None, "revin": False, "small_size": [None]}),
        ("forecast", {"decomposition": True, "kernel_size": 60}),
        ("forecast", {"num_blocks": [2, 1], "downsample_ratio": 4}),
        ("impute", {"revin": False, "individual": True}),
        ("detect", {"affine": True, "small_kernel_merged": True}),
    ],
    ids=str,
)
@torch.no_grad()
def test_moderntcn_options_that_no_golden_file_has(cpp, tmp_path, task, options):
    model, x = test_moderntcn.small(task, **options), torch.randn(3, 24, 3)
    for name, parameter in model.named_parameters():
        parameter.add_(0.3 * ("affine" in name))
    if task == "impute":
        x[0, 3] = torch.nan
    with tsfast.backend("reference"):
        expected = model(x)
    runtime = in_runtime(model, tmp_path)
    assert_close(predicted(runtime, x), expected)
    assert_close(predicted(runtime, x[:1]), expected[:1])
    assert runtime.predict(x[:0].numpy()).shape == (0, *expected.shape[1:])


@torch.no_grad()
def test_a_long_window_and_more_periods_than_the_cache_holds(cpp, tmp_path):
    model = test_timesnet.small("detect", seq_len=1100, num_kernels=6, e_layers=1, top_k=1)
    x = 3 * sines(np.geomspace(2.5, 500, 40), 1100, 3)
    runtime, expected = in_runtime(model, tmp_path, calendar=False), model(x)
    assert_close(predicted(runtime, x), expected)
    assert_close(torch.cat([predicted(runtime, each[None]) for each in x]), expected)


@pytest.mark.parametrize("embed", ["timeF", "fixed", "learned"])
@torch.no_grad()
def test_times_become_the_marks_of_training(tmp_path, embed):
    model, x = test_timesnet.small(embed=embed, freq="t"), torch.randn(1, 24, 3)
    columns = TIMES.month, TIMES.day, TIMES.day_of_week, TIMES.hour, TIMES.minute // 15
    marks = calendar_features(TIMES.values, "t") if embed == "timeF" else np.stack(columns, 1)
    expected = model(x, torch.from_numpy(marks)[None])
    runtime = in_runtime(model, tmp_path, calendar=True)
    for times in (TIMES.values[None], TIMES, TIMES.tz_localize("Asia/Tokyo"), TIMES.astype(str)):
        assert_close(torch.from_numpy(runtime.predict(x.numpy(), times)), expected)
    stream = runtime.stream()
    *early, last = (stream.update(row, time) for row, time in zip(x[0].numpy(), TIMES, strict=True))
    assert early == [None] * 23
    assert_close(torch.from_numpy(last), expected[0])
    with pytest.raises(ValueError, match="reads the calendar"):
        runtime.predict(x.numpy())


@torch.no_grad()
def test_the_training_scale_gives_the_datas_units(tmp_path):
    model, z = test_moderntcn.small(), torch.randn(2, 24, 3)
    mean, scale = np.array([1e9, 0, -5]), np.array([1, 1e-6, 2])
    runtime = in_runtime(model, tmp_path, mean=mean, scale=scale)
    found = runtime.predict(mean + scale * z.numpy())
    assert_close(torch.from_numpy((found - mean) / scale), model(z))
    again = tsfast.load(tmp_path / "model.safetensors")
    assert torch.equal(again(z), model(z))
    np.testing.assert_array_equal(
        in_runtime(again, tmp_path).predict(mean + scale * z.numpy()), found
    )


@pytest.mark.parametrize("accelerated", [False, True])
@torch.no_grad()
def test_a_model_of_time_series_librarys_structure(tmp_path, accelerated):
    host, x = HostTimesNet().eval(), sines([3, 8, 12], 24, 2) + 0.1 * torch.randn(3, 24, 2)
    marks = torch.rand(3, 24, 4) - 0.5
    expected = torch.cat([host(x[i : i + 1], marks[i : i + 1], None, None) for i in range(3)])
    runtime = in_runtime(tsfast.accelerate(host) if accelerated else host, tmp_path)
    assert_close(predicted(runtime, x, marks=marks), expected)


def test_what_a_file_could_not_reproduce_is_refused(tmp_path):
    hooked, edited = test_moderntcn.small(), HostTimesNet()
    hooked.register_forward_hook(lambda _, __, y: 2 * y)
    edited.model[0].conv[1] = torch.nn.ReLU()
    for model, options, message in [
        (hooked, {}, "has been changed"),
        (edited, {}, "has been changed"),
        (torch.nn.Linear(2, 2), {}, "neither a model of tsfast.models"),
        (test_timesnet.small(), {}, "pass calendar=True"),
        (test_moderntcn.small(), {"mean": [0, 0, 0]}, "scale must be a finite number"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            tsfast.save(model, tmp_path / "model", **options)
    assert not list(tmp_path.iterdir())
