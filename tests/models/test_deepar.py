"""The LSTM against torch's, the likelihoods against SciPy's, and the draws against both."""

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

import tsfast
from tests.support import assert_close, assert_matches_reference
from tsfast.models import DeepAR
from tsfast.native.likelihoods import COUNTS, OUTPUTS
from tsfast.nn.lstm import LSTM
from tsfast.ops import likelihoods
from tsfast.ops.lstm import lstm

each_likelihood = pytest.mark.parametrize("likelihood", OUTPUTS)


def in_scipy(likelihood, parameters):
    first, second, *third = parameters.detach().double().cpu().movedim(-1, 0).numpy()
    if likelihood == COUNTS:
        return stats.nbinom(1 / second, 1 / (1 + first * second))
    return stats.t(*third, first, second) if third else stats.norm(first, second)


def model_and_inputs(likelihood, count=3, scale=4.0):
    sizes = {"hidden_size": 7, "lags": [1, 3], "num_features": 2, "cardinalities": [4]}
    model = DeepAR(seq_len=9, pred_len=4, likelihood=likelihood, **sizes).eval()
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.5)
    x = torch.randint(9, (count, 13)) / 4
    x[:, 9:] = torch.nan
    categories, scales = torch.arange(count)[:, None] % 5 - 1, torch.full((count,), scale)
    return model, [x, torch.randn(count, 10, 2), categories, scales, torch.arange(count) * 2**33]


@pytest.mark.sanitize
@pytest.mark.parametrize("shape", [(1, 1, 1, 1), (3, 7, 5, 9), (37, 19, 12, 40), (300, 2, 3, 5)])
def test_the_lstm_and_its_gradients(cpp, shape):
    batch, steps, inputs, hidden = shape

    def with_the_same_dropout(x, *weights):
        torch.manual_seed(1)
        return lstm(x, list(weights), 0.3)

    weights = LSTM(inputs, hidden, 3, 0.0).weights()
    assert_matches_reference(with_the_same_dropout, 3 * torch.randn(batch, steps, inputs), *weights)


def test_the_stack_is_torchs(cpp):
    ours, x = LSTM(3, 5, 3, 0.0), 50 * torch.randn(4, 6, 3)
    assert_close(ours(x), nn.LSTM.forward(ours, x)[0])
    assert all(((first + second)[5:10] == 1).all() for *_, first, second in ours.all_weights)
    x[0, 2, 1] = torch.nan
    assert ours(x).isnan().all(2).tolist() == [[False] * 2 + [True] * 4] + [[False] * 6] * 3


@each_likelihood
def test_densities(cpu_kernels, likelihood):
    scale = torch.tensor([1.0, 30, 1e7]).repeat(50)
    parameters = likelihoods.parameters_of(
        likelihood, 2 * torch.randn(150, OUTPUTS[likelihood]), scale
    )
    exact = in_scipy(likelihood, parameters)
    values = torch.tensor(exact.rvs(random_state=0)).float()
    expected = (exact.logpmf if likelihood == COUNTS else exact.logpdf)(values.double().numpy())
    values[0], expected[0] = torch.nan, 0
    losses = likelihoods.negative_log_density(likelihood, parameters.requires_grad_(), values)
    np.testing.assert_allclose(-losses.detach(), expected, atol=1e-4)
    with tsfast.backend("reference"):
        precise = likelihoods.negative_log_density(likelihood, parameters.double(), values.double())
    found, slopes = (torch.autograd.grad(each.sum(), parameters)[0] for each in (losses, precise))
    np.testing.assert_allclose(
        found * parameters.detach(), slopes * parameters.detach(), 1e-3, 1e-4
    )


@each_likelihood
def test_extreme_outputs_keep_the_loss_and_its_gradient_finite(likelihood):
    raw = torch.cartesian_prod(
        *[torch.tensor([-200.0, 0, 200])] * OUTPUTS[likelihood]
    ).requires_grad_()
    for scale, value in [(1.0, 0.0), (1.0, 100.0), (1e9, 0.0)]:
        parameters = likelihoods.parameters_of(likelihood, raw, torch.tensor(scale))
        density = likelihoods.negative_log_density(
            likelihood, parameters, torch.full((len(raw),), value)
        )
        assert torch.cat([density, *torch.autograd.grad(density.sum(), raw)[0]]).isfinite().all()


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("likelihood", "scale"), [*((name, 4.0) for name in OUTPUTS), (COUNTS, 1e4)]
)
@torch.no_grad()
def test_each_draw_follows_the_network_on_its_own_path(cpu_kernels, likelihood, scale):
    """Fed back as the truth, every path must have independent uniform ranks at every step."""
    (model, inputs), count = model_and_inputs(likelihood, 2, scale), 1501
    paths = model.sample(*inputs, paths=count).mT.flatten(0, 1)
    x, *rest = (each.repeat_interleave(count, 0) for each in inputs)
    exact = in_scipy(likelihood, model(torch.cat([x[:, :9], paths], 1), *rest)[:, -4:])
    ranks = exact.cdf(paths.numpy())
    if likelihood == COUNTS:
        assert_close(paths * scale, counts := (paths * scale).round(), 1e-6)
        ranks = exact.cdf(counts) - np.random.default_rng(0).random(paths.shape) * exact.pmf(counts)
    assert min(stats.kstest(step, "uniform").pvalue for step in ranks.T) > 1e-4
    steps_of_both = np.concatenate(np.split(ranks, 2), 1)
    assert abs(np.corrcoef(steps_of_both.T) - np.eye(8)).max() < 0.11


@pytest.mark.sanitize
@each_likelihood
@pytest.mark.parametrize("paths", [1, 2, 70])
@pytest.mark.pitfall(22)
def test_a_series_paths_ignore_its_batch_mates(cpu_kernels, likelihood, paths):
    model, inputs = model_and_inputs(likelihood, 19)
    inputs[0][4, 5] = inputs[0][17, 3:] = torch.nan
    together = model.sample(*inputs, paths=paths)
    assert together.isfinite().all()
    for i in (0, 4, 17, 18):
        assert_close(
            model.sample(*(each[i : i + 1] for each in inputs), paths=paths),
            together[i : i + 1],
            1e-4,
        )
    assert model.sample(*(each[:0] for each in inputs), paths=paths).shape == (0, 4, paths)


@torch.no_grad()
@pytest.mark.pitfall(22)
def test_a_gap_is_drawn_and_is_no_zero(cpu_kernels):
    model, (x, *rest) = model_and_inputs("gaussian", 1)
    x, rest = x.nan_to_num().repeat(2000, 1), [each.repeat_interleave(2000, 0) for each in rest[:3]]
    exact = model(x, *rest, torch.arange(2000))
    x[:, 6] = torch.nan
    drawn = model(x, *rest, torch.arange(2000))
    assert_close(drawn[:, :4], exact[:, :4])
    x[:, 6] = exact[:, 3, 0] + exact[:, 3, 1] * torch.randn(2000)
    expected = model(x, *rest, torch.arange(2000))
    assert stats.ks_2samp(drawn[:, 4, 0], expected[:, 4, 0]).pvalue > 1e-4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"likelihood": "beta"}, "likelihood must be one of"),
        ({"lags": [0]}, "lags must be integers from 1"),
        ({"enc_in": 3}, "one series at a time"),
        ({"task": "impute"}, "task must be one of forecast"),
    ],
)
def test_errors_name_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        DeepAR(**options)
