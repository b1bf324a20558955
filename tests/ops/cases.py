"""Random inputs for the ops, shared by the property tests and the GPU's."""

from itertools import islice

import torch

from tsfast.ops.tcn_block import BlockParts, tcn_block


def random_norm(count, channels):
    """As many tensors as `tsfast.ops.batch_norm` gives a meaning to."""
    return [torch.rand(channels) + 0.5 for _ in range(count)]


def with_constants(norms, function):
    """`function` of the norms' weights and biases alone: given statistics have no gradient."""

    def call(x, *tensors):
        rest = iter(tensors)
        whole = [[*islice(rest, len(n[:2])), *(t.to(x.dtype) for t in n[2:])] for n in norms]
        return function(x, whole, list(rest))

    return call, [t for norm in norms for t in norm[:2]]


def random_block(
    variables, width, ratio, kernel_sizes, norm_counts, mixes, probabilities=(0.0,) * 4
):
    channels = variables * width
    kernels = [torch.randn(channels, 1, size) / size**0.5 for size in kernel_sizes]
    # A batch norm divides by the kernel's size, so one near zero would make the case ill-posed.
    kernels = [kernel + 0.3 * kernel.sign() for kernel in kernels]
    # So would two short branches that cancel, and so their own steps' taps get the same sign.
    centres = [kernel[:, 0, (kernel.shape[2] - 1) // 2] for kernel in kernels]
    centres[-1].copysign_(centres[0])
    norms = [
        random_norm(*pair) for pair in zip(norm_counts, (channels, channels, width), strict=True)
    ]
    layers = []
    for inputs in (width, variables)[: 1 + mixes]:
        for rows, depth in ((channels * ratio, inputs), (channels, inputs * ratio)):
            layers += torch.randn(rows, depth, 1) / depth**0.5, torch.randn(rows)

    def block(x, norms, rest):
        taps, linear = rest[: len(kernels)], rest[len(kernels) :]
        parts = BlockParts(taps[:1], norms[0], taps[1:], *norms[1:], linear[:4], linear[4:])
        torch.manual_seed(3)
        y, statistics = tcn_block(x, parts, [1e-5, 1e-3, 1e-4], list(probabilities))
        return y if statistics is None else torch.cat([y.flatten(), statistics.flatten()])

    function, norm_tensors = with_constants(norms, block)
    return function, [*norm_tensors, *kernels, *layers]
