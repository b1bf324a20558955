"""DLinear, PatchTST, iTransformer, TimeMixer, TimeMixer++, xPatch, CMoS and OLinear against their
authors' numbers."""

import re
from inspect import signature

import pytest
import torch

from tests.models.test_timesnet import TASKS
from tests.support import Golden, assert_close, golden_names
from tsfast import models
from tsfast.models import CMoS, PatchTST
from tsfast.nn import OrthoTrans

ARGUMENTS = {
    **{"n_steps": "seq_len", "n_pred_steps": "pred_len", "n_features": "enc_in", "c": "enc_in"},
    **{"n_layers": "e_layers", "d_ffn": "d_ff", "n_kernels": "num_kernels", "c_in": "enc_in"},
    **{f"downsampling_{s}": f"down_sampling_{s}" for s in ("layers", "window", "method")},
    "n_classes": "num_class",
}
# Each pattern in turn. None drops a key. Time-Series-Library's four need nothing.
KEYS = {
    "authors": {
        r"^model\.|^backbone\.": "",
        r"^backbone\.": "",
        "W_P": "patch_embedding.value_embedding",
        "W_pos": "patch_embedding.positions",
        r"\.layers": ".attn_layers",
        "sdp_attn": None,
        "self_attn.W_Q": "attention.query_projection",
        "self_attn.W_K": "attention.key_projection",
        "self_attn.W_V": "attention.value_projection",
        "self_attn.to_out.0": "attention.out_projection",
        **{"norm_attn": "norm1", "norm_ffn": "norm2", r"ff\.0": "conv1", r"ff\.3": "conv2"},
    },
    "timemixerpp": {
        "temporal_embedding": None,
        **{"revin_layers": "normalize_layers", "encoder_model": "blocks", "layer_norm": "norm"},
        **{"row_attn_2d_trend": "rows", "col_attn_2d_season": "columns"},
        r"(query|key|value)_conv": r"\1",
        r"multi_scale_season_conv\.cross_conv_season\.0": "down.first",
        r"multi_scale_season_conv\.cross_conv_season\.2": "down.second",
        r"multi_scale_trend_conv\.cross_trans_conv_season_restore\.1": "up.second",
        r"multi_scale_trend_conv\.cross_trans_conv_season": "up.first",
        r"first\.kernels\.(\d)\.weight": r"first.weights.\1",
        r"first\.kernels\.(\d)\.bias": r"first.biases.\1",
        **{"w_qs": "query_projection", "w_ks": "key_projection", "w_vs": "value_projection"},
        **{r"\.fc": ".out_projection", "mixing_attention": "mixing"},
        "down_pool.weight": "scales.filter",
    },
    "xpatch": {
        **{"net.fc1": "season.embed", "net.fc2": "season.skip", "net.fc3": "season.head.0"},
        **{"net.fc4": "season.head.2", "net.conv1": "season.depthwise", "net.fc8": "head"},
        **{f"net.bn{i + 1}": f"season.norms.{i}" for i in range(3)},
        **{"net.conv2": "season.pointwise", "net.fc5": "trend.0", "net.ln1": "trend.2"},
        **{"net.fc6": "trend.3", "net.ln2": "trend.5", "net.fc7": "trend.6"},
    },
    "olinear": {
        r"ortho_trans\.1": None,
        **{r"ortho_trans\.0": "embed", r"ortho_trans\.2": "expand", r"fc\.0": "hidden"},
        r"fc\.2": "head.1",
        "(weight_mat|v_proj|out_proj)": r"attention.\1",
    },
}
RECORDS_A_BUG = {"timemixer/long_term_forecast_marks_misaligned"}
HAS_ITS_OWN_TEST = {"patchtst/authors_pretrain", "olinear/basis_ili_12"}
FOLDERS = [
    "dlinear",
    "patchtst",
    "itransformer",
    "timemixer",
    "timemixerpp",
    "xpatch",
    "cmos",
    "olinear",
]
NAMES = sorted({n for f in FOLDERS for n in golden_names(f)} - RECORDS_A_BUG - HAS_ITS_OWN_TEST)


def renamed(tensors, kind):
    if kind == "cmos":
        return stacked_for_cmos(tensors)
    found = {}
    for key, tensor in tensors.items():
        for pattern, replacement in KEYS.get(kind, {}).items():
            if key and re.search(pattern, key):
                key = None if replacement is None else re.sub(pattern, replacement, key)
        if key:
            found[key] = tensor
    return found


def stacked_for_cmos(tensors):
    def stack(layer, part):
        keys = sorted(k for k in tensors if k.startswith(layer) and k.endswith(part))
        return torch.stack([tensors[k] for k in keys])

    maps = torch.cat([stack("mappings", "weight"), stack("mappings", "bias")[..., None]], 2)
    found = {f"summary.{part}": stack("ds_convs", part) for part in ("weight", "bias")}
    found |= {key: tensor for key, tensor in tensors.items() if key.startswith("gates")}
    return found | {"mappings": maps[: len(found["gates.bias"])]}


