import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import tsfast
from tests.models.test_moderntcn import small
from tests.support import assert_close
from tsfast.nn.tcn_forecast import fused_forecast


@pytest.mark.sanitize
@given(st.data())
def test_the_single_call_for_few_samples_equals_the_layers(cpp, data):
    def number(least, most):
        return data.draw(st.integers(least, most))

    torch.set_num_threads(threads := number(1, 4))
    flags = ("revin", "affine", "subtract_last", "mix_variables", "small_kernel_merged")
    sizes = {"enc_in": number(1, 9), "dims": [number(1, 40)], "pred_len": number(1, 30)}
    sizes |= {
        "large_size": [number(1, 60)],
        "small_size": [number(1, 7)],
        "ffn_ratio": number(1, 3),
    }
    sizes |= {"seq_len": number(4, 600), "patch_stride": number(1, 4), "patch_size": number(7, 9)}
    model = small(**sizes, **{flag: data.draw(st.booleans()) for flag in flags})
    x = torch.randn(number(0, threads), model.seq_len, model.enc_in)
    with torch.no_grad():
        found = fused_forecast(model.model._modules, x)
        assert torch.equal(model(x), found)
        with tsfast.backend("reference"):
            assert_close(found, model.double()(x.double()))
