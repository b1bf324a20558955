import numpy as np
import pytest
import torch

from tests.folders import shared
from tests.support import Golden, assert_close
from tsfast.evaluation import evaluate
from tsfast.evaluation.anomaly import point_adjusted
from tsfast.nn.losses import smape

TINY = {
    "d_model": 4,
    "d_ff": 4,
    "num_kernels": 1,
    "e_layers": 1,
    "max_epochs": 1,
    "steps_per_epoch": 5,
}


@pytest.mark.parametrize(
    ("protocol", "path", "options", "baseline", "figures"),
    [
        (
            "long-term",
            "long_term/ETTh1.csv",
            {},
            "seasonal naive",
            {"MSE": 0.5122, "MAE": 0.4333, "windows": 2785},
        ),
        (
            "long-term",
            "long_term/national_illness.csv",
            {"horizon": 24},
            "last value",
            {"windows": 170},
        ),
        ("imputation", "long_term/ETTh1.csv", {}, "linear interpolation", {"windows": 2881}),
        (
            "m4",
            "short_term/m4/Hourly-train.csv",
            {},
            "Naive2",
            {"sMAPE": 18.383, "MASE": 2.395, "OWA": 1},
        ),
        ("m4", "short_term/m4/Weekly-train.csv", {}, "Naive2", {"sMAPE": 9.161, "MASE": 2.777}),
        (
            "uea",
            "classification/ucr/GunPoint/GunPoint_TRAIN.ts",
            {},
            "nearest neighbour",
            {"accuracy": 0.9133},
        ),
        ("anomaly", "anomaly/skab/valve1/0.csv", {"train_rows": 400}, "distance from the mean", {}),
    ],
)
def test_baselines_score_their_published_figures(protocol, path, options, baseline, figures):
    table = evaluate(protocol, "timesnet", shared(f"data/{path}"), changes=TINY, **options)
    assert np.isfinite(table.loc["timesnet"]).all()
    assert table.loc[baseline, list(figures)].to_dict() == pytest.approx(figures, abs=6e-4)


def test_point_adjustment_is_the_authors():
    golden = Golden.load("protocol/point_adjustment")
    truth, flags = (golden.tensors[f"input.{name}"].numpy() > 0 for name in ("gt", "pred"))
    np.testing.assert_array_equal(
        point_adjusted(truth, flags), golden.tensors["output"].numpy() > 0
    )


def test_the_smape_loss_is_the_authors():
    golden = Golden.load("protocol/m4_losses")
    given = golden.under("input.")
    assert_close(
        smape(given["forecast"], given["target"].where(given["mask"] > 0, torch.nan)),
        golden.tensors["output.0"],
    )
