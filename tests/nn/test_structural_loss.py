import numpy as np
import pytest
import torch

import tsfast
from tests.models.sizes import ordinary
from tests.support import Golden, assert_close, golden_names, sines
from tsfast.nn import structural_loss


@pytest.mark.parametrize("name", golden_names("ps_loss"))
def test_golden(name):
    golden = Golden.load(name)
    state, given = golden.under("state.projector."), golden.under("input.")
    weight = state["weight"].requires_grad_()
    forecast = (given["features"] @ weight.T + state["bias"]).mT
    loss = structural_loss(
        forecast, given["true"], weight, golden.json("config")["patch_len_threshold"]
    )
    for index, found in zip(
        (0, 5, 6), (loss, *torch.autograd.grad(loss, (forecast, weight))), strict=True
    ):
        expected = golden.tensors[f"output.{index}"]
        assert_close(found / expected.abs().max(), expected / expected.abs().max(), 1e-4)


@pytest.mark.parametrize("steps", [1, 3, 24])
@pytest.mark.parametrize("case", ["flat target", "flat forecast", "perfect", "period 2", "gaps"])
def test_degenerate_batches_give_finite_gradients(case, steps):
    target, forecast = torch.randn(2, 4, steps, 3)
    if case == "period 2":
        target = (-1.0) ** torch.arange(steps)[:, None] + 0 * target
    target = {"flat target": 0 * target, "gaps": target.where(target > 0, torch.nan)}.get(
        case, target
    )
    forecast = {"flat forecast": 0 * forecast, "perfect": target.clone()}.get(case, forecast)
    structural_loss(forecast.requires_grad_(), target).backward()
    assert forecast.grad.isfinite().all()
    assert not forecast.grad[target.isnan()].any()


@pytest.mark.parametrize("model", [n for n in ordinary("forecast") if n != "deepar"])
def test_every_forecaster_trains_on_it(model):
    from tests.models.sizes import small
    from tsfast.data.windows import ForecastWindows
    from tsfast.training import Settings, train

    windows = ForecastWindows(sines([8], 100, 3)[0].numpy(), None, 24, 8, range(24, 90))
    network, results = small(model, dropout=0.0), []
    start = {key: value.clone() for key, value in network.state_dict().items()}
    for loss in ("ps", "mse"):
        network.load_state_dict(start)
        torch.manual_seed(0)
        results.append(train(network, windows, windows, Settings(1e-3, max_epochs=1, loss=loss))[0])
    assert results[0].training_loss > results[1].training_loss
    assert np.isfinite(results[0].validation_loss)


def test_the_forecaster_takes_it_by_name():
    values = sines([12], 300, 2)[0].numpy() + np.random.default_rng(0).normal(0, 0.1, (300, 2))
    fitted = tsfast.Forecaster("dlinear", 12, loss="ps", max_epochs=3, random_state=0).fit(values)
    assert fitted.validation_["MASE"] < fitted.validation_["seasonal naive"]
    for model, loss, message in (("deepar", "ps", "likelihood"), ("dlinear", "huber", "loss must")):
        with pytest.raises(ValueError, match=message):
            tsfast.Forecaster(model, loss=loss).fit(values)
