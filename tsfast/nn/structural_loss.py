"""The patch-wise structural (PS) loss (Kudrat et al., ICML 2025, arXiv 2503.00877)."""

import torch
from torch import Tensor

_EPSILON = 1e-5


def structural_loss(
    prediction: Tensor, target: Tensor, weight: Tensor | None = None, longest_patch: int = 24
) -> Tensor:
    """Scores the direction, spread and level of patches of [batch, steps, channels].

    The three are balanced by the sizes of their gradients at `weight`, the matrix of the model's
    output layer, or else at the prediction. A target that is NaN counts as met.
    """
    known = ~target.isnan()
    truth = target.where(known, prediction.detach()).mT
    ours = prediction.detach().mT.contiguous().requires_grad_()
    size = _patch_size(truth, longest_patch)
    with torch.enable_grad():
        terms = _terms(*(rows.unfold(2, size, max(1, size // 2)) for rows in (truth, ours)))
        slopes = [
            torch.autograd.grad(term, ours, retain_graph=True)[0].mT * known for term in terms
        ]
    at_weight = (
        slopes
        if weight is None
        else [
            torch.autograd.grad(prediction, weight, slope, retain_graph=True)[0] for slope in slopes
        ]
    )
    norms = torch.stack([each.norm() for each in at_weight])
    shares = (torch.stack(at_weight).mean(0).norm() / norms).where(norms > 0, 0)
    correlation, spread = _agreement(truth, ours.detach())
    shares[2] *= ((1 + correlation) / 2 * spread).mean()
    slope = torch.tensordot(shares, torch.stack(slopes), 1)
    # The gradient is at hand, so the backward pass need not go through the patches again.
    return shares @ torch.stack(terms).detach() + ((prediction - prediction.detach()) * slope).sum()


def _patch_size(truth: Tensor, longest: int) -> int:
    """Half the batch's strongest period."""
    steps = truth.shape[2]
    if steps < 4:
        return steps
    frequency = int(torch.fft.rfft(truth).abs().mean((0, 1))[1:].argmax()) + 1
    return max(2, min(steps // frequency // 2, longest))


def _terms(truth: Tensor, ours: Tensor) -> list[Tensor]:
    # With the patch's own steps first, every sum runs along long contiguous rows.
    truth, ours = (each.movedim(-1, 0).contiguous() for each in (truth, ours))
    exact = truth.log_softmax(0)
    divergence = (exact.exp() * (exact - ours.log_softmax(0))).sum(0)
    direction, level = 1 - _agreement(truth, ours, 0)[0], (truth - ours).mean(0).abs()
    return [direction.mean(), divergence.mean(), level.mean()]


def _agreement(truth: Tensor, ours: Tensor, axis: int = -1) -> tuple[Tensor, Tensor]:
    """The correlation, and how alike the spreads are."""
    a, b = (each - each.mean(axis, True) for each in (truth, ours))
    variances = a.square().mean(axis), b.square().mean(axis)
    both = variances[0].sqrt() * variances[1].clamp(min=1e-20).sqrt()
    correlation = ((a * b).mean(axis) + _EPSILON) / (both + _EPSILON)
    return correlation, (2 * both + _EPSILON) / (variances[0] + variances[1] + _EPSILON)
