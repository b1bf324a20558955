"""The authors' settings for their published results, by protocol, model and data set."""

from typing import Any, NamedTuple


class Recipe(NamedTuple):
    model: dict[str, Any]
    """Arguments of the model."""
    training: dict[str, Any]
    """Where they differ from the defaults of `tsfast.training.Settings`."""


_STEADY_TYPE3 = {"full_rate_epochs": 4, "decay": 0.9}
# The authors' script builds a one-cycle scheduler and never steps it, which sets the first epoch's
# rate and Adam's momentum.
_TYPE3 = _STEADY_TYPE3 | {"first_epoch_share": 1 / 25, "momentum": 0.95}
_LONG = _TYPE3 | {"max_epochs": 100, "patience": 20}
_SMALL_BATCHES = {"batch_size": 16, "learning_rate": 1e-3}
_UEA = {
    "learning_rate": 1e-3,
    "patience": 10,
    "decay": 1.0,
    "rectified": True,
    "most_gradient_norm": 4.0,
}
_ADAMW = {"weight_decay": 0.01}
_PATCHTST = {
    "variant": "authors",
    "d_model": 16,
    "d_ff": 128,
    "n_heads": 4,
    "e_layers": 3,
    "dropout": 0.3,
}
_UNPATCHED = {"patch_size": 1, "patch_stride": 1}


def _widths(d_model: int, d_ff: int, **more: int) -> dict[str, Any]:
    return {"d_model": d_model, "d_ff": d_ff} | more


