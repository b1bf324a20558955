import numpy as np
import pytest
from sklearn.metrics import mean_pinball_loss

from tsfast import evaluation

RANDOM = np.random.default_rng(0)
PATHS, TRUTH = RANDOM.gamma(3, size=(50, 4, 99)), RANDOM.gamma(3, size=(50, 4))


@pytest.mark.parametrize("rho", [0.5, 0.9])
def test_the_risk_is_a_weighted_pinball_loss(rho):
    for span, paths, truth in [
        (None, PATHS, TRUTH),
        ((2, 3), PATHS[:, 1:3].sum(1), TRUTH[:, 1:3].sum(1)),
    ]:
        quantile = np.quantile(paths, rho, -1, method="weibull")
        expected = 2 * mean_pinball_loss(truth.ravel(), quantile.ravel(), alpha=rho) / truth.mean()
        assert evaluation.rho_risk(PATHS, TRUTH, rho, span) == pytest.approx(expected)


def test_errors_of_the_median_leave_out_unknown_truths():
    truth = np.where(TRUTH > 6, np.nan, TRUTH)
    errors = truth - np.median(PATHS, 2)
    assert evaluation.nd(PATHS, truth) == pytest.approx(np.nansum(abs(errors)) / np.nansum(truth))
    assert evaluation.nrmse(PATHS, truth) == pytest.approx(
        np.nanmean(errors**2) ** 0.5 / np.nanmean(truth)
    )


@pytest.mark.parametrize("draw", [RANDOM.normal, lambda size: RANDOM.poisson(0.5, size)])
def test_draws_from_the_truths_own_distribution_are_calibrated(draw):
    shares = [0.1, 0.5, 0.9]
    found = evaluation.coverage(draw(size=(5000, 4, 19)), draw(size=(5000, 4)), shares)
    np.testing.assert_allclose(found, shares, atol=0.01)
