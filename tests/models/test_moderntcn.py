import copy

import pytest
import torch
from torch import nn

import tsfast
from tests.support import Golden, assert_close, assert_golden_gradients, golden_names
from tsfast.models import ModernTCN

TASKS = {
    "ModernTCN-Long-term-forecasting": "forecast",
    "ModernTCN-short-term": "forecast",
    "ModernTCN-imputation": "impute",
    "ModernTCN-classification": "classify",
    "ModernTCN-detection": "detect",
}


def from_golden(golden, **options):
    config, folder = golden.json("config"), golden.metadata["folder"]
    config.pop("task_name", None)
    model = ModernTCN(TASKS[folder], mix_variables="short" not in folder, **config | options)
    model.load_state_dict(golden.under("state."))
    return model.train(golden.metadata["mode"] == "train")


def small(task="forecast", **options):
    sizes = {"seq_len": 24, "enc_in": 3, "dims": [4, 6], "large_size": [9, 5], "small_size": [3, 3]}
    by_task = {"forecast": {"pred_len": 8}, "classify": {"num_class": 4}}.get(task, {})
    model = ModernTCN(task, **sizes | by_task | options)
    for name, tensor in model.state_dict().items():
        if name.endswith(("running_mean", "running_var", "bn.weight", "bn.bias")):
            tensor.uniform_(0.5, 1.5)
    return model.eval()


@pytest.mark.sanitize
@pytest.mark.parametrize("name", golden_names("moderntcn"))
def test_golden(backend, name):
    golden = Golden.load(name)
    model, given = from_golden(golden), golden.under("input.")
    x = given["x"].requires_grad_()
    with torch.no_grad():
        assert_close(copy.deepcopy(model)(x, mask=given.get("mask")), golden.tensors["output"])
    output = model(x, mask=given.get("mask"))
    assert_close(output, golden.tensors["output"])
    if "cotangent" in given:
        assert_golden_gradients(golden, model, output, {"x": x})
    expected = golden.under("state." if not model.training else "state_after.")
    for key, buffer in model.named_buffers():
        assert_close(buffer, expected[key], name=key)


@pytest.mark.parametrize("name", ["long_term", "long_term_reparam"])
@pytest.mark.parametrize("merged", [False, True])
@pytest.mark.pitfall(14)
def test_either_form_loads_either_checkpoint(name, merged):
    golden = Golden.load(f"moderntcn/{name}")
    model = from_golden(golden, small_kernel_merged=merged)
    assert_close(model(golden.tensors["input.x"]), golden.tensors["output"])


def test_merging_gives_the_authors_merged_checkpoint():
    model = from_golden(Golden.load("moderntcn/long_term"))
    model.structural_reparam()
    expected = Golden.load("moderntcn/long_term_reparam").under("state.")
    for key, value in model.state_dict().items():
        assert_close(value, expected[key], name=key)


@pytest.mark.parametrize("options", [{"num_blocks": [2]}, {"affine": True}, {"num_blocks": [1, 1]}])
def test_weights_that_matter_are_never_dropped_in_loading(options):
    with pytest.raises(RuntimeError, match="Unexpected key"):
        small().load_state_dict(small(**options).state_dict())


@torch.no_grad()
def test_every_hook_is_called_for_one_sample():
    model, x = small(), torch.randn(1, 24, 3)
    expected = model(x)
    for name, module in model.named_modules():
        if not isinstance(module, nn.ModuleList) and not name.endswith("head.dropout"):
            calls = []
            with module.register_forward_hook(lambda *_, calls=calls: calls.append(1)):
                assert_close(model(x), expected)
            assert calls == [1], name


