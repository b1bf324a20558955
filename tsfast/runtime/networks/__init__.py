"""The models' forward passes in eval mode, on NumPy arrays and the C++ kernels."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from numpy.typing import NDArray

from tsfast.runtime.networks.weights import Weights
from tsfast.runtime.networks.wrappers import FromInterpolation, WithCovariates

Network = Callable[..., NDArray]
"""Takes the torch module's keyword arguments, as contiguous float32."""

NETWORKS = {"moderntcn": "ModernTCN", "timesnet": "TimesNet"}


def build_network(fitted: dict[str, Any], threads: int) -> Network:
    """With the wrapper that its estimator gave it. Empties `fitted["weights"]`."""
    name, arguments, weights = (
        fitted["model_name_"],
        fitted["model_args_"],
        Weights(fitted["weights"]),
    )
    build = getattr(import_module(f"{__name__}.{name}"), NETWORKS[name])
    if not weights.has("backbone."):
        network = build(weights, threads, **arguments)
    elif arguments["task"] == "impute":
        network = FromInterpolation(build(weights.under("backbone"), threads, **arguments), weights)
    else:
        backbone = build(weights.under("backbone"), threads, **arguments)
        targets = len(fitted["channels_"]) if fitted["jointly_"] else 1
        network = WithCovariates(backbone, weights, targets, threads)
    weights.check_all_taken()
    return network
