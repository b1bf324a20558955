import pytest
import torch
from torch import nn

from tests.support import (
    Golden,
    assert_close,
    assert_golden_gradients,
    golden_names,
    is_interpreted,
)
from tsfast import models
from tsfast.models import TimesNet

TASKS = {
    "long_term_forecast": "forecast",
    "short_term_forecast": "forecast",
    "imputation": "impute",
    "classification": "classify",
    "anomaly_detection": "detect",
}


def from_golden(golden, **options):
    config = golden.json("config")
    model = TimesNet(TASKS[config.pop("task_name")], **config, **options)
    model.load_state_dict(golden.under("state."))
    return model.eval()


def small(task="forecast", **options):
    sizes = {"seq_len": 24, "enc_in": 3, "d_model": 6, "d_ff": 5, "top_k": 3, "num_kernels": 3}
    by_task = {"forecast": {"pred_len": 8}, "classify": {"num_class": 4}}.get(task, {})
    return TimesNet(task, **sizes | by_task | options).eval()


@pytest.mark.parametrize("name", [n for n in golden_names("timesnet") if "/block_" not in n])
def test_golden(backend, name):
    if is_interpreted(backend) and name.endswith(("trained", "96_96")):
        pytest.skip("too large for Triton's interpreter")
    golden = Golden.load(name)
    model, given = from_golden(golden, periods="batch"), golden.under("input.")
    x, marks, mask = given["x_enc"].requires_grad_(), given.get("x_mark_enc"), given.get("mask")
    if model.task == "classify":
        marks, mask = None, marks
    output = model(x, marks, mask)
    assert_close(output, golden.tensors["output"])
    if "cotangent" in given:
        assert_golden_gradients(golden, model, output, {"x_enc": x})


@pytest.mark.not_interpreted
@torch.no_grad()
@pytest.mark.pitfall(1)
def test_eval_mode_equals_the_authors_code_at_batch_size_one(each_backend_once):
    golden = Golden.load("timesnet/etth1_trained")
    output = from_golden(golden)(golden.tensors["input.x_enc"], golden.tensors["input.x_mark_enc"])
    assert_close(output, golden.tensors["output_per_sample"])


def test_checkpoints_have_the_authors_keys():
    golden = Golden.load("timesnet/long_term_forecast")
    shapes = {key: list(value.shape) for key, value in golden.under("state.").items()}
    found = {key: list(value.shape) for key, value in from_golden(golden).state_dict().items()}
    assert found == shapes | golden.json("omitted")


@pytest.mark.parametrize(
    "options",
    [{"d_model": 7}, {"seq_len": 3, "pred_len": 1, "top_k": 5}, {"seq_len": 5003, "pred_len": 1}],
    ids=["odd width", "fewer frequencies than top_k", "longer than the stored positions"],
)
def test_sizes_on_which_the_authors_code_crashes(options):
    model = small(**options)
    output = model(torch.randn(1, model.seq_len, 3))
    assert output.shape == (1, model.pred_len, 3)
    assert output.isfinite().all()


def test_learned_calendar_tables_equal_fixed_ones_with_the_same_rows():
    fixed, learned = small(embed="fixed"), small(embed="learned")
    learned.load_state_dict({k.replace(".emb.", "."): v for k, v in fixed.state_dict().items()})
    x, marks = torch.randn(2, 24, 3), torch.randint(0, 7, (2, 24, 4))
    assert torch.equal(learned(x, marks), fixed(x, marks))


def test_another_2d_module_trains():
    model = small(conv=lambda: nn.Conv2d(6, 6, 3, padding=1)).train()
    model(torch.randn(2, 24, 3)).square().sum().backward()
    assert all(block.conv.weight.grad.any() for block in model.model)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: small()(torch.zeros(2, 24, 3), torch.zeros(2, 24, 5)), r"marks .*\[2, 24, 4\]"),
        (lambda: small()(torch.zeros(2, 24, 3), mask=torch.ones(2, 24, 3)), "takes no mask"),
        (lambda: small("impute")(torch.zeros(2, 24, 3), mask=torch.ones(24)), "mask must have"),
        (lambda: small("predict"), "task must be one of"),
        (lambda: small("detect", seq_len=1), "at least 2"),
        (lambda: small("detect", pred_len=4), "pred_len is for forecasting"),
        (lambda: small("classify", num_class=None), "num_class"),
        (lambda: small(c_out=1), "c_out must equal enc_in"),
        (lambda: small(periods="each"), "periods must be one of"),
        (lambda: small(freq="x"), "freq must be one of"),
        (lambda: models.get("tcn"), "unknown model 'tcn'"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