@torch.no_grad()
@pytest.mark.parametrize("batch", [1, 70])
@pytest.mark.not_interpreted
@pytest.mark.pitfall(14)
def test_eval_mode_never_uses_stale_weights(each_backend_once, batch):
    model, x = small(), torch.randn(batch, 24, 3)
    for name, tensor in model.state_dict().items():
        if tensor.is_floating_point():
            before = model(x)
            tensor.data.add_(0.25)
            assert not torch.equal(model(x), before), name
    with tsfast.backend("reference"):
        expected = copy.deepcopy(model).double()(x.double())
    assert_close(model(x), expected)


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
@pytest.mark.pitfall(3)
def test_one_bad_batch_leaves_the_running_statistics_alone(each_backend_once, bad):
    model, x = small(num_blocks=[1, 1]).train(), torch.randn(4, 24, 3)
    before = copy.deepcopy(model.state_dict())
    x[1, 5, 2] = bad
    assert model(x).isnan().any()
    assert all(torch.equal(value, before[key]) for key, value in model.state_dict().items())


@pytest.mark.parametrize(
    "options",
    [
        {"num_blocks": [1, 1], "use_multi_scale": True},
        {"individual": True},
        {"large_size": [8], "small_size": [2]},
        {"large_size": [3], "small_size": [6]},
        {"small_size": [None]},
        {"freq": "d", "dims": [5]},
        {"decomposition": True, "kernel_size": 4},
        {"small_kernel_merged": True},
    ],
    ids=str,
)
@pytest.mark.parametrize("training", [False, True])
@pytest.mark.pitfall(15)
def test_settings_that_crash_the_authors_code_equal_their_own_layers(options, training):
    fused, x = small(dropout=0.0, **options).train(training), torch.randn(3, 24, 3)
    layered = copy.deepcopy(fused)
    for module in layered.modules():
        module.register_forward_hook(lambda *_: None)  # Hooks make every layer be called.
    outputs = [model(x) for model in (fused, layered)]
    assert_close(*outputs)
    sum(output.square().sum() for output in outputs).backward()
    for ours, theirs in zip(fused.parameters(), layered.parameters(), strict=True):
        assert_close(ours.grad, theirs.grad, 1e-4)
    for key, value in fused.state_dict().items():
        assert_close(value, layered.state_dict()[key], name=key)


@pytest.mark.parametrize("task", ["impute", "detect"])
def test_two_stages_outside_forecasting(task):
    assert small(task, num_blocks=[1, 1])(torch.randn(2, 24, 3)).shape == (2, 24, 3)


def test_frozen_and_cumulative_norms_behave_as_torchs():
    fused = small(dropout=0.0).train()
    block = fused.model.stages[0].blocks[0]
    block.dw.lkb_origin.bn.eval()
    block.norm.momentum = None
    layered = copy.deepcopy(fused)
    layered.model.stages[0].blocks[0].norm.register_forward_hook(lambda *_: None)
    for x in torch.randn(3, 4, 24, 3):
        assert_close(fused(x), layered(x))
    for key, value in fused.state_dict().items():
        assert_close(value, layered.state_dict()[key], name=key)


def test_converted_norms_are_called():
    model, x = small(), torch.randn(2, 24, 3)
    assert_close(nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(model)).eval()(x), model(x))


def test_warns_where_the_newest_steps_fall_in_no_patch():
    with pytest.warns(UserWarning, match="the newest 3 steps fall in no patch"):
        small(seq_len=99, patch_size=4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: small(num_blocks=[1, 1, 1]), "dims must be a list with an item for each stage"),
        (lambda: small(num_blocks=2), "num_blocks must be a list"),
        (lambda: small(patch_size=2), "patch_stride=4 must not exceed patch_size=2"),
        (lambda: small(seq_len=3), "or seq_len=3"),
        (lambda: small(large_size=[0]), "large_size must be a positive integer"),
        (lambda: small(dropout=1.5), "between 0 and 1"),
        (lambda: small(seq_len=4, num_blocks=[1, 1], downsample_ratio=3), "too few"),
        (lambda: small("impute", decomposition=True), "decomposition is for forecasting"),
        (lambda: small("classify", individual=True), "individual heads"),
        (lambda: small("detect", patch_size=4, num_blocks=[1, 1]), "cannot reconstruct"),
        (lambda: small(seq_len=4).train()(torch.zeros(1, 4, 3)), "more than one value"),
        (
            lambda: small().model.stages[0](torch.zeros(1, 2, 4, 6)),
            r"takes \[batch, 3, 4, tokens\]",
        ),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
