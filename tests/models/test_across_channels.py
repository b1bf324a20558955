"""DUET, HDMixer, CARD, FTMixer, MTGNN and CCM against their authors' numbers."""

import re
from inspect import signature

import pytest
import torch

import tsfast
from tests.models.sizes import small
from tests.support import Golden, assert_close, golden_names, sines
from tsfast import models
from tsfast.data.windows import ForecastWindows
from tsfast.models import CCM, ITransformer, ccm
from tsfast.nn import penalties
from tsfast.training import Settings, train

pytestmark = pytest.mark.not_interpreted

# Each pattern in turn, on the authors' keys.
KEYS = {
    "duet": {
        **{"Channel_transformer": "encoder", "linear_head": "head", "mask_generator": "links"},
        **{"cluster.revin": "revin", "cluster": "router", "distribution_fit.": ""},
    },
    "hdmixer": {
        **{"^model.": "", "backbone.W_P": "embed", "backbone.encoder.": ""},
        **{"patch_shift_linear": "extendable.offsets", "box_coder": "extendable"},
        **{r"_mixer\.\d\.norm": "_mixer.A", r"patch_mixer\.1": "patch_mixer.B"},
        **{r"_mixer\.2": "_mixer.B", r"_mixer\.[45]": "_mixer.3", r"\.A": ".0", r"\.B": ".1"},
        **{
            "patch_mixer": "within",
            "time_mixer": "across_time",
            "variable_mixer": "across_channels",
        },
    },
    "card": {
        **{"^model.": "", "W_input_projection": "embed.0", "W_pos_embed": "positions"},
        **{"W_statistic": "statistic", "W_out": "head.linear"},
        **{r"Attentions_mlp\.(\d)": r"layers.\1.mix", r"Attentions_norm\.(\d)": r"layers.\1.norm"},
        r"Attentions_over_(\w+)\.(\d)": r"layers.\2.over_\1s",
        **{"dp_k": "summaries.0", "dp_v": "summaries.1", "norm_attn": "norm"},
        **{
            r"ff_(\d)\.0": r"ff_\1.1",
            "norm_post(.)": r"ff_\1.0",
            "ff_1": "between",
            "ff_2": "inside",
        },
    },
    "ftmixer": {
        **{"^model.": "", r"^linear\.": "head.1.", r"backbone\.2": "head.0"},
        **{"backbone.0.W_pos": "positions", "backbone.0.encoder.layers": "encoder.attn_layers"},
        **{r"(attn_layers\.\d\.)conv": r"\1unused", "dw_conv": "attention"},
        **{"norm_attn": "norm1", "norm_ffn": "norm2", r"ff\.0": "conv1", r"ff\.3": "conv2"},
        r"^conv1\.(\d)\.(\d)\.0": r"scales.\1.convs.\2",
        r"^conv1\.(\d)\.(\d)\.2": r"scales.\1.norms.\2",
        **{r"^embedding\.(\d)\.0": r"scales.\1.mix", r"^W_P\.(\d)": r"scales.\1.embed"},
        **{"var.up": "channels.up.1", "var.down": "channels.down.0"},
        **{
            r"var\.convs\.(\d)\.0": r"channels.layers.\1.0",
            r"var\.bns\.(\d)": r"channels.layers.\1.1",
        },
        **{
            r"var\.pwconvs\.(\d)\.0": r"channels.layers.\1.2",
            r"var\.bnv\.(\d)": r"channels.layers.\1.3",
        },
    },
    "mtgnn": {
        **{"start_conv": "start", "skip0": "first_skip", "skipE": "last_skip"},
        **{"end_conv_1": "head.1", "end_conv_2": "head.3", "gc.lin1": "edges.maps.0"},
        **{"gc.lin2": "edges.maps.1", r"^norm\.(\d)": r"layers.\1"},
        r"filter_convs\.(\d)\.tconv": r"layers.\1.convs",
        r"gate_convs\.(\d)\.tconv\.(\d)": lambda found: (
            f"layers.{found[1]}.convs.{int(found[2]) + 4}"
        ),
        r"skip_convs\.(\d)": r"layers.\1.skip",
        r"gconv(\d)\.(\d)\.mlp\.mlp": lambda found: f"layers.{found[2]}.mixers.{int(found[1]) - 1}",
    },
    "ccm": {
        **{"Cluster_assigner.linear": "clusters.embed", "^(Linear_)": r"host.\1"},
        **{r"^encoder\.": "host.", "backbone.W_P": "patch_embedding.value_embedding"},
        **{
            "backbone.W_pos": "patch_embedding.positions",
            "backbone.encoder": "encoder.attn_layers",
        },
        **{"self_attn": "attention", "norm_attn": "norm1", "norm_ffn": "norm2"},
        **{r"\.ff\.0": ".conv1", r"\.ff\.3": ".conv2", "cluster_linear": "linear"},
    },
}


def renamed(golden, name):
    state = golden.under("state.")
    for pattern, replacement in KEYS[name].items():
        state = {re.sub(pattern, replacement, key): value for key, value in state.items()}
    return state