# The first of each serves the data sets that have none of their own.
RECIPES: dict[tuple[str, str], dict[str, Recipe]] = {
    ("long-term", "timesnet"): {
        "ETTh1": Recipe(_widths(16, 32, seq_len=96), {}),
        "exchange_rate": Recipe(_widths(64, 64, seq_len=96), {}),
        "national_illness": Recipe(_widths(768, 768, seq_len=36), {}),
    },
    ("long-term", "moderntcn"): {
        "ETTh1": Recipe({"seq_len": 336}, _LONG | {"batch_size": 512}),
        "exchange_rate": Recipe(
            _UNPATCHED | {"seq_len": 6, "dropout": 0.2, "head_dropout": 0.6},
            _LONG | {"batch_size": 128},
        ),
        "national_illness": Recipe(
            {"seq_len": 60, "dropout": 0.1}, {"learning_rate": 2.5e-3, "decay": 1.0, "patience": 5}
        ),
    },
    ("long-term", "dlinear"): {
        "ETTh1": Recipe({"seq_len": 336}, {"learning_rate": 5e-3}),
        "exchange_rate": Recipe({"seq_len": 336}, {"learning_rate": 5e-4, "batch_size": 8}),
        "national_illness": Recipe({"seq_len": 104}, {"learning_rate": 1e-2}),
    },
    ("long-term", "patchtst"): {
        "ETTh1": Recipe(_PATCHTST | {"seq_len": 336}, _LONG | {"batch_size": 128, "patience": 100}),
        "national_illness": Recipe(
            _PATCHTST | {"seq_len": 104, "patch_len": 24, "stride": 2},
            {
                "learning_rate": 2.5e-3,
                "batch_size": 16,
                "decay": 1.0,
                "max_epochs": 100,
                "patience": 100,
            },
        ),
    },
    ("long-term", "itransformer"): {
        "ETTh1": Recipe(_widths(256, 256, seq_len=96), {}),
        "exchange_rate": Recipe(_widths(128, 128, seq_len=96), {}),
    },
    ("long-term", "timemixer"): {
        "ETTh1": Recipe(
            {"seq_len": 96}, {"learning_rate": 1e-2, "batch_size": 128, "patience": 10}
        ),
    },
    # Its authors have published no settings.
    ("long-term", "timemixerpp"): {
        "ETTh1": Recipe({"seq_len": 96}, {"learning_rate": 1e-3, "max_epochs": 3})
    },
    ("long-term", "xpatch"): {
        "ETTh1": Recipe(
            {"seq_len": 512},
            _ADAMW
            | _STEADY_TYPE3
            | {"learning_rate": 5e-4, "batch_size": 128, "max_epochs": 20, "patience": 5},
        ),
        "exchange_rate": Recipe(
            {"seq_len": 96},
            _ADAMW
            | {"learning_rate": 1e-5, "schedule": "sigmoid", "max_epochs": 100, "patience": 10},
        ),
        "national_illness": Recipe(
            {"seq_len": 36, "patch_len": 6, "stride": 3},
            _ADAMW | _STEADY_TYPE3 | {"learning_rate": 1e-2, "max_epochs": 100, "patience": 10},
        ),
    },
    ("long-term", "cmos"): {
        "ETTh1": Recipe(
            {"seq_len": 336, "use_pi": True},
            _ADAMW
            | {"learning_rate": 5e-5, "batch_size": 64, "max_epochs": 200, "patience": 30}
            | {"full_rate_epochs": 20, "decay": 0.75, "decay_every": 20},
        ),
    },
    ("long-term", "olinear"): {
        "ETTh1": Recipe({"seq_len": 96}, {"learning_rate": 5e-4, "max_epochs": 30, "patience": 8}),
        "exchange_rate": Recipe(
            _widths(256, 256, seq_len=96, dropout=0), {"batch_size": 64, "max_epochs": 1}
        ),
        "national_illness": Recipe(
            _widths(256, 256, seq_len=36, dropout=0),
            _STEADY_TYPE3 | {"batch_size": 4, "max_epochs": 50, "patience": 10},
        ),
    },
    # Its paper gives only the ranges that were searched.
    ("long-term", "unitst"): {
        "ETTh1": Recipe({"seq_len": 96}, {"decay": 1.0, "max_epochs": 100}),
    },
    ("long-term", "duet"): {
        "ETTh1": Recipe(
            {
                "seq_len": 512,
                "e_layers": 1,
                "n_heads": 1,
                "num_experts": 2,
                "k": 1,
                "dropout": 0.5,
                "official": True,
            },
            {"learning_rate": 5e-4, "max_epochs": 100, "patience": 5},
        ),
    },
    ("long-term", "hdmixer"): {
        "ETTh1": Recipe(
            {"seq_len": 336}, _LONG | {"learning_rate": 5e-4, "batch_size": 256, "max_epochs": 50}
        ),
    },
    ("long-term", "card"): {
        "ETTh1": Recipe(
            {"seq_len": 96},
            {"batch_size": 128, "schedule": "cosine", "max_epochs": 100, "patience": 20},
        ),
    },
    ("long-term", "ftmixer"): {
        "ETTh1": Recipe(
            {"seq_len": 336},
            _TYPE3 | {"learning_rate": 1e-2, "batch_size": 256, "max_epochs": 20, "patience": 10},
        ),
    },
    # Its authors' settings for traffic, with fewer epochs. They have none for ETTh1.
    ("long-term", "mtgnn"): {
        "ETTh1": Recipe(
            {"seq_len": 96},
            {
                "learning_rate": 1e-3,
                "batch_size": 64,
                "decay": 1.0,
                "most_gradient_norm": 5.0,
                "max_epochs": 5,
            },
        ),
    },
    ("long-term", "ccm"): {
        "ETTh1": Recipe(
            {"seq_len": 336},
            {"learning_rate": 1e-3, "decay_every": 2, "max_epochs": 200, "patience": 10},
        ),
    },
    ("m4", "itransformer"): {"Monthly": Recipe(_widths(512, 2048), _SMALL_BATCHES)},
    ("m4", "timemixer"): {
        "Monthly": Recipe(
            _widths(32, 32, e_layers=4, down_sampling_layers=1),
            {"batch_size": 128, "learning_rate": 1e-2, "max_epochs": 50, "patience": 20},
        ),
    },
    ("imputation", "dlinear"): {"ETTh1": Recipe({}, _SMALL_BATCHES)},
    ("uea", "dlinear"): {
        "JapaneseVowels": Recipe({}, _UEA | {"batch_size": 16, "max_epochs": 100})
    },
    ("anomaly", "itransformer"): {
        "MSL": Recipe(_widths(128, 128, e_layers=3), {"batch_size": 128})
    },
    ("m4", "timesnet"): {
        **dict.fromkeys(("Monthly", "Weekly", "Hourly"), Recipe(_widths(32, 32), _SMALL_BATCHES)),
        "Yearly": Recipe(_widths(16, 32), _SMALL_BATCHES),
        "Quarterly": Recipe(_widths(64, 64), _SMALL_BATCHES),
        "Daily": Recipe(_widths(16, 16), _SMALL_BATCHES),
    },
    ("m4", "moderntcn"): {
        "Monthly": Recipe(
            {"num_blocks": [2], "dims": [2048], "dropout": 0.0, "mix_variables": False},
            {"batch_size": 128, "learning_rate": 1e-3, "max_epochs": 100, "patience": 10},
        ),
    },
    ("imputation", "timesnet"): {"ETTh1": Recipe(_widths(16, 32, top_k=3), _SMALL_BATCHES)},
    ("imputation", "moderntcn"): {
        "ETTh1": Recipe(
            _UNPATCHED | {"dims": [128], "large_size": [71], "dropout": 0.0},
            _LONG | _SMALL_BATCHES | {"patience": 10},
        ),
    },
    ("uea", "timesnet"): {
        "JapaneseVowels": Recipe(
            _widths(16, 32, top_k=3), _UEA | {"batch_size": 16, "max_epochs": 60}
        ),
    },
    ("uea", "moderntcn"): {
        "JapaneseVowels": Recipe(
            _UNPATCHED
            | {
                "num_blocks": [1, 1],
                "dims": [256, 512],
                "large_size": [21, 19],
                "small_size": [5, 5],
            }
            | {"ffn_ratio": 2, "dropout": 0.5, "class_dropout": 0.1},
            _UEA | {"max_epochs": 100},
        ),
    },
    ("anomaly", "timesnet"): {
        "MSL": Recipe(_widths(8, 16, e_layers=1, top_k=3), {"batch_size": 128, "max_epochs": 1}),
        "SMD": Recipe(_widths(64, 64), {"batch_size": 128}),
        "SMAP": Recipe(
            _widths(128, 128, e_layers=3, top_k=3), {"batch_size": 128, "max_epochs": 3}
        ),
        "PSM": Recipe(_widths(64, 64, top_k=3), {"batch_size": 128, "max_epochs": 3}),
    },
    ("anomaly", "moderntcn"): {
        "SMD": Recipe(
            {"dims": [32], "large_size": [71], "dropout": 0.1},
            {"batch_size": 128, "learning_rate": 5e-4, "max_epochs": 1},
        ),
    },
}
