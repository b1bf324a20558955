"""What the golden files of the newer forecasters leave unchecked."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

import tsfast
from tests.folders import ROOT
from tests.models.sizes import small
from tests.support import assert_close, sines
from tsfast import models
from tsfast.data.windows import ForecastWindows
from tsfast.models.recipes import RECIPES
from tsfast.nn import NormLin, OrthoTrans
from tsfast.nn.decomposition import strongest_waves
from tsfast.training import Settings, pretrain, probe, train
from tsfast.training.building import parameter_count


@pytest.fixture
def windows():
    values = (sines([12], 400, 3)[0] + 0.05 * torch.randn(400, 3)).numpy()
    return ForecastWindows(values, None, 24, 8, range(24, 390))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("dlinear", {"moving_avg": 0}, "moving_avg"),
        ("patchtst", {"patch_len": 40}, "patch_len=40 is too long"),
        ("patchtst", {"n_heads": 9}, "n_heads=9"),
        ("patchtst", {"variant": "other"}, "variant"),
        ("patchtst", {"pretrain_epochs": 1, "mask_ratio": 1.0}, "mask_ratio"),
        ("itransformer", {"activation": "tanh"}, "activation"),
        ("itransformer", {"e_layers": 0}, "e_layers"),
        ("timemixer", {"down_sampling_layers": 0}, "down_sampling_layers"),
        ("timemixer", {"down_sampling_layers": 5}, "seq_len of at least 32"),
        ("timemixerpp", {"down_sampling_layers": 4}, "multiple of 16"),
        ("xpatch", {"pred_len": 3}, "pred_len=3"),
        ("xpatch", {"alpha": 0}, "alpha"),
        ("cmos", {"seg_size": 6}, "seg_size=6 must divide"),
        ("cmos", {"use_pi": True, "period": 2}, "period=2"),
        ("olinear", {"embed_size": 0}, "embed_size"),
        ("duet", {"k": 5}, "k=5 must not exceed"),
        ("hdmixer", {"patch_len": 30}, "patch_len=30"),
        ("card", {"merge_size": 3}, "merge_size=3"),
        ("ftmixer", {"period": [24, 12]}, "an item for each scale"),
        ("mtgnn", {"conv_channels": 6}, "conv_channels"),
        ("mtgnn", {"predefined_A": [[1.0]]}, "predefined_A must be 3 by 3"),
        ("ccm", {"host": "timesnet"}, "host must be channel-independent"),
        ("unitst", {"n_dispatchers": -1}, "n_dispatchers"),
        ("unitst", {"task": "impute"}, "task must be one of forecast"),
    ],
)
def test_impossible_settings_are_refused_by_name(name, options, message):
    with pytest.raises(ValueError, match=message):
        small(name, **options)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("dlinear", {"moving_avg": 4}),
        ("patchtst", {"variant": "authors", "decomposition": True, "individual": True}),
        ("patchtst", {"variant": "self-supervised", "revin": False, "final_norm": "layer"}),
        ("itransformer", {"use_norm": False}),
        ("timemixer", {"decomp_method": "dft_decomp", "down_sampling_method": "conv"}),
        ("timemixer", {"task": "impute", "channel_independence": False}),
        ("timemixerpp", {"channel_independence": False, "e_layers": 2}),
        ("olinear", {"Q_chan_indep": True, "correlated": True}),
        ("unitst", {"n_dispatchers": 0}),
        ("duet", {"CI": False, "noisy_gating": False}),
        ("hdmixer", {"deform_patch": False, "revin": False}),
        ("card", {"use_statistic": True}),
        ("ftmixer", {"individual": True, "m_layers": 0}),
        ("mtgnn", {"static_feat": [[1, 0], [0, 1], [1, 1]], "subgraph_size": 1}),
        ("ccm", {"host": "timemixer", "n_cluster": 2}),
    ],
)
def test_options_train_every_parameter_and_repeat(name, options):
    model, x = small(name, **options), torch.randn(4, 24, 3)
    with tsfast.backend("reference"):
        expected = copy.deepcopy(model).double()(x.double())
    assert_close(model(x), expected)
    assert_close(model(x[2:]), expected[2:])
    model.train()(x).square().sum().backward()
    assert all(parameter.grad is not None for parameter in model.parameters())


def test_the_strongest_waves_are_each_series_own():
    waves = sines([12, 6], 48, 2)
    assert_close(strongest_waves(7 + waves + 0.1 * sines([4, 24], 48, 2), 1), waves)


def test_unitst_follows_a_permutation_of_its_channels():
    model, x, order = small("unitst"), torch.randn(2, 24, 3), [2, 0, 1]
    expected = model(x)[:, :, order]
    model.patch_embedding.positions.data = model.patch_embedding.positions[order]
    assert_close(model(x[:, :, order]), expected)


def test_one_dispatcher_tells_all_tokens_the_same():
    relayed = (
        small("unitst", n_dispatchers=1).encoder.attn_layers[0].attention(torch.randn(2, 9, 8))
    )
    assert_close(relayed, relayed[:, :1].expand(-1, 9, -1))


def test_unitst_with_full_attention_on_one_channel_is_a_patchtst():
    model, x = small("unitst", enc_in=1, n_dispatchers=0, e_layers=1), torch.randn(2, 24, 1)
    other = small("patchtst", enc_in=1, variant="authors")
    state = model.state_dict()
    state["patch_embedding.positions"] = state["patch_embedding.positions"][0]
    state["head.linear.weight"] = state["head.linear.weight"].unflatten(1, (-1, 8)).mT.flatten(1)
    other.load_state_dict(state)
    assert_close(model(x), other(x))


def test_dispatchers_keep_memory_linear_in_the_channels():
    def kept(channels):
        model, sizes = small("unitst", enc_in=channels).train(), []
        hooks = torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()), id)
        with tsfast.backend("reference"), hooks:
            model(torch.randn(1, 24, channels))
        return sum(sizes)

    assert kept(200) < 10.5 * kept(20)


def test_olinear_multiplies_its_maps_out_to_the_same_result():
    model, x = small("olinear"), torch.randn(40, 24, 3)
    model.bases.fit(torch.randn(200, 3).cumsum(0))
    nn.init.normal_(model.delta1), nn.init.normal_(model.delta2)
    assert_close(model(x)[:2], model(x[:2]))


class Wrapped(nn.Module):
    def __init__(self):
        super().__init__()
        self.bases, self.mixing = OrthoTrans(24, 8), NormLin(3, 24, correlated=True)
        self.map = nn.Linear(24, 8)

    def forward(self, x):
        tokens = self.bases(x).mT
        return self.bases.restore(self.map(tokens + self.mixing(tokens)).mT)


def test_training_fits_the_bases_of_any_model_once(windows):
    model = Wrapped()
    history = train(model, windows, windows, Settings(2e-2, max_epochs=6, decay=1))
    assert history[-1].validation_loss < 0.02
    coefficients = model.bases(torch.from_numpy(windows.batch(np.arange(360))[0]["x"]))
    energy = coefficients.square().sum((0, 2))
    assert energy[:2].sum() > 0.98 * energy.sum()  # One sine has two.
    assert_close(model.mixing.correlations, torch.tensor(np.corrcoef(windows.values.T)), 0.02)
    before = model.bases.inputs.clone()
    other = ForecastWindows(np.square(windows.values), None, 24, 8, windows.origins)
    train(model, other, other, Settings(max_epochs=1))
    assert torch.equal(model.bases.inputs, before)


def test_pretraining_learns_and_probing_leaves_the_encoder_alone(windows):
    model = small(
        "patchtst", variant="self-supervised", patch_len=4, d_model=16, d_ff=32, dropout=0
    )
    settings = Settings(1e-2, max_epochs=12, patience=12, steps_per_epoch=50, schedule="one-cycle")
    history = pretrain(model, windows, windows, settings)
    assert history[-1].validation_loss < 0.5 * history[0].validation_loss
    before = copy.deepcopy(model)
    assert probe(model, windows, windows, settings)[-1].validation_loss < 0.05
    assert all(map(torch.equal, model.encoder.parameters(), before.encoder.parameters()))
    assert all(parameter.requires_grad for parameter in model.parameters())


def test_an_encoder_moves_to_other_tasks_but_not_to_other_sizes():
    source = small("patchtst", variant="self-supervised").pretext()
    model = small("patchtst", "classify", enc_in=5, variant="self-supervised")
    model.load_encoder(source.state_dict())
    assert all(map(torch.equal, model.encoder.parameters(), source.encoder.parameters()))
    with pytest.raises(RuntimeError, match=r"size mismatch for attn_layers\.0\.conv1"):
        small("patchtst", d_ff=6, variant="self-supervised").load_encoder(source.state_dict())


def test_a_forecaster_pretrains_when_asked(windows, monkeypatch):
    calls, forward = [], models.patchtst.MaskedPatches.forward
    monkeypatch.setattr(
        models.patchtst.MaskedPatches,
        "forward",
        lambda *a, **k: calls.append(1) or forward(*a, **k),
    )
    arguments = {"variant": "self-supervised", "pretrain_epochs": 1, "e_layers": 1}
    forecaster = tsfast.Forecaster("patchtst", 8, max_epochs=1, batch_size=32, model_args=arguments)
    assert np.isfinite(forecaster.fit(windows.values).predict()["patchtst"]).all()
    assert len(calls) > 100


def test_the_model_in_the_docs_is_fitted_saved_and_loaded(windows, tmp_path, monkeypatch):
    monkeypatch.setattr(models.registry, "_MODELS", dict(models.registry._MODELS))
    page = (ROOT / "docs/adding-a-model.md").read_text()
    exec(page.split("```python")[1].split("```")[0], found := {})
    forecaster = found["forecaster"].set_params(max_epochs=2).fit(windows.values)
    assert forecaster.validation_["MASE"] < forecaster.validation_["seasonal naive"]
    forecaster.save(tmp_path / "model")
    assert tsfast.load(tmp_path / "model").predict().equals(forecaster.predict())
    with pytest.raises(ValueError, match="registered already"):
        models.register("two_layers", models.get("dlinear"))


@pytest.mark.parametrize(
    "name", sorted({name for protocol, name in RECIPES if protocol == "long-term"})
)
def test_every_recipe_can_be_sized_up_without_memory(name):
    for recipe in RECIPES["long-term", name].values():
        assert Settings(**recipe.training).rate(2) > 0
        assert parameter_count(partial(models.get(name).create, recipe.model)) > 0


def test_schedules():
    sigmoid = Settings(1.0, schedule="sigmoid")
    expected = torch.sigmoid(torch.tensor([(20 - 10) / 2, (20 - 100) / 20])) @ torch.tensor(
        [1.0, -1]
    )
    assert (sigmoid.rate(1), sigmoid.rate(21)) == pytest.approx((1, expected.item()))
    stepped = Settings(1.0, full_rate_epochs=20, decay=0.75, decay_every=20)
    assert [stepped.rate(epoch) for epoch in (20, 21, 40, 41)] == [1, 0.75, 0.75, 0.75**2]
    cycle = Settings(1.0, schedule="one-cycle")
    assert [cycle.rate(1), cycle.rate(4), cycle.rate(10, 1)] == pytest.approx([1 / 25, 1, 0])


def test_the_plot_of_cmos_shows_each_map():
    model = small("cmos", num_map=3)
    images = [axis.images[0].get_array() for axis in model.plot_mappings().axes[:3]]
    assert_close(torch.tensor(np.array(images)), model.mappings[:, :, :-1])
