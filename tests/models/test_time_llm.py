import io
import re
import sys

import numpy as np
import pandas as pd
import pytest
import torch

import tsfast
from tests.cli.test_commands import run
from tests.support import Golden, assert_close, run_python, sines
from tsfast.models import TimeLLM
from tsfast.nn.language_model import language_model

SIZES = {"d_model": 8, "d_ff": 6, "n_heads": 2, "patch_len": 8, "stride": 4}


def backbone(folder, kind, **sizes):
    """A random language model, whose tokens are words."""
    import tokenizers
    import transformers

    words = ["?", "upward", "downward", "-", ".", *map(str, range(30))]
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({w: i for i, w in enumerate(words)}, "?")
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    network = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **sizes))
    network.save_pretrained(folder)
    return network


def tiny(folder, kind="gpt2"):
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 2, "vocab_size": 37}
    backbone(folder, kind, **sizes, intermediate_size=16, initializer_range=0.3)
    return folder


@pytest.mark.parametrize("name", ["float32", "bf16_patches"])
def test_golden(name, tmp_path):
    golden = Golden.load(f"time_llm/{name}")
    config, x = golden.json("config"), golden.tensors["input.x_enc"]
    network = backbone(tmp_path, "gpt2", **config["llm_config"])
    network.load_state_dict(golden.under("state.llm_model."))
    network.save_pretrained(tmp_path)
    sizes = {"seq_len": 32, "pred_len": 10, "enc_in": 2, "content": config["content"]}
    model = TimeLLM(llm_model=tmp_path, **sizes, **SIZES).eval()
    model.load_state_dict(golden.under("state."))
    if name == "bf16_patches":  # The authors' cast, which breaks their model in float32.
        model.patches.register_forward_hook(lambda _, __, out: out.bfloat16().float())
    model.reprogramming_layer.register_forward_hook(
        lambda _, __, out: assert_close(out, golden.tensors["output.1"])
    )
    prompts = golden.tensors["input.prompt_ids"].long().tolist()
    assert_close(model.forecast(x, prompts, prompts[0]), golden.tensors["output.0"])
    # Ours are rounded, and list each lag once.
    for ours, theirs in zip(model.prompts(x), golden.json("prompts"), strict=True):
        rounded = re.sub(r"-?\d\.\d+", lambda number: str(round(float(number[0]), 2)), theirs)
        assert re.sub(r"\[.*\]", "", ours) == re.sub(r"\[.*\]", "", rounded)
        strongest = int(re.search(r"\[0, (\d+)", theirs)[1])
        assert f"[{min(strongest, 32 - strongest)}," in ours


@pytest.mark.parametrize("kind", ["gpt2", "llama", "bert"])
def test_staged_prompts_equal_one_pass_and_ignore_the_batch(kind, tmp_path):
    model = TimeLLM(
        seq_len=33, pred_len=5, enc_in=2, llm_model=tiny(tmp_path, kind), **SIZES
    ).eval()
    x = sines([5, 8, 30] * 6, 33, 2) + torch.randn(18, 33, 2) ** 3
    with torch.inference_mode():
        alone = torch.cat([model(sample[None]) for sample in x[:4]])
    results = []
    for backend in ("auto", "reference"):
        with tsfast.backend(backend):
            y = model(x)
            results.append([y, *torch.autograd.grad(y.square().mean(), list(model.parameters()))])
    for ours, plain in zip(*results, strict=True):
        assert_close(ours, plain, 1e-4)
    assert_close(alone, y[:4])
    with torch.no_grad():
        model.mapping_layer.weight.data.mul_(3)
        cached = model(x)
    assert_close(cached, model(x))
    assert model(x[:0]).shape == (0, 5, 2)


def test_a_file_holds_the_trained_parts_and_knows_its_backbone(tmp_path):
    folder, data, saved = tiny(tmp_path / "llm"), tmp_path / "data.csv", tmp_path / "model"
    pd.DataFrame({"y": np.sin(np.arange(212) * np.pi / 6)})[:200].to_csv(data, index=False)
    options = (
        "--set",
        f"llm_model={folder}",
        "--max-epochs",
        1,
        "--learning-rate",
        0.01,
        "--save",
        saved,
    )
    result = run(
        "forecast",
        data,
        "--model",
        "time_llm",
        "--horizon",
        12,
        "--batch-size",
        4,
        "--set",
        "d_ff=8",
        *options,
    )
    assert result.exit_code == 0, result.output
    written, forecaster = pd.read_csv(io.StringIO(result.stdout)), tsfast.load(saved)
    np.testing.assert_allclose(
        written["time_llm"], np.sin(np.arange(200, 212) * np.pi / 6), atol=0.4
    )
    np.testing.assert_allclose(forecaster.predict()["time_llm"], written["time_llm"], atol=1e-5)
    assert b"c_attn" not in saved.read_bytes()
    tiny(folder)
    language_model.cache_clear()
    with pytest.raises(ValueError, match="not the language model"):
        forecaster.predict()


def test_errors_say_what_to_install_or_pass(tmp_path, monkeypatch):
    with pytest.raises(OSError, match="set llm_model to a folder"):
        TimeLLM(llm_model=tmp_path)
    model = TimeLLM(seq_len=32, enc_in=1, llm_model=tiny(tmp_path), content="a " * 1000, **SIZES)
    with pytest.raises(ValueError, match="exceed the 1024 positions"):
        model(torch.randn(1, 32, 1))
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(ModuleNotFoundError, match="pip install transformers"):
        TimeLLM(llm_model="another/model")


def test_nothing_else_loads_transformers():
    result = run_python("""
import sys, torch, tsfast, tsfast.cli
[getattr(tsfast, name) for name in tsfast.__all__]
tsfast.models.MOMENT()(torch.randn(1, 512, 7))
assert not {"transformers", "huggingface_hub"} & sys.modules.keys()
""")
    assert result.returncode == 0, result.stderr
