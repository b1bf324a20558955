import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from tests.support import (
    block_parameters,
    flat_block,
    flat_parameters,
    output_and_gradients,
    run_python,
)
from tsfast import native, ops
from tsfast.native import buffers


def test_it_is_built_wherever_there_is_a_compiler():
    assert native.instruction_sets() or not shutil.which("g++")


@pytest.mark.sanitize
def test_the_sanitizers_run_on_their_own_build(cpp):
    assert ("sanitize" in native.kernels().__file__) == ("TSFAST_SANITIZE" in os.environ)


def test_importing_is_silent_and_loads_no_torch():
    result = run_python("""
import sys, tsfast, tsfast.cli
assert "numpy" not in sys.modules
import tsfast.data.panel, tsfast.native
tsfast.native.instruction_sets()
assert "torch" not in sys.modules
""")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.sanitize
def test_it_takes_numpy_arrays_and_refuses_what_it_would_misread(cpp):
    transpose = native.kernels().transpose_resize
    x, out = np.arange(24, dtype=np.float32).reshape(2, 3, 4), np.empty((2, 4, 3), np.float32)
    transpose(x, out, 1)
    np.testing.assert_array_equal(out, x.transpose(0, 2, 1))
    tensor = torch.from_numpy(x)
    for wrong in (
        x[:, ::2],
        x.astype(np.float64),
        tensor.mT,
        tensor.half(),
        tensor.to("meta"),
        None,
    ):
        with pytest.raises(TypeError):
            transpose(wrong, out, 1)
    with pytest.raises(ValueError, match="wrong shape"):
        transpose(x, out[:1], 1)


@pytest.mark.sanitize
@pytest.mark.parametrize("period", [0, -3, 21])
def test_a_period_out_of_range_is_refused(cpp, period):
    parameters = flat_parameters(3, 4, 1)
    inputs = [torch.randn(1, 20, 3), torch.tensor([[period]]), torch.ones(1, 1), *parameters]
    with pytest.raises(ValueError, match="out of range"):
        torch.ops.tsfast.mix_periods(inputs, "cpp", [1, 1, 1], False)


def test_every_run_gives_the_same_bits(cpp):
    tensors = [torch.randn(16, 96, 16), *flat_parameters(16, 32, 6)]
    first = output_and_gradients(flat_block(5, True), tensors)
    for _ in range(15):
        again = output_and_gradients(flat_block(5, True), tensors)
        assert all(map(torch.equal, again, first))


def test_a_samples_bits_depend_on_no_thread_count_batch_or_cache(cpp):
    x, parameters = torch.randn(9, 96, 20), block_parameters(20, 40, 6)
    expected = ops.times_block(x, *parameters, 5, True)
    for threads in (1, 3):
        torch.set_num_threads(threads)
        assert torch.equal(ops.times_block(x, *parameters, 5, True), expected)
    assert torch.equal(ops.times_block(x[4:5], *parameters, 5, True), expected[4:5])
    parameters[0][0].requires_grad_()
    assert torch.equal(ops.times_block(x, *parameters, 5, True), expected)


@pytest.mark.sanitize
def test_python_threads_can_share_weights(cpp):
    parameters = block_parameters(16, 32, 4)
    inputs = [torch.randn(3, 40 + i % 12, 16) for i in range(96)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda x: ops.times_block(x, *parameters, 3), inputs))
    for x, y in zip(inputs, found, strict=True):
        assert torch.equal(y, ops.times_block(x, *parameters, 3))


def test_a_pooled_buffer_is_reused_only_once_every_view_is_gone():
    shape = (5, buffers.SMALLEST + 3)
    first = torch.from_numpy(buffers.pooled(shape))
    address, view = first.data_ptr(), first[2:]
    assert address % 64 == 0
    del first
    second = buffers.pooled(shape)
    assert second.ctypes.data != address
    del view
    assert buffers.pooled(shape).ctypes.data == address


def test_the_gil_is_released(cpp):
    """Only a thread that runs during the call can see the output half written."""
    x, out = np.ones((64, 512, 512), np.float32), np.zeros((64, 512, 512), np.float32)
    corners, seen_midway = out[:, 0, 0].data, False
    for _ in range(50):
        out[:] = 0
        worker = threading.Thread(target=native.kernels().transpose_resize, args=(x, out, 1))
        worker.start()
        while worker.is_alive():
            seen_midway |= len(set(corners.tolist())) == 2
        if seen_midway:
            break
    assert seen_midway


def test_a_forked_child_runs_after_the_parent_has_used_its_threads(cpp):
    result = run_python("""
import os, signal, torch, tsfast
torch.set_num_threads(2)
block = tsfast.nn.TimesBlock(16, 32).requires_grad_(False)
x = torch.randn(8, 96, 16)
expected = block(x).tolist()
if os.fork() == 0:
    signal.alarm(60)
    os._exit(block(x).tolist() != expected)
raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]))
""")
    assert result.returncode == 0, result.stderr
