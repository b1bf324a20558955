"""The models' forward passes in eval mode, on NumPy arrays and the C++ kernels."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from numpy.typing import NDArray

from tsfast.runtime.networks.weights import Weights
from tsfast.runtime.networks.wrappers import FromInterpolation, WithCovariates, from_nothing

Network = Callable[..., NDArray]
"""Takes the torch module's keyword arguments, as contiguous float32."""

NETWORKS = {"deepar": "DeepAR", "moderntcn": "ModernTCN", "timesnet": "TimesNet"}


def build_network(fitted: dict[str, Any], threads: int) -> Network:
    """With the wrapper that its estimator gave it. Empties `fitted["weights"]`."""
    name, arguments, weights = (
        fitted["model_name_"],
        fitted["model_args_"],
        Weights(fitted["weights"]),
    )
    build = getattr(import_module(f"{__name__}.{name}"), NETWORKS[name])
    wrapped = weights.has("backbone.")
    network = backbone = build(
        weights.under("backbone") if wrapped else weights, threads, **arguments
    )
    if weights.has("trust"):
        network = FromInterpolation(backbone, weights, threads)
    elif wrapped and arguments["task"] == "impute":
        network = from_nothing(backbone)
    elif wrapped:
        targets = len(fitted["channels_"]) if fitted["jointly_"] else 1
        network = WithCovariates(backbone, weights, targets, threads)
    weights.check_all_taken()
    return network