def from_golden(name, golden, **options):
    folder, config = name.split("/")[0], golden.json("config")
    kind = "authors" if "authors" in name else folder
    build = models.get(folder).build
    arguments = {ARGUMENTS.get(key, key): value for key, value in config.items()}
    arguments |= {"variant": "authors" if kind == "authors" else "tslib", "heads": "coarsest"}
    arguments |= {"periods": "batch", "correlated": name.endswith("variant_c")} | options
    known = signature(build.__init__).parameters
    task = TASKS[config.get("task_name", "long_term_forecast")]
    model = build(task, **{key: value for key, value in arguments.items() if key in known})
    state = renamed(golden.under("state."), kind)
    if kind in KEYS or kind == "cmos":
        given, own = golden.under("input."), model.state_dict()
        fitted = {"bases.inputs": "Q_mat", "bases.outputs": "Q_out_mat"}
        fitted |= {key: "channel_corr_mat" for key in own if key.endswith("correlations")}
        state |= {key: given[source] for key, source in fitted.items() if source in given}
        state = own | {key: state[key].reshape(own[key].shape) for key in own.keys() & state.keys()}
    model.load_state_dict(state)
    return model.train(golden.metadata["mode"] == "train"), kind


@pytest.mark.not_interpreted
@pytest.mark.parametrize("name", NAMES)
def test_golden(backend, name):
    golden = Golden.load(name)
    (model, kind), given = from_golden(name, golden), golden.under("input.")
    x, marks, mask = given.get("x", given.get("x_enc")), given.get("x_mark_enc"), given.get("mask")
    if model.task == "classify":
        marks, mask = None, marks
    if name == "itransformer/imputation":
        mask = None  # There the hidden cells count as zeros, which is a bug.
    output = model(x.requires_grad_(), marks, mask)
    assert_close(output, golden.tensors["output"])
    after = model.state_dict()
    for key, expected in renamed(golden.under("state_after."), kind * (kind != "cmos")).items():
        assert_close(after[key], expected, name=key)
    if "cotangent" in given:
        (output * given["cotangent"]).sum().backward()
        leaves = dict(model.named_parameters()) | {"input.x": x, "input.x_enc": x}
        expected = renamed(golden.under("grad."), kind)
        if model.task == "impute":  # Ours never reads a hidden cell.
            expected["input.x_enc"] *= mask
        assert expected.keys() >= {k for k, p in model.named_parameters() if p.grad is not None}
        for key, gradient in expected.items():
            assert_close(leaves[key].grad, gradient.reshape(leaves[key].shape), 5e-5, key)


def test_timemixer_gives_each_series_its_own_samples_marks():
    (name,) = RECORDS_A_BUG
    golden = Golden.load(name)
    (model, _), given = from_golden(name, golden), golden.under("input.")
    x, marks = given["x_enc"], given["x_mark_enc"]
    output = model(x, marks)
    assert_close(output[1:], model(x[1:], marks[1:]))
    # The series that the authors' code happens to give the right marks.
    assert_close(output[0, :, ::2], golden.tensors["output"][0, :, ::2])


def test_timemixerpp_sums_the_heads():
    golden = Golden.load(name := "timemixerpp/forecast_conv_nonorm")
    model, _ = from_golden(name, golden, heads="sum")
    expected = sum(golden.under("extra.head.").values()).view(2, 3, -1).mT
    assert_close(model(golden.tensors["input.x_enc"]), expected)


def test_masked_pretraining():
    golden = Golden.load("patchtst/authors_pretrain")
    sizes = {"d_model": 8, "d_ff": 12, "n_heads": 2, "e_layers": 2, "patch_len": 6, "stride": 6}
    pretext = PatchTST(seq_len=44, enc_in=3, variant="self-supervised", **sizes).pretext().eval()
    state, own = renamed(golden.under("state."), "authors"), pretext.state_dict()
    state = {key.replace("head.linear", "head.1"): value for key, value in state.items()}
    pretext.load_state_dict({key: state[key].reshape(own[key].shape) for key in own})
    outputs = []
    pretext.head.register_forward_hook(lambda _, __, y: outputs.append(y))
    errors = pretext(golden.tensors["input.x"], golden.tensors["input.mask"].mT.bool())
    assert_close(outputs[0].view(2, 3, 7, 6).transpose(1, 2), golden.tensors["output.0"])
    assert_close(errors.mean(), golden.tensors["output.1"])


def test_period_injection():
    golden = Golden.load("cmos/period_injection_init")
    sizes = {"seq_len": 48, "pred_len": 16, "enc_in": 3, "seg_size": 4, "num_map": 3}
    model = CMoS(**sizes, use_pi=True, period=12)
    assert_close(model.mappings[0], stacked_for_cmos(golden.under("state."))["mappings"][0])


def test_the_fitted_basis_is_the_authors():
    golden, layer = Golden.load("olinear/basis_ili_12"), OrthoTrans(12, 12)
    layer.fit(golden.tensors["input.train"])
    expected = golden.tensors["output"]
    signs = (layer.inputs * expected).sum(1, keepdim=True).sign()
    assert_close(layer.inputs * signs, expected, 2e-4)
