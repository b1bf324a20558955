import json
import sys

import pytest
import safetensors.torch
import torch

import tsfast
from tests.support import Golden, assert_close, sines
from tsfast.models import MOMENT
from tsfast.models.moment_checkpoints import sizes_in


def loaded(name, task, **arguments):
    golden = Golden.load(f"moment/{name}")
    model = MOMENT(task, seq_len=160, enc_in=3, **sizes_in(golden.json("config")), **arguments)
    model.load_state_dict(model.head.state_dict(prefix="head.") | golden.under("state."))
    inputs = golden.under("input.")
    return model.eval(), inputs["x_enc"].mT, inputs["input_mask"], golden.tensors


@pytest.fixture
def published(tmp_path):
    golden = Golden.load("moment/reconstruction")
    (tmp_path / "config.json").write_text(golden.metadata["config"])
    safetensors.torch.save_file(golden.under("state."), tmp_path / "model.safetensors")
    return tmp_path


def test_golden_reconstruction_from_the_published_layout(published):
    _, x, padding, golden = loaded("reconstruction", "impute")
    model = MOMENT.from_pretrained(published, seq_len=160)
    assert_close(model.reconstruct(x, padding, golden["input.mask"]).mT, golden["output"])


def test_golden_forecasts():
    model, x, padding, golden = loaded("forecasting", "forecast", pred_len=12)
    assert_close(model.forecast(x, padding).mT, golden["output"])
    model, x, padding, golden = loaded("short_forecast", "impute")
    assert_close(model.short_forecast(x, 12, padding).mT, golden["output"])


def test_golden_embeddings():
    model, x, padding, golden = loaded("embedding", "impute")
    assert_close(model.embed(x, padding), golden["output.0"])
    assert_close(model.embed(x, padding, "none"), golden["output.1"])


def test_golden_classes_but_for_the_padding_that_the_authors_average():
    model, x, padding, golden = loaded("classification", "classify", num_class=4)
    theirs = model.head["linear"](model.embed(x, padding, "none").mean(2).mT.flatten(1))
    assert_close(theirs, golden["output"])
    whole = torch.ones_like(padding)
    assert_close(
        model(x, mask=whole),
        model.head["linear"](model.embed(x, whole, "none").mean(2).mT.flatten(1)),
    )
    assert_close(model(x.where(padding[..., None] > 0, 9), mask=padding), model(x, mask=padding))


def test_a_short_window_equals_a_padded_one(published):
    short, full = (MOMENT.from_pretrained(published, seq_len=n) for n in (40, 160))
    x, padding = torch.randn(2, 160, 3), (torch.arange(160) >= 120).expand(2, -1)
    assert_close(short.reconstruct(x[:, 120:]), full.reconstruct(x, padding)[:, 120:])


def test_detection_in_turns_never_copies_a_spike():
    model, x = MOMENT("detect", seq_len=48, enc_in=1, turns=3).eval(), sines([12], 48, 1)
    swapped = x.clone()
    swapped[0, 16:24] = x[0, 16:24].flip(0)
    assert_close(model(swapped)[:, 16:24], model(x)[:, 16:24])


def test_a_frozen_encoder_neither_learns_nor_drops_out_and_is_saved_whole(published, tmp_path):
    options = {"max_epochs": 1, "batch_size": 4, "model_args": {"pretrained": published}}
    forecaster = tsfast.Forecaster("moment", 4, **options).fit(sines([12], 200, 2)[0].numpy())
    start, model = MOMENT.from_pretrained(published), forecaster.model_.train()
    for ours, theirs in zip(model.encoder.parameters(), start.encoder.parameters(), strict=True):
        assert torch.equal(ours, theirs)
    assert not model.encoder.training
    model.eval()
    forecaster.save(tmp_path / "tuned")
    (published / "model.safetensors").unlink()
    assert tsfast.load(tmp_path / "tuned").predict().equals(forecaster.predict())
    with pytest.raises(ValueError, match="tuned for another task"):
        MOMENT.from_pretrained(tmp_path / "tuned")


def test_a_hub_name_goes_to_the_client(published, monkeypatch):
    import huggingface_hub

    def download(name, file):
        if name != "lab/moment":
            raise huggingface_hub.errors.LocalEntryNotFoundError(name)
        return published / file

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert MOMENT.from_pretrained("lab/moment").arguments["d_model"] == 16
    with pytest.raises(FileNotFoundError, match="could not be downloaded; pass a folder"):
        MOMENT.from_pretrained("lab/other")
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ModuleNotFoundError, match="pip install huggingface_hub"):
        MOMENT.from_pretrained("lab/moment")


def test_wrong_checkpoints_are_refused(published):
    with pytest.raises(ValueError, match="d_model=16, which is fixed"):
        MOMENT.from_pretrained(published, d_model=8)
    with pytest.raises(FileNotFoundError, match=r"no config\.json"):
        MOMENT.from_pretrained(published / "absent")
    (published / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(ValueError, match="truncated"):
        MOMENT.from_pretrained(published)
    config = published / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"revin_affine": True}))
    with pytest.raises(ValueError, match="revin_affine"):
        MOMENT.from_pretrained(published)
