import pytest
import torch

import tsfast
from tests.support import block_parameters, inception_layer, run_python
from tsfast import native, ops

SERIES, IMAGE = torch.zeros(2, 12, 3), torch.zeros(2, 3, 4, 5)
BLOCK, (WEIGHTS, BIASES) = block_parameters(3, 4, 2), inception_layer(3, 4, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.select_periods(SERIES.numpy(), 2), "must be a torch.Tensor, not ndarray"),
        (lambda: ops.select_periods(SERIES.long(), 2), "floating-point dtype, not torch.int64"),
        (lambda: ops.select_periods(SERIES[0], 2), r"\[batch, time, channels\], not \[12, 3\]"),
        (lambda: ops.select_periods(SERIES[:, :, :0], 2), r"not \[2, 12, 0\]"),
        (lambda: ops.select_periods(SERIES[:, :1], 2), "at least 2 steps"),
        (lambda: ops.select_periods(SERIES, 0), "k must be a positive integer"),
        (lambda: ops.fold(SERIES, 2.5), "period must be a positive integer"),
        (lambda: ops.unfold(IMAGE, 21), "4 x 5 cells cannot hold 21 steps"),
        (lambda: ops.depthwise_conv1d(IMAGE, torch.zeros(3, 1, 5)), r"\[batch, channels, time\]"),
        (lambda: ops.depthwise_conv1d(SERIES, torch.zeros(3, 1, 5)), r"\[12, 1, size\]"),
        (lambda: ops.depthwise_conv1d(SERIES, torch.zeros(12, 1, 0)), r"not \[12, 1, 0\]"),
        (lambda: ops.depthwise_conv1d(SERIES, torch.zeros(12, 1, 5), BIASES[0]), "bias must have"),
        (lambda: ops.dropout(SERIES.long()), "floating-point dtype"),
        (lambda: ops.inception_conv2d(IMAGE, []), "non-empty sequence"),
        (lambda: ops.inception_conv2d(IMAGE[:, :2], WEIGHTS), "for 2 input channels"),
        (lambda: ops.inception_conv2d(IMAGE, [torch.zeros(4, 3, 2, 2)]), "odd, not 2 x 2"),
        (lambda: ops.inception_conv2d(IMAGE, WEIGHTS, BIASES[:1]), "2 weights but 1 biases"),
        (lambda: ops.inception_conv2d(IMAGE, WEIGHTS, [torch.zeros(5)] * 2), r"shape \[4\]"),
        (lambda: ops.inception_conv2d(IMAGE.double(), WEIGHTS), "float64 but a parameter has"),
        (lambda: ops.inception_conv2d(IMAGE, [WEIGHTS[0].to("meta")]), "parameter is on meta"),
        (lambda: ops.times_block(SERIES, *BLOCK[:2], *inception_layer(4, 5, 1), 2), "3 channels"),
    ],
)
def test_bad_arguments_name_the_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize("name", ["cpp", "numba"])
@pytest.mark.parametrize("x", [SERIES.double(), SERIES.to("meta")])
def test_a_named_back_end_never_falls_back(name, x):
    assert ops.fold(x, 4).shape == (2, 3, 3, 4)
    with pytest.raises(RuntimeError, match=f"the {name} back end"), tsfast.backend(name):
        ops.fold(x, 4)


def test_unknown_names_are_refused():
    with pytest.raises(ValueError, match="unknown back end 'cuda'"), tsfast.backend("cuda"):
        pass
    assert "unknown back end 'x'" in run_python("import tsfast.ops", TSFAST_BACKEND="x").stderr
    if native.instruction_sets():
        result = run_python("from tsfast import native; native.kernels()", TSFAST_ISA="mmx")
        assert "TSFAST_ISA is 'mmx'" in result.stderr


def test_without_the_extension_numba_serves_and_warns_once():
    result = run_python("""
import warnings, torch, tsfast
from tsfast import native
native._is_built = lambda name: False
warnings.simplefilter("always")
model = tsfast.models.TimesNet(seq_len=12, pred_len=4, enc_in=2, num_kernels=2)
for _ in range(2):
    model(torch.randn(2, 12, 2)).sum().backward()
with tsfast.backend("cpp"):
    pass
""")
    assert result.stderr.count("slower Numba kernels") == 1
    assert "cpp back end is not available: the extension was not built" in result.stderr
