import pytest
import torch

import tsfast
from tsfast.ops import dropout

pytestmark = pytest.mark.sanitize


def kept(shape, p=0.5, seed=0):
    torch.manual_seed(seed)
    return dropout(torch.ones(shape), p) != 0


@pytest.mark.parametrize("p", [0.01, 0.3, 0.9])
def test_drops_its_share_and_scales_the_rest(backend, p):
    y = dropout(torch.ones(1_000_003), p)
    assert y.unique().tolist() == pytest.approx([0, 1 / (1 - p)])
    assert (y == 0).double().mean() == pytest.approx(p, abs=4 * (p * (1 - p) / len(y)) ** 0.5)


def test_elements_and_calls_are_independent(cpp):
    count = 1 << 21
    signs, other = (kept(count, seed=seed).double() * 2 - 1 for seed in (0, 1))
    for partner in (signs, other):
        correlations = torch.fft.irfft(torch.fft.rfft(signs) * torch.fft.rfft(partner).conj())
        # The largest of two million normal draws is about 5.2.
        assert correlations[1:].abs().max() < 6.5 * count**0.5


def test_the_mask_depends_only_on_the_seed(backend):
    expected = kept((33, 7, 1001), 0.3)
    assert not torch.equal(kept((33, 7, 1001), 0.3, seed=1), expected)
    for threads in (1, 3):
        torch.set_num_threads(threads)
        assert torch.equal(kept((33, 7, 1001), 0.3), expected)
    with tsfast.backend("reference" if backend == "reference" else "torch"):
        assert torch.equal(kept((33, 7, 1001), 0.3), expected)


def test_the_gradient_meets_the_same_mask(backend):
    x = torch.ones(50, 7, requires_grad=True)
    y = dropout(x.T, 0.4)
    y.sum().backward()
    assert torch.equal(x.grad.T, y)


def test_it_keeps_neither_mask_nor_input(cpp):
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        dropout(torch.ones(10_000, requires_grad=True))
    assert 0 < sum(t.untyped_storage().nbytes() for t in saved) <= 16


def test_double_backward_meets_the_same_mask():
    x = torch.ones(100, requires_grad=True)
    y = dropout(x, 0.5)
    (gradient,) = torch.autograd.grad(y.square().sum(), x, create_graph=True)
    assert torch.equal(torch.autograd.grad(gradient.sum(), x)[0], 4 * y)


def test_the_ends_of_the_range(backend):
    x = torch.randn(3, 5)
    assert dropout(x, 0) is x
    assert dropout(x, 0.5, training=False) is x
    assert not dropout(x, 1).any()
    assert dropout(x[:0]).shape == (0, 5)
    assert dropout(x.bfloat16()).dtype == torch.bfloat16
    with pytest.raises(ValueError, match="between 0 and 1"):
        dropout(x, -0.1)
