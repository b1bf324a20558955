"""compile_all.py 80: compiles every launch configuration for that architecture, with no GPU.

The ops run on meta tensors, which have no values, so any read on the host fails here too. Prints
each compiled kernel's name and shared memory.
"""

import sys

import torch
import triton
from triton.backends.compiler import GPUTarget

import tsfast
from tests.ops.cases import random_block
from tests.support import flat_block, flat_parameters, inception_layer
from tsfast import ops
from tsfast.kernels import triton_support
from tsfast.models import ModernTCN, TimesNet
from tsfast.ops import dispatch, function

COMPILED = {}


class AbsentGPU:
    def get_current_target(self):
        return GPUTarget("cuda", int(sys.argv[1]), 32)

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0


def compile_only(kernel, programs, *arguments, warps=4, stages=3):
    assert programs < 2**31
    compiled = kernel.warmup(
        *arguments, grid=(programs,), num_warps=warps, num_stages=stages, enable_fp_fusion=True
    )
    COMPILED[compiled.hash] = compiled


def both_passes(op, *tensors, dtype):
    op(*[t.to(dtype).requires_grad_() for t in tensors]).sum().backward()


def every_tile(dtype):
    """A tile's sides follow from the outputs alone, and these widths meet every choice."""
    for widths in [(16, 32), (64, 64)]:
        tensors = [torch.empty(32, 192, widths[0]), *flat_parameters(*widths, 6)]
        both_passes(flat_block(5), *tensors, dtype=dtype)
    with torch.no_grad():
        flat_block(5)(*[t.to(dtype) for t in tensors])
    weights, _ = inception_layer(64, 64, 6)
    both_passes(
        lambda x, *w: ops.inception_conv2d(x, w), torch.empty(32, 64, 8, 24), *weights, dtype=dtype
    )
    for shape in [(16, 32), (64, 128)]:
        block, tensors = random_block(*shape, 2, (51, 5), (2, 2, 2), True, (0.3,) * 4)
        both_passes(block, torch.empty(32, *shape, 84), *tensors, dtype=dtype)


def others(dtype):
    windows = torch.empty(512, 2, dtype=torch.int64)
    both_passes(lambda x: ops.window_features(x, windows), torch.empty(1000, 512), dtype=dtype)
    if dtype is not torch.float64:
        both_passes(ops.dropout, torch.empty(999), dtype=dtype)
        both_passes(
            ops.depthwise_conv1d, *map(torch.empty, [(32, 448, 84), (448, 1, 51), 448]), dtype=dtype
        )


def extremes():
    """Triton compiles a size of 1 as a constant, and one past 2^31 as 64 bits."""
    single = torch.float32
    for batch, length, channels in [(1, 2, 1), (2**21 + 1, 1024, 16)]:
        x = torch.empty(batch, length, channels)
        both_passes(flat_block(1), x, *flat_parameters(channels, channels, 1), dtype=single)
        block, tensors = random_block(1, channels, 1, (1,), (4, 0, 4), True)
        both_passes(block, x.mT[:, None, :, : length // 2], *tensors, dtype=single)
        both_passes(ops.dropout, x, dtype=single)
    one = torch.empty(1, 2, dtype=torch.int64)
    both_passes(lambda x: ops.window_features(x, one), torch.empty(1, 1), dtype=single)


def whole_models():
    for Model in (TimesNet, ModernTCN):
        model = Model()
        both_passes(model, x := torch.empty(32, model.seq_len, 7), dtype=torch.float32)
        with torch.no_grad():
            model.eval()(x)


def main():
    triton.runtime.driver.set_active(AbsentGPU())
    triton_support.launch = compile_only
    dispatch.triton_obstacle = lambda device: None
    torch.is_autocast_enabled = lambda device: False  # It does not know the meta device.
    for op in function._OPS.values():  # Meta tensors would otherwise get only shapes.
        op.forward, op.backward = op._forward, op._backward
    with torch.device("meta"), tsfast.backend("triton"):
        torch.backends.cudnn.conv.fp32_precision = "ieee"
        # Both architectures meet 16-bit and TF32 products; the rest is shared out, for time.
        older = sys.argv[1] == "80"
        for dtype in [torch.float32, torch.float16] if older else [torch.bfloat16]:
            every_tile(dtype)
            others(dtype)
        torch.backends.cudnn.conv.fp32_precision = "tf32"
        if not older:
            every_tile(torch.float32)
            others(torch.float64)
            extremes()
        whole_models()
    for kernel in COMPILED.values():
        print(kernel.name, kernel.metadata.shared, "mma" in kernel.asm["ptx"])


if __name__ == "__main__":
    main()
