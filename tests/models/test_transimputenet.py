import numpy as np
import pandas as pd
import pytest
import torch

import tsfast
from tests.runtime.cases import gappy_windows, in_runtime, table
from tests.support import assert_close
from tsfast.models import TransImputeNet


def small(task="impute", **options):
    return TransImputeNet(
        task, **{"seq_len": 24, "enc_in": 3, "d_model": 8, "d_ff": 6, "n_heads": 2} | options
    ).eval()


def gappy():
    return torch.randn(2, 24, 3).masked_fill(torch.rand(2, 24, 3) < 0.3, torch.nan)


def in_stock_layers(stage, tokens):
    embed, _, block, *head = stage
    stock = torch.nn.TransformerEncoderLayer(8, 2, 6, 0.0, batch_first=True)
    own = block.attention
    maps = own.query_projection, own.key_projection, own.value_projection
    stock.self_attn.in_proj_weight.data = torch.cat([each.weight for each in maps])
    stock.self_attn.in_proj_bias.data = torch.cat([each.bias for each in maps])
    stock.self_attn.out_proj.load_state_dict(own.out_projection.state_dict())
    for linear, conv in ((stock.linear1, block.conv1), (stock.linear2, block.conv2)):
        linear.weight.data, linear.bias.data = conv.weight[:, :, 0], conv.bias
    return torch.nn.Sequential(embed, stock, *head)(tokens)


@pytest.mark.parametrize("weight", [1.0, 0.0])
def test_two_stages_and_the_joint_loss_are_the_papers(weight):
    model, x = small(dropout=0.0, reconstruction_weight=weight).train(), gappy()
    visible, given = ~x.isnan(), x.nan_to_num()
    first = in_stock_layers(model.stages[0], torch.cat([given, visible], 1).mT).mT
    second = in_stock_layers(
        model.stages[1], torch.cat([given + ~visible * first, visible], 1).mT
    ).mT
    with tsfast.nn.penalties() as terms:
        result = model(x)
    assert_close(result, given + ~visible * second)
    assert torch.equal(result[visible], x[visible])
    expected = sum((each - x)[visible].square().mean().sqrt() for each in (first, second)) / 2
    assert_close(sum(terms, torch.zeros(())), weight * expected)
    truth = torch.randn(x.shape).masked_fill(visible, torch.nan)
    assert_close(model.loss(result, truth), (result - truth)[~visible].square().mean().sqrt())


@pytest.mark.parametrize(("attention", "axis"), [("variables", 2), ("time", 1)])
def test_tokens_have_no_position(attention, axis):
    model, x = small(attention=attention), gappy()
    assert_close(model(x.roll(1, axis)), model(x).roll(1, axis))


@pytest.mark.parametrize("name", ["last_value", "linear_interpolation"])
def test_the_rules_are_pandas_own_everywhere(tmp_path, name):
    frame = table(300).mask(np.random.default_rng(0).random((300, 2)) < 0.3)
    frame.iloc[100:250, 0] = frame.iloc[:3, 1] = np.nan
    imputer = tsfast.Imputer(name, input_size=16).fit(frame)
    expected = (frame.ffill() if name == "last_value" else frame.interpolate()).bfill()
    pd.testing.assert_frame_equal(imputer.transform(frame), expected, rtol=1e-12, atol=0)
    runtime = in_runtime(imputer, tmp_path)
    np.testing.assert_allclose(runtime.predict(frame.to_numpy()[None])[0], expected, rtol=1e-12)
    assert (runtime.predict(gappy_windows())[2, :, 1] == imputer.levels_[1]).all()
    imputer.export(tmp_path / "model.onnx")