def stacked(state, pattern):
    return torch.stack([state[key] for key in sorted(state) if re.fullmatch(pattern, key)])


def built(name, golden, state, **options):
    """Every tensor of ours must be in `state`."""
    build, arguments = models.get(name).build, golden.json("config") | options
    known = signature(build.__init__).parameters
    model = build(**{key: value for key, value in arguments.items() if key in known})
    model.load_state_dict(
        {key: state[key].reshape(own.shape) for key, own in model.state_dict().items()}
    )
    return model.train(golden.metadata["mode"] == "train")


def assert_outputs(golden, *found):
    for index, value in enumerate(found):
        assert_close(value, golden.tensors[f"output.{index}"], name=f"output {index}")


@pytest.mark.parametrize("name", golden_names("duet"))
def test_duet(backend, name, monkeypatch):
    golden = Golden.load(name)
    state, given = renamed(golden, "duet"), golden.under("input.")
    for layer in ("Seasonal", "Trend"):
        for part in ("weight", "bias"):
            state[f"{layer.lower()}.{part}"] = stacked(
                state, rf"router\.experts\.\d\.Linear_{layer}\.{part}"
            )
    model, x, chances = built("duet", golden, state, official=True), given["input"], []
    if "gumbel" in given:  # The authors draw the links in eval mode too.
        noise = (given["gumbel"][..., 0] - given["gumbel"][..., 1]).sigmoid()
        monkeypatch.setattr(torch, "rand_like", lambda _: noise)
        assert torch.equal(model.links.train()(x), given["channel_mask"][:, 0])
        chances = [model.links.chances(x)]
    monkeypatch.setattr(torch, "randn_like", lambda like: given["gate_noise"].view(like.shape))
    with penalties() as terms:
        assert_outputs(golden, model(x), *terms, *chances)


@pytest.mark.parametrize("name", golden_names("hdmixer"))
def test_hdmixer(backend, name):
    golden, patches = Golden.load(name), []
    model = built("hdmixer", golden, renamed(golden, "hdmixer"))
    model.extendable.register_forward_hook(lambda _, __, y: patches.append(y))
    with penalties() as terms:
        assert_outputs(golden, model(golden.tensors["input.x"]), *terms, *patches)


@pytest.mark.parametrize("name", golden_names("card"))
def test_card(backend, name):
    golden = Golden.load(name)
    model = built("card", golden, renamed(golden, "card"), official=True)
    forecast = model(golden.tensors["input.x"])
    assert_outputs(golden, forecast, model.loss(forecast, golden.tensors["input.target"]))


@pytest.mark.parametrize("name", golden_names("ftmixer"))
def test_ftmixer(backend, name):
    golden = Golden.load(name)
    model = built("ftmixer", golden, renamed(golden, "ftmixer"))
    forecast = model(golden.tensors["input.x"])
    assert_outputs(golden, forecast, model.train().loss(forecast, golden.tensors["input.target"]))


@pytest.mark.parametrize("name", golden_names("mtgnn"))
def test_mtgnn(backend, name, monkeypatch):
    golden = Golden.load(name)
    state, given, config = renamed(golden, "mtgnn"), golden.under("input."), golden.json("config")
    for key, value in list(state.items()):  # Ours have channels last.
        if key.endswith("skip.weight"):
            state[key] = value[:, :, 0].mT
        elif re.fullmatch(r"layers\.\d\.(weight|bias)", key):
            state[key] = value.movedim(0, 2)
        elif key.startswith("residual_convs") and not config["gcn_true"]:
            state[re.sub(r"residual_convs\.(\d)", r"layers.\1.mixers.0", key)] = value
    graph = given.get("predefined_A")
    state |= {"edges.embeddings": stacked(state, r"gc\.emb\d\.weight"), "edges.given": graph}
    sizes = {"seq_len": config["seq_length"], "pred_len": 4, "enc_in": 7}
    state["steps_done"] = torch.tensor(0)
    model = built(
        "mtgnn", golden, state, **sizes, predefined_A=None if graph is None else graph.tolist()
    )
    nodes, inputs = given["idx"].long() if "idx" in given else None, given["input"].movedim(1, 3)
    if "topk_noise" in given:  # The authors add it in eval mode too.
        monkeypatch.setattr(torch, "rand_like", lambda _: given["topk_noise"])
        assert_close(model.edges.train()(nodes), golden.tensors["output.1"])
    expected = golden.tensors.get("output", golden.tensors.get("output.0"))
    assert_close(model.on_nodes(inputs, nodes).mT, expected[..., 0])


@pytest.mark.parametrize("host", ["dlinear", "patchtst"])
def test_ccm(backend, host, monkeypatch):
    golden = Golden.load(f"ccm/{host}")
    state, given = renamed(golden, "ccm"), golden.under("input.")
    for layer in {key.split(".linears")[0] for key in state if ".linears" in key}:
        for part in ("weight", "bias"):
            state[f"{layer}.{part}"] = stacked(state, rf"{layer}\.linears\.\d\.{part}")
    state |= {
        "clusters.prototypes": given["cluster_emb"],
        "clusters.memberships": torch.zeros(5, 3),
    }
    sizes = {
        "seq_len": 32,
        "pred_len": 10,
        "enc_in": 5,
        "cluster_width": given["cluster_emb"].shape[1],
    }
    own = {
        "d_model": 8,
        "d_ff": 12,
        "n_heads": 2,
        "e_layers": 1,
        "patch_len": 8,
        "stride": 4,
        "affine": True,
    }
    model = built(
        "ccm",
        golden,
        state,
        **sizes,
        official=True,
        host=host,
        host_args=own if host == "patchtst" else {},
    )
    if host == "patchtst":  # There the heads are joined in the wrong order, which is a bug.
        model.host.encoder.attn_layers[0].attention.out_projection.register_forward_pre_hook(
            lambda _, x: x[0].unflatten(2, (2, -1)).transpose(1, 2).reshape(x[0].shape)
        )
    monkeypatch.setattr(torch, "rand_like", lambda _: given["uniform"])
    model.assign(x := given["x"])
    moved = model.clusters.moved(model.clusters.embed(x.mT), model.memberships)
    assert_outputs(golden, model(x), model.memberships, moved)


def test_the_cluster_loss(monkeypatch):
    golden = Golden.load("ccm/cluster_loss")
    monkeypatch.setattr(torch, "rand_like", lambda _: golden.tensors["input.uniform"])
    x = golden.tensors["input.series"].permute(2, 1, 0)
    assert_outputs(golden, ccm.cluster_loss(x, golden.tensors["input.prob"], True))


@pytest.mark.parametrize("name", golden_names("closer_look", "itransformer*"))
def test_the_ablations_of_itransformer(backend, name):
    golden, known = Golden.load(name), signature(ITransformer.__init__).parameters
    model = ITransformer(**{k: v for k, v in golden.json("config").items() if k in known}).eval()
    model.load_state_dict(golden.under("state."))
    output = model(golden.tensors["input.x_enc"], golden.tensors["input.x_mark_enc"])
    assert_close(output, golden.tensors["output"])


@pytest.mark.parametrize("host", [n for n in models.names() if models.get(n).channel_independent])
def test_ccm_groups_like_channels_in_any_host(host):
    waves = sines([12, 5], 300, 1)[:, :, 0]
    values = (waves[[0, 1, 0, 1]].T + 0.05 * torch.randn(300, 4)).numpy()
    windows = ForecastWindows(values, None, 24, 8, range(24, 290))
    model = CCM(seq_len=24, pred_len=8, enc_in=4, host=host, n_cluster=2)
    history = train(model, windows, windows, Settings(1e-2, max_epochs=8, patience=8, decay=1))
    assert history[-1].validation_loss < 0.3
    assert_close(model.memberships.sum(1), torch.ones(4), 1e-4)
    assert_close(model.memberships[:2], model.memberships[2:], 0.1)
    assert_close(model.memberships[0], 1 - model.memberships[1], 0.1)
    assert model.memberships.amax(1).min() > 0.9
    assert model.plot_clusters(list("abcd")).axes[0].get_yticklabels()[3].get_text() == "d"


def test_the_graph_is_sparse_directed_and_plotted():
    model = small("mtgnn", enc_in=9, subgraph_size=2)
    graph = model.graph()
    assert ((graph > 0).sum(1) <= 2).all()
    assert not (graph * graph.T).any()
    assert torch.equal(model.train().graph(), graph)
    assert_close(torch.tensor(model.plot_graph().axes[0].images[0].get_array().data), graph)


def test_the_curriculum_widens_the_loss():
    model = small("mtgnn", curriculum_steps=2).train()
    errors = torch.arange(1.0, 9)[None, :, None]
    assert [model.loss(errors, 0 * errors).item() for _ in range(5)] == [1, 1, 1.5, 1.5, 2]


def test_card_smooths_over_all_channels_unless_official():
    model, x = small("card", enc_in=12), torch.randn(2, 24, 12)
    official = small("card", enc_in=12, official=True)
    official.load_state_dict(model.state_dict())
    smoothed = [
        each.layers[0].over_channels._smoothed(x.mT[..., None]) for each in (model, official)
    ]
    assert smoothed[0][:, -1].any()
    assert not smoothed[1][:, -1].any()


def test_duet_routes_alike_in_both_modes(monkeypatch):
    router, rows = small("duet").router, torch.randn(2, 3, 24)
    torch.nn.init.normal_(router.W_h)
    monkeypatch.setattr(torch, "randn_like", torch.zeros_like)
    assert_close(router(rows), router.train()(rows))


def test_models_for_several_channels_get_them_unasked():
    values = sines([12], 200, 3)[0].numpy()
    for jointly, channels in ((None, 3), (False, 1)):
        fitted = tsfast.Forecaster("duet", 4, jointly=jointly, max_epochs=1).fit(values)
        assert fitted.model_.enc_in == channels
